"""The stacker's weights, and how they turn a document and the members' scores into probabilities and thresholds.

The members' scores come as `inputs`, of shape [boundaries, RUN, inputs]: `[b, d]` has the probabilities that the line
after boundary `b` and the line `d + 1` before it have two authors. An input that has no score of a pair gives 0.5.
"""

from collections.abc import Sequence

import torch
from torch import nn

from pan24.recipe import Recipe
from pan24.stacker.features import SIMILARITIES, Features
from pan24.stacker.mixing import NO_SCORE, ChangeScores, carried_over, terms_of, weight_count
from pan24.stacker.network import Network, Scores
from pan24.stacker.reading import Reading
from pan24.stacker.terms import BUCKETS

# The level that `compare` reads a pair as.
LONE_PAIRS = "medium"

Levels = Sequence[str | None]


class Stacker(nn.Module):
    """Small networks that score a CRF, and for each level a mixing that weighs the members against them.

    In a cascade, `first_mixing` judges without the cross-encoders, which then read only what is in doubt.

    Args:
        topic_size: The size of the topic encoder's vectors.
        levels: The levels of its training documents.
        recipe: The whole recipe.

    Attributes:
        inputs: For each input, the recipe's tables whose members it averages.
        deferred: The places of the inputs that wait for the cascade's second stage.
        limits: For each level, the chance of an error above which a boundary goes on to that stage.
    """

    idf: torch.Tensor
    mixing: torch.Tensor
    first_mixing: torch.Tensor
    thresholds: torch.Tensor

    def __init__(self, topic_size: int, levels: Levels, recipe: Recipe) -> None:
        super().__init__()
        self.levels = list(levels)
        tables = recipe.tables()
        self.inputs: list[tuple[str, ...]] = (
            [(name,) for name in tables] if recipe.stacker_inputs == "members" else [tuple(tables)]
        )
        cross_encoders = [n for n, (_, settings) in enumerate(tables.values()) if settings.layout == "pairs"]
        self.deferred = cross_encoders if recipe.stacker_cascade else []
        self.limits = [recipe.cascade_of(level) if self.deferred else 0.0 for level in levels]
        self.networks = nn.ModuleList(Network(topic_size, len(levels), recipe) for _ in range(recipe.stacker_networks))
        self.register_buffer("idf", torch.ones(SIMILARITIES - 1, BUCKETS))
        self.register_buffer("mixing", torch.zeros(len(levels), weight_count(len(self.inputs))))
        self.register_buffer("first_mixing", torch.zeros_like(self.mixing), persistent=bool(self.deferred))
        self.register_buffer("thresholds", torch.full((len(levels),), 0.5, dtype=torch.float64))

    def take_networks(self, other: "Stacker") -> None:
        """Take all that `other` learnt from the training documents. It must have the same levels."""
        self.networks, self.idf = other.networks, other.idf

    def reset_mixing(self, parent: "Stacker | None") -> None:
        """Set the mixing that a fit starts from: the `parent`'s for the inputs that both have, and else zero."""
        if parent is None:
            self.mixing.zero_()
            self.first_mixing.zero_()
            return
        if len(self.inputs) == len(parent.inputs) == 1:
            places: list[int | None] = [0]
        else:
            places = [parent.inputs.index(name) if name in parent.inputs else None for name in self.inputs]
        first = parent.first_mixing if parent.deferred else parent.mixing
        has_second_stage = any(place in parent.deferred for place in places)
        self.mixing = carried_over(parent.mixing if has_second_stage else first, places)
        self.first_mixing = carried_over(first, places)
        self.thresholds = parent.thresholds.clone()

    def read(self, features: Features) -> Reading:
        """The mean of the networks' scores."""
        self.eval()
        with torch.no_grad():
            each = [network(features) for network in self.networks]
        scores = Scores(*(torch.stack(parts).mean(0) for parts in zip(*each, strict=True)))
        after_a_boundary = features.places > 0
        similarity = features.similarity[after_a_boundary]
        paired = features.paired[after_a_boundary]
        shares = scores.levels.double().softmax(1)
        return Reading(scores.cases, similarity, paired, scores.counts, shares, features.sizes - 1)

    def likeliest(self, reading: Reading, levels: Levels) -> list[str | None]:
        """Each document's level: the given one if the networks know it, and else their estimate."""
        found = reading.level_shares.argmax(1).tolist()
        return [given if given in self.levels else self.levels[n] for given, n in zip(levels, found, strict=True)]

    def evidence(self, reading: Reading, inputs: torch.Tensor) -> list[ChangeScores]:
        """What the documents say if they are of each level."""
        terms = terms_of(reading, inputs)
        tables = zip(reading.cases.unbind(1), reading.counts.unbind(1), strict=True)
        return [ChangeScores(*table, terms, reading.lengths) for table in tables]

    def without_deferred(self, inputs: torch.Tensor) -> torch.Tensor:
        """The inputs that the cascade's first stage has."""
        return inputs.index_fill(2, torch.tensor(self.deferred, dtype=torch.long), NO_SCORE)

    def first_stage(self, reading: Reading, inputs: torch.Tensor, levels: Levels) -> tuple[torch.Tensor, torch.Tensor]:
        """Each boundary's probability without the deferred inputs, and their weight in the final one, from 0 to 1.

        They have none if the chance of an error is under the level's limit, and all from twice that. In between it
        grows evenly, so that no probability jumps when another device's rounding moves a boundary over the limit.
        """
        first = self._probabilities(reading, self.without_deferred(inputs), levels, self.first_mixing)
        limits = self._level_shares(reading, levels) @ torch.tensor(self.limits, dtype=torch.float64)
        return first, (torch.minimum(first, 1 - first) / limits.repeat_interleave(reading.lengths) - 1).clamp(0, 1)

    def judge(self, reading: Reading, inputs: torch.Tensor, levels: Levels) -> tuple[torch.Tensor, torch.Tensor]:
        """Each boundary's probability of a change, and each document's threshold.

        Deferred inputs are read only where `first_stage` gives them a weight.
        """
        thresholds = self._level_shares(reading, levels) @ self.thresholds
        if not self.deferred:
            return self._probabilities(reading, inputs, levels, self.mixing), thresholds
        first, weight = self.first_stage(reading, inputs, levels)
        # The CRF judges a document as a whole, so settled boundaries count as if the cross-encoders had agreed.
        inputs = inputs.to(first.dtype, copy=True)
        inputs[:, 0, self.deferred] = torch.lerp(first[:, None], inputs[:, 0, self.deferred], weight[:, None])
        return torch.lerp(first, self._probabilities(reading, inputs, levels, self.mixing), weight), thresholds

    def _level_shares(self, reading: Reading, levels: Levels) -> torch.Tensor:
        """[documents, levels]: all for a document's given level, or else how likely each is."""
        shares = reading.level_shares.clone()
        certain = torch.eye(len(self.levels), dtype=torch.float64)
        for number, level in enumerate(self.levels):
            if level is not None:
                shares[torch.tensor([given == level for given in levels])] = certain[number]
        return shares

    def _probabilities(
        self, reading: Reading, inputs: torch.Tensor, levels: Levels, mixing: torch.Tensor
    ) -> torch.Tensor:
        evidence = self.evidence(reading, inputs)
        shares = self._level_shares(reading, levels)
        each = torch.stack(
            [of_network.probabilities(weights) for of_network, weights in zip(evidence, mixing, strict=True)], 1
        )
        return (each * shares.repeat_interleave(reading.lengths, 0)).sum(1).clamp(max=1)

    def compare(self, reading: Reading, inputs: torch.Tensor) -> torch.Tensor:
        """For documents of two paragraphs, the probability of two authors, without PAN's rule that there is a change.

        They are read as medium, if the stacker knows that level. As easy, it misses authors who share a topic;
        as hard, it takes a new topic for a sign of one author.
        """
        evidence = self.evidence(reading, inputs)
        cases = torch.stack([e.mixed(weights)[0][:, :, 0] for e, weights in zip(evidence, self.mixing, strict=True)], 1)
        each = cases.double().softmax(2)[..., 1]  # [pairs, levels]
        if LONE_PAIRS in self.levels:
            return each[:, self.levels.index(LONE_PAIRS)]
        return (each * reading.level_shares).sum(1)
