"""The one reader of PAN's documents, truth and solutions."""

import json
import logging
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from spanscore.errors import SpanscoreError, first_line
from spanscore.io import limits
from spanscore.io.sources import Entry
from spanscore.io.text import decode

log = logging.getLogger(__name__)


@dataclass
class DocumentReader:
    """Splits documents into paragraphs, and keeps its warnings for one summary at the end."""

    keep_blank_lines: bool = False
    _blank: list[str] = field(default_factory=list)
    _returns: list[str] = field(default_factory=list)
    _legacy: list[str] = field(default_factory=list)

    def read(self, entry: Entry) -> list[str]:
        return self.split(decode(entry.read(limits.DOCUMENT_BYTES), entry.where, self._legacy), entry.where)

    def split(self, text: str, where: str) -> list[str]:
        """Only a line feed splits: real paragraphs hold lone carriage returns.

        Paragraphs keep their case, spacing and punctuation, which are the style. They are put in
        NFC and lose a carriage return at the end. Stored models were trained on this form.
        """
        if text.count("\n", 0, -1) >= limits.DOCUMENT_PARAGRAPHS:
            raise SpanscoreError(f"{where}: past the limit of {limits.DOCUMENT_PARAGRAPHS:,} lines. Split it.")
        if "\r" in text and "\n" not in text:
            self._returns.append(where)
        lines = [line.rstrip("\r") for line in unicodedata.normalize("NFC", text).split("\n")]
        if self.keep_blank_lines:
            return lines
        # A final newline ends the last paragraph and is not worth a warning.
        if not all(line.strip() for line in (lines if lines[-1] else lines[:-1])):
            self._blank.append(where)
        return [line for line in lines if line.strip()]

    def warn(self) -> None:
        for files, what in (
            (self._blank, "Blank lines were dropped (--keep-blank-lines counts them as paragraphs)"),
            (self._returns, "Carriage returns with no line feed do not split, so all is one paragraph"),
            (self._legacy, "Text that is not UTF-8 was read as Windows-1252"),
        ):
            if files:
                log.warning("%s in %s%s.", what, files[0], f" and {len(files) - 1:,} more" if files[1:] else "")
                files.clear()


def boundaries(paragraphs: Sequence[str]) -> int:
    return max(len(paragraphs) - 1, 0)


class Stretch(TypedDict):
    """So many consecutive `lines` of a composed document, from one work."""

    author: str
    work: str
    lines: int


class Origin(TypedDict):
    """What `pan24 compose` records of a document. Documents of different folds share no author."""

    genre: str
    kind: str
    fold: int
    sources: list[Stretch]


class Answer(NamedTuple):
    """A truth or a solution. Only truth has `authors`, and only a composed document's has an `origin`."""

    changes: list[int]
    authors: int | None
    origin: Origin | None = None


@cache
def _origin_validator() -> TypeAdapter[Origin]:
    return TypeAdapter(Origin)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(values := dict(pairs)) < len(pairs):
        raise ValueError("a key stands twice")
    return values


def read_answer(entry: Entry) -> Answer:
    try:
        value = json.loads(decode(entry.read(limits.DOCUMENT_BYTES), entry.where), object_pairs_hook=_unique_keys)
    except (ValueError, RecursionError) as error:
        raise SpanscoreError(f"{entry.where}: not valid JSON: {first_line(error)}.") from error
    if not isinstance(value, dict) or not isinstance(value.get("changes"), list):
        raise SpanscoreError(f'{entry.where}: has no list "changes". It should read like {{"changes": [0, 1]}}.')
    for place, change in enumerate(value["changes"]):
        if type(change) is not int or change not in (0, 1):
            raise SpanscoreError(
                f"{entry.where}: changes[{place}] is {json.dumps(change):.40}, not the integer 0 or 1."
            )
    authors = value.get("authors")
    try:
        origin = _origin_validator().validate_python(value["origin"]) if "origin" in value else None
    except ValidationError:  # another program's key of the same name
        origin = None
    return Answer(value["changes"], authors if type(authors) is int else None, origin)


def require_agreement(problem: Entry, paragraphs: list[str], answer_file: Entry, answer: Answer) -> None:
    if len(answer.changes) != boundaries(paragraphs):
        raise SpanscoreError(
            f"{answer_file.where}: has {len(answer.changes)} changes, but {problem.where} has {len(paragraphs)} "
            f"paragraphs and so needs {boundaries(paragraphs)}."
        )
