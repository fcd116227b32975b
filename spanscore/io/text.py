"""Bytes to text, and text and scores to what a terminal may show."""

import codecs
import logging
import re

from bs4.dammit import UnicodeDammit

from spanscore.errors import SpanscoreError

log = logging.getLogger(__name__)

# Control characters other than the tab and the line feed, and the marks that reorder a line.
_OBEYED_BY_TERMINALS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# The first bytes of formats that are often given in place of text.
_SIGNATURES = {
    b"PK\x03\x04": "a zip archive, such as a Word document, a workbook or a .npz file",
    b"\x1f\x8b": "compressed with gzip",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"BZh91AY": "compressed with bzip2",
    b"\x93NUMPY": "a NumPy array",
    b"PAR1\x15": "a Parquet table",
    b"ARROW1": "an Arrow or Feather table",
    b"%PDF-": "a PDF",
    b"\xd0\xcf\x11\xe0": "an old Word or Excel file, or one with a password",
    b"\x89HDF": "an HDF5 file",
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"SQLite format 3": "an SQLite database",
    **{bytes([0x80, protocol]): "a pickle, which is never loaded because it can run code" for protocol in range(2, 6)},
}


def decode(data: bytes, where: str, legacy: list[str] | None = None) -> str:
    """The text of a file in UTF-8, in the encoding that its byte order mark names, or else in Windows-1252.

    Args:
        data: The file's bytes.
        where: What messages call the file.
        legacy: If given, collects the names of Windows-1252 files, in place of a warning for each.
    """
    for signature, kind in _SIGNATURES.items():
        if data.startswith(signature):
            raise SpanscoreError(f"{where}: is not a text file; it is {kind}. Save its content as UTF-8 text.")
    if data in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):  # too short for the library to see as a mark
        return ""
    # Latin-1 takes any bytes, and so keeps the library from guessing.
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"])
    text = decoded.unicode_markup or ""
    if "\0" in text:
        raise SpanscoreError(
            f"{where}: holds NUL bytes, so it is binary, or UTF-16 that is damaged or has no byte order mark. "
            "Save it as UTF-8 text."
        )
    marked = decoded.detector.sniffed_encoding
    if decoded.original_encoding == "latin-1" or marked not in (None, decoded.original_encoding):
        raise SpanscoreError(
            f"{where}: not valid {(marked or 'UTF-8').upper()}; it is damaged or mixes encodings. Save it as UTF-8."
        )
    if decoded.original_encoding == "windows-1252":
        if legacy is None:
            log.warning("%s is not UTF-8 and was read as Windows-1252.", where)
        else:
            legacy.append(where)
    return text


def printable(text: str) -> str:
    """`text` with each character that a terminal would obey written out, as `\\x1b`."""
    return _OBEYED_BY_TERMINALS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def figure(value: float | None, digits: int = 4) -> str:
    """A score as tables and messages show it."""
    return "undefined" if value is None else f"{value:.{digits}f}"


def counted(count: int, noun: str) -> str:
    """A number with its noun, as "1 row" or "2,000 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
