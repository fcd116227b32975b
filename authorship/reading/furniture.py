"""Marking the lines that a page has besides its running text: headers, footers, page numbers and footnotes."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby

from authorship.reading.lines import Line, line_spacing

_PAGE_NUMBER = re.compile(r"\W*(?:(?:page|p\.) ?)?(?:\d{1,4}|[ivxl]{1,6})(?: ?(?:of|/) ?\d+)?\W*", re.IGNORECASE)
_NOTE_MARK = re.compile(r"\d{1,3}[ .)]?|[*\u2020\u2021]")
# A header or a footer has at most so many lines.
_EDGE_LINES = 3


def body_size(lines: Sequence[Line]) -> float:
    """The size of type that most of the text has."""
    sizes: Counter[float] = Counter()
    for line in lines:
        sizes[round(line.size, 1)] += len(line.text)
    return sizes.most_common(1)[0][0]


def mark_headers_and_footers(lines: Sequence[Line]) -> None:
    """Set `why` on the lines at a page's top or bottom that are its number, or that recur there on other pages."""
    spacing = line_spacing(lines) or 1.3 * body_size(lines)
    candidates: list[tuple[int, Line]] = []
    for _, on_page in groupby(lines, lambda line: line.page):
        ordered = sorted((line for line in on_page if not line.why), key=lambda line: line.top)
        for side, from_edge in enumerate((ordered, ordered[::-1])):
            edge = _apart_from_the_text(from_edge, spacing) or from_edge[:1]
            for line in edge:
                if _PAGE_NUMBER.fullmatch(line.text) and (len(edge) < len(from_edge) or len(from_edge) == 1):
                    line.why = "page number"
            # With no gap to set it apart, only a line that is not running text can be a header.
            candidates += [
                (side, line) for line in _apart_from_the_text(from_edge, spacing) or _if_short(from_edge[:1])
            ]
    pages = defaultdict(set)
    for side, line in candidates:
        pages[side, _without_numbers(line.text)].add(line.page)
    recurring = [(side, line) for side, line in candidates if len(pages[side, _without_numbers(line.text)]) > 1]
    # A header that changes with the chapter stands where the recurring ones do. In plain text, all lines start alike.
    places = {round(line.top) for _, line in recurring if line.size != 1}
    for side, line in candidates:
        if not line.why and (len(pages[side, _without_numbers(line.text)]) > 1 or round(line.top) in places):
            line.why = "header or footer"


def _without_numbers(text: str) -> str:
    return re.sub(r"[\d\s]+", "", text)


def _if_short(lines: Sequence[Line]) -> list[Line]:
    return [line for line in lines if line.right - line.left < 0.7 * line.width and not line.text[:1].islower()]


def _apart_from_the_text(from_edge: Sequence[Line], spacing: float) -> Sequence[Line]:
    """The first few lines from a page's edge, if a wide gap follows them."""
    for count in range(1, min(_EDGE_LINES + 1, len(from_edge))):
        if abs(from_edge[count].top - from_edge[count - 1].top) > 1.5 * spacing:
            # Several full lines are the end or the start of a paragraph.
            return from_edge[:count] if count == 1 or len(_if_short(from_edge[:count])) == count else []
    return []


def mark_footnotes(lines: Sequence[Line]) -> None:
    """Set `why` on the notes at the foot of each column: small type from a note's mark on, or any from a raised one."""
    size = body_size(lines)
    spacing = line_spacing(lines) or 0
    carried_over = False
    for _, in_column in groupby((line for line in lines if not line.why), lambda line: line.column):
        column = list(in_column)
        small_from = len(column)
        while small_from and column[small_from - 1].size < 0.93 * size:
            small_from -= 1
        first = len(column)
        for place in range(1, len(column)):
            line = column[place]
            after_a_gap = column[place].top - column[place - 1].top > 1.05 * spacing
            is_small = place >= small_from
            if (is_small and (carried_over or line.marked or _NOTE_MARK.match(line.text))) or (
                line.marked and after_a_gap
            ):
                first = place
                break
        for line in column[first:]:
            line.why = "footnote"
        carried_over = first < len(column) and column[-1].text.rstrip()[-1:] not in ".)"
