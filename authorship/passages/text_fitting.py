"""Training the network that judges a text's hypotheses from its comparisons."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from authorship.passages.cases import TrainingText
from authorship.passages.comparisons import Table
from authorship.passages.detector import (
    comparison_rows,
    hypothesis_logits,
)
from authorship.passages.hypotheses import SCALES
from authorship.passages.optimising import BATCH_TEXTS, Tensors, hypothesis_loss, new_layers, optimise, right_hypotheses
from authorship.passages.recipe import DetectorRecipe


class TextBatches:
    """Scores every hypothesis of several `texts` at once. `inputs` has each text's comparisons."""

    def __init__(self, texts: Sequence[TrainingText], inputs: Sequence[torch.Tensor]) -> None:
        self.inputs = inputs
        self.rows = [tuple(map(torch.from_numpy, comparison_rows(text.hypotheses))) for text in texts]
        self.priors = [torch.from_numpy(text.hypotheses.log_priors()).float() for text in texts]
        self.right = [torch.tensor(right_hypotheses(text)) for text in texts]

    def logits(self, weights: Tensors, batch: Sequence[int], shift: float = 0) -> list[tuple[Any, Any]]:
        """Each text's `hypothesis_logits`.

        In training, all of a text's inputs move by one random offset of spread `shift`, as a new genre would move them.
        """
        inputs = [self.inputs[n].float() for n in batch]
        if shift:
            inputs = [of_text + shift * torch.randn(of_text.shape[1]) for of_text in inputs]
        starts = np.cumsum([0] + [len(self.inputs[n]) for n in batch])
        rows = [
            torch.cat([self.rows[n][kind] + int(start) for n, start in zip(batch, starts, strict=False)])
            for kind in (0, 1)
        ]
        logits = hypothesis_logits(weights, torch.cat(inputs), *rows)
        changes, inserts = (
            joined.split([len(self.rows[n][kind]) for n in batch]) for kind, joined in enumerate(logits)
        )
        return list(zip(changes, inserts, strict=True))

    def loss(self, weights: Tensors, batch: Sequence[int], shift: float) -> torch.Tensor:
        logits = zip(batch, self.logits(weights, batch, shift), strict=True)
        return hypothesis_loss([torch.cat(both) + self.priors[n] for n, both in logits], [self.right[n] for n in batch])


def fit_texts(batches: TextBatches, rows: Any, recipe: DetectorRecipe) -> dict[str, Table]:
    """The weights of `hypothesis_logits`, from the texts `rows`."""
    width = recipe.detector_width
    shapes = {"comparison": (batches.inputs[0].shape[1], width)}
    for name, comparisons in (("change", SCALES), ("insert", 3)):
        shapes |= {f"{name}.hidden": (comparisons * width, width), f"{name}.output": (width, 1)}
    weights = new_layers(shapes)
    return optimise(
        weights, rows, BATCH_TEXTS, lambda batch: batches.loss(weights, batch, recipe.detector_shift), recipe
    )


def text_logits(batches: TextBatches, weights: dict[str, Table], rows: Any) -> list[tuple[Table, Table]]:
    """The `hypothesis_logits` of the texts `rows`."""
    tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
    parts = np.array_split(rows, len(rows) // 256 + 1)
    return [(a.numpy(), b.numpy()) for part in parts for a, b in batches.logits(tensors, part.tolist())]
