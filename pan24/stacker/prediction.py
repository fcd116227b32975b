"""Predicting with a stored stacker."""

import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import torch

from evaluator.metrics import Floats
from evaluator.pan.probabilities import THRESHOLD
from pan24.recipe import Recipe
from pan24.stacker.crf import RUN
from pan24.stacker.features import Features, describe
from pan24.stacker.storage import load_stacker
from spanscore.inference.runtime import Runtime
from spanscore.store.manifest import Manifest, Member, Stage

log = logging.getLogger(__name__)

# What some members say of each boundary of documents of some levels.
Scorer = Callable[[Sequence[Sequence[str]], None, Sequence[Member]], Floats]
# Memory does not grow with the input.
_DOCUMENTS_AT_ONCE = 1024


def encoder_scores(documents: Sequence[Sequence[str]], members: Sequence[Member], score: Scorer) -> torch.Tensor:
    """[paragraphs, RUN]: `[j, d]` is the members' score of paragraphs `j - d - 1` and `j`, or 0.5 if they give none."""
    # Only a bi-encoder compares further pairs for nothing.
    reach = RUN if all(member.recipe["layout"] == "paragraphs" for member in members) else 1
    places = torch.tensor([place for document in documents for place in range(len(document))])
    paired = torch.arange(RUN) < places.clamp(max=reach)[:, None]
    if reach > 1:
        documents = [(d[j - gap - 1], d[j]) for d in documents for j in range(len(d)) for gap in range(min(j, reach))]
    scores = torch.from_numpy(score(documents, None, members))
    return torch.full(paired.shape, 0.5, dtype=scores.dtype).index_put((paired,), scores)


class LoadedStacker:
    def __init__(self, folder: Path, manifest: Manifest, stage: Stage, recipe: Recipe, runtime: Runtime) -> None:
        self.where, self.batch_tokens = str(folder / stage.name), runtime.batch_tokens
        with runtime.loading():
            self.stacker, self.topics = load_stacker(folder, manifest, stage, recipe)
            runtime.prepare({self.where: self.topics.model.to(runtime.device)})

    def threshold(self, level: str | None) -> float:
        levels, cuts = self.stacker.levels, self.stacker.thresholds
        return float(cuts[levels.index(level)] if level in levels else cuts.mean())

    def predict(
        self, documents: Sequence[Sequence[str]], levels: Sequence[str | None], members: Sequence[Member], score: Scorer
    ) -> tuple[Floats, Floats]:
        """The probability of every boundary, and the threshold of every document."""
        if unknown := sorted(set(filter(None, levels)) - set(self.stacker.levels)):
            log.warning(
                "%s was not trained on %s, and reads those documents as of no level.", self.where, ", ".join(unknown)
            )
        numbers = [number for number, document in enumerate(documents) if len(document) > 1]
        probabilities, thresholds = [torch.zeros(0).double()], torch.full((len(documents),), THRESHOLD).double()
        for part, features, encoder in self._inputs([documents[number] for number in numbers], members, score):
            some = numbers[part]
            scores, thresholds[some] = self.stacker.judge(features, encoder, [levels[number] for number in some])
            probabilities.append(scores)
        return torch.cat(probabilities).numpy(), thresholds.numpy()

    def compare(self, documents: Sequence[Sequence[str]], members: Sequence[Member], score: Scorer) -> Floats:
        """The probability of every boundary from its two paragraphs alone, so a document may have no change."""
        pairs = [pair for document in documents for pair in pairwise(document)]
        found = [self.stacker.compare(own, encoder) for _, own, encoder in self._inputs(pairs, members, score)]
        return torch.cat([torch.zeros(0).double(), *found]).numpy()

    def _inputs(
        self, documents: Sequence[Sequence[str]], members: Sequence[Member], score: Scorer
    ) -> Iterator[tuple[slice, Features, torch.Tensor]]:
        encoder = encoder_scores(documents, members, score)
        for start in range(0, len(documents), _DOCUMENTS_AT_ONCE):
            part = slice(start, start + _DOCUMENTS_AT_ONCE)
            texts = [text for document in documents[part] for text in document]
            topics = self.topics.of(texts, self.batch_tokens)
            yield part, describe(documents[part], topics, self.stacker.idf), encoder[: len(texts)]
            encoder = encoder[len(texts) :]
