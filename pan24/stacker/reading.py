"""What the stacker's networks make of some documents, before any member has scored them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from pan24.stacker.features import rows_of


class Reading(NamedTuple):
    """It is far smaller than the documents' features, so it can wait for the members at any size of input.

    Attributes:
        cases: [boundaries, levels, 2, RUN]: the CRF's scores, if the document is of that level.
        similarity: [boundaries, RUN, SIMILARITIES]: of the line after a boundary and each line before it.
        paired: [boundaries, RUN]: whether the document has that earlier line.
        counts: [documents, levels, COUNTS]: the CRF's scores of the number of changes.
        level_shares: [documents, levels]: how likely each level is.
        lengths: [documents]: how many boundaries each has.
    """

    cases: torch.Tensor
    similarity: torch.Tensor
    paired: torch.Tensor
    counts: torch.Tensor
    level_shares: torch.Tensor
    lengths: torch.Tensor

    def of(self, documents: torch.Tensor) -> "Reading":
        """The part about the documents at these places."""
        rows = rows_of(self.lengths, documents)
        by_boundary = self.cases[rows], self.similarity[rows], self.paired[rows]
        return Reading(*by_boundary, self.counts[documents], self.level_shares[documents], self.lengths[documents])


def joined(readings: Sequence[Reading]) -> Reading:
    return Reading(*map(torch.cat, zip(*readings, strict=True)))
