import io
import json
import shutil

import pytest
import sentencepiece
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file

import uspppm
from spanscore.errors import SpanscoreError
from spanscore.hardware import devices
from spanscore.inference.prediction import score
from spanscore.model import encoders as loading
from spanscore.model import packing

import tiny
from helpers import fail_above, make_examples, make_model, manifest

families = pytest.mark.parametrize("family", tiny.FAMILIES)


@families
def test_a_pair_is_laid_out_as_the_tokenizer_itself_would(encoders, family):
    ours = loading.load_tokenizer(encoders[family])
    theirs = tokenizers.Tokenizer.from_file(str(encoders[family] / "tokenizer.json"))
    theirs.no_truncation()
    theirs.no_padding()
    a, b = "a hinged lid with a pin that is rather long", "cover"
    assert ours.prefix + ours.encode(a) + ours.separator + ours.encode(b) + ours.suffix == theirs.encode(a, b).ids


@families
def test_typed_control_tokens_stay_text(encoders, family):
    tokenizer = loading.load_tokenizer(encoders[family])
    ids = tokenizer.encode("a [SEP] b </s> [CLS]<s>[TAR] <pad> [PAD] 漢")
    assert not {*tokenizer.prefix, *tokenizer.separator, tokenizer.marker_id, 0, 1} & set(ids)
    assert len(ids) > 20


@families
def test_the_window_is_usable_to_its_last_token_and_no_further(encoders, family):
    model = make_model(encoders[family])
    (example,) = make_examples(1)
    example.ids.extend([model.tokenizer.marker_id] * (tiny.WINDOW - len(example.ids)))
    assert 0 < score(model, [example], 1)[0] < 1
    assert {parameter.dtype for parameter in model.parameters()} == {torch.float32}
    if family != "deberta":
        with pytest.raises(SpanscoreError, match="reads 128 tokens at most"):
            make_model(encoders[family], max_length=tiny.WINDOW + 1)


@families
def test_the_embedding_table_only_grows(encoders, family):
    stored = json.loads((encoders[family] / "config.json").read_text())["vocab_size"]
    rows = make_model(encoders[family]).encoder.get_input_embeddings().num_embeddings
    assert rows == stored + (family != "deberta")


@families
@pytest.mark.parametrize("pooling", ["tokens", "mean"])
def test_scores_follow_the_definition_whatever_the_batch(encoders, family, pooling):
    model, examples, expected = make_model(encoders[family], pooling=pooling), make_examples(6), []
    plain = transformers.AutoModel.from_pretrained(encoders[family], dtype=torch.float32).eval()
    for example in examples:
        ids = torch.tensor([example.ids])
        types = (torch.arange(len(example.ids)) >= example.second_segment).long()[None] * (family != "roberta")
        logits = model.head(plain(ids, token_type_ids=types).last_hidden_state[0])
        for start, end, *_ in example.spans:
            span = logits[start:end]
            expected.append((span.sigmoid().mean() if pooling == "tokens" else span.mean().sigmoid()).item())
    for tokens in (1, 1000):
        assert score(model, examples, len(expected), tokens) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("length", [2, 17, 31, 32, 33, 100])
