"""The engine's input: a token sequence, with the spans of it that are to be scored. Each task builds these."""

from dataclasses import dataclass
from typing import NamedTuple

UNLABELLED = -1.0


class Span(NamedTuple):
    """A stretch of a sequence's tokens that gets one score.

    Attributes:
        start: Its first token.
        end: The token after its last.
        item: The number of the boundary or row that the score is for. The scores of an item's spans are averaged.
        label: What training aims for, from 0 to 1, or `UNLABELLED`.
        versus: The start and end of the other stretch, which `contrast` and `ordered` pooling compare it with.
    """

    start: int
    end: int
    item: int
    label: float = UNLABELLED
    versus: tuple[int, int] = (0, 0)


@dataclass(frozen=True, slots=True)
class Example:
    """One input of the encoder.

    Attributes:
        ids: Its tokens, with the special ones.
        second_segment: Tokens from here on get the second token type, as the second text of a pair does in BERT.
        spans: What is scored in it.
        parts: If given, `ids` is several sequences of these lengths, end to end, and the encoder reads each alone.
    """

    ids: list[int]
    second_segment: int
    spans: tuple[Span, ...]
    parts: tuple[int, ...] = ()
