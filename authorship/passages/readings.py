"""What a language model makes of a text: each token with the text before it, and the start of each line without."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from authorship.compose.editing import with_plain_marks

if TYPE_CHECKING:
    from authorship.passages.language_model import LanguageModel

Array = NDArray[np.float32]
Positions = NDArray[np.intp]

# A byte-pair vocabulary is ordered by frequency, so its first tokens are the punctuation and the function words.
COMMON_TOKENS = 1000
# In tokens. So many after a place are read without the text before it. Those that gain least get a longer look.
LOOK, _LONG_LOOK = 128, 384
# The first few tokens after a place gain from knowing where a paragraph starts, and so are measured apart.
OPENING = 8
# A text gets two long looks for every so many tokens.
_TOKENS_TO_TWO_LONG_LOOKS = 3000
# A line's start is a place to look at if it lies so far past the last one, so that short lines cost no more time.
_SHORTEST_STRETCH, _LONGEST_STRETCH = 48, 512
# A long text is read in blocks, each of which begins with the end of the one before.
_BLOCK, _CONTEXT = 1536, 512


class Request(NamedTuple):
    """A sequence to read. `ends` divides it, from the token `first` on, into stretches. Earlier tokens are context."""

    ids: Sequence[int]
    first: int = 0
    ends: Sequence[int] = ()


@dataclass
class Readings:
    """A text as the language model read it. Positions count tokens from the start of the whole text.

    Attributes:
        line_starts: The position of each line, and last that of the text's end.
        starts: The same for the stretches, of which `surplus`, `expected` and `states` have a row each.
        alone: For each place that was looked at, the log probabilities of the next tokens without the earlier text.
    """

    ids: Positions
    line_starts: Positions
    starts: Positions
    log_p: Array
    entropy: Array
    surplus: Array
    expected: Array
    states: Array
    alone: dict[int, Array]

    def of(self, lines: slice) -> "Readings":
        """Those of some consecutive lines. The arrays are shared."""
        start, stop, _ = lines.indices(len(self.line_starts) - 1)
        return replace(self, line_starts=self.line_starts[start : stop + 1])

    def gains(self, place: int) -> Array:
        """For each token that was looked at after `place`, its log probability with the earlier text less without."""
        return self.log_p[place:][: len(self.alone[place])] - self.alone[place]

    def look_at(self, places: Sequence[int], tokens: int, model: "LanguageModel") -> None:
        """Read so many `tokens` from each of `places` on, with nothing before them."""
        wanted = [place for place in places if len(self.alone.get(place, ())) < min(tokens, len(self.ids) - place)]
        found = model.read([Request(self.ids[place : place + tokens].tolist()) for place in wanted])
        self.alone |= {place: reading.log_p for place, reading in zip(wanted, found, strict=True)}


def cautious_mean(values: Array) -> float:
    """Nearer to 0 the fewer the values."""
    return float(values.sum() / (len(values) + 8))


def tokens_of(lines: Sequence[str], model: "LanguageModel") -> list[list[int]]:
    return model.encode([with_plain_marks(line) + "\n" for line in lines])


def _stretch_starts(line_starts: Sequence[int]) -> list[int]:
    starts = [0]
    for position in line_starts[1:]:
        while position - starts[-1] > _LONGEST_STRETCH:
            starts.append(starts[-1] + _LONGEST_STRETCH - _SHORTEST_STRETCH)
        if position - starts[-1] >= _SHORTEST_STRETCH or position == line_starts[-1]:
            starts.append(position)
    return starts


def _blocks(starts: Positions) -> Iterator[tuple[int, Positions]]:
    """For each block, where its context begins, and the starts of its stretches with the end of the last."""
    first = 0
    while first < len(starts) - 1:
        begin = max(int(starts[first]) - _CONTEXT, 0)
        last = int(np.searchsorted(starts, begin + _BLOCK, side="right")) - 1
        yield begin, starts[first : last + 1]
        first = last


def _long_looks_in(tokens: int) -> int:
    return 2 * math.ceil(tokens / _TOKENS_TO_TWO_LONG_LOOKS)


def _laid_out(lines: Sequence[str], model: "LanguageModel") -> tuple[Positions, Positions, Positions]:
    """The `ids`, `line_starts` and `starts` of a text's `Readings`."""
    tokens = tokens_of(lines, model)
    line_starts = np.cumsum([0, *map(len, tokens)])
    return np.concatenate(tokens), line_starts, np.array(_stretch_starts(line_starts.tolist()))


def tokens_to_read(lines: Sequence[str], model: "LanguageModel") -> int:
    """About how many tokens the model reads for a text, with all of its looks."""
    ids, line_starts, starts = _laid_out(lines, model)
    looks = np.minimum(len(ids) - np.intersect1d(starts[1:-1], line_starts), LOOK).sum()
    long_looks = _long_looks_in(len(ids)) * min(_LONG_LOOK, len(ids) // 2)
    return int(sum(edges[-1] - begin for begin, edges in _blocks(starts)) + looks + long_looks)


def read_lines(lines: Sequence[str], model: "LanguageModel") -> Readings:
    """Read a text once through, take a first look at each of its places, and a long one at the likeliest changes."""
    ids, line_starts, starts = _laid_out(lines, model)
    requests = [
        Request(ids[begin : edges[-1]].tolist(), int(edges[0]) - begin, (edges[1:] - begin).tolist())
        for begin, edges in _blocks(starts)
    ]
    log_p, entropy, surplus, expected, states = map(np.concatenate, zip(*model.read(requests), strict=True))
    readings = Readings(ids, line_starts, starts, log_p, entropy, surplus, expected, states, {})
    places = np.intersect1d(starts[1:-1], line_starts).tolist()
    readings.look_at(places, LOOK, model)
    # Of the true changes in composed documents, nine in ten are at one of the two places with the lowest mean gain.
    places.sort(key=lambda place: cautious_mean(readings.gains(place)[OPENING:]))
    readings.look_at(places[: _long_looks_in(len(ids))], _LONG_LOOK, model)
    return readings
