"""The text of PAN's scored pairs, and which of them a model could have memorised."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from evaluator.items import UNNAMED_LEVEL
from evaluator.pan.corpus import Pair
from evaluator.pan.documents import DocumentReader, boundaries
from evaluator.pan.items import LevelItems
from evaluator.pan.layout import PROBLEM, Collection, find
from spanscore.errors import SpanscoreError
from spanscore.io.files import StrPath
from spanscore.io.sources import Entry, open_source

# A paragraph is boilerplate when it stands in this many of a level's scored documents.
BOILERPLATE_DOCUMENTS = 3
# A text has been seen when all but this share of its runs of so many words stand in the training text.
_NEW_SHARE, _SHINGLE = 0.1, 5
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")

Texts = dict[str, dict[str, list[str]]]


def _files(collections: Sequence[Collection], item_set: LevelItems, source: StrPath) -> dict[str, Entry]:
    for collection in collections:
        if collection.level in (item_set.name, None) or (item_set.name == UNNAMED_LEVEL and len(collections) == 1):
            return collection.files
    raise SpanscoreError(f"{source}: has no documents of level {item_set.name}.")


def read_texts(
    source: StrPath, item_sets: Sequence[LevelItems], split: str | None, level: str | None, *, keep_blank_lines: bool
) -> Texts:
    """The paragraphs of each level's scored documents."""
    reader = DocumentReader(keep_blank_lines)
    texts = Texts()
    with open_source(source) as entries:
        collections = find(entries, source, PROBLEM, split=split, level=level)
        for item_set in item_sets:
            files = _files(collections, item_set, source)
            texts[item_set.name] = {}
            for problem, answer in item_set.answers.items():
                if problem not in files:
                    raise SpanscoreError(f"{source}: has no {PROBLEM.name(problem)} for {item_set.name}.")
                paragraphs = texts[item_set.name][problem] = reader.read(files[problem])
                if boundaries(paragraphs) != len(answer.changes):
                    raise SpanscoreError(
                        f"{files[problem].where}: has {len(paragraphs)} paragraphs, but its truth has "
                        f"{len(answer.changes)} changes. Is it of the same split?"
                    )
    reader.warn()
    return texts


def read_unlabelled(
    source: StrPath, split: str | None, level: str | None = None, *, keep_blank_lines: bool = False
) -> list[tuple[str | None, list[str]]]:
    """Each document's level and paragraphs."""
    reader = DocumentReader(keep_blank_lines)
    with open_source(source) as entries:
        collections = find(entries, source, PROBLEM, split=split, level=level)
        documents = [
            (collection.level, reader.read(entry)) for collection in collections for entry in collection.files.values()
        ]
    reader.warn()
    return documents


def _shingles(words: Sequence[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(_SHINGLE)), strict=False)


def seen_in(training: Iterable[Sequence[str]], texts: Iterable[str]) -> set[str]:
    """Those of `texts` that the `training` documents hold, however either is cut into paragraphs or sentences."""
    # A text too short for a shingle counts only as a whole unit or sentence.
    needs = {text: set(_shingles(words := text.split())) or {tuple(words)} for text in set(texts)}
    unseen = set().union(*needs.values())
    for document in training:
        unseen.difference_update(_shingles(whole := " ".join(document).split()))
        sentences = (sentence.split() for unit in document for sentence in _SENTENCE_END.split(unit))
        unseen.difference_update(map(tuple, (whole, *sentences)))
    return {text for text, shingles in needs.items() if len(shingles & unseen) <= _NEW_SHARE * len(shingles)}


def pairs_of(documents: dict[str, list[str]]) -> list[Pair]:
    return [pair for paragraphs in documents.values() for pair in pairwise(paragraphs)]


def fresh_pairs(
    documents: dict[str, list[str]], seen: set[Pair] | None, known: set[str]
) -> dict[str, NDArray[np.bool_]]:
    """Masks of the pairs that are left without boilerplate and, given `seen`, without training pairs or text."""
    counts = Counter(paragraph for paragraphs in documents.values() for paragraph in set(paragraphs))
    pairs = pairs_of(documents)
    plain = np.array([max(counts[a], counts[b]) < BOILERPLATE_DOCUMENTS for a, b in pairs], dtype=bool)
    if seen is None:
        return {"without boilerplate": plain}
    unseen = np.array([pair not in seen for pair in pairs], dtype=bool)
    new = np.array([known.isdisjoint(pair) for pair in pairs], dtype=bool)
    masks = {"without training pairs": unseen, "without boilerplate": plain, "without either": unseen & plain}
    return masks | {"without training text": new}
