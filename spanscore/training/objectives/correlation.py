"""One minus Pearson's r, for tasks that are scored by it."""

import torch

# Keeps the gradient finite where all scores, or all labels, are equal.
_FLOOR = 1e-6


def correlation_loss(scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """`1 - r` over the positions not labelled -1."""
    labelled = labels >= 0
    both = torch.stack([scores.float(), labels]).where(labelled, 0).flatten(1)  # [2, N]
    centred = (both - both.sum(1, keepdim=True) / labelled.sum()) * labelled.flatten()
    unit = centred * (centred.square().sum(1, keepdim=True) + _FLOOR).rsqrt()
    return 1 - (unit[0] * unit[1]).sum()
