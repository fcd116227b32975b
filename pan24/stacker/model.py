"""The stacker's weights, and how they turn a document into probabilities and thresholds."""

from collections.abc import Sequence

import torch
from torch import nn

from pan24.recipe import Recipe
from pan24.stacker.features import SIMILARITIES, Features
from pan24.stacker.mixing import WEIGHTS, Evidence, terms_of
from pan24.stacker.network import Network, Scores
from pan24.stacker.terms import BUCKETS

# The level that `compare` reads a pair as.
LONE_PAIRS = "medium"


class Stacker(nn.Module):
    idf: torch.Tensor
    mixing: torch.Tensor
    thresholds: torch.Tensor

    def __init__(self, topic_size: int, levels: Sequence[str | None], recipe: Recipe) -> None:
        super().__init__()
        self.levels = list(levels)
        self.networks = nn.ModuleList(Network(topic_size, len(levels), recipe) for _ in range(recipe.stacker_networks))
        self.register_buffer("idf", torch.ones(SIMILARITIES - 1, BUCKETS))
        self.register_buffer("mixing", torch.zeros(len(levels), WEIGHTS))
        self.register_buffer("thresholds", torch.full((len(levels),), 0.5, dtype=torch.float64))

    def evidence(self, features: Features, encoder: torch.Tensor) -> tuple[list[Evidence], torch.Tensor]:
        """What the documents say if they are of each level, and how likely each level is."""
        self.eval()
        with torch.no_grad():
            each = [network(features) for network in self.networks]
        scores = Scores(*(torch.stack(parts).mean(0) for parts in zip(*each, strict=True)))
        terms, tables = terms_of(features, encoder), zip(scores.cases.unbind(1), scores.counts.unbind(1), strict=True)
        return [Evidence(*table, terms, features.sizes - 1) for table in tables], scores.levels.double().softmax(1)

    def likeliest(self, features: Features, levels: Sequence[str | None]) -> list[str | None]:
        """Each document's level: the given one if the networks know it, and else their estimate."""
        found = self.evidence(features, torch.full(features.paired.shape, 0.5))[1].argmax(1).tolist()
        return [given if given in self.levels else self.levels[n] for given, n in zip(levels, found, strict=True)]

    def judge(
        self, features: Features, encoder: torch.Tensor, levels: Sequence[str | None]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Each boundary's probability of a change, and each document's threshold.

        A document of no known level gets the mean over the levels, by how likely each is.
        """
        evidence, shares = self.evidence(features, encoder)
        for number, level in enumerate(self.levels):
            if level is not None:
                shares[torch.tensor([given == level for given in levels])] = torch.eye(len(self.levels))[
                    number
                ].double()
        each = torch.stack([e.probabilities(weights) for e, weights in zip(evidence, self.mixing, strict=True)], 1)
        return (each * shares.repeat_interleave(features.sizes - 1, 0)).sum(1).clamp(max=1), shares @ self.thresholds

    def compare(self, features: Features, encoder: torch.Tensor) -> torch.Tensor:
        """For documents of two paragraphs, the probability of two authors, without PAN's rule that there is a change.

        They are read as medium, if the stacker knows that level. As easy, it misses authors who share a topic;
        as hard, it takes a new topic for a sign of one author.
        """
        evidence, shares = self.evidence(features, encoder)
        cases = torch.stack([e.mixed(weights)[0][:, :, 0] for e, weights in zip(evidence, self.mixing, strict=True)], 1)
        each = cases.double().softmax(2)[..., 1]  # [pairs, levels]
        return each[:, self.levels.index(LONE_PAIRS)] if LONE_PAIRS in self.levels else (each * shares).sum(1)
