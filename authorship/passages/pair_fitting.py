"""Training the network that judges one comparison by itself."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import binary_cross_entropy_with_logits

from authorship.passages.cases import Case
from authorship.passages.comparisons import HABIT_MEASURES, Table
from authorship.passages.detector import (
    layer,
    measured,
    pair_logits,
    standardised,
)
from authorship.passages.optimising import new_layers, optimise
from authorship.passages.recipe import DetectorRecipe

_BATCH_PAIRS = 128


class Pairs(NamedTuple):
    """Comparisons to train on, a row each. `habits` is in half precision, since it is large."""

    similarities: Table
    habits: torch.Tensor
    two_authors: NDArray[np.bool_]
    genres: NDArray[np.str_]
    folds: NDArray[np.int_]

    @classmethod
    def of(cls, cases: Iterable[Case]) -> "Pairs | None":
        similarities = []
        habits = []
        described = list[Any]()
        for case in cases:
            for places, own_similarities, own_habits in measured(case.counts, case.comparisons):
                similarities.append(own_similarities)
                habits.append(torch.from_numpy(own_habits).half())
                described += [case[2:]] * len(places)
        if not described:
            return None
        two_authors, genres, folds = map(np.array, zip(*described, strict=True))
        return cls(np.concatenate(similarities), torch.cat(habits), two_authors, genres, folds)


def _fit_pairs(
    question: str, pairs: Pairs, rows: Any, scaling: dict[str, Table], recipe: DetectorRecipe
) -> dict[str, Table]:
    """The weights of `pair_logits` and of the habits, from the `rows` of `pairs`."""
    measures = torch.from_numpy(standardised(scaling, question, pairs.similarities))
    labels = torch.from_numpy(pairs.two_authors).float()
    centre = pairs.habits[rows[:: len(rows) // 2000 + 1]].float().mean(0)
    width = recipe.detector_width
    shapes = {"hidden": (measures.shape[1], width), "output": (width, 1), "habits": (HABIT_MEASURES, 1)}
    weights = new_layers({f"{question}.{name}": shape for name, shape in shapes.items()})

    def loss(batch: Any) -> torch.Tensor:
        scores = layer(weights, f"{question}.habits", pairs.habits[batch].float() - centre)[:, 0]
        return binary_cross_entropy_with_logits(pair_logits(weights, question, measures[batch], scores), labels[batch])

    fitted = optimise(weights, rows, _BATCH_PAIRS, loss, recipe)
    fitted[f"{question}.habits.bias"] -= centre.numpy() @ fitted[f"{question}.habits.weight"]
    return fitted | scaling


def pair_models(
    question: str, pairs: Pairs, recipe: DetectorRecipe
) -> tuple[dict[int, dict[str, Table]], dict[str, Table]]:
    """For each fold, the weights that were trained without it, and the mean of them all as one wider network."""
    scaling = {f"{question}.centre": pairs.similarities.mean(0), f"{question}.spread": pairs.similarities.std(0) + 1e-3}
    folds = {
        int(n): _fit_pairs(question, pairs, np.flatnonzero(pairs.folds != n), scaling, recipe)
        for n in np.unique(pairs.folds)
    }
    mean: dict[str, Any] = {}
    for name in next(iter(folds.values())):
        each = [weights[name] for weights in folds.values()]
        if ".hidden." in name:
            mean[name] = np.concatenate(each, axis=-1)
        elif name.endswith("output.weight"):
            mean[name] = np.concatenate(each) / len(each)
        else:
            mean[name] = np.mean(each, axis=0)
    return folds, mean
