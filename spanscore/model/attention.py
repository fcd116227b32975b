"""Scaled dot-product attention, with a dropout that a CPU can afford."""

import torch
from torch.nn.functional import scaled_dot_product_attention

_LEVELS = 2**16


def dot_attention(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor | None, dropout: float
) -> torch.Tensor:
    """torch's function of the same arguments, whose draws are most of the cost of attention with dropout on a CPU."""
    if not dropout or mask is not None or query.device.type != "cpu":
        return scaled_dot_product_attention(query, key, value, mask, dropout)
    weights = (query * query.shape[-1] ** -0.5 @ key.mT).softmax(-1)
    # One draw of 64 bits decides four weights.
    draws = torch.empty((weights.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    levels = draws.view(torch.int16)[: weights.numel()].view(weights.shape)
    dropped = min(round(dropout * _LEVELS), _LEVELS - 1)
    kept = (levels >= dropped - _LEVELS // 2).to(weights.dtype)
    return torch.matmul(weights * kept, value).div(1 - dropped / _LEVELS)