def test_the_shortcuts_through_deberta_change_nothing(encoders, length):
    ours = make_model(encoders["deberta"]).encoder.eval()
    plain = transformers.AutoModel.from_pretrained(encoders["deberta"], dtype=torch.float32).eval()
    ids = torch.randint(5, 90, (2, length), generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(ours(ids).last_hidden_state, plain(ids).last_hidden_state)

    mask = torch.arange(length) < torch.tensor([[length], [length // 2]])
    expected = plain(ids, attention_mask=mask.long()).last_hidden_state
    # Positions that were kept from a shorter input must serve a longer one.
    kept = {}
    packing.packed(ours, ids[:1, :2], torch.zeros_like(ids[:1, :2]), mask[:1, :2], mask[:1, :2], kept)
    assert len(kept) == ours.config.num_hidden_layers
    for positions in (None, kept):
        found = packing.packed(ours, ids, torch.zeros_like(ids), mask, mask, positions)
        torch.testing.assert_close(found[mask], expected[mask], atol=1e-4, rtol=1e-3)


def test_prediction_goes_on_after_running_out_of_memory(encoders):
    expected = score(make_model(encoders["bert"]), make_examples(6), 9)
    assert score(fail_above(make_model(encoders["bert"]), 30), make_examples(6), 9) == pytest.approx(expected, abs=1e-6)


def test_an_encoder_with_only_sentencepiece_and_pickled_weights(tmp_path):
    source, model = tmp_path / "encoder", io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(tiny.WORDS), model_writer=model, vocab_size=80, minloglevel=2, num_threads=1,
        pad_id=0, bos_id=1, eos_id=2, unk_id=3,
        pad_piece="[PAD]", bos_piece="[CLS]", eos_piece="[SEP]", unk_piece="[UNK]",
    )  # fmt: skip
    config = tiny.config_for("deberta", 81)
    config.save_pretrained(source)
    torch.save(transformers.AutoModel.from_config(config).state_dict(), source / "pytorch_model.bin")
    (source / "spm.model").write_bytes(model.getvalue())
    uspppm.train("quick", tiny.EXAMPLES / "uspppm", tmp_path / "model", folds=[0], overrides=tiny.settings(source))
    expected = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).encode("hinged lid")
    assert loading.load_tokenizer(tmp_path / "model/fold-0").encode("hinged lid") == expected
    assert "fold-0/model.safetensors" in manifest(tmp_path / "model")["files"]
    assert 0 < uspppm.score([("lid", "cover", "B65")], tmp_path / "model")[0] < 1


def test_weights_that_lack_a_tensor_are_refused(encoders, tmp_path):
    folder = shutil.copytree(encoders["bert"], tmp_path / "encoder")
    tensors = load_file(encoders["bert"] / "model.safetensors")
    del tensors["encoder.layer.1.output.dense.weight"]
    save_file(tensors, folder / "model.safetensors")
    with pytest.raises(SpanscoreError, match="lack 1 of the config's tensors"):
        make_model(folder)


def test_a_gpu_that_fails_its_first_operation_is_not_used(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_fault", lambda name: "no kernel image")
    assert devices.choose_device("auto").type == "cpu"
    assert "no kernel image" in caplog.text
    with pytest.raises(SpanscoreError, match="cuda:1 does not work"):
        devices.choose_device("cuda:1")


@pytest.mark.parametrize(("generation", "dtype"), [(6, torch.float32), (7, torch.float16), (8, torch.bfloat16)])
def test_precision_follows_the_card(monkeypatch, generation, dtype):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (generation, 0))
    assert devices.DTYPES[devices.choose_precision("auto", torch.device("cuda"), 768, training=True)] == dtype
    predicting = devices.choose_precision("auto", torch.device("cuda"), 768, training=False)
    assert predicting == ("fp16" if generation >= 7 else "fp32")


@pytest.mark.parametrize(
    ("supported", "width", "chosen"), [(True, 768, "bf16"), (True, 16, "fp32"), (False, 768, "fp32")]
)
def test_a_cpu_uses_bf16_where_it_pays(monkeypatch, supported, width, chosen):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: supported)
    assert devices.choose_precision("auto", torch.device("cpu"), width, training=False) == chosen


def test_a_card_that_fails_its_lazy_start_falls_back(monkeypatch, caplog):
    def fail(*arguments, **keywords):
        raise torch.cuda.DeferredCudaCallError("CUDA call failed lazily")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    assert devices.choose_device().type == "cpu"
    assert "failed lazily" in caplog.text


def test_each_rank_probes_its_own_gpu(monkeypatch):
    probed = []
    monkeypatch.setenv("LOCAL_RANK", "3")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_fault", probed.append)
    assert (str(devices.choose_device()), probed) == ("cuda:3", ["cuda:3"])


def test_a_full_mps_device_halves_the_budget():
    def work(tokens):
        if tokens > 100:
            raise RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)")
        return tokens

    assert devices.TokenBudget(400).run(work, 10) == 100
    with pytest.raises(RuntimeError, match="shapes"):
        devices.TokenBudget(400).run(lambda tokens: torch.ones(2, 3) @ torch.ones(2, 3), 10)


def test_an_encoder_asks_the_hub_for_no_kernel(encoders):
    assert not make_model(encoders["roberta"]).train().encoder.use_kernels
