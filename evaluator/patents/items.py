"""The patent task's truth and predictions, lined up row by row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evaluator.baselines import phrase_baselines
from evaluator.items import ScoredItems
from evaluator.patents.phrases import Row, read_phrases
from evaluator.patents.submissions import read_predictions
from evaluator.tables import is_frame
from spanscore.errors import UsageError


@dataclass(frozen=True)
class PhraseItems(ScoredItems):
    """`columns` names the column that each system's predictions were read from."""

    rows: list[Row]
    columns: list[str]


def _as_frame(scores: Any, truth: Any) -> Any:
    """A Series, as `score` gives it, joins the truth by its index."""
    if not is_frame(truth) or not (
        scores.index.equals(truth.index) or (scores.index.is_unique and truth.index.is_unique)
    ):
        raise UsageError("A Series of predictions needs the truth as a DataFrame with the same index.")
    names = [name for name in truth.columns if str(name).strip().lower() in ("id", "anchor", "target", "context")]
    if strangers := len(scores.index.difference(truth.index)):
        raise UsageError(f"{strangers:,} labels of the predictions' index are not in the truth's.")
    rows = truth[names] if scores.index.equals(truth.index) else truth.loc[scores.index, names]
    return rows.assign(score=scores.to_numpy())


def patent_items(predictions: Sequence[Any], truth: Any, columns: Sequence[str | None], *, subset: bool) -> PhraseItems:
    """The rows of `truth` that all `predictions` cover, which must be every row unless `subset`.

    `columns` is as `--column`.
    """
    phrases = read_phrases(truth, labelled=True)
    read = [
        read_predictions(_as_frame(p, truth) if is_frame(p, "Series") else p, phrases, column=column, subset=subset)
        for p, column in zip(predictions, columns, strict=True)
    ]
    scored = [n for n in range(len(phrases.rows)) if all(system.scores[n] is not None for system in read)]
    rows = [phrases.rows[n] for n in scored]
    anchors = {anchor: number for number, anchor in enumerate(sorted({row.key.anchor for row in rows}))}
    return PhraseItems(
        name="pearson",
        truth=np.array([row.score for row in rows], dtype=float),
        units=np.array([anchors[row.key.anchor] for row in rows], dtype=np.intp),
        predictions=[np.array([system.scores[n] for n in scored], dtype=float) for system in read],
        baselines={name: np.array(values) for name, values in phrase_baselines([row.key for row in rows]).items()},
        total=len(phrases.rows),
        rows=rows,
        columns=[system.column for system in read],
    )
