"""Joining lines into paragraphs, by where they stand. Plain text is measured in characters, and a PDF in points."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

_FINISHED = re.compile(r"[.!?:\u2026\u3002][\"'\u201d\u2019)\]*_]*(?:\[\d+\])?\s*$")
LIST_ITEM = re.compile(r"[-*\u2022\u25aa\u25e6\uf0b7]\s|\d{1,2}[.)]\s|\[\d+\]\s")
# A line is full if the next word would have taken it past this share of its column's width.
_FULL_SHARE = 0.85


@dataclass
class Line:
    """One line of text.

    Attributes:
        left: How far it starts from its column's left margin, and `right` how far it ends from that.
        width: That of its column.
        top: Its distance from the top of its page.
        size: That of its type. A character of plain text counts as 1.
        page: Counted from 1. `column` counts the columns of the whole document.
        why: Why it is not running text, such as "page number".
        marked: Whether it opens with a raised number, as a footnote does.
        start: In plain text, its first character, and `end` the one after its last.
    """

    text: str
    left: float
    right: float
    width: float
    top: float
    size: float
    page: int
    column: int
    why: str | None = None
    marked: bool = False
    start: int = 0
    end: int = 0


def is_finished(text: str) -> bool:
    """Whether `text` ends as a sentence does."""
    return bool(_FINISHED.search(text[-40:]))


def breaks_a_sentence(line: Line, following: Line) -> bool:
    """Whether a sentence plainly goes on from `line` to the one `following` it."""
    return not is_finished(line.text) and following.text[:1].islower()


def is_full(line: Line, following: Line, share: float = _FULL_SHARE) -> bool:
    """Whether the first word of the line `following` would not have fitted within this `share` of the width."""
    character = (following.right - following.left) / len(following.text)
    return line.right + character * (len(following.text.split(maxsplit=1)[0]) + 1) > share * line.width


def line_spacing(lines: Sequence[Line]) -> float | None:
    """The usual distance between two lines of a paragraph, or None if no sentence runs over two lines."""
    gaps = Counter(
        round(b.top - a.top, 1) for a, b in pairwise(lines) if a.column == b.column and breaks_a_sentence(a, b)
    )
    return gaps.most_common(1)[0][0] if gaps else None


def paragraphs_of(lines: Sequence[Line]) -> Iterator[list[Line]]:
    """Group wrapped `lines`, in reading order and without page furniture, into paragraphs."""
    usual = line_spacing(lines)
    paragraph: list[Line] = []
    for line in lines:
        if paragraph and not _continues(paragraph, line, usual):
            yield paragraph
            paragraph = []
        paragraph.append(line)
    if paragraph:
        yield paragraph


def _continues(paragraph: Sequence[Line], line: Line, usual: float | None) -> bool:
    last = paragraph[-1]
    finished = is_finished(last.text)
    same_column = last.column == line.column
    if last.right > 1.3 * last.width or line.right > 1.3 * line.width:  # a paragraph on one line, among wrapped ones
        return False
    if line.text.startswith(">") != last.text.startswith(">") or (finished and LIST_ITEM.match(line.text)):
        return False
    if abs(line.size - last.size) > 0.1 * last.size and not breaks_a_sentence(last, line):
        return False
    if same_column:
        # A passage may be spaced otherwise than most of the document.
        before = paragraph[-2] if paragraph[1:] and paragraph[-2].column == last.column else None
        spacing = last.top - before.top if before else usual or 1.3 * last.size
        if line.top - last.top > 1.15 * spacing:
            is_typeset = last.size != 1
            return is_typeset and breaks_a_sentence(last, line) and is_full(last, line) and line.left <= last.left + 1
    shift = (line.left - last.left) / last.size
    if finished and (shift > 0.8 or (shift < -0.8 and paragraph[1:])):  # a first line's indent, or a quotation's end
        return False
    if finished:
        return is_full(last, line, _FULL_SHARE if same_column and paragraph[0].left > last.size else 0.95)
    return is_full(last, line) or line.text[:1].islower()


def is_indented(paragraph: Sequence[Line]) -> bool:
    """Whether several lines are all set in from the margin."""
    return len(paragraph) > 1 and all(line.left > 1.5 * line.size for line in paragraph)
