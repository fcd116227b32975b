"""Measures of how two passages of one document differ. Stored detectors depend on them: never change them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from authorship.passages.terms import HABITS, KINDS, TRAITS, Counts

Table = NDArray[np.float32]
# Three numbers for each habit, and those of `similarity_measures`.
HABIT_MEASURES = 3 * sum(HABITS.values())
SIMILARITY_MEASURES = 8 * len(KINDS) + 2 * TRAITS + 6


class Comparison(NamedTuple):
    """Two passages, each as one or more ranges of paragraphs."""

    first: Sequence[range]
    second: Sequence[range]


def membership(comparisons: Sequence[Comparison]) -> tuple[slice, Table, Table]:
    """The paragraphs that `comparisons` touch, and for either side a [comparisons, paragraphs] table of 0 and 1."""
    ranges = [stretch for comparison in comparisons for side in comparison for stretch in side if stretch]
    start = min(stretch.start for stretch in ranges)
    stop = max(stretch.stop for stretch in ranges)
    sides = np.zeros((2, len(comparisons), stop - start), dtype=np.float32)
    for row, comparison in enumerate(comparisons):
        for table, side in zip(sides, comparison, strict=True):
            for stretch in filter(None, side):
                table[row, stretch.start - start : stretch.stop - start] = 1
    return slice(start, stop), sides[0], sides[1]


def habit_measures(first: Table, second: Table, first_sizes: Table, second_sizes: Table) -> Table:
    """From two sides' counts of each habit: how unevenly they share it, and whether both or either have it."""
    total = first + second
    share = (first_sizes / (first_sizes + second_sizes))[:, None]
    # In standard deviations, had each use fallen on a side by chance. The root keeps one outlier from deciding.
    deviation = np.abs(first - total * share) / np.sqrt(total * (share * (1 - share)) + 0.1)
    measures = [np.sqrt(deviation + 1) - 1, np.minimum(np.minimum(first, second), 1), np.minimum(total, 1)]
    return np.concatenate(measures, axis=1)


def _trait_measures(counts: Counts, first: Table, second: Table) -> list[Table]:
    """For each trait, the gap between the sides' means, and how much paragraphs differ within a side."""
    sides = [side * counts.sizes for side in (first, second)]
    traits = counts.traits - counts.traits.mean(axis=0)
    totals = [side.sum(1, keepdims=True) for side in sides]
    means = [side @ traits / total for side, total in zip(sides, totals, strict=True)]
    squares = sum(side @ traits**2 - total * mean**2 for side, total, mean in zip(sides, totals, means, strict=True))
    spread = np.sqrt((squares / (totals[0] + totals[1])).clip(min=0))
    # Below this, a spread is that of rounding.
    return [*np.abs(means[0] - means[1]).T, *np.where(spread < 1e-3, 0, spread).T]


def similarity_measures(counts: Counts, first: Table, second: Table) -> Table:
    """For each kind of term, how similar paragraphs are across the two sides and within each, and the sides' sizes.

    The similarity within a side shows what is usual for this text, whatever its genre.
    """
    weights = np.sqrt(counts.sizes)
    a, b = first * weights, second * weights
    pairs_across = a.sum(1) * b.sum(1)
    size_a = (a * a).sum(1)
    size_b = (b * b).sum(1)
    pairs_a, pairs_b = a.sum(1) ** 2 - size_a, b.sum(1) ** 2 - size_b
    measures = []
    for vectors in counts.vectors:
        cosines = (vectors @ vectors.T).toarray()
        np.fill_diagonal(cosines, 0)
        of_a = a @ cosines
        across, within_a, within_b = (of_a * b).sum(1), (of_a * a).sum(1), ((b @ cosines) * b).sum(1)
        within = (within_a + within_b + across / pairs_across) / (pairs_a + pairs_b + 1)
        # A side of one paragraph has no similarity of its own, and takes the other's.
        means = [
            across / pairs_across,
            (within_a + 10 * within) / (pairs_a + 10),
            (within_b + 10 * within) / (pairs_b + 10),
        ]
        logs = [np.log(mean.clip(min=0) + 0.002) for mean in means]
        cosine = across / np.sqrt((within_a + size_a) * (within_b + size_b))
        gap = np.log(within.clip(min=0) + 0.002) - logs[0]
        # The mean cube stands for the most similar pairs, such as an introduction and its conclusion.
        cubes = cosines * cosines * cosines  # a power takes fifty times as long
        cubes_of_a = a @ cubes
        closest = np.cbrt((cubes_of_a * b).sum(1) / pairs_across)
        closest_within = np.cbrt(((cubes_of_a * a).sum(1) + ((b @ cubes) * b).sum(1)) / (pairs_a + pairs_b + 1))
        measures += [np.log(closest + 0.005), np.log(closest_within + 0.005)]
        measures += [
            logs[0],
            logs[1] - logs[0],
            logs[2] - logs[0],
            gap,
            gap * np.log(np.minimum(size_a, size_b) + 1),
            np.sqrt(cosine),
        ]
    measures += _trait_measures(counts, first, second)
    sizes = [
        size_a,
        size_b,
        np.minimum(size_a, size_b),
        first.sum(1),
        second.sum(1),
        np.minimum(first.sum(1), second.sum(1)),
    ]
    return np.stack([*measures, *map(np.log, sizes)], axis=1).astype(np.float32)
