"""Predictions for rows of phrases: finding their column, joining them to the rows, and writing them."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evaluator.metrics import pearson
from evaluator.patents.phrases import PHRASE_COLUMNS, Key, Phrases, Row, key_of, mangled, parse
from evaluator.tables import Table, from_text, number, read_table, write_table
from spanscore.errors import SpanscoreError, UsageError, bullets, suggestion
from spanscore.io.outputs import remember_output

log = logging.getLogger(__name__)

SUBMISSION = "submission.csv"
_NO_PREDICTION = re.compile(
    r"(\.\d+)?|id|anchor(_number)?|context|rating|k?fold(_?id)?|row|index|level_0|unnamed: \d+"
    r"|truth|labels?|(y_)?true|gold"
)


class Submission(NamedTuple):
    """The score of each row of the truth, None only where a subset leaves a gap, and the column that held it."""

    scores: list[float | None]
    column: str


def read_submission(source: Any, truth: Phrases) -> list[float | None]:
    """As Kaggle reads it: a column `score`, from 0 to 1, for every row."""
    return read_predictions(source, truth, column="score", bounded=True).scores


def read_predictions(
    source: Any, truth: Phrases, *, column: str | None = None, subset: bool = False, bounded: bool = False
) -> Submission:
    """Read a table of predictions, and line it up with `truth`: by id, or by the phrases where `truth` has no id.

    Args:
        source: A path or a DataFrame.
        truth: The rows that it should predict, with or without their labels.
        column: The column of the predictions. By default, the table's one column of numbers that is not the label.
        subset: Allows it to lack some rows.
        bounded: Requires a column `score`, from 0 to 1.
    """
    names = ["id"] if truth.has_ids else list(truth.columns)
    column = column and column.strip().lower()
    table = read_table(source, SUBMISSION, [*names, "score"] if bounded else names, [column or "score"])
    handles = set(map(_handle, truth.rows))
    # Kaggle takes an id as it stands.
    exact = bounded and truth.has_ids
    rows = [(place, cells if exact else _unescaped(cells, names, handles)) for place, cells in table.rows]
    if column is None:
        # Rows that do not join are the fault to report, whichever column is meant.
        named = ((place, {name: cells[name] for name in names}) for place, cells in rows)
        _join(parse(table.where, named), truth, subset=subset)
        column = _prediction_column(table, [cells for _, cells in rows], names, truth)
    elif column not in table.columns:
        raise UsageError(f"{table.where}: has no column '{column}'. {suggestion(column, table.columns)}")
    scored = ((place, {name: cells[name] for name in names} | {"score": cells[column]}) for place, cells in rows)
    return Submission(_join(parse(table.where, scored, bounded=bounded), truth, subset=subset), column)


def _prediction_column(table: Table, rows: Sequence[Mapping[str, str]], names: Sequence[str], truth: Phrases) -> str:
    """The one column of numbers that is not the label. An out-of-fold file usually carries that along, in some form."""
    label_of: dict[object, float | None] = {_handle(row): row.score for row in truth.rows}
    labels = [label_of.get(_handle_of(cells, names)) for cells in rows]
    columns = {}
    for name in table.columns:
        if name not in names and not _NO_PREDICTION.fullmatch(name):
            values = [number(cells[name]) for cells in rows]
            if name == "score" or 2 * sum(value is not None for value in values) > len(rows):
                columns[name] = values
    copies = [name for name, values in columns.items() if _follows_from(labels, values)]
    candidates = [name for name in columns if name not in copies]
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise SpanscoreError(
            f"{table.where}: cannot tell which column holds the predictions, of {', '.join(candidates)}. "
            "Name it with --column."
        )
    # A perfect submission, or the truth given twice, is how people try an evaluator out.
    on_purpose = set(table.columns) == {*names, "score"} or table.where == truth.where
    if on_purpose and columns.get("score") == labels:
        log.warning("%s: the column score is the truth itself.", table.where)
        return "score"
    found = f"its only numbers, in {' and '.join(copies)}, follow from the label" if copies else "it has no numbers"
    raise SpanscoreError(f"{table.where}: holds no predictions: {found}. To score a column anyway, give --column.")


def _follows_from(labels: Sequence[float | None], values: Sequence[float | None]) -> bool:
    """Whether a column's `values` are the `labels` in another form: the same, rescaled, or mapped to classes."""
    pairs = [(label, value) for label, value in zip(labels, values, strict=True) if None not in (label, value)]
    if pairs and all(label == value for label, value in pairs):
        return True
    distinct = len({label for label, _ in pairs})
    if len({value for _, value in pairs}) < 2:
        return False
    if len(pairs) >= 2 * distinct and len(set(pairs)) == distinct:
        return True
    # With few rows to a label, or labels that are all different, only a straight line says anything.
    if distinct < 3 or not np.isfinite(table := np.array(pairs)).all():
        return False
    return abs(pearson(*table.T) or 0) > 1 - 1e-12


