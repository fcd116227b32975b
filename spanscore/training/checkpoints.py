"""A run's whole state in one safetensors file, so that a kill leaves the old one or the new one."""

import json
import logging
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from spanscore.errors import SpanscoreError
from spanscore.store.tensors import read_tensors, write_tensors
from spanscore.training.step import TrainStep

log = logging.getLogger(__name__)

Weights = dict[str, torch.Tensor]


@dataclass
class RunState:
    """Where a member's training stands.

    Attributes:
        kept_epoch: The epoch whose weights it would keep, and `kept_score` is their held-out score.
        log: The lines of `metrics.jsonl`.
        earlier: The training record of the finished member that it went on from, if any.
        legs: The steps, seconds, hardware, commit and code of the first run and of each resumed one.
    """

    step: int = 0
    seconds: float = 0.0
    kept_epoch: int = 0
    kept_score: float | None = None
    log: list[dict[str, Any]] = field(default_factory=list)
    earlier: dict[str, Any] | None = None
    legs: list[dict[str, Any]] = field(default_factory=list)


def save(path: Path, key: str, optimiser: TrainStep, state: RunState, best: Weights, *, small: bool = False) -> None:
    """Write a checkpoint.

    Args:
        path: The file.
        key: The key of the member that is being trained.
        optimiser: Has the trainable weights and Adam's moments.
        state: Where the training stands.
        best: The best epoch's weights or the running average, if the recipe keeps either.
        small: Takes a third of the room: 16 bits a number, and no momentum, which ten steps restore.
    """
    tensors = {f"best/{name}": tensor for name, tensor in best.items()}
    for name, parameter in optimiser.parameters.items():
        tensors[f"weights/{name}"] = parameter
        tensors |= {f"adam/{name}/{key}": value for key, value in optimiser.adam.state.get(parameter, {}).items()}
    if small:
        tensors = {name: _in_16_bits(name, tensor) for name, tensor in tensors.items() if not name.endswith("/exp_avg")}
    note = {"key": key, "state": asdict(state), "scaler": optimiser.scaler.state_dict()}
    write_tensors(path, tensors, json.dumps(note))


def _in_16_bits(name: str, tensor: torch.Tensor) -> torch.Tensor:
    if not tensor.ndim:  # Adam's count of steps
        return tensor
    # The second moments need bf16's range, and the weights need fp16's digits.
    return tensor.bfloat16() if name.endswith("/exp_avg_sq") else tensor.half()


def _read(path: Path) -> tuple[Weights, dict[str, Any]]:
    try:
        tensors, note = read_tensors(path)
    except SpanscoreError as error:
        raise SpanscoreError(f"{error} Delete it to train this member from the start.") from error
    return tensors, json.loads(note)


def record_of(path: Path, key: str) -> dict[str, Any] | None:
    """The runs behind the checkpoint at `path`, in the form of a member's `training`, if there is one of `key`."""
    note = _read(path)[1] if path.exists() else {}
    return {"legs": note["state"].get("legs", [{}])} if note.get("key") == key else None


def restore(path: Path, key: str, optimiser: TrainStep) -> tuple[RunState, Weights] | None:
    """Load a checkpoint into `optimiser` and return its state and best weights, or None if there is none of `key`."""
    if not path.exists():
        return None
    tensors, note = _read(path)
    if note.get("key") != key:
        log.warning("%s is of another recipe, other data or another encoder, so training starts anew.", path)
        return None
    order = [parameter for group in optimiser.adam.param_groups for parameter in group["params"]]
    index = {parameter: number for number, parameter in enumerate(order)}
    adam = optimiser.adam.state_dict()
    best = {}
    for stored_name, tensor in tensors.items():
        match stored_name.split("/"):
            case ["weights", name]:
                optimiser.parameters[name].data.copy_(tensor)
            case ["adam", name, moment]:
                adam["state"].setdefault(index[optimiser.parameters[name]], {})[moment] = tensor
            case ["best", name]:
                best[name] = tensor.float()
    for moments in adam["state"].values():
        moments.setdefault("exp_avg", torch.zeros_like(moments["exp_avg_sq"]))
    optimiser.adam.load_state_dict(adam)
    if note["scaler"]:
        optimiser.scaler.load_state_dict(note["scaler"])
    return RunState(**note["state"]), best
