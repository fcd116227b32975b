"""Bytes to text, for the encodings that editors and spreadsheets write, and scores to text."""

import codecs
import logging
import math

from charset_normalizer import from_bytes

from spanscore.errors import SpanscoreError

log = logging.getLogger(__name__)

# In order of preference. UTF-16 and UTF-32 need their byte order mark.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]


def decode(data: bytes, where: str, legacy: list[str] | None = None) -> str:
    """Windows-1252 gets a warning. A caller that reads many files passes `legacy` to collect their names."""
    # No threshold: odd text is still the user's text.
    fits = from_bytes(
        data, steps=1, chunk_size=8, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    # A byte order mark decides, and only UTF-8 and Windows-1252 do without one.
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    usable = (fit for fit in fits if fit.bom or (not wide and fit.encoding in ("utf_8", "cp1252")))
    match = min(usable, key=lambda fit: _ENCODINGS.index(fit.encoding), default=None)
    # Valid multi-byte sequences beside a bad byte mean damaged UTF-8, which Windows-1252 would garble.
    if match is None or (match.encoding == "cp1252" and not data.decode("utf-8", "ignore").isascii()):
        line = data.decode("utf-8", "replace").partition("\ufffd")[0].count("\n") + 1
        raise SpanscoreError(
            f"{where}, line {line}: not valid UTF-{16 if wide else 8}; the file is damaged or mixes encodings. "
            "Save it as UTF-8."
        )
    if "\0" in (text := str(match)):
        raise SpanscoreError(
            f"{where}: holds NUL bytes, so it is binary, or UTF-16 with no byte order mark. Save it as UTF-8 text."
        )
    if match.encoding == "cp1252":
        if legacy is None:
            log.warning("%s is not UTF-8 and was read as Windows-1252.", where)
        else:
            legacy.append(where)
    return text


def figure(value: float | None, digits: int = 4) -> str:
    return "undefined" if value is None else f"{value:.{digits}f}"
