"""The one reader and writer of tables: CSV as spreadsheets and programs save it, gzip, Parquet and DataFrames."""

import csv
import gzip
import io
import numbers
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

from spanscore.arguments import require_text
from spanscore.errors import SpanscoreError, UsageError, bullets, first_line
from spanscore.io import limits
from spanscore.io.files import StrPath, atomic, write_text
from spanscore.io.sources import Entry, is_archive, open_source
from spanscore.io.text import decode

_DELIMITERS = ",;\t"
_WRITTEN_SUFFIXES = (".csv", ".csv.gz", ".parquet")
_SUFFIXES = (*_WRITTEN_SUFFIXES, ".tsv", ".tsv.gz", ".pq")
_HEADER_WITHIN = 20
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
# What a spreadsheet would run, with any apostrophes before it, so that escaping can be undone.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
# The first bytes of formats in which people keep predictions, and which are not tables that we read.
_SIGNATURES = {
    b"PK\x03\x04": "a zip archive, such as a Word document, a workbook or a .npz file",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"BZh91AY": "compressed with bzip2",
    b"\x93NUMPY": "a NumPy array",
    b"ARROW1": "an Arrow or Feather table",
    b"%PDF-": "a PDF",
    b"\xd0\xcf\x11\xe0": "an old Word or Excel file, or one with a password",
    b"\x89HDF": "an HDF5 file",
    b"SQLite format 3": "an SQLite database",
    **{bytes([0x80, protocol]): "a pickle, which is never loaded because it can run code" for protocol in range(2, 6)},
}


@dataclass(frozen=True)
class Table:
    """A file's named columns, and its rows as (place, trimmed cells by column). A place is as `line 3`."""

    where: str
    columns: Sequence[str]
    rows: Iterator[tuple[str, dict[str, str]]]


def is_frame(value: object, kind: str = "DataFrame") -> bool:
    """Whether `value` is a pandas DataFrame or, by `kind`, a Series.

    Whoever has one has imported pandas, so we need not.
    """
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))


def is_table_name(name: str) -> bool:
    """Whether a file of this name is a table that we can read."""
    return name.lower().endswith(_SUFFIXES)


def names_a_table(output: Path) -> bool:
    """Whether an `output` is meant as a table, rather than as a folder."""
    return output.name.lower().endswith(_WRITTEN_SUFFIXES)


def is_table(source: Any) -> bool:
    """Whether to read `source` as a table, where a folder is allowed too.

    A file of another format gets an error there.
    """
    if is_frame(source):
        return True
    path = Path(source)
    if path.is_file():
        return not is_archive(path) and path.suffix.lower() != ".json"
    return is_table_name(path.name) and not path.is_dir()


def number(text: str) -> float | None:
    """The number that `text` spells, with a decimal point or a decimal comma, or None."""
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def find_table(entries: Sequence[Entry], source: StrPath, preferred: str) -> Entry:
    """The file called `preferred` in a folder or archive, or else its only table."""
    path = Path(source)
    if not path.is_dir() and not is_archive(path):
        return entries[0]
    tables = [entry for entry in entries if is_table_name(entry.name)]
    found = [entry for entry in tables if entry.name.lower() == preferred]
    found = (
        found or [entry for entry in tables if entry.name.lower().split(".")[0] == preferred.split(".")[0]] or tables
    )
    if len(found) != 1:
        listed = (
            f"Give one of these:{bullets(e.where for e in found)}" if found else "It holds no CSV or Parquet table."
        )
        raise SpanscoreError(f"{path}: found no single {preferred}. {listed}")
    return found[0]


def read_table(source: Any, preferred: str, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """Read a table. Column names are put in lower case.

    Args:
        source: A file, a folder or an archive that holds the table, or a DataFrame.
        preferred: The name of the file to take where a folder or an archive has several tables.
        required: Columns that it must have, once each.
        optional: Columns that it may have, at most once.
    """
    if is_frame(source):
        return _of_frame(source, required, optional)
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"Give a path or a DataFrame as the table, not {source!r:.60}.")
    with open_source(source) as entries:
        return table_in(find_table(entries, source, preferred), required, optional)


def table_in(entry: Entry, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """`read_table` for one file."""
    if entry.name.lower().endswith((".xlsx", ".xls", ".ods")):
        raise SpanscoreError(f"{entry.where}: is a workbook. Save the sheet as CSV.")
    data = entry.read(limits.TABLE_BYTES)
    if data.startswith(b"\x1f\x8b"):
        data = _gunzipped(data, entry.where)
    if data.startswith(b"PAR1"):
        return _of_parquet(data, entry.where, required, optional)
    if kind := next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None):
        raise SpanscoreError(f"{entry.where}: is not a text file; it is {kind}. Save the table as CSV.")
    lines = io.StringIO(decode(data, entry.where), newline="").readlines()
    start, delimiter, header = _header(iter(lines), entry.where, required)
    _require_once(_names(header), [*required, *optional], f"{entry.where}, line {start}")
    return Table(entry.where, distinct_names(_names(header)), _rows(lines, entry.where, start, delimiter, header))


