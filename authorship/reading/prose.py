"""Deciding which blocks are the author's prose, for every format, and accounting for all other words."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from authorship.reading.lines import is_finished
from authorship.reading.text import Block, Text, locate

_HEADING_WORDS = 12
# A table's cell this long is prose that was laid out in a table, as on a form.
_CELL_WORDS = 25
# Where this share of the paragraphs open with a quotation mark, they are dialogue, which the author wrote.
_DIALOGUE_SHARE = 0.2

_OPENS_A_QUOTATION = re.compile(r"[\"\u201c\u2018]")
_QUOTATION = re.compile(r">|[\"\u201c][^\"\u201c\u201d]+[\"\u201d]\.?(?: ?\([^()]*\)\.?)?$")
_LONG_QUOTATION = re.compile(r"((?<!\w)[\"\u201c](?:[^\s\"\u201c\u201d]++\s++){20,}[^\s\"\u201c\u201d]*+[\"\u201d])")
_CODE_SIGN = re.compile(r"[{}=<>_\\]|\w\(|;\s*$")
_ADDRESS = re.compile(r"https?://\S+")
_CAPTION = re.compile(r"(?:Figure|Fig\.|Table) \d+(?:\.\d+)*(?:[.:]| [-\u2013\u2014]) ")
_CONTENTS = re.compile(r"(?:\. ?){4}\d+$")
_REFERENCES_HEADING = re.compile(
    r"[\d.#* ]*(?:references?(?: list| cited)?|(?:select(?:ed)? )?bibliography|(?:works?|literature|sources) cited"
    r"|works consulted|sources|citations|further reading)[:*]*",
    re.IGNORECASE,
)
_NOTES_HEADING = re.compile(r"[\d.#* ]*(?:end|foot)?notes[:*]*", re.IGNORECASE)
_NOTE = re.compile(r"\[\^?\d+\]:? |\d+[.)]? ")
_YEAR = re.compile(r"\b(?:1[5-9]|20)\d\d[a-z]?\b|\bn\.d\.|https?://")
# `Alder, A. (2001)`, `Alder, Ann. Title.` or `[1] A. Alder,`
_REFERENCE = re.compile(r"[A-Z][\w'\u2019-]+, (?:[A-Z]\.[ ,&(A-Z-]|[A-Z][a-z]+(?: [A-Z])?\. [\"\u201cA-Z])|\[\d+\]:? ")


def _reads_as_prose(text: str) -> bool:
    """Whether a block under a list of references is plainly not one, but text that goes on after the list."""
    words = text.split()
    is_long = len(words) >= 25 and sum(word.islower() for word in words) > 0.7 * len(words)
    return is_long and not _YEAR.search(text) and not _REFERENCE.match(text)


def _why(block: Block, before: Block | None, *, has_dialogue: bool) -> str | None:
    """Why `block`, which follows the prose `before`, is not prose, from its own look."""
    text, words = block.text, len(block.text.split())
    if block.why and not (block.why == "table" and words >= _CELL_WORDS and "|" not in text):
        return block.why
    if not any(map(str.isalpha, text)):
        return "not prose"
    if _CONTENTS.search(text[-20:]):
        return "contents"
    if _CAPTION.match(text):
        return "caption"
    if _REFERENCE.match(text) and _YEAR.search(text) and words < 70:
        return "bibliography"
    if _QUOTATION.match(text) and not (has_dialogue and text[0] != ">"):
        return "quotation"
    if block.indented and before and not before.indented and before.text.endswith((":", ",")):
        return "quotation"
    if len(_CODE_SIGN.findall(_ADDRESS.sub("", text))) > words / 4:
        return "code"
    # Scripts without spaces have few "words" in a long paragraph.
    if words <= _HEADING_WORDS and len(text) < 100 and not is_finished(text) and not text[0].islower():
        return None if has_dialogue and _OPENS_A_QUOTATION.match(text) else "heading"
    return None


def _classified(blocks: Sequence[Block], *, has_dialogue: bool) -> Iterator[Block]:
    before, section = None, None
    for block in blocks:
        why = _why(block, before, has_dialogue=has_dialogue)
        if _REFERENCES_HEADING.fullmatch(block.text):
            why, section = "heading", "bibliography"
        elif _NOTES_HEADING.fullmatch(block.text):
            why, section = "heading", "footnote"
        elif block.why == "heading":
            section = None
        elif section == "bibliography" and not block.why:
            section = None if _reads_as_prose(block.text) else section
            why = section or why
        elif section == "footnote" and not block.why:
            section = section if _NOTE.match(block.text) else None
            why = section or why
        yield block._replace(why=why)
        before = before if why else block


def _without_long_quotations(content: str, block: Block) -> tuple[Block, list[Block]]:
    pieces = _LONG_QUOTATION.split(block.text)
    if len(pieces) == 1:
        return block, []
    places = locate(pieces, content, block.start, block.end)
    quotations = [Block(text, "quotation", *place) for text, place in zip(pieces[1::2], places[1::2], strict=True)]
    return block._replace(text='"..."'.join(pieces[::2])), quotations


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
        own._replace(text=unicodedata.normalize("NFC", own.text.replace("\u00ad", "")).strip()) for own in blocks
    ]
    cleaned = [block for block in cleaned if block.text]
    if _opens_with_a_question_as_title(cleaned):
        cleaned[0] = cleaned[0]._replace(why="heading")
    openings = [bool(_OPENS_A_QUOTATION.match(block.text)) for block in cleaned if not block.why]
    has_dialogue = sum(openings) >= max(4, _DIALOGUE_SHARE * len(openings))
    paragraphs, left_out = [], list(_uncovered(content, cleaned))
    for block in _classified(cleaned, has_dialogue=has_dialogue):
        if block.why:
            if any(map(str.isalnum, content[block.start : block.end])):
                left_out.append(block)
            continue
        paragraph, quotations = (block, []) if has_dialogue else _without_long_quotations(content, block)
        paragraphs.append(paragraph)
        left_out += quotations
    return Text(content, paragraphs, sorted(left_out, key=lambda block: block.start))
