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
from pan24.stacker.model import LONE_PAIRS
from pan24.stacker.storage import load_stacker
from spanscore.inference.runtime import Runtime
from spanscore.store.manifest import Manifest, Member, Stage, weight_of

log = logging.getLogger(__name__)

# What some members say of each boundary of documents of some levels.
Scorer = Callable[[Sequence[Sequence[str]], Sequence[str | None], Sequence[Member]], Floats]
# Memory does not grow with the input.
_DOCUMENTS_AT_ONCE = 1024


def encoder_scores(
    documents: Sequence[Sequence[str]], levels: Sequence[str | None], members: Sequence[Member], score: Scorer
) -> torch.Tensor:
    """[paragraphs, RUN]: `[j, d]` is the members' score of paragraphs `j - d - 1` and `j`, or 0.5 if they give none."""
    rows = [
        (document, level, j) for document, level in zip(documents, levels, strict=True) for j in range(len(document))
    ]
    paired = torch.arange(RUN) < torch.tensor([j for _, _, j in rows])[:, None]
    table = torch.full(paired.shape, 0.5, dtype=torch.float64)
    # Only a bi-encoder compares further pairs for nothing.
    if alone := [member for member in members if member.recipe["layout"] == "paragraphs"]:
        pairs = [((d[j - gap - 1], d[j]), level) for d, level, j in rows for gap in range(min(j, RUN))]
        table[paired] = torch.from_numpy(score([pair for pair, _ in pairs], [level for _, level in pairs], alone))
    if together := [member for member in members if member not in alone]:
        share = {level: weight_of(together, level) / weight_of(members, level) for level in set(levels)}
        shares = torch.tensor([share[level] for _, level, j in rows if j], dtype=torch.float64)
        near = paired[:, 0]
        table[near, 0] = table[near, 0].lerp(torch.from_numpy(score(documents, levels, together)), shares)
    return table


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
        inputs = self._inputs([documents[n] for n in numbers], [levels[n] for n in numbers], members, score)
        for part, features, encoder in inputs:
            some = numbers[part]
            scores, thresholds[some] = self.stacker.judge(features, encoder, [levels[number] for number in some])
            probabilities.append(scores)
        return torch.cat(probabilities).numpy(), thresholds.numpy()

    def compare(self, documents: Sequence[Sequence[str]], members: Sequence[Member], score: Scorer) -> Floats:
        """The probability of every boundary from its two paragraphs alone, so a document may have no change."""
        pairs = [pair for document in documents for pair in pairwise(document)]
        inputs = self._inputs(pairs, [LONE_PAIRS] * len(pairs), members, score)
        return torch.cat([torch.zeros(0).double(), *(self.stacker.compare(own, e) for _, own, e in inputs)]).numpy()

    def _features(self, documents: Sequence[Sequence[str]]) -> Iterator[tuple[slice, Features]]:
        for start in range(0, len(documents), _DOCUMENTS_AT_ONCE):
            part = slice(start, start + _DOCUMENTS_AT_ONCE)
            topics = self.topics.of([text for document in documents[part] for text in document], self.batch_tokens)
            yield part, describe(documents[part], topics, self.stacker.idf)

    def _inputs(
        self, documents: Sequence[Sequence[str]], levels: Sequence[str | None], members: Sequence[Member], score: Scorer
    ) -> Iterator[tuple[slice, Features, torch.Tensor]]:
        if not documents:
            return
        # Specialists need a level before they read, which costs one more pass of the topic encoder.
        if any(member.route for member in members) and not set(levels) <= set(self.stacker.levels):
            levels = [n for part, own in self._features(documents) for n in self.stacker.likeliest(own, levels[part])]
        encoder = encoder_scores(documents, levels, members, score)
        for part, features in self._features(documents):
            yield part, features, encoder[: len(features.topics)]
            encoder = encoder[len(features.topics) :]
