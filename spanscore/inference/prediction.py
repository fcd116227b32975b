"""The one prediction loop."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from spanscore.errors import SpanscoreError
from spanscore.hardware.cores import parallel_map, within_quota
from spanscore.hardware.devices import TokenBudget
from spanscore.io.progress import overall_progress
from spanscore.model.batching import Batch, under_budget
from spanscore.model.cost import work_per_token
from spanscore.model.examples import Example
from spanscore.model.network import SpanModel, contrast

Number = TypeVar("Number", bound=np.floating)

# A CPU is fastest while a micro-batch fits its cache; a GPU wants all the work that it can get.
_CPU_TOKENS = 1024
_GPU_TOKENS = 32768
# Where each thread takes a micro-batch of its own, their memory adds up.
_THREAD_TOKENS = 512
# Examples are sorted this many at a time, so that memory does not grow with the input.
_WINDOW = 4096


def score(
    model: SpanModel, examples: Iterable[Example], items: int, batch_tokens: int | None = None
) -> NDArray[np.float64]:
    """A score from 0 to 1 for each item: the mean of its spans' scores.

    Args:
        model: The network.
        examples: Sequences whose spans name the items 0 to `items - 1`. They are read a few thousand at a time.
        items: How many items there are.
        batch_tokens: The padded tokens in a micro-batch. By default it depends on the device.
    """
    totals = np.zeros(items)
    _average(model, lambda batch: model.span_scores(batch, model(batch)), examples, totals, batch_tokens, "Scoring")
    return totals


def embed(
    model: SpanModel, examples: Iterable[Example], items: int, batch_tokens: int | None = None
) -> NDArray[np.float32]:
    """Each item's mean token vector. The arguments are those of `score`."""
    totals = np.zeros((items, model.encoder.config.hidden_size), dtype=np.float32)
    _average(model, model.span_vectors, examples, totals, batch_tokens, "Embedding")
    return totals


def embed_and_score(
    model: SpanModel, examples: Iterable[Example], items: int
) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """What `embed` and `score` give, from one pass."""
    totals = np.zeros((items, model.encoder.config.hidden_size + 1))
    _average(model, model.span_vectors_and_scores, examples, totals, None, "Checking")
    return totals[:, :-1].astype(np.float32), totals[:, -1].copy()


def score_vectors(
    model: SpanModel, vectors: NDArray[np.float32], tokens: Sequence[int], pairs: Sequence[Sequence[int]]
) -> NDArray[np.float64]:
    """What a `contrast` model gives for `pairs` of rows of `embed`, which are means of `tokens` tokens."""
    means = torch.from_numpy(vectors).to(model.device)
    counts = torch.tensor(tokens, device=model.device)
    # The head stays in float32, also while training scores an early epoch in half precision.
    with torch.no_grad(), torch.autocast(model.device.type, enabled=False):
        logits = [model.head(contrast(means[rows.T], counts[rows.T])) for rows in torch.tensor(pairs).split(_WINDOW)]
    return _finite(torch.cat(logits).squeeze(-1).sigmoid().cpu().numpy().astype(np.float64))


def _finite(values: NDArray[Number]) -> NDArray[Number]:
    if not np.isfinite(values).all():
        raise SpanscoreError("The model gives scores that are not numbers. Its weights are damaged: train it again.")
    return values


def _average(
    model: SpanModel,
    read: Callable[[Batch], torch.Tensor],
    examples: Iterable[Example],
    totals: NDArray[np.floating],
    batch_tokens: int | None,
    label: str,
) -> None:
    """Fill `totals` with the mean of what `read` gives for each item's spans."""

    def micro_batches(batch: list[Example], tokens: int) -> list[tuple[list[Example], torch.Tensor]]:
        with torch.no_grad():
            return [(part, read(model.collate(part)).flatten(0, 1)) for part in under_budget(batch, tokens)]

    def run(batch: list[Example]) -> list[tuple[list[Example], torch.Tensor]]:
        return budget.run(partial(micro_batches, batch), len(batch[0].ids))

    cpu_tokens = _THREAD_TOKENS if model.parallel else _CPU_TOKENS
    budget = TokenBudget(batch_tokens or (cpu_tokens if model.device.type == "cpu" else _GPU_TOKENS))
    tokens = budget.tokens
    shared = model.accelerator
    rank, ranks = (shared.process_index, shared.num_processes) if shared else (0, 1)
    counts = np.zeros(len(totals))
    model.eval()

    def collect(results: Sequence[tuple[list[Example], torch.Tensor]]) -> None:
        values = iter(torch.cat([tensor for _, tensor in results]).cpu().split([len(t) for _, t in results]))
        for part, _ in results:
            rows = next(values).unflatten(0, (len(part), -1)).numpy()  # [B, S, ...]
            for example, row in zip(part, rows, strict=True):
                for span, value in zip(example.spans, row, strict=False):
                    totals[span.item] += value
                    counts[span.item] += 1
            progress.advance(work_of(part))

    def work_of(some: Sequence[Example]) -> int:
        return cost * sum(len(example.ids) for example in some)

    stream = iter(examples)
    cost = work_per_token(vars(model.encoder.config))
    window = list(islice(stream, _WINDOW))
    # Unless the caller has counted the whole command's tokens, the first window stands for the rest.
    items_in_window = len({span.item for example in window for span in example.spans})
    estimate = work_of(window) * len(totals) / max(items_in_window, 1) / ranks
    with within_quota(), overall_progress(label, estimate, shown=not rank) as progress:
        while window:
            batches = under_budget(window, tokens)[rank::ranks]
            queued = []
            for results in parallel_map(run, batches) if model.parallel else map(run, batches):
                if model.device.type == "cpu":
                    collect(results)
                else:
                    queued += results
            # A GPU works through its queue while the next window is tokenized, and is then read once.
            window = list(islice(stream, _WINDOW))
            if queued:
                collect(queued)
    if ranks > 1:
        for sums in (totals, counts):
            sums[:] = shared.reduce(torch.from_numpy(sums).to(model.device), "sum").cpu().numpy()
    if not counts.all():
        raise ValueError(f"item {counts.argmin()} has no span")
    np.divide(_finite(totals).T, counts, out=totals.T)
