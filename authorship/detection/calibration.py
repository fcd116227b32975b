"""What a model's scores mean where a text may have one author, which no document of PAN has."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from authorship.passages.detector import tail_probability
from authorship.reading.language import languages_of
from evaluator.metrics import Floats
from evaluator.pan.corpus import Document, runs
from evaluator.pan.held_out import unseen
from evaluator.pan.probabilities import THRESHOLD
from evaluator.pan.splits import Split
from spanscore.errors import SpanscoreError
from spanscore.io.files import read_json, write_json
from spanscore.store.manifest import Manifest
from spanscore.store.seen import Seen
from spanscore.training.stages import Stage, Training

CALIBRATION = "calibration.json"
# The probability of a change at each boundary of some documents.
Scorer = Callable[[Sequence[Sequence[str]]], Floats]
# A segment is compared with so many before it, by so many of their lines.
_LOOK_BACK, _SAMPLES = 8, 2
_KEPT_SCORES, _LINKING_DOCUMENTS = 1000, 300
# The share of the changes called in one text that may be false, once it is known to have some.
_FALSE_DISCOVERIES = 0.3


def each(score: Scorer, documents: Sequence[Sequence[str]]) -> list[Floats]:
    stream = iter(score(documents))
    return [np.array(list(islice(stream, max(len(document) - 1, 0)))) for document in documents]


def distances(score: Scorer, documents: Sequence[Sequence[Sequence[str]]]) -> list[dict[tuple[int, int], float]]:
    """For each document's segments that are not neighbours, the probability that their authors differ."""
    pairs = {
        (number, i, j): list(dict.fromkeys((d[i][-1 - k % len(d[i])], d[j][k % len(d[j])]) for k in range(_SAMPLES)))
        for number, d in enumerate(documents)
        for j in range(len(d))
        for i in range(max(0, j - _LOOK_BACK), j - 1)
    }
    stream = iter(score([pair for samples in pairs.values() for pair in samples]))
    found: list[dict[tuple[int, int], float]] = [{} for _ in documents]
    for (number, i, j), samples in pairs.items():
        found[number][i, j] = float(np.mean(list(islice(stream, len(samples)))))
    return found


def linked(segments: int, apart: dict[tuple[int, int], float], threshold: float) -> list[int]:
    """Each segment's author, from 1: the nearest earlier one within `threshold`, but never the last one."""
    authors = list[int]()
    highest = 0
    for j in range(segments):
        earlier = range(max(0, j - _LOOK_BACK), j - 1)
        near = [(apart[i, j], authors[i]) for i in earlier if authors[i] != authors[-1]]
        authors.append(min(near)[1] if near and min(near)[0] < threshold else highest + 1)
        highest = max(highest, authors[-1])
    return authors


@dataclass(frozen=True)
class Calibration:
    """`one_author` has the sorted scores of boundaries within one author's text. `link` is the threshold of `linked`.

    `stacked` says that the scores are the stacker's, not the members'. `languages` are those of the training data.
    """

    one_author: list[float]
    false_alarms: float
    link: float
    stacked: bool = False
    languages: list[str] | None = None

    @classmethod
    def fit(
        cls, held_out: Sequence[Document], training: Sequence[Document], score: Scorer, false_alarms: float
    ) -> "Calibration":
        # A moderator's notice is one author's too, but the model knows it by heart.
        known = Counter(text for document in (*training, *held_out) for text in document.paragraphs)
        cut_out = [run for document in held_out for run in runs(document.paragraphs, document.changes) if len(run) > 1]
        if not (fresh := [run for run in cut_out if max(known[text] for text in run) < 3]):
            raise SpanscoreError("No held-out document has two paragraphs of one author. Use --set calibrate=false.")
        scores = score(fresh)
        kept = np.quantile(scores, np.linspace(0, 1, min(len(scores), _KEPT_SCORES))).round(6).tolist()
        partial = cls(kept, false_alarms, THRESHOLD)

        counted = [document for document in held_out if document.authors]
        counted = counted[:: max(1, len(counted) // _LINKING_DOCUMENTS)]
        found = each(score, [document.paragraphs for document in counted])
        segments = [
            runs(d.paragraphs, changes_from(of_document, partial.p_values(of_document), false_alarms))
            for d, of_document in zip(counted, found, strict=True)
        ]
        cases = list(zip(counted, segments, distances(score, segments), strict=True))

        def error(threshold: float) -> int:
            return sum(abs(max(linked(len(parts), apart, threshold)) - (d.authors or 0)) for d, parts, apart in cases)

        return cls(
            kept, false_alarms, min(sorted((n / 20 for n in range(1, 20)), key=lambda c: abs(c - THRESHOLD)), key=error)
        )

    @classmethod
    def read(cls, folder: Path, manifest: Manifest, name: str) -> "Calibration":
        """The file `name` of the model `folder`."""
        manifest.require_intact(folder, [name])
        return cls(**read_json(folder / name))

    def p_values(self, scores: Floats) -> Floats:
        """How often a boundary within one author's text scores as high as each of `scores`."""
        return tail_probability(_logits(np.array(self.one_author)), _logits(scores))


def _logits(probabilities: Floats) -> Floats:
    clipped = probabilities.astype(float).clip(1e-9, 1 - 1e-9)
    return np.asarray(np.log(clipped / (1 - clipped)))


def simes(p: Floats) -> Floats:
    """The sorted p-values, each adjusted for its rank. The least is the p-value of Simes's test of them all."""
    return np.sort(p) * len(p) / np.arange(1, len(p) + 1)


def changes_from(scores: Floats, p: Floats, false_alarms: float) -> list[int]:
    """None, unless Simes's test rejects one author; then those that Benjamini and Hochberg's rule keeps."""
    adjusted = simes(p)
    if not len(p) or adjusted.min() > false_alarms:
        return [0] * len(p)
    sure, likely = (
        np.sort(p)[adjusted <= rate].max() for rate in (false_alarms, max(false_alarms, _FALSE_DISCOVERIES))
    )
    return [int(value) for value in (p <= sure) | ((p <= likely) & (scores > THRESHOLD))]


class CalibrationStage(Stage):
    """Adds a calibration to a model of encoders.

    Args:
        training: The model's training.
        judge: Gives the finished model's scorer of lone pairs, and what its members have seen.
    """

    name = "calibration"

    def __init__(self, training: Training[Any, Split], judge: Callable[[], tuple[Scorer, Seen]]) -> None:
        self.training = training
        self.judge = judge

    def run(self) -> None:
        workspace = self.training.workspace
        split = self.training.data
        score, seen = self.judge()
        # The model knows seen documents by heart, and so would seem to raise fewer false alarms than it does.
        held_out = unseen(split.all_held_out, seen) or split.all_held_out
        calibration = Calibration.fit(held_out, split.all_training, score, self.training.recipe.false_alarms)
        languages = languages_of([document.paragraphs for document in split.all_training])
        with workspace.editing(completes=self.name) as manifest:
            described = replace(calibration, stacked=manifest.stacker is not None, languages=languages)
            write_json(workspace.folder / CALIBRATION, asdict(described))
            manifest.calibration = CALIBRATION
            manifest.list_files(workspace.folder, CALIBRATION)
