"""Predicting with a stacker, from documents and the members' scores of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from evaluator.metrics import Floats
from pan24.stacker.features import Features, describe
from pan24.stacker.model import Stacker
from spanscore.inference.embedding import Embedder

# Features are made for this many documents at a time, so that memory does not grow with the input.
_DOCUMENTS_AT_ONCE = 1024


@dataclass
class LoadedStacker:
    """A stacker with its topic encoder.

    Its methods take documents of two lines or more and, as `encoder`, the members' scores from `Model.pair_table`.
    """

    stacker: Stacker
    topics: Embedder
    batch_tokens: int | None = None

    def threshold(self, level: str | None) -> float:
        """The threshold of `level`, or the mean of all for a level that it was not trained on."""
        levels, thresholds = self.stacker.levels, self.stacker.thresholds
        return float(thresholds[levels.index(level)] if level in levels else thresholds.mean())

    def features(self, documents: Sequence[Sequence[str]]) -> Features:
        topics = self.topics.of([text for document in documents for text in document], self.batch_tokens)
        return describe(documents, topics, self.stacker.idf)

    def _in_parts(self, documents: Sequence[Sequence[str]]) -> Iterator[tuple[slice, slice, Features]]:
        """The places of some documents, the places of their lines among all lines, and their features."""
        first_line = 0
        for start in range(0, len(documents), _DOCUMENTS_AT_ONCE):
            part = slice(start, start + _DOCUMENTS_AT_ONCE)
            features = self.features(documents[part])
            yield part, slice(first_line, first_line + len(features.topics)), features
            first_line += len(features.topics)

    def likeliest_levels(self, documents: Sequence[Sequence[str]], levels: Sequence[str | None]) -> list[str | None]:
        """Each document's level: the given one if the stacker knows it, and else its estimate."""
        if set(levels) <= set(self.stacker.levels):
            return list(levels)
        parts = self._in_parts(documents)
        return [level for part, _, features in parts for level in self.stacker.likeliest(features, levels[part])]

    def predict(
        self, documents: Sequence[Sequence[str]], levels: Sequence[str | None], encoder: Floats
    ) -> tuple[Floats, Floats]:
        """The probability of a change at every boundary, and the threshold of every document."""
        parts = [
            self.stacker.judge(features, torch.from_numpy(encoder[lines]), levels[part])
            for part, lines, features in self._in_parts(documents)
        ]
        probabilities, thresholds = zip(*parts, strict=True)
        return torch.cat(probabilities).numpy(), torch.cat(thresholds).numpy()

    def compare(self, pairs: Sequence[Sequence[str]], encoder: Floats) -> Floats:
        """For documents of two lines, the probability of two authors, without PAN's rule that there is a change."""
        parts = self._in_parts(pairs)
        return torch.cat(
            [self.stacker.compare(own, torch.from_numpy(encoder[lines])) for _, lines, own in parts]
        ).numpy()
