"""Examples to updates, passes and padded tensors."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from spanscore.examples import UNLABELLED, Example
from spanscore.recipe import Recipe
from spanscore.seeding import shuffled

# How many updates' worth of examples are sorted together when lengths are grouped.
_SORTED_UPDATES = 50


@dataclass(frozen=True)
class Batch:
    """Sequences padded to T tokens and S spans. `spans[b, s, t]` says that span s holds token t.

    `versus` is shaped like `spans`. `parts` has the length of each stretch that is read alone, in order.
    """

    ids: torch.Tensor
    mask: torch.Tensor
    second_segment: torch.Tensor
    spans: torch.Tensor
    versus: torch.Tensor
    labels: torch.Tensor
    parts: torch.Tensor

    def doubled(self) -> "Batch":
        return Batch(**{name: torch.cat([tensor, tensor]) for name, tensor in vars(self).items()})

    def token_labels(self) -> torch.Tensor:
        """Each token's span's label, and -1 for tokens outside every span."""
        return torch.where(self.spans, self.labels[:, :, None], UNLABELLED).amax(dim=1)


def collate(examples: Sequence[Example], pad_id: int, device: torch.device) -> Batch:
    length = max(len(example.ids) for example in examples)
    width = max(len(example.spans) for example in examples)
    rows = [
        [(span.start, span.end, *span.versus, span.label) for span in example.spans]
        + [(0, 0, 0, 0, UNLABELLED)] * (width - len(example.spans))
        for example in examples
    ]
    *bounds, labels = torch.tensor(rows, dtype=torch.float32, device=device).unbind(-1)
    position = torch.arange(length, device=device)
    start, end, versus_start, versus_end = (bound[..., None] for bound in bounds)
    return Batch(
        ids=torch.tensor([e.ids + [pad_id] * (length - len(e.ids)) for e in examples], device=device),
        mask=position < torch.tensor([[len(e.ids)] for e in examples], device=device),
        second_segment=position >= torch.tensor([[e.second_segment] for e in examples], device=device),
        spans=(position >= start) & (position < end),
        versus=(position >= versus_start) & (position < versus_end),
        labels=labels,
        parts=torch.tensor([part for e in examples for part in e.parts or [len(e.ids)]], device=device),
    )


def under_budget(examples: Sequence[Example], tokens: int) -> list[list[Example]]:
    """Length-sorted batches of at most `tokens` padded tokens; a longer example goes alone.

    The longest come first, so that running out of memory happens at the start.
    """
    batches: list[list[Example]] = []
    for example in sorted(examples, key=lambda example: -len(example.ids)):
        if batches and (len(batches[-1]) + 1) * len(batches[-1][0].ids) <= tokens:
            batches[-1].append(example)
        else:
            batches.append([example])
    return batches


def updates(examples: Sequence[Example], recipe: Recipe, seed: int) -> list[list[Example]]:
    """Shuffle an epoch and cut it into the examples of each optimiser step."""

    def cut(run: Sequence[Example], size: int) -> list[list[Example]]:
        pieces: list[list[Example]] = []
        filled = size
        for example in run:
            if filled >= size:
                pieces.append([])
                filled = 0
            pieces[-1].append(example)
            filled += len(example.spans) if recipe.batch_unit == "items" else 1
        return pieces

    order = shuffled(examples, seed, "examples")
    if not recipe.group_by_length:
        return cut(order, recipe.batch_size)
    pools = cut(order, recipe.batch_size * _SORTED_UPDATES)
    order = [example for pool in pools for example in sorted(pool, key=lambda example: len(example.ids))]
    return shuffled(cut(order, recipe.batch_size), seed, "updates")


def dealt(examples: Sequence[Example], hands: int) -> list[list[Example]]:
    """Shares with about as many tokens each, since an update waits for its slowest process."""
    if hands == 1:
        return [list(examples)]
    shares: list[list[Example]] = [[] for _ in range(hands)]
    tokens = [0] * hands
    for example in sorted(examples, key=lambda example: -len(example.ids)):
        lightest = tokens.index(min(tokens))
        shares[lightest].append(example)
        tokens[lightest] += len(example.ids)
    return shares
