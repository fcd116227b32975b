"""The prose in text, Markdown, Word and PDF files, with its place in the text that was read."""

import io
import re
import unicodedata
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from spanscore.errors import SpanscoreError, first_line
from spanscore.io import limits
from spanscore.io.sources import Entry
from spanscore.io.text import decode

SUFFIXES = (".txt", ".text", ".md", ".markdown", ".docx", ".pdf")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_FINISHED = re.compile(r"[.!?:\u2026][\"'\u201d\u2019)\]]*\s*$")
_QUOTATION = re.compile(r"\s*>|\s*[\"\u201c][^\"\u201c\u201d]+[\"\u201d]\.?\s*$")
_LONG_QUOTATION = re.compile(r"(?<!\w)[\"\u201c](?:[^\s\"\u201c\u201d]+\s+){20,}[^\s\"\u201c\u201d]*[\"\u201d]")
_CODE = re.compile(r"[{}=<>_\\]|\w\(|;\s*$")
_NOT_PROSE_STYLE = re.compile(r"heading|title|quote|code|caption|toc|preformatted|block text|macro", re.IGNORECASE)
# Editors and pages wrap within these many characters. A heading has at most so many words.
_WRAP_WIDTHS, _HEADING_WORDS = range(25, 161), 12


class Block(NamedTuple):
    """`prose` is what a model reads of the characters from `start` to `end`."""

    start: int
    end: int
    prose: str


class Text(NamedTuple):
    content: str
    paragraphs: list[Block]
    file: str | None = None


def _block(content: str, start: int, end: int, prose: str | None = None) -> Block:
    raw = content[start:end]
    prose = re.sub(r"(?<=[a-z]-)\s*[\r\n]\s*", "", raw if prose is None else prose)
    prose = _LONG_QUOTATION.sub('"..."', " ".join(line.strip() for line in prose.splitlines() if line.strip()))
    return Block(end - len(raw.lstrip()), start + len(raw.rstrip()), unicodedata.normalize("NFC", prose))


def _is_prose(block: Block) -> bool:
    words = block.prose.split()
    heading = len(words) <= _HEADING_WORDS and not _FINISHED.search(block.prose) and not block.prose[:1].islower()
    code = len(_CODE.findall(block.prose)) > len(words) / 4
    return any(map(str.isalpha, block.prose)) and not (heading or code or _QUOTATION.match(block.prose))


