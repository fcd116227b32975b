"""Knowledge distillation (Hinton et al., 2015): a teacher's soft labels for a student's rows."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from evaluator.patents.phrases import Key, Row
from spanscore.io.files import content_hash
from spanscore.seeding import derive
from spanscore.training.jobs import RunOptions
from spanscore.training.teacher import TeacherScores
from uspppm.model import Model
from uspppm.recipe import Recipe

# A target with at least this score has about the same neighbours as its anchor.
_CLOSE = 0.5


def rearranged(rows: Sequence[Row], seed: int) -> list[Key]:
    """Each group with one of its close targets as the anchor, and the anchor as a target."""
    groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        groups[row.key.anchor, row.key.context].append(row)
    keys = []
    for (anchor, context), group in groups.items():
        if close := [row.key.target for row in group if (row.score or 0) >= _CLOSE]:
            new = close[derive(seed, anchor, context) % len(close)]
            keys += [Key(new, anchor if row.key.target == new else row.key.target, context) for row in group]
    return keys


class Teacher:
    """A model that gives soft labels.

    Args:
        model: The teacher.
        unlabelled: Further rows for it to label.
        output: The student's folder, in which its scores are kept.
        options: The student's run, whose time limit it keeps.

    Attributes:
        hashes: What the student's manifest records of it.
        seen: What it has trained on, which its labels pass on to the student.
    """

    def __init__(self, model: Model, unlabelled: Sequence[Key], output: Path, options: RunOptions) -> None:
        self.model, self.unlabelled, self.seen = model, sorted(unlabelled), model.seen()
        self.hashes = {"teacher": model.manifest.fingerprint()}
        if unlabelled:
            self.hashes["unlabelled"] = content_hash(self.unlabelled)
        self._scores = TeacherScores(output, self.hashes["teacher"], options)

    def _score(self, groups: list[list[Key]]) -> list[list[float]]:
        keys = [key for group in groups for key in group]
        stream = iter(self.model.load().score_keys(keys, warn=False).tolist())
        return [list(islice(stream, len(group))) for group in groups]

    def _of(self, keys: Sequence[Key]) -> list[float]:
        # V3 scores a target beside its anchor's other targets, so they stay together.
        groups: dict[str, list[Key]] = defaultdict(list)
        for key in keys:
            groups[key.anchor].append(key)
        scores = dict(zip(groups, map(iter, self._scores.of(list(groups.values()), self._score)), strict=True))
        return [next(scores[key.anchor]) for key in keys]

    def soft_labels(
        self, rows: Sequence[Row], unlabelled: Sequence[Key], recipe: Recipe, epoch: int
    ) -> tuple[list[Key], list[float]]:
        """The rows and labels of one epoch of the student's `recipe`.

        It has `rows`, with their labels moved towards the teacher's scores, and then, with the teacher's scores alone,
        one rearranged copy of them and the `unlabelled` rows.
        """
        own, truth = [row.key for row in rows], [row.score or 0 for row in rows]
        labels = [y + recipe.teacher_weight * (p - y) for y, p in zip(truth, self._of(own), strict=True)]
        copy = []
        if recipe.teacher_copies:
            copy = rearranged(rows, derive(recipe.seed, "copy", epoch % recipe.teacher_copies))
        return [*own, *copy, *unlabelled], labels + self._of(copy) + self._of(unlabelled)
