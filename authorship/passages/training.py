"""Training a detector into a model folder, and scoring it on held-out documents."""

import time
from typing import Any

from authorship.passages.cases import first_of_each, group_of
from authorship.passages.detector import Detector
from authorship.passages.rates import rates_by_genre
from authorship.passages.recipe import DetectorRecipe
from authorship.passages.segmenting import find_in_each
from authorship.passages.storage import save_detector
from authorship.reading.language import languages_of
from evaluator.pan.held_out import held_out_scores, mean_f1, seen_in_training, units_of, unseen
from evaluator.pan.probabilities import THRESHOLD
from evaluator.pan.splits import Split
from spanscore.errors import UsageError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import content_hash
from spanscore.store import hub
from spanscore.store.manifest import DetectorRecord
from spanscore.store.seen import HELD_OUT, TRAINED_ON, Seen
from spanscore.training.stages import Stage, Training
from spanscore.training.workspace import Workspace

# A language model is slow, so it reads one held-out document for every so many that it read in training.
_READ_TO_SCORED = 3


def detector_scores(detector: Detector, split: Split, seen: Seen, recipe: DetectorRecipe) -> dict[str, Any]:
    """What a manifest records of a detector, on those of the held-out documents that are not in `seen`."""
    scored = unseen(split.all_held_out, seen)
    if detector.language_model:
        count = max(recipe.read_documents // _READ_TO_SCORED, 1)
        scored = [scored[place] for place in first_of_each([group_of(document) for document in scored], count)]
    findings = find_in_each(detector, [document.paragraphs for document in scored], recipe.false_alarms)
    score = mean_f1(scored, [p > THRESHOLD for found in findings for p in found.probabilities]) if scored else None
    on = "the validation split" if recipe.held_out == "validation" else "held-out training documents"
    scores = held_out_scores(score, split.all_held_out, seen, on, chose_the_epoch=False)
    return scores | {"by_genre": rates_by_genre(scored, findings, pooled=bool(detector.language_model))}


class DetectorStage(Stage):
    """The only stage of a detector's training. It needs no checkpoint, since a language model's readings are kept."""

    name = "detector"

    def __init__(self, training: Training[DetectorRecipe, Split]) -> None:
        self.training = training
        options = training.options
        flags = {"from": options.start_from, "reuse": options.reuse, "hours": options.hours, "track": options.track}
        if given := [flag for flag, value in flags.items() if value]:
            raise UsageError(f"--{given[0]} is for encoders. A passage detector trains from nothing, in one go.")
        training.workspace.require_compatible(training.recipe, training.hashes, {})

    def is_due(self, workspace: Workspace) -> bool:
        return not workspace.finished(self.name)

    def run(self) -> None:
        import torch

        from authorship.passages.fitting import fit_detector
        from authorship.passages.language_model import LanguageModel
        from spanscore.hardware.cores import within_quota
        from spanscore.hardware.devices import origin
        from spanscore.training.pretrained import base_in

        workspace, recipe, split = self.training.workspace, self.training.recipe, self.training.data
        runtime = Runtime(self.training.options.device)
        with workspace.lock(self.name), torch.random.fork_rng([]), within_quota():
            started = time.monotonic()
            languages = languages_of([document.paragraphs for document in split.all_training])
            weights, base, model = None, None, None
            if recipe.language_model:
                weights = hub.locate(recipe.language_model, recipe.language_model_revision)
                base = base_in(weights, recipe.language_model)
                model = LanguageModel(weights, runtime)
                readings = f"readings-{content_hash(base.hashes.values())[:12]}.sqlite"
                model.keep_readings_in(workspace.work(self.name) / readings)
            detector = fit_detector(split.all_training, recipe, languages, model)
            took = {"seconds": round(time.monotonic() - started), "code": self.training.code.digest}
            seen = seen_in_training(split.all_training, split.all_held_out)
            scores = detector_scores(detector, split, seen, recipe)

            # Only now, so that data on which no detector can be trained does not take the folder.
            workspace.claim(recipe, self.training.hashes, {}, [self.name])
            staged = workspace.stage(self.name)
            save_detector(detector, staged)
            seen.write(staged / TRAINED_ON)
            Seen.of(units_of(split.all_held_out)).write(staged / HELD_OUT)
            took |= origin(model.model.device if model else torch.device("cpu"), 1)
            record = DetectorRecord(name=self.name, scores=scores, training=took, base=base)
            workspace.add(record, staged, weights)