def _wrap_width(lines: list[str]) -> int | None:
    """Text is hard-wrapped if its lines stay short and many of them break a sentence."""
    lengths = sorted(len(line) for line in lines)
    broken = sum(len(line) > _WRAP_WIDTHS[0] and not _FINISHED.search(line) for line in lines[:-1])
    width = lengths[len(lengths) * 9 // 10] if lines else 0
    return width if width in _WRAP_WIDTHS and broken >= len(lines) / 4 else None


def of_plain_text(content: str, *, paged: bool = False) -> Text:
    """A line is a paragraph, unless the text is hard-wrapped. `paged` text has gaps that mean nothing."""
    fenced, lines = False, []
    for match in _LINE.finditer(content):
        fence = match[0].lstrip().startswith(("```", "~~~"))
        fenced ^= fence
        underline = re.fullmatch(r"\s*([=~-]{3,}|\d+)\s*", match[0]) or re.match(r"#{1,6} ", match[0])
        if match[0].strip() and not (fenced or fence or underline):
            lines.append(match)
    width = _wrap_width([line[0].strip() for line in lines])
    spaced = sum(a.end() != b.start() for a, b in pairwise(lines)) > len(lines) / 25

    def continues(before: re.Match[str], line: re.Match[str]) -> bool:
        last, new = before[0].strip(), line[0].strip()
        if width is None or new.startswith(">") != last.startswith(">"):
            return False
        full, finished = len(last) + len(new.split()[0]) >= 0.85 * width, _FINISHED.search(last)
        if before.end() != line.start():
            return paged and full and not finished
        indented = len(line[0]) - len(line[0].lstrip()) > len(before[0]) - len(before[0].lstrip()) + 1
        if finished and indented:
            return False
        # Where blank lines part the paragraphs, only a heading stands right above one.
        return full or new[:1].islower() or (spaced and bool(finished) and not paged)

    starts = [0, *(n for n, pair in enumerate(pairwise(lines), 1) if not continues(*pair)), len(lines)] if lines else []
    blocks = [
        _block(content, lines[a].start(), lines[b - 1].end(), "".join(line[0] for line in lines[a:b]))
        for a, b in pairwise(starts)
    ]
    return Text(content, list(filter(_is_prose, blocks)))


def of_markdown(content: str) -> Text:
    from markdown_it import MarkdownIt

    offsets = [0, *(match.end() for match in _LINE.finditer(content))]
    # Front matter would read as a rule and a heading, or as a paragraph.
    front = re.match(r"---\r?\n.*?\n(---|\.\.\.)\r?\n", content, re.DOTALL)
    quoted, blocks = 0, []
    for before, token in pairwise(MarkdownIt("commonmark").enable("table").parse(content)):
        quoted += {"blockquote_open": 1, "blockquote_close": -1}.get(before.type, 0)
        if (
            before.type == "paragraph_open"
            and not quoted
            and token.map
            and offsets[token.map[0]] >= (front.end() if front else 0)
        ):
            parts = (c.content if c.type == "text" else "\n" * c.type.endswith("break") for c in token.children or ())
            blocks.append(_block(content, offsets[token.map[0]], offsets[token.map[1]], "".join(parts)))
    return Text(content, list(filter(_is_prose, blocks)))


def _of_word(data: bytes) -> Text:
    import docx

    paragraphs = docx.Document(io.BytesIO(data)).paragraphs
    content = "\n".join(paragraph.text for paragraph in paragraphs)
    places = pairwise([0, *accumulate(len(paragraph.text) + 1 for paragraph in paragraphs)])
    blocks = (
        _block(content, start, end - 1)
        for paragraph, (start, end) in zip(paragraphs, places, strict=True)
        if not (paragraph.style and _NOT_PROSE_STYLE.search(paragraph.style.name or ""))
    )
    return Text(content, list(filter(_is_prose, blocks)))


def _of_pdf(data: bytes) -> Text:
    import pypdf

    pages = [
        page.extract_text(extraction_mode="layout")
        for page in pypdf.PdfReader(io.BytesIO(data)).pages
        if "/Contents" in page
    ]
    if not any(page.strip() for page in pages):
        raise ValueError("it has no text layer, so it needs OCR first")
    # Justification and ligatures are the typesetter's, not the author's.
    content = re.sub(r"(?<=\S) {2,}", " ", "\n".join(page.strip("\n") for page in pages))
    return of_plain_text(re.sub("[\ufb00-\ufb06]", lambda m: unicodedata.normalize("NFKC", m[0]), content), paged=True)


def read_text(entry: Entry) -> Text:
    data, name = entry.read(limits.TABLE_BYTES), entry.name.lower()
    if name.endswith((".doc", ".odt", ".rtf", ".pages", ".html", ".htm")):
        raise SpanscoreError(f"{entry.where}: this format is not read. Save it as .docx, PDF, Markdown or plain text.")
    if not name.endswith((".docx", ".pdf")):
        reader = of_markdown if name.endswith((".md", ".markdown")) else of_plain_text
        return reader(decode(data, entry.where))._replace(file=entry.where)
    try:
        return (_of_pdf if name.endswith(".pdf") else _of_word)(data)._replace(file=entry.where)
    except Exception as error:  # each library, and what it calls, has many of its own
        raise SpanscoreError(f"{entry.where}: cannot be read: {first_line(error)}.") from error


def sentences(text: Text) -> Iterator[Block]:
    import sentencex

    for block in text.paragraphs:
        found, starts, place = [s for s in sentencex.segment("en", block.prose) if s.strip()], list[int](), block.start
        # The prose has lost its markup, so a sentence is found again by walking through its words.
        for sentence in found:
            start = None
            for word in re.findall(r"\w+", sentence):
                if (at := text.content.find(word, place, block.end)) >= 0:
                    start, place = at if start is None else start, at + len(word)
            start = place if start is None else start
            while start > block.start and text.content[start - 1] in "\"'([*_\u201c\u2018":
                start -= 1
            starts.append(start if starts else block.start)
        for sentence, (start, end) in zip(found, pairwise([*starts, block.end]), strict=True):
            yield Block(start, start + len(text.content[start:end].rstrip()), sentence.strip())
