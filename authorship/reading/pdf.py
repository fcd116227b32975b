"""A PDF to blocks. pdfminer finds the characters; their positions give the lines, columns and paragraphs."""

import io
import math
import re
import statistics
import unicodedata
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from pdfminer.converter import PDFPageAggregator
from pdfminer.layout import LAParams, LTChar, LTContainer, LTImage, LTTextLine
from pdfminer.pdfdocument import PDFDocument, PDFPasswordIncorrect
from pdfminer.pdfexceptions import PDFObjectNotFound
from pdfminer.pdfinterp import PDFPageInterpreter, PDFResourceManager
from pdfminer.pdfpage import PDFPage
from pdfminer.pdfparser import PDFParser
from pdfminer.pdftypes import PDFStream

from authorship.reading import furniture
from authorship.reading.columns import Fragment, columns_of
from authorship.reading.lines import Line, is_indented, paragraphs_of
from authorship.reading.text import Block
from authorship.reading.words import LineJoiner
from spanscore.io import limits

# `all_texts` reads forms too. Without `boxes_flow`, pdfminer leaves the reading order to us, and takes linear time.
_LAYOUT = LAParams(all_texts=True, boxes_flow=None, char_margin=1.0)
_LIGATURE = re.compile("[\ufb00-\ufb06]")
_STAMP_WORDS = 6
_ACCENTS = dict(
    zip(
        "`\u00b4\u02c6\u02dc\u00af\u02d8\u02d9\u00a8\u02da\u02dd\u02c7\u00b8\u02db",
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_NOTE_MARK = re.compile(r"[\d*\u2020\u2021,]")


@dataclass
class _Page:
    """A page's upright text, and its other text, such as a watermark's.

    `is_blank` says that it shows nothing at all, and `is_scanned` that a picture covers most of it.
    """

    fragments: list[Fragment]
    sideways: str
    is_blank: bool
    is_scanned: bool


def _require_within_limits(document: PDFDocument) -> None:
    """pdfminer expands a stream whole, however large it is. Images do not count, since it never expands those."""
    room = limits.DOCUMENT_MARKUP_BYTES
    for number in {number for table in document.xrefs for number in table.get_objids()}:
        with suppress(PDFObjectNotFound, zlib.error):
            stream: Any = document.getobj(number)
            if isinstance(stream, PDFStream) and stream.rawdata and "Image" not in str(stream.get("Subtype")):
                data = stream.rawdata
                if stream.decipher:
                    data = stream.decipher(stream.objid or 0, stream.genno or 0, data, stream.attrs)
                room -= len(zlib.decompressobj().decompress(data, room + 1))
        if room < 0:
            raise ValueError(f"it expands past the limit of {limits.DOCUMENT_MARKUP_BYTES // limits.MB} MB")


def _items(item: Any, kind: type) -> Iterator[Any]:
    if isinstance(item, kind):
        yield item
    elif isinstance(item, LTContainer):
        for child in item:
            yield from _items(child, kind)


def _with_accents(items: Sequence[Any]) -> str:
    """The text of a line's `items`. TeX draws an accent as a character of its own, over or under its letter."""
    texts = [item.get_text() for item in items]
    for place, accent in enumerate(items):
        if texts[place] not in _ACCENTS:
            continue
        for near in range(max(place - 1, 0), min(place + 2, len(items))):
            letter = items[near]
            if near != place and texts[near].isalpha() and letter.x0 < (accent.x0 + accent.x1) / 2 < letter.x1:
                texts[near] = texts[near].replace("\u0131", "i") + _ACCENTS[texts[place]]
                texts[place] = ""
                break
    return "".join(texts)


def _angle(character: LTChar) -> int:
    return round(math.degrees(math.atan2(character.matrix[1], character.matrix[0]))) % 360


def _fragment(line: LTTextLine, page_height: float) -> Fragment | None:
    """The upright text of one of pdfminer's lines, without the raised marks that point to footnotes."""
    inked = [c for c in line if isinstance(c, LTChar) and c.get_text().strip() and not _angle(c)]
    if not inked:
        return None
    size, baseline = statistics.median(c.size for c in inked), statistics.median(c.matrix[5] for c in inked)

    def is_mark(c: Any) -> bool:
        is_raised = isinstance(c, LTChar) and c.size < 0.85 * size and c.y0 > baseline
        return is_raised and bool(_NOTE_MARK.fullmatch(c.get_text()))

    text = _with_accents([c for c in line if not is_mark(c) and not (isinstance(c, LTChar) and _angle(c))])
    # Ligatures and the spaces of justification are the typesetter's, not the author's.
    text = _LIGATURE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), " ".join(text.split()))
    text = re.sub(r"\(cid:\d+\)", "\ufffd", text)
    return Fragment(text, inked[0].x0, inked[-1].x1, page_height - baseline, size, is_mark(inked[0])) if text else None


def _read_page(page: PDFPage, interpreter: PDFPageInterpreter, device: PDFPageAggregator) -> _Page:
    for _ in range(2):
        interpreter.process_page(page)
        layout = device.get_result()
        lines = list(_items(layout, LTTextLine))
        characters = [c for line in lines for c in line if isinstance(c, LTChar)]
        usual = Counter(map(_angle, characters)).most_common(1)[0][0] if characters else 0
        if usual not in (90, 180, 270):
            break
        # The page lies on its side, so it is read again, turned.
        page.rotate = (page.rotate + usual) % 360
    fragments = [fragment for line in lines if (fragment := _fragment(line, layout.height))]
    text = "".join(fragment.text for fragment in fragments)
    if 2 * text.count("\ufffd") > len(text):  # its font does not say which letters its shapes are
        fragments = []
    pictured = sum(image.width * image.height for image in _items(layout, LTImage)) / (layout.width * layout.height)
    return _Page(fragments, "".join(c.get_text() for c in characters if _angle(c)), not len(layout), pictured > 0.5)


