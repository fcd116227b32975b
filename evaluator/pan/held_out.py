"""Scores on held-out documents, which leave out those that a model has seen."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evaluator.metrics import macro_f1
from evaluator.pan.corpus import Document, document_units
from evaluator.pan.probabilities import Prediction, write_probabilities
from spanscore.store.seen import Seen, Unit, held_out_note

HELD_OUT_TABLE = "held-out.csv"


def mean_f1(documents: Sequence[Document], predicted: ArrayLike) -> float:
    """Macro-F1 of the `predicted` changes of all boundaries, averaged over the documents' levels."""
    truth = np.array([change for document in documents for change in document.changes])
    levels = np.array([str(document.level) for document in documents for _ in document.changes])
    return statistics.fmean(macro_f1(truth[levels == n], np.asarray(predicted)[levels == n]) for n in np.unique(levels))


def units_of(documents: Sequence[Document]) -> list[Unit]:
    return document_units(document.paragraphs for document in documents)


def seen_in_training(training: Sequence[Document], held_out: Sequence[Document]) -> Seen:
    """The record of `training`. It has any `held_out` document too whose author is known, and is a training author."""
    authors = {author for document in training for author in _authors(document)}
    given_away = [document for document in held_out if not authors.isdisjoint(_authors(document))]
    return Seen.of(units_of(training)) | Seen(frozenset(unit.whole for unit in units_of(given_away)))


def _authors(document: Document) -> list[str]:
    # Documents that were cut from a data set of PAN have made-up names, which both of its splits use.
    is_named = document.origin is not None and document.origin["genre"] != "pan"
    return [source["author"] for source in document.origin["sources"]] if document.origin and is_named else []


def unseen(documents: Sequence[Document], seen: Seen) -> list[Document]:
    """Those of `documents` that have a boundary and are not in `seen`."""
    pairs = zip(documents, units_of(documents), strict=True)
    return [document for document, unit in pairs if document.changes and not seen.holds(unit)]


def held_out_scores(
    score: float | None, held_out: Sequence[Document], seen: Seen, on: str, *, chose_the_epoch: bool
) -> dict[str, Any]:
    """What a manifest records of a macro-F1 `score` on those of the `held_out` documents that are not in `seen`."""
    scored = unseen(held_out, seen)
    pairs = sum(len(document.changes) for document in scored)
    record = {"macro_f1": score, "on": on, "chose_the_epoch": chose_the_epoch, "pairs": pairs}
    if pairs:
        record["best_constant"] = max(mean_f1(scored, np.full(pairs, answer)) for answer in (0, 1))
    with_pairs = sum(bool(document.changes) for document in held_out)
    if note := held_out_note(with_pairs, len(scored), "documents", complete=seen.complete):
        record["note"] = note
    return record


def f1_by_level(documents: Sequence[Document], predictions: Sequence[Prediction]) -> dict[str, float | None]:
    """Each level's macro-F1, or None for a level with a single document."""
    scores = {}
    for level in sorted({document.level for document in documents}, key=str):
        pairs = [(d, found) for d, found in zip(documents, predictions, strict=True) if d.level == level]
        changes = [change for _, found in pairs for change in found.changes]
        scores[level or "all"] = mean_f1([document for document, _ in pairs], changes) if len(pairs) > 1 else None
    return scores


def write_held_out(folder: Path, documents: Sequence[Document], predictions: Sequence[Prediction]) -> None:
    """Write the predictions of held-out `documents`, if there are any, as a table of probabilities in `folder`."""
    if documents:
        named = {(d.level, d.problem): found for d, found in zip(documents, predictions, strict=True)}
        write_probabilities(folder / HELD_OUT_TABLE, named)
