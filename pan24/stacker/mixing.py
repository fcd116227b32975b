"""Weighing the encoder's scores against the networks', on documents that neither trained on."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from pan24.stacker import crf
from pan24.stacker.features import SIMILARITIES, Features, rows_of

# For neighbours and for pairs further apart: the encoder's logit, the similarities that it repeats, and 1.
_TERMS = 2 * (SIMILARITIES + 2)
WEIGHTS = 1 + _TERMS
_SURE = 1e-6


@dataclass(frozen=True)
class Evidence:
    """One level's tables for the CRF, and the terms that mixing may add to staying in a run."""

    cases: torch.Tensor
    counts: torch.Tensor
    terms: torch.Tensor
    lengths: torch.Tensor

    def of(self, documents: torch.Tensor) -> "Evidence":
        rows = rows_of(self.lengths, documents)
        return Evidence(self.cases[rows], self.counts[documents], self.terms[rows], self.lengths[documents])

    def mixed(self, weights: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The CRF's arguments. Weights of 0 leave the networks' scores as they are."""
        trust, stay = weights[0].exp(), self.terms @ weights[1:]
        return self.cases * trust + torch.stack([stay, torch.zeros_like(stay)], 1), self.counts * trust, self.lengths

    def probabilities(self, weights: torch.Tensor) -> torch.Tensor:
        return crf.change_probabilities(*self.mixed(weights))


def terms_of(features: Features, encoder: torch.Tensor) -> torch.Tensor:
    """`encoder` is shaped like `features.paired`, with the encoder's probability of two authors."""
    logits = encoder.logit(_SURE).float()[..., None]
    terms = torch.cat([logits, features.similarity, torch.ones_like(logits)], 2) * features.paired[..., None]
    near = (torch.arange(crf.RUN) == 0)[:, None]
    return torch.cat([terms * near, terms * ~near], 2)[features.places > 0].cumsum(1)


def fit_weights(evidence: Evidence, path: torch.Tensor, centre: torch.Tensor, spread: float) -> torch.Tensor:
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
    """The cut with the best macro-F1 if `probabilities` are right.

    Expected counts vary far less than the true labels of a few hundred documents would.
    """
    cuts = np.array(sorted(np.arange(5, 96) / 100, key=lambda cut: abs(cut - 0.5)))
    called = probabilities > cuts[:, None]
    hits, rejections = called @ probabilities, ~called @ (1 - probabilities)
    errors = len(probabilities) - hits - rejections
    right = 2 * np.stack([hits, rejections])
    return float(cuts[(right / np.maximum(right + errors, _SURE)).sum(0).argmax()])
