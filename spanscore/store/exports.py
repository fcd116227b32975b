"""Writing one loaded member in forms that need none of our code."""

import copy
import warnings
from contextlib import redirect_stdout, suppress
from importlib.util import find_spec
from io import StringIO
from pathlib import Path
from typing import Any

import tokenizers
import torch
from torch import nn
from transformers import AutoModelForTokenClassification, PreTrainedTokenizerFast

from spanscore.errors import UsageError
from spanscore.model import encoders
from spanscore.model.heads import GradedHead
from spanscore.model.network import SpanModel, contrast
from spanscore.store.networks import HEAD
from spanscore.store.tensors import write_tensors

_ONNX_INPUTS = ("input_ids", "attention_mask", "token_type_ids", "span", "versus")


def settings_of(network: SpanModel) -> dict[str, Any]:
    """What a program must know to build the member's input, and to read its head."""
    tokenizer, head = network.tokenizer, network.head
    return {
        "recipe": network.recipe.stored(),
        "prefix": tokenizer.prefix,
        "separator": tokenizer.separator,
        "suffix": tokenizer.suffix,
        "marker": tokenizer.marker_id,
        "pad": network.pad_id,
        "second_type": tokenizer.second_type if _has_types(network) else None,
        "class_scores": head.scores.tolist() if isinstance(head, GradedHead) else None,
    }


def _has_types(network: SpanModel) -> bool:
    return bool(getattr(network.encoder.config, "type_vocab_size", 0) > 1)


def _write_tokenizer(network: SpanModel, folder: Path) -> None:
    """With `[TAR]` as a token of its own, which in our models has only an id."""
    ours = network.tokenizer
    backend = tokenizers.Tokenizer.from_str(network.tokenizer.to_json())
    backend.add_special_tokens(["[TAR]"])
    roles = {"cls_token": ours.prefix[0], "sep_token": ours.separator[-1], "pad_token": network.pad_id}
    names = ["input_ids", *(["token_type_ids"] if _has_types(network) else []), "attention_mask"]
    PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_max_length=network.recipe.max_length,
        model_input_names=names,
        **{role: backend.id_to_token(id_) for role, id_ in roles.items()},
    ).save_pretrained(folder)


def write_transformers(network: SpanModel, folder: Path) -> bool:
    """Write the encoder, its tokenizer and its head. Returns whether it loads as a token classifier, with that head."""
    encoders.add_marker(network.encoder, network.tokenizer)
    classifier = None if network.recipe.compares else _token_classifier(network)
    with encoders.quiet():
        (classifier or network.encoder).save_pretrained(folder)
    write_tensors(folder / HEAD, network.head.state_dict())
    _write_tokenizer(network, folder)
    return classifier is not None


def _token_classifier(network: SpanModel) -> Any:
    """The member as transformers' own class, unless its family has none that is an encoder and one linear layer."""
    config = copy.deepcopy(network.encoder.config)
    head = network.head
    grades = head.grades if isinstance(head, GradedHead) else []
    config.id2label = dict(enumerate([f"{grade.rating} {grade.score:g}".strip() for grade in grades] or ["score"]))
    config.label2id = {label: number for number, label in config.id2label.items()}
    with suppress(ValueError):
        classifier = AutoModelForTokenClassification.from_config(config)
        weights = {f"{classifier.base_model_prefix}.{name}": w for name, w in network.encoder.state_dict().items()}
        weights |= {f"classifier.{name}": weight for name, weight in head.state_dict().items()}
        if not classifier.load_state_dict(weights, strict=False).missing_keys:
            return classifier
    return None


class _Scorer(nn.Module):
    """The member as one graph: from sequences, and masks of the tokens of a span and of the one it is compared with."""

    def __init__(self, network: SpanModel) -> None:
        super().__init__()
        self.network = network

    def forward(
        self, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor, span: torch.Tensor, versus: torch.Tensor
    ) -> torch.Tensor:
        network = self.network
        recipe = self.network.recipe
        typed = {"token_type_ids": types} if _has_types(network) else {}
        hidden = network.encoder(input_ids=ids, attention_mask=mask, **typed).last_hidden_state
        sides = torch.stack([span, versus])
        tokens = sides.sum((1, 2))
        if recipe.pooling == "tokens":
            hidden = network.head(hidden).sigmoid()
        means = (sides[..., None] * hidden).sum((1, 2)) / tokens.clamp(min=1)[:, None]
        if recipe.pooling == "tokens":
            return torch.as_tensor(means[0])
        features = contrast(means, tokens, ordered=recipe.pooling == "ordered") if recipe.compares else means[0]
        return torch.sigmoid(network.head(features))


def write_onnx(network: SpanModel, folder: Path) -> bool:
    """Write the encoder and its head as one graph, and the tokenizer. It is no token classifier, so returns False."""
    if lacking := [name for name in ("onnx", "onnxscript") if not find_spec(name)]:
        raise UsageError(f"--format onnx needs {lacking[0]}. Run `pip install 'spanscore[onnx]'`.")
    encoders.add_marker(network.encoder, network.tokenizer)
    network.encoder.set_attn_implementation("eager")
    scorer = _Scorer(network).eval()
    # In training mode a linear map takes no shortcut for this processor, which ONNX would not know.
    for module in scorer.modules():
        if isinstance(module, nn.Linear):
            module.train()
    ids = torch.tensor([network.tokenizer.prefix + network.tokenizer.separator * 10] * 2)
    inputs = ids, torch.ones_like(ids), torch.zeros_like(ids), torch.ones(ids.shape), torch.ones(ids.shape)
    shape = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    folder.mkdir()
    with warnings.catch_warnings(), redirect_stdout(StringIO()), encoders.quiet():
        warnings.simplefilter("ignore")
        program: Any = torch.onnx.export(
            scorer, inputs, dynamo=True, dynamic_shapes=[shape] * 5, input_names=_ONNX_INPUTS, output_names=["score"]
        )
        program.save(folder / "model.onnx")
    _write_tokenizer(network, folder)
    return False
