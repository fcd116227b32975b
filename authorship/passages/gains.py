"""Measures of a place, from a language model's readings. Stored detectors depend on them: never change them.

A token's gain is its log probability with the text before the place, less that without. An author's earlier text
helps to predict their later text, down to the function words, and another author's helps less.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from authorship.passages.comparisons import Table
from authorship.passages.readings import COMMON_TOKENS, LOOK, OPENING, Readings, Request, cautious_mean, tokens_of

if TYPE_CHECKING:
    from authorship.passages.language_model import LanguageModel

# The two sides of a place are compared over so many tokens each.
_WINDOWS = (150, 400, 1500)
# So much of the known writing is read before so much of a questioned passage.
_KNOWN_TOKENS, _QUESTIONED_TOKENS = 512, 256
_GAINS, _SHIFTS = 7, 8
# Those of the first look, as they are and beside the text's other places; those of the long look; and the rest.
PLACE_MEASURES = 2 * (_GAINS + 1) + _GAINS + 1 + 2 * _SHIFTS * len(_WINDOWS) + 3


def gain_measures(gains: Table, ids: NDArray[np.intp], earlier: NDArray[np.intp]) -> list[float]:
    """The mean gain of several kinds of token. A token that stands in the `earlier` text gains by being copied."""
    common = ids < COMMON_TOKENS
    copied = np.isin(ids, earlier)
    clipped = gains.clip(-1, 1)
    return [
        cautious_mean(gains),
        cautious_mean(clipped),
        cautious_mean(np.sign(gains)),
        cautious_mean(gains[common]),
        cautious_mean(clipped[common]),
        cautious_mean(gains[~common & copied]),
        cautious_mean(gains[~common & ~copied]),
    ]


def _looks(readings: Readings, place: int) -> tuple[list[float], list[float]]:
    """The measures of the first look at a place, and of the rest of a long look, which are 0 if it had none."""
    start, end = readings.line_starts[[0, -1]]
    gains = readings.gains(place)[: end - place]
    ids = readings.ids[place:][: len(gains)]
    earlier = readings.ids[max(start, place - _WINDOWS[-1]) : place]
    first = gain_measures(gains[OPENING:LOOK], ids[OPENING:LOOK], earlier)
    rest = gain_measures(gains[LOOK:], ids[LOOK:], earlier)
    return [float(gains[:OPENING].sum()) / OPENING, *first], [len(ids[LOOK:]) / LOOK, *rest]


def _cosine(first: Table, second: Table) -> float:
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))


def _shifts(readings: Readings, first: int, middle: int, last: int) -> list[float]:
    """How the stretches from `first` to `middle` differ from those between there and `last`."""
    sides = (slice(first, middle), slice(middle, last))
    edges = readings.starts[[first, middle, last]]
    sizes = np.diff(edges)
    certainty = np.sqrt(sizes.prod() / sizes.sum())
    log_p, entropy = (
        values[edges[1] : edges[2]].mean() - values[edges[0] : edges[1]].mean()
        for values in (readings.log_p, readings.entropy)
    )
    # An author uses some common tokens more than the model expects. One author's sides agree in which.
    before, after = (readings.surplus[side].sum(0) / np.sqrt(readings.expected[side].sum(0) + 1) for side in sides)
    means = [readings.states[side].sum(0) / size for side, size in zip(sides, sizes, strict=True)]
    lengths = np.diff(readings.starts[first : last + 1])
    centres = np.repeat(means, [middle - first, last - middle], axis=0)
    squares = ((readings.states[first:last] / lengths[:, None] - centres) ** 2).sum(1) @ lengths
    within = (squares + 2) / (len(lengths) - 1)
    between = ((means[0] - means[1]) ** 2).sum() + 1e-6
    return [
        # Without their signs, since one language model writes more predictably than people do, and another less.
        *(certainty * abs(shift) / 10 for shift in (log_p, log_p + entropy, entropy)),
        _cosine(before, after),
        np.log((after**2).sum() / sizes[1] + 1e-3),
        np.log(((before - after) ** 2).sum() / sizes.sum() + 1e-3),
        np.log(between),
        np.log(between * certainty**2 / within),
    ]


def _beside_the_rest(measures: Table) -> Table:
    """Each place's measures less the text's median, which takes out what is usual for its genre and its author."""
    return np.asarray(measures - np.median(measures, axis=0))


def _places_of(readings: Readings) -> NDArray[np.intp]:
    """For each boundary between lines, the nearest place that was looked at. It is empty if there is none."""
    boundaries = readings.line_starts[1:-1]
    places = boundaries[[boundary in readings.alone for boundary in boundaries.tolist()]]
    # A place needs a whole stretch on either side.
    start, end = readings.line_starts[[0, -1]]
    inside = readings.starts[(readings.starts >= start) & (readings.starts <= end)]
    places = np.intersect1d(places, inside[1:-1])
    return places[np.searchsorted((places[1:] + places[:-1]) / 2, boundaries)] if len(places) else places


def boundary_measures(readings: Readings) -> Table:
    """[boundaries, PLACE_MEASURES]. All are NaN in a text that is too short to have a place."""
    boundaries = readings.line_starts[1:-1]
    nearest = _places_of(readings)
    if not len(nearest):
        return np.full((len(boundaries), PLACE_MEASURES), np.nan, dtype=np.float32)
    places, rows = np.unique(nearest, return_inverse=True)
    starts = readings.starts
    start, end = readings.line_starts[[0, -1]]
    lowest = np.searchsorted(starts, start)
    highest = np.searchsorted(starts, end, side="right") - 1
    first_looks, long_looks = map(np.array, zip(*(_looks(readings, place) for place in places.tolist()), strict=True))
    columns = [first_looks, _beside_the_rest(first_looks), long_looks]
    for window in _WINDOWS:
        firsts = np.maximum(np.searchsorted(starts, places - window, side="right") - 1, lowest)
        lasts = np.minimum(np.searchsorted(starts, places + window), highest)
        edges = zip(firsts, np.searchsorted(starts, places), lasts, strict=True)
        shifts = np.array([_shifts(readings, *three) for three in edges])
        columns += [shifts, _beside_the_rest(shifts)]
    columns += [np.log(np.minimum(side, _WINDOWS[-1]))[:, None] for side in (places - start, end - places)]
    return np.column_stack([np.hstack(columns)[rows], nearest != boundaries]).astype(np.float32)


def known_measures(known: Sequence[str], questioned: Sequence[str], model: "LanguageModel") -> list[float]:
    """How much the lines of some known writing help to predict the start of the `questioned` ones."""
    before = np.concatenate(tokens_of(known[-_KNOWN_TOKENS:], model))[-_KNOWN_TOKENS:]
    ids = np.concatenate(tokens_of(questioned[:_QUESTIONED_TOKENS], model))[:_QUESTIONED_TOKENS]
    together, alone = model.read([Request([*before.tolist(), *ids.tolist()]), Request(ids.tolist())])
    gains = together.log_p[len(before) :] - alone.log_p
    shift = abs(together.log_p[: len(before)][: len(ids)].mean() - alone.log_p.mean())
    return [*gain_measures(gains[OPENING:], ids[OPENING:], before), float(shift), float(np.log(len(ids)))]
