"""A teacher's labels for a student's documents."""

from collections.abc import Sequence
from itertools import accumulate, groupby, islice
from pathlib import Path

from evaluator.pan.corpus import Document
from pan24.layouts.base import Labelled
from pan24.members import member_scores
from pan24.recipe import TASK, Recipe
from spanscore.seeding import derive, shuffled
from spanscore.training.distillation import Teacher


def rearranged(document: Document, seed: int) -> list[str]:
    """The authors' runs in another order, each shuffled: new neighbours, and about as many changes."""
    numbered = zip([0, *accumulate(document.changes)], document.paragraphs, strict=True)
    runs = [shuffled((text for _, text in run), seed, n) for n, run in groupby(numbered, lambda pair: pair[0])]
    return [text for run in shuffled(runs, seed) for text in run]


class Lessons:
    """The teacher is the model's members. Its stacker has seen the documents' truth too closely to teach."""

    def __init__(self, folder: Path, unlabelled: Sequence[Document], device: str) -> None:
        self.teacher = Teacher(folder, TASK, device)
        self.unlabelled = unlabelled
        self._scores: dict[tuple[str | None, tuple[str, ...]], list[float]] = {}

    def of(self, documents: Sequence[Document], recipe: Recipe, route: str | None, epoch: int) -> list[Labelled]:
        """An epoch: `documents` with softened labels, one rearranged copy of them, and the unlabelled ones."""
        extra = [(d.level, tuple(d.paragraphs)) for d in self.unlabelled if route is None or d.level in (route, None)]
        if recipe.teacher_copies:
            seed = derive(recipe.seed, "copy", epoch % recipe.teacher_copies)
            extra += [(d.level, tuple(rearranged(d, derive(seed, d.problem)))) for d in documents]
        extra = [(level or route, texts) for level, texts in extra]
        own = [(document.level, tuple(document.paragraphs)) for document in documents]
        if new := [key for key in dict.fromkeys(own + extra) if key not in self._scores]:
            teacher, texts = self.teacher, [paragraphs for _, paragraphs in new]
            found = member_scores(texts, [level for level, _ in new], teacher.folder, teacher.manifest, teacher.runtime)
            stream = iter(found.tolist())
            self._scores |= {key: list(islice(stream, max(len(key[1]) - 1, 0))) for key in new}
        share = recipe.teacher_weight
        softened = [
            Labelled(d.paragraphs, [y + share * (p - y) for y, p in zip(d.changes, self._scores[key], strict=True)])
            for d, key in zip(documents, own, strict=True)
        ]
        return softened + [Labelled(key[1], self._scores[key]) for key in extra]
