"""From documents to the members that a recipe trains on them."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from evaluator.metrics import macro_f1
from evaluator.pan.corpus import Document, corpus_hash, read_corpus
from evaluator.pan.layout import PROBLEM, survey
from evaluator.pan.probabilities import THRESHOLD
from pan24.distillation import Lessons
from pan24.layouts import layout_of
from pan24.layouts.base import Labelled
from pan24.recipe import Recipe
from spanscore.errors import SpanscoreError
from spanscore.io.files import StrPath, content_hash
from spanscore.io.sources import open_source
from spanscore.model.examples import Example
from spanscore.model.tokenizer import Tokenizer
from spanscore.seeding import shuffled
from spanscore.training.jobs import Job

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel


def mean_f1(documents: Sequence[Document], called: ArrayLike) -> float:
    """Macro-F1 of the changes `called`, averaged over the levels."""
    truth = np.array([change for document in documents for change in document.changes])
    levels = np.array([str(document.level) for document in documents for _ in document.changes])
    return statistics.fmean(macro_f1(truth[levels == n], np.asarray(called)[levels == n]) for n in np.unique(levels))


@dataclass
class Level(Job[Recipe]):
    """Trains one member: for the level `route`, or for any document if that is None.

    `training` is what the encoder reads first, and `skipped` the rest, which a stacker reads too.
    """

    measure = "macro_f1"

    training: list[Document]
    held_out: list[Document]
    skipped: list[Document]
    lessons: Lessons | None = None
    _warned: bool = field(default=False, init=False)

    def documents(self, epoch: int) -> list[Document]:
        """With `rotate_shares`, each epoch goes on through a level where the one before it stopped."""
        if not self.recipe.rotate_shares:
            return list(self.training)
        chosen: list[Document] = []
        for level, count in Counter(document.level for document in self.training).items():
            pool = [document for document in (*self.training, *self.skipped) if document.level == level]
            chosen += islice(cycle(pool), (epoch - 1) * count, epoch * count)
        return chosen

    def ever_read(self) -> list[Document]:
        return [d for epoch in range(self.recipe.epochs + self.recipe.extra_epochs) for d in self.documents(epoch + 1)]

    def examples(self, tokenizer: Tokenizer, epoch: int) -> list[Example]:
        layout = layout_of(tokenizer, self.recipe)
        if self.lessons:
            documents = self.lessons.of(self.documents(epoch), self.recipe, self.route, epoch)
        else:
            documents = [Labelled(document.paragraphs, document.changes) for document in self.documents(epoch)]
        examples = list(layout.for_training(documents, self.group, epoch))
        if not examples:
            raise SpanscoreError(
                f"{self.name}: no pair is left to train on. Raise the level's share, or use --set unique_pairs=false."
            )
        if not self._warned:
            layout.warn_of_cuts(self.name)
            self._warned = True
        return examples

    def validate(self, model: "SpanModel") -> float | None:
        """Macro-F1, averaged over the levels that this member serves."""
        if not any(document.changes for document in self.held_out):
            return None
        texts = [document.paragraphs for document in self.held_out]
        return mean_f1(self.held_out, layout_of(model.tokenizer, self.recipe).score(model, texts) > THRESHOLD)

    def finish(self, model: "SpanModel", kept_score: float | None, folder: Path) -> dict[str, Any]:
        where = "the validation split" if self.recipe.held_out == "validation" else "held-out training documents"
        return {
            "macro_f1": kept_score,
            "on": where,
            "chose_the_epoch": self.recipe.keep == "best" and self.recipe.epochs > 1,
            "pairs": sum(len(document.changes) for document in self.held_out),
        }


def read_data(
    data: StrPath, recipe: Recipe, level: str | None, *, keep_blank_lines: bool = False
) -> tuple[list[Document], list[Document]]:
    """The training split, and the validation split if the recipe uses it."""
    with open_source(data) as entries:
        training = read_corpus(entries, data, split="train", level=level, keep_blank_lines=keep_blank_lines)
        if recipe.held_out == "train":
            return training, []
        if not any(collection.split == "validation" for collection in survey(entries, data, PROBLEM)):
            raise SpanscoreError(
                f"{data}: has no validation split, which this recipe chooses its epoch on. "
                "Add LEVEL/validation/, or use --set held_out=train."
            )
        return training, read_corpus(entries, data, split="validation", level=level, keep_blank_lines=keep_blank_lines)


def plan_jobs(
    training: Sequence[Document], validation: Sequence[Document], recipe: Recipe, where: str
) -> tuple[list[Level], dict[str, str]]:
    """The members to train, and the hashes of their data."""
    jobs: dict[str, Level] = {}
    specialists = []
    hashes = {}
    for level in dict.fromkeys(document.level for document in training):
        documents = [document for document in training if document.level == level]
        hashes[f"{level or 'all'}/train"] = corpus_hash(documents)
        documents = shuffled((d for d in documents if d.changes), recipe.seed, "documents")
        if recipe.held_out == "validation":
            held_out = [document for document in validation if document.level == level]
            hashes[f"{level or 'all'}/validation"] = corpus_hash(held_out)
        else:
            count = max(1, round(recipe.held_out_share * len(documents))) if recipe.held_out_share else 0
            held_out, documents = documents[:count], documents[count:]
        if not documents or (recipe.keep == "best" and not any(document.changes for document in held_out)):
            raise SpanscoreError(
                f"{where}: too few documents of two or more paragraphs{f' in {level}' if level else ''}: "
                f"{len(documents)} to train on and {len(held_out)} held out."
            )
        documents = documents[: recipe.documents or None]
        route = level if recipe.per_level else None
        for part in recipe.parts():
            new = Level(part, route or "all", route, [], [], [])
            job, read = jobs.setdefault(new.name, new), math.ceil(part.recipe.share_of(level) * len(documents))
            job.training += documents[:read]
            job.skipped += documents[read:]
            job.held_out += held_out
            if level and (own := part.of_route(level)) is not part and own.recipe.share_of(level):
                read = math.ceil(own.recipe.share_of(level) * len(documents))
                specialists.append(
                    Level(own, level, level, documents[:read], held_out, documents[read:], start=job.name)
                )
    # Otherwise a run on more levels would take a pooled member for its own.
    hashes |= {} if recipe.per_level else {"levels": content_hash(sorted(hashes))}
    return [*jobs.values(), *specialists], hashes
