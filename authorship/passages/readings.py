"""What a language model makes of a text: each token with the text before it, and the start of each line without."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from authorship.passages.language_model import Array, LanguageModel

# In tokens. So many after a place are read without the text before it. The likeliest places get a longer look.
LOOK, LONG_LOOK = 128, 384
# A line's start is a place to look at if it lies so far past the last one, so that short lines cost no more time.
_SHORTEST_STRETCH, _LONGEST_STRETCH = 48, 512
# A long text is read in blocks, each of which begins with the end of the one before.
_BLOCK, _CONTEXT = 1536, 512
# An editor or a word processor sets these marks, and not the author.
_PLAIN_MARKS = str.maketrans({"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2026": "..."})


@dataclass
class Readings:
    """A text as the language model read it. Positions count tokens from the start of the whole text.

    Attributes:
        line_starts: The position of each line, and last that of the text's end.
        starts: The same for the stretches, of which `surplus`, `expected` and `states` have a row each.
        alone: For each place that was looked at, the log probabilities of the next tokens without the earlier text.
    """

    ids: NDArray[np.intp]
    line_starts: NDArray[np.intp]
    starts: NDArray[np.intp]
    log_p: "Array"
    entropy: "Array"
    surplus: "Array"
    expected: "Array"
    states: "Array"
    alone: dict[int, "Array"]

    def of(self, lines: slice) -> "Readings":
        """Those of some consecutive lines. The arrays are shared."""
        start, stop, _ = lines.indices(len(self.line_starts) - 1)
        return replace(self, line_starts=self.line_starts[start : stop + 1])

    def look_at(self, places: Sequence[int], tokens: int, model: "LanguageModel") -> None:
        """Read so many `tokens` from each of `places` on, with nothing before them."""
        from authorship.passages.language_model import Request

        wanted = [place for place in places if len(self.alone.get(place, ())) < min(tokens, len(self.ids) - place)]
        found = model.read([Request(self.ids[place : place + tokens].tolist()) for place in wanted])
        self.alone |= {place: reading.log_p for place, reading in zip(wanted, found, strict=True)}


def tokens_of(lines: Sequence[str], model: "LanguageModel") -> list[list[int]]:
    return model.encode([" ".join(line.translate(_PLAIN_MARKS).split()) + "\n" for line in lines])


def _stretch_starts(line_starts: Sequence[int]) -> list[int]:
    starts = [0]
    for position in line_starts[1:]:
        while position - starts[-1] > _LONGEST_STRETCH:
            starts.append(starts[-1] + _LONGEST_STRETCH - _SHORTEST_STRETCH)
        if position - starts[-1] >= _SHORTEST_STRETCH or position == line_starts[-1]:
            starts.append(position)
    return starts


def _blocks(starts: NDArray[np.intp]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """For each block, where its context begins, and the starts of its stretches with the end of the last."""
    first = 0
    while first < len(starts) - 1:
        begin = max(int(starts[first]) - _CONTEXT, 0)
        last = int(np.searchsorted(starts, begin + _BLOCK, side="right")) - 1
        yield begin, starts[first : last + 1]
        first = last


def read_lines(lines: Sequence[str], model: "LanguageModel") -> Readings:
    """Read a text once through, and take a first look at each of its places."""
    from authorship.passages.language_model import Request

    tokens = tokens_of(lines, model)
    ids, line_starts = np.concatenate(tokens), np.cumsum([0, *map(len, tokens)])
    starts = np.array(_stretch_starts(line_starts.tolist()))
    requests = [
        Request(ids[begin : edges[-1]].tolist(), int(edges[0]) - begin, (edges[1:] - begin).tolist())
        for begin, edges in _blocks(starts)
    ]
    log_p, entropy, surplus, expected, states = map(np.concatenate, zip(*model.read(requests), strict=True))
    readings = Readings(ids, line_starts, starts, log_p, entropy, surplus, expected, states, {})
    readings.look_at(np.intersect1d(starts[1:-1], line_starts).tolist(), LOOK, model)
    return readings
