"""A forward pass through a BERT-shaped encoder, or DeBERTa, that changes no output and wastes less.

On a CPU the linear maps, nearly all of the cost, see the real tokens as one matrix. Attention runs
on each stretch of equally long sequences, so it needs no mask, and the last layer finishes only the
tokens that a span reads. A GPU prefers a few large kernels, so it keeps the padding; what it saves
is transformers' look at the mask, which makes the host wait.
"""

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import Any

import torch
from torch.nn.functional import pad

from spanscore.model import deberta
from spanscore.model.attention import dot_attention, padding_bias

_FAMILIES = {"bert", "electra", "roberta", "xlm-roberta"}
_ROW_STEP = 64


def suits(encoder: Any) -> bool:
    config = encoder.config
    return deberta.is_v3(config) or (
        config.model_type in _FAMILIES
        and not getattr(config, "is_decoder", False)
        and getattr(config, "position_embedding_type", "absolute") == "absolute"
    )


def packed(
    encoder: Any,
    ids: torch.Tensor,
    types: torch.Tensor,
    mask: torch.Tensor,
    wanted: torch.Tensor,
    positions: deberta.Positions | None = None,
) -> torch.Tensor:
    """[B, T, H]: the last hidden state where `wanted`, and zeros elsewhere. All tensors are [B, T].

    `positions` is where a DeBERTa whose weights are final keeps its projected relative positions between passes.
    """
    hidden = _filled(_embed(encoder, ids, types)[mask])
    stretches = [(len(list(run)), length) for length, run in groupby(mask.sum(1).tolist())]
    layers = encoder.encoder.layer
    attend = deberta.Attention(encoder, ids.shape[1], positions) if deberta.is_v3(encoder.config) else None
    for layer in layers:
        attention = layer.attention.self
        projections, mix = attend.of(attention) if attend else _plain(attention)
        context = _attend_packed([project(hidden) for project in projections], mix, stretches)
        if layer is layers[-1]:
            rows = wanted[mask].nonzero()[:, 0]
            context, hidden = _filled(context[rows]), _filled(hidden[rows])
        hidden = _finish(layer, context, hidden)
    return hidden.new_zeros(*ids.shape, hidden.shape[-1]).index_put((wanted,), hidden[: len(rows)])


def padded(encoder: Any, ids: torch.Tensor, types: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """[B, T, H]: the last hidden state."""
    hidden = _embed(encoder, ids, types)
    attend = deberta.Attention(encoder, ids.shape[1], None, mask) if deberta.is_v3(encoder.config) else None
    for layer in encoder.encoder.layer:
        attention = layer.attention.self
        projections, mix = attend.of(attention) if attend else _plain(attention, mask[:, None, None])
        hidden = _finish(layer, mix([project(hidden) for project in projections]), hidden)
    return hidden


def _filled(rows: torch.Tensor) -> torch.Tensor:
    """oneDNN compiles a bf16 kernel for each new shape, which takes longer than running it, so shapes must recur."""
    if rows.dtype != torch.bfloat16 and not torch.is_autocast_enabled("cpu"):
        return rows
    return pad(rows, (0, 0, 0, -len(rows) % _ROW_STEP))


def _embed(encoder: Any, ids: torch.Tensor, types: torch.Tensor) -> torch.Tensor:
    hidden: torch.Tensor = encoder.embeddings(input_ids=ids, token_type_ids=types)
    return encoder.embeddings_project(hidden) if hasattr(encoder, "embeddings_project") else hidden


def _finish(layer: Any, context: torch.Tensor, hidden: torch.Tensor) -> torch.Tensor:
    hidden = layer.attention.output(context, hidden)
    output: torch.Tensor = layer.output(layer.intermediate(hidden), hidden)
    return output


def _attend(attention: Any, inputs: Sequence[torch.Tensor], mask: torch.Tensor | None = None) -> torch.Tensor:
    """Queries, keys and values of [B, T, H] to contexts of the same shape."""
    query, key, value = (t.unflatten(-1, (attention.num_attention_heads, -1)).transpose(1, 2) for t in inputs)
    dropout = attention.dropout.p if attention.training else 0.0
    bias = None if mask is None else padding_bias(mask, query.dtype)
    return dot_attention(query, key, value, bias, dropout).transpose(1, 2).flatten(2)


def _plain(attention: Any, mask: torch.Tensor | None = None) -> tuple[Sequence[Any], deberta.Mix]:
    return (attention.query, attention.key, attention.value), partial(_attend, attention, mask=mask)


def _attend_packed(
    projected: Sequence[torch.Tensor], mix: deberta.Mix, stretches: list[tuple[int, int]]
) -> torch.Tensor:
    sizes = [count * length for count, length in stretches]
    sizes.append(len(projected[0]) - sum(sizes))
    *parts, (filling, _, _) = zip(*(t.split(sizes) for t in projected), strict=True)
    contexts = [
        mix([t.unflatten(0, shape) for t in inputs]).flatten(0, 1)
        for shape, inputs in zip(stretches, parts, strict=True)
    ]
    return torch.cat([*contexts, filling])
