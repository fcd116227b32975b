"""Cross-entropy over the grades of a `GradedHead`."""

import torch


def grade_loss(logits: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """Minus the log probability of all `right` grades together, summed over the spans. Both are [..., grades].

    A span with no right grade adds nothing.
    """
    right = right | ~right.any(-1, keepdim=True)
    return (logits.logsumexp(-1) - logits.masked_fill(~right, -torch.inf).logsumexp(-1)).sum()
