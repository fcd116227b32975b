"""Bytes to text, for the encodings that editors and spreadsheets write."""

import codecs
import logging

from spanscore.errors import SpanscoreError

log = logging.getLogger(__name__)

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def decode(data: bytes, where: str, legacy: list[str] | None = None) -> str:
    """Decode by the byte order mark, else as UTF-8, else as Windows-1252 with a warning.

    A caller that reads many files passes `legacy` to collect their names and warn once.
    """
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        text = _windows_1252(data, where, error)
        if legacy is None:
            log.warning("%s is not UTF-8 and was read as Windows-1252.", where)
        else:
            legacy.append(where)
    if "\0" in text:
        raise SpanscoreError(
            f"{where}: holds NUL bytes, so it is binary, or UTF-16 with no byte order mark. Save it as UTF-8 text."
        )
    return text


def _windows_1252(data: bytes, where: str, error: UnicodeDecodeError) -> str:
    # Valid multi-byte sequences beside the bad byte mean damaged UTF-8, which 1252 would garble.
    if data.decode("utf-8", "ignore").isascii() and error.encoding == "utf-8":
        try:
            return data.decode("cp1252")
        except UnicodeDecodeError:
            pass
    line = data.count(b"\n", 0, error.start) + 1
    raise SpanscoreError(
        f"{where}, line {line}: byte {error.start} is not valid {error.encoding.upper()}; "
        "the file is damaged or mixes encodings. Save it as UTF-8."
    ) from error
