"""A teacher's labels for a student's rows."""

from collections import defaultdict
from collections.abc import Sequence

from evaluator.patents.phrases import Key, Row
from spanscore.io.files import content_hash
from spanscore.seeding import derive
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
    def __init__(self, teacher: Model, unlabelled: Sequence[Key]) -> None:
        self.teacher, self.unlabelled = teacher, sorted(unlabelled)
        self.hashes = {"teacher": teacher.manifest.fingerprint()}
        self.hashes |= {"unlabelled": content_hash(self.unlabelled)} if unlabelled else {}
        self._scores: dict[tuple[Key, ...], list[float]] = {}

    def _of(self, keys: Sequence[Key]) -> list[float]:
        if keys and tuple(keys) not in self._scores:
            self._scores[tuple(keys)] = self.teacher.load().score_keys(keys).tolist()
        return self._scores.get(tuple(keys), [])

    def of(self, rows: Sequence[Row], recipe: Recipe, epoch: int) -> tuple[list[Key], list[float]]:
        """An epoch: `rows` with softened labels, one rearranged copy of them, and the unlabelled ones."""
        own, truth = [row.key for row in rows], [row.score or 0 for row in rows]
        labels = [y + recipe.teacher_weight * (p - y) for y, p in zip(truth, self._of(own), strict=True)]
        copies = recipe.teacher_copies
        copy = rearranged(rows, derive(recipe.seed, "copy", epoch % copies)) if copies else []
        return [*own, *copy, *self.unlabelled], labels + self._of(copy) + self._of(self.unlabelled)
