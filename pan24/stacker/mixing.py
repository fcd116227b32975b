"""Weighing the members' scores against the networks', on documents that neither trained on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from pan24.stacker import crf
from pan24.stacker.features import SIMILARITIES, rows_of
from pan24.stacker.reading import Reading

# An input of this value has a logit of 0, and so no effect.
NO_SCORE = 0.5
_SURE = 1e-6


@dataclass(frozen=True)
class ChangeScores:
    """One level's tables for the CRF, and the terms that mixing may add to staying in a run."""

    cases: torch.Tensor
    counts: torch.Tensor
    terms: torch.Tensor
    lengths: torch.Tensor

    def of(self, documents: torch.Tensor) -> "ChangeScores":
        rows = rows_of(self.lengths, documents)
        return ChangeScores(self.cases[rows], self.counts[documents], self.terms[rows], self.lengths[documents])

    def mixed(self, weights: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The CRF's arguments. Weights of 0 leave the networks' scores as they are."""
        trust = weights[0].exp()
        stay = self.terms @ weights[1:]
        return self.cases * trust + torch.stack([stay, torch.zeros_like(stay)], 1), self.counts * trust, self.lengths

    def probabilities(self, weights: torch.Tensor) -> torch.Tensor:
        return crf.change_probabilities(*self.mixed(weights))


def weight_count(inputs: int) -> int:
    """One weight scales the networks' scores. The others are for `terms_of`."""
    return 1 + 2 * (inputs + SIMILARITIES + 1)


def terms_of(reading: Reading, inputs: torch.Tensor) -> torch.Tensor:
    """For neighbours, and again for pairs further apart: each input's logit, the similarities that it repeats, and 1.

    Each is summed over the run before the boundary, for every length that the run may have.
    """
    logits = inputs.logit(_SURE).float()
    terms = torch.cat([logits, reading.similarity, torch.ones_like(logits[..., :1])], 2) * reading.paired[..., None]
    near = (torch.arange(crf.RUN) == 0)[:, None]
    return torch.cat([terms * near, terms * ~near], 2).cumsum(1)


def carried_over(mixing: torch.Tensor, places: Sequence[int | None]) -> torch.Tensor:
    """Each level's weights for other inputs. `places` has each one's place in `mixing`, or None for a weight of 0."""
    trust = mixing[:, :1]
    halves = mixing[:, 1:].unflatten(1, (2, -1))
    columns = [torch.zeros_like(halves[..., 0]) if place is None else halves[..., place] for place in places]
    halves = torch.cat([torch.stack(columns, 2), halves[..., -(SIMILARITIES + 1) :]], 2)
    return torch.cat([trust, halves.flatten(1)], 1)


def fit_weights(evidence: ChangeScores, path: torch.Tensor, centre: torch.Tensor, spread: float) -> torch.Tensor:
    """The likeliest weights under a normal prior, which keeps a few documents from deciding much."""
    weights = centre.clone().requires_grad_()
    optimiser = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        value = (
            ((weights - centre) / spread).square().sum() / 2 - crf.log_likelihood(*evidence.mixed(weights), path)
        ) / len(path)
        value.backward()
        return value

    optimiser.step(loss)
    return weights.detach()


def best_threshold(probabilities: NDArray[np.float64]) -> float:
    """The threshold with the best macro-F1 if `probabilities` are right.

    Expected counts vary far less than the true labels of a few hundred documents would.
    """
    candidates = np.array(sorted(np.arange(5, 96) / 100, key=lambda cut: abs(cut - 0.5)))
    called = probabilities > candidates[:, None]
    hits, rejections = called @ probabilities, ~called @ (1 - probabilities)
    errors = len(probabilities) - hits - rejections
    right = 2 * np.stack([hits, rejections])
    return float(candidates[(right / np.maximum(right + errors, _SURE)).sum(0).argmax()])
