"""The one prediction loop."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray

from spanscore.batching import under_budget
from spanscore.devices import TokenBudget
from spanscore.errors import SpanscoreError
from spanscore.examples import Example
from spanscore.model import SpanModel
from spanscore.progress import Progress

# A CPU is fastest while a pass fits its cache; a GPU wants all the work that it can get.
_CPU_TOKENS = 1024
_GPU_TOKENS = 16384
# Examples are sorted this many at a time, so that memory does not grow with the input.
_WINDOW = 4096


def score(
    model: SpanModel, examples: Iterable[Example], items: int, batch_tokens: int | None = None
) -> NDArray[np.float64]:
    """Score items 0 to `items - 1` in float32. Each gets the mean of its spans' scores."""
    budget = TokenBudget(batch_tokens or (_CPU_TOKENS if model.device.type == "cpu" else _GPU_TOKENS))
    totals, counts = np.zeros(items), np.zeros(items)
    model.eval()
    stream = iter(examples)
    with Progress("Scoring", items, "item") as bar, torch.no_grad():
        while window := list(islice(stream, _WINDOW)):
            for batch in under_budget(window, budget.tokens):
                for example, values in _run(model, batch, budget):
                    for span, value in zip(example.spans, values, strict=False):
                        if not counts[span.item]:
                            bar.advance()
                        totals[span.item] += value
                        counts[span.item] += 1
    if not counts.all():
        raise ValueError(f"item {counts.argmin()} has no span")
    if not np.isfinite(totals).all():
        raise SpanscoreError("The model gives scores that are not numbers. Its weights are damaged: train it again.")
    return totals / counts


def _run(model: SpanModel, examples: list[Example], budget: TokenBudget) -> list[tuple[Example, list[float]]]:
    def passes(tokens: int) -> list[tuple[Example, list[float]]]:
        scored: list[tuple[Example, list[float]]] = []
        for part in under_budget(examples, tokens):
            batch = model.collate(part)
            scored += zip(part, model.span_scores(batch, model(batch)).tolist(), strict=True)
        return scored

    return budget.run(passes, len(examples[0].ids))
