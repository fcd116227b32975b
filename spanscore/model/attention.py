"""Scaled dot-product attention, in the form that is fastest on each device."""

import torch
from torch.nn.functional import scaled_dot_product_attention

_LEVELS = 2**16


def dot_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    bias: torch.Tensor | None,
    dropout: float,
    scale: float | None = None,
) -> torch.Tensor:
    """What torch's `scaled_dot_product_attention` gives. `bias` is added to the scores.

    On a CPU, torch's own function multiplies bf16 no faster than float32, and its dropout costs more than the attention
    itself. In those two cases the products are written out.
    """
    if not query.is_cpu or not (dropout or query.dtype == torch.bfloat16):
        return scaled_dot_product_attention(query, key, value, bias, dropout, scale=scale)
    scores = query * (scale or query.shape[-1] ** -0.5) @ key.mT
    weights = (scores if bias is None else scores.add_(bias)).softmax(-1)
    if not dropout:
        return weights @ value
    # One draw of 64 bits decides four weights.
    draws = torch.empty((weights.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    levels = draws.view(torch.int16)[: weights.numel()].view(weights.shape)
    dropped = min(round(dropout * _LEVELS), _LEVELS - 1)
    kept = (levels >= dropped - _LEVELS // 2).to(weights.dtype)
    return torch.matmul(weights * kept, value).div(1 - dropped / _LEVELS)


def padding_bias(mask: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """What to add to attention scores so that no token reads the padding. `mask` marks the real tokens."""
    return torch.where(mask, 0.0, -torch.inf).to(dtype)
