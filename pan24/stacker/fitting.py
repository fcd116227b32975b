"""Fitting the stacker: its networks on the training documents, and its mixing on held-out ones."""

import copy
from collections.abc import Sequence

import torch
from torch.nn.functional import cross_entropy

from evaluator.pan.corpus import Document
from evaluator.pan.probabilities import Prediction
from pan24.recipe import Recipe
from pan24.stacker import crf
from pan24.stacker.features import Features, rows_of
from pan24.stacker.mixing import best_threshold, fit_weights
from pan24.stacker.model import Stacker
from pan24.stacker.network import Network
from pan24.stacker.reading import Reading
from spanscore.errors import SpanscoreError
from spanscore.io.progress import Progress
from spanscore.seeding import derive


def _path(documents: Sequence[Document]) -> torch.Tensor:
    return torch.tensor([step for document in documents for step in crf.path_of(document.changes)])


def fit_networks(stacker: Stacker, features: Features, documents: Sequence[Document], recipe: Recipe) -> None:
    """Train each of the stacker's networks from a seed of its own, on `documents`, which `features` describes."""
    path = _path(documents)
    levels = torch.tensor([stacker.levels.index(document.level) for document in documents])
    with Progress("Fitting the stacker", recipe.stacker_networks * recipe.stacker_epochs) as bar:
        for number in range(recipe.stacker_networks):
            torch.manual_seed(derive(recipe.seed, "stacker", number))
            network = stacker.networks[number] = Network(features.topics.shape[1], len(stacker.levels), recipe)
            network.standardise(features)
            groups = [
                {"params": [parameter], "weight_decay": recipe.stacker_weight_decay if name.endswith("weight") else 0.0}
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
    scores = network(features)
    lengths = features.sizes - 1
    cases = scores.cases[torch.arange(len(path)), levels.repeat_interleave(lengths)]
    likelihood = crf.log_likelihood(cases, scores.counts[torch.arange(len(levels)), levels], lengths, path)
    loss = (
        network.recipe.stacker_level_loss * cross_entropy(scores.levels, levels, reduction="sum") - likelihood
    ) / len(path)
    if not loss.isfinite():
        raise SpanscoreError("The stacker's training diverged. Train into a new folder with a lower stacker_rate.")
    return loss


def fit_mixing(
    stacker: Stacker, reading: Reading, inputs: torch.Tensor, documents: Sequence[Document], recipe: Recipe
) -> list[Prediction]:
    """Fit each level's mixing weights and threshold, and return a cross-validated prediction of each document.

    Args:
        stacker: Its present mixing weights are the centre of their prior, and are replaced.
        reading: Its reading of `documents`.
        inputs: The members' scores of all their boundaries.
        documents: Held-out documents, which neither the members nor the stacker's networks trained on.
        recipe: Has the prior's spread and the number of folds.
    """
    path = _path(documents)
    given = [document.level for document in documents]
    levels = stacker.likeliest(reading, given)
    unfitted = copy.deepcopy(stacker)
    evidence = stacker.evidence(reading, inputs)
    first_evidence = stacker.evidence(reading, stacker.without_deferred(inputs))

    def fit(target: Stacker, number: int, places: torch.Tensor) -> None:
        true_path = path[rows_of(reading.lengths, places)]
        tables = evidence[number].of(places)
        target.mixing[number] = fit_weights(tables, true_path, unfitted.mixing[number], recipe.stacker_prior)
        target.thresholds[number] = best_threshold(tables.probabilities(target.mixing[number]).numpy())
        if target.deferred:
            first = first_evidence[number].of(places)
            centre = unfitted.first_mixing[number]
            target.first_mixing[number] = fit_weights(first, true_path, centre, recipe.stacker_prior)

    probabilities = torch.zeros(len(path), dtype=torch.float64)
    thresholds = torch.zeros(len(documents), dtype=torch.float64)
    for number, level in enumerate(stacker.levels):
        if not len(places := _places_of(level, levels)):
            continue
        fit(stacker, number, places)
        folds = torch.arange(len(places)) % recipe.stacker_folds
        trial = copy.deepcopy(unfitted)
        for fold in folds.unique():
            if len(fitted := places[folds != fold]):
                fit(trial, number, fitted)
            tested = places[folds == fold]
            rows = rows_of(reading.lengths, tested)
            probabilities[rows] = trial.judge(reading.of(tested), inputs[rows], [level] * len(tested))[0].double()
            thresholds[tested] = trial.thresholds[number]
    by_document = probabilities.split(reading.lengths.tolist())
    return [Prediction(p.tolist(), threshold) for p, threshold in zip(by_document, thresholds.tolist(), strict=True)]


def _places_of(level: str | None, levels: Sequence[str | None]) -> torch.Tensor:
    return torch.tensor([place for place, other in enumerate(levels) if other == level], dtype=torch.long)
