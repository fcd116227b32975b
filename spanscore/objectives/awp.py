"""Adversarial weight perturbation: take the gradient at nearby weights that are worse."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import nn


@contextmanager
def perturbed(parameters: Mapping[str, nn.Parameter], rate: float, epsilon: float) -> Iterator[None]:
    """Move each weight by `rate * |w| * g / |g|`, and no element by more than `epsilon * |w_i|`.

    The weights come back from a copy, bit for bit, whatever happens. Biases stay, and so does a
    tensor whose gradient is zero or not finite. Loss scaling cancels out in `g / |g|`.
    """
    originals = []
    try:
        with torch.no_grad():
            for name, weight in parameters.items():
                if weight.grad is None or not name.endswith("weight"):
                    continue
                norm = weight.grad.norm()
                if norm == 0 or not norm.isfinite():
                    continue
                originals.append((weight, weight.detach().clone()))
                bound = epsilon * weight.abs()
                weight.add_((weight.grad / norm * (rate * weight.norm())).clamp_(-bound, bound))
        yield
    finally:
        with torch.no_grad():
            for weight, original in originals:
                weight.copy_(original)
