"""From documents to the members that a recipe trains on them."""

import logging
import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from evaluator.metrics import macro_f1
from evaluator.pan.corpus import Document, corpus_hash, document_units, read_corpus
from evaluator.pan.layout import PROBLEM, survey
from evaluator.pan.probabilities import THRESHOLD
from pan24.distillation import Teacher, Unlabelled
from pan24.layouts import layout_of
from pan24.layouts.base import Labelled
from pan24.recipe import Recipe
from spanscore.errors import SpanscoreError
from spanscore.io.files import StrPath, content_hash
from spanscore.io.sources import open_source
from spanscore.model.examples import Example
from spanscore.model.tokenizer import Tokenizer
from spanscore.plan import Group, plan_members
from spanscore.seeding import shuffled
from spanscore.store.seen import Seen, Unit, held_out_note
from spanscore.training.jobs import Job

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel

log = logging.getLogger(__name__)


def mean_f1(documents: Sequence[Document], predicted: ArrayLike) -> float:
    """Macro-F1 of the `predicted` changes of all boundaries, averaged over the documents' levels."""
    truth = np.array([change for document in documents for change in document.changes])
    levels = np.array([str(document.level) for document in documents for _ in document.changes])
    return statistics.fmean(macro_f1(truth[levels == n], np.asarray(predicted)[levels == n]) for n in np.unique(levels))


def units_of(documents: Sequence[Document]) -> list[Unit]:
    return document_units(document.paragraphs for document in documents)


def seen_in_training(texts: Sequence[Sequence[str]], held_out: Sequence[Document]) -> Seen:
    """The record of training on `texts`.

    Single pairs that the data itself repeats in `held_out` are left out of it. They are a part of the task, as they
    are in PAN's test sets, and the audit counts them. A document that stands on both sides is not held out.
    """
    repeated = {pair for unit in units_of(held_out) for pair in unit.pieces}
    return Seen.of(Unit(unit.whole, unit.pieces - repeated) for unit in document_units(texts))


def unseen(documents: Sequence[Document], seen: Seen) -> list[Document]:
    """Those of `documents` that have a boundary and are not in `seen`."""
    pairs = zip(documents, units_of(documents), strict=True)
    return [document for document, unit in pairs if document.changes and not seen.holds(unit)]


def held_out_scores(
    score: float | None, held_out: Sequence[Document], seen: Seen, on: str, *, chose_the_epoch: bool
) -> dict[str, Any]:
    """What a manifest records of a macro-F1 `score` on those of the `held_out` documents that are not in `seen`."""
    scored = unseen(held_out, seen)
    pairs = sum(len(document.changes) for document in scored)
    record = {"macro_f1": score, "on": on, "chose_the_epoch": chose_the_epoch, "pairs": pairs}
    if pairs:
        record["best_constant"] = max(mean_f1(scored, np.full(pairs, answer)) for answer in (0, 1))
    with_pairs = sum(bool(document.changes) for document in held_out)
    if note := held_out_note(with_pairs, len(scored), "documents", complete=seen.complete):
        record["note"] = note
    return record


@dataclass
class Split:
    """A run's documents, by level, which is None for flat files.

    Attributes:
        training: In their seeded order. A member reads its share from the start of each list.
        hashes: Those of the data as it was given, for the manifest.
    """

    training: dict[str | None, list[Document]]
    held_out: dict[str | None, list[Document]]
    hashes: dict[str, str]

    @property
    def all_held_out(self) -> list[Document]:
        return [document for documents in self.held_out.values() for document in documents]


@dataclass
class LevelJob(Job[Recipe]):
    """Trains one member, for one level or for all.

    Attributes:
        training: The documents that the encoder reads in its first epoch.
        skipped: The other training documents, which a stacker reads, and later epochs with `rotate_shares`.
    """

    measure = "macro_f1"

    training: list[Document]
    held_out: list[Document]
    skipped: list[Document]
    teacher: Teacher | None = None
    _warned: bool = field(default=False, init=False)

    def documents(self, epoch: int) -> list[Document]:
        """An epoch's documents. With `rotate_shares`, it goes on through each level where the one before it stopped."""
        if not self.recipe.rotate_shares:
            return list(self.training)
        chosen: list[Document] = []
        for level, count in Counter(document.level for document in self.training).items():
            pool = [document for document in (*self.training, *self.skipped) if document.level == level]
            chosen += islice(cycle(pool), (epoch - 1) * count, epoch * count)
        return chosen

    def ever_read(self) -> list[Document]:
        """The documents of all epochs, each once."""
        epochs = range(1, self.recipe.epochs + self.recipe.extra_epochs + 1)
        return list({(d.level, d.problem): d for epoch in epochs for d in self.documents(epoch)}.values())

    @cached_property
    def _unlabelled(self) -> list[Unlabelled]:
        """The teacher's further documents that are of this member's level, and that it does not hold out."""
        if self.teacher is None:
            return []
        own, held_out, given = self.spec.level, Seen.of(self.held_out_units()), self.teacher.unlabelled
        units = document_units(texts for _, texts in given)
        return [
            (level or own, texts)
            for (level, texts), unit in zip(given, units, strict=True)
            if (own is None or level in (own, None)) and not held_out.holds(unit)
        ]

    def data_hash(self) -> str:
        parts = [(corpus_hash(part), [d.level for d in part]) for part in (self.training, self.skipped, self.held_out)]
        return content_hash([parts, self.teacher and self.teacher.hashes])

    def training_data(self) -> Seen:
        texts = [document.paragraphs for document in self.ever_read()] + [texts for _, texts in self._unlabelled]
        own = seen_in_training(texts, self.held_out)
        return own | self.teacher.seen if self.teacher else own

    def held_out_units(self) -> list[Unit]:
        return units_of(self.held_out)

    def characters(self) -> int:
        characters = sum(len(text) for document in self.training for text in document.paragraphs)
        # As a pair's first half and as the next one's second, a paragraph is read twice.
        return 2 * characters if self.recipe.layout == "pairs" else characters

    def examples(self, tokenizer: Tokenizer, epoch: int) -> list[Example]:
        layout = layout_of(tokenizer, self.recipe)
        if self.teacher:
            documents = self.teacher.soft_labels(self.documents(epoch), self._unlabelled, self.recipe, epoch)
        else:
            documents = [Labelled(document.paragraphs, document.changes) for document in self.documents(epoch)]
        examples = list(layout.for_training(documents, self.spec.group, epoch))
        if not examples:
            raise SpanscoreError(
                f"{self.name}: no pair is left to train on. Raise the level's share, or use --set unique_pairs=false."
            )
        # A specialist reads what its member has been warned of.
        if not self._warned and not self.spec.replaces and (warning := layout.cut_warning()):
            log.warning("In the %s documents, %s", self.spec.level or "training", warning)
        self._warned = True
        return examples

    def validate(self, model: "SpanModel") -> float | None:
        """Macro-F1, averaged over the levels that this member serves."""
        if not (scored := unseen(self.held_out, self.seen)):
            return None
        scores = layout_of(model.tokenizer, self.recipe).score(model, [document.paragraphs for document in scored])
        return mean_f1(scored, scores > THRESHOLD)

    def finish(self, model: "SpanModel", kept_score: float | None, folder: Path) -> dict[str, Any]:
        on = "the validation split" if self.recipe.held_out == "validation" else "held-out training documents"
        chose = self.recipe.keep == "best" and self.recipe.epochs > 1
        return held_out_scores(kept_score, self.held_out, self.seen, on, chose_the_epoch=chose)


