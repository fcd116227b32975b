"""Dividing labelled documents into those to train on and those to hold out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field

from evaluator.pan.corpus import Document, corpus_hash, read_corpus
from evaluator.pan.layout import LEVELS, PROBLEM, survey
from spanscore.errors import SpanscoreError
from spanscore.io.files import StrPath, content_hash
from spanscore.io.sources import open_source
from spanscore.seeding import shuffled
from spanscore.settings import Fraction, Natural, Rate, Settings
from spanscore.store.manifest import Manifest


class DocumentKeys(Settings):
    """The keys of every recipe that trains on labelled documents."""

    task = "pan24"

    unit: Literal["paragraph", "sentence"] = "paragraph"
    documents: Natural = 0
    held_out: Literal["train", "validation"] = "train"
    held_out_share: Fraction = 0.05
    held_out_seed: Annotated[int, Field(ge=-1)] = -1
    false_alarms: Rate = 0.1

    @property
    def split_seed(self) -> int:
        """The seed that draws the held-out documents."""
        return self.seed if self.held_out_seed < 0 else self.held_out_seed

    @property
    def trains_levels_apart(self) -> bool:
        """Whether each level has members of its own, so that one folder can take the levels in separate runs."""
        return False

    @property
    def needs_held_out(self) -> bool:
        """Whether training cannot do without held-out documents."""
        return False

    def with_seed(self, seed: int) -> Self:
        # Runs that are compared must hold out the same documents.
        return self if seed == self.seed else super().with_seed(seed).changed(held_out_seed=self.split_seed)


@dataclass
class Split:
    """A run's documents, by level, which is None for flat files.

    Attributes:
        training: In their seeded order. A member reads its share from the start of each list.
        hashes: Those of the data as it was given, for the manifest.
    """

    training: dict[str | None, list[Document]]
    held_out: dict[str | None, list[Document]]
    hashes: dict[str, str]

    @property
    def all_held_out(self) -> list[Document]:
        return [document for documents in self.held_out.values() for document in documents]

    @property
    def all_training(self) -> list[Document]:
        return [document for documents in self.training.values() for document in documents]


def read_data(
    data: StrPath, recipe: DocumentKeys, level: str | None, *, keep_blank_lines: bool = False
) -> tuple[list[Document], list[Document]]:
    """The training split of `data`, and its validation split if the recipe uses that. `level` picks one level."""
    with open_source(data) as entries:
        training = read_corpus(entries, data, split="train", level=level, keep_blank_lines=keep_blank_lines)
        if recipe.held_out == "train":
            return training, []
        if not any(collection.split == "validation" for collection in survey(entries, data, PROBLEM)):
            raise SpanscoreError(
                f"{data}: has no validation split, which this recipe holds out. "
                "Add LEVEL/validation/, or use --set held_out=train."
            )
        return training, read_corpus(entries, data, split="validation", level=level, keep_blank_lines=keep_blank_lines)


def _hold_out(documents: list[Document], count: int) -> tuple[list[Document], list[Document]]:
    """The first `count` of `documents`, and the others.

    Composed ones share text, so they go by whole folds of authors.
    """
    folds = [document.origin["fold"] for document in documents if document.origin]
    if not count or len(folds) < len(documents) or len(set(folds)) < 2:
        return documents[:count], documents[count:]
    last = min(sorted(folds)[count - 1], sorted(set(folds))[-2])
    pairs = list(zip(documents, folds, strict=True))
    return [document for document, fold in pairs if fold <= last], [document for document, fold in pairs if fold > last]


def split_documents(
    training: Sequence[Document], validation: Sequence[Document], recipe: DocumentKeys, where: str
) -> Split:
    """Hold out a part of each level of `training`, or its `validation` documents. `where` names the data in errors."""
    split = Split({}, {}, {})
    for level in dict.fromkeys(document.level for document in training):
        documents = [document for document in training if document.level == level]
        split.hashes[f"{level or 'all'}/train"] = corpus_hash(documents)
        documents = shuffled((d for d in documents if d.changes), recipe.split_seed, "documents")
        if recipe.held_out == "validation":
            held_out = [document for document in validation if document.level == level]
            split.hashes[f"{level or 'all'}/validation"] = corpus_hash(held_out)
        else:
            count = max(1, round(recipe.held_out_share * len(documents))) if recipe.held_out_share else 0
            held_out, documents = _hold_out(documents, count)
        if not documents or (recipe.needs_held_out and not any(document.changes for document in held_out)):
            raise SpanscoreError(
                f"{where}: too few documents of two or more paragraphs{f' in {level}' if level else ''}: "
                f"{len(documents)} to train on and {len(held_out)} held out."
            )
        split.training[level] = documents[: recipe.documents or None]
        split.held_out[level] = held_out
    if not recipe.trains_levels_apart:
        # Separate levels may share a folder. A model for all levels must be resumed on the same ones.
        split.hashes["levels"] = content_hash(sorted(split.hashes))
    return split


def recorded_split(data: StrPath, recipe: DocumentKeys, manifest: Manifest, *, keep_blank_lines: bool) -> Split:
    """Those levels of `data` that the model of `manifest` trained on, divided as they were then."""
    levels = [level for level in LEVELS if f"{level}/train" in manifest.data]
    only = levels[0] if len(levels) == 1 else None
    training, validation = read_data(data, recipe, only, keep_blank_lines=keep_blank_lines)
    return split_documents([d for d in training if d.level in levels or not levels], validation, recipe, str(data))
