"""Predicting with a stacker, from documents and the members' scores of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from evaluator.metrics import Floats
from pan24.stacker.features import describe, rows_of
from pan24.stacker.model import Levels, Stacker
from pan24.stacker.reading import Reading, joined
from spanscore.inference.embedding import Embedder

# Features and the CRF's tables are made for this many documents at a time, since they take much memory.
_DOCUMENTS_AT_ONCE = 1024


@dataclass
class LoadedStacker:
    """A stacker with its topic encoder. `read` comes first; the other methods take its result and the `inputs`."""

    stacker: Stacker
    topics: Embedder
    batch_tokens: int | None = None

    def threshold(self, level: str | None) -> float:
        """The threshold of `level`, or the mean of all for a level that it was not trained on."""
        levels, thresholds = self.stacker.levels, self.stacker.thresholds
        return float(thresholds[levels.index(level)] if level in levels else thresholds.mean())

    def read(self, documents: Sequence[Sequence[str]]) -> Reading:
        """What the networks make of documents of two lines or more."""
        readings = []
        for start in range(0, len(documents), _DOCUMENTS_AT_ONCE):
            part = documents[start : start + _DOCUMENTS_AT_ONCE]
            topics = self.topics.of([text for document in part for text in document], self.batch_tokens)
            readings.append(self.stacker.read(describe(part, topics, self.stacker.idf)))
        return joined(readings)

    def in_doubt(self, reading: Reading, inputs: Floats, levels: Levels) -> NDArray[np.bool_]:
        """Whether each boundary goes on to the cascade's second stage."""
        weights = [self.stacker.first_stage(*part)[1] for part in _in_parts(reading, inputs, levels)]
        return (torch.cat(weights) > 0).numpy()

    def predict(self, reading: Reading, inputs: Floats, levels: Levels) -> tuple[Floats, Floats]:
        """The probability of a change at every boundary, and the threshold of every document."""
        parts = [self.stacker.judge(*part) for part in _in_parts(reading, inputs, levels)]
        probabilities, thresholds = zip(*parts, strict=True)
        return torch.cat(probabilities).numpy(), torch.cat(thresholds).numpy()

    def compare(self, reading: Reading, inputs: Floats) -> Floats:
        """For documents of two lines, the probability of two authors, without PAN's rule that there is a change."""
        return self.stacker.compare(reading, torch.from_numpy(inputs)).numpy()


def _in_parts(reading: Reading, inputs: Floats, levels: Levels) -> Iterator[tuple[Reading, torch.Tensor, Levels]]:
    for documents in torch.arange(len(levels)).split(_DOCUMENTS_AT_ONCE):
        their_inputs = torch.from_numpy(inputs)[rows_of(reading.lengths, documents)]
        yield reading.of(documents), their_inputs, [levels[place] for place in documents.tolist()]
