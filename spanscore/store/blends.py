"""Blends: weights for several models' predictions."""

import math
import numbers
from collections.abc import Collection, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spanscore.errors import SpanscoreError, UsageError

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


def folds_of(groups: ArrayLike) -> NDArray[np.intp]:
    """For each item, which fifth of the `groups`, anchors or documents, it belongs to."""
    return np.unique(groups, return_inverse=True)[1] % _FOLDS


def cross_fitted_weights(predictions: Floats, truth: Floats, groups: ArrayLike) -> Floats:
    """[items, models]: for each fifth of the `groups`, weights fitted on the other four."""
    folds = folds_of(groups)
    if not folds.any():
        raise SpanscoreError("One held-out anchor or document is too few to fit and score weights. Give --weights.")
    weights = np.empty_like(predictions)
    for fold in np.unique(folds):
        tested = folds == fold
        weights[tested] = fit_weights(predictions[~tested], truth[~tested])
    return weights


def labels(count: int) -> list[str]:
    """What results and subfolders call the models of a blend."""
    return [f"model{number}" for number in range(1, count + 1)]
