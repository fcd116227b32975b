"""The patent task's files: phrase rows, submissions, and the join between them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evaluator.tables import Table, read_table
from spanscore.errors import SpanscoreError, bullets
from spanscore.io import limits
from spanscore.io.files import StrPath

SUBMISSION = "submission.csv"
PHRASE_COLUMNS = ("anchor", "target", "context")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_SPREADSHEET_NUMBER = re.compile(r"\d([.,]\d+)?[eE]\+\d+")
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u2060\ufeff"))


class Key(NamedTuple):
    """A row as models see it."""

    anchor: str
    target: str
    context: str


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    id: str | None
    key: Key
    typed: tuple[str, ...]
    score: float | None


@dataclass(frozen=True)
class Phrases:
    where: str
    rows: list[Row]

    @property
    def has_ids(self) -> bool:
        return self.rows[0].id is not None


def normalise_phrase(text: str) -> str:
    """NFKC, lower case, single spaces. Stored models were trained on this form: never change it."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_INVISIBLE).lower().split())


def normalise_context(text: str) -> str:
    """The class of a CPC code, as `A47` for `a47b 3/00`. Anything else is only upper-cased."""
    code = normalise_phrase(text).upper()
    match = re.match(r"([A-Z]) ?(\d\d)(?!\d)", code)
    return "".join(match.groups()) if match else code


def _key(cells: dict[str, str], place: str) -> Key:
    for name in PHRASE_COLUMNS:
        if len(cells[name]) > limits.PHRASE_CHARACTERS:
            raise SpanscoreError(f"{place}: the {name} is past the limit of {limits.PHRASE_CHARACTERS:,} characters.")
    key = Key(normalise_phrase(cells["anchor"]), normalise_phrase(cells["target"]), normalise_context(cells["context"]))
    if not all(key):
        raise SpanscoreError(f"{place}: the {PHRASE_COLUMNS[key.index('')]} is empty. Fill it in or remove the row.")
    return key


def _score(text: str, place: str) -> float:
    if not _NUMBER.fullmatch(text):
        raise SpanscoreError(f"{place}: the score '{text}' is not a number. Give one from 0 to 1.")
    value = float(text.replace(",", "."))
    if not 0 <= value <= 1:
        raise SpanscoreError(f"{place}: the score {text} is outside 0 to 1. Clip or rescale the scores.")
    return value


def _parse(table: Table) -> Phrases:
    rows: list[Row] = []
    faults: list[str] = []
    lines: dict[str, int] = {}
    has_phrases = table.columns.issuperset(PHRASE_COLUMNS)
    for line, cells in table.rows:
        place, id_ = f"line {line}", cells.get("id")
        try:
            if id_ == "":
                raise SpanscoreError(f"{place}: the id is empty.")
            if id_ is not None and lines.setdefault(id_, line) != line:
                raise SpanscoreError(f"{place}: the id '{id_}' is also on line {lines[id_]}.{_mangled([id_])}")
            key = _key(cells, place) if has_phrases else Key("", "", "")
            score = _score(cells["score"], place) if "score" in cells else None
        except SpanscoreError as error:
            faults.append(str(error))
        else:
            rows.append(Row(line, id_, key, tuple(cells.get(name, "") for name in PHRASE_COLUMNS), score))
    if faults:
        raise SpanscoreError(f"{table.where}: {len(faults):,} bad row{'s' * (len(faults) > 1)}:{bullets(faults)}")
    if not rows:
        raise SpanscoreError(f"{table.where}: has a header but no rows.")
    return Phrases(table.where, rows)


def read_phrases(source: StrPath, *, labelled: bool) -> Phrases:
    """Rows to train on or evaluate against (`train.csv` in a folder), or else to score (`test.csv`)."""
    columns = (*PHRASE_COLUMNS, "score") if labelled else PHRASE_COLUMNS
    return _parse(read_table(source, "train.csv" if labelled else "test.csv", columns, ["id"]))


def _mangled(ids: Sequence[str]) -> str:
    suspect = next((id_ for id_ in ids if _SPREADSHEET_NUMBER.fullmatch(id_)), None)
    if suspect is None:
        return ""
    return f" Likely cause: a spreadsheet turned an id into the number {suspect}. Import the id column as text."


def read_submission(source: StrPath, truth: Phrases, *, subset: bool = False) -> list[float | None]:
    """The submission's score for each row of `truth`; None only where `subset` allows a gap.

    Rows join by id, or by anchor, target and context where `truth` has no id.
    """
    columns = ("id", "score") if truth.has_ids else (*PHRASE_COLUMNS, "score")
    submission = _parse(read_table(source, SUBMISSION, columns))

    def handle(row: Row) -> str | Key:
        return row.key if row.id is None else row.id

    def describe(row: Row) -> str:
        return ", ".join(row.typed) if row.id is None else f"id {row.id}"

    given: dict[str | Key, Row] = {}
    faults = []
    for row in submission.rows:
        if (earlier := given.setdefault(handle(row), row)).score != row.score:
            faults.append(f"line {row.line}: {describe(row)} has another score on line {earlier.line}")
    known = set(map(handle, truth.rows))
    extra = [row for row in submission.rows if handle(row) not in known]
    missing = [] if subset else [row for row in truth.rows if handle(row) not in given]
    faults += [f"line {row.line}: {describe(row)} is not in {truth.where}" for row in extra]
    faults += [f"no score for {describe(row)} (line {row.line} of {truth.where})" for row in missing]
    if faults:
        cause = _mangled([row.id for row in (*extra, *truth.rows) if row.id])
        raise SpanscoreError(
            f"{submission.where}: does not match {truth.where}: {len(missing):,} of its rows are missing and "
            f"{len(extra):,} rows are unknown.{cause}{bullets(faults)}"
        )
    return [given[handle(row)].score if handle(row) in given else None for row in truth.rows]
