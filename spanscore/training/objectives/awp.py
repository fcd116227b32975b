"""Adversarial weight perturbation (AWP; Wu et al., 2020): take the gradient at nearby weights that are worse."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import nn

from spanscore.hardware.features import foreach


@contextmanager
def perturbed(parameters: Mapping[str, nn.Parameter], rate: float, epsilon: float) -> Iterator[None]:
    """Move each weight by `rate * |w| * g / |g|`, and no element by more than `epsilon * |w_i|`.

    The weights come back from a copy, bit for bit, whatever happens. Biases stay, and so does a
    tensor whose gradient is zero or not finite. Loss scaling cancels out in `g / |g|`.
    """
    moved = {name: w for name, w in parameters.items() if w.grad is not None and name.endswith("weight")}
    if not moved:
        yield
        return
    weights = [weight.detach() for weight in moved.values()]
    gradients = [weight.grad for weight in moved.values() if weight.grad is not None]
    originals = foreach("mul", weights, 1)
    try:
        scales = rate * torch.stack(foreach("norm", weights)) / torch.stack(foreach("norm", gradients))
        moves = [move.nan_to_num_(0, 0, 0) for move in foreach("mul", gradients, scales.unbind())]
        bounds = foreach("abs", weights)
        foreach("mul_", bounds, epsilon)
        foreach("clamp_max_", moves, bounds)
        foreach("neg_", bounds)
        foreach("clamp_min_", moves, bounds)
        foreach("add_", weights, moves)
        del moves, bounds
        yield
    finally:
        foreach("copy_", weights, originals)
