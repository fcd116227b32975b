"""A run's whole state in one safetensors file, so that a kill leaves the old one or the new one."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from spanscore.errors import SpanscoreError
from spanscore.store.tensors import read_tensors, write_tensors
from spanscore.training.step import TrainStep

Weights = dict[str, torch.Tensor]


@dataclass
class RunState:
    """Where a run stands. `kept_epoch` and `kept_score` describe the weights that it will keep.

    `earlier` is the training record of the finished model that it went on from, if any.
    `legs` has the steps, seconds, hardware and commit of each stretch between two stops.
    """

    step: int = 0
    seconds: float = 0.0
    kept_epoch: int = 0
    kept_score: float | None = None
    log: list[dict[str, Any]] = field(default_factory=list)
    earlier: dict[str, Any] | None = None
    legs: list[dict[str, Any]] = field(default_factory=list)


def save(path: Path, optimiser: TrainStep, state: RunState, best: Weights, *, small: bool = False) -> None:
    """`small` takes a third of the room: 16 bits a number, and no momentum, which ten steps restore."""
    tensors = {f"best/{name}": tensor for name, tensor in best.items()}
    for name, parameter in optimiser.parameters.items():
        tensors[f"weights/{name}"] = parameter
        tensors |= {f"adam/{name}/{key}": value for key, value in optimiser.adam.state.get(parameter, {}).items()}
    if small:
        # The second moments need bf16's range, and the weights need fp16's digits.
        kept = {name: tensor for name, tensor in tensors.items() if not name.endswith("/exp_avg")}
        tensors = {n: t.bfloat16() if n.endswith("/exp_avg_sq") else t.half() if t.ndim else t for n, t in kept.items()}
    write_tensors(path, tensors, json.dumps({"state": asdict(state), "scaler": optimiser.scaler.state_dict()}))


def restore(path: Path, optimiser: TrainStep) -> tuple[RunState, Weights]:
    try:
        tensors, text = read_tensors(path)
    except SpanscoreError as error:
        raise SpanscoreError(f"{error} Delete it to train this member from the start.") from error
    note = json.loads(text)
    order = [parameter for group in optimiser.adam.param_groups for parameter in group["params"]]
    index = {parameter: number for number, parameter in enumerate(order)}
    adam = optimiser.adam.state_dict()
    best = {}
    for key, tensor in tensors.items():
        match key.split("/"):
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