def rows_named_in(source: Any) -> Phrases:
    """The rows that a file of predictions stands for, with no scores."""
    try:
        table = read_table(source, SUBMISSION, ["id"])
        names = ["id"]
    except SpanscoreError:
        table = read_table(source, SUBMISSION, PHRASE_COLUMNS[:2])
        names = [name for name in PHRASE_COLUMNS if name in table.columns]
    cells = ((place, {n: cells[n] if n == "id" else from_text(cells[n]) for n in names}) for place, cells in table.rows)
    return parse(table.where, cells)


def _handle(row: Row) -> str | Key:
    return row.key if row.id is None else row.id


def _handle_of(cells: Mapping[str, str], names: Sequence[str]) -> str | Key | None:
    try:
        return cells["id"] if names == ["id"] else key_of({name: cells[name] for name in names}, "")
    except SpanscoreError:  # reported when the rows are parsed
        return None


def _unescaped(cells: dict[str, str], names: Sequence[str], handles: set[str | Key]) -> dict[str, str]:
    """Our own tables escape what a spreadsheet would run. Another's apostrophe is a part of its text."""
    plain = cells | {name: from_text(cells[name]) for name in names}
    if plain == cells or (names == ["id"] and cells["id"] in handles):
        return cells
    return plain if _handle_of(plain, names) in handles else cells


def _join(submission: Phrases, truth: Phrases, *, subset: bool) -> list[float | None]:
    def describe(row: Row) -> str:
        return ", ".join(row.typed) if row.id is None else f"id {row.id}"

    given: dict[str | Key, Row] = {}
    faults = []
    for row in submission.rows:
        if (earlier := given.setdefault(_handle(row), row)).score != row.score:
            faults.append(f"{row.place}: {describe(row)} has another score on {earlier.place}")
    known = set(map(_handle, truth.rows))
    extra = [row for row in submission.rows if _handle(row) not in known]
    missing = [] if subset else [row for row in truth.rows if _handle(row) not in given]
    faults += [f"{row.place}: {describe(row)} is not in {truth.where}" for row in extra]
    faults += [f"no score for {describe(row)} ({row.place} of {truth.where})" for row in missing]
    if faults:
        cause = mangled([row.id for row in (*extra, *truth.rows) if row.id])
        raise SpanscoreError(
            f"{submission.where}: does not match {truth.where}: {len(missing):,} of its rows are missing and "
            f"{len(extra):,} rows are unknown.{cause}{bullets(faults)}"
        )
    return [given[_handle(row)].score if _handle(row) in given else None for row in truth.rows]


def write_submission(path: Path, phrases: Phrases, scores: Iterable[float]) -> None:
    """Write a score for each row of `phrases`. Ids stay byte for byte, as Kaggle needs them."""
    names = ([row.id] if row.id else row.typed for row in phrases.rows)
    rows = ([*name, float(value)] for name, value in zip(names, scores, strict=True))
    write_table(path, [*(["id"] if phrases.has_ids else phrases.columns), "score"], rows, PHRASE_COLUMNS, digits=6)
    remember_output(path)
