"""Binary cross-entropy that leaves out positions labelled -1."""

import torch
from torch.nn.functional import binary_cross_entropy_with_logits


def masked_bce(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """The summed loss of the labelled positions. Labels may lie anywhere from 0 to 1."""
    labelled = labels >= 0
    return binary_cross_entropy_with_logits(logits[labelled].float(), labels[labelled], reduction="sum")
