"""The patent task's rows of phrases."""

import logging
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from evaluator.tables import number, read_table
from spanscore.errors import SpanscoreError, bullets
from spanscore.io import limits
from spanscore.io.text import counted
from spanscore.store.seen import Unit, hash_of

log = logging.getLogger(__name__)

PHRASE_COLUMNS = ("anchor", "target", "context")
_SPREADSHEET_NUMBER = re.compile(r"\d([.,]\d+)?[eE]\+\d+")
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u2060\ufeff"))


class Key(NamedTuple):
    """A row as models see it. The context is empty if none was given."""

    anchor: str
    target: str
    context: str


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a table.

    `place` is as "line 3", `key` is normalised, and `typed` has the phrases as they were given.
    `rating` is the kind of relation that a rater chose, or "". Only training reads it, and `fold`.
    """

    place: str
    id: str | None
    key: Key
    typed: tuple[str, ...]
    score: float | None
    rating: str = ""
    fold: str | None = None


@dataclass(frozen=True)
class Phrases:
    """A table's rows, and what messages call the table."""

    where: str
    rows: list[Row]

    @property
    def has_ids(self) -> bool:
        return self.rows[0].id is not None

    @property
    def columns(self) -> Sequence[str]:
        """The phrase columns that the table has."""
        return PHRASE_COLUMNS[: len(self.rows[0].typed)]


def normalise_phrase(text: str) -> str:
    """NFKC, lower case, single spaces. Stored models were trained on this form: never change it."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_INVISIBLE).lower().split())


def normalise_context(text: str) -> str:
    """The class of a CPC code, as `A47` for `a47b 3/00`. Anything else is only upper-cased."""
    code = normalise_phrase(text).upper()
    match = re.match(r"([A-Z]) ?(\d\d)(?!\d)", code)
    return "".join(match.groups()) if match else code


def key_of(cells: Mapping[str, str], place: str) -> Key:
    """The normalised phrases of a row's `cells`. `place` names the row in errors."""
    given = [name for name in PHRASE_COLUMNS if name in cells]
    for name in given:
        if len(cells[name]) > limits.PHRASE_CHARACTERS:
            raise SpanscoreError(f"{place}: the {name} is past the limit of {limits.PHRASE_CHARACTERS:,} characters.")
    context = normalise_context(cells.get("context", ""))
    key = Key(normalise_phrase(cells["anchor"]), normalise_phrase(cells["target"]), context)
    if not all(key[: len(given)]):
        raise SpanscoreError(f"{place}: the {PHRASE_COLUMNS[key.index('')]} is empty. Fill it in or remove the row.")
    return key


def _score(text: str, place: str, *, bounded: bool) -> float:
    if (value := number(text)) is None or not math.isfinite(value):
        raise SpanscoreError(
            f"{place}: the score '{text}' is not a number.{' Give one from 0 to 1.' if bounded else ''}"
        )
    if bounded and not 0 <= value <= 1:
        raise SpanscoreError(f"{place}: the score {text} is outside 0 to 1. Clip or rescale the scores.")
    return value


def parse(where: str, table: Iterable[tuple[str, Mapping[str, str]]], *, bounded: bool = True) -> Phrases:
    """Rows from whichever of the columns id, anchor, target, context and score the cells have."""
    rows: list[Row] = []
    faults: list[str] = []
    places: dict[str, tuple[int, str]] = {}
    for count, (place, cells) in enumerate(table):
        id_ = cells.get("id")
        try:
            if id_ == "":
                raise SpanscoreError(f"{place}: the id is empty.")
            if id_ is not None and places.setdefault(id_, (count, place))[0] != count:
                raise SpanscoreError(f"{place}: the id '{id_}' is also on {places[id_][1]}.{mangled([id_])}")
            key = key_of(cells, place) if "anchor" in cells else Key("", "", "")
            score = _score(cells["score"], place, bounded=bounded) if "score" in cells else None
        except SpanscoreError as error:
            faults.append(str(error))
        else:
            typed = tuple(cells[name] for name in PHRASE_COLUMNS if name in cells)
            rows.append(Row(place, id_, key, typed, score, cells.get("rating", "").lower(), cells.get("fold")))
    if faults:
        raise SpanscoreError(f"{where}: {counted(len(faults), 'bad row')}:{bullets(faults)}")
    if not rows:
        raise SpanscoreError(f"{where}: has a header but no rows.")
    return Phrases(where, rows)


def read_phrases(source: Any, *, labelled: bool, preferred: str | None = None) -> Phrases:
    """Read a table of phrases.

    Args:
        source: A file, a folder, an archive or a DataFrame.
        labelled: Whether the rows must have scores, as those to train on or to evaluate against do.
        preferred: The table to take from a folder. By default `train.csv` if `labelled`, and else `test.csv`.
    """
    required = ["anchor", "target", "score"] if labelled else ["anchor", "target"]
    optional = ["context", "id", "rating", "fold"] if labelled else ["context", "id"]
    table = read_table(source, preferred or ("train.csv" if labelled else "test.csv"), required, optional)
    wanted = [name for name in required + optional if name in table.columns]
    if "context" not in wanted:
        log.warning("%s has no column context, so its rows have no CPC class.", table.where)
    return parse(table.where, ((place, {name: cells[name] for name in wanted}) for place, cells in table.rows))


def mangled(ids: Sequence[str]) -> str:
    """A sentence for an error message if a spreadsheet has turned one of `ids` into a number, or else nothing."""
    suspect = next((id_ for id_ in ids if _SPREADSHEET_NUMBER.fullmatch(id_)), None)
    if suspect is None:
        return ""
    return f" Likely cause: a spreadsheet turned an id into the number {suspect}. Import the id column as text."


def anchor_units(keys: Iterable[Key]) -> dict[str, Unit]:
    """How a model's record of what it has seen knows each anchor of `keys`.

    An anchor's pieces are its pairs, in either order, so rows with their two sides swapped are recognised too.
    Stored models depend on these hashes: never change them.
    """
    pairs = defaultdict(set)
    for anchor, target, _ in keys:
        pairs[anchor].add(hash_of("\n".join(sorted(map(_words, (anchor, target))))))
    return {anchor: Unit(hash_of(_words(anchor)), frozenset(pieces)) for anchor, pieces in pairs.items()}


def _words(phrase: str) -> str:
    return " ".join(re.findall(r"\w+", phrase)) or phrase
