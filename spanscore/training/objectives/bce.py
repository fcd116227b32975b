"""Binary cross-entropy that leaves out positions labelled -1."""

from collections.abc import Callable

import torch
from torch.nn.functional import binary_cross_entropy_with_logits

# Logits and labels to the summed loss of the labelled positions.
Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def masked_bce(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """The summed loss of the labelled positions. Labels may lie anywhere from 0 to 1."""
    losses = binary_cross_entropy_with_logits(logits.float(), labels.clamp(min=0), reduction="none")
    return losses.where(labels >= 0, 0).sum()
