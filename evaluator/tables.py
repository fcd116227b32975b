"""The one reader of delimited tables, as programs and spreadsheets save them."""

import csv
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from spanscore.errors import SpanscoreError, UsageError, bullets
from spanscore.io import limits
from spanscore.io.files import StrPath, write_text
from spanscore.io.sources import Entry, is_archive, open_source
from spanscore.io.text import decode

_DELIMITERS = ",;\t"
_SUFFIXES = (".csv", ".tsv")
_HEADER_WITHIN = 20
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
# What a spreadsheet would run, with any apostrophes before it, so that escaping can be undone.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@dataclass(frozen=True)
class Table:
    """A file's named columns, and its rows as (place, trimmed cells by column). A place is as `line 3`."""

    where: str
    columns: Sequence[str]
    rows: Iterator[tuple[str, dict[str, str]]]


def is_frame(value: object, kind: str = "DataFrame") -> bool:
    """Whoever has one has imported pandas, so we need not."""
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))


def is_table(source: Any) -> bool:
    return is_frame(source) or (os.fspath(source).lower().endswith((".csv", ".tsv")) and not Path(source).is_dir())


def number(text: str) -> float | None:
    """With a decimal point or a decimal comma."""
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def find_table(entries: Sequence[Entry], source: StrPath, preferred: str) -> Entry:
    """The file called `preferred` in a folder or archive, or else its only table."""
    path = Path(source)
    if not path.is_dir() and not is_archive(path):
        return entries[0]
    tables = [entry for entry in entries if entry.name.lower().endswith(_SUFFIXES)]
    found = [entry for entry in tables if entry.name.lower() == preferred] or tables
    if len(found) != 1:
        listed = f"Give one of these:{bullets(e.where for e in found)}" if found else "It holds no .csv or .tsv file."
        raise SpanscoreError(f"{path}: found no single {preferred}. {listed}")
    return found[0]


def read_table(source: Any, preferred: str, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """Read a file, a folder's or an archive's table, or a DataFrame. The named columns may stand only once."""
    if is_frame(source):
        table, top = _frame(source, required), ""
    elif not isinstance(source, str | os.PathLike):
        raise UsageError(f"Give a path or a DataFrame as the table, not {source!r:.60}.")
    else:
        with open_source(source) as entries:
            entry = find_table(entries, source, preferred)
            if entry.name.lower().endswith((".xlsx", ".xls", ".ods")):
                raise SpanscoreError(f"{entry.where}: is a workbook. Save the sheet as CSV.")
            lines = io.StringIO(decode(entry.read(limits.TABLE_BYTES), entry.where), newline="").readlines()
        start, delimiter, header = _header(iter(lines), entry.where, required)
        table = Table(entry.where, _names(header), _rows(lines, entry.where, start, delimiter, header))
        top = f", line {start}"
    if twice := [name for name in (*required, *optional) if table.columns.count(name) > 1]:
        raise SpanscoreError(f"{table.where}{top}: the column '{twice[0]}' stands twice. Remove one.")
    return table


def _frame(frame: Any, required: Sequence[str]) -> Table:
    labels, named = frame.index, [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    names = [str(name).strip().lower() for name in frame.columns]
    if lacking := [name for name in required if name not in names]:
        raise SpanscoreError(f"The DataFrame has no column {', '.join(lacking)}, only {', '.join(names) or 'none'}.")
    cells = frame.astype(object).where(frame.notna(), "").itertuples(index=False, name=None)
    rows = (dict(zip(names, (str(cell).strip() for cell in row), strict=True)) for row in cells)
    return Table("The DataFrame", names, zip((f"row {label}" for label in labels), rows, strict=True))


def _names(cells: Iterable[str]) -> list[str]:
    names = [cell.strip().lower() for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _header(lines: Iterator[str], where: str, required: Sequence[str]) -> tuple[int, str, list[str]]:
    """The first line that names every required column. Lines above it are a title."""
    closest: tuple[int, int, list[str]] | None = None
    for number, line in enumerate(islice(lines, _HEADER_WITHIN), 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
            names = _names(cells)
            found = sum(name in names for name in required)
            if found == len(required):
                return number, delimiter, cells
            if names and (closest is None or found > closest[0]):
                closest = found, number, names
    if closest is None:
        raise SpanscoreError(f"{where}: is empty. It needs the columns {', '.join(required)}.")
    _, number, names = closest
    raise SpanscoreError(
        f"{where}, line {number}: no column {', '.join(name for name in required if name not in names)} "
        f"in the header '{', '.join(names)[:120]}'. It needs {', '.join(required)}, split by comma, semicolon or tab."
    )


def _rows(
    lines: Sequence[str], where: str, start: int, delimiter: str, top: list[str]
) -> Iterator[tuple[str, dict[str, str]]]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    header, line = _names(top), start + 1
    try:
        for cells in reader:
            last, place = start + reader.line_num, f"{where}, line {line}"
            # A cell may span lines, but not so that the first and the last are each a whole row.
            if last > line and all(lines[n - 1].count(delimiter) >= max(len(header) - 1, 1) for n in (line, last)):
                raise SpanscoreError(
                    f'{place}: a stray quote swallows the rows up to line {last}. Write a lone " as """".'
                )
            if names := _names(cells):
                if names == header:
                    raise SpanscoreError(f"{place}: the header stands here again. Remove this line.")
                if not len(header) <= len(cells) <= len(top) or len(names) > len(header):
                    fix = f" Quote any cell that holds a {delimiter!r}." if len(cells) > len(header) else ""
                    raise SpanscoreError(f"{place}: {len(cells)} cells, but the header has {len(header)}.{fix}")
                yield f"line {line}", {name: cell.strip() for name, cell in zip(header, cells, strict=False)}
            line = last + 1
    except csv.Error as error:
        raise SpanscoreError(f"{where}, line {line}: not valid CSV ({error}). Look for a stray quote.") from error


def as_text(cell: str) -> str:
    """A user's text in the form that a spreadsheet shows and does not run."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def table_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text, lines = io.StringIO(), []
    # The writer quotes a carriage return only if its own lines end in one.
    writer = csv.writer(text, lineterminator="\r\n")
    for row in (header, *rows):
        text.seek(0)
        length = writer.writerow(row)
        lines.append(text.getvalue()[: length - 2] + "\n")
    return "".join(lines)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_text(path, table_text(header, rows))