def _pages(data: bytes) -> list[_Page]:
    try:
        document = PDFDocument(PDFParser(io.BytesIO(data)))
    except PDFPasswordIncorrect as error:
        raise ValueError("it needs a password. Save a copy without one") from error
    pages = []
    for page in PDFPage.create_pages(document):
        pages.append(page)
        if len(pages) > limits.DOCUMENT_PAGES:
            raise ValueError(f"it is past the limit of {limits.DOCUMENT_PAGES:,} pages")
    _require_within_limits(document)
    resources = PDFResourceManager()
    device = PDFPageAggregator(resources, laparams=_LAYOUT)
    interpreter = PDFPageInterpreter(resources, device)
    return [_read_page(page, interpreter, device) for page in pages]


def _split_off_line_numbers(fragments: Sequence[Fragment]) -> tuple[list[Fragment], list[Fragment]]:
    """The text of a page, and the numbers in its margins."""
    words = [fragment for fragment in fragments if not fragment.text.isdecimal()]
    if not words:
        return list(fragments), []
    left = min(fragment.left for fragment in words)
    right = max(fragment.right for fragment in words)
    top = min(fragment.baseline for fragment in words)
    bottom = max(fragment.baseline for fragment in words)
    rest: list[Any] = []
    numbers: list[Any] = []
    for fragment in fragments:
        in_margin = (fragment.right < left or fragment.left > right) and fragment.text.isdecimal()
        is_raised_mark = left - fragment.right < 3 and fragment.left < left
        (numbers if in_margin and not is_raised_mark and top - 2 <= fragment.baseline <= bottom + 2 else rest).append(
            fragment
        )
    return rest, numbers


def _lines(pages: Sequence[_Page]) -> list[Line]:
    """All lines in reading order, measured from their columns' margins."""
    lines: list[Line] = []
    by_place: dict[tuple[int, int], list[Line]] = defaultdict(list)
    column = 0
    for number, page in enumerate(pages, 1):
        fragments, numbers = _split_off_line_numbers(page.fragments)
        for place, rows in columns_of(fragments):
            column += 1
            of_column = [
                Line(r.text, r.left, r.right, 0, r.baseline, r.size, number, column, marked=r.marked) for r in rows
            ]
            by_place[place] += of_column
            lines += of_column
        for text, why in ((" ".join(n.text for n in numbers), "line number"), (page.sideways.strip(), "margin")):
            if text:
                lines.append(Line(text, 0, 0, 0, 0, 0, number, column, why))
    for of_column in by_place.values():
        _measure(of_column)
    return lines


def _measure(lines: Sequence[Line]) -> None:
    """Give the lines of like columns, on all pages, their margins. A page's own are used if it has enough lines."""

    def margins(some: Sequence[Line]) -> tuple[float, float]:
        lefts, rights = sorted(line.left for line in some), sorted(line.right for line in some)
        return lefts[len(lefts) // 10], rights[-1 - len(rights) // 20]

    usual_left, usual_right = margins(lines)
    usual_width = usual_right - usual_left
    for _, in_column in groupby(lines, lambda line: line.column):
        column_lines = list(in_column)
        left, right = margins(column_lines)
        # The left and right pages of a book have different margins.
        if right - left < 0.95 * usual_width or len(column_lines) < 8:
            left, right = usual_left, usual_right
        for line in column_lines:
            line.left, line.right, line.width = line.left - left, line.right - left, right - left


def pdf_blocks(data: bytes) -> tuple[list[Block], list[int]]:
    """The blocks of a PDF, and the numbers of its pages that show something but have no text layer."""
    pages = _pages(data)
    lines = _lines(pages)
    if all(line.why for line in lines):
        raise ValueError("it has no text layer, so it needs OCR first")
    furniture.mark_headers_and_footers(lines)
    furniture.mark_footnotes(lines)
    # A scanner may stamp a few words of its own on a page.
    words: Counter[int] = Counter()
    for line in lines:
        words[line.page] += 0 if line.why else len(line.text.split())
    without_text = [
        number
        for number, page in enumerate(pages, 1)
        if (words[number] < _STAMP_WORDS if page.is_scanned else not page.is_blank and not page.fragments)
    ]

    joiner = LineJoiner(" ".join(line.text for line in lines))
    size = furniture.body_size(lines)
    order = {id(line): place for place, line in enumerate(lines)}
    # What interrupts a paragraph, such as a page's footer, is listed after it.
    blocks = []
    for paragraph in paragraphs_of([line for line in lines if not line.why]):
        text = joiner.join(line.text for line in paragraph)
        is_heading = paragraph[0].size > 1.15 * size and len(paragraph) <= 2 and not text.endswith(".")
        blocks.append(
            (order[id(paragraph[0])], Block(text, "heading" if is_heading else None, indented=is_indented(paragraph)))
        )
    for (why, _), run in groupby(lines, lambda line: (line.why, line.column)):
        if why:
            alike = list(run)
            blocks.append((order[id(alike[0])], Block(joiner.join(line.text for line in alike), why)))
    return [block for _, block in sorted(blocks, key=lambda pair: pair[0])], without_text
