"""A teacher's labels for a student's rows."""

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

# A target this close to its anchor has about the same neighbours.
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


class Lessons:
    def __init__(self, teacher: Model, unlabelled: Sequence[Key], output: Path, options: RunOptions) -> None:
        self.teacher, self.unlabelled = teacher, sorted(unlabelled)
        self.hashes = {"teacher": teacher.manifest.fingerprint()}
        self.hashes |= {"unlabelled": content_hash(self.unlabelled)} if unlabelled else {}
        self._scores = TeacherScores(output, self.hashes["teacher"], options)

    def _score(self, groups: list[list[Key]]) -> list[list[float]]:
        stream = iter(self.teacher.load().score_keys([key for group in groups for key in group]).tolist())
        return [list(islice(stream, len(group))) for group in groups]

    def _of(self, keys: Sequence[Key]) -> list[float]:
        # V3 scores a target beside its anchor's other targets, so they stay together.
        groups: dict[str, list[Key]] = defaultdict(list)
        for key in keys:
            groups[key.anchor].append(key)
        scores = dict(zip(groups, map(iter, self._scores.of(list(groups.values()), self._score)), strict=True))
        return [next(scores[key.anchor]) for key in keys]

    def of(self, rows: Sequence[Row], recipe: Recipe, epoch: int) -> tuple[list[Key], list[float]]:
        """An epoch: `rows` with softened labels, one rearranged copy of them, and the unlabelled ones."""
        own, truth = [row.key for row in rows], [row.score or 0 for row in rows]
        labels = [y + recipe.teacher_weight * (p - y) for y, p in zip(truth, self._of(own), strict=True)]
        copies = recipe.teacher_copies
        copy = rearranged(rows, derive(recipe.seed, "copy", epoch % copies)) if copies else []
        return [*own, *copy, *self.unlabelled], labels + self._of(copy) + self._of(self.unlabelled)
