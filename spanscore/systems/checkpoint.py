"""Reading a classifier that another library saved, and working out what its outputs mean."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from spanscore.errors import SpanscoreError, first_line, suggestion
from spanscore.io.files import read_json, write_json
from spanscore.model import encoders
from spanscore.store import hub
from spanscore.store.tensors import opened_tensors
from spanscore.systems.classifier import Options

# Where sentence-transformers keeps a CrossEncoder's activation and its length, if not in the usual files.
_CROSS_ENCODER_FILES = ("config_sentence_transformers.json", "sentence_bert_config.json")
# A tokenizer with no limit of its own gives a huge number.
_NO_LIMIT = 1_000_000


@dataclass
class Checkpoint:
    """A classifier in float32, with any adapter merged.

    Attributes:
        max_length: The tokens at which its library cuts a pair, or None if that cuts none.
        label_scores: For a softmax, the score that each label stands for.
        regression: For a regression head, the outputs that stand for 0 and for 1. With neither, it has a sigmoid.
        cross_encoder: What sentence-transformers stored beside it, by the file's name.
    """

    model: Any
    tokenizer: Any
    max_length: int | None
    label_scores: list[float] | None
    regression: list[float] | None
    cross_encoder: dict[str, Any]

    def scores(self, logits: torch.Tensor) -> torch.Tensor:
        """[B] scores from 0 to 1, for [B, labels] outputs."""
        if self.label_scores:
            return (logits.float().softmax(-1) @ torch.tensor(self.label_scores, device=logits.device)).clamp(0, 1)
        if self.regression:
            low, high = self.regression
            return ((logits[:, 0].float() - low) / (high - low)).clamp(0, 1)
        return logits[:, 0].float().sigmoid()

    def encode(self, first: Any, second: Any, **settings: Any) -> Any:
        cutting = {"truncation": "longest_first", "max_length": self.max_length} if self.max_length else {}
        with encoders.quiet():
            return self.tokenizer(first, second, **cutting, **settings)

    def write(self, target: Path) -> None:
        with encoders.quiet():
            self.model.save_pretrained(target)
            self.tokenizer.save_pretrained(target)
        for name, settings in self.cross_encoder.items():
            write_json(target / name, settings)
        # safetensors makes its files private, and a container's user must be able to read them.
        for path in target.glob("*.safetensors"):
            path.chmod((target / "config.json").stat().st_mode)


def read_checkpoint(folder: Path, base: Path | None, options: Options) -> Checkpoint:
    """The classifier in `folder` or, with a `base`, the peft adapter in `folder` over that."""
    _require_plain_cross_encoder(folder)
    model = _adapted(folder, base) if base else _classifier(folder)
    has_tokenizer = any((folder / name).is_file() for name in ("tokenizer.json", "tokenizer_config.json"))
    source = base if base and not has_tokenizer else folder
    try:
        with encoders.quiet():
            tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    except Exception as error:  # depends on the vocabulary's format
        raise SpanscoreError(f"{source}: its tokenizer does not load: {first_line(error)}") from error

    extras = {name: read_json(folder / name) for name in _CROSS_ENCODER_FILES if (folder / name).is_file()}
    stored = {key: value for settings in extras.values() for key, value in settings.items()}
    window = encoders.window(model.base_model) or getattr(model.config, "max_position_embeddings", 0)
    length = options.max_length or stored.get("max_seq_length") or tokenizer.model_max_length
    if not options.max_length or encoders.window(model.base_model):
        length = min(length, window if window > 0 else _NO_LIMIT)

    output = options.output
    labels = [model.config.id2label[number] for number in range(model.config.num_labels)]
    if output == "auto" and len(labels) == 1:
        activation = stored.get("activation_fn") or str(getattr(model.config, "sentence_transformers", ""))
        is_regression = model.config.problem_type == "regression" and "Sigmoid" not in activation
        output = "regression" if is_regression or "range" in options.model_fields_set else "sigmoid"
    if (len(labels) == 1) != (output in ("sigmoid", "regression")) or (len(labels) == 1 and options.label_scores):
        raise SpanscoreError(
            f"{folder}: has {len(labels)} outputs. One takes a sigmoid or a regression, and more a softmax."
        )
    return Checkpoint(
        model.eval(),
        tokenizer,
        length if length < _NO_LIMIT else None,
        _label_scores(folder, labels, options) if len(labels) > 1 else None,
        options.range if output == "regression" else None,
        extras,
    )


def _label_scores(folder: Path, labels: list[str], options: Options) -> list[float]:
    if unknown := [label for label in options.label_scores if label not in labels]:
        raise SpanscoreError(f"{folder}: has no label '{unknown[0]}'. {suggestion(unknown[0], labels)}")
    if options.label_scores:
        return [options.label_scores.get(label, 0.0) for label in labels]
    if len(labels) > 2:
        raise SpanscoreError(
            f"{folder}: has the labels {', '.join(labels):.200}, so we cannot tell which one to score. Name it in a "
            f'.toml file with the lines classifier = "NAME" and label_scores = {{ "{labels[-1]}" = 1 }}.'
        )
    return [0.0, 1.0]


def _require_plain_cross_encoder(folder: Path) -> None:
    modules = read_json(folder / "modules.json") if (folder / "modules.json").is_file() else []
    if len(modules) > 1:
        raise SpanscoreError(
            f"{folder}: is a sentence-transformers model with further modules, and not a classifier of pairs. "
            "Call it from a system.py, or train on it with --set encoder=."
        )


def _load(folder: Path, **changes: Any) -> tuple[Any, list[str]]:
    """The classifier in `folder`, with `changes` to its config, and the tensors that its weights lack."""
    config = encoders.read_config(hub.locate(str(folder)) / "config.json", any_architecture=True)
    config.update(changes)
    model, report = encoders.from_pretrained(
        AutoModelForSequenceClassification, folder, config, ignore_mismatched_sizes=bool(changes)
    )
    return model, sorted(report["missing_keys"])


def _classifier(folder: Path) -> Any:
    model, missing = _load(folder)
    if missing:
        raise SpanscoreError(
            f"{folder}: is not a trained sequence classifier, since its weights lack {missing[0]}. "
            "To train on it, use --set encoder=."
        )
    return model


def _adapted(folder: Path, base: Path) -> Any:
    from peft import PeftModel

    weights = folder / "adapter_model.safetensors"
    labels = None
    if not weights.is_file():
        raise SpanscoreError(f"{folder}: has no {weights.name}. Save the adapter again with `save_pretrained`.")
    hub.require_real_files([weights])
    with opened_tensors(weights) as file:
        names = list(file.keys())
        # peft does not record the number of labels, which only the shape of the saved head shows.
        for name in names:
            if name.endswith((".classifier.weight", ".classifier.out_proj.weight", ".score.weight")):
                labels = file.get_slice(name).get_shape()[0]
    stored = encoders.read_config(base / "config.json", any_architecture=True).num_labels
    model, missing = _load(base, **({} if labels in (None, stored) else {"num_labels": labels}))
    if untrained := [key for key in missing if not any(name.endswith(f".{key}") for name in names)]:
        raise SpanscoreError(
            f"{folder}: neither the adapter nor its base has {untrained[0]}, so its scores would be random. "
            "Train it with task_type='SEQ_CLS', and with that module in modules_to_save."
        )
    try:
        return PeftModel.from_pretrained(model, folder).merge_and_unload()
    except Exception as error:  # peft passes on torch's errors, and its own depend on the method
        raise SpanscoreError(f"{folder}: the adapter does not fit {base}: {first_line(error)}") from error
