"""Blending models into a model, and submissions into a submission."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evaluator.metrics import Floats, pearson
from evaluator.patents.phrases import Phrases, read_phrases
from evaluator.patents.submissions import read_predictions, rows_named_in, write_submission
from evaluator.tables import is_table
from spanscore.arguments import checked
from spanscore.errors import SpanscoreError, UsageError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.store import blends
from spanscore.store.manifest import Manifest
from uspppm.model import Model
from uspppm.out_of_fold import OOF, HeldOut, read_out_of_fold, write_out_of_fold
from uspppm.prediction import submission_path
from uspppm.recipe import TASK

log = logging.getLogger(__name__)

PAPER_WEIGHTS = {
    "microsoft/deberta-v3-large": 0.35,
    "anferico/bert-for-patents": 0.20,
    "google/electra-large-discriminator": 0.25,
    "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli": 0.20,
}


def _paper_weights(members: Sequence[Model | StrPath]) -> list[float]:
    encoders = [(m.manifest.recipe or {}).get("encoder", "") if isinstance(m, Model) else "" for m in members]
    if sorted(encoders) != sorted(PAPER_WEIGHTS):
        raise UsageError(f"The paper's weights need one model of each of {', '.join(PAPER_WEIGHTS)}. Give numbers.")
    return [PAPER_WEIGHTS[encoder] for encoder in encoders]


def _out_of_fold(models: Sequence[Model]) -> list[list[HeldOut]]:
    tables = []
    for model in models:
        folder, data, shared = model.folder, model.manifest.data, models[0].manifest.data
        if OOF not in model.manifest.files:
            raise SpanscoreError(
                f"{folder}: has no out-of-fold predictions. "
                "Give --weights or --truth, or train it with store_predictions=true."
            )
        model.manifest.require_intact(folder, [OOF])
        tables.append(read_out_of_fold(folder))
        first, these = (sorted({row.fold for row in table}) for table in (tables[0], tables[-1]))
        if data["train"] != shared["train"]:
            cause = "they were trained on different data"
        elif data["folds"] != shared["folds"]:
            cause = "they split the anchors differently. Train both with the same folds and fold_seed"
        elif first != these:
            cause = f"one has folds {first} and the other {these}. Train the missing ones"
        else:
            continue
        raise SpanscoreError(
            f"The folds of {models[0].folder} and {folder} differ: {cause}. Or give --weights or --truth."
        )
    return tables


def _columns(members: Sequence[Model | StrPath], phrases: Phrases, column: str | None) -> Floats:
    """[rows, members]: what each says of `phrases`."""
    keys = [row.key for row in phrases.rows]
    found = [
        m.score_keys(keys) if isinstance(m, Model) else read_predictions(m, phrases, column=column).scores
        for m in members
    ]
    return np.array(found, dtype=float).T


def _scored(predictions: Floats, truth: Floats, blended: Floats, key: str) -> dict[str, Any]:
    each = {
        label: pearson(truth, own)
        for label, own in zip(blends.labels(predictions.shape[1]), predictions.T, strict=True)
    }
    return {key: pearson(truth, blended), "rows": len(truth), "models": each}


@checked
def blend(
    models: Sequence[StrPath],
    output: StrPath,
    *,
    weights: Any = None,
    truth: Any = None,
    source: StrPath | None = None,
    column: str | None = None,
    device: str = "auto",
    force: bool = False,
) -> dict[str, Any]:
    """Blend models, submissions or both, and return the weights and any held-out scores.

    Models alone give a self-contained model folder. With a file, or a `source` to predict, `output` is a submission.
    `weights` are numbers or `"paper"`. None fits them on `truth`, or else on the models' out-of-fold predictions;
    files then count equally.
    """
    if len(models) < 2:
        raise UsageError("A blend needs at least two models.")
    if isinstance(weights, str) and weights != "paper":
        raise UsageError(f"weights must be numbers, 'paper' or None, not '{weights}'.")
    members = [model if is_table(model) else Model(model, Runtime(device)) for model in models]
    opened, files = [m for m in members if isinstance(m, Model)], [m for m in members if not isinstance(m, Model)]
    if opened and files and source is None:
        raise UsageError("To blend models with files, give the rows that the files predict with -i.")
    inputs = [*files, *filter(None, [source])]
    path = submission_path(output, inputs, force=force) if inputs else None
    given = _paper_weights(members) if isinstance(weights, str) else weights
    shares, scores = None if given is None else blends.fixed_weights(given, len(members)), dict[str, Any]()

    tables: list[list[HeldOut]] = []
    if truth is not None:
        phrases = read_phrases(truth, labelled=True)
        if files:
            covered = read_predictions(files[0], phrases, column=column, subset=True).scores
            phrases = Phrases(
                phrases.where, [row for row, own in zip(phrases.rows, covered, strict=True) if own is not None]
            )
        predictions, labels = _columns(members, phrases, column), np.array([row.score for row in phrases.rows])
        shares, blended = blends.weighed(predictions, labels, [row.key.anchor for row in phrases.rows], shares)
        scores = _scored(predictions, labels, blended, "pearson")
    elif not files:
        try:
            tables = _out_of_fold(opened)
        except SpanscoreError as error:
            # Given weights need no held-out rows.
            if shares is None:
                raise
            log.warning("The blend gets no score of its own. %s", error)
    if tables:
        predictions, labels = (
            np.array([[row.score for row in t] for t in tables]).T,
            np.array([r.truth for r in tables[0]]),
        )
        shares, blended = blends.weighed(predictions, labels, [row.anchor_number for row in tables[0]], shares)
        partly = {key: value for key, value in opened[0].manifest.scores.items() if key == "cv_folds"}
        scores = _scored(predictions, labels, blended, "cv") | partly
    shares = np.full(len(members), 1 / len(members)) if shares is None else shares
    scores |= blends.described(shares, fitted=given is None and bool(scores))

    if path:
        rows = rows_named_in(files[0]) if source is None else read_phrases(source, labelled=False)
        write_submission(path, rows, _columns(members, rows, column) @ shares)
        return scores
    data = {key: opened[0].manifest.data[key] for key in ("train", "folds") if tables}
    result = Manifest(TASK, None, None, data, scores=scores)
    with blends.written([(model.folder, model.manifest) for model in opened], shares, Path(output), result) as target:
        if tables:
            values = np.clip(blended, 0, 1).tolist()
            write_out_of_fold(target, (row._replace(score=v) for row, v in zip(tables[0], values, strict=True)))
            result.list_files(target, OOF)
    return scores
