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
    calibrate_across_genres: bool = False
    language_model: str = ""
    language_model_revision: str = ""
    read_documents: Count = 60
    read_known_cases: Count = 40

    def idle_keys(self) -> set[str]:
        return super().idle_keys() | (set() if self.language_model else {"read_documents", "read_known_cases"})
