"""Training the patent task's folds."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from evaluator.metrics import Floats, pearson
from evaluator.patents.phrases import Phrases, Row, read_phrases
from spanscore.errors import SpanscoreError, UsageError
from spanscore.inference.ensemble import model_folder
from spanscore.io.files import StrPath, content_hash, write_json
from spanscore.model.examples import Example
from spanscore.model.tokenizer import Tokenizer
from spanscore.seeding import derive, shuffled
from spanscore.store.manifest import Manifest
from uspppm.cpc import read_titles
from uspppm.layouts import Items, Layout
from uspppm.out_of_fold import SCORES, HeldOut, summarise, write_out_of_fold
from uspppm.prediction import SHIPPED
from uspppm.recipe import CONTEXTS, TASK, Recipe
from uspppm.teaching import Lessons

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel

log = logging.getLogger(__name__)


@dataclass
class Fold:
    """Trains on the other folds' rows and scores its own. `rows` is the whole data, sorted."""

    number: int
    rows: Sequence[Row]
    fold_of: Mapping[str, int]
    recipe: Recipe
    titles: Mapping[str, str]
    companion: str = ""
    weight: float = 1.0
    blended: bool = False
    lessons: Lessons | None = None
    route = None

    @property
    def name(self) -> str:
        return f"{self.companion}-{self.seed_name}" if self.companion else self.seed_name

    @property
    def seed_name(self) -> str:
        """The fold's, so that a companion trains just as it would alone."""
        return f"fold-{self.number}"

    def part(self, *, held_out: bool) -> dict[int, Row]:
        anchors = sorted(anchor for anchor, fold in self.fold_of.items() if (fold == self.number) == held_out)
        if self.recipe.anchors and not held_out:
            anchors = shuffled(anchors, self.recipe.fold_seed, "anchors")[: self.recipe.anchors]
        chosen = set(anchors)
        return {n: row for n, row in enumerate(self.rows) if row.key.anchor in chosen}

    def _layout(self, rows: Mapping[int, Row], tokenizer: Tokenizer) -> Layout:
        return Layout(Items([row.key for row in rows.values()], self.recipe), tokenizer, self.recipe, self.titles)

    def examples(self, tokenizer: Tokenizer, epoch: int) -> list[Example]:
        rows = list(self.part(held_out=False).values())
        keys, scores = [row.key for row in rows], [row.score or 0 for row in rows]
        if self.lessons:
            keys, scores = self.lessons.of(rows, self.recipe, epoch)
        layout = Layout(Items(keys, self.recipe), tokenizer, self.recipe, self.titles)
        # A target that is repeated in its group stands once, with its mean score.
        of_row = layout.items.of_row
        labels = np.bincount(of_row, scores) / np.bincount(of_row)
        return layout.for_training(labels.tolist(), derive(self.recipe.seed, self.seed_name, "targets", epoch))

    def predict(self, model: "SpanModel", orders: int) -> tuple[Floats, float | None]:
        from spanscore.inference.prediction import score

        rows = self.part(held_out=True)
        layout = self._layout(rows, model.tokenizer)
        scores = score(model, layout.for_prediction(orders), len(layout.items.keys))[layout.items.of_row]
        return scores, pearson([row.score or 0 for row in rows.values()], scores)

    def validate(self, model: "SpanModel") -> float | None:
        return self.predict(model, orders=1)[1]

    def finish(self, model: "SpanModel", kept_score: float | None, folder: Path) -> dict[str, Any]:
        self._layout(dict(enumerate(self.rows)), model.tokenizer).warn_of_cuts()
        classes = sorted({row.key.context for row in self.rows})
        write_json(folder / CONTEXTS, {"classes": classes, "titles": self.titles})
        scores, r = self.predict(model, self.recipe.orders)
        if self.recipe.store_predictions:
            anchors = {anchor: number for number, anchor in enumerate(sorted(self.fold_of))}
            held_out = [
                HeldOut(
                    (row.id,) if row.id else row.typed, score, row.score or 0, self.number, n, anchors[row.key.anchor]
                )
                for (n, row), score in zip(self.part(held_out=True).items(), scores.tolist(), strict=True)
            ]
            write_out_of_fold(folder, held_out)
        if self.blended:
            write_json(folder / SCORES, scores.tolist())
        return {"pearson": r, "rows": len(scores)}


