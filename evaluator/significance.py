"""Intervals and paired tests. Whole documents or anchors are resampled, as their items are not independent."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from evaluator.items import Measure
from evaluator.metrics import Floats

RESAMPLES = 2000
SWAPS = 10_000
_CELLS = 2**21


def unit_sums(measure: Measure, truth: Floats, predicted: Floats, units: NDArray[np.intp]) -> Floats:
    """The measure's sums, one row a unit."""
    return np.stack([np.bincount(units, column) for column in measure.rows(truth, predicted).T], axis=-1)


def _chunks(draws: int, units: int) -> Iterator[tuple[int, int]]:
    size = max(1, _CELLS // units)
    return ((min(size, draws - start), units) for start in range(0, draws, size))


def interval(measure: Measure, sums: Floats, seed: int, resamples: int = RESAMPLES) -> tuple[float, float] | None:
    """The 95% percentile bootstrap interval, or None if there is too little to resample."""
    units, generator = len(sums), np.random.default_rng(seed)
    if units < 2:
        return None
    scores = []
    for shape in _chunks(resamples, units):
        drawn = generator.integers(units, size=shape) + units * np.arange(shape[0])[:, None]
        counts = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(shape)
        totals = counts.astype(float) @ sums
        scores.append(measure.from_sums(totals)[measure.telling(totals)])
    values = np.concatenate(scores)
    if len(values) < 0.95 * resamples:
        return None
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)


def paired_p(measure: Measure, first: Floats, second: Floats, seed: int, swaps: int = SWAPS) -> float | None:
    """Two-sided approximate randomisation: how often swapping units between the systems gives as large a gap."""
    totals = first.sum(axis=0), second.sum(axis=0)
    observed = abs(measure.from_sums(totals[0]) - measure.from_sums(totals[1]))
    if np.isnan(observed):
        return None
    generator, extreme = np.random.default_rng(seed), 0
    for shape in _chunks(swaps, len(first)):
        moved = generator.integers(2, size=shape).astype(float) @ (second - first)
        gaps = np.abs(measure.from_sums(totals[0] + moved) - measure.from_sums(totals[1] - moved))
        # Ties count, with room for rounding, so identical systems give exactly 1.
        extreme += int(np.sum(~(gaps < observed - 1e-12)))
    return (extreme + 1) / (swaps + 1)


def holm(values: Sequence[float | None]) -> list[float | None]:
    """Holm's correction for the number of tests."""
    ranked = sorted((p, index) for index, p in enumerate(values) if p is not None)
    corrected: list[float | None] = [None] * len(values)
    highest = 0.0
    for rank, (p, index) in enumerate(ranked):
        corrected[index] = highest = min(1.0, max(highest, p * (len(ranked) - rank)))
    return corrected
