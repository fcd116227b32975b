"""Truth and predictions lined up item by item, in one form for both tasks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evaluator import metrics
from evaluator.metrics import Floats

UNNAMED_LEVEL = "all"


@dataclass(frozen=True)
class Measure:
    """A score that is a function of sums of per-item statistics, so that resampling only has to add them up.

    Attributes:
        item: What is scored, as "pair".
        unit: What is resampled whole, as "document".
        rows: Gives each item's statistics, from the truth and the predictions.
        from_sums: Gives the score, from the sums of those.
        is_informative: Whether such sums say anything of the score that more data would give.
        lowest: The lowest score that there is.
    """

    name: str
    item: str
    unit: str
    rows: Callable[[ArrayLike, ArrayLike], Floats]
    from_sums: Callable[[Floats], Floats]
    is_informative: Callable[[Floats], NDArray[np.bool_]]
    lowest: float

    def of(self, truth: Floats, predicted: Floats) -> float | None:
        return metrics.defined(self.from_sums(self.rows(truth, predicted).sum(axis=0))) if len(truth) else None


MACRO_F1 = Measure(
    "Macro-F1", "pair", "document", metrics.confusion_rows, metrics.f1_from_sums, metrics.has_both_labels, 0.0
)
PEARSON = Measure("Pearson r", "row", "anchor", metrics.moment_rows, metrics.r_from_sums, metrics.both_vary, -1.0)


@dataclass(frozen=True)
class ScoredItems:
    """The items of one PAN level, or all patent rows. Each task's subclass says what they are.

    Attributes:
        units: The number of each item's document or anchor, from 0.
        predictions: Those of each run, which is a system or one of its seeds.
        total: How many items the truth has, scored or not.
    """

    name: str
    truth: Floats
    units: NDArray[np.intp]
    predictions: list[Floats]
    baselines: dict[str, Floats]
    total: int

    def is_bounded(self, run: int) -> bool:
        """Whether all of a run's predictions lie from 0 to 1."""
        return bool(((self.predictions[run] >= 0) & (self.predictions[run] <= 1)).all())
