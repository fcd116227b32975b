"""`blend`: weigh some models or files of predictions, and write the blend as a model folder or as predictions."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spanscore.errors import SpanscoreError, UsageError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.io.outputs import new_folder, require_writable_folder
from spanscore.store import blends
from spanscore.store.card import write_card
from spanscore.store.folders import seed_folders
from spanscore.store.manifest import ANY_LEVEL, MANIFEST, Manifest
from spanscore.store.seen import Seen, held_out_by, held_out_note
from spanscore.systems.base import Floats
from spanscore.systems.copies import copy_into_blend
from spanscore.systems.naming import names_a_model
from spanscore.systems.opened import OpenModel
from spanscore.task import Column, D, Items, M, Mask, OutOfFold, Task

log = logging.getLogger(__name__)

# A model, or the path of some predictions.
Input = OpenModel[Any] | StrPath


@dataclass
class Fit:
    """How the inputs are combined.

    Attributes:
        weights: None until they are given, fitted or made equal.
        thresholds: By level. With none, an item's is the weighted mean of the inputs' own.
        scores: What the blend and each input score on the data that was at hand.
        fitted_on: The data that decided the weights or the thresholds.
        held_out: The blend's scores of that data, each from weights that were fitted on other data.
    """

    weights: Floats | None
    thresholds: dict[str, float]
    scores: dict[str, Any] = field(default_factory=dict)
    fitted_on: Seen = field(default_factory=Seen)
    held_out: Floats | None = None


def blend(
    task: Task[M, D],
    names: Sequence[StrPath],
    output: StrPath,
    *,
    weights: Any = None,
    threshold: float | None = None,
    truth: Any = None,
    fit_on: Sequence[StrPath] = (),
    source: Any = None,
    runtime: Runtime | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Return the `inputs`, their `weights`, and any held-out scores. `pan24.blend` describes the arguments."""
    groups: list[Sequence[StrPath]] = [seed_folders(Path(name)) or [name] for name in names]
    paths = [path for group in groups for path in group]
    inputs = [
        path if not names_a_model(path) and task.is_predictions(path) else task.open(path, runtime) for path in paths
    ]
    models = [model for model in inputs if isinstance(model, task.model_type)]
    files = [file for file in inputs if not isinstance(file, OpenModel)]
    if len(inputs) < 2 and not (files or truth is not None or threshold is not None):
        raise UsageError("A blend needs at least two models.")
    if models and files and source is None:
        raise UsageError("To blend models with files, give the input that the files predict with -i.")
    stand_ins = _stand_ins(task, fit_on, len(inputs), truth)
    data = task.blend_data(models)
    as_model = not files and source is None
    target = Path(output)
    if as_model:
        require_writable_folder(target)
    else:
        target = task.blend_target(target, [*files, *stand_ins, truth, source], force=force)

    fit = Fit(_given_weights(weights, groups), {} if threshold is None else {ANY_LEVEL: threshold})
    out_of_fold = None
    if truth is not None:
        _fit_on_truth(task, fit, stand_ins or inputs, task.labelled_items(truth))
    elif not files and (out_of_fold := task.out_of_fold(models)):
        _fit_out_of_fold(task, fit, models, out_of_fold)
    is_fitted = weights is None and fit.weights is not None
    shares = np.full(len(inputs), 1 / len(inputs)) if fit.weights is None else fit.weights
    scores = fit.scores | {
        "fitted": is_fitted,
        "weights": dict(zip(blends.labels(len(inputs)), shares.tolist(), strict=True)),
    }
    if fit.thresholds:
        scores["thresholds"] = fit.thresholds

    if as_model:
        thresholds = fit.thresholds or _inherited_thresholds(models, shares)
        hashes = {**data, **(out_of_fold.data if out_of_fold else {})}
        manifest = Manifest(models[0].task, None, None, hashes, scores=scores, thresholds=thresholds)
        with new_folder(target) as folder:
            copy_into_blend(models, shares.tolist(), fit.fitted_on, folder, manifest)
            if out_of_fold and fit.held_out is not None and task.held_out_table:
                out_of_fold.write(folder, fit.held_out)
                manifest.list_files(folder, task.held_out_table)
            write_card(folder, manifest, task.model_type.recipe_type)
            manifest.write(folder)
    else:
        task.write_blend(source, files, partial(_blended, task, inputs, shares, fit.thresholds), target)
    return scores | {"inputs": list(map(str, paths))}


