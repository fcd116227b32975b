"""Telling quotations, which are other people's words, from dialogue, which the author wrote."""

import re
from collections.abc import Sequence

from authorship.reading.text import Block, locate

# A quotation inside a paragraph is left out if it has more words than this.
_LONG_WORDS = 20
# In dialogue, such a share of the paragraphs open with a quotation mark, and of those ask, exclaim or say "you".
_DIALOGUE_SHARE, _ADDRESSING_SHARE = 0.2, 0.3

OPENING = re.compile(r"[\"'\u201c\u2018]")
_ADDRESSING = re.compile(r"[?!]|\byou\b", re.IGNORECASE)
_IN_DOUBLE_MARKS = r"(?<!\w)[\"\u201c][^\"\u201c\u201d]++[\"\u201d]"
# The single marks are apostrophes too. So a quotation opens with no elision, and closes beside punctuation.
_IN_SINGLE_MARKS = (
    r"(?<![\w.,!?])['\u2018](?![Tt]is\b|[Tt]was\b|em\b|\d|\s)"
    r"(?:[^'\u2018\u2019]++|(?<=\w)['\u2019](?=\w)|(?<=s)['\u2019](?= [a-z]))++"
    r"(?:(?<=[.,!?])['\u2019](?!\w)|['\u2019](?=[.,;:]| ?[(\[]|$))"
)
_QUOTATION = re.compile(f"{_IN_DOUBLE_MARKS}|{_IN_SINGLE_MARKS}")
_CITATION = re.compile(r"\.?(?: ?\([^()]*\)\.?)?")


def has_dialogue(paragraphs: Sequence[str]) -> bool:
    """Whether people talk to each other in a text. A news report also quotes a lot, but only statements."""
    spoken = [text for text in paragraphs if OPENING.match(text)]
    addressing = sum(bool(_ADDRESSING.search(text)) for text in spoken)
    return len(spoken) >= max(4, _DIALOGUE_SHARE * len(paragraphs)) and addressing >= _ADDRESSING_SHARE * len(spoken)


def is_a_quotation(text: str) -> bool:
    """Whether all of a paragraph is quoted, but for its citation."""
    found = _QUOTATION.match(text)
    return bool(found and _CITATION.fullmatch(text, found.end()))


def without_long_quotations(content: str, block: Block) -> tuple[Block, list[Block]]:
    """A paragraph of `content` with a mark in place of each long quotation, and those quotations."""
    long = (found for found in _QUOTATION.finditer(block.text) if len(found[0].split()) > _LONG_WORDS)
    edges = [at for found in long for at in found.span()]
    if not edges:
        return block, []
    pieces = [block.text[start:end] for start, end in zip([0, *edges], [*edges, None], strict=True)]
    places = locate(pieces, content, block.start, block.end)
    quotations = [Block(text, "quotation", *place) for text, place in zip(pieces[1::2], places[1::2], strict=True)]
    return block._replace(text='"..."'.join(pieces[::2])), quotations