def _require_once(names: Sequence[str], used: Sequence[str], where: str) -> None:
    if twice := [name for name in used if names.count(name) > 1]:
        raise SpanscoreError(f"{where}: the column '{twice[0]}' stands twice. Remove one.")


def distinct_names(names: Sequence[Any]) -> list[Any]:
    """Columns' names with a number after each repeat, as `note.1`, so that no column hides another."""
    distinct: list[Any] = []
    for name in names:
        numbered = (f"{name}.{repeat}" for repeat in count(1))
        distinct.append(next(n for n in numbered if n not in (*names, *distinct)) if name in distinct else name)
    return distinct


def _too_large(where: str) -> SpanscoreError:
    return SpanscoreError(f"{where}: expands past the limit of {limits.TABLE_BYTES // limits.MB} MB. Split it.")


def _gunzipped(data: bytes, where: str) -> bytes:
    try:
        expanded = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limits.TABLE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise SpanscoreError(f"{where}: its gzip compression is damaged: {first_line(error)}.") from error
    if len(expanded) > limits.TABLE_BYTES:
        raise _too_large(where)
    return expanded


def _of_parquet(data: bytes, where: str, required: Sequence[str], optional: Sequence[str]) -> Table:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        size = sum(file.metadata.row_group(n).total_byte_size for n in range(file.metadata.num_row_groups))
        # Repeated values are stored once, so the cells count too.
        if max(size, 4 * file.metadata.num_rows * file.metadata.num_columns) > limits.TABLE_BYTES:
            raise _too_large(where)
        table = file.read()
        kept = [place for place, name in enumerate(table.column_names) if not name.startswith("__index")]
        names, columns = [table.column_names[place] for place in kept], [table[place].to_pylist() for place in kept]
    except (pyarrow.ArrowException, OSError, KeyError, ValueError) as error:
        raise SpanscoreError(f"{where}: not a readable Parquet table: {first_line(error)}") from error
    return _of_values(where, names, enumerate(zip(*columns, strict=True), 1), required, optional)


def _of_frame(frame: Any, required: Sequence[str], optional: Sequence[str]) -> Table:
    labels = frame.index
    if named := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(named)
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    return _of_values("The DataFrame", list(frame.columns), zip(labels, rows, strict=True), required, optional)


def _of_values(
    where: str,
    columns: Sequence[Any],
    rows: Iterable[tuple[Any, Any]],
    required: Sequence[str],
    optional: Sequence[str],
) -> Table:
    """A table from typed cells. Each of `rows` is its label and its values."""
    names = [str(name).strip().lower() for name in columns]
    used = {*required, *optional}
    if lacking := [name for name in required if name not in names]:
        raise SpanscoreError(f"{where} has no column {', '.join(lacking)}, only {', '.join(names) or 'none'}.")
    _require_once(names, [*required, *optional], where)
    names = distinct_names(names)

    def as_cell(value: object, name: str, label: object) -> str:
        if isinstance(value, numbers.Number):
            return "" if value != value else str(value)  # NaN is a missing cell
        if name in used and value is not None:
            require_text(value, f"{where}, row {label}: the {name}")
        return "" if value is None else str(value).strip()

    cells = (
        (f"row {label}", {name: as_cell(value, name, label) for name, value in zip(names, values, strict=True)})
        for label, values in rows
    )
    return Table(where, names, cells)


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
    header = _names(top)
    line = start + 1
    columns = distinct_names(header)
    try:
        for cells in reader:
            last = start + reader.line_num
            place = f"{where}, line {line}"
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
                yield f"line {line}", {name: cell.strip() for name, cell in zip(columns, cells, strict=False)}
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
    """The CSV of a table, with line feeds."""
    text = io.StringIO()
    lines = []
    # The writer quotes a carriage return only if its own lines end in one.
    writer = csv.writer(text, lineterminator="\r\n")
    for row in (header, *rows):
        text.seek(0)
        length = writer.writerow(row)
        lines.append(text.getvalue()[: length - 2] + "\n")
    return "".join(lines)


def write_table(
    path: Path,
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    users_text: Sequence[str] = (),
    digits: int | None = None,
) -> None:
    """Write a table as Parquet, gzipped CSV or CSV, by the end of its name.

    Args:
        path: The file.
        header: The columns' names.
        rows: The cells.
        users_text: The columns that hold a user's text. In CSV, they are escaped so that a spreadsheet does not run
            them.
        digits: The decimals of floats in CSV. By default, all that they have.
    """
    name = path.name.lower()
    if name.endswith(".parquet"):
        import pyarrow
        import pyarrow.parquet

        with atomic(path) as scratch:
            records = [dict(zip(header, row, strict=True)) for row in rows]
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), scratch)
        return

    def shown(column: str, value: object) -> object:
        if column in users_text:
            return as_text(str(value))
        return f"{value:.{digits}f}" if isinstance(value, float) and digits is not None else value

    text = table_text(header, (list(map(shown, header, row)) for row in rows))
    if name.endswith(".gz"):
        with atomic(path) as scratch:
            scratch.write_bytes(gzip.compress(text.encode(errors="backslashreplace"), mtime=0))
    else:
        write_text(path, text)
