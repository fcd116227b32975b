"""A document's prose as sentences."""

import re
from collections.abc import Iterator

from authorship.reading.text import Block, Text, locate

# The library's time grows faster than its input, so a longer paragraph is given to it in pieces.
_PIECE = re.compile(r".{1,5000}(?:[.!?] (?=[A-Z])|\Z)|.{1,5000}(?: |\Z)|.{1,5000}", re.DOTALL)


def split_sentences(paragraph: str) -> list[str]:
    """The sentences of one paragraph, with every kind of space as a plain one."""
    import sentencex

    # The library panics on some no-break spaces.
    pieces = _PIECE.findall(re.sub(r"\s", " ", paragraph))
    return [sentence.strip() for piece in pieces for sentence in sentencex.segment("en", piece) if sentence.strip()]


def sentences_of(text: Text) -> Iterator[Block]:
    """Each sentence of the prose, with its place in the content."""
    for paragraph in text.paragraphs:
        sentences = split_sentences(paragraph.text)
        places = locate(sentences, text.content, paragraph.start, paragraph.end)
        for number, (sentence, (start, end)) in enumerate(zip(sentences, places, strict=True), 1):
            yield Block(
                sentence,
                None,
                paragraph.start if number == 1 else start,
                paragraph.end if number == len(places) else end,
            )
