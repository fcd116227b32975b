"""Both tasks' measures, from sums, so that a resample only has to add rows."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spanscore.errors import SpanscoreError

Floats = NDArray[np.float64]


def _paired(truth: ArrayLike, predicted: ArrayLike) -> tuple[Floats, Floats]:
    try:
        x, y = np.asarray(truth, dtype=float), np.asarray(predicted, dtype=float)
    except (TypeError, ValueError) as error:
        raise SpanscoreError(f"Truth and predictions must be two lists of numbers: {error}.") from error
    if x.ndim != 1 or x.shape != y.shape or not len(x):
        raise SpanscoreError(f"Truth and predictions must be two lists of one length, not {x.shape} and {y.shape}.")
    if not np.isfinite([x, y]).all():
        raise SpanscoreError("Truth and predictions must be finite numbers.")
    return x, y


def confusion_rows(truth: ArrayLike, predicted: ArrayLike) -> Floats:
    """One row a pair, with a 1 under true negative, false positive, false negative or true positive."""
    x, y = _paired(truth, predicted)
    if not np.isin([x, y], (0, 1)).all():
        raise SpanscoreError("Macro-F1 needs labels 0 and 1. Apply a threshold to probabilities first.")
    return np.asarray(np.eye(4)[(2 * x + y).astype(int)])


def f1_from_sums(sums: Floats) -> Floats:
    """Macro-F1 over labels 0 and 1 along the last axis, with 0 for a zero division, as PAN has it."""
    tn, fp, fn, tp = np.moveaxis(sums, -1, 0)
    return np.asarray((2 * tn / np.maximum(2 * tn + fp + fn, 1) + 2 * tp / np.maximum(2 * tp + fp + fn, 1)) / 2)


def precision_and_recall(truth: ArrayLike, predicted: ArrayLike) -> tuple[float | None, float | None]:
    """Those of label 1. Each is None where nothing is predicted to be 1, or nothing is."""
    _, fp, fn, tp = confusion_rows(truth, predicted).sum(axis=0).tolist()
    return tp / (tp + fp) if tp + fp else None, tp / (tp + fn) if tp + fn else None


def has_both_labels(sums: Floats) -> NDArray[np.bool_]:
    """Where the truth lacks a label, even a perfect answer has a macro-F1 of 0.5."""
    return np.asarray((sums[..., :2].sum(-1) > 0) & (sums[..., 2:].sum(-1) > 0))


def macro_f1(truth: ArrayLike, predicted: ArrayLike) -> float:
    return float(f1_from_sums(confusion_rows(truth, predicted).sum(axis=0)))


def moment_rows(truth: ArrayLike, predicted: ArrayLike) -> Floats:
    """One row an item: 1, x, y, xx, yy, xy, of standardised values, so that systems share a scale."""

    def standardised(array: Floats) -> Floats:
        # First by a power of two, which is exact, so that no square overflows.
        array = np.ldexp(array, -int(np.frexp(np.abs(array).max())[1]))
        return np.asarray((array - array.mean()) / array.std() if np.ptp(array) else np.zeros_like(array))

    x, y = map(standardised, _paired(truth, predicted))
    return np.stack([np.ones_like(x), x, y, x * x, y * y, x * y], axis=-1)


def r_from_sums(sums: Floats) -> Floats:
    """Pearson r along the last axis; NaN where either side is constant."""
    n, x, y, xx, yy, xy = np.moveaxis(sums, -1, 0)
    spread_x, spread_y = n * xx - x * x, n * yy - y * y
    varies = (spread_x > 1e-12 * n * xx) & (spread_y > 1e-12 * n * yy)
    r = (n * xy - x * y) / np.sqrt(np.where(varies, spread_x * spread_y, 1))
    return np.where(varies, np.clip(r, -1, 1), np.nan)


def both_vary(sums: Floats) -> NDArray[np.bool_]:
    return np.asarray(~np.isnan(r_from_sums(sums)))


def defined(value: float | Floats) -> float | None:
    """NaN as None, which JSON can hold."""
    return None if math.isnan(value) else float(value)


def pearson(truth: ArrayLike, predicted: ArrayLike) -> float | None:
    """Pearson r, or None where it is undefined because one side is constant."""
    return defined(r_from_sums(moment_rows(truth, predicted).sum(axis=0)))


def mean_squared_error(truth: ArrayLike, predicted: ArrayLike) -> float:
    return float(np.mean(np.subtract(*_paired(truth, predicted)) ** 2))
