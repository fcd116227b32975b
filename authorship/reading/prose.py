"""Deciding which blocks are the author's prose, for every format, and accounting for all other words."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from authorship.reading import quotations, references
from authorship.reading.lines import LIST_ITEM, is_finished
from authorship.reading.text import Block, Text

_HEADING_WORDS = 12
# A table's cell this long is prose that was laid out in a table, as on a form.
_CELL_WORDS = 25

_CODE_SIGN = re.compile(r"[{}=<>_\\]|\w\(|;\s*$")
# These look like code, and are none: an address, and the underscores that stand for italics.
_NOT_CODE = re.compile(r"https?://\S+|(?<!\w)_(?=[^\W_])[^_]+_(?!\w)")
_MATHEMATICAL_SIGN = re.compile("[=\u2200-\u22ff]")
_WORD = re.compile(r"[^\W\d_]{3,}")
_GUTENBERG_EDGE = re.compile(r"\*{3} ?(START|END) OF TH(?:E|IS) PROJECT GUTENBERG")
_CAPTION = re.compile(r"(?:Figure|Fig\.|Table) \d+(?:\.\d+)*(?:[.:]| [-\u2013\u2014]) ")
_CONTENTS = re.compile(r"(?:\. ?){4}\d+$|(?:\. ?){15}$")
_NOTES_HEADING = re.compile(r"[\d.#* ]*(?:end|foot)?notes[:*]*", re.IGNORECASE)
_NOTE = re.compile(r"\[\^?\d+\]:? |\d+[.)]? ")


def _why(block: Block, before: Block | None, *, has_dialogue: bool) -> str | None:
    """Why `block`, which follows the prose `before`, is not prose, from its own look."""
    text = block.text
    words = len(block.text.split())
    if block.why and not (block.why == "table" and words >= _CELL_WORDS and "|" not in text):
        return block.why
    if not any(map(str.isalpha, text)):
        return "not prose"
    if _CONTENTS.search(text[-40:]):
        return "contents"
    if _CAPTION.match(text):
        return "caption"
    if references.is_an_entry(text):
        return "bibliography"
    if text[0] == ">" or (not has_dialogue and quotations.is_a_quotation(text)):
        return "quotation"
    is_introduced = before and not before.indented and before.text.endswith((":", ","))
    if block.indented and is_introduced and not LIST_ITEM.match(text):
        return "quotation"
    if _MATHEMATICAL_SIGN.search(text) and len(_WORD.findall(text)) < words / 4:
        return "formula"
    if len(_CODE_SIGN.findall(_NOT_CODE.sub("", text))) > words / 4:
        return "code"
    # Scripts without spaces have few "words" in a long paragraph.
    if words <= _HEADING_WORDS and len(text) < 100 and not is_finished(text) and not text[0].islower():
        return None if has_dialogue and quotations.OPENING.match(text) else "heading"
    return None


def _classified(blocks: Sequence[Block], *, has_dialogue: bool) -> Iterator[Block]:
    before, section, is_broken_off = None, None, False
    for block in blocks:
        why = _why(block, before, has_dialogue=has_dialogue)
        if references.HEADING.fullmatch(block.text):
            why, section = "heading", "bibliography"
        elif _NOTES_HEADING.fullmatch(block.text):
            why, section = "heading", "footnote"
        elif block.why == "heading":
            section = None
        elif (section == "bibliography" or is_broken_off) and not block.why:
            if references.reads_as_prose(block.text):
                section = None
            else:
                why = "bibliography"
        elif section == "footnote" and not block.why:
            section = section if _NOTE.match(block.text) else None
            why = section or why
        yield block._replace(why=why)
        before = before if why else block
        is_broken_off = why == "bibliography" and block.text.endswith(",")


def _with_the_publishers_text_marked(blocks: Sequence[Block]) -> list[Block]:
    """Project Gutenberg puts its licence around a book, and says where the book starts and ends."""
    edges = {found[1]: place for place, block in enumerate(blocks) if (found := _GUTENBERG_EDGE.search(block.text))}
    book = range(edges.get("START", -1) + 1, edges.get("END", len(blocks))) or range(len(blocks))
    return [block if place in book else block._replace(why="publisher's notice") for place, block in enumerate(blocks)]


def _uncovered(content: str, blocks: Sequence[Block]) -> Iterator[Block]:
    """The stretches with words that no block covers, such as the definitions of Markdown's links."""
    cursor = 0
    for start, end in [*sorted((block.start, block.end) for block in blocks), (len(content), len(content))]:
        gap = content[cursor:start]
        if any(map(str.isalnum, gap)):
            yield Block(gap.strip(), "markup", start - len(gap.lstrip()), cursor + len(gap.rstrip()))
        cursor = max(cursor, end)


def _opens_with_a_question_as_title(blocks: Sequence[Block]) -> bool:
    """Other titles are known by having no full stop."""
    if len(blocks) < 2 or blocks[0].why or not blocks[0].text.endswith("?"):
        return False
    first, second = (len(block.text.split()) for block in blocks[:2])
    return first <= _HEADING_WORDS and second >= 4 * first


def choose_prose(content: str, blocks: Sequence[Block]) -> Text:
    """The document of `blocks`, which have their places in `content`."""
    cleaned = [
        block._replace(text=unicodedata.normalize("NFC", block.text.replace("\u00ad", "")).strip()) for block in blocks
    ]
    cleaned = _with_the_publishers_text_marked([block for block in cleaned if block.text])
    if _opens_with_a_question_as_title(cleaned):
        cleaned[0] = cleaned[0]._replace(why="heading")
    has_dialogue = quotations.has_dialogue([block.text for block in cleaned if not block.why])
    paragraphs = []
    left_out = list(_uncovered(content, cleaned))
    for block in _classified(cleaned, has_dialogue=has_dialogue):
        if block.why:
            if any(map(str.isalnum, content[block.start : block.end])):
                left_out.append(block)
            continue
        paragraph, quoted = (block, []) if has_dialogue else quotations.without_long_quotations(content, block)
        paragraphs.append(paragraph)
        left_out += quoted
    return Text(content, paragraphs, sorted(left_out, key=lambda block: block.start))
