"""Blending models that were trained on the same folds."""

import dataclasses
import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evaluator.metrics import Floats, pearson
from spanscore.errors import SpanscoreError, UsageError
from spanscore.inference.ensemble import model_folder, open_model
from spanscore.io.files import StrPath, new_folder, require_outside
from spanscore.store.card import write_card
from spanscore.store.manifest import Manifest
from uspppm.out_of_fold import OOF, HeldOut, read_out_of_fold, write_out_of_fold
from uspppm.prediction import SHIPPED
from uspppm.recipe import TASK

PAPER_WEIGHTS = {
    "microsoft/deberta-v3-large": 0.35,
    "anferico/bert-for-patents": 0.20,
    "google/electra-large-discriminator": 0.25,
    "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli": 0.20,
}
_PARTS = 5


def fit_weights(predictions: Floats, truth: Floats) -> Floats:
    """The non-negative weights with the highest r, adding up to 1. r ignores scale and offset."""
    from scipy.optimize import nnls

    weights = nnls(predictions - predictions.mean(axis=0), truth - truth.mean())[0]
    if not weights.any():
        raise SpanscoreError("No model correlates positively with the truth, so no weights fit. Give --weights.")
    return np.asarray(weights / weights.sum())


def cross_fitted(predictions: Floats, truth: Floats, anchors: Sequence[int]) -> Floats:
    """Blend each fifth of the anchors with weights that were fitted on the other four."""
    parts = np.unique(anchors, return_inverse=True)[1] % _PARTS
    if not parts.any():
        raise SpanscoreError("One held-out anchor is too few to fit and score weights. Give --weights.")
    blended = np.empty(len(truth))
    for part in np.unique(parts):
        own = parts == part
        blended[own] = predictions[own] @ fit_weights(predictions[~own], truth[~own])
    return blended


def _paper_weights(manifests: Sequence[Manifest]) -> list[float]:
    encoders = [manifest.recipe["encoder"] if manifest.recipe else "a blend" for manifest in manifests]
    if sorted(encoders) != sorted(PAPER_WEIGHTS):
        raise UsageError(f"The paper's weights need one model of each of {', '.join(PAPER_WEIGHTS)}. Give numbers.")
    return [PAPER_WEIGHTS[encoder] for encoder in encoders]


def _fixed_weights(weights: Sequence[float], models: int) -> Floats:
    if len(weights) != models:
        raise UsageError(f"There are {models} models but {len(weights)} weights. Give one for each.")
    if not all(0 <= weight < math.inf for weight in weights) or not any(weights):
        raise UsageError("Weights must be 0 or more, and not all 0.")
    return np.array([weight / sum(weights) for weight in weights])


def _held_out(folders: Sequence[Path], manifests: Sequence[Manifest]) -> list[list[HeldOut]]:
    tables = []
    for folder, manifest in zip(folders, manifests, strict=True):
        if OOF not in manifest.files:
            raise SpanscoreError(f"{folder}: has no out-of-fold predictions. Train it with store_predictions=true.")
        manifest.require_intact(folder, manifest.files)
        tables.append(read_out_of_fold(folder))
        first, these = (sorted({row.fold for row in table}) for table in (tables[0], tables[-1]))
        if manifest.data["train"] != manifests[0].data["train"]:
            cause = "they were trained on different data"
        elif manifest.data["folds"] != manifests[0].data["folds"]:
            cause = "they split the anchors differently. Train both with the same folds and fold_seed"
        elif first != these:
            cause = f"one has folds {first} and the other {these}. Train the missing ones"
        else:
            continue
        raise SpanscoreError(f"The folds of {folders[0]} and {folder} differ: {cause}.")
    return tables


def _copy_members(source: Path, manifest: Manifest, label: str, weight: float, target: Path, blend: Manifest) -> None:
    total = sum(member.weight for member in manifest.members)
    for member in manifest.members:
        name = f"{label}-{member.name}"
        blend.members.append(dataclasses.replace(member, name=name, weight=weight * member.weight / total))
        for path in manifest.files_of(member):
            # A carried base encoder keeps its name, so that members share one copy.
            copy = f"{label}-{path}" if path.startswith(f"{member.name}/") else path
            (target / copy).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / path, target / copy)
            blend.files[copy] = manifest.files[path]


def blend(
    models: Sequence[StrPath], output: StrPath, *, weights: Sequence[float] | str | None = None
) -> dict[str, Any]:
    """Write a self-contained blend of `models` and return its scores.

    `weights` are numbers, `"paper"`, or None to fit them on the out-of-fold predictions.
    """
    if len(models) < 2:
        raise UsageError("A blend needs at least two models.")
    if isinstance(weights, str) and weights != "paper":
        raise UsageError(f"weights must be numbers, 'paper' or None, not '{weights}'.")
    folders = [model_folder(model, SHIPPED, TASK) for model in models]
    manifests = [open_model(folder, TASK) for folder in folders]
    for folder in folders:
        require_outside(Path(output), folder)
    tables = _held_out(folders, manifests)
    truth = np.array([row.truth for row in tables[0]])
    predictions = np.array([[row.score for row in table] for table in tables]).T
    if weights is None:
        shares = fit_weights(predictions, truth)
        blended = cross_fitted(predictions, truth, [row.anchor_number for row in tables[0]])
    else:
        shares = _fixed_weights(_paper_weights(manifests) if isinstance(weights, str) else weights, len(models))
        blended = predictions @ shares

    result = Manifest(TASK, None, None, {key: manifests[0].data[key] for key in ("train", "folds")})
    labels = [f"model{number}" for number in range(1, len(models) + 1)]
    result.scores = {
        "cv": pearson(truth, blended),
        "rows": len(truth),
        "fitted": weights is None,
        "weights": dict(zip(labels, shares.tolist(), strict=True)),
        "models": {label: pearson(truth, column) for label, column in zip(labels, predictions.T, strict=True)},
    }
    with new_folder(Path(output)) as target:
        for folder, manifest, label, share in zip(folders, manifests, labels, shares.tolist(), strict=True):
            if share:
                _copy_members(folder, manifest, label, share, target, result)
        values = np.clip(blended, 0, 1).tolist()
        write_out_of_fold(target, (row._replace(score=v) for row, v in zip(tables[0], values, strict=True)))
        result.list_files(target, OOF)
        write_card(target, result)
        result.write(target)
    return result.scores
