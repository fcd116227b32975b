"""From documents to the members that a recipe trains on them."""

import logging
import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evaluator.pan.corpus import Document, corpus_hash, document_units
from evaluator.pan.held_out import held_out_scores, mean_f1, seen_in_training, units_of, unseen
from evaluator.pan.probabilities import THRESHOLD
from evaluator.pan.splits import Split
from evaluator.pan.task import Unlabelled
from pan24.distillation import soft_labels
from pan24.layouts import layout_of
from pan24.layouts.base import Labelled
from pan24.model import Model
from pan24.recipe import Recipe
from spanscore.errors import SpanscoreError
from spanscore.io.files import content_hash
from spanscore.model.examples import Example
from spanscore.model.tokenizer import Tokenizer
from spanscore.plan import Group, plan_members
from spanscore.store.seen import Seen, Unit
from spanscore.training.jobs import Job
from spanscore.training.teacher import Teacher

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel

log = logging.getLogger(__name__)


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
    teacher: Teacher[Model] | None = None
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
        served = self.spec.level
        given = self.teacher.unlabelled
        held_out = Seen.of(self.held_out_units())
        units = document_units(texts for _, texts in given)
        return [
            (level or served, texts)
            for (level, texts), unit in zip(given, units, strict=True)
            if (served is None or level in (served, None)) and not held_out.holds(unit)
        ]

    def data_hash(self) -> str:
        parts = [(corpus_hash(part), [d.level for d in part]) for part in (self.training, self.skipped, self.held_out)]
        return content_hash([parts, self.teacher and self.teacher.hashes])

    def training_data(self) -> Seen:
        seen = seen_in_training(self.ever_read(), self.held_out)
        if self.teacher:
            seen |= self.teacher.seen | Seen.of(document_units(texts for _, texts in self._unlabelled))
        return seen

    def held_out_units(self) -> list[Unit]:
        return units_of(self.held_out)

    def characters(self) -> int:
        characters = sum(len(text) for document in self.training for text in document.paragraphs)
        # As a pair's first half and as the next one's second, a paragraph is read twice.
        return 2 * characters if self.recipe.layout == "pairs" else characters

    def examples(self, tokenizer: Tokenizer, epoch: int) -> list[Example]:
        layout = layout_of(tokenizer, self.recipe)
        if self.teacher:
            documents = soft_labels(self.teacher, self.documents(epoch), self._unlabelled, self.recipe, epoch)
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


def plan_jobs(split: Split, recipe: Recipe, teacher: Teacher[Model] | None = None) -> list[LevelJob]:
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
