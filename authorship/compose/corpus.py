"""Reading texts by known authors, and dividing the authors into splits and folds."""

import json
import logging
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path, PurePath

from authorship.reading.files import is_document, read_text
from authorship.reading.plain import is_wrapped, plain_blocks
from spanscore.arguments import require_text
from spanscore.errors import SpanscoreError, first_line
from spanscore.io import limits
from spanscore.io.files import StrPath, content_hash
from spanscore.io.sources import Entry
from spanscore.io.text import decode
from spanscore.seeding import shuffled

log = logging.getLogger(__name__)

SPLITS = ("train", "validation")
FOLDS = 5
_VALIDATION_SHARE = 0.2
# A fold or a split needs so many authors, to give each of them a choice of others.
_FEWEST_IN_A_FOLD = 4
_MOST_GENRES = 10
# A longer text is cut into passages of about this many words.
_PASSAGE_WORDS = 2500


@dataclass(frozen=True)
class Source:
    """A text, or a passage of one, by one author.

    Attributes:
        genre: Authors are only ever put together within a genre.
        split: `train` or `validation`, or None until `divided` chooses.
        fold: Training authors are divided further, so that a part of the documents can be held out by author.
        machine: Whether its `author` is a language model. Such a text takes over from a person's, of any genre.
    """

    genre: str
    author: str
    work: str
    paragraphs: tuple[str, ...]
    split: str | None = None
    fold: int = 0
    machine: bool = False


def _of_json_lines(entry: Entry, split: str | None) -> Iterator[Source]:
    for number, line in enumerate(decode(entry.read(limits.ARCHIVE_BYTES), entry.where).split("\n"), 1):
        if not line.strip():
            continue
        where = f"{entry.where}, line {number}"
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise SpanscoreError(f"{where}: not valid JSON: {first_line(error)}.") from error
        is_machine = isinstance(record, dict) and "author" not in record and "model" in record
        if is_machine:
            record["author"] = record["model"]
        if not isinstance(record, dict) or not isinstance(record.get("author"), str | int) or record["author"] == "":
            raise SpanscoreError(f'{where}: has no "author". A line should read like {{"author": "A", "text": "..."}}.')
        paragraphs = [record["text"]] if "paragraphs" not in record and "text" in record else record.get("paragraphs")
        if not isinstance(paragraphs, list):
            raise SpanscoreError(f'{where}: has neither a list "paragraphs" nor a "text".')
        for paragraph in paragraphs:
            require_text(paragraph, f"{where}: a paragraph")
        if "paragraphs" not in record and is_wrapped(record["text"]):
            paragraphs = [block.text for block in plain_blocks(record["text"])]
        genre, work = str(record.get("genre", PurePath(entry.name).stem)), str(record.get("work", where))
        yield Source(genre, str(record["author"]), work, _clean(paragraphs), split, machine=is_machine)


def _clean(paragraphs: Sequence[str]) -> tuple[str, ...]:
    lines = (line.strip() for text in paragraphs for line in unicodedata.normalize("NFC", text).splitlines())
    return tuple(filter(None, lines))


def _passages(source: Source) -> Iterator[Source]:
    sizes = [len(text.split()) for text in source.paragraphs]
    count = max(1, round(sum(sizes) / _PASSAGE_WORDS))
    start = 0
    words = 0
    target = sum(sizes) / count
    for end, size in enumerate(sizes, 1):
        words += size
        if words >= target or end == len(sizes):
            yield replace(source, paragraphs=source.paragraphs[start:end])
            start = end
            words = 0


def _split_of(names: Sequence[str]) -> str | None:
    return next((name.lower() for name in names if name.lower() in SPLITS), None)


def _attributed(documents: Sequence[Entry], corpus: str) -> Iterator[tuple[Entry, str, str]]:
    """Each document with its genre and author, from `AUTHOR/FILE`, `GENRE/AUTHOR/FILE` or `Author_Title.txt`."""
    folders = [[name for name in entry.parts[:-1] if name.lower() not in SPLITS] for entry in documents]
    # Beside the authors' folders, a loose file is a note on the corpus.
    nested = [(entry, path) for entry, path in zip(documents, folders, strict=True) if path]
    # An archive may wrap everything in further folders.
    depths = zip(*(path for _, path in nested), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, depths)))
    if all(len(path) == shared for _, path in nested):
        named = [entry for entry in documents if "_" in entry.name.strip("_")]
        yield from ((entry, corpus, entry.name.partition("_")[0]) for entry in named)
        return
    paths = [(entry, path[shared:]) for entry, path in nested if path[shared:]]
    has_genres = all(len(path) > 1 for _, path in paths)
    if has_genres and len({path[0] for _, path in paths}) >= _MOST_GENRES:
        raise SpanscoreError(
            f"{corpus}: has {_MOST_GENRES} folders or more that each hold only folders, so we cannot tell whether "
            "those are genres or authors. Put each author's files directly into their folder, or give each genre alone."
        )
    yield from ((entry, path[0], path[1]) if has_genres else (entry, corpus, path[0]) for entry, path in paths)


def read_sources(entries: Sequence[Entry], corpus: StrPath) -> list[Source]:
    """The texts in the files `entries` of `corpus`: JSON Lines, and documents that their paths give an author."""
    sources: list[Source] = []
    for entry in entries:
        if entry.name.lower().endswith((".jsonl", ".ndjson")):
            sources += _of_json_lines(entry, _split_of([*entry.parts[:-1], PurePath(entry.name).stem]))
    documents = [entry for entry in entries if is_document(entry.name)]
    for entry, genre, author in _attributed(documents, Path(corpus).resolve().stem):
        paragraphs = _clean([block.text for block in read_text(entry).paragraphs])
        sources.append(Source(genre, author, "/".join(entry.parts), paragraphs, _split_of(entry.parts[:-1])))
    # A text that stands twice could land in both splits, or be joined to itself.
    distinct = {source.paragraphs: source for source in reversed(sources) if source.paragraphs}
    if not distinct:
        raise SpanscoreError(
            f"{corpus}: holds no .jsonl file, no folder of an author's documents, and no Author_Title.txt."
        )
    if left_out := len(sources) - len(distinct):
        log.warning("%s: %d texts are empty or repeated, and are left out.", corpus, left_out)
    return [passage for source in reversed(distinct.values()) for passage in _passages(source)]


def divided(sources: Sequence[Source], seed: int) -> list[Source]:
    """`sources` with their splits and folds. All of a person's texts, in any genre, get the same ones."""
    # A language model stands for all models, so it is in both splits, and each of its texts counts as an author.
    sources = [replace(s, author=f"{s.author}, {content_hash(s.paragraphs)}") if s.machine else s for s in sources]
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
        # Two folds if there can be two pairs of authors, since training holds out a whole fold.
        count = min(FOLDS, max(len(training) // _FEWEST_IN_A_FOLD, 2 if len(training) >= 4 else 1))
        folds |= {author: place % count for place, author in enumerate(training)}
    return [replace(source, split=splits[source.author], fold=folds.get(source.author, 0)) for source in sources]
