"""The bi-encoder's layout: each paragraph is read once, alone, and their vectors are compared."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from evaluator.metrics import Floats
from pan24.layouts.base import Labelled, Layout
from spanscore.model.examples import Example, Span

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel

# These bound the memory that a long document, or a large input, takes.
_PARAGRAPHS_PER_EXAMPLE = 16
_PAIRS_AT_ONCE = 2**16


def _label(changes: Sequence[float]) -> float | None:
    """Of two paragraphs with `changes` between them. Past a second change, the first author may be back."""
    # Counted and not summed, or a teacher's doubts would add up to a change.
    return max(changes) if sum(change > 0.5 for change in changes) <= 1 else None


class ParagraphLayout(Layout):
    counted = "paragraphs"

    def sequences(self, texts: Sequence[str]) -> Iterator[list[int]]:
        for ids, cut in self.tokenizer.alone(texts, self.recipe.max_length):
            self.cut += cut
            yield ids

    def for_training(self, documents: Sequence[Labelled], member: str = "", epoch: int = 1) -> Iterator[Example]:
        """Each document, with every pair of its near paragraphs whose label follows from the truth."""
        uses = Counter(text for document in documents for text in set(document.paragraphs))
        for document in documents:
            texts = document.paragraphs
            kept = [i for i, text in enumerate(texts) if uses[text] == 1 or not self.recipe.unique_pairs]
            for start in range(0, len(kept) - 1, _PARAGRAPHS_PER_EXAMPLE - 1):
                group = kept[start : start + _PARAGRAPHS_PER_EXAMPLE]
                max_distance = self.recipe.near_pairs
                near = {
                    (i, j): _label(document.changes[i:j]) for i in group for j in group if 0 < j - i <= max_distance
                }
                if labels := {pair: label for pair, label in near.items() if label is not None}:
                    read = sorted({i for pair in labels for i in pair})
                    parts = list(self.sequences([texts[i] for i in read]))
                    places = dict(zip(read, pairwise([0, *accumulate(map(len, parts))]), strict=True))
                    spans = tuple(Span(*places[i], 0, label, places[j]) for (i, j), label in labels.items())
                    ids = [id_ for part in parts for id_ in part]
                    yield Example(ids, len(ids), spans, tuple(map(len, parts)))

    def vectors(
        self, model: "SpanModel", paragraphs: Sequence[str], batch_tokens: int | None = None
    ) -> tuple[NDArray[np.float32], list[int]]:
        """Each paragraph's mean vector, and how many tokens that is the mean of."""
        from spanscore.inference.prediction import embed

        lengths = []

        def examples() -> Iterator[Example]:
            for item, ids in enumerate(self.sequences(paragraphs)):
                lengths.append(len(ids))
                yield Example(ids, len(ids), (Span(0, len(ids), item),))

        return embed(model, examples(), len(paragraphs), batch_tokens), lengths

    def score(self, model: "SpanModel", documents: Sequence[Sequence[str]], batch_tokens: int | None = None) -> Floats:
        from spanscore.inference.prediction import score_vectors

        pairs = [pair for document in documents for pair in pairwise(document)]
        scores = np.zeros(len(pairs))
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            some = slice(start, start + _PAIRS_AT_ONCE)
            rows: dict[str, int] = {}
            sides = [[rows.setdefault(text, len(rows)) for text in pair] for pair in pairs[some]]
            scores[some] = score_vectors(model, *self.vectors(model, list(rows), batch_tokens), sides)
        return scores

    def tokens(self, documents: Sequence[Sequence[str]]) -> int:
        return sum(
            map(len, self.sequences(list({text for document in documents if document[1:] for text in document})))
        )
