"""A detector's side of `spanscore.task`, through which it is trained, audited and listed as any model is."""

from collections.abc import Iterator, Sequence
from typing import Any

from authorship.model import DetectorModel
from authorship.passages.storage import PROBE_TOLERANCE
from authorship.passages.training import DetectorStage, detector_scores
from evaluator.pan.splits import Split
from evaluator.pan.task import DocumentTask
from spanscore.store.audit import NEEDS_DATA, Check, compare
from spanscore.store.seen import trained_on
from spanscore.task import Audited
from spanscore.training.jobs import Job
from spanscore.training.stages import Stage, Training

# A rate counts some hundred documents, of which rounding may flip one or two.
_RATE_TOLERANCE = 0.02
# A language model reads fewer documents, and its scores depend on the processor's precision.
_READ_TOLERANCE = 0.05
_READ_F1_TOLERANCE = 0.01


class DetectorTask(DocumentTask[DetectorModel]):
    model_type = DetectorModel
    training_code = ("authorship/passages",)

    def jobs(self, data: Split, recipe: Any, teacher: Any) -> Sequence[Job[Any]]:
        return []

    def stages(self, training: Training[Any, Split]) -> Sequence[Stage]:
        return [DetectorStage(training)]

    def model_checks(self, audited: Audited[DetectorModel, Split]) -> Iterator[Check]:
        model = audited.model.load()
        record = audited.model.manifest.detector
        assert record
        yield Check(f"{record.name}: probes", "within tolerance", f"scores within {PROBE_TOLERANCE}")
        if audited.data is None:
            yield Check(f"{record.name}: score", "not checked", NEEDS_DATA)
            return
        seen = trained_on(model.folder, model.manifest, record)
        summary = model.manifest.scores[record.name]
        found = detector_scores(model.detector, audited.data, seen, model.recipe)
        slack = [_READ_F1_TOLERANCE] if record.base else []
        yield compare(f"{record.name}: score", record.scores["macro_f1"], found["macro_f1"], *slack)
        yield compare(f"{record.name}: score in the summary", summary["macro_f1"], found["macro_f1"], *slack)
        tolerance = _READ_TOLERANCE if record.base else _RATE_TOLERANCE
        for genre, rates in summary["by_genre"].items():
            for name, rate in rates.items():
                yield compare(f"{record.name}: {genre}, {name}", rate, found["by_genre"][genre][name], tolerance)
