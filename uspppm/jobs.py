"""From rows of phrases to the members that a recipe trains on them."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from evaluator.metrics import pearson
from evaluator.patents.phrases import Key, Phrases, Row, anchor_units
from spanscore.errors import SpanscoreError
from spanscore.io.files import content_hash, write_json
from spanscore.model.examples import Example, Grade
from spanscore.model.tokenizer import Tokenizer
from spanscore.plan import Group, plan_members
from spanscore.seeding import derive, shuffled, uniform
from spanscore.store.seen import Seen, Unit, held_out_note
from spanscore.training.jobs import Job
from spanscore.training.teacher import Teacher
from uspppm.distillation import soft_labels
from uspppm.layouts import Items, Label, Layout
from uspppm.model import Model
from uspppm.out_of_fold import SCORES, HeldOut, write_out_of_fold
from uspppm.recipe import CONTEXTS, Recipe

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel

log = logging.getLogger(__name__)

_MOST_GRADES = 32


@dataclass
class Dataset:
    """A run's data.

    Attributes:
        rows: All of them, sorted, so that the file's order has no effect. A row's place here is its number.
        fold_of: The fold of each anchor.
        titles: The CPC titles, by code.
        rated: Whether a member trains on the rows' ratings.
        wanted: The folds to train. None is a refit on all of the data.
    """

    rows: list[Row]
    fold_of: Mapping[str, int]
    titles: Mapping[str, str]
    rated: bool = False
    wanted: Sequence[int | None] = ()

    @classmethod
    def of(
        cls, phrases: Phrases, recipe: Recipe, titles: Mapping[str, str], recorded_folds: str | None = None
    ) -> "Dataset":
        """`recorded_folds` is the hash of the folds of a model that exists, which it keeps."""
        from uspppm.folds import assign_folds, given_folds

        folds = None
        if recorded_folds and phrases.rows[0].fold is not None:
            # The model may have drawn its own folds, despite the column.
            with suppress(SpanscoreError):
                drawn = assign_folds(phrases, recipe.folds, recipe.fold_seed)
                folds = drawn if _folds_hash(drawn) == recorded_folds else None
        folds = folds or given_folds(phrases) or assign_folds(phrases, recipe.folds, recipe.fold_seed)
        graded = any(member.rating_weight for _, member in recipe.tables().values())
        return cls(sorted_rows(phrases), folds, titles, graded and any(row.rating for row in phrases.rows))

    @cached_property
    def hashes(self) -> dict[str, str]:
        """What the manifest records of it."""
        folds = _folds_hash(self.fold_of)
        hashes = {"train": rows_hash(self.rows), "titles": content_hash(self.titles.items()), "folds": folds}
        if self.rated:
            hashes["ratings"] = content_hash(row.rating for row in self.rows)
        return hashes

    @cached_property
    def units(self) -> dict[str, Unit]:
        return anchor_units(row.key for row in self.rows)

    def held_out(self, fold: int | None, unless: Seen | None = None) -> dict[int, Row]:
        """The rows of `fold` by their numbers, without the anchors that are in `unless`. None has no rows."""
        anchors = {anchor for anchor, number in self.fold_of.items() if number == fold}
        anchors = {anchor for anchor in anchors if not (unless and unless.holds(self.units[anchor]))}
        return {number: row for number, row in enumerate(self.rows) if row.key.anchor in anchors}

    def note(self, fold: int | None, seen: Seen) -> str | None:
        """What must be said beside a score of `fold` by a model that has `seen`."""
        if fold is None:
            return "Trained on all of the data, so it has no held-out score."
        anchors = [anchor for anchor, number in self.fold_of.items() if number == fold]
        unseen = sum(not seen.holds(self.units[anchor]) for anchor in anchors)
        return held_out_note(len(anchors), unseen, "anchors", complete=seen.complete)


def _folds_hash(fold_of: Mapping[str, int]) -> str:
    return content_hash(sorted(fold_of.items()))


def sorted_rows(phrases: Phrases) -> list[Row]:
    return sorted(phrases.rows, key=lambda row: (row.key, row.score, row.id, row.rating))


def rows_hash(rows: Sequence[Row]) -> str:
    return content_hash((row.id, row.key, row.score) for row in rows)


def r_of(rows: Mapping[int, Row], scores: Mapping[int, float]) -> float | None:
    """Pearson r on `rows`, of `scores` by row number. None if there are no rows, or a side is constant."""
    return pearson([row.score or 0 for row in rows.values()], [scores[number] for number in rows]) if rows else None


@dataclass
class FoldJob(Job[Recipe]):
    """Trains one member on the other folds' rows, and scores its own. With no fold, it trains on every row.

    Attributes:
        in_ensemble: Whether its fold has other members, whose mean is scored too.
        rescored: After `rescore`, its score of each row of its fold, by the row's number.
    """

    measure = "pearson"

    data: Dataset
    in_ensemble: bool = False
    teacher: Teacher[Model] | None = None
    rescored: dict[int, float] | None = field(default=None, init=False)

    @cached_property
    def training_rows(self) -> list[Row]:
        anchors = sorted(anchor for anchor, fold in self.data.fold_of.items() if fold != self.spec.fold)
        if self.recipe.anchors:
            anchors = shuffled(anchors, self.recipe.fold_seed, "anchors")[: self.recipe.anchors]
        chosen = set(anchors)
        return [row for row in self.data.rows if row.key.anchor in chosen]

    @cached_property
    def _unlabelled(self) -> list[Key]:
        """The teacher's further rows, without the anchors that this member holds out."""
        given = self.teacher.unlabelled if self.teacher else []
        held_out = Seen.of(self.held_out_units())
        usable = {anchor for anchor, unit in anchor_units(given).items() if not held_out.holds(unit)}
        return [key for key in given if key.anchor in usable]

    def data_hash(self) -> str:
        return content_hash([self.data.hashes, self.teacher and self.teacher.hashes])

    def training_data(self) -> Seen:
        seen = Seen.of(anchor_units([*(row.key for row in self.training_rows), *self._unlabelled]).values())
        return seen | self.teacher.seen if self.teacher else seen

    def held_out_units(self) -> list[Unit]:
        return [self.data.units[anchor] for anchor, fold in self.data.fold_of.items() if fold == self.spec.fold]

    def characters(self) -> int:
        # V1 and V2 repeat the anchor and the context in every row.
        repeated = self.recipe.layout != "v3"
        return sum(len("".join(row.key) if repeated else row.key.target) for row in self.training_rows)

    def _layout(self, keys: Sequence[Key], tokenizer: Tokenizer) -> Layout:
        return Layout(Items(keys, self.recipe), tokenizer, self.recipe, self.data.titles)

    def examples(self, tokenizer: Tokenizer, epoch: int) -> list[Example]:
        rows = self.training_rows
        grades = grades_of(self.training_rows)
        keys, scores = [row.key for row in rows], [row.score or 0 for row in rows]
        if self.teacher:
            keys, scores = soft_labels(self.teacher, rows, self._unlabelled, self.recipe, epoch)
        seed = derive(self.recipe.seed, self.spec.group, "targets", epoch)
        layout = self._layout(keys, tokenizer)
        # The rows that only the teacher labels come last, and have no grade.
        labels = [Label(score, grade) for score, grade in zip_longest(scores, grades)]
        examples = layout.for_training(_item_labels(layout, labels), seed)
        if self.recipe.ranking_share:
            keys, labels = ranking_pairs(rows, self.recipe.ranking_share, seed)
            layout = self._layout(keys, tokenizer)
            examples += layout.lone_pairs(_item_labels(layout, labels))
        return examples

    def predict(self, model: "SpanModel", orders: int) -> dict[int, float]:
        """The score of every row of its fold, by number."""
        from spanscore.inference.prediction import score

        if not (rows := self.data.held_out(self.spec.fold)):
            return {}
        layout = self._layout([row.key for row in rows.values()], model.tokenizer)
        scores = score(model, layout.for_prediction(orders), len(layout.items.keys))[layout.items.of_row]
        return dict(zip(rows, scores.tolist(), strict=True))

    def scored_rows(self) -> dict[int, Row]:
        """The rows of its fold whose anchors neither it nor an ancestor has seen."""
        return self.data.held_out(self.spec.fold, unless=self.seen)

    def validate(self, model: "SpanModel") -> float | None:
        rows = self.scored_rows()
        return r_of(rows, self.predict(model, orders=1)) if rows else None

    def rescore(self, model: "SpanModel") -> float | None:
        self.rescored = self.predict(model, self.recipe.orders)
        return r_of(self.scored_rows(), self.rescored)

    def finish(self, model: "SpanModel", kept_score: float | None, folder: Path) -> dict[str, Any]:
        for warning in self._layout([row.key for row in self.data.rows], model.tokenizer).cut_warnings():
            log.warning("%s", warning)
        classes = sorted({row.key.context for row in self.data.rows})
        write_json(folder / CONTEXTS, {"classes": classes, "titles": self.data.titles})
        scores = self.predict(model, self.recipe.orders)
        rows = self.scored_rows()
        if self.recipe.store_predictions and rows and self.spec.fold is not None:
            anchors = {anchor: number for number, anchor in enumerate(sorted(self.data.fold_of))}
            held_out = [
                HeldOut(
                    (row.id,) if row.id else row.typed,
                    scores[n],
                    row.score or 0,
                    self.spec.fold,
                    n,
                    anchors[row.key.anchor],
                )
                for n, row in rows.items()
            ]
            write_out_of_fold(folder, held_out)
        if self.in_ensemble and scores:
            write_json(folder / SCORES, list(scores.values()))
        note = self.data.note(self.spec.fold, self.seen)
        return {"pearson": r_of(rows, scores), "rows": len(rows)} | ({"note": note} if note else {})


