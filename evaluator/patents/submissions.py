"""Predictions for rows of phrases: finding their column, joining them to the rows, and writing them."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from evaluator.patents.phrases import PHRASE_COLUMNS, Key, Phrases, Row, key_of, mangled, parse
from evaluator.tables import as_text, from_text, number, read_table, write_table
from spanscore.errors import SpanscoreError, UsageError, bullets, suggestion

log = logging.getLogger(__name__)

SUBMISSION = "submission.csv"
# What we write, unless every score is one of the five grades, as in a table of labels.
OURS = re.compile(
    rb"(?=.*\.(?!000000|250000|500000|750000)\d{6}\n)(id|anchor,target(,context)?),score\n.*,-?\d+\.\d{6}\n\Z",
    re.DOTALL,
)
_NO_PREDICTION = re.compile(
    r"|id|anchor(_number)?|context|rating|k?fold(_?id)?|row|index|level_0|unnamed: \d+|truth|labels?|(y_)?true|gold"
)


class Submission(NamedTuple):
    """The score of each row of the truth, None only where a subset leaves a gap, and the column that held it."""

    scores: list[float | None]
    column: str


def read_submission(source: Any, truth: Phrases) -> list[float | None]:
    """As Kaggle reads it: a column `score`, from 0 to 1, for every row."""
    return read_predictions(source, truth, column="score", bounded=True).scores


def read_predictions(
    source: Any, truth: Phrases | None, *, column: str | None = None, subset: bool = False, bounded: bool = False
) -> Submission:
    """Rows join by id, or by their phrases where `truth` has no id."""
    if truth is None:
        truth = rows_named_in(source)
    names = ["id"] if truth.has_ids else list(truth.columns)
    column = column and column.strip().lower()
    table = read_table(source, SUBMISSION, names + ["score"] * bounded, [column or "score"])
    handles = set(map(_handle, truth.rows))
    # Kaggle takes an id as it stands.
    exact = bounded and truth.has_ids
    rows = [(place, cells if exact else _unescaped(cells, names, handles)) for place, cells in table.rows]

    def joined(name: str) -> list[float | None]:
        cells = ((place, {key: cells[key] for key in names} | {"score": cells[name]}) for place, cells in rows)
        return _join(parse(table.where, cells, bounded=bounded), truth, subset=subset)

    others = [name for name in table.columns if name not in names and not _NO_PREDICTION.fullmatch(name)]
    if column:
        if column not in table.columns:
            raise UsageError(f"{table.where}: has no column '{column}'. {suggestion(column, others or table.columns)}")
        return Submission(joined(column), column)
    # Ids that do not join are the fault to report, whichever column is meant.
    _join(parse(table.where, ((place, {n: cells[n] for n in names}) for place, cells in rows)), truth, subset=subset)
    numeric = {name: [number(cells[name]) for _, cells in rows] for name in others}
    found = [name for name in others if name == "score" or sum(v is not None for v in numeric[name]) * 2 > len(rows)]
    # An out-of-fold file usually carries the label along, and often calls it `score`.
    labels: dict[object, float | None] = {_handle(row): row.score for row in truth.rows}
    known = [labels.get(_handle_of(cells, names)) for _, cells in rows]
    copies = [
        name for name in found if all(a == b or None in (a, b) for a, b in zip(numeric[name], known, strict=True))
    ]
    candidates = [name for name in found if name not in copies]
    if not candidates and len(copies) == 1 and set(others) - {"target"} <= set(copies):
        scores = joined(copies[0])
        log.warning("%s: the column %s is the truth itself.", table.where, copies[0])
        return Submission(scores, copies[0])
    if len(candidates) != 1 or table.columns.count(candidates[0]) > 1:
        raise SpanscoreError(
            f"{table.where}: cannot tell which column holds the predictions, of {', '.join(others or table.columns)}. "
            "Name it with --column."
        )
    return Submission(joined(candidates[0]), candidates[0])


def rows_named_in(source: Any) -> Phrases:
    """The rows that a file of predictions stands for, with no scores."""
    try:
        table, names = read_table(source, SUBMISSION, ["id"]), ["id"]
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
    """Ids stay byte for byte, as Kaggle needs them."""
    names = ([row.id] if row.id else map(as_text, row.typed) for row in phrases.rows)
    rows = ([*name, f"{value:.6f}"] for name, value in zip(names, scores, strict=True))
    write_table(path, [*(["id"] if phrases.has_ids else phrases.columns), "score"], rows)
