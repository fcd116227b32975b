"""What the readers give: blocks of text and, once the prose is chosen, a whole document."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# How far ahead in a source a letter is looked for. Markup, such as a link's address, is shorter than this.
_LOOK_AHEAD = 4000


class Block(NamedTuple):
    """A paragraph, a heading, a footnote or the like.

    Attributes:
        text: Its words, without markup.
        why: Why it is not the author's prose, such as "heading", or None if nothing says so.
        start: Its first character in the document's content.
        end: The character after its last.
        indented: Whether all of it is set in from the margin, as a long quotation is.
    """

    text: str
    why: str | None = None
    start: int = 0
    end: int = 0
    indented: bool = False


class Text(NamedTuple):
    """A document that has been read.

    Attributes:
        content: A text file as it is, or the text of all of another format's blocks.
        paragraphs: The author's prose, in order.
        left_out: Every other stretch that has words. A long quotation inside a paragraph is one too.
        file: What messages call it.
        pages_without_text: The numbers of a PDF's pages that show something but have no text layer.
    """

    content: str
    paragraphs: list[Block]
    left_out: list[Block]
    file: str | None = None
    pages_without_text: Sequence[int] = ()


def laid_out(blocks: Iterable[Block]) -> tuple[str, list[Block]]:
    """The content for a format that has no text of its own to point into, and `blocks` with their places in it."""
    placed = []
    start = 0
    for block in blocks:
        if text := block.text.strip():
            placed.append(block._replace(text=text, start=start, end=start + len(text)))
            start += len(text) + 2
    return "\n\n".join(block.text for block in placed), placed


def _base_letters(character: str) -> str:
    return character if character.isascii() else unicodedata.normalize("NFKD", character)


def locate(pieces: Sequence[str], content: str, start: int, end: int) -> list[tuple[int, int]]:
    """Where consecutive `pieces` of prose stand in `content`, between `start` and `end`.

    The prose has lost its markup and its line breaks, but its letters are still in the content, in order.
    """
    letters = [(letter, at) for at in range(start, end) for letter in _base_letters(content[at]) if letter.isalnum()]
    source = "".join(letter for letter, _ in letters)
    cursor = 0
    places = []
    floor = start
    for piece in pieces:
        found = []
        for letter in filter(str.isalnum, unicodedata.normalize("NFKD", piece)):
            if (at := source.find(letter, cursor, cursor + _LOOK_AHEAD)) >= 0:
                found.append(letters[at][1])
                cursor = at + 1
        first, last = (found[0], found[-1] + 1) if found else (floor, floor)
        # With the punctuation that clings to its first and last words.
        while first > floor and not content[first - 1].isspace() and content[first - 1] not in "<>":
            first -= 1
        while (
            found
            and last < end
            and not content[last].isspace()
            and not content[last].isalnum()
            and content[last] != "<"
        ):
            last += 1
        places.append((first, last))
        floor = last
    return places
