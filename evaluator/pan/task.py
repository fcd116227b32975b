"""The hooks that every task on PAN's documents has, whatever its models are."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evaluator.metrics import Floats, f1_from_sums
from evaluator.pan.corpus import Document, document_units, read_corpus
from evaluator.pan.held_out import mean_f1, units_of
from evaluator.pan.repeats import read_unlabelled, seen_in
from evaluator.pan.scoring import DocumentScorer
from evaluator.pan.splits import Split, read_data, recorded_split, split_documents
from spanscore.io.files import StrPath
from spanscore.io.sources import open_source
from spanscore.store.audit import Check
from spanscore.store.manifest import Manifest
from spanscore.store.seen import Unit
from spanscore.task import Column, Items, M, Mask, Task

log = logging.getLogger(__name__)

# A document's level, if it is known, and its lines.
Unlabelled = tuple[str | None, list[str]]


def items_of(documents: Sequence[Document], where: str, units: Sequence[Unit] = ()) -> Items:
    """The boundaries of `documents`."""
    sizes = [len(document.changes) for document in documents]
    truth = np.array([change for document in documents for change in document.changes], dtype=float)
    levels = np.repeat([document.level or "all" for document in documents], sizes)
    return Items(where, documents, truth, np.repeat(np.arange(len(documents)), sizes), units, levels)


@dataclass
class DocumentTask(Task[M, Split]):
    """The attributes are the flags of the same names."""

    measure = "macro_f1"
    items = "pairs"
    units = "documents"
    repeated_share = 0.1

    split: str | None = None
    level: str | None = None
    keep_blank_lines: bool = False

    def read(self, source: StrPath, recipe: Any, parent: M | None, begun: Manifest | None) -> Split:
        training, validation = read_data(source, recipe, self.level, keep_blank_lines=self.keep_blank_lines)
        return split_documents(training, validation, recipe, str(source))

    def read_unlabelled(self, source: StrPath) -> list[Unlabelled]:
        return read_unlabelled(source, self.split, keep_blank_lines=self.keep_blank_lines)

    def units_in(self, unlabelled: Sequence[Unlabelled]) -> list[Unit]:
        return document_units(lines for _, lines in unlabelled)

    def warn_of_weak_scores(self, manifest: Manifest) -> None:
        for part in manifest.trained_parts:
            if (score := part.scores["macro_f1"]) is not None and score <= part.scores.get("best_constant", -1):
                log.warning(
                    "%s is no better than a constant answer, which has a macro-F1 of %.4f on its held-out documents. "
                    "Train for longer, on more data, or with another learning_rate.",
                    *(part.name, part.scores["best_constant"]),
                )

    def read_recorded(self, source: StrPath, model: M) -> Split | None:
        if model.manifest.recipe is None:
            return None
        return recorded_split(source, model.recipe, model.manifest, keep_blank_lines=self.keep_blank_lines)

    def data_name(self, key: str) -> str | None:
        return f"data: {key}" if key.endswith(("/train", "/validation")) else None

    def overlap_checks(self, data: Split, other: Sequence[Unlabelled], where: str) -> Iterable[Check]:
        """Single lines, which PAN's own splits share, are counted."""
        given = (document.paragraphs for document in (*data.all_training, *data.all_held_out))
        known = seen_in(given, (line for _, lines in other for line in lines))
        for level in dict.fromkeys(level for level, _ in other):
            of_level = [line for document_level, lines in other if document_level == level for line in lines]
            count = f"{sum(line in known for line in of_level):,} of {len(of_level):,}"
            yield Check(f"{where}, {level or 'all'}: lines that the training data holds", "counted", count)

    def labelled_items(self, truth: StrPath) -> Items:
        with open_source(truth) as entries:
            found = read_corpus(
                entries, truth, split=self.split, level=self.level, keep_blank_lines=self.keep_blank_lines
            )
        documents = [document for document in found if document.changes]
        return items_of(documents, str(truth), units_of(documents))

    def model_column(self, model: M, items: Items, wanted: Mask) -> Column:
        assert isinstance(model, DocumentScorer)
        documents: list[Document] = [items.source[owner] for owner in np.unique(items.owners[wanted])]
        names = [" ".join(filter(None, [d.level, f"problem {d.problem}"])) for d in documents]
        found = model.predictions([d.paragraphs for d in documents], [d.level for d in documents], names=names)
        column = Column(np.full(len(wanted), np.nan), np.zeros(len(wanted)))
        column.scores[wanted] = [value for prediction in found for value in prediction.probabilities]
        column.thresholds[wanted] = [prediction.threshold for prediction in found for _ in prediction.probabilities]
        return column

    def score(self, items: Items, chosen: Mask, margins: Floats) -> float:
        return mean_f1([items.source[owner] for owner in np.unique(items.owners[chosen])], margins > 0)

    def fit_threshold(self, truth: Floats, scores: Floats, near: float) -> float | None:
        if not 0 < truth.sum() < len(truth):
            return None
        distinct = np.unique(scores)
        candidates = np.array(
            sorted([near, *((distinct[:-1] + distinct[1:]) / 2)], key=lambda value: abs(value - near))
        )
        # For each candidate, how many boundaries without and with a change lie at or below it.
        rejected, missed = (np.searchsorted(np.sort(scores[truth == label]), candidates, "right") for label in (0, 1))
        counts = np.stack([rejected, (truth == 0).sum() - rejected, missed, truth.sum() - missed], axis=-1)
        return float(candidates[f1_from_sums(counts).argmax()])
