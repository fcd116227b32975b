"""Predicting with a stored stacker."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from evaluator.metrics import Floats
from evaluator.pan.probabilities import THRESHOLD
from pan24.recipe import Recipe
from pan24.stacker.crf import RUN
from pan24.stacker.features import describe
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
        encoder = encoder_scores([documents[number] for number in numbers], members, score)
        probabilities, thresholds = [torch.zeros(0).double()], torch.full((len(documents),), THRESHOLD).double()
        for start in range(0, len(numbers), _DOCUMENTS_AT_ONCE):
            some = numbers[start : start + _DOCUMENTS_AT_ONCE]
            texts = [text for number in some for text in documents[number]]
            features = describe(
                [documents[n] for n in some], self.topics.of(texts, self.batch_tokens), self.stacker.idf
            )
            scores, thresholds[some] = self.stacker.judge(features, encoder[: len(texts)], [levels[n] for n in some])
            probabilities.append(scores)
            encoder = encoder[len(texts) :]
        return torch.cat(probabilities).numpy(), thresholds.numpy()
