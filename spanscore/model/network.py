"""The one model: an encoder, dropout and a linear head over marked spans."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import PreTrainedModel

from spanscore.errors import SpanscoreError
from spanscore.hardware import onednn
from spanscore.model import deberta, encoders, lora, packing
from spanscore.model.batching import Batch, collate
from spanscore.model.examples import Example
from spanscore.model.heads import GradedHead
from spanscore.model.tokenizer import Tokenizer
from spanscore.recipe import Recipe

_CONTRAST_WEIGHT = 1.5
# Families that are known to ignore their padding. Any other is tried.
_MASK_PADDING = {"bert", "deberta-v2", "electra", "roberta", "xlm-roberta"}
# Not cuDNN's, which makes a new plan for every new shape.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class SpanModel(nn.Module):
    """With `tokens` pooling, each token of a span has a logit and their sigmoids are averaged.

    With `mean` pooling, a span has one logit, from its mean vector. `contrast` has one from that
    vector and another, with their distance, so that the model compares them from its first step.
    `ordered` is `contrast` with weights of its own for each of the two, so their order counts.
    """

    def __init__(self, encoder: PreTrainedModel, tokenizer: Tokenizer, recipe: Recipe) -> None:
        super().__init__()
        onednn.attach(encoder)
        self.encoder = encoder
        self.tokenizer = tokenizer
        self.recipe = recipe
        # Whether prediction gives each thread whole micro-batches, rather than a share of each.
        self.parallel = False
        # Set once the weights are final, since only then may a DeBERTa keep its projected positions.
        self.positions: deberta.Positions | None = None
        # While it is set, prediction is shared among that accelerator's ranks, which must all take part.
        self.accelerator: Any = None
        self.pad_id: int = getattr(encoder.config, "pad_token_id", None) or 0
        self.dropout = nn.Dropout(recipe.head_dropout)
        inputs = 2 * encoder.config.hidden_size if recipe.pooling == "ordered" else encoder.config.hidden_size
        if recipe.compares:
            inputs += 1  # the distance between the two spans
        self.head = nn.Linear(inputs, 1)
        self.unpadded = encoder.config.model_type not in _MASK_PADDING and self._sees_padding()

    def _sees_padding(self) -> bool:
        """Some encoders, as Funnel, pool over their padding, so a text's vectors would depend on its batch."""
        tokenizer = self.tokenizer
        mode = self.encoder.training
        ids = tokenizer.prefix + tokenizer.encode("a b c d e f g h i")[:9] + tokenizer.suffix
        self.encoder.eval()
        with torch.no_grad():
            tensors = [[ids + [self.pad_id] * extra, [1] * len(ids) + [0] * extra] for extra in (0, 1, 4)]
            given = (torch.tensor(rows, device=self.encoder.device)[:, None] for rows in tensors)
            alone, *padded = (self.encoder(i, attention_mask=m).last_hidden_state[0, : len(ids)] for i, m in given)
        self.encoder.train(mode)
        return not all(torch.allclose(alone, vectors, rtol=1e-3, atol=1e-4) for vectors in padded)

    @classmethod
    def pretrained(
        cls, folder: Path, tokenizer: Tokenizer, recipe: Recipe, mean_label: float, config: Path | None = None
    ) -> "SpanModel":
        """A model ready to train, from the encoder in `folder`."""
        encoder = encoders.load_encoder(folder, encoders.read_config(config or folder / "config.json", recipe))
        if (window := encoders.window(encoder)) is not None and recipe.max_length > window:
            raise SpanscoreError(
                f"max_length is {recipe.max_length}, but {recipe.encoder} reads {window} tokens at most. "
                f"Use --set max_length={window}."
            )
        if recipe.lora_rank:
            encoders.require_embeddings(encoder, tokenizer, recipe.encoder)
        encoders.add_marker(encoder, tokenizer)
        if recipe.gradient_checkpointing:
            if not encoder.supports_gradient_checkpointing:
                raise SpanscoreError(
                    f"{recipe.encoder} has no gradient checkpointing. Use --set gradient_checkpointing=false."
                )
            # transformers renamed this method within version 5.
            enable = getattr(encoder, "activation_checkpointing_enable", encoder.gradient_checkpointing_enable)
            enable({"use_reentrant": False})
        if recipe.lora_rank:
            lora.attach(encoder, recipe)
        model = cls(encoder, tokenizer, recipe)
        if recipe.head_init == "prior":
            prior = min(max(mean_label, 0.01), 0.99)
            nn.init.zeros_(model.head.weight)
            nn.init.constant_(model.head.bias, math.log(prior / (1 - prior)))
        return model

    def start_contrast(self, examples: Sequence[Example]) -> None:
        """Let the distance count from the start, centred on `examples`, since its size depends on the encoder."""
        self.eval()
        with torch.no_grad():
            batches = [self.collate([example]) for example in examples]
            distances = torch.cat([_span_contrast(batch, self.encode(batch))[0, :, -1] for batch in batches])
            self.head.weight[0, -1] = _CONTRAST_WEIGHT
            self.head.bias.sub_(_CONTRAST_WEIGHT * distances.mean())

    @property
    def device(self) -> torch.device:
        return self.head.weight.device

    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    def collate(self, examples: Sequence[Example]) -> Batch:
        return collate(examples, self.pad_id, self.device, self.recipe.max_length)

    def encode(self, batch: Batch) -> torch.Tensor:
        """[B, T, H]: a vector for each token. Only those that a span reads are meaningful."""
        types = batch.second_segment * self.tokenizer.second_type
        wanted = (batch.spans | batch.versus).any(1)
        if len(batch.lengths) == len(batch.ids):
            return self._encode(batch.ids, types, batch.mask, wanted)
        mask = torch.arange(max(batch.lengths), device=self.device) < batch.parts[:, None]  # [P, longest]
        moved = partial(_moved, tokens=sum(batch.lengths))
        ids, types, wanted = (moved(values, batch.mask, mask) for values in (batch.ids, types, wanted))
        return moved(self._encode(ids.masked_fill(~mask, self.pad_id), types, mask, wanted), mask, batch.mask)

    def _encode(self, ids: torch.Tensor, types: torch.Tensor, mask: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        if self.unpadded and not mask.all():
            rows = zip(mask.sum(1).tolist(), *(tensor.split(1) for tensor in (ids, types, mask, wanted)), strict=True)
            alone = [self._encode(*(tensor[:, :length] for tensor in row))[0] for length, *row in rows]
            return torch.stack([nn.functional.pad(row, (0, 0, 0, ids.shape[1] - len(row))) for row in alone])
        typed = getattr(self.encoder.config, "type_vocab_size", 0) > 1
        if not typed:
            types = torch.zeros_like(types)
        direct = packing.suits(self.encoder) and not (self.training and self.recipe.gradient_checkpointing)
        if direct and ids.is_cpu:
            return packing.packed(self.encoder, ids, types, mask, wanted, self.positions)
        with sdpa_kernel(_ATTENTION_KERNELS) if ids.is_cuda else nullcontext():
            if direct:
                return packing.padded(self.encoder, ids, types, mask)
            more = {"token_type_ids": types} if typed else {}
            hidden: torch.Tensor = self.encoder(input_ids=ids, attention_mask=mask.long(), **more).last_hidden_state
        return hidden

    def forward(self, batch: Batch) -> torch.Tensor:
        """Float32 logits, shaped like `labels(batch)`."""
        return self._logits(batch, self.encode(batch))

    def _logits(self, batch: Batch, hidden: torch.Tensor) -> torch.Tensor:
        with torch.autocast(self.device.type, enabled=False):
            logits: torch.Tensor = self.head(self._features(batch, hidden)).squeeze(-1)
        return logits

    def _features(self, batch: Batch, hidden: torch.Tensor) -> torch.Tensor:
        """What the head reads: a vector for each span or, with `tokens` pooling, for each token."""
        hidden = hidden.float()
        if self.recipe.pooling == "mean":
            hidden = span_means(batch.spans, hidden)
        elif self.recipe.compares:
            hidden = _span_contrast(batch, hidden, ordered=self.recipe.pooling == "ordered")
        features: torch.Tensor = self.dropout(hidden)
        return features

    def logits_with_grades(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """For a `GradedHead`: what `forward` gives, and the [B, S, K] logits of each span's grades."""
        assert isinstance(self.head, GradedHead)
        hidden = self.encode(batch)
        with torch.autocast(self.device.type, enabled=False):
            features = self._features(batch, hidden)
            of_spans = span_means(batch.spans, features) if self.recipe.pooling == "tokens" else features
            return self.head(features).squeeze(-1), self.head.grade_logits(of_spans)

    def span_vectors(self, batch: Batch) -> torch.Tensor:
        """The mean vector of each span."""
        return span_means(batch.spans, self.encode(batch).float())

    def span_vectors_and_scores(self, batch: Batch) -> torch.Tensor:
        """[B, S, H + 1], from one pass."""
        hidden = self.encode(batch).float()
        scores = self.span_scores(batch, self._logits(batch, hidden))
        return torch.cat([span_means(batch.spans, hidden), scores[..., None]], dim=-1)

    def labels(self, batch: Batch) -> torch.Tensor:
        return batch.token_labels() if self.recipe.pooling == "tokens" else batch.labels

    def labelled(self, examples: Sequence[Example]) -> int:
        """How many logits of `examples` carry a label."""
        spans = [span for example in examples for span in example.spans if span.label >= 0]
        return sum(span.end - span.start for span in spans) if self.recipe.pooling == "tokens" else len(spans)

    def span_scores(self, batch: Batch, logits: torch.Tensor) -> torch.Tensor:
        """One score in [0, 1] for each span."""
        scores = logits.sigmoid()
        return span_means(batch.spans, scores[..., None]).squeeze(-1) if self.recipe.pooling == "tokens" else scores


def span_means(spans: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """[B, S, H]: the mean of `values`, of [B, T, H], over the tokens of each of `spans`, of [B, S, T]."""
    weights = spans.to(values.dtype)
    # With one span, the product's backward pass is an outer product, for which torch needs a C compiler on CUDA.
    sums = (weights.mT * values).sum(1, keepdim=True) if weights.shape[1] == 1 else weights @ values
    return sums / weights.sum(-1, keepdim=True).clamp(min=1)


def _moved(values: torch.Tensor, source: torch.Tensor, target: torch.Tensor, tokens: int) -> torch.Tensor:
    """The `tokens` tokens that the mask `source` marks, laid out as the mask `target` is."""
    # Indexing by a mask would make the host wait to learn how many there are.
    taken, placed = ((~mask).flatten().byte().argsort(stable=True)[:tokens] for mask in (source, target))
    flat = values.new_zeros(target.numel(), *values.shape[2:]).index_copy(0, placed, values.flatten(0, 1)[taken])
    return flat.view(*target.shape, *values.shape[2:])


def _span_contrast(batch: Batch, hidden: torch.Tensor, *, ordered: bool = False) -> torch.Tensor:
    sides = batch.spans, batch.versus
    means, tokens = torch.stack([span_means(s, hidden) for s in sides]), torch.stack([s.sum(-1) for s in sides])
    return contrast(means, tokens, ordered=ordered)


def contrast(means: torch.Tensor, tokens: torch.Tensor, *, ordered: bool = False) -> torch.Tensor:
    """What the head reads of [2, ..., H] means of [2, ...] tokens: both, or their middle, then their log distance."""
    # The means of short texts lie further apart by chance alone.
    chance = (1 / tokens.clamp(min=1)).sum(0).sqrt()
    distance = ((means[0] - means[1]).square().mean(-1) / chance + 1e-8).log()
    return torch.cat([*(means if ordered else [means.mean(0)]), distance[..., None]], dim=-1)
