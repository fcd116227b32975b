"""Frozen weights that multiply in 8 bits, for LoRA training."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from spanscore.model.examples import Example
from spanscore.model.lora import adapted_maps
from spanscore.model.network import SpanModel
from spanscore.training.frozen import train_through

_STEPS = 127


def is_fast_on(device: torch.device) -> bool:
    """Without VNNI, torch multiplies integers more slowly than floats. With AMX, bf16 is faster still."""
    return device.type == "cpu" and torch.cpu._is_vnni_supported() and not torch.cpu._is_amx_tile_supported()


def attach(model: SpanModel, examples: Sequence[Example]) -> None:
    """Change how `model`'s adapted maps train. `examples` show what their inputs look like."""
    maps = adapted_maps(model.encoder)
    sums: dict[nn.Module, list[torch.Tensor]] = defaultdict(list)

    def note(module: nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        rows = inputs[0].flatten(0, -2)
        sums[module].append(torch.stack([rows.mean(0), rows.amin(0), rows.amax(0)]))

    hooks = [module.register_forward_pre_hook(note) for module in maps]
    model.eval()
    with torch.no_grad():
        for example in examples:
            model(model.collate([example]))
    for hook in hooks:
        hook.remove()
    for module, seen in sums.items():
        means, lows, highs = torch.stack(seen).unbind(1)
        centre = means.mean(0)
        spread = torch.maximum(highs.amax(0) - centre, centre - lows.amin(0))
        train_through(module, _Frozen(module.get_submodule("base_layer"), centre, spread))


def _rounded(matrix: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each row as 8-bit integers, and the size of a step in that row."""
    step = torch.maximum(matrix.amax(1, keepdim=True), -matrix.amin(1, keepdim=True)).clamp_(min=1e-30) / _STEPS
    return matrix.mul(1 / step).round_().to(torch.int8), step


class _Product:
    """`rows @ weight.T + bias`, in 8 bits."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None = None) -> None:
        integers, step = _rounded(weight)
        self.integers, self.step, self.bias = integers.T.contiguous(), step[:, 0], bias

    def __call__(self, rows: torch.Tensor) -> torch.Tensor:
        integers, step = _rounded(rows)
        result = torch._int_mm(integers, self.integers).float().mul_(step)
        if self.bias is None:
            return result.mul_(self.step)
        return torch.addcmul(self.bias, result, self.step, out=result)


class _Frozen:
    """A frozen linear map whose inputs lie within about `spread` of `centre`."""

    dtype = torch.float32

    def __init__(self, linear: Any, centre: torch.Tensor, spread: torch.Tensor) -> None:
        weight = linear.weight.detach()
        # A few inputs are far larger than the rest. The bias and the weights take over a part of that range.
        self.shrink = (weight.abs().amax(0).clamp(min=1e-6) / spread.clamp(min=spread.mean() + 1e-6)).sqrt()
        self.shift = -centre * self.shrink
        self.product = _Product(weight / self.shrink, nn.functional.linear(centre, weight, linear.bias))
        self.transposed = _Product(weight.T)

    def forwards(self, rows: torch.Tensor) -> torch.Tensor:
        return self.product(torch.addcmul(self.shift, rows, self.shrink))

    def backwards(self, gradient: torch.Tensor) -> torch.Tensor:
        return self.transposed(gradient)
