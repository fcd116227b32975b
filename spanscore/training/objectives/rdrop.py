"""R-Drop (Liang et al., 2021): two dropout masks on one input should give one answer."""

import torch

from spanscore.training.objectives.bce import Loss, masked_bce


def rdrop_loss(
    first: torch.Tensor, second: torch.Tensor, labels: torch.Tensor, alpha: float, loss: Loss = masked_bce
) -> torch.Tensor:
    """`loss1 + loss2 + alpha * (KL(p1||p2) + KL(p2||p1))`, summed over the labelled positions."""
    a, b = first.float(), second.float()
    # For two outcomes both directions of KL add up to this, which has no logarithm to overflow.
    divergence = ((a.sigmoid() - b.sigmoid()) * (a - b)).where(labels >= 0, 0).sum()
    return loss(first, labels) + loss(second, labels) + alpha * divergence
