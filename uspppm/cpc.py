"""CPC titles: reading the official lists or a `code,title` table, and the text that a model sees."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from evaluator.patents.phrases import normalise_phrase
from evaluator.tables import read_table
from spanscore.errors import SpanscoreError
from spanscore.io import limits
from spanscore.io.files import StrPath
from spanscore.io.sources import Entry, open_source
from spanscore.io.text import decode

# Sections, classes and subclasses. The quarter of a million groups below them are never used.
_CODE = r"[A-Z](?:\d\d[A-Z]?)?"
_OFFICIAL_NAME = re.compile(r"cpc-section-.*\.txt", re.IGNORECASE)
_OFFICIAL_LINE = re.compile(rf"^({_CODE})\t(?:\d*\t)?([^\r\n]*)", re.MULTILINE)


def clean_title(title: str) -> str:
    """Drop cross-references, which stand in round brackets, and the braces around CPC's additions."""
    count = 1
    while count:
        title, count = re.subn(r"\([^()]*\)", " ", title)
    return re.sub(r" ([;,])", r"\1", normalise_phrase(re.sub(r"[{}]", "", title)))


def _official(entries: list[Entry]) -> Iterator[tuple[str, str, str]]:
    for entry in entries:
        lines = _OFFICIAL_LINE.findall(decode(entry.read(limits.TABLE_BYTES), entry.where))
        if not lines:
            raise SpanscoreError(f"{entry.where}: no line has a CPC code, a tab and a title. Download the list again.")
        yield from ((entry.where, code, title) for code, title in lines)


def _tabular(source: StrPath) -> Iterator[tuple[str, str, str]]:
    table = read_table(source, "titles.csv", ["code", "title"])
    for place, cells in table.rows:
        if re.fullmatch(_CODE, code := cells["code"].upper()):
            yield f"{table.where}, {place}", code, cells["title"]


def read_titles(source: StrPath) -> dict[str, str]:
    """Titles by code, from a folder, an archive or one file."""
    with open_source(source) as entries:
        lists = [entry for entry in entries if _OFFICIAL_NAME.fullmatch(entry.name)]
        if not lists and Path(source).is_dir() and not any(e.name.lower().endswith((".csv", ".tsv")) for e in entries):
            raise SpanscoreError(f"{source}: holds neither cpc-section-*.txt lists nor a code,title table.")
        found = list(_official(lists) if lists else _tabular(source))
    titles: dict[str, str] = {}
    for place, code, raw in found:
        if not (title := clean_title(raw)):
            raise SpanscoreError(f"{place}: the title of {code} is empty.")
        if titles.setdefault(code, title) != title:
            raise SpanscoreError(f"{place}: {code} already has another title. Give one release of the lists.")
    if not any(len(code) == 3 for code in titles):
        raise SpanscoreError(f"{source}: holds no title of a CPC class, such as A47.")
    return dict(sorted(titles.items()))


def context_texts(context: str, titles: Mapping[str, str], layout: str) -> list[str]:
    """The class title, or the code where it has none. V2: section, class, then subclass titles."""
    of_class = titles.get(context, context.lower())
    if layout != "v2" or context not in titles:
        return [of_class]
    section = [titles[context[0]]] if context[0] in titles else []
    return [*section, of_class, *(title for code, title in titles.items() if code[:-1] == context)]
