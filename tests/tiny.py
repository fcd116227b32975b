"""Tiny random encoders of four families, with their three kinds of tokenizer. No network."""

import re
import string
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
PAN = ROOT / "tests/data/pan24"
FAMILIES = ("roberta", "bert", "electra", "deberta")
WINDOW = 128
WORDS = sorted(set(re.findall(r"[a-z]{2,}", (EXAMPLES / "uspppm/train.csv").read_text())))
CHARACTERS = sorted(set(string.printable) - set(string.whitespace))
BERT_CONTROL = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"]


def _bert_template():
    return processors.TemplateProcessing(
        single="[CLS] $A [SEP]", pair="[CLS] $A [SEP] $B:1 [SEP]:1", special_tokens=[("[CLS]", 1), ("[SEP]", 2)]
    )


def _word_piece():
    tokens = [*BERT_CONTROL, *CHARACTERS, *(f"##{c}" for c in CHARACTERS), *WORDS]
    tokenizer = Tokenizer(models.WordPiece({token: n for n, token in enumerate(tokens)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = _bert_template()
    tokenizer.add_special_tokens(BERT_CONTROL)
    return tokenizer


def _byte_pairs():
    control = ["<s>", "<pad>", "</s>", "<unk>"]
    merges = [("e", "r"), ("i", "n"), ("Ġ", "t"), ("in", "g"), ("Ġ", "c"), ("o", "n")]
    tokens = [*control, *sorted(pre_tokenizers.ByteLevel.alphabet()), *(a + b for a, b in merges)]
    tokenizer = Tokenizer(models.BPE({token: n for n, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.add_special_tokens(control)
    return tokenizer


def _unigram():
    # As in the real DeBERTa-v3, the control tokens are the model's own likeliest pieces.
    pieces = [(token, 0.0) for token in BERT_CONTROL]
    pieces += [(piece, -5.0) for piece in ["▁", *CHARACTERS, *(f"▁{word}" for word in WORDS)]]
    tokenizer = Tokenizer(models.Unigram(pieces, unk_id=3))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = _bert_template()
    tokenizer.add_special_tokens(BERT_CONTROL)
    return tokenizer


def config_for(family, vocabulary, width=16):
    size = {
        "hidden_size": width,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 2 * width,
        "max_position_embeddings": WINDOW,
        "vocab_size": vocabulary,
        # Large enough that attention, and so order and context, visibly matter.
        "initializer_range": 0.2,
    }
    if family == "roberta":
        return transformers.RobertaConfig(**size | {"max_position_embeddings": WINDOW + 2}, type_vocab_size=1)
    if family == "deberta":
        return transformers.DebertaV2Config(
            **size | {"vocab_size": vocabulary + 9},
            relative_attention=True,
            position_buckets=32,
            pos_att_type=["p2c", "c2p"],
            share_att_key=True,
            position_biased_input=False,
            norm_rel_ebd="layer_norm",
        )
    return transformers.BertConfig(**size) if family == "bert" else transformers.ElectraConfig(**size, embedding_size=8)


def build(family, folder, width=16):
    tokenizer = {"roberta": _byte_pairs, "deberta": _unigram}.get(family, _word_piece)()
    # Published tokenizers often carry these settings, which must not cut or pad our text.
    tokenizer.enable_truncation(8)
    tokenizer.enable_padding(length=8)
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(config_for(family, tokenizer.get_vocab_size(), width))
    (model.half() if family == "deberta" else model).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    return folder


def classifier(encoder, folder, **config):
    """A sequence classifier as transformers saves one, with a random head."""
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(encoder, dtype=torch.float32, **config)
    model.save_pretrained(folder)
    roberta = model.config.model_type == "roberta"
    names = ["input_ids", "attention_mask", *([] if roberta else ["token_type_ids"])]
    transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(encoder / "tokenizer.json"),
        pad_token="<pad>" if roberta else "[PAD]",
        model_max_length=WINDOW,
        model_input_names=names,
    ).save_pretrained(folder)
    return folder


def settings(encoder, **more):
    """Overrides that fit a built-in recipe to a tiny encoder."""
    return {"encoder": str(encoder), "max_length": WINDOW, "epochs": 1, "head_init": "random", **more}


def flags(overrides):
    return [part for key, value in overrides.items() for part in ("--set", f"{key}={value}")]
