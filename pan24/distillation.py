"""Knowledge distillation (Hinton et al., 2015): a teacher's soft labels for a student's documents."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from evaluator.pan.corpus import Document, runs
from pan24.layouts.base import Labelled
from pan24.model import Model
from pan24.recipe import Recipe
from spanscore.io.files import content_hash
from spanscore.seeding import derive, shuffled
from spanscore.store.seen import seen_by
from spanscore.training.jobs import RunOptions
from spanscore.training.teacher import TeacherScores

# A document's level, if it is known, and its paragraphs.
Unlabelled = tuple[str | None, list[str]]


def rearranged(document: Document, seed: int) -> list[str]:
    """The authors' runs in another order, each shuffled: new neighbours, and about as many changes."""
    mixed = [shuffled(run, seed, number) for number, run in enumerate(runs(document.paragraphs, document.changes))]
    return [text for run in shuffled(mixed, seed) for text in run]


class Teacher:
    """A model whose members give soft labels. Its stacker is not used, since it has fitted the true labels too closely.

    Args:
        model: The teacher.
        unlabelled: Further documents for it to label.
        output: The student's folder, in which its scores are kept.
        options: The student's run, whose time limit it keeps.

    Attributes:
        hashes: What the student's manifest records of it.
        seen: What its members have trained on, which its labels pass on to the student.
    """

    def __init__(self, model: Model, unlabelled: Sequence[Unlabelled], output: Path, options: RunOptions) -> None:
        self.model, self.unlabelled = model, unlabelled
        self.hashes = {"teacher": model.manifest.fingerprint()}
        if unlabelled:
            self.hashes["unlabelled"] = content_hash(unlabelled)
        self.seen = seen_by(model.folder, model.manifest, model.manifest.all_members)
        self._scores = TeacherScores(output, self.hashes["teacher"], options)

    def _score(self, documents: list[Unlabelled]) -> list[list[float]]:
        levels, texts = [level for level, _ in documents], [lines for _, lines in documents]
        models = self.model.load().manifest.models
        scores = [self.model.member_scores(model.members, texts, levels, warn=False) for model in models]
        weights = [[model.weight_on(level) for level, lines in documents for _ in lines[1:]] for model in models]
        stream = iter(np.average(scores, axis=0, weights=weights).tolist())
        return [list(islice(stream, len(lines[1:]))) for lines in texts]

    def soft_labels(
        self, documents: Sequence[Document], unlabelled: Sequence[Unlabelled], recipe: Recipe, epoch: int
    ) -> list[Labelled]:
        """One epoch of the student's `recipe`.

        It has `documents`, with their labels moved towards the teacher's scores, and then, with the teacher's scores
        alone, the `unlabelled` documents and one rearranged copy of `documents`.
        """
        extra = list(unlabelled)
        if recipe.teacher_copies:
            seed = derive(recipe.seed, "copy", epoch % recipe.teacher_copies)
            extra += [(d.level, rearranged(d, derive(seed, d.problem))) for d in documents]
        own = [(document.level, list(document.paragraphs)) for document in documents]
        scores, share = self._scores.of(own + extra, self._score), recipe.teacher_weight
        softened = [
            Labelled(d.paragraphs, [y + share * (p - y) for y, p in zip(d.changes, found, strict=True)])
            for d, found in zip(documents, scores[: len(own)], strict=True)
        ]
        return softened + [Labelled(texts, found) for (_, texts), found in zip(extra, scores[len(own) :], strict=True)]
