"""DeBERTa-v3's attention, computed with less work and the same output.

Each layer projects all 512 relative positions in every pass, which costs as much as 85 tokens.
A short sequence reads only the middle of that table, so only the middle is projected.
Prediction on a CPU instead projects the whole table once, and keeps it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.nn.functional import pad

from spanscore.model.attention import dot_attention, padding_bias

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
            window = min(middle, (furthest // _WINDOW_STEP + 1) * _WINDOW_STEP)
            known = {}
        else:
            window = middle  # what is kept must serve inputs of any length
        self.known = known
        self.mask = mask
        self.table = table[middle - window : middle + window]
        # The table's row for each distance from a key to a query, the largest first.
        self.rows = torch.cat([distances[:, 0].flip(0), distances[0, 1:]]) + window

    def of(self, attention: Any) -> tuple[Sequence[Any], Mix]:
        """A layer's three projections, and what mixes their outputs."""
        projections = attention.query_proj, attention.key_proj, attention.value_proj
        if attention not in self.known:
            table = attention.pos_dropout(self.table)
            self.known[attention] = [project(table) for project in projections[:2]]
        as_query, as_key = self.known[attention]
        # One spare row at the end gives `_by_distance` the even width that it needs.
        positions = [
            table.index_select(0, pad(rows, (0, 1)))[None]
            for table, rows in ((as_query, self.rows.flip(0)), (as_key, self.rows))
        ]
        return projections, partial(self._mix, attention, positions)

    def _mix(self, attention: Any, positions: Sequence[torch.Tensor], inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        length = inputs[0].shape[1]
        longest = positions[0].shape[1] // 2
        dtype = inputs[0].dtype
        within_reach = (table[:, longest - length : longest + length].to(dtype) for table in positions)
        # Heads first, so that one product serves every sequence: [heads, B, T, width].
        query, key, value, as_query, as_key = (
            t.unflatten(-1, (attention.num_attention_heads, -1)).permute(2, 0, 1, 3) for t in (*inputs, *within_reach)
        )
        scale = (3 * query.shape[-1]) ** -0.5
        bias = _by_distance(query, as_key * scale) + _by_distance(key, as_query * scale).mT
        if self.mask is not None:
            bias += padding_bias(self.mask, bias.dtype)[:, None]
        dropout = attention.dropout.p if attention.training else 0.0
        return dot_attention(query, key, value, bias, dropout, scale).permute(1, 2, 0, 3).flatten(2)


def _by_distance(content: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """[heads, B, T, T]: at `[i, j]`, the product of token i of `content` and row `T - 1 + j - i` of `positions`.

    `content` is [heads, B, T, width], and `positions` is [heads, 1, 2T, width]. Reading the products in rows that are
    one shorter shifts each row by one more place (Huang et al., 2018), which needs no copy and no gather.
    """
    _, count, length, _ = content.shape
    products: torch.Tensor = (content.flatten(1, 2) @ positions[:, 0].mT).unflatten(1, (count, length)).flatten(2)
    shifted: torch.Tensor = products[..., length - 1 : -1].unflatten(-1, (length, 2 * length - 1))
    return shifted[..., :length]
