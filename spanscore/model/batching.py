"""Examples to updates, passes and padded tensors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from spanscore.model.examples import UNLABELLED, Example
from spanscore.recipe import Recipe
from spanscore.seeding import shuffled

# How many updates' worth of examples are sorted together when lengths are grouped.
_SORTED_UPDATES = 50
# Tensor cores take matrices whose sides are multiples of this.
_ALIGNMENT = 8


@dataclass(frozen=True)
class Batch:
    """B sequences padded to T tokens and S spans. `spans[b, s, t]` says that span s holds token t."""

    ids: torch.Tensor  # [B, T], as are `mask` and `second_segment`
    mask: torch.Tensor
    second_segment: torch.Tensor
    spans: torch.Tensor  # [B, S, T], as is `versus`
    versus: torch.Tensor
    labels: torch.Tensor  # [B, S]
    parts: torch.Tensor  # [P]: the length of each stretch that is read alone, in order
    # The same lengths on the host, where reading them does not wait for a GPU.
    lengths: tuple[int, ...]

    def doubled(self) -> "Batch":
        tensors = {name: torch.cat([value, value]) for name, value in vars(self).items() if name != "lengths"}
        return Batch(**tensors, lengths=self.lengths * 2)

    def token_labels(self) -> torch.Tensor:
        """[B, T]: each token's span's label, and -1 for tokens outside every span."""
        return torch.where(self.spans, self.labels[:, :, None], UNLABELLED).amax(dim=1)


def collate(examples: Sequence[Example], pad_id: int, device: torch.device, max_length: int) -> Batch:
    """The batch reaches the device as one buffer, and the copy does not block."""
    length = max(len(example.ids) for example in examples)
    if device.type == "cuda":
        length = max(length, min(length + -length % _ALIGNMENT, max_length))
    width = max(len(example.spans) for example in examples)
    ids = np.full((len(examples), length), pad_id, dtype=np.int32)
    bounds = np.zeros((len(examples), width, 4), dtype=np.int32)
    labels = np.full((len(examples), width), UNLABELLED, dtype=np.float32)
    for row, example in enumerate(examples):
        ids[row, : len(example.ids)] = example.ids
        bounds[row, : len(example.spans)] = [(span.start, span.end, *span.versus) for span in example.spans]
        labels[row, : len(example.spans)] = [span.label for span in example.spans]
    ends = np.array([(len(example.ids), example.second_segment) for example in examples], dtype=np.int32)
    lengths = tuple(part for example in examples for part in example.parts or [len(example.ids)])

    arrays = [ids, bounds, labels.view(np.int32), ends, np.array(lengths, dtype=np.int32)]
    buffer = torch.from_numpy(np.concatenate([array.ravel() for array in arrays]))
    buffer = (buffer.pin_memory() if device.type == "cuda" else buffer).to(device, non_blocking=device.type == "cuda")
    pieces = buffer.split([array.size for array in arrays])
    tokens, edges, bits, limits, parts = (piece.view(a.shape) for piece, a in zip(pieces, arrays, strict=True))

    position = torch.arange(length, device=device)
    start, end, versus_start, versus_end = edges[..., None].unbind(2)
    return Batch(
        ids=tokens.long(),
        mask=position < limits[:, :1],
        second_segment=position >= limits[:, 1:],
        spans=(position >= start) & (position < end),
        versus=(position >= versus_start) & (position < versus_end),
        labels=bits.view(torch.float32),
        parts=parts,
        lengths=lengths,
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


def shard_by_tokens(examples: Sequence[Example], ranks: int) -> list[list[Example]]:
    """Shares with about as many tokens each, since an update waits for its slowest process."""
    if ranks == 1:
        return [list(examples)]
    shares: list[list[Example]] = [[] for _ in range(ranks)]
    tokens = [0] * ranks
    for example in sorted(examples, key=lambda example: -len(example.ids)):
        lightest = tokens.index(min(tokens))
        shares[lightest].append(example)
        tokens[lightest] += len(example.ids)
    return shares
