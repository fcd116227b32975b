"""Documents to the numbers that the stacker reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from pan24.stacker.crf import RUN
from pan24.stacker.stylometry import stylometry
from pan24.stacker.terms import BUCKETS, TERM_KINDS, term_counts

CHARACTERS = 10_000
# One for each kind of term, and the cosine of the topic vectors.
SIMILARITIES = len(TERM_KINDS) + 1


@dataclass(frozen=True)
class Features:
    """Rows are paragraphs, in documents of `sizes` rows. `similarity[j, d]` compares `j` with `j - d - 1`."""

    stylometry: torch.Tensor
    topics: torch.Tensor
    similarity: torch.Tensor
    sizes: torch.Tensor

    def of(self, documents: torch.Tensor) -> "Features":
        rows = rows_of(self.sizes, documents)
        return Features(self.stylometry[rows], self.topics[rows], self.similarity[rows], self.sizes[documents])

    @cached_property
    def owners(self) -> torch.Tensor:
        """Each row's document."""
        return torch.repeat_interleave(self.sizes)

    @cached_property
    def places(self) -> torch.Tensor:
        """How many paragraphs come before each row in its document."""
        return torch.arange(len(self.owners)) - (self.sizes.cumsum(0) - self.sizes)[self.owners]

    @cached_property
    def paired(self) -> torch.Tensor:
        """Whether `j - d - 1` is in the same document as `j`."""
        return torch.arange(RUN) < self.places[:, None]


def rows_of(sizes: torch.Tensor, documents: torch.Tensor) -> torch.Tensor:
    """The rows of `documents`, in a table where each document has `sizes` rows."""
    chosen = sizes[documents]
    shift = (sizes.cumsum(0) - sizes)[documents] - (chosen.cumsum(0) - chosen)
    return shift.repeat_interleave(chosen) + torch.arange(int(chosen.sum()))


def _term_counts(paragraphs: Sequence[str]) -> list[Any]:
    return term_counts([text[:CHARACTERS] for text in paragraphs])


def inverse_document_frequencies(paragraphs: Sequence[str]) -> torch.Tensor:
    """The inverse document frequency of each bucket of words, and of four-character strings."""
    seen = np.stack([np.bincount(counts.indices, minlength=BUCKETS) for counts in _term_counts(paragraphs)])
    return torch.tensor(np.log((1 + len(paragraphs)) / (1 + seen)) + 1, dtype=torch.float32)


def describe(documents: Sequence[Sequence[str]], topics: torch.Tensor, idf: torch.Tensor) -> Features:
    """The features of `documents`, given a unit vector of `topics` for each paragraph and the stacker's `idf`."""
    paragraphs = [text for document in documents for text in document]
    gaps = range(1, min(RUN + 1, len(paragraphs)))
    similarity = torch.zeros(len(paragraphs), RUN, SIMILARITIES)
    for kind, (counts, weights) in enumerate(zip(_term_counts(paragraphs), idf.numpy(), strict=True)):
        counts.data = (1 + np.log(counts.data)) * weights[counts.indices]
        rows = np.arange(len(paragraphs)).repeat(np.diff(counts.indptr))
        counts.data /= np.sqrt(np.bincount(rows, counts.data**2))[rows]
        for gap in gaps:
            # Small overlaps are the telling ones, and the root spreads them out.
            cosines = np.asarray(counts[:-gap].multiply(counts[gap:]).sum(1)).ravel()
            similarity[gap:, gap - 1, kind] = torch.from_numpy(np.sqrt(cosines))
    for gap in gaps:
        similarity[gap:, gap - 1, -1] = (topics[:-gap] * topics[gap:]).sum(1)
    known = {text: stylometry(text[:CHARACTERS]) for text in set(paragraphs)}
    table = torch.from_numpy(np.array([known[text] for text in paragraphs], dtype=np.float32))
    return Features(table, topics, similarity, torch.tensor([len(document) for document in documents]))
