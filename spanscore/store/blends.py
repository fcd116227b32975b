"""Blends: weights for several models' predictions, and one folder that holds the models."""

import math
import numbers
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spanscore.errors import SpanscoreError, UsageError
from spanscore.io.files import new_folder, require_outside
from spanscore.store.card import write_card
from spanscore.store.manifest import Manifest, weight_of

Floats = NDArray[np.float64]
_PARTS = 5


def fixed_weights(weights: Any, models: int) -> Floats:
    if isinstance(weights, str) or not isinstance(weights, Collection):
        raise UsageError(f"weights must be a list of numbers, not {weights!r}.")
    if len(weights) != models:
        raise UsageError(f"There are {models} models but {len(weights)} weights. Give one for each.")
    if not all(isinstance(w, numbers.Real) and 0 <= float(w) < math.inf for w in weights) or not any(weights):
        raise UsageError("Weights must be numbers of 0 or more, and not all 0.")
    return np.array([weight / sum(weights) for weight in weights])


def fit_weights(predictions: Floats, truth: Floats) -> Floats:
    """The non-negative weights of [items, models] with the highest r, adding up to 1."""
    from scipy.optimize import nnls

    weights = nnls(predictions - predictions.mean(axis=0), truth - truth.mean())[0]
    if not weights.any():
        raise SpanscoreError("No model correlates positively with the truth, so no weights fit. Give --weights.")
    return np.asarray(weights / weights.sum())


def cross_fitted(predictions: Floats, truth: Floats, groups: ArrayLike) -> Floats:
    """Blend each fifth of the groups, which are anchors or documents, with weights fitted on the other four."""
    parts = np.unique(groups, return_inverse=True)[1] % _PARTS
    if not parts.any():
        raise SpanscoreError("One held-out anchor or document is too few to fit and score weights. Give --weights.")
    blended = np.empty(len(truth))
    for part in np.unique(parts):
        own = parts == part
        blended[own] = predictions[own] @ fit_weights(predictions[~own], truth[~own])
    return blended


def weighed(predictions: Floats, truth: Floats, groups: ArrayLike, weights: Floats | None) -> tuple[Floats, Floats]:
    """`weights`, or else fitted ones, and a blend to score that was not fitted on what it predicts."""
    if weights is None:
        return fit_weights(predictions, truth), cross_fitted(predictions, truth, groups)
    return weights, predictions @ weights


def described(weights: Floats, *, fitted: bool) -> dict[str, Any]:
    return {"fitted": fitted, "weights": dict(zip(labels(len(weights)), weights.tolist(), strict=True))}


def labels(count: int) -> list[str]:
    return [f"model{number}" for number in range(1, count + 1)]


@contextmanager
def written(sources: Sequence[tuple[Path, Manifest]], weights: Floats, output: Path, blend: Manifest) -> Iterator[Path]:
    """Write `blend` with the parts of each source whose weight is above 0. The block may add files of its own."""
    for source, _ in sources:
        require_outside(output, source)
    with new_folder(output) as target:
        _copy_models(sources, weights, target, blend)
        yield target
        write_card(target, blend)
        blend.write(target)


def _copy_models(sources: Sequence[tuple[Path, Manifest]], weights: Floats, target: Path, blend: Manifest) -> None:
    for (source, manifest), label, weight in zip(sources, labels(len(sources)), weights.tolist(), strict=True):
        if not weight:
            continue
        manifest.require_intact(source, manifest.files)
        for member in manifest.members:
            total = weight_of(manifest.members, member.route)
            blend.members.append(replace(member, name=f"{label}-{member.name}", weight=weight * member.weight / total))
        for stage in manifest.stages:
            read = [f"{label}-{member.name}" for member in manifest.read_by(stage)]
            blend.stages.append(
                replace(stage, name=f"{label}-{stage.name}", recipe=stage.recipe or manifest.recipe, members=read)
            )
        for part in manifest.parts:
            for path in manifest.files_of(part):
                # A carried base encoder keeps its name, so that members share one copy.
                copy = f"{label}-{path}" if path.startswith(f"{part.name}/") else path
                (target / copy).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source / path, target / copy)
                blend.files[copy] = manifest.files[path]