def read_data(
    data: StrPath, recipe: Recipe, level: str | None, *, keep_blank_lines: bool = False
) -> tuple[list[Document], list[Document]]:
    """The training split of `data`, and its validation split if the recipe uses that. `level` picks one level."""
    with open_source(data) as entries:
        training = read_corpus(entries, data, split="train", level=level, keep_blank_lines=keep_blank_lines)
        if recipe.held_out == "train":
            return training, []
        if not any(collection.split == "validation" for collection in survey(entries, data, PROBLEM)):
            raise SpanscoreError(
                f"{data}: has no validation split, which this recipe holds out. "
                "Add LEVEL/validation/, or use --set held_out=train."
            )
        return training, read_corpus(entries, data, split="validation", level=level, keep_blank_lines=keep_blank_lines)


def _hold_out(documents: list[Document], count: int) -> tuple[list[Document], list[Document]]:
    """The first `count` of `documents`, and the others.

    Composed ones share text, so they go by whole folds of authors.
    """
    folds = [document.origin["fold"] for document in documents if document.origin]
    if not count or len(folds) < len(documents) or len(set(folds)) < 2:
        return documents[:count], documents[count:]
    last = min(sorted(folds)[count - 1], sorted(set(folds))[-2])
    pairs = list(zip(documents, folds, strict=True))
    return [document for document, fold in pairs if fold <= last], [document for document, fold in pairs if fold > last]


def split_documents(training: Sequence[Document], validation: Sequence[Document], recipe: Recipe, where: str) -> Split:
    """Hold out a part of each level of `training`, or its `validation` documents. `where` names the data in errors."""
    split = Split({}, {}, {})
    for level in dict.fromkeys(document.level for document in training):
        documents = [document for document in training if document.level == level]
        split.hashes[f"{level or 'all'}/train"] = corpus_hash(documents)
        documents = shuffled((d for d in documents if d.changes), recipe.split_seed, "documents")
        if recipe.held_out == "validation":
            held_out = [document for document in validation if document.level == level]
            split.hashes[f"{level or 'all'}/validation"] = corpus_hash(held_out)
        else:
            count = max(1, round(recipe.held_out_share * len(documents))) if recipe.held_out_share else 0
            held_out, documents = _hold_out(documents, count)
        if not documents or (recipe.keep == "best" and not any(document.changes for document in held_out)):
            raise SpanscoreError(
                f"{where}: too few documents of two or more paragraphs{f' in {level}' if level else ''}: "
                f"{len(documents)} to train on and {len(held_out)} held out."
            )
        split.training[level], split.held_out[level] = documents[: recipe.documents or None], held_out
    if not recipe.per_level:
        # Separate levels may share a folder. A model for all levels must be resumed on the same ones.
        split.hashes["levels"] = content_hash(sorted(split.hashes))
    return split


def plan_jobs(split: Split, recipe: Recipe, teacher: Teacher | None = None) -> list[LevelJob]:
    """A job for each member that `recipe` trains on `split`. The first is the recipe's own member."""
    levels = list(split.training)
    groups = [Group(level or "all", level=level) for level in levels] if recipe.per_level else [Group("all")]
    jobs = []
    for spec in plan_members(recipe, groups, list(filter(None, levels))):
        job = LevelJob(spec, [], [], [], teacher)
        for level in [spec.level] if spec.level else levels:
            documents = split.training[level]
            read = math.ceil(spec.recipe.share_of(level) * len(documents))
            job.training += documents[:read]
            job.skipped += documents[read:]
            job.held_out += split.held_out[level]
        jobs.append(job)
    return jobs
