"""A shortcut through DeBERTa's attention that changes no output.

Each layer projects all 512 relative positions in every pass, which costs as much as 85 tokens.
A short sequence reads only the middle of that table, so only the middle is projected.
"""

import copy
from types import MethodType
from typing import Any

import torch


def trim_positions(encoder: torch.nn.Module) -> None:
    if getattr(encoder.config, "model_type", None) != "deberta-v2":
        return
    for module in encoder.modules():
        if hasattr(module, "disentangled_attention_bias") and hasattr(module, "pos_ebd_size"):
            object.__setattr__(module, "disentangled_attention_bias", MethodType(_trimmed_bias, module))


def _trimmed_bias(
    attention: Any, query: torch.Tensor, key: torch.Tensor, distances: torch.Tensor, table: torch.Tensor, scale: int
) -> Any:
    full = attention.pos_ebd_size
    # No distance reaches the sequence's length, and bucketing only shrinks distances.
    reach = min(full, max(query.size(-2), key.size(-2)))
    # A copy, since micro-batches may run in parallel.
    narrow = copy.copy(attention)
    narrow.pos_ebd_size = reach
    middle = table[full - reach : full + reach]
    return type(attention).disentangled_attention_bias(narrow, query, key, distances, middle, scale)
