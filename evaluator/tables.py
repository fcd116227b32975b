"""The one reader of delimited tables, as programs and spreadsheets save them."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from spanscore.errors import SpanscoreError, bullets
from spanscore.io import limits
from spanscore.io.files import StrPath, write_text
from spanscore.io.sources import Entry, is_archive, open_source
from spanscore.io.text import decode

_DELIMITERS = ",;\t"
_SUFFIXES = (".csv", ".tsv")
_HEADER_WITHIN = 20


@dataclass(frozen=True)
class Table:
    """The wanted columns that a file has, and its rows as (line number, trimmed cells by column)."""

    where: str
    columns: frozenset[str]
    rows: Iterator[tuple[int, dict[str, str]]]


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


def read_table(source: StrPath, preferred: str, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    with open_source(source) as entries:
        entry = find_table(entries, source, preferred)
        if entry.name.lower().endswith((".xlsx", ".xls", ".ods")):
            raise SpanscoreError(f"{entry.where}: is a workbook. Save the sheet as CSV.")
        text = decode(entry.read(limits.TABLE_BYTES), entry.where)
    lines = io.StringIO(text, newline="")
    start, delimiter, header = _header(lines, entry.where, required)
    wanted = [name for name in (*required, *optional) if name in header]
    if twice := [name for name in wanted if header.count(name) > 1]:
        raise SpanscoreError(f"{entry.where}, line {start}: the column '{twice[0]}' stands twice. Remove one.")
    return Table(entry.where, frozenset(wanted), _rows(lines, entry.where, start, delimiter, header, wanted))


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
            names = _names(next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), []))
            found = sum(name in names for name in required)
            if found == len(required):
                return number, delimiter, names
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
    lines: Iterator[str], where: str, start: int, delimiter: str, header: list[str], wanted: list[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    places = {name: header.index(name) for name in wanted}
    line = start + 1
    try:
        for cells in reader:
            if names := _names(cells):
                if names == header:
                    raise SpanscoreError(f"{where}, line {line}: the header stands here again. Remove this line.")
                if len(cells) < len(header) or len(names) > len(header):
                    fix = f" Quote any cell that holds a {delimiter!r}." if len(names) > len(header) else ""
                    raise SpanscoreError(
                        f"{where}, line {line}: {len(cells)} cells, but the header has {len(header)}.{fix}"
                    )
                yield line, {name: cells[place].strip() for name, place in places.items()}
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise SpanscoreError(f"{where}, line {line}: not valid CSV ({error}). Look for a stray quote.") from error


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(rows)
    write_text(path, text.getvalue())
