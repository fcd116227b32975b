"""Blends: weights for several models' predictions, and one folder that holds the models."""

import math
import numbers
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spanscore.errors import SpanscoreError, UsageError
from spanscore.io.outputs import new_folder
from spanscore.store.card import write_card
from spanscore.store.manifest import Manifest, WholeModel
from spanscore.store.seen import TRAINED_ON, Seen, seen_by

Floats = NDArray[np.float64]
_FOLDS = 5


def fixed_weights(weights: Any, models: int) -> Floats:
    """The user's `weights` for so many `models`, checked, and scaled to add up to 1."""
    if isinstance(weights, str | bytes | Mapping | Set) or not isinstance(weights, Collection):
        raise UsageError(f"weights must be a list of numbers, in the order of the models, not {weights!r}.")
    if len(weights) != models:
        raise UsageError(f"There are {models} models but {len(weights)} weights. Give one for each.")
    if not all(isinstance(w, numbers.Real) and not w < 0 and w < math.inf for w in weights) or not any(weights):
        raise UsageError("Weights must be numbers of 0 or more, and not all 0.")
    # First by the largest, since the sum of huge weights would overflow.
    scaled = np.array([weight / max(weights) for weight in weights], dtype=float)
    return np.asarray(scaled / scaled.sum())


def fit_weights(predictions: Floats, truth: Floats) -> Floats:
    """The non-negative weights, adding up to 1, that give `predictions` of [items, models] the highest r."""
    from scipy.optimize import nnls

    weights = nnls(predictions - predictions.mean(axis=0), truth - truth.mean())[0]
    if not weights.any():
        raise SpanscoreError("No model correlates positively with the truth, so no weights fit. Give --weights.")
    return np.asarray(weights / weights.sum())


def cross_fitted_weights(predictions: Floats, truth: Floats, groups: ArrayLike) -> Floats:
    """[items, models]: for each fifth of the `groups`, anchors or documents, weights fitted on the other four."""
    folds = np.unique(groups, return_inverse=True)[1] % _FOLDS
    if not folds.any():
        raise SpanscoreError("One held-out anchor or document is too few to fit and score weights. Give --weights.")
    weights = np.empty_like(predictions)
    for fold in np.unique(folds):
        own = folds == fold
        weights[own] = fit_weights(predictions[~own], truth[~own])
    return weights


def weights_to_use_and_score(
    predictions: Floats, truth: Floats, groups: ArrayLike, given: Floats | None
) -> tuple[Floats, Floats]:
    """The blend's weights, `given` or else fitted, and [items, models] weights that were not fitted on their item."""
    if given is None:
        return fit_weights(predictions, truth), cross_fitted_weights(predictions, truth, groups)
    return given, np.broadcast_to(given, predictions.shape)


def labels(count: int) -> list[str]:
    """What results and subfolders call the models of a blend."""
    return [f"model{number}" for number in range(1, count + 1)]


def described(weights: Floats, *, fitted: bool) -> dict[str, Any]:
    """The weights as a blend's result shows them."""
    return {"fitted": fitted, "weights": dict(zip(labels(len(weights)), weights.tolist(), strict=True))}


@contextmanager
def writing_blend(
    sources: Sequence[tuple[Path, Manifest]], weights: Floats, fitted_on: Seen, output: Path, blend: Manifest
) -> Iterator[Path]:
    """Write a blend's folder, whole or not at all. The block gets the folder, and may add files of its own.

    Args:
        sources: Each model's folder and manifest. One that is itself a blend gives all of its models.
        weights: One for each source. A source whose weight is 0 is left out.
        fitted_on: The data that the weights were fitted on.
        output: A new or empty folder.
        blend: The new manifest, with its scores.
    """
    with new_folder(output) as target:
        for (source, manifest), label, weight in zip(sources, labels(len(sources)), weights.tolist(), strict=True):
            if weight:
                manifest.require_intact(source, manifest.files)
                blend.blend += [
                    _copy(source, manifest, model, label, weight, target, blend) for model in manifest.models
                ]
                fitted_on |= seen_by(source, manifest, [])
        if fitted_on.hashes:
            fitted_on.write(target / TRAINED_ON)
            blend.list_files(target, TRAINED_ON)
        yield target
        write_card(target, blend)
        blend.write(target)


def _copy(
    source: Path, manifest: Manifest, model: WholeModel, label: str, weight: float, target: Path, blend: Manifest
) -> WholeModel:
    """Copy one model's files under names that begin with `label`, and return its record with those names."""

    def renamed(name: str | None) -> Any:
        return name and f"{label}-{name}"

    copies = {model.calibration: renamed(model.calibration)} if model.calibration else {}
    for part in model.parts:
        # A carried base encoder keeps its name, so that the models share one copy.
        copies |= {
            path: renamed(path) if path.startswith(f"{part.name}/") else path for path in manifest.files_of(part)
        }
    for path, copy in copies.items():
        (target / copy).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / path, target / copy)
        blend.files[copy] = manifest.files[path]
    members = [replace(m, name=renamed(m.name), replaces=renamed(m.replaces)) for m in model.members]
    if model.weight is None:
        members = [replace(member, weight=weight * member.weight) for member in members]
    return WholeModel(
        weight=model.weight and weight * model.weight,
        recipe=model.recipe,
        members=members,
        stacker=model.stacker and replace(model.stacker, name=renamed(model.stacker.name)),
        calibration=renamed(model.calibration),
    )
