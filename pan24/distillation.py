"""A teacher's soft labels for a student's documents."""

from collections.abc import Sequence

from evaluator.pan.corpus import Document, runs
from evaluator.pan.task import Unlabelled
from pan24.layouts.base import Labelled
from pan24.model import Model
from pan24.recipe import Recipe
from spanscore.seeding import derive, shuffled
from spanscore.training.teacher import Teacher


def rearranged(document: Document, seed: int) -> list[str]:
    """The authors' runs in another order, each shuffled: new neighbours, and about as many changes."""
    mixed = [shuffled(run, seed, number) for number, run in enumerate(runs(document.paragraphs, document.changes))]
    return [text for run in shuffled(mixed, seed) for text in run]


def _teachers_scores(model: Model, documents: list[Unlabelled]) -> list[list[float]]:
    levels, texts = [level for level, _ in documents], [lines for _, lines in documents]
    return [prediction.probabilities for prediction in model.predictions(texts, levels, stacker=False)]


def soft_labels(
    teacher: Teacher[Model], documents: Sequence[Document], unlabelled: Sequence[Unlabelled], recipe: Recipe, epoch: int
) -> list[Labelled]:
    """One epoch of the student's `recipe`.

    It has `documents`, with their labels moved towards the teacher's scores, and then, with the teacher's scores
    alone, the `unlabelled` documents and one rearranged copy of `documents`.
    """
    extra = list(unlabelled)
    if recipe.teacher_copies:
        seed = derive(recipe.seed, "copy", epoch % recipe.teacher_copies)
        extra += [(d.level, rearranged(d, derive(seed, d.problem))) for d in documents]
    given = [(document.level, list(document.paragraphs)) for document in documents]
    scores = teacher.scores.of(given + extra, lambda some: _teachers_scores(teacher.model.load_members(), some))
    softened = [
        Labelled(d.paragraphs, [y + recipe.teacher_weight * (p - y) for y, p in zip(d.changes, found, strict=True)])
        for d, found in zip(documents, scores[: len(given)], strict=True)
    ]
    return softened + [Labelled(texts, found) for (_, texts), found in zip(extra, scores[len(given) :], strict=True)]
