"""Fitting a detector's small networks."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from authorship.passages.cases import TrainingText
from authorship.passages.comparisons import Table
from authorship.passages.recipe import DetectorRecipe

Tensors = dict[str, torch.Tensor]

BATCH_TEXTS = 32
# So that a small corpus is trained for long enough.
_FEWEST_STEPS = 200


def new_layers(shapes: dict[str, tuple[int, int]]) -> Tensors:
    weights: Tensors = {}
    for name, (inputs, outputs) in shapes.items():
        scale = 0 if name.endswith("habits") else inputs**-0.5
        weights |= {f"{name}.weight": scale * torch.randn(inputs, outputs), f"{name}.bias": torch.zeros(outputs)}
    return {name: tensor.requires_grad_() for name, tensor in weights.items()}


def optimise(
    weights: Tensors, rows: Any, batch: int, loss: Callable[[Any], torch.Tensor], recipe: DetectorRecipe
) -> dict[str, Table]:
    """Minimise the mean `loss` of batches of `rows`, and return the weights."""
    # The habits' many weights each have little evidence, so they move slowly and are held near 0.
    groups = [
        {"params": [tensor], "lr": 1e-3, "weight_decay": recipe.detector_habit_decay}
        if name.endswith("habits.weight")
        else {"params": [tensor], "lr": 3e-3, "weight_decay": recipe.detector_weight_decay}
        for name, tensor in weights.items()
    ]
    optimiser = torch.optim.AdamW(groups, fused=True)
    steps = -(-len(rows) // batch)
    epochs = max(recipe.detector_epochs, _FEWEST_STEPS // steps)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, epochs * steps)
    for _ in range(epochs):
        for places in torch.randperm(len(rows)).split(batch):
            optimiser.zero_grad()
            loss(rows[places.numpy()]).backward()
            optimiser.step()
            schedule.step()
    return {name: tensor.detach().numpy() for name, tensor in weights.items()}


def right_hypotheses(text: TrainingText) -> list[bool]:
    """The hypothesis that is the whole truth or, if there is none, those that are a part of it."""
    changes = text.hypotheses.changes()
    return [taken == text.changes if text.changes in changes else set(taken) <= set(text.changes) for taken in changes]


def hypothesis_loss(odds: Sequence[torch.Tensor], right: Sequence[torch.Tensor]) -> torch.Tensor:
    """Cross-entropy over each text's hypotheses, with their log `odds`, and that of one author, whose are 0."""
    padded = torch.nn.utils.rnn.pad_sequence(list(odds), batch_first=True, padding_value=-torch.inf)
    is_right = torch.nn.utils.rnn.pad_sequence(list(right), batch_first=True)
    one_author = torch.where(is_right.any(1, keepdim=True), -torch.inf, 0.0)
    of_right = torch.cat([padded.masked_fill(~is_right, -torch.inf), one_author], 1).logsumexp(1)
    return (torch.nn.functional.pad(padded, (0, 1)).logsumexp(1) - of_right).mean()
