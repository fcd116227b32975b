"""Reading texts by known authors, and dividing the authors into splits and folds."""

import json
import logging
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from authorship.reading.files import is_document, read_text
from spanscore.arguments import require_text
from spanscore.errors import SpanscoreError, first_line
from spanscore.io import limits
from spanscore.io.files import StrPath
from spanscore.io.sources import Entry
from spanscore.io.text import decode
from spanscore.seeding import shuffled

log = logging.getLogger(__name__)

SPLITS = ("train", "validation")
FOLDS = 5
_VALIDATION_SHARE = 0.2
# A fold or a split needs so many authors, to give each of them a choice of others.
_FEWEST_IN_A_FOLD = 4
# A longer text is cut into passages of about this many words.
_PASSAGE_WORDS = 2500


@dataclass(frozen=True)
class Source:
    """A text, or a passage of one, by one author.

    Attributes:
        genre: Authors are only ever put together within a genre.
        split: `train` or `validation`, or None until `divided` chooses.
        fold: Training authors are divided further, so that a part of the documents can be held out by author.
    """

    genre: str
    author: str
    work: str
    paragraphs: tuple[str, ...]
    split: str | None = None
    fold: int = 0


def _of_json_lines(entry: Entry, split: str | None) -> Iterator[Source]:
    for number, line in enumerate(decode(entry.read(limits.ARCHIVE_BYTES), entry.where).split("\n"), 1):
        if not line.strip():
            continue
        where = f"{entry.where}, line {number}"
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise SpanscoreError(f"{where}: not valid JSON: {first_line(error)}.") from error
        if not isinstance(record, dict) or not isinstance(record.get("author"), str | int) or record["author"] == "":
            raise SpanscoreError(f'{where}: has no "author". A line should read like {{"author": "A", "text": "..."}}.')
        paragraphs = [record["text"]] if "paragraphs" not in record and "text" in record else record.get("paragraphs")
        if not isinstance(paragraphs, list):
            raise SpanscoreError(f'{where}: has neither a list "paragraphs" nor a "text".')
        for paragraph in paragraphs:
            require_text(paragraph, f"{where}: a paragraph")
        genre, work = str(record.get("genre", PurePath(entry.name).stem)), str(record.get("work", where))
        yield Source(genre, str(record["author"]), work, _clean(paragraphs), split)


def _clean(paragraphs: Sequence[str]) -> tuple[str, ...]:
    lines = (line.strip() for text in paragraphs for line in unicodedata.normalize("NFC", text).splitlines())
    return tuple(filter(None, lines))


def _passages(source: Source) -> Iterator[Source]:
    sizes = [len(text.split()) for text in source.paragraphs]
    count, start, words = max(1, round(sum(sizes) / _PASSAGE_WORDS)), 0, 0
    target = sum(sizes) / count
    for end, size in enumerate(sizes, 1):
        words += size
        if words >= target or end == len(sizes):
            yield replace(source, paragraphs=source.paragraphs[start:end])
            start, words = end, 0


def read_sources(entries: Sequence[Entry], corpus: StrPath) -> list[Source]:
    """The texts in the files `entries` of `corpus`: JSON Lines, and documents in a folder for each author."""
    sources: list[Source] = []
    documents = [entry for entry in entries if is_document(entry.name) and entry.parts[1:]]
    # An archive may wrap the authors' folders in another.
    depth = 0
    while documents and all(e.parts[depth + 2 :] and e.parts[depth] == documents[0].parts[depth] for e in documents):
        depth += 1
    for entry in entries:
        split = next((part.lower() for part in entry.parts[:-1] if part.lower() in SPLITS), None)
        if entry.name.lower().endswith((".jsonl", ".ndjson")):
            sources += _of_json_lines(entry, split)
    for entry in documents:
        split = next((part.lower() for part in entry.parts[:-1] if part.lower() in SPLITS), None)
        if folders := [part for part in entry.parts[depth:-1] if part.lower() not in SPLITS]:
            paragraphs = _clean([block.text for block in read_text(entry).paragraphs])
            sources.append(Source(Path(corpus).resolve().stem, folders[0], "/".join(entry.parts), paragraphs, split))
    # A text that stands twice could land in both splits, or be joined to itself.
    distinct = {source.paragraphs: source for source in reversed(sources) if source.paragraphs}
    if not distinct:
        raise SpanscoreError(f"{corpus}: holds no .jsonl file, and no folder of an author's documents.")
    if left_out := len(sources) - len(distinct):
        log.warning("%s: %d texts are empty or repeated, and are left out.", corpus, left_out)
    return [passage for source in reversed(distinct.values()) for passage in _passages(source)]


def divided(sources: Sequence[Source], seed: int) -> list[Source]:
    """`sources` with their splits and folds. All of an author's texts, in any genre, get the same ones."""
    splits: dict[str, str] = {}
    for source in sources:
        if source.split and splits.setdefault(source.author, source.split) != source.split:
            raise SpanscoreError(f"The author '{source.author}' is in both train and validation. Keep each in one.")
    by_genre = defaultdict(set)
    for source in sources:
        by_genre[source.genre].add(source.author)
    folds: dict[str, int] = {}
    for genre, names in sorted(by_genre.items()):
        authors = shuffled(sorted(names), seed, "authors", genre)
        free = [author for author in authors if author not in splits]
        count = max(2, round(_VALIDATION_SHARE * len(free))) if len(free) >= _FEWEST_IN_A_FOLD else 0
        splits |= {author: "validation" if place < count else "train" for place, author in enumerate(free)}
        training = [author for author in authors if splits[author] == "train" and author not in folds]
        count = max(1, min(FOLDS, len(training) // _FEWEST_IN_A_FOLD))
        folds |= {author: place % count for place, author in enumerate(training)}
    return [replace(source, split=splits[source.author], fold=folds.get(source.author, 0)) for source in sources]