def _titles(recipe: Recipe, cpc: StrPath | None, phrases: Phrases) -> dict[str, str]:
    if cpc is None:
        if recipe.titles == "required":
            raise UsageError(
                "This recipe needs CPC titles. Give --cpc with the title lists from "
                "cooperativepatentclassification.org (a folder or an archive), or a code,title CSV."
            )
        return {}
    if recipe.titles == "unused":
        raise UsageError('This recipe has titles = "unused", so --cpc would do nothing. Leave it out.')
    titles = read_titles(cpc)
    if untitled := sorted({row.key.context for row in phrases.rows} - titles.keys()):
        log.warning("%s has no title for %s. The code is the context there.", cpc, ", ".join(untitled))
    return titles


def sorted_rows(phrases: Phrases) -> list[Row]:
    return sorted(phrases.rows, key=lambda row: (row.key, row.score, row.id))


def data_hash(rows: Sequence[Row]) -> str:
    return content_hash((row.id, row.key, row.score) for row in rows)


def folds_hash(fold_of: Mapping[str, int]) -> str:
    return content_hash(sorted(fold_of.items()))


def train_folds(
    recipe: Recipe,
    phrases: Phrases,
    titles: Mapping[str, str],
    numbers: Sequence[int],
    output: Path,
    device: str,
    checkpoint_minutes: float = math.inf,
    start_from: Path | None = None,
    reuse: Sequence[Path] = (),
    lessons: Lessons | None = None,
) -> Manifest:
    from spanscore.training.runs import train_members
    from uspppm.folds import assign_folds

    rows, fold_of = sorted_rows(phrases), assign_folds(phrases, recipe.folds, recipe.fold_seed)
    hashes = {"train": data_hash(rows), "titles": content_hash(titles.items()), "folds": folds_hash(fold_of)}
    hashes |= lessons.teacher.hashes if lessons else {}
    jobs = [
        Fold(number, rows, fold_of, part.recipe, titles, part.name, part.weight, bool(recipe.companions), lessons)
        for number in numbers
        for part in recipe.parts()
    ]
    truth = {
        number: [row.score or 0 for row in rows if fold_of[row.key.anchor] == number] for number in range(recipe.folds)
    }
    run = partial(
        train_members, device=device, checkpoint_minutes=checkpoint_minutes, start_from=start_from, reuse=reuse
    )
    return run(output, TASK, recipe, hashes, jobs, partial(summarise, truth))


def train(
    recipe: StrPath,
    data: StrPath,
    output: StrPath,
    *,
    cpc: StrPath | None = None,
    folds: Sequence[int] | None = None,
    overrides: Mapping[str, object] | None = None,
    device: str = "auto",
    checkpoint_minutes: float = 5.0,
    start_from: StrPath | None = None,
    reuse: Sequence[StrPath] = (),
    teacher: StrPath | None = None,
) -> dict[str, Any]:
    """Train `folds` (all, by default) into the model folder `output` and return its scores.

    The same call resumes a stopped run and skips finished folds. `start_from` is the flag `--from`.
    """
    settings = Recipe.load(recipe, overrides)
    if settings.keep == "best":
        raise SpanscoreError(f'{recipe}: keep = "best" would choose on the fold that the CV score reports. Use "last".')
    numbers = list(dict.fromkeys(folds or range(settings.folds)))
    if outside := [number for number in numbers if not 0 <= number < settings.folds]:
        raise UsageError(f"There is no fold {outside[0]}: this recipe has folds 0 to {settings.folds - 1}.")
    phrases = read_phrases(data, labelled=True)
    titles = _titles(settings, cpc, phrases)
    earlier = None if start_from is None else model_folder(start_from, SHIPPED, TASK)
    donors = [model_folder(model, SHIPPED, TASK) for model in reuse]
    lessons = None if teacher is None else Lessons(model_folder(teacher, SHIPPED, TASK), [], device)
    return train_folds(
        settings, phrases, titles, numbers, Path(output), device, checkpoint_minutes, earlier, donors, lessons
    ).scores