def _given_weights(weights: Any, groups: Sequence[Sequence[StrPath]]) -> Floats | None:
    """The seeds in a folder share its weight equally."""
    if weights is None:
        return None
    sizes = np.array([len(group) for group in groups])
    return np.repeat(blends.fixed_weights(weights, len(groups)) / sizes, sizes)


def _stand_ins(task: Task[M, D], fit_on: Sequence[StrPath], inputs: int, truth: Any) -> list[StrPath]:
    """For `--fit-on`: each input's held-out predictions. A trained model's folder stands for its own table of them."""
    paths = [path for name in fit_on for path in seed_folders(Path(name)) or [Path(name)]]
    if paths and (truth is None or len(paths) != inputs):
        raise UsageError(f"--fit-on needs --truth, and one file for each of the {inputs} inputs, in their order.")
    return [
        path / task.held_out_table if task.held_out_table and (path / MANIFEST).exists() else path for path in paths
    ]


def _columns(task: Task[M, D], inputs: Sequence[Input], items: Items, wanted: Mask) -> list[Column]:
    """What each input predicts. All must cover the `wanted` items."""
    columns = []
    for given in inputs:
        if isinstance(given, task.model_type):
            columns.append(task.model_column(given, items, wanted))
        elif not isinstance(given, OpenModel):
            columns.append(task.file_column(given, items))
            if lacking := int(np.isnan(columns[-1].scores[wanted]).sum()):
                raise SpanscoreError(
                    f"{given}: lacks {lacking:,} of the {wanted.sum():,} {task.items} to be blended, "
                    f"from {items.where}. Blend files of the same {task.items}."
                )
    return columns


def _fit_on_truth(task: Task[M, D], fit: Fit, inputs: Sequence[Input], items: Items) -> None:
    """Fit and score on those of `items` that the first file covers, if there is one, and that no model has seen."""
    covered = np.ones(len(items.truth), dtype=bool)
    if files := [file for file in inputs if not isinstance(file, OpenModel)]:
        covered = ~np.isnan(task.file_column(files[0], items).scores)
    if not covered.any():
        raise SpanscoreError(f"{items.where}: has no {task.units} that the predictions cover.")
    seen = Seen.union(model.seen() for model in inputs if isinstance(model, OpenModel))
    owners = np.unique(items.owners[covered]).tolist()
    unseen = [owner for owner in owners if not seen.holds(items.units[owner])]
    if not unseen and fit.weights is None:
        raise SpanscoreError(
            f"{items.where}: a model has seen all of its {task.units} in training. Give others, or --weights."
        )
    if unseen:
        usable = covered & np.isin(items.owners, unseen)
        if _fit(task, fit, items, usable, _columns(task, inputs, items, usable), task.measure):
            fit.fitted_on = Seen.of(items.units[owner] for owner in unseen)
    if note := held_out_note(len(owners), len(unseen), task.units, complete=seen.complete):
        fit.scores["note"] = note


def _fit_out_of_fold(task: Task[M, D], fit: Fit, models: Sequence[M], stored: OutOfFold) -> None:
    members = [(model, member) for model in models for member in model.manifest.all_members]
    if _fit(task, fit, stored.items, np.ones(len(stored.items.truth), dtype=bool), stored.columns, "cv"):
        fit.fitted_on = Seen.union(held_out_by(model.folder, model.manifest, member) for model, member in members)
    fit.scores |= stored.record
    if note := held_out_note(1, 1, task.units, complete=all(member.seen_complete for _, member in members)):
        fit.scores["note"] = note


