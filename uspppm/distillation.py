"""A teacher's soft labels for a student's rows."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from evaluator.patents.phrases import Key, Row
from spanscore.seeding import derive
from spanscore.training.teacher import Teacher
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


def _teachers_scores(teacher: Teacher[Model], keys: Sequence[Key]) -> list[float]:
    def score(groups: list[list[Key]]) -> list[list[float]]:
        stream = iter(teacher.model.load().score_keys([key for group in groups for key in group]).tolist())
        return [list(islice(stream, len(group))) for group in groups]

    # V3 scores a target beside its anchor's other targets, so they stay together.
    groups: dict[str, list[Key]] = defaultdict(list)
    for key in keys:
        groups[key.anchor].append(key)
    scores = dict(zip(groups, map(iter, teacher.scores.of(list(groups.values()), score)), strict=True))
    return [next(scores[key.anchor]) for key in keys]


def soft_labels(
    teacher: Teacher[Model], rows: Sequence[Row], unlabelled: Sequence[Key], recipe: Recipe, epoch: int
) -> tuple[list[Key], list[float]]:
    """The rows and labels of one epoch of the student's `recipe`.

    It has `rows`, with their labels moved towards the teacher's scores, and then, with the teacher's scores alone,
    one rearranged copy of them and the `unlabelled` rows.
    """
    keys, truth = [row.key for row in rows], [row.score or 0 for row in rows]
    labels = [y + recipe.teacher_weight * (p - y) for y, p in zip(truth, _teachers_scores(teacher, keys), strict=True)]
    copy = []
    if recipe.teacher_copies:
        copy = rearranged(rows, derive(recipe.seed, "copy", epoch % recipe.teacher_copies))
    return [*keys, *copy, *unlabelled], labels + _teachers_scores(teacher, copy) + _teachers_scores(teacher, unlabelled)
