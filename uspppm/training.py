"""Training the patent task's folds."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from evaluator.metrics import Floats, pearson
from evaluator.patents.phrases import Phrases, Row, read_phrases
from spanscore.arguments import checked
from spanscore.errors import SpanscoreError, UsageError
from spanscore.io.files import StrPath, content_hash, read_json, write_json
from spanscore.model.examples import Example
from spanscore.model.tokenizer import Tokenizer
from spanscore.recipe import Amount
from spanscore.seeding import derive, shuffled
from spanscore.store.manifest import Manifest
from spanscore.training.jobs import Job, RunOptions
from spanscore.training.parents import ancestor_of, choose_recipe
from spanscore.training.requests import opened, require_teacher, until_paused, warn_of_leaks
from uspppm.cpc import read_titles
from uspppm.distillation import Lessons
from uspppm.layouts import Items, Layout
from uspppm.model import Model, require_contexts
from uspppm.out_of_fold import SCORES, HeldOut, summarise, write_out_of_fold
from uspppm.recipe import CONTEXTS, SHIPPED, TASK, Recipe

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel

log = logging.getLogger(__name__)

# A parent's recipe was sized for tens of thousands of rows.
_FOR_LITTLE_DATA = {"anchors": 0, "batch_size": 32, "batch_unit": "items"}
_LITTLE_FOLDS = 5
# At the full rate, a few hundred rows undo much of what they teach.
_LITTLE_RATE_DIVISOR = 3


@dataclass
class Fold(Job[Recipe]):
    """Trains on the other folds' rows and scores its own. `rows` is the whole data, sorted."""

    measure = "pearson"

    number: int
    rows: Sequence[Row]
    fold_of: Mapping[str, int]
    titles: Mapping[str, str]
    blended: bool = False
    lessons: Lessons | None = None

    def rows_of(self, *, held_out: bool) -> dict[int, Row]:
        anchors = sorted(anchor for anchor, fold in self.fold_of.items() if (fold == self.number) == held_out)
        if self.recipe.anchors and not held_out:
            anchors = shuffled(anchors, self.recipe.fold_seed, "anchors")[: self.recipe.anchors]
        chosen = set(anchors)
        return {n: row for n, row in enumerate(self.rows) if row.key.anchor in chosen}

    def _layout(self, rows: Mapping[int, Row], tokenizer: Tokenizer) -> Layout:
        return Layout(Items([row.key for row in rows.values()], self.recipe), tokenizer, self.recipe, self.titles)

    def examples(self, tokenizer: Tokenizer, epoch: int) -> list[Example]:
        rows = list(self.rows_of(held_out=False).values())
        keys, scores = [row.key for row in rows], [row.score or 0 for row in rows]
        if self.lessons:
            keys, scores = self.lessons.of(rows, self.recipe, epoch)
        layout = Layout(Items(keys, self.recipe), tokenizer, self.recipe, self.titles)
        # A target that is repeated in its group stands once, with its mean score.
        of_row = layout.items.of_row
        labels = np.bincount(of_row, scores) / np.bincount(of_row)
        return layout.for_training(labels.tolist(), derive(self.recipe.seed, self.group, "targets", epoch))

    def predict(self, model: "SpanModel", orders: int) -> tuple[Floats, float | None]:
        from spanscore.inference.prediction import score

        rows = self.rows_of(held_out=True)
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
                for (n, row), score in zip(self.rows_of(held_out=True).items(), scores.tolist(), strict=True)
            ]
            write_out_of_fold(folder, held_out)
        if self.blended:
            write_json(folder / SCORES, scores.tolist())
        return {"pearson": r, "rows": len(scores)}


def _titles(recipe: Recipe, cpc: StrPath | None, phrases: Phrases, parent: Model | None) -> dict[str, str]:
    if cpc is None and parent and recipe.titles != "unused":
        inherited: dict[str, str] = read_json(parent.folder / parent.manifest.members[0].name / CONTEXTS)["titles"]
        if inherited:
            return inherited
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


def score_before(parent: Model, rows: Sequence[Row]) -> float | None:
    return pearson([row.score or 0 for row in rows], parent.score_keys([row.key for row in rows]))


