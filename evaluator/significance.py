"""Intervals and paired tests. Whole documents or anchors are resampled, as their items are not independent.

A system's score is a mean over its levels, and over its runs if it was trained with several seeds. Its data here
is a list with an array for each level, of [runs, units, sums]: the measure's sums for each document or anchor.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from evaluator.items import Measure
from evaluator.metrics import Floats

RESAMPLES = 2000
SWAPS = 10_000
# Draws are made in chunks of about this many numbers, to bound the memory.
_CHUNK_CELLS = 2**21
# With fewer resamples than this share having a score, there is no interval.
_DEFINED_SHARE = 0.95

System = Sequence[Floats]


def unit_sums(measure: Measure, truth: Floats, predicted: Floats, units: NDArray[np.intp]) -> Floats:
    """[units, sums] for one run on one level. `units` numbers each item's document or anchor."""
    return np.stack([np.bincount(units, column) for column in measure.rows(truth, predicted).T], axis=-1)


def _chunks(draws: int, units: int) -> Iterator[tuple[int, int]]:
    size = max(1, _CHUNK_CELLS // units)
    return ((min(size, draws - start), units) for start in range(0, draws, size))


def _run_scores(measure: Measure, system: System) -> Floats:
    return np.asarray(np.mean([measure.from_sums(level.sum(axis=1)) for level in system], axis=0))


def _resampled_scores(measure: Measure, system: System, seed: int, resamples: int) -> Floats:
    """The system's score on each resample of the units, or NaN. Systems on the same data get the same resamples."""
    generator = np.random.default_rng(seed)
    levels = []
    for sums in system:
        units = sums.shape[1]
        scores = []
        for shape in _chunks(resamples, units):
            drawn = generator.integers(units, size=shape) + units * np.arange(shape[0])[:, None]
            counts = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(shape)
            totals = counts.astype(float) @ sums  # [runs, resamples, sums]
            scores.append(np.where(measure.is_informative(totals), measure.from_sums(totals), np.nan).mean(axis=0))
        levels.append(np.concatenate(scores))
    return np.asarray(np.mean(levels, axis=0))


def _defined(values: Floats) -> Floats | None:
    kept = values[~np.isnan(values)]
    return kept if len(kept) >= _DEFINED_SHARE * len(values) else None


def _combined_error(of_data: float, of_seeds: Sequence[tuple[float, int]]) -> tuple[float, float]:
    """A standard error and its degrees of freedom (Welch and Satterthwaite).

    Args:
        of_data: The variance from the choice of evaluation data.
        of_seeds: Each variance from the choice of seeds, with its degrees of freedom.
    """
    variance = of_data + sum(part for part, _ in of_seeds)
    uncertainty = sum(part**2 / freedom for part, freedom in of_seeds)
    return math.sqrt(variance), variance**2 / uncertainty if uncertainty else math.inf


def interval(measure: Measure, system: System, seed: int, resamples: int = RESAMPLES) -> tuple[float, float] | None:
    """The 95% interval of a system's score, or None if there is too little to resample.

    For one run it is the percentile bootstrap. For several, it is a t interval from the bootstrap's variance plus
    that of the mean over the seeds.
    """
    if min(level.shape[1] for level in system) < 2:
        return None
    if (scores := _defined(_resampled_scores(measure, system, seed, resamples))) is None:
        return None
    if len(runs := _run_scores(measure, system)) == 1:
        low, high = np.quantile(scores, [0.025, 0.975])
        return float(low), float(high)
    from scipy.stats import t

    error, freedom = _combined_error(float(scores.var()), [(runs.var(ddof=1) / len(runs), len(runs) - 1)])
    half_width = float(t.ppf(0.975, freedom)) * error
    return max(float(runs.mean()) - half_width, measure.lowest), min(float(runs.mean()) + half_width, 1.0)


def paired_p(measure: Measure, first: System, second: System, seed: int, swaps: int = SWAPS) -> float | None:
    """The two-sided p-value of the difference between two systems, or None if one has no score.

    Two single runs are compared by approximate randomisation: how often swapping units between them gives as large
    a gap. With several seeds, it is a t test that counts the variance of the data and of the seeds.
    """
    runs = _run_scores(measure, first), _run_scores(measure, second)
    observed = abs(runs[0].mean() - runs[1].mean())
    if np.isnan(observed):
        return None
    if len(runs[0]) > 1 or len(runs[1]) > 1:
        a, b = (_resampled_scores(measure, system, seed, RESAMPLES) for system in (first, second))
        gaps = _defined(a - b)
        return None if gaps is None else _p_over_seeds(observed, float(gaps.var()), runs)
    generator = np.random.default_rng(seed)
    levels = []
    for (ours,), (theirs,) in zip(first, second, strict=True):
        level = []
        for shape in _chunks(swaps, len(ours)):
            moved = generator.integers(2, size=shape).astype(float) @ (theirs - ours)
            level.append(measure.from_sums(ours.sum(axis=0) + moved) - measure.from_sums(theirs.sum(axis=0) - moved))
        levels.append(np.concatenate(level))
    # Ties count, with room for rounding, so identical systems give exactly 1.
    as_large = ~(np.abs(np.mean(levels, axis=0)) < observed - 1e-12)
    return (int(as_large.sum()) + 1) / (swaps + 1)


def _p_over_seeds(gap: float, of_data: float, runs: Sequence[Floats]) -> float:
    from scipy.stats import t

    several = [seeds for seeds in runs if len(seeds) > 1]
    # A system with one run is taken to vary with its seed as much as the other one does.
    inflation = 0 if len(several) == 2 else 1
    of_seeds = [(seeds.var(ddof=1) * (1 / len(seeds) + inflation), len(seeds) - 1) for seeds in several]
    error, freedom = _combined_error(of_data, of_seeds)
    if gap < 1e-12:
        return 1.0
    return float(2 * t.sf(gap / error, freedom)) if error else 0.0


def holm(values: Sequence[float | None]) -> list[float | None]:
    """The p-values with Holm's correction for their number. None is a test that could not be made."""
    ranked = sorted((p, index) for index, p in enumerate(values) if p is not None)
    corrected: list[float | None] = [None] * len(values)
    highest = 0.0
    for rank, (p, index) in enumerate(ranked):
        corrected[index] = highest = min(1.0, max(highest, p * (len(ranked) - rank)))
    return corrected
