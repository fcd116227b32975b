"""Knowledge distillation (Hinton et al., 2015): a teacher's labels for a student's documents."""

from collections.abc import Sequence
from itertools import islice

from evaluator.pan.corpus import Document, runs
from pan24.layouts.base import Labelled
from pan24.model import Model
from pan24.recipe import Recipe
from spanscore.io.files import content_hash
from spanscore.seeding import derive, shuffled


def rearranged(document: Document, seed: int) -> list[str]:
    """The authors' runs in another order, each shuffled: new neighbours, and about as many changes."""
    mixed = [shuffled(run, seed, number) for number, run in enumerate(runs(document.paragraphs, document.changes))]
    return [text for run in shuffled(mixed, seed) for text in run]


class Lessons:
    """The teacher is the model's members. Its stacker has seen the documents' truth too closely to teach."""

    def __init__(self, teacher: Model, unlabelled: Sequence[tuple[str | None, list[str]]]) -> None:
        self.teacher, self.unlabelled = teacher, unlabelled
        self.hashes = {"teacher": teacher.manifest.fingerprint()}
        self.hashes |= {"unlabelled": content_hash(unlabelled)} if unlabelled else {}
        self._scores: dict[tuple[str | None, tuple[str, ...]], list[float]] = {}

    def of(self, documents: Sequence[Document], recipe: Recipe, route: str | None, epoch: int) -> list[Labelled]:
        """An epoch: `documents` with softened labels, one rearranged copy of them, and the unlabelled ones."""
        extra = [(level, tuple(texts)) for level, texts in self.unlabelled if route is None or level in (route, None)]
        if recipe.teacher_copies:
            seed = derive(recipe.seed, "copy", epoch % recipe.teacher_copies)
            extra += [(d.level, tuple(rearranged(d, derive(seed, d.problem)))) for d in documents]
        extra = [(level or route, texts) for level, texts in extra]
        own = [(document.level, tuple(document.paragraphs)) for document in documents]
        if new := [key for key in dict.fromkeys(own + extra) if key not in self._scores]:
            found = self.teacher.load().member_scores([texts for _, texts in new], [level for level, _ in new])
            stream = iter(found.tolist())
            self._scores |= {key: list(islice(stream, max(len(key[1]) - 1, 0))) for key in new}
        share = recipe.teacher_weight
        softened = [
            Labelled(d.paragraphs, [y + share * (p - y) for y, p in zip(d.changes, self._scores[key], strict=True)])
            for d, key in zip(documents, own, strict=True)
        ]
        return softened + [Labelled(key[1], self._scores[key]) for key in extra]
