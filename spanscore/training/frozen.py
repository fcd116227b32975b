"""LoRA training on a CPU, with the frozen weights kept in a cheaper number format, forwards and backwards.

The adapter's own weights stay in float32, and so does a pass outside training unless it is autocast. So the
stored model is an ordinary one.
"""

from functools import partial
from typing import Any, Protocol

import torch
from torch import nn

from spanscore.model.lora import adapted_maps


class Frozen(Protocol):
    """A frozen linear map that takes and gives rows of `dtype`."""

    dtype: torch.dtype

    def forwards(self, rows: torch.Tensor) -> torch.Tensor: ...

    def backwards(self, gradient: torch.Tensor) -> torch.Tensor: ...


def train_through(module: nn.Module, frozen: Frozen) -> None:
    module.forward = partial(_forward, module, frozen)


def attach_bf16(encoder: nn.Module) -> None:
    """Autocast alone would round every frozen weight again for each micro-batch."""
    for module in adapted_maps(encoder):
        train_through(module, _Bf16(module.get_submodule("base_layer")))


class _Bf16:
    dtype = torch.bfloat16

    def __init__(self, linear: Any) -> None:
        self.weight = linear.weight.detach().bfloat16()
        self.bias = None if linear.bias is None else linear.bias.detach().bfloat16()

    def forwards(self, rows: torch.Tensor) -> torch.Tensor:
        return nn.functional.linear(rows, self.weight, self.bias)

    def backwards(self, gradient: torch.Tensor) -> torch.Tensor:
        return torch.mm(gradient, self.weight)


class _Adapted(torch.autograd.Function):
    """The frozen map plus `up @ down`, as one step, which saves several passes over the outputs."""

    @staticmethod
    def forward(saved: Any, rows: torch.Tensor, down: torch.Tensor, up: torch.Tensor, frozen: Frozen) -> torch.Tensor:
        low = rows @ down.T
        saved.save_for_backward(rows, down, up, low)
        saved.frozen = frozen
        return frozen.forwards(rows).addmm_(low, up.T)

    @staticmethod
    def backward(saved: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, torch.Tensor, torch.Tensor, None]:
        rows, down, up, low = saved.saved_tensors
        gradient = gradient.contiguous()
        of_low = gradient @ up
        of_rows = saved.frozen.backwards(gradient).addmm_(of_low, down) if saved.needs_input_grad[0] else None
        return of_rows, of_low.T @ rows, (low.T @ gradient).T, None


def _forward(module: Any, frozen: Frozen, inputs: torch.Tensor) -> torch.Tensor:
    if not (module.training or torch.is_autocast_enabled("cpu")):
        exact: torch.Tensor = type(module).forward(module, inputs)
        return exact
    down = module.lora_A["default"].weight
    up = module.lora_B["default"].weight * module.scaling["default"]
    step: Any = _Adapted
    given = (tensor.to(frozen.dtype) for tensor in (inputs.flatten(0, -2).contiguous(), down, up))
    rows: torch.Tensor = step.apply(*given, frozen)
    return rows.view(*inputs.shape[:-1], -1)
