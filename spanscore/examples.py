"""What a task hands to the engine."""

from dataclasses import dataclass
from typing import NamedTuple

UNLABELLED = -1.0


class Span(NamedTuple):
    """Tokens `start` to `end` (exclusive) speak for `item`. An item's spans are averaged."""

    start: int
    end: int
    item: int
    label: float = UNLABELLED


@dataclass(frozen=True, slots=True)
class Example:
    """One sequence. Tokens from `second_segment` on get the second token type."""

    ids: list[int]
    second_segment: int
    spans: tuple[Span, ...]
