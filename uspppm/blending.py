"""What a patent blend reads and writes: submissions, and the models' out-of-fold predictions."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from evaluator.metrics import Floats
from evaluator.patents.phrases import Phrases, anchor_units
from evaluator.patents.submissions import read_predictions
from evaluator.tables import is_table
from spanscore.errors import SpanscoreError, UsageError
from spanscore.io.files import StrPath
from spanscore.task import Column, Items, OutOfFold
from uspppm.model import Model
from uspppm.out_of_fold import OOF, HeldOut, read_out_of_fold, write_out_of_fold

log = logging.getLogger(__name__)

PAPER_WEIGHTS = {
    "microsoft/deberta-v3-large": 0.35,
    "anferico/bert-for-patents": 0.20,
    "google/electra-large-discriminator": 0.25,
    "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli": 0.20,
}


def paper_weights(models: Sequence[StrPath]) -> list[float]:
    encoders = ["" if is_table(model) else (Model(model).manifest.recipe or {}).get("encoder", "") for model in models]
    if sorted(encoders) != sorted(PAPER_WEIGHTS):
        raise UsageError(f"The paper's weights need one model of each of {', '.join(PAPER_WEIGHTS)}. Give numbers.")
    return [PAPER_WEIGHTS[encoder] for encoder in encoders]


def items_of(phrases: Phrases) -> Items:
    units = dict(sorted(anchor_units(row.key for row in phrases.rows).items()))
    places = {anchor: place for place, anchor in enumerate(units)}
    owners = np.array([places[row.key.anchor] for row in phrases.rows])
    return Items(
        phrases.where, phrases, np.array([row.score or 0 for row in phrases.rows]), owners, list(units.values())
    )


def column_of(scores: Sequence[float | None]) -> Column:
    return Column(np.array(scores, dtype=float), np.zeros(len(scores)))


def file_column(path: StrPath, phrases: Phrases, column: str | None) -> Column:
    scores = read_predictions(path, phrases, column=column, subset=True).scores
    if outside := [score for score in scores if score is not None and not 0 <= score <= 1]:
        raise SpanscoreError(
            f"{path}: has scores outside 0 to 1, such as {outside[0]:g}, so it is on another scale than a "
            "submission. Rescale it, or apply a sigmoid to logits."
        )
    return column_of(scores)


def out_of_fold(models: Sequence[Model]) -> OutOfFold | None:
    """The models' out-of-fold predictions, or None, with a warning that says why, if they have none in common."""
    tables: list[list[HeldOut]] = []
    for model in models:
        if OOF in model.manifest.files:
            model.manifest.require_intact(model.folder, [OOF])
            tables.append(read_out_of_fold(model.folder))
    shared = set.intersection(*({row.row for row in table} for table in tables)) if tables else set()
    if fault := _fault(models, tables) or ("" if shared else "No row is held out by all of these models"):
        log.warning("The blend gets no score of its own, and no fitted weights. %s. To fit them, give --truth.", fault)
        return None
    tables = [[row for row in table if row.row in shared] for table in tables]
    truth, anchors = np.array([row.truth for row in tables[0]]), np.array([row.anchor_number for row in tables[0]])

    def write(folder: Path, scores: Floats) -> None:
        write_out_of_fold(folder, (row._replace(score=s) for row, s in zip(tables[0], scores.tolist(), strict=True)))

    first = models[0].manifest
    return OutOfFold(
        Items(OOF, None, truth, anchors, []),
        [column_of([row.score for row in table]) for table in tables],
        {key: value for key, value in first.scores.items() if key == "cv_folds"},
        {key: first.data[key] for key in ("train", "folds")},
        write,
    )


def _fault(models: Sequence[Model], tables: Sequence[Sequence[HeldOut]]) -> str | None:
    """Why the models' out-of-fold predictions cannot be put side by side, if they cannot."""
    if lacking := [model.folder for model in models if OOF not in model.manifest.files]:
        return f"{lacking[0]} has no out-of-fold predictions"
    for model, table in zip(models, tables, strict=True):
        first, these = (sorted({row.fold for row in rows}) for rows in (tables[0], table))
        differ = f"The folds of {models[0].folder} and {model.folder} differ"
        if model.manifest.data["train"] != models[0].manifest.data["train"]:
            return f"{differ}: they were trained on different data"
        if model.manifest.data["folds"] != models[0].manifest.data["folds"]:
            return f"{differ}: they split the anchors differently. Train both with the same folds and fold_seed"
        if first != these:
            return f"{differ}: one has folds {first} and the other {these}. Train the missing ones"
    return None
