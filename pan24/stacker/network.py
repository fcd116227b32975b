"""A small network that scores a document's possible runs from its features, for every level at once."""

from typing import NamedTuple

import torch
from torch import nn
from torch.nn.functional import gelu

from pan24.recipe import Recipe
from pan24.stacker.crf import COUNTS, RUN
from pan24.stacker.features import SIMILARITIES, Features
from pan24.stacker.stylometry import STYLE_FEATURES

_PLACE = 5


class Scores(NamedTuple):
    """The CRF's tables, with the level as their second dimension, and each document's logits of the levels."""

    cases: torch.Tensor
    counts: torch.Tensor
    levels: torch.Tensor


class Network(nn.Module):
    centre: torch.Tensor
    spread: torch.Tensor

    def __init__(self, topic_size: int, levels: int, recipe: Recipe) -> None:
        super().__init__()
        inputs = 3 * STYLE_FEATURES + 3 * SIMILARITIES
        width = recipe.stacker_width
        # A paragraph's kind, such as a moderator's notice, takes this many numbers.
        self.recipe = recipe
        kinds = recipe.stacker_kinds
        self.register_buffer("centre", torch.zeros(STYLE_FEATURES + SIMILARITIES))
        self.register_buffer("spread", torch.ones(STYLE_FEATURES + SIMILARITIES))
        self.dropout = nn.Dropout(recipe.stacker_dropout)
        self.kind = nn.Linear(STYLE_FEATURES + topic_size, kinds)
        self.hidden = nn.Linear(inputs + 2 * kinds, width)
        self.pair = nn.Linear(width + inputs + topic_size, 2 * levels)
        self.place = nn.Sequential(nn.Linear(2 * kinds + _PLACE, 2 * kinds), nn.GELU(), nn.Linear(2 * kinds, levels))
        self.level = nn.Linear(2 * width + 1, levels)
        self.by_gap = nn.Parameter(torch.ones(levels, RUN))
        self.by_case = nn.Parameter(torch.zeros(levels, 2, RUN))
        self.by_count = nn.Parameter(torch.zeros(levels, COUNTS))
        nn.init.zeros_(self.pair.weight)

    def standardise(self, features: Features) -> None:
        tables = features.stylometry, features.similarity[features.paired]
        self.centre = torch.cat([table.mean(0) for table in tables])
        self.spread = torch.cat([table.std(0, correction=0) for table in tables]).clamp(min=1e-3)

    def forward(self, features: Features) -> Scores:
        """Of P paragraphs in D documents and L levels: cases [P - D, L, 2, RUN], counts [D, L, COUNTS]."""
        stylometry = ((features.stylometry - self.centre[:STYLE_FEATURES]) / self.spread[:STYLE_FEATURES]).clamp(
            -self.recipe.stacker_clip, self.recipe.stacker_clip
        )
        kinds = self.kind(
            self.dropout(torch.cat([stylometry, features.topics * self.recipe.stacker_topic_gain], 1))
        ).tanh()
        j, gap = features.paired.nonzero().T
        i = j - gap - 1
        inputs = self._pair_inputs(features, stylometry, i, j)
        hidden = self.dropout(gelu(self.hidden(torch.cat([inputs, kinds[i] * kinds[j], (kinds[i] + kinds[j]) / 2], 1))))
        shared = features.topics[i] * features.topics[j] * self.recipe.stacker_shared_topic_gain
        same, change = self.pair(torch.cat([hidden, inputs, shared], 1)).chunk(2, dim=1)

        # Staying in a run scores the new paragraph with each one of that run.
        after = j[gap == 0]
        near = hidden[gap == 0]
        stay = same.new_zeros(*features.paired.shape, same.shape[1]).index_put((j, gap), same)[after]
        stay = (stay.transpose(1, 2) * self.by_gap).cumsum(2)
        change = change[gap == 0] + self.place(torch.cat([kinds[after - 1], kinds[after], _place(features, after)], 1))
        cases = (
            torch.stack([stay, change[..., None].expand_as(stay)], dim=2)
            + self.by_case * self.recipe.stacker_table_gain
        )

        overall = [_means(near, features.owners[after]), _means(hidden, features.owners[j])]
        levels = self.level(torch.cat([*overall, features.sizes.log()[:, None]], 1))
        # Without the table, no number of changes in a document is likelier than another.
        counts = (
            self.by_count * self.recipe.stacker_table_gain if self.recipe.stacker_counts else self.by_count.detach()
        )
        return Scores(cases, counts.expand(len(levels), -1, -1), levels)

    def _pair_inputs(
        self, features: Features, stylometry: torch.Tensor, i: torch.Tensor, j: torch.Tensor
    ) -> torch.Tensor:
        """Each pair by itself, and beside the rest of its document."""
        owners = features.owners
        unusual = stylometry - _means(stylometry, owners)[owners]
        style = torch.cat(
            [(stylometry[i] - stylometry[j]).abs(), (stylometry[i] + stylometry[j]) / 2, unusual[i] * unusual[j] / 2], 1
        )
        similarity = (features.similarity[features.paired] - self.centre[STYLE_FEATURES:]) / self.spread[
            STYLE_FEATURES:
        ]
        usual = _means(similarity, owners[j])[owners[j]]
        by_paragraph = _means(similarity.repeat(2, 1), torch.cat([i, j]))
        similarity = torch.cat([similarity, usual, by_paragraph[i] + by_paragraph[j] - 2 * usual], 1)
        return torch.cat(
            [self.dropout(style * self.recipe.stacker_style_gain), similarity * self.recipe.stacker_similarity_gain], 1
        )


def _place(features: Features, after: torch.Tensor) -> torch.Tensor:
    """Where the boundaries before the rows `after` lie in their documents."""
    before = features.places[after]
    size = features.sizes[features.owners[after]]
    return torch.stack([before == 1, before == size - 1, before.log(), (size - before).log(), (size - 1).log()], 1)


def _means(values: torch.Tensor, groups: torch.Tensor) -> torch.Tensor:
    counts = torch.bincount(groups)
    return values.new_zeros(len(counts), values.shape[1]).index_add(0, groups, values) / counts[:, None]
