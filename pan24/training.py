"""Training the style change task's levels."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from evaluator.metrics import macro_f1
from evaluator.pan.corpus import Document, corpus_hash, read_corpus
from evaluator.pan.layout import LEVELS, PROBLEM, survey
from pan24.layouts import layout_of
from pan24.layouts.base import Labelled
from pan24.prediction import SHIPPED
from pan24.recipe import TASK, THRESHOLD, Recipe
from pan24.teaching import Lessons
from spanscore.errors import SpanscoreError, UsageError
from spanscore.inference.ensemble import model_folder
from spanscore.io.files import StrPath, content_hash
from spanscore.io.sources import open_source
from spanscore.model.examples import Example
from spanscore.model.tokenizer import Tokenizer
from spanscore.seeding import shuffled
from spanscore.store.manifest import Manifest

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel


@dataclass
class Level:
    """Trains one member: for the level `route`, or for any document if that is None.

    `training` is what the encoder reads first, and `skipped` the rest, which a stacker reads too.
    """

    route: str | None
    training: Sequence[Document]
    held_out: Sequence[Document]
    recipe: Recipe
    skipped: Sequence[Document] = ()
    lessons: Lessons | None = None
    _warned: bool = field(default=False, init=False)
    weight = 1.0

    @property
    def name(self) -> str:
        return self.route or "all"

    @property
    def seed_name(self) -> str:
        return self.name

    def documents(self, epoch: int) -> list[Document]:
        """With `rotate_shares`, each epoch goes on through a level where the one before it stopped."""
        if not self.recipe.rotate_shares:
            return list(self.training)
        chosen: list[Document] = []
        for level, count in Counter(document.level for document in self.training).items():
            pool = [document for document in (*self.training, *self.skipped) if document.level == level]
            chosen += islice(cycle(pool), (epoch - 1) * count, epoch * count)
        return chosen

    def examples(self, tokenizer: Tokenizer, epoch: int) -> list[Example]:
        layout = layout_of(tokenizer, self.recipe)
        if self.lessons:
            documents = self.lessons.of(self.documents(epoch), self.recipe, self.route, epoch)
        else:
            documents = [Labelled(document.paragraphs, document.changes) for document in self.documents(epoch)]
        examples = list(layout.for_training(documents, self.name, epoch))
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
        predicted = layout_of(model.tokenizer, self.recipe).score(model, texts) > THRESHOLD
        truth = np.array([change for document in self.held_out for change in document.changes])
        levels = np.array([str(document.level) for document in self.held_out for _ in document.changes])
        return statistics.fmean(
            macro_f1(truth[levels == name], predicted[levels == name]) for name in np.unique(levels)
        )

    def finish(self, model: "SpanModel", kept_score: float | None, folder: Path) -> dict[str, Any]:
        where = "the validation split" if self.recipe.held_out == "validation" else "held-out training documents"
        return {
            "macro_f1": kept_score,
            "on": where,
            "chose_the_epoch": self.recipe.keep == "best" and self.recipe.epochs > 1,
            "pairs": sum(len(document.changes) for document in self.held_out),
        }


def _summarise(folder: Path, manifest: Manifest) -> None:
    manifest.scores = {member.name: member.scores for member in manifest.parts}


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
    jobs, hashes = [], {}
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
        read = math.ceil(recipe.share_of(level) * len(documents))
        jobs.append(Level(level, documents[:read], held_out, recipe, documents[read:]))
    if recipe.per_level:
        return jobs, hashes
    pooled = Level(None, [d for job in jobs for d in job.training], [d for job in jobs for d in job.held_out], recipe)
    pooled.skipped = [d for job in jobs for d in job.skipped]
    # Otherwise a run on more levels would take this one's member for its own.
    return [pooled], hashes | {"levels": content_hash(sorted(hashes))}


def train_levels(
    recipe: Recipe,
    jobs: Sequence[Level],
    hashes: Mapping[str, str],
    output: Path,
    device: str,
    checkpoint_minutes: float = math.inf,
    start_from: Path | None = None,
    only: Sequence[str] = (),
    reuse: Sequence[Path] = (),
) -> Manifest | None:
    from spanscore.training.runs import train_members

    train_encoder = partial(
        train_members, device=device, checkpoint_minutes=checkpoint_minutes, start_from=start_from, reuse=reuse
    )
    if not recipe.topic_encoder:
        return train_encoder(output, TASK, recipe, hashes, jobs, _summarise)

    from pan24.stacker.training import StackerRun

    # Made first, so that a wrong topic encoder is found before the hours of training.
    run = StackerRun(recipe, device)
    (job,) = jobs
    if list(only) == ["stacker"]:
        run.prepare(output, [*job.training, *job.skipped])
        return None
    manifest = train_encoder(output, TASK, recipe, {**hashes, "topic encoder": run.encoder_hash}, jobs, _summarise)
    if only and "stacker" not in only:
        return manifest
    run.add_to(output, [*job.training, *job.skipped], job.held_out, _summarise, start_from)
    return Manifest.read(output, TASK)


def train(
    recipe: StrPath,
    data: StrPath,
    output: StrPath,
    *,
    level: str | None = None,
    overrides: Mapping[str, object] | None = None,
    keep_blank_lines: bool = False,
    device: str = "auto",
    checkpoint_minutes: float = 5.0,
    start_from: StrPath | None = None,
    members: Sequence[str] = (),
    reuse: Sequence[StrPath] = (),
    teacher: StrPath | None = None,
) -> dict[str, Any]:
    """Train on the levels in `data`, or only on `level`, and return each member's held-out score.

    The same call resumes a stopped run and skips finished levels. `start_from` is the flag `--from`.
    """
    settings = Recipe.load(recipe, overrides)
    jobs, hashes = plan_jobs(*read_data(data, settings, level, keep_blank_lines=keep_blank_lines), settings, str(data))
    if settings.per_level and jobs[0].route is None:
        raise UsageError(
            f"{data}: has no {', '.join(LEVELS)} folders, and this recipe trains one model a level. "
            "Name the level with --level, or use --set per_level=false."
        )
    earlier = None if start_from is None else model_folder(start_from, SHIPPED, TASK)
    if teacher is not None:
        lessons = Lessons(model_folder(teacher, SHIPPED, TASK), [], device)
        hashes |= lessons.teacher.hashes
        for job in jobs:
            job.lessons = lessons
    donors = [model_folder(model, SHIPPED, TASK) for model in reuse]
    manifest = train_levels(settings, jobs, hashes, Path(output), device, checkpoint_minutes, earlier, members, donors)
    return manifest.scores if manifest else {}
