"""Neighbouring paragraphs to sequences."""

import logging
from collections.abc import Iterable, Iterator
from functools import lru_cache

from evaluator.corpus import Pair
from pan24.recipe import Recipe
from spanscore.examples import UNLABELLED, Example, Span
from spanscore.tokenizer import Tokenizer

log = logging.getLogger(__name__)

# Tokenizing a whole book to read one window of it would take gigabytes.
_CHARACTERS_A_TOKEN = 64


def share_room(first: int, second: int, room: int) -> tuple[int, int]:
    """How many tokens each paragraph keeps. The longer one gives way first."""
    kept = min(first, max(room // 2, room - second))
    return kept, min(second, room - kept)


class PairLayout:
    """`starts` keeps the start of each paragraph. `boundary` keeps the text where the two meet."""

    def __init__(self, tokenizer: Tokenizer, recipe: Recipe) -> None:
        self.tokenizer = tokenizer
        self.recipe = recipe
        self.room = recipe.max_length - len(tokenizer.prefix + tokenizer.separator + tokenizer.suffix)
        self.cut = 0
        # A paragraph comes back at once, as the first of the next pair.
        self._encode = lru_cache(maxsize=2)(tokenizer.encode)

    def example(self, pair: Pair, item: int, label: float = UNLABELLED) -> Example:
        tokenizer, reach = self.tokenizer, self.room * _CHARACTERS_A_TOKEN
        from_end = self.recipe.truncation == "boundary"
        first, second = self._encode(pair[0][-reach:] if from_end else pair[0][:reach]), self._encode(pair[1][:reach])
        a, b = share_room(len(first), len(second), self.room)
        self.cut += a + b < len(first) + len(second) or max(map(len, pair)) > reach
        head = tokenizer.prefix + (first[len(first) - a :] if from_end else first[:a]) + tokenizer.separator
        ids = head + second[:b] + tokenizer.suffix
        return Example(ids, len(head), (Span(0, 1 if self.recipe.span == "first" else len(ids), item, label),))

    def for_prediction(self, pairs: Iterable[Pair]) -> Iterator[Example]:
        return (self.example(pair, item) for item, pair in enumerate(pairs))

    def warn_of_cuts(self, name: str) -> None:
        if self.cut:
            log.warning(
                "%s: %d of the pairs pass the model's window of %d tokens and are read only in part.",
                name,
                self.cut,
                self.recipe.max_length,
            )
