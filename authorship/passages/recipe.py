"""The recipe of a detector."""

from pathlib import Path
from typing import Literal

from evaluator.pan.splits import DocumentKeys
from spanscore.settings import Amount, Count, Natural


class DetectorRecipe(DocumentKeys):
    built_in = Path(__file__).parents[1] / "recipes"

    method: Literal["passages"] = "passages"
    detector_width: Count = 48
    detector_epochs: Count = 6
    detector_weight_decay: Amount = 0.1
    detector_habit_decay: Amount = 1.0
    detector_shift: Amount = 0.7
    detector_known_cases: Natural = 2000
