"""Float32 prediction through oneDNN, on the CPUs where torch's usual library is slow."""

from functools import cache

import torch
from torch import nn

from spanscore.hardware import provenance
from spanscore.hardware.features import torch_has


@cache
def is_faster() -> bool:
    """MKL leaves AVX-512 unused on AMD's CPUs. The CPU decides, not a timing, so that outputs repeat."""
    wide = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return wide and torch_has("ops.mkldnn._linear_pointwise") and "AMD" in str(provenance.hardware()["cpu"])


def linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """Like `nn.functional.linear`, but with no gradient."""
    outputs: torch.Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return outputs


class _Linear(nn.Linear):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if self.training or torch.is_grad_enabled() or not input.is_cpu or torch.is_autocast_enabled("cpu"):
            return super().forward(input)
        if input.dtype != torch.float32:
            return super().forward(input)
        return linear(input, self.weight, self.bias)


def attach(encoder: nn.Module) -> None:
    """Change how `encoder`'s linear maps predict, where that is faster. Training is unchanged."""
    if is_faster():
        for module in encoder.modules():
            if type(module) is nn.Linear:
                module.__class__ = _Linear
