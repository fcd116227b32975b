"""Knowledge distillation (Hinton et al., 2015): a teacher's labels for a student's documents."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from evaluator.pan.corpus import Document, runs
from pan24.layouts.base import Labelled
from pan24.model import Model
from pan24.recipe import Recipe
from spanscore.io.files import content_hash
from spanscore.seeding import derive, shuffled
from spanscore.training.jobs import RunOptions
from spanscore.training.teacher import TeacherScores

# A level, if it is known, and paragraphs.
Unlabelled = tuple[str | None, list[str]]


def rearranged(document: Document, seed: int) -> list[str]:
    """The authors' runs in another order, each shuffled: new neighbours, and about as many changes."""
    mixed = [shuffled(run, seed, number) for number, run in enumerate(runs(document.paragraphs, document.changes))]
    return [text for run in shuffled(mixed, seed) for text in run]


class Lessons:
    """The teacher is the model's members. Its stacker has seen the documents' truth too closely to teach."""

    def __init__(self, teacher: Model, unlabelled: Sequence[Unlabelled], output: Path, options: RunOptions) -> None:
        self.teacher, self.unlabelled = teacher, unlabelled
        self.hashes = {"teacher": teacher.manifest.fingerprint()}
        self.hashes |= {"unlabelled": content_hash(unlabelled)} if unlabelled else {}
        self._scores = TeacherScores(output, self.hashes["teacher"], options)

    def _score(self, documents: list[Unlabelled]) -> list[list[float]]:
        found = self.teacher.load().member_scores([texts for _, texts in documents], [level for level, _ in documents])
        stream = iter(found.tolist())
        return [list(islice(stream, len(texts[1:]))) for _, texts in documents]

    def of(self, documents: Sequence[Document], recipe: Recipe, route: str | None, epoch: int) -> list[Labelled]:
        """An epoch: `documents` with softened labels, one rearranged copy of them, and the unlabelled ones."""
        extra = [(level, texts) for level, texts in self.unlabelled if route is None or level in (route, None)]
        if recipe.teacher_copies:
            seed = derive(recipe.seed, "copy", epoch % recipe.teacher_copies)
            extra += [(d.level, rearranged(d, derive(seed, d.problem))) for d in documents]
        extra = [(level or route, texts) for level, texts in extra]
        own = [(document.level, list(document.paragraphs)) for document in documents]
        scores, share = self._scores.of(own + extra, self._score), recipe.teacher_weight
        softened = [
            Labelled(d.paragraphs, [y + share * (p - y) for y, p in zip(d.changes, found, strict=True)])
            for d, found in zip(documents, scores[: len(own)], strict=True)
        ]
        return softened + [Labelled(texts, found) for (_, texts), found in zip(extra, scores[len(own) :], strict=True)]
