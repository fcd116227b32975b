"""DeBERTa-v3's attention, computed with less work and the same output.

Each layer projects all 512 relative positions in every pass, which costs as much as 85 tokens.
A short sequence reads only the middle of that table, so only the middle is projected.
Prediction on a CPU instead projects the whole table once, and keeps it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

# Queries, keys and values of [B, T, H] to contexts of the same shape.
Mix = Callable[[Sequence[torch.Tensor]], torch.Tensor]
# So that the table's shapes recur, which bf16 needs.
_WINDOW_STEP = 16
# Each layer's relative positions as queries and as keys, by its attention module.
Positions = dict[Any, list[torch.Tensor]]


def is_v3(config: Any) -> bool:
    return (
        config.model_type == "deberta-v2"
        and getattr(config, "relative_attention", False)
        and getattr(config, "share_att_key", False)
        and set(config.pos_att_type or ()) == {"c2p", "p2c"}
        and not getattr(config, "conv_kernel_size", 0)
    )


class Attention:
    """Disentangled attention (He et al., 2021) over sequences of up to `longest` tokens.

    They have no padding, unless a [B, longest] `mask` marks their real tokens.
    `known` keeps the projected positions from one pass to the next, so the weights must not change meanwhile.
    """

    def __init__(self, encoder: Any, longest: int, known: Positions | None, mask: torch.Tensor | None = None) -> None:
        table = encoder.encoder.get_rel_embedding()
        middle = len(table) // 2
        distances = encoder.encoder.get_rel_pos(table.new_empty(longest, 0))[0].clamp(-middle, middle - 1)
        if known is None:
            # A GPU takes the bound, since reading the true figure would make its host wait.
            furthest = int(distances.abs().max()) if mask is None else longest - 1
            window, known = min(middle, (furthest // _WINDOW_STEP + 1) * _WINDOW_STEP), {}
        else:
            window = middle  # what is kept must serve inputs of any length
        self.known = known
        self.padding = None if mask is None else torch.where(mask, 0.0, -torch.inf)[:, None]  # [B, 1, key]
        self.table = table[middle - window : middle + window]
        self.rows = distances + window  # [query, key]

    def of(self, attention: Any) -> tuple[Sequence[Any], Mix]:
        """A layer's three projections, and what mixes their outputs."""
        projections = attention.query_proj, attention.key_proj, attention.value_proj
        if attention not in self.known:
            table = attention.pos_dropout(self.table)
            self.known[attention] = [project(table)[None] for project in projections[:2]]
        return projections, partial(self._mix, attention, self.known[attention])

    def _mix(self, attention: Any, positions: Sequence[torch.Tensor], inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        count, length, _ = inputs[0].shape
        first, last, dtype = 0, len(self.table) - 1, inputs[0].dtype
        if self.padding is None:
            first, last = int(self.rows[0, length - 1]), int(self.rows[length - 1, 0])
        # Heads first, so that one product serves every sequence: [heads, B, T, width].
        query, key, value, as_query, as_key = (
            t.unflatten(-1, (attention.num_attention_heads, -1)).permute(2, 0, 1, 3)
            for t in (*inputs, *(table[:, first : last + 1].to(dtype) for table in positions))
        )
        scale, rows = (3 * query.shape[-1]) ** -0.5, self.rows[:length, :length] - first

        def against(content: torch.Tensor, table: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
            scores: torch.Tensor = (content.flatten(1, 2) @ (table[:, 0] * scale).mT).unflatten(1, (count, length))
            return scores.gather(-1, index.expand(len(scores), count, -1, -1))

        bias = against(query, as_key, rows) + against(key, as_query, rows.T).mT
        if self.padding is not None:
            bias += self.padding.to(bias.dtype)
        dropout = attention.dropout.p if attention.training else 0.0
        contexts: torch.Tensor = scaled_dot_product_attention(query, key, value, bias, dropout, scale=scale)
        return contexts.permute(1, 2, 0, 3).flatten(2)
