"""What a task ranks to the engine."""

from dataclasses import dataclass
from typing import NamedTuple

UNLABELLED = -1.0


class Span(NamedTuple):
    """Tokens `start` to `end` (exclusive) speak for `item`. An item's spans are averaged.

    `contrast` pooling compares them with the tokens from one end of `versus` to the other.
    """

    start: int
    end: int
    item: int
    label: float = UNLABELLED
    versus: tuple[int, int] = (0, 0)


@dataclass(frozen=True, slots=True)
class Example:
    """One sequence. Tokens from `second_segment` on get the second token type.

    With `parts`, it is several sequences of those lengths, end to end, and the encoder reads each alone.
    """

    ids: list[int]
    second_segment: int
    spans: tuple[Span, ...]
    parts: tuple[int, ...] = ()
