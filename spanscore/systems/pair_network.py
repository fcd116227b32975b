"""Running a user's classifier in our prediction loop, with its batching, its shortcuts and its half precision."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tokenizers
import torch
from torch import nn

from spanscore.inference.prediction import score
from spanscore.inference.runtime import Runtime
from spanscore.io.progress import Progress
from spanscore.model import packing
from spanscore.model.batching import Batch
from spanscore.model.examples import Example, Span
from spanscore.model.network import SpanModel, span_means
from spanscore.model.tokenizer import TEXTS_AT_ONCE, Tokenizer
from spanscore.recipe import Recipe
from spanscore.systems.base import Floats
from spanscore.systems.checkpoint import Checkpoint

log = logging.getLogger(__name__)

Pair = tuple[str, str]
_TOLERANCE = 2e-5
# Of different lengths, so that they are padded.
_PROBES = [("A hinged lid.", "It keeps the rain out, and the cat in."), ("valve", "tap"), ("No, it isn't!", "Why not?")]


class PairNetwork:
    """Scores pairs with a `checkpoint`.

    Our loop must first repeat the library's own scores of some fixed pairs. A family that pads on the left, or has
    token types of its own, fails that, and is then called through its library, one pair at a time.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        expected = self._one_by_one(_PROBES)
        try:
            self.batched: _Batched | None = _Batched(checkpoint)
            if np.abs(self.score(_PROBES, None) - expected).max() > _TOLERANCE:
                self.batched = None
        except (AttributeError, IndexError, RuntimeError, TypeError, ValueError):
            self.batched = None

    def prepare(self, runtime: Runtime, where: str) -> None:
        """Put it on the device and the back end. Messages call it `where`."""
        if self.batched:
            runtime.place(self.batched, where)
        else:
            log.warning("%s gives other scores in our batches, so it reads pairs one by one, in float32.", where)
            runtime.load(self.checkpoint.model.to)

    def score(self, pairs: Sequence[Pair], batch_tokens: int | None) -> Floats:
        if self.batched:
            return score(self.batched, self._examples(pairs), len(pairs), batch_tokens)
        return self._one_by_one(pairs)

    def _examples(self, pairs: Sequence[Pair]) -> Iterator[Example]:
        for start in range(0, len(pairs), TEXTS_AT_ONCE):
            encoded = self.checkpoint.encode(*map(list, zip(*pairs[start : start + TEXTS_AT_ONCE], strict=True)))
            for row, ids in enumerate(encoded["input_ids"]):
                second = sum(encoded["token_type_ids"][row]) if "token_type_ids" in encoded else 0
                yield Example(ids, len(ids) - second, (Span(0, 1, start + row),))

    def _one_by_one(self, pairs: Sequence[Pair]) -> Floats:
        checkpoint = self.checkpoint
        scores = []
        with torch.no_grad(), Progress("Scoring", len(pairs)) as progress:
            for first, second in pairs:
                inputs = checkpoint.encode([first], [second], return_tensors="pt").to(checkpoint.model.device)
                scores.append(checkpoint.scores(checkpoint.model(**inputs).logits).item())
                progress.advance()
        return np.array(scores)


class _Batched(SpanModel):
    """The classifier's encoder, with its own head in place of ours. What it calls logits are already scores."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        backend = tokenizers.Tokenizer.from_str(checkpoint.tokenizer.backend_tokenizer.to_str())
        tokenizer = Tokenizer(backend, "", any_layout=True)
        tokenizer.second_type = 1
        model = checkpoint.model
        encoder = checkpoint.model.base_model
        super().__init__(encoder, tokenizer, Recipe(encoder="", max_length=checkpoint.max_length or 2**20))
        self.checkpoint, self.classifier = checkpoint, model
        self.has_types = "token_type_ids" in checkpoint.tokenizer.model_input_names
        # These families' heads read only the first token, so the pass that skips padding serves them.
        self.first_token_head: nn.Module | None = None
        if packing.suits(encoder):
            pooler = getattr(model, "pooler", None) or getattr(encoder, "pooler", None)
            self.first_token_head = nn.Sequential(*filter(None, [pooler, model.classifier]))
        else:
            encoder.register_forward_hook(_to_the_heads_precision)

    def _outputs(self, batch: Batch, *, vectors: bool) -> tuple[Any, torch.Tensor]:
        """The last hidden state, if `vectors` asks for it, and the [B, 1] scores."""
        if self.first_token_head is not None:
            hidden = self.encode(batch)
            first = hidden[:, :1]
            # BERT's pooler is a part of its encoder, and so may be in 16 bits where the rest of the head is not.
            for module in self.first_token_head.children():
                first = module(first.to(next(module.parameters(), first).dtype))
            return hidden, self.checkpoint.scores(first)[:, None]
        types = {"token_type_ids": batch.second_segment.long()} if self.has_types else {}
        outputs = self.classifier(batch.ids, attention_mask=batch.mask.long(), output_hidden_states=vectors, **types)
        return outputs.hidden_states[-1] if vectors else None, self.checkpoint.scores(outputs.logits)[:, None]

    def forward(self, batch: Batch) -> torch.Tensor:
        return self._outputs(batch, vectors=False)[1]

    def span_scores(self, batch: Batch, logits: torch.Tensor) -> torch.Tensor:
        return logits

    def span_vectors_and_scores(self, batch: Batch) -> torch.Tensor:
        hidden, scores = self._outputs(batch, vectors=True)
        return torch.cat([span_means(batch.spans, hidden.float()), scores[..., None]], dim=-1)


def _to_the_heads_precision(module: nn.Module, inputs: Any, outputs: Any) -> None:
    """The encoder may run in 16 bits, and the head never does."""
    outputs.last_hidden_state = outputs.last_hidden_state.float()