def grades_of(rows: Sequence[Row]) -> list[Grade]:
    """Each row's class: its rating with its score. If those are too many to learn, its score to the nearest tenth."""
    grades = [Grade(row.rating, row.score or 0) for row in rows]
    return grades if len(set(grades)) <= _MOST_GRADES else [Grade("", round(grade.score, 1)) for grade in grades]


def _item_labels(layout: Layout, labels: Sequence[Label]) -> list[Label]:
    """A target that its group repeats stands once, with the mean of its rows' scores and the first one's grade."""
    items = layout.items.of_row
    means = np.bincount(items, [label.score for label in labels]) / np.bincount(items)
    first_rows = np.unique(items, return_index=True)[1]
    return [Label(mean, labels[row].grade) for mean, row in zip(means.tolist(), first_rows, strict=True)]


def ranking_pairs(rows: Sequence[Row], share: float, seed: int) -> tuple[list[Key], list[Label]]:
    """Pairs like those that `rank` scores, for a `share` of `rows`, with their labels.

    Half are rows as they are. In the others the target comes from another anchor and is labelled 0: half of those
    from the same CPC class, where the data has one. Half of each kind have no context, as most rankings have none.
    """
    known = {row.key[:2] for row in rows}
    of_class = defaultdict(list)
    for row in rows:
        of_class[row.key.context].append(row)
    keys, labels = [], []
    for number, (row, grade) in enumerate(zip(rows, grades_of(rows), strict=True)):
        if uniform(seed, "ranking", number) >= share:
            continue
        key = row.key
        label = Label(row.score or 0, grade)
        kind = derive(seed, "kind", number) % 4
        if kind >= 2:
            pool = of_class[key.context] if kind == 3 else rows
            key = key._replace(target=pool[derive(seed, "other", number) % len(pool)].key.target)
            label = Label(0.0)
            if key[:2] in known or key.anchor == key.target:
                continue
        keys.append(key._replace(context="") if derive(seed, "context", number) % 2 else key)
        labels.append(label)
    return keys, labels


def plan_jobs(
    data: Dataset, recipe: Recipe, folds: Sequence[int | None], teacher: Teacher[Model] | None = None
) -> list[FoldJob]:
    """A job for each member of each of `folds`. The fold None is a refit on all of the data."""
    groups = [Group("all") if fold is None else Group(f"fold-{fold}", fold) for fold in folds]
    return [FoldJob(spec, data, bool(recipe.members), teacher) for spec in plan_members(recipe, groups)]
