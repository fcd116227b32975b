"""The text of PAN's scored pairs, and which of them a model could have memorised."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from evaluator.pan.corpus import Pair
from evaluator.pan.documents import DocumentReader, boundaries
from evaluator.pan.layout import PROBLEM, Collection, find
from evaluator.sheets import UNNAMED_LEVEL, Sheet
from spanscore.errors import SpanscoreError
from spanscore.io.files import StrPath
from spanscore.io.sources import Entry, open_source

# A paragraph is boilerplate when it stands in this many of a level's scored documents.
BOILERPLATE_DOCUMENTS = 3

Texts = dict[str, dict[str, list[str]]]


def _files(collections: Sequence[Collection], sheet: Sheet, source: StrPath) -> dict[str, Entry]:
    for collection in collections:
        if collection.level in (sheet.name, None) or (sheet.name == UNNAMED_LEVEL and len(collections) == 1):
            return collection.files
    raise SpanscoreError(f"{source}: has no documents of level {sheet.name}.")


def read_texts(
    source: StrPath, sheets: Sequence[Sheet], split: str | None, level: str | None, *, keep_blank_lines: bool
) -> Texts:
    """The paragraphs of each sheet's scored documents."""
    reader, texts = DocumentReader(keep_blank_lines), Texts()
    with open_source(source) as entries:
        collections = find(entries, source, PROBLEM, split=split, level=level)
        for sheet in sheets:
            files, texts[sheet.name] = _files(collections, sheet, source), {}
            for problem, answer in sheet.answers.items():
                if problem not in files:
                    raise SpanscoreError(f"{source}: has no {PROBLEM.name(problem)} for {sheet.name}.")
                paragraphs = texts[sheet.name][problem] = reader.read(files[problem])
                if boundaries(paragraphs) != len(answer.changes):
                    raise SpanscoreError(
                        f"{files[problem].where}: has {len(paragraphs)} paragraphs, but its truth has "
                        f"{len(answer.changes)} changes. Is it of the same split?"
                    )
    reader.warn()
    return texts


def training_pairs(
    source: StrPath, sheets: Sequence[Sheet], level: str | None, *, keep_blank_lines: bool
) -> dict[str, set[Pair]]:
    """The pairs of the training split of each sheet's level."""
    reader = DocumentReader(keep_blank_lines)
    with open_source(source) as entries:
        collections = find(entries, source, PROBLEM, split="train", level=level)
        return {
            sheet.name: {pair for e in _files(collections, sheet, source).values() for pair in pairwise(reader.read(e))}
            for sheet in sheets
        }


def pairs_of(documents: dict[str, list[str]]) -> list[Pair]:
    return [pair for paragraphs in documents.values() for pair in pairwise(paragraphs)]


def fresh_pairs(documents: dict[str, list[str]], seen: set[Pair] | None) -> dict[str, NDArray[np.bool_]]:
    """Masks of the pairs that are left without boilerplate and, given `seen`, without training pairs."""
    counts = Counter(paragraph for paragraphs in documents.values() for paragraph in set(paragraphs))
    pairs = pairs_of(documents)
    plain = np.array([max(counts[a], counts[b]) < BOILERPLATE_DOCUMENTS for a, b in pairs], dtype=bool)
    if seen is None:
        return {"without boilerplate": plain}
    unseen = np.array([pair not in seen for pair in pairs], dtype=bool)
    return {"without training pairs": unseen, "without boilerplate": plain, "without either": unseen & plain}
