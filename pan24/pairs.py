"""Neighbouring paragraphs to sequences."""

import logging
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from evaluator.corpus import Document, Pair
from pan24.recipe import Recipe
from spanscore.examples import UNLABELLED, Example, Span
from spanscore.seeding import uniform
from spanscore.tokenizer import Tokenizer

if TYPE_CHECKING:
    from spanscore.model import SpanModel

log = logging.getLogger(__name__)

# Tokenizing a whole book to read one window of it would take gigabytes.
CHARACTERS_A_TOKEN = 64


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
        tokenizer, reach = self.tokenizer, self.room * CHARACTERS_A_TOKEN
        from_end = self.recipe.truncation == "boundary"
        first, second = self._encode(pair[0][-reach:] if from_end else pair[0][:reach]), self._encode(pair[1][:reach])
        a, b = share_room(len(first), len(second), self.room)
        self.cut += a + b < len(first) + len(second) or max(map(len, pair)) > reach
        head = tokenizer.prefix + (first[len(first) - a :] if from_end else first[:a]) + tokenizer.separator
        ids = head + second[:b] + tokenizer.suffix
        if self.recipe.pooling == "contrast":
            return Example(ids, len(head), (Span(0, len(head), item, label, (len(head), len(ids))),))
        return Example(ids, len(head), (Span(0, 1 if self.recipe.span == "first" else len(ids), item, label),))

    def for_training(self, documents: Sequence[Document], member: str, epoch: int) -> Iterator[Example]:
        recipe = self.recipe
        labelled = [pair for d in documents for pair in zip(d.pairs(), d.changes, strict=True)]
        for item, (pair, label) in enumerate(dict.fromkeys(labelled) if recipe.unique_pairs else labelled):
            swap = uniform(recipe.seed, member, "swap", epoch, item) < recipe.swap_share
            yield self.example((pair[1], pair[0]) if swap else pair, item, label)

    def score(self, model: "SpanModel", pairs: Sequence[Pair], batch_tokens: int | None = None) -> NDArray[np.float64]:
        from spanscore.prediction import score

        # Boilerplate repeats whole pairs, and each is scored once.
        distinct: dict[Pair, int] = {}
        items = [distinct.setdefault(pair, len(distinct)) for pair in pairs]
        examples = (self.example(pair, item) for pair, item in distinct.items())
        return score(model, examples, len(distinct), batch_tokens)[items]

    def warn_of_cuts(self, name: str) -> None:
        if self.cut:
            log.warning(
                "%s: %d of the pairs pass the model's window of %d tokens and are read only in part.",
                name,
                self.cut,
                self.recipe.max_length,
            )
