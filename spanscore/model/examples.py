"""The engine's input: a token sequence, with the spans of it that are to be scored. Each task builds these."""

from dataclasses import dataclass
from typing import NamedTuple

UNLABELLED = -1.0


class Grade(NamedTuple):
    """A class of labels: a rater's kind of relation, or "" if there is none, and the score that goes with it."""

    rating: str
    score: float


class Span(NamedTuple):
    """A stretch of a sequence's tokens that gets one score.

    Attributes:
        start: Its first token.
        end: The token after its last.
        item: The number of the boundary or row that the score is for. The scores of an item's spans are averaged.
        label: What training aims for, from 0 to 1, or `UNLABELLED`.
        versus: The start and end of the other stretch, which `contrast` and `ordered` pooling compare it with.
        grade: The true class, for a head that predicts one. A teacher moves the label, and leaves this alone.
    """

    start: int
    end: int
    item: int
    label: float = UNLABELLED
    versus: tuple[int, int] = (0, 0)
    grade: Grade | None = None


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
