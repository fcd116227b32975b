"""A pass through a BERT-shaped encoder that does no work for padding. It changes no output.

The linear maps, nearly all of the cost, see the real tokens as one matrix. Attention runs on each
stretch of equally long sequences, so it needs no mask. The last layer finishes only the tokens
that a span reads.
"""

from itertools import groupby
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

_FAMILIES = {"bert", "electra", "roberta", "xlm-roberta"}


def suits(encoder: Any, device: torch.device) -> bool:
    """A GPU prefers a few large kernels to many exact ones, so it keeps the padded pass."""
    config = encoder.config
    return (
        device.type == "cpu"
        and config.model_type in _FAMILIES
        and not getattr(config, "is_decoder", False)
        and getattr(config, "position_embedding_type", "absolute") == "absolute"
    )


def encode(
    encoder: Any, ids: torch.Tensor, types: torch.Tensor | None, mask: torch.Tensor, wanted: torch.Tensor
) -> torch.Tensor:
    """The last hidden state where `wanted`, and zeros elsewhere. Padding is on the right."""
    hidden = encoder.embeddings(input_ids=ids, token_type_ids=types)[mask]
    if hasattr(encoder, "embeddings_project"):
        hidden = encoder.embeddings_project(hidden)
    stretches = [(len(list(run)), length) for length, run in groupby(mask.sum(1).tolist())]
    layers = encoder.encoder.layer
    for layer in layers:
        context = _attend(layer.attention.self, hidden, stretches)
        if layer is layers[-1]:
            context, hidden = context[wanted[mask]], hidden[wanted[mask]]
        hidden = layer.attention.output(context, hidden)
        hidden = layer.output(layer.intermediate(hidden), hidden)
    padded: torch.Tensor = hidden.new_zeros(*ids.shape, hidden.shape[-1])
    return padded.index_put((wanted,), hidden)


def _attend(attention: Any, hidden: torch.Tensor, stretches: list[tuple[int, int]]) -> torch.Tensor:
    sizes = [count * length for count, length in stretches]
    parts = [project(hidden).split(sizes) for project in (attention.query, attention.key, attention.value)]
    dropout = attention.dropout.p if attention.training else 0.0
    contexts = []
    for (count, length), *inputs in zip(stretches, *parts, strict=True):
        query, key, value = (t.view(count, length, attention.num_attention_heads, -1).transpose(1, 2) for t in inputs)
        context = scaled_dot_product_attention(query, key, value, dropout_p=dropout)
        contexts.append(context.transpose(1, 2).reshape(count * length, -1))
    return torch.cat(contexts)
