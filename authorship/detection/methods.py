"""The two ways in which a model looks for changes in a text that may have one author."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from authorship.detection.calibration import Calibration, Scorer, changes_from, distances, each, linked, simes
from authorship.passages.detector import Detector
from authorship.passages.segmenting import Findings, find_in_each
from evaluator.pan.corpus import runs
from evaluator.pan.probabilities import THRESHOLD

# Texts of two lines or more.
Lines = Sequence[Sequence[str]]


@dataclass
class Method(ABC):
    """A model, as `detect` uses it.

    Attributes:
        model: Its name.
        languages: Those that it has learnt, or None if it does not record them.
        false_alarms: The share of one author's texts in which it may find a change, or None if it cannot keep to one.
    """

    model: str
    languages: Sequence[str] | None
    false_alarms: float | None

    @abstractmethod
    def find(self, documents: Lines) -> list[Findings]: ...

    def missed_share(self, words: int) -> float | None:
        """How often it misses a change in a text of so many words, or None if that was not measured."""
        return None


@dataclass
class Passages(Method):
    """Compares all the text on either side of each place."""

    false_alarms: float
    detector: Detector

    def find(self, documents: Lines) -> list[Findings]:
        return find_in_each(self.detector, documents, self.false_alarms)

    def missed_share(self, words: int) -> float | None:
        return self.detector.missed_share(words, self.false_alarms)


class Judge(NamedTuple):
    """One encoder model of a blend, or the only one."""

    weight: float
    score: Scorer
    calibration: Calibration | None


@dataclass
class Neighbours(Method):
    """Has encoder models score each line with the next. Either all of the `judges` have a calibration, or none has."""

    judges: Sequence[Judge]

    def find(self, documents: Lines) -> list[Findings]:
        mean = partial(np.average, axis=0, weights=[judge.weight for judge in self.judges])
        calibrations = [judge.calibration for judge in self.judges if judge.calibration]
        found, segments = [], []
        by_document = zip(*(each(judge.score, documents) for judge in self.judges), strict=True)
        for lines, by_judge in zip(documents, by_document, strict=True):
            scores = mean(by_judge)
            of_text = None
            of_places = None
            changes = [int(value > THRESHOLD) for value in scores]
            if self.false_alarms is not None:
                p = mean(
                    [calibration.p_values(values) for calibration, values in zip(calibrations, by_judge, strict=True)]
                )
                changes = changes_from(scores, p, self.false_alarms)
                of_text = float(simes(p).min())
                of_places = np.minimum(p * len(p), 1)
            found.append(Findings(of_text, scores, of_places, np.flatnonzero(changes).tolist(), []))
            segments.append(runs(lines, changes))
        link = mean([calibration.link for calibration in calibrations]) if calibrations else THRESHOLD
        apart = distances(lambda pairs: mean([judge.score(pairs) for judge in self.judges]), segments)
        return [
            findings._replace(authors=linked(len(findings.changes) + 1, far, link))
            for findings, far in zip(found, apart, strict=True)
        ]
