"""Bytes to text, and text and scores to what a terminal may show."""

import logging
import re

from bs4.dammit import UnicodeDammit

from spanscore.errors import SpanscoreError

log = logging.getLogger(__name__)

# Control characters other than the tab and the line feed, and the marks that reorder a line.
_OBEYED_BY_TERMINALS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def decode(data: bytes, where: str, legacy: list[str] | None = None) -> str:
    """The text of a file: in the encoding that its byte order mark names, in UTF-8, or else in Windows-1252.

    Args:
        data: The file's bytes.
        where: What messages call the file.
        legacy: If given, collects the names of files that are not Unicode, in place of a warning for each.
    """
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    if "\0" in text:
        raise SpanscoreError(
            f"{where}: holds NUL bytes, so it is binary, or UTF-16 that is damaged or has no byte order mark. "
            "Save it as UTF-8 text."
        )
    if not encoding.startswith("utf") and legacy is None:
        log.warning("%s is not UTF-8 and was read as %s.", where, encoding.capitalize())
    elif not encoding.startswith("utf") and legacy is not None:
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
