"""The reading order of a page: from pieces of text and their positions to columns of lines."""

import math
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

# In points.
_NARROWEST_GUTTER, _NARROWEST_COLUMN = 6, 70
# A column has at least so many lines of so many characters, which tells it from a table's or a list's.
_COLUMN_LINES, _COLUMN_CHARACTERS = 2, 20


class Fragment(NamedTuple):
    """Text on one line with no wide gap in it. `baseline` is measured from the top, and `marked` is as in `Line`."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    marked: bool = False


def _rows(fragments: Sequence[Fragment]) -> list[Fragment]:
    """The lines of one column: fragments on the same baseline are joined, and a raised number alone marks its line."""
    rows: list[list[Fragment]] = []
    for fragment in sorted(fragments, key=lambda fragment: fragment.baseline):
        if rows and fragment.baseline - rows[-1][0].baseline < 0.6 * max(fragment.size, rows[-1][0].size):
            rows[-1].append(fragment)
        else:
            rows.append([fragment])
    lines = []
    for row in rows:
        main = max(row, key=lambda fragment: len(fragment.text))
        row = sorted(row, key=lambda fragment: fragment.left)
        words = [piece for piece in row if not (piece.text.isdecimal() and piece.size < 0.85 * main.size)]
        text, right = words[0].text, words[0].right
        for piece in words[1:]:
            text += piece.text if piece.left - right < 0.1 * main.size or piece.text[0] in ".,;" else f" {piece.text}"
            right = piece.right
        marked = row[0].marked or row[0] is not words[0]
        lines.append(Fragment(text, row[0].left, row[-1].right, main.baseline, main.size, marked))
    return lines


def _gutters(fragments: Sequence[Fragment]) -> list[float]:
    """The places across the page where few lines cross, between columns of running text."""
    long = [fragment for fragment in fragments if len(fragment.text) >= _COLUMN_CHARACTERS]
    starts = Counter(math.floor(fragment.left) for fragment in long)
    gutters: list[float] = []
    previous = min(fragment.left for fragment in fragments)
    # A column shows as several long lines that start at the same place, with a clear strip before them.
    for place in sorted(place for place, count in starts.items() if count >= _COLUMN_LINES):
        if place - previous < _NARROWEST_COLUMN:
            continue
        edge = place - 1
        after = [piece for piece in long if piece.left >= edge]
        top = min(piece.baseline for piece in after)
        bottom = max(piece.baseline for piece in after)
        beside = [piece for piece in fragments if top - 1 <= piece.baseline <= bottom + 1]
        crossers = sum(piece.left < edge and piece.right > edge - _NARROWEST_GUTTER for piece in beside)
        before = sum(
            piece.right <= edge - _NARROWEST_GUTTER and len(piece.text) >= _COLUMN_CHARACTERS for piece in beside
        )
        if before >= _COLUMN_LINES and crossers <= min(before, len(after)) / 3:
            gutters.append(edge)
            previous = edge
    return gutters


def columns_of(fragments: Sequence[Fragment]) -> Iterator[tuple[tuple[int, int], list[Fragment]]]:
    """Yield each column's place, as (which, of how many), and its lines. Text that spans columns is one of one."""
    if not fragments:
        return
    gutters = _gutters(fragments)

    def spans(fragment: Fragment) -> bool:
        return bisect(gutters, fragment.left) != bisect(gutters, fragment.right - 1)

    spanning = {round(fragment.baseline) for fragment in fragments if spans(fragment)}
    ordered = sorted(fragments, key=lambda fragment: fragment.baseline)
    for is_spanning, band in groupby(ordered, lambda fragment: round(fragment.baseline) in spanning):
        if is_spanning:
            yield (0, 1), _rows(list(band))
            continue
        columns = defaultdict(list)
        for fragment in band:
            columns[bisect(gutters, fragment.left)].append(fragment)
        yield from (((place, len(gutters) + 1), _rows(pieces)) for place, pieces in sorted(columns.items()))
