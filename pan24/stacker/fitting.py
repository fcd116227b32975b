"""Fitting the stacker: its networks on the training documents, and its mixing on held-out ones."""

from collections.abc import Sequence

import torch
from torch.nn.functional import cross_entropy

from evaluator.metrics import macro_f1
from evaluator.pan.corpus import Document
from pan24.recipe import Recipe
from pan24.stacker import crf
from pan24.stacker.features import Features, rows_of
from pan24.stacker.mixing import Evidence, best_threshold, fit_weights
from pan24.stacker.model import Stacker
from pan24.stacker.network import Network
from spanscore.errors import SpanscoreError
from spanscore.io.progress import Progress
from spanscore.seeding import derive

# Telling the levels apart is a side job of the hidden layer.
_LEVEL_LOSS = 0.3
_FOLDS = 5


def _truth(stacker: Stacker, documents: Sequence[Document]) -> tuple[torch.Tensor, torch.Tensor]:
    path = torch.tensor([step for document in documents for step in crf.path_of(document.changes)])
    return path, torch.tensor([stacker.levels.index(document.level) for document in documents])


def fit_networks(stacker: Stacker, features: Features, documents: Sequence[Document], recipe: Recipe) -> None:
    path, levels = _truth(stacker, documents)
    with Progress("Stacker", recipe.stacker_networks * recipe.stacker_epochs, "epoch") as bar:
        for number in range(recipe.stacker_networks):
            torch.manual_seed(derive(recipe.seed, "stacker", number))
            network = stacker.networks[number] = Network(features.topics.shape[1], len(stacker.levels), recipe)
            network.standardise(features)
            groups = [
                {"params": [parameter], "weight_decay": recipe.stacker_weight_decay * name.endswith("weight")}
                for name, parameter in network.named_parameters()
            ]
            optimiser = torch.optim.AdamW(groups, lr=recipe.stacker_rate, fused=True)
            epochs = [torch.randperm(len(levels)).split(recipe.stacker_batch) for _ in range(recipe.stacker_epochs)]
            schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, sum(map(len, epochs)))
            for batches in epochs:
                for batch in batches:
                    optimiser.zero_grad()
                    _loss(
                        network, features.of(batch), path[rows_of(features.sizes - 1, batch)], levels[batch]
                    ).backward()
                    optimiser.step()
                    schedule.step()
                bar.advance()


def _loss(network: Network, features: Features, path: torch.Tensor, levels: torch.Tensor) -> torch.Tensor:
    scores, lengths = network(features), features.sizes - 1
    cases = scores.cases[torch.arange(len(path)), levels.repeat_interleave(lengths)]
    likelihood = crf.log_likelihood(cases, scores.counts[torch.arange(len(levels)), levels], lengths, path)
    loss = (_LEVEL_LOSS * cross_entropy(scores.levels, levels, reduction="sum") - likelihood) / len(path)
    if not loss.isfinite():
        raise SpanscoreError("The stacker's training diverged. Train into a new folder with a lower stacker_rate.")
    return loss


def fit_mixing(
    stacker: Stacker, features: Features, encoder: torch.Tensor, documents: Sequence[Document]
) -> dict[str, float | None]:
    """Set each level's weights and threshold. Returns its macro-F1 with those fitted fold by fold."""
    path, levels = _truth(stacker, documents)
    scores = {}
    for number, evidence in enumerate(stacker.evidence(features, encoder)[0]):
        own = (levels == number).nonzero()[:, 0]
        stacker.mixing[number], stacker.thresholds[number] = _fitted(evidence, path, own)
        scores[stacker.levels[number] or "all"] = _cross_validated(evidence, path, own) if len(own) > 1 else None
    return scores


def _fitted(evidence: Evidence, path: torch.Tensor, documents: torch.Tensor) -> tuple[torch.Tensor, float]:
    part = evidence.of(documents)
    weights = fit_weights(part, path[rows_of(evidence.lengths, documents)])
    return weights, best_threshold(part.probabilities(weights).numpy())


def _cross_validated(evidence: Evidence, path: torch.Tensor, documents: torch.Tensor) -> float:
    folds = torch.arange(len(documents)) % _FOLDS
    truth, predicted = [], []
    for fold in folds.unique():
        weights, threshold = _fitted(evidence, path, documents[folds != fold])
        predicted.append(evidence.of(documents[folds == fold]).probabilities(weights) > threshold)
        truth.append(path[rows_of(evidence.lengths, documents[folds == fold]), 0])
    return macro_f1(torch.cat(truth).numpy(), torch.cat(predicted).numpy())
