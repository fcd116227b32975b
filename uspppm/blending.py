"""Blending models into a model, and submissions into a submission."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evaluator.metrics import Floats, pearson
from evaluator.patents.phrases import Phrases, anchor_units, read_phrases
from evaluator.patents.submissions import read_predictions, rows_named_in, write_submission
from evaluator.tables import is_frame, is_table
from spanscore.arguments import checked
from spanscore.errors import SpanscoreError, UsageError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.io.outputs import require_writable_folder
from spanscore.store import blends
from spanscore.store.manifest import Manifest
from spanscore.store.seen import Seen, held_out_by, held_out_note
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
    """Each model's out-of-fold predictions, of the rows that all of them have."""
    tables = []
    for model in models:
        folder, data, shared = model.folder, model.manifest.data, models[0].manifest.data
        if OOF not in model.manifest.files:
            raise SpanscoreError(
                f"{folder}: has no out-of-fold predictions: it was trained with store_predictions=false, or its "
                "parent or teacher had seen its held-out anchors. Give --weights or --truth."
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
    if not (rows := set.intersection(*({row.row for row in table} for table in tables))):
        raise SpanscoreError("No row is held out by all of these models. Give --weights or --truth.")
    return [[row for row in table if row.row in rows] for table in tables]


def _columns(
    members: Sequence[Model | StrPath], phrases: Phrases, column: str | None, *, subset: bool = False
) -> Floats:
    """[rows, members]: what each predicts for `phrases`. With `subset`, a row that a file lacks is NaN."""
    columns: list[Any] = []
    for member in members:
        if isinstance(member, Model):
            columns.append(member.score_keys([row.key for row in phrases.rows]))
            continue
        scores = read_predictions(member, phrases, column=column, subset=subset).scores
        if outside := [score for score in scores if score is not None and not 0 <= score <= 1]:
            raise SpanscoreError(
                f"{member}: has scores outside 0 to 1, such as {outside[0]:g}, so it is on another scale than a "
                "submission. Rescale it, or apply a sigmoid to logits."
            )
        columns.append(scores)
    return np.array(columns, dtype=float).T


def _scored(
    predictions: Floats, truth: Floats, anchors: Sequence[Any], given: Floats | None, key: str
) -> tuple[Floats, Floats, dict[str, Any]]:
    """The weights, `given` or else fitted, the blend's held-out predictions, and the scores, with its r under `key`."""
    weights, for_scoring = blends.weights_to_use_and_score(predictions, truth, anchors, given)
    blended = (predictions * for_scoring).sum(1).clip(0, 1)
    each = [pearson(truth, column) for column in predictions.T]
    models = dict(zip(blends.labels(len(each)), each, strict=True))
    return weights, blended, {key: pearson(truth, blended), "rows": len(truth), "models": models}


def _on_truth(
    members: Sequence[Model | StrPath], truth: Any, column: str | None, given: Floats | None
) -> tuple[Floats | None, dict[str, Any], Seen]:
    """The weights, the scores on those rows of `truth` that no model has seen, and what the weights were fitted on."""
    phrases = read_phrases(truth, labelled=True)
    predictions = _columns(members, phrases, column, subset=True)
    first_file = next((place for place, member in enumerate(members) if not isinstance(member, Model)), 0)
    covered = ~np.isnan(predictions[:, first_file])
    for member, own in zip(members, predictions.T, strict=True):
        if np.isnan(own[covered]).any():
            raise SpanscoreError(f"{member}: lacks rows that {members[first_file]} has. Blend files of the same rows.")
    units = anchor_units(row.key for row, has in zip(phrases.rows, covered, strict=True) if has)
    seen = Seen.union(member.seen() for member in members if isinstance(member, Model))
    unseen = {anchor: unit for anchor, unit in units.items() if not seen.holds(unit)}
    if not unseen and given is None:
        raise SpanscoreError(
            f"{phrases.where}: a model has seen all of its anchors in training. Give others, or --weights."
        )
    weights, scores = given, dict[str, Any]()
    if usable := [n for n, row in enumerate(phrases.rows) if covered[n] and row.key.anchor in unseen]:
        labels, anchors = (
            np.array([phrases.rows[n].score for n in usable]),
            [phrases.rows[n].key.anchor for n in usable],
        )
        weights, _, scores = _scored(predictions[usable], labels, anchors, given, "pearson")
    if note := held_out_note(len(units), len(unseen), "anchors", complete=seen.complete):
        scores["note"] = note
    return weights, scores, Seen.of(unseen.values()) if given is None else Seen()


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
    """Blend models, submissions, or both.

    Args:
        models: Shipped models' names, model folders and tables of scores from 0 to 1.
        output: For models alone, a new model folder. With a table or a `source`, the submission.
        weights: One number for each, or `"paper"`. Without them, they are fitted on `truth` or else on the models'
            out-of-fold predictions. Tables then count equally.
        truth: Labelled rows. Anchors that one of the models has seen are left out.
        source: The rows to predict.
        column: The tables' column of predictions.
        device: `auto`, `cpu`, `cuda[:N]` or `mps`.
        force: Allows replacing a submission that is not an earlier output.

    Returns:
        The `weights`, and any held-out scores.
    """
    if len(models) < 2:
        raise UsageError("A blend needs at least two models.")
    if isinstance(weights, str) and weights != "paper":
        raise UsageError(f"weights must be numbers, 'paper' or None, not '{weights}'.")
    members = [model if is_table(model) else Model(model, Runtime(device)) for model in models]
    opened, files = [m for m in members if isinstance(m, Model)], [m for m in members if not isinstance(m, Model)]
    if opened and files and source is None:
        raise UsageError("To blend models with files, give the rows that the files predict with -i.")
    path = None
    if files or source is not None:
        inputs = [own for own in (*files, source, truth) if own is not None and not is_frame(own)]
        path = submission_path(output, inputs, force=force)
    else:
        require_writable_folder(Path(output))
    given = _paper_weights(members) if isinstance(weights, str) else weights
    shares = None if given is None else blends.fixed_weights(given, len(members))

    scores: dict[str, Any] = {}
    fitted_on, out_of_fold = Seen(), list[HeldOut]()
    if truth is not None:
        shares, scores, fitted_on = _on_truth(members, truth, column, shares)
    elif not files:
        try:
            tables = _out_of_fold(opened)
        except SpanscoreError as error:
            if shares is None:
                raise
            log.warning("The blend gets no score of its own. %s", error)
        else:
            predictions = np.array([[row.score for row in table] for table in tables]).T
            labels, anchors = np.array([row.truth for row in tables[0]]), [row.anchor_number for row in tables[0]]
            shares, blended, scores = _scored(predictions, labels, anchors, shares, "cv")
            out_of_fold = [row._replace(score=score) for row, score in zip(tables[0], blended.tolist(), strict=True)]
            scores |= {key: value for key, value in opened[0].manifest.scores.items() if key == "cv_folds"}
            parts = [(model, member) for model in opened for member in model.manifest.all_members]
            if note := held_out_note(1, 1, "anchors", complete=all(member.seen_complete for _, member in parts)):
                scores["note"] = note
            if given is None:
                fitted_on = Seen.union(held_out_by(model.folder, model.manifest, member) for model, member in parts)
    if shares is None:
        shares = np.full(len(members), 1 / len(members))
    scores |= blends.described(shares, fitted=given is None and bool(scores))

    if path:
        rows = rows_named_in(files[0]) if source is None else read_phrases(source, labelled=False)
        write_submission(path, rows, (_columns(members, rows, column) @ shares).clip(0, 1))
        return scores
    data = {key: opened[0].manifest.data[key] for key in ("train", "folds")} if out_of_fold else {}
    result, sources = Manifest(TASK, None, None, data, scores=scores), [(m.folder, m.manifest) for m in opened]
    with blends.writing_blend(sources, shares, fitted_on, Path(output), result) as target:
        if out_of_fold:
            write_out_of_fold(target, out_of_fold)
            result.list_files(target, OOF)
    return scores