def train_folds(
    recipe: Recipe,
    phrases: Phrases,
    titles: Mapping[str, str],
    numbers: Sequence[int],
    output: Path,
    options: RunOptions,
    lessons: Lessons | None = None,
) -> Manifest:
    from spanscore.training.runs import train_members
    from uspppm.folds import assign_folds

    rows, fold_of = sorted_rows(phrases), assign_folds(phrases, recipe.folds, recipe.fold_seed)
    require_contexts([row.key for row in rows], titles, "This recipe")
    hashes = {"train": data_hash(rows), "titles": content_hash(titles.items()), "folds": folds_hash(fold_of)}
    jobs = [
        Fold(part, f"fold-{number}", None, number, rows, fold_of, titles, bool(recipe.members), lessons)
        for number in numbers
        for part in recipe.parts()
    ]
    options.require_known([job.name for job in jobs])
    held_out = {number: [row for row in rows if fold_of[row.key.anchor] == number] for number in range(recipe.folds)}
    parent = opened(Model, options.parent, options.device)
    for model in (parent, lessons.teacher if lessons else None):
        warn_of_leaks(model, recipe, hashes, ("folds", "fold_seed"))
    before = {f"fold-{number}": score_before(parent, held_out[number]) for number in numbers} if parent else {}
    truth = {number: [row.score or 0 for row in own] for number, own in held_out.items()}
    hashes |= lessons.hashes if lessons else {}
    return train_members(output, TASK, recipe, hashes, jobs, partial(summarise, truth, before), options)


@checked
def train(
    recipe: StrPath | None,
    data: Any,
    output: StrPath,
    *,
    cpc: StrPath | None = None,
    folds: Sequence[int] | None = None,
    overrides: Mapping[str, object] | None = None,
    device: str = "auto",
    checkpoint_minutes: float = 5.0,
    start_from: StrPath | None = None,
    init: StrPath | None = None,
    teacher: StrPath | None = None,
    unlabelled: Any = None,
    reuse: Sequence[StrPath] = (),
    members: Sequence[str] = (),
    hours: Amount | None = None,
    small_checkpoint: bool = False,
) -> dict[str, Any]:
    """Train `folds` (all, by default) of a file or a DataFrame into the model folder `output`; return its scores.

    The same call resumes a stopped run and skips finished folds. `start_from` is the flag `--from`.
    With `init`, a `recipe` of None is that model's, for one fold. After `hours`, the result is `{"paused": where}`.
    """
    parent, tutor = opened(Model, init, device), opened(Model, teacher, device)
    options = RunOptions(device, checkpoint_minutes, hours, small_checkpoint, members)
    options.find_models(SHIPPED, start_from, reuse, init)
    little: dict[str, object] = dict(_FOR_LITTLE_DATA)
    if parent and recipe is None:
        anchors = {row.key.anchor for row in read_phrases(data, labelled=True).rows}
        little["folds"], folds = max(2, min(_LITTLE_FOLDS, len(anchors) // 2)), folds or [0]
        rate = parent.recipe_of(ancestor_of(parent.manifest, "")).learning_rate
        little["learning_rate"] = rate / _LITTLE_RATE_DIVISOR
    settings = choose_recipe(Recipe, recipe, overrides, parent, little)
    require_teacher(settings, teacher, unlabelled)
    if settings.keep == "best":
        raise SpanscoreError(f'{recipe}: keep = "best" would choose on the fold that the CV score reports. Use "last".')
    numbers = list(dict.fromkeys(folds or range(settings.folds)))
    if outside := [number for number in numbers if not 0 <= number < settings.folds]:
        raise UsageError(f"There is no fold {outside[0]}: this recipe has folds 0 to {settings.folds - 1}.")
    phrases = read_phrases(data, labelled=True)
    titles = _titles(settings, cpc, phrases, parent)
    more = [] if unlabelled is None else [row.key for row in read_phrases(unlabelled, labelled=False).rows]
    lessons = Lessons(tutor, more, Path(output), options) if tutor else None
    return until_paused(lambda: train_folds(settings, phrases, titles, numbers, Path(output), options, lessons).scores)
