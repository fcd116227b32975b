"""A detector's model folder, opened."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from authorship.detecting import Finder
from authorship.detection.methods import Method, Passages
from authorship.passages.detector import Detector
from authorship.passages.recipe import DetectorRecipe
from authorship.passages.storage import load_detector
from evaluator.pan.layout import LEVELS
from evaluator.pan.probabilities import THRESHOLD
from evaluator.pan.scoring import Answers, Documents, DocumentScorer, Levels
from spanscore.errors import SpanscoreError
from spanscore.inference.runtime import Runtime
from spanscore.store.catalogue import shipped_twin
from spanscore.systems.opened import OpenModel

# The shipped model that `detect` uses unless it is told otherwise.
DEFAULT = "prose"


class DetectorModel(OpenModel[DetectorRecipe], DocumentScorer, Finder):
    """A model that compares whole passages, and so can say that a text has only one author."""

    shipped = Path(__file__).parent / "models"
    recipe_type = DetectorRecipe

    @classmethod
    def default(cls, runtime: Runtime) -> Self:
        if not (cls.shipped / DEFAULT).is_dir():
            raise SpanscoreError("This installation is a submission's, and lacks the models of `detect`. Give -m.")
        return cls(cls.shipped / DEFAULT, runtime)

    @cached_property
    def detector(self) -> Detector:
        assert self.manifest.detector
        return load_detector(self.folder, self.manifest, self.manifest.detector, self.runtime)

    def load(self) -> Self:
        _ = self.detector
        return self

    @property
    def unit(self) -> str:
        """What a line of its input is: a `paragraph` or a `sentence`."""
        return self.recipe.unit

    @property
    def levels(self) -> list[str]:
        """The levels that it was trained on."""
        return [level for level in LEVELS if f"{level}/train" in self.manifest.data]

    @property
    def thresholds(self) -> dict[str | None, float]:
        return dict.fromkeys(self.levels or (None,), THRESHOLD)

    def method(self, unit: str, false_alarms: float | None) -> Method:
        self.warn_of_another_unit(unit, str(self.folder))
        name = shipped_twin(self.manifest, self.shipped) or str(self.folder)
        return Passages(name, self.detector.languages, false_alarms or self.recipe.false_alarms, self.detector)

    def _answer(self, documents: Documents, levels: Levels, names: Sequence[str], *, stacker: bool) -> Answers:
        findings = self.method(self.unit, None).find(documents)
        return Answers(np.concatenate([found.probabilities for found in findings]), np.full(len(documents), THRESHOLD))