def _fit(task: Task[M, D], fit: Fit, items: Items, usable: Mask, columns: Sequence[Column], key: str) -> bool:
    """Fit what `fit` lacks on the `usable` items, if anything, and return whether it did.

    The blend's score goes under `key`. No item is scored with weights or thresholds
    that were fitted on its own document or anchor.
    """
    scores = np.array([column.scores[usable] for column in columns]).T
    cutoffs = np.array([column.thresholds[usable] for column in columns]).T
    truth = items.truth[usable]
    owners = items.owners[usable]
    was_given = fit.weights is not None
    if fit.weights is None:
        fit.weights = blends.fit_weights(scores, truth)
        item_weights = blends.cross_fitted_weights(scores, truth, owners)
    else:
        item_weights = np.broadcast_to(fit.weights, scores.shape)
    fit.held_out = blended = (scores * item_weights).sum(1).clip(0, 1)
    thresholds = (cutoffs * item_weights).sum(1)
    folds = blends.folds_of(owners)

    has_fitted_thresholds = False
    if fit.thresholds:
        cutoffs[:] = thresholds[:] = fit.thresholds[ANY_LEVEL]
    elif items.levels is not None and folds.any():
        levels = items.levels[usable]
        inherited = thresholds.copy()
        fit.thresholds = _thresholds(task, truth, scores @ fit.weights, cutoffs @ fit.weights, levels)
        has_fitted_thresholds = bool(fit.thresholds)
        for tested in (folds == fold for fold in np.unique(folds)):
            if others := _thresholds(task, truth[~tested], blended[~tested], inherited[~tested], levels[~tested]):
                thresholds[tested] = _by_level(others, levels[tested])
    each = [task.score(items, usable, margins) for margins in (scores - cutoffs).T]
    fit.scores = {key: task.score(items, usable, blended - thresholds), task.items: len(truth)}
    fit.scores["models"] = dict(zip(blends.labels(len(each)), each, strict=True))
    return has_fitted_thresholds or not was_given


def _thresholds(task: Task[M, D], truth: Floats, scores: Floats, inherited: Floats, levels: Any) -> dict[str, float]:
    """The best threshold for all items, and for each level that has both answers."""
    chosen = {ANY_LEVEL: np.ones(len(truth), dtype=bool)} | {str(level): levels == level for level in np.unique(levels)}
    found = {name: task.fit_threshold(truth[m], scores[m], float(inherited[m].mean())) for name, m in chosen.items()}
    return {name: value for name, value in found.items() if value is not None}


def _by_level(thresholds: dict[str, float], levels: Any) -> Floats:
    return np.array([thresholds.get(str(level), thresholds[ANY_LEVEL]) for level in levels])


def _inherited_thresholds(models: Sequence[M], weights: Floats) -> dict[str, float]:
    """A blend lists its inputs' models one by one, so it must take over the thresholds of an input that is a blend."""
    if not any(model.manifest.thresholds for model in models):
        return {}
    each = [{level or ANY_LEVEL: value for level, value in model.thresholds.items()} for model in models]
    each = [{ANY_LEVEL: float(np.mean(list(thresholds.values())))} | thresholds for thresholds in each]
    levels = list(dict.fromkeys(level for thresholds in each for level in thresholds))
    return dict(zip(levels, (weights @ np.array([_by_level(t, levels) for t in each])).tolist(), strict=True))


def _blended(
    task: Task[M, D], inputs: Sequence[Input], weights: Floats, thresholds: dict[str, float], items: Items
) -> Column:
    columns = _columns(task, inputs, items, np.ones(len(items.owners), dtype=bool))
    scores, inherited = (weights @ np.array(values) for values in zip(*columns, strict=True))
    return Column(scores.clip(0, 1), _by_level(thresholds, items.levels) if thresholds else inherited.clip(0, 1))
