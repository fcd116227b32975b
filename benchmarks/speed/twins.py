"""One set of weights that a CrossEncoder and our pair model both load, and give the same scores with."""

from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks.speed.ours import HEAD
from spanscore.io.outputs import new_folder
from spanscore.store import hub
from spanscore.store.tensors import write_tensors

# The peer's head has a tanh in it, which is a straight line this close to 0.
_SMALL = 1e-3


def twin(encoder: str, runs: Path) -> Path:
    """The encoder with a seeded, untrained head."""
    if (folder := runs / encoder.rpartition("/")[2]).exists():
        return folder
    library: Any = transformers
    source = hub.locate(encoder)
    model = library.AutoModelForSequenceClassification.from_pretrained(source, num_labels=1)
    roberta = hasattr(model.classifier, "dense")
    inner, outer = (
        (model.classifier.dense, model.classifier.out_proj) if roberta else (model.bert.pooler.dense, model.classifier)
    )
    head = torch.randn(1, inner.in_features, generator=torch.Generator().manual_seed(0)) / 4
    inner.load_state_dict({"weight": _SMALL * torch.eye(inner.in_features), "bias": torch.zeros(inner.in_features)})
    outer.load_state_dict({"weight": head / _SMALL, "bias": torch.zeros(1)})
    with new_folder(folder) as target:
        model.save_pretrained(target)
        for path in source.iterdir():
            if path.name != "config.json" and path not in hub.weight_files(source) and path.is_file():
                (target / path.name).write_bytes(path.read_bytes())
        write_tensors(target / HEAD, {"weight": head, "bias": torch.zeros(1)})
    return folder


def flops_a_token(folder: Path) -> int:
    """What the linear maps take for one token of a forward pass."""
    config = transformers.AutoConfig.from_pretrained(folder)
    return int(4 * config.num_hidden_layers * config.hidden_size * (2 * config.hidden_size + config.intermediate_size))
