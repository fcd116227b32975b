"""Frozen weights that multiply in 8 bits, for LoRA training."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from spanscore.hardware.features import cpu_has, torch_has
from spanscore.hardware.integers import SAFE_WEIGHT_STEPS
from spanscore.model.examples import Example
from spanscore.model.lora import adapted_maps
from spanscore.model.network import SpanModel
from spanscore.training.frozen import train_through

_STEPS = 127
_UNSIGNED_ZERO = 128


def is_fast_on(device: torch.device) -> bool:
    """Integers pay on an x86 CPU from AVX2 on, until AMX makes bf16 faster still."""
    wide = torch.backends.cpu.get_cpu_capability() in {"AVX2", "AVX512"} and torch.backends.mkldnn.is_available()
    needed = ["_int_mm"] if cpu_has("vnni") else ["ops.onednn.qlinear_prepack", "ops.onednn.qlinear_pointwise"]
    return device.type == "cpu" and wide and torch_has(*needed) and not cpu_has("amx_tile")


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


def _step_sizes(matrix: torch.Tensor, steps: int) -> torch.Tensor:
    """For each row, the step that reaches its largest absolute value in `steps`."""
    return torch.maximum(matrix.amax(1, keepdim=True), -matrix.amin(1, keepdim=True)).clamp_(min=1e-30) / steps


def _rounded(matrix: torch.Tensor, steps: int = _STEPS) -> tuple[torch.Tensor, torch.Tensor]:
    """Each row as 8-bit integers, and the size of a step in that row."""
    step = _step_sizes(matrix, steps)
    return matrix.mul(1 / step).round_().to(torch.int8), step


class _VnniProduct:
    """`rows @ weight.T + bias`, in 8 bits."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None = None) -> None:
        integers, step = _rounded(weight)
        self.integers = integers.T.contiguous()
        self.step = step[:, 0]
        self.bias = bias

    def __call__(self, rows: torch.Tensor) -> torch.Tensor:
        integers, step = _rounded(rows)
        result = torch._int_mm(integers, self.integers).float().mul_(step)
        if self.bias is None:
            return result.mul_(self.step)
        return torch.addcmul(self.bias, result, self.step, out=result)


class _Avx2Product:
    """The same through oneDNN, since `torch._int_mm` is slower than floats without VNNI."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None = None) -> None:
        integers, step = _rounded(weight, SAFE_WEIGHT_STEPS)
        zeros = torch.zeros(len(weight), dtype=torch.int64)
        self.weight = torch.ops.onednn.qlinear_prepack(integers.contiguous(), None), step[:, 0], zeros
        self.bias = bias

    def __call__(self, rows: torch.Tensor) -> torch.Tensor:
        step = _step_sizes(rows, _STEPS)
        # The cast rounds down, so the half makes it round to the nearest.
        integers = rows.mul(1 / step).add_(_UNSIGNED_ZERO + 0.5).to(torch.uint8)
        result: torch.Tensor = torch.ops.onednn.qlinear_pointwise(
            integers, 1.0, _UNSIGNED_ZERO, *self.weight, None, 1.0, 0, torch.float32, "none", [], ""
        )
        result.mul_(step)
        return result if self.bias is None else result.add_(self.bias)


class _Frozen:
    """A frozen linear map whose inputs lie within about `spread` of `centre`."""

    dtype = torch.float32

    def __init__(self, linear: Any, centre: torch.Tensor, spread: torch.Tensor) -> None:
        weight = linear.weight.detach()
        # A few inputs are far larger than the rest. The bias and the weights take over a part of that range.
        self.shrink = (weight.abs().amax(0).clamp(min=1e-6) / spread.clamp(min=spread.mean() + 1e-6)).sqrt()
        self.shift = -centre * self.shrink
        product = _VnniProduct if cpu_has("vnni") else _Avx2Product
        self.product = product(weight / self.shrink, nn.functional.linear(centre, weight, linear.bias))
        self.transposed = product(weight.T)

    def forwards(self, rows: torch.Tensor) -> torch.Tensor:
        return self.product(torch.addcmul(self.shift, rows, self.shrink))

    def backwards(self, gradient: torch.Tensor) -> torch.Tensor:
        return self.transposed(gradient)
