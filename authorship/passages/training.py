"""Training a passage detector into a model folder, and scoring it on held-out documents."""

import logging
import time
from collections.abc import Sequence
from typing import Any

from evaluator.pan.corpus import Document
from evaluator.pan.probabilities import THRESHOLD
from authorship.detection.language import languages_of
from pan24.jobs import Split, held_out_scores, mean_f1, seen_in_training, units_of, unseen
from authorship.passages.detector import Detector
from authorship.passages.rates import rates_by_genre
from authorship.passages.segmenting import find_changes
from authorship.passages.storage import save_detector
from pan24.recipe import Recipe
from spanscore.io.progress import Progress
from spanscore.store.manifest import DetectorRecord
from spanscore.store.seen import HELD_OUT, TRAINED_ON, Seen
from spanscore.training.workspace import Workspace

log = logging.getLogger(__name__)

NAME = "detector"


def detector_scores(detector: Detector, held_out: Sequence[Document], seen: Seen, recipe: Recipe) -> dict[str, Any]:
    """What a manifest records of a detector on those of the `held_out` documents that are not in `seen`."""
    scored, findings = unseen(held_out, seen), []
    with Progress("Scoring", len(scored)) as progress:
        for document in scored:
            findings.append(find_changes(detector, detector.vocabulary.count(document.paragraphs), recipe.false_alarms))
            progress.advance()
    score = mean_f1(scored, [p > THRESHOLD for found in findings for p in found.probabilities]) if scored else None
    on = "the validation split" if recipe.held_out == "validation" else "held-out training documents"
    scores = held_out_scores(score, held_out, seen, on, chose_the_epoch=False)
    return scores | {"by_genre": rates_by_genre(scored, findings)}


def train_detector(workspace: Workspace, recipe: Recipe, split: Split) -> None:
    """Train the folder's detector, unless it has one. That takes minutes on a CPU, so there is no checkpoint."""
    import torch

    from authorship.passages.cases import Corpus
    from authorship.passages.fitting import fit_detector
    from spanscore.hardware.cores import within_quota
    from spanscore.hardware.devices import origin

    workspace.require_compatible(recipe, split.hashes, {})
    with workspace.lock(NAME), torch.random.fork_rng([]), within_quota():
        if workspace.has(NAME):
            log.info("%s: already trained.", NAME)
            return
        started, training = time.monotonic(), [document for own in split.training.values() for document in own]
        lines = [document.paragraphs for document in training]
        detector = fit_detector(Corpus(training, recipe.seed), recipe, languages_of(lines))
        took = {"seconds": round(time.monotonic() - started), **origin(torch.device("cpu"), 1)}

        seen = seen_in_training(lines, split.all_held_out)
        scores = detector_scores(detector, split.all_held_out, seen, recipe)
        workspace.claim(recipe, split.hashes, {}, [])
        staged = workspace.stage(NAME)
        save_detector(detector, staged)
        seen.write(staged / TRAINED_ON)
        Seen.of(units_of(split.all_held_out)).write(staged / HELD_OUT)
        workspace.add(DetectorRecord(name=NAME, scores=scores, training=took), staged)
