"""A whole model's held-out scores, from its members': each fold's ensemble, and the cross-validation score."""

import logging
import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evaluator.metrics import pearson
from spanscore.inference.runtime import Runtime
from spanscore.io.files import read_json
from spanscore.store.manifest import Manifest, Member
from spanscore.store.seen import Seen, trained_on
from spanscore.training.stages import Training
from uspppm.jobs import Dataset, r_of
from uspppm.model import Model
from uspppm.out_of_fold import OOF, SCORES, HeldOut, read_out_of_fold, write_out_of_fold
from uspppm.recipe import Recipe

log = logging.getLogger(__name__)

# A pooled r this far below the mean of the folds' own is more than the usual loss from pooling.
_POOLING_LOSS = 0.1


def whole_folds(model_members: Sequence[Member], tables: int) -> dict[int, list[Member]]:
    """The members of each fold that has one for each of the recipe's `tables`."""
    folds = defaultdict(list)
    for member in model_members:
        if member.fold is not None:
            folds[member.fold].append(member)
    return {fold: members for fold, members in sorted(folds.items()) if len(members) >= tables}


def mean_scores(members: Sequence[Member], scores: Sequence[Mapping[int, float]]) -> dict[int, float]:
    """The weighted mean of the members' `scores`, by row number, for the rows that all of them have."""
    shared = [number for number in scores[0] if all(number in of_member for of_member in scores)]
    table = np.array([[of_member[number] for number in shared] for of_member in scores])
    means = np.average(table, axis=0, weights=[member.weight for member in members])
    return dict(zip(shared, means.tolist(), strict=True))


def seen_in_fold(folder: Path, manifest: Manifest, members: Sequence[Member]) -> Seen:
    """What any of one fold's `members` has trained on."""
    return Seen.union(trained_on(folder, manifest, member) for member in members)


def score_before(parent: Model, data: Dataset, fold: int | None) -> float | None:
    """The r of `parent` on the anchors of `fold` that it has not seen, or None if there are none."""
    rows = data.held_out(fold, unless=parent.seen())
    if not rows:
        return None
    return r_of(rows, dict(zip(rows, parent.score_keys([row.key for row in rows.values()]), strict=True)))


def summarise(training: Training[Recipe, Dataset], manifest: Manifest) -> None:
    """Set the scores of a `manifest` with any number of trained members, and write its out-of-fold predictions."""
    folder = training.workspace.folder
    data = training.data
    options = training.options
    before = dict(manifest.scores.get("before", {}))
    if options.parent:
        parent = Model(options.parent, Runtime(options.device))
        groups = {m.group: m.fold for m in manifest.members if m.fold is not None and m.group not in before}
        before |= {group: score_before(parent, data, fold) for group, fold in groups.items()}
    scores: dict[str, Any] = {"folds": {m.name: m.scores["pearson"] for m in manifest.members if m.fold is not None}}
    if before:
        scores["before"] = before
    rows: list[HeldOut] = []
    for fold, members in whole_folds(manifest.members, len(training.recipe.tables())).items():
        if len(members) > 1:
            each = [dict(zip(data.held_out(fold), read_json(folder / m.name / SCORES), strict=True)) for m in members]
            unseen = data.held_out(fold, unless=seen_in_fold(folder, manifest, members))
            scores.setdefault("ensembles", {})[members[0].group] = r_of(unseen, mean_scores(members, each))
        if all(f"{member.name}/{OOF}" in manifest.files for member in members):
            stored = [read_out_of_fold(folder / member.name) for member in members]
            means = mean_scores(members, [{row.row: row.score for row in table} for table in stored])
            rows += [row._replace(score=means[row.row]) for row in stored[0] if row.row in means]
    if rows:
        write_out_of_fold(folder, rows)
        manifest.list_files(folder, OOF)
        scores |= {"cv": pearson([row.truth for row in rows], [row.score for row in rows]), "rows": len(rows)}
        done, folds = len({row.fold for row in rows}), len(set(data.fold_of.values()))
        if done < folds:
            scores["cv_folds"] = [done, folds]
    if notes := {member.name: member.scores["note"] for member in manifest.members if "note" in member.scores}:
        scores["notes"] = notes
    manifest.scores = scores


def warn_of_weak_scores(manifest: Manifest) -> None:
    """Say so if a member has learnt nothing, or if the folds' predictions do not share a scale."""
    for member in manifest.members:
        r, rows = member.scores["pearson"], member.scores["rows"]
        # With no relation at all, r lies within 2 / sqrt(rows) of 0 nineteen times in twenty.
        if rows and (r is None or r < 2 / math.sqrt(rows)):
            log.warning(
                "%s is no better than a constant answer: its held-out r is not clearly above 0. "
                "Train for longer, on more data, or with another learning_rate.",
                member.name,
            )
    by_fold = [r for r in manifest.scores.get("ensembles", manifest.scores.get("folds", {})).values() if r is not None]
    if (
        by_fold
        and (pooled := manifest.scores.get("cv")) is not None
        and pooled < statistics.fmean(by_fold) - _POOLING_LOSS
    ):
        log.warning(
            "The pooled r, %.4f, lies far below the mean of the folds' own, %.4f. The folds score on different "
            "scales, which usually means that they are undertrained.",
            *(pooled, statistics.fmean(by_fold)),
        )
