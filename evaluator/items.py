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
    """A score that is a function of sums of per-item rows."""

    name: str
    item: str
    unit: str
    rows: Callable[[ArrayLike, ArrayLike], Floats]
    from_sums: Callable[[Floats], Floats]
    # Whether such sums say anything of the score that more data would give.
    telling: Callable[[Floats], NDArray[np.bool_]]

    def of(self, truth: Floats, predicted: Floats) -> float | None:
        return metrics.defined(self.from_sums(self.rows(truth, predicted).sum(axis=0))) if len(truth) else None


MACRO_F1 = Measure(
    "Macro-F1", "pair", "document", metrics.confusion_rows, metrics.f1_from_sums, metrics.has_both_labels
)
PEARSON = Measure("Pearson r", "row", "anchor", metrics.moment_rows, metrics.r_from_sums, metrics.both_vary)


@dataclass(frozen=True)
class Sheet:
    """One level, or all patent rows. `units` numbers each item's document or anchor from 0.

    `total` counts the truth's items, scored or not. Each task's subclass says what the items are.
    """

    name: str
    truth: Floats
    units: NDArray[np.intp]
    systems: list[Floats]
    baselines: dict[str, Floats]
    total: int

    def is_bounded(self, system: int) -> bool:
        return bool(((self.systems[system] >= 0) & (self.systems[system] <= 1)).all())
