"""Plain text to blocks. A line is a paragraph, unless the lines are hard-wrapped."""

import re
import statistics
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from authorship.reading import furniture
from authorship.reading.lines import Line, breaks_a_sentence, is_finished, is_indented, line_spacing, paragraphs_of
from authorship.reading.text import Block
from authorship.reading.words import LineJoiner

_LINE = re.compile(r"([^\r\n\f\x85\u2028\u2029]*)(\r\n|[\r\n\f\x85\u2028\u2029]|\Z)")
_RULE = re.compile(r"(?:[-=~*_#+] ?){3,}")
_LINE_NUMBER = re.compile(r"(\d{1,5})(\s+)\S")
# Editors and printed pages wrap within these many characters.
_WRAP_WIDTHS = range(25, 161)


def _lines(content: str) -> Iterator[Line]:
    page, top = 1, 0
    for match in _LINE.finditer(content):
        raw = match[1]
        if text := raw.strip():
            indent = len(raw) - len(raw.lstrip())
            left = len(raw[:indent].expandtabs(4))
            start = match.start() + indent
            yield Line(text, left, left + len(text), 0, top, 1, page, page, start=start, end=start + len(text))
        page, top = (page + 1, 0) if match[2] == "\f" else (page, top + 1)


def _split_off_line_numbers(lines: Sequence[Line]) -> list[Block]:
    """If most lines open with their number, take it off them and return it as a block."""
    found = [(line, match) for line in lines if (match := _LINE_NUMBER.match(line.text))]
    counting = sum(int(b[1]) == int(a[1]) + 1 for (_, a), (_, b) in pairwise(found))
    if counting < max(3, 0.6 * len(lines)):
        return []
    numbers = []
    for line, match in found:
        numbers.append(Block(match[1], "line number", line.start, line.start + len(match[1])))
        line.text = line.text[match.end(2) :]
        line.start = line.start + match.end(2)
        line.left = line.right - len(line.text)
    return numbers


def _mark_code_and_rules(lines: Sequence[Line]) -> None:
    fences = [place for place, line in enumerate(lines) if line.text.startswith("```")]
    # A fence that is never closed encloses nothing.
    for opening, closing in zip(fences[::2], fences[1::2], strict=False):
        for line in lines[opening : closing + 1]:
            line.why = "code"
    for line in lines:
        if not line.why and (_RULE.fullmatch(line.text) or line.text.startswith("```")):
            line.why = "rule"
        elif not line.why and re.match(r"#{1,6} ", line.text):
            line.why = "heading"


def _wrap_width(lines: Sequence[Line]) -> float | None:
    """The width at which the text is hard-wrapped, or None if it is not.

    The sign of it is many lines of about one length that stop in the middle of a sentence.
    """
    spacing = line_spacing(lines)
    broken = sorted(
        a.right
        for a, b in pairwise(lines)
        if b.top - a.top == spacing and breaks_a_sentence(a, b) and int(a.right) in _WRAP_WIDTHS
    )
    if not broken:
        return None
    width = broken[len(broken) * 9 // 10]
    within = sum(line.right <= 1.3 * width for line in lines)
    if len(broken) < within / 6 or statistics.median(broken) < 0.8 * width:
        return None
    # With a blank line after every line, and nothing wider to part paragraphs, each line is one.
    gaps, indents = {b.top - a.top for a, b in pairwise(lines) if a.page == b.page}, {line.left for line in lines}
    if spacing != 1 and len(gaps) == len(indents) == 1 and (len(broken) < 4 or broken[0] < 0.75 * width):
        return None
    return max(line.right for line in lines if line.right <= 1.1 * width)


def _paragraphs(lines: Sequence[Line], width: float | None) -> Iterator[list[Line]]:
    if width is None:
        yield from ([line] for line in lines)
        return
    spacing = line_spacing(lines) or 1
    # Where blank lines part the paragraphs, a short line that ends a sentence does not.
    spaced = sum(b.top - a.top > spacing for a, b in pairwise(lines)) > len(lines) / 25
    joined: list[Line] = []
    for paragraph in paragraphs_of(lines):
        last = joined[-1] if joined else None
        first = paragraph[0]
        adjoins = last and last.page == first.page and first.top - last.top <= spacing and first.left <= last.left
        if (
            last
            and spaced
            and adjoins
            and is_finished(last.text)
            and max(last.right, first.right) <= width
            and first.text[0].isalnum()
        ):
            joined += paragraph
            continue
        if joined:
            yield joined
        joined = paragraph
    if joined:
        yield joined


def is_wrapped(content: str) -> bool:
    """Whether the lines of `content` are broken at a width, and not only where paragraphs end."""
    return _wrap_width(list(_lines(content))) is not None


def plain_blocks(content: str) -> list[Block]:
    """The blocks of `content`, with their places in it. A form feed starts a page."""
    lines = list(_lines(content))
    if not lines:
        return []
    blocks = _split_off_line_numbers(lines)
    _mark_code_and_rules(lines)
    margin = min(line.left for line in lines)
    width = _wrap_width([line for line in lines if not line.why])
    for line in lines:
        line.left, line.right = line.left - margin, line.right - margin
        line.width = width - margin if width else _WRAP_WIDTHS[-1]
    if lines[-1].page > 1:
        furniture.mark_headers_and_footers(lines)

    joiner = LineJoiner(content)
    on_pages = ("page number", "header or footer")
    blocks += [Block(line.text, line.why, line.start, line.end) for line in lines if line.why in on_pages]
    for why, run in groupby((line for line in lines if line.why not in on_pages), lambda line: line.why):
        alike = list(run)
        for paragraph in [alike] if why else _paragraphs(alike, width and width - margin):
            text = joiner.join(line.text for line in paragraph)
            blocks.append(Block(text, why, paragraph[0].start, paragraph[-1].end, is_indented(paragraph)))
    return sorted(blocks, key=lambda block: block.start)


def split_at_line_breaks(block: Block) -> list[Block]:
    """A word processor's paragraph as several, if its author typed line breaks where paragraphs end."""
    if block.why or "\n" not in block.text.strip():
        return [block]
    return [block._replace(text=piece.text, why=piece.why) for piece in plain_blocks(block.text)]
