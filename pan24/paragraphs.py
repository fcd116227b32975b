"""The layout that reads each paragraph once, alone, and compares their vectors."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from evaluator.corpus import Document, Pair
from pan24.pairs import CHARACTERS_A_TOKEN, PairLayout
from pan24.recipe import Recipe
from spanscore.examples import Example, Span
from spanscore.tokenizer import Tokenizer

if TYPE_CHECKING:
    from spanscore.model import SpanModel

log = logging.getLogger(__name__)

# Paragraphs are compared with those up to this many places on.
NEAR = 4
# These bound the memory that a long document, or a large input, takes.
_TRAINED_TOGETHER = 16
_SCORED_TOGETHER = 2**16


class ParagraphLayout:
    def __init__(self, tokenizer: Tokenizer, recipe: Recipe) -> None:
        self.tokenizer = tokenizer
        self.recipe = recipe
        self.room = recipe.max_length - len(tokenizer.prefix + tokenizer.suffix)
        self.cut = 0

    def ids(self, text: str) -> list[int]:
        reach = self.room * CHARACTERS_A_TOKEN
        ids = self.tokenizer.encode(text[:reach])
        self.cut += len(ids) > self.room or len(text) > reach
        return self.tokenizer.prefix + ids[: self.room] + self.tokenizer.suffix

    def for_training(self, documents: Sequence[Document]) -> Iterator[Example]:
        """Each document, with every pair of its near paragraphs whose label follows from the truth."""
        uses = Counter(text for document in documents for text in set(document.paragraphs))
        for document in documents:
            texts, runs = document.paragraphs, [0, *accumulate(document.changes)]
            kept = [i for i, text in enumerate(texts) if uses[text] == 1 or not self.recipe.unique_pairs]
            for start in range(0, len(kept) - 1, _TRAINED_TOGETHER - 1):
                group = kept[start : start + _TRAINED_TOGETHER]
                # Past a second change, the first author may be back.
                pairs = [(i, j) for i in group for j in group if 0 < j - i <= NEAR and runs[j] - runs[i] <= 1]
                ids: list[int] = []
                places = {}
                for i in sorted({i for pair in pairs for i in pair}):
                    part = self.ids(texts[i])
                    places[i] = len(ids), len(ids) + len(part)
                    ids += part
                if pairs:
                    spans = tuple(Span(*places[i], 0, runs[j] - runs[i], places[j]) for i, j in pairs)
                    yield Example(ids, len(ids), spans, tuple(end - start for start, end in places.values()))

    def vectors(
        self, model: "SpanModel", paragraphs: Sequence[str], batch_tokens: int | None = None
    ) -> tuple[NDArray[np.float32], list[int]]:
        """Each paragraph's mean vector, and how many tokens that is the mean of."""
        from spanscore.prediction import embed

        lengths = []

        def examples() -> Iterator[Example]:
            for item, ids in enumerate(map(self.ids, paragraphs)):
                lengths.append(len(ids))
                yield Example(ids, len(ids), (Span(0, len(ids), item),))

        return embed(model, examples(), len(paragraphs), batch_tokens), lengths

    def score(self, model: "SpanModel", pairs: Sequence[Pair], batch_tokens: int | None = None) -> NDArray[np.float64]:
        from spanscore.prediction import score_vectors

        scores = np.zeros(len(pairs))
        for start in range(0, len(pairs), _SCORED_TOGETHER):
            some = slice(start, start + _SCORED_TOGETHER)
            rows: dict[str, int] = {}
            sides = [[rows.setdefault(text, len(rows)) for text in pair] for pair in pairs[some]]
            scores[some] = score_vectors(model, *self.vectors(model, list(rows), batch_tokens), sides)
        return scores

    def warn_of_cuts(self, name: str) -> None:
        if self.cut:
            log.warning(
                "%s: %d of the paragraphs pass the model's window of %d tokens and are read only in part.",
                name,
                self.cut,
                self.recipe.max_length,
            )


def layout_of(tokenizer: Tokenizer, recipe: Recipe) -> PairLayout | ParagraphLayout:
    return ParagraphLayout(tokenizer, recipe) if recipe.layout == "paragraphs" else PairLayout(tokenizer, recipe)
