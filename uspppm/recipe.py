"""The patent task's recipe keys."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from spanscore import recipe
from spanscore.settings import Amount, Count, Natural, Share

# In each member's folder: the classes that it trained on, and its CPC titles.
CONTEXTS = "contexts.json"
SHIPPED = Path(__file__).parent / "models"


class Recipe(recipe.Recipe):
    """The engine's keys, and those for phrases and folds."""

    task = "uspppm"
    built_in = Path(__file__).parent / "recipes"
    after_training = recipe.Recipe.after_training | {"orders", "store_predictions"}
    # The members of a fold are scored together, from the same files.
    shared = recipe.Recipe.shared | {"folds", "fold_seed", "titles", "store_predictions"}

    layout: Literal["v1", "v2", "v3"] = "v3"
    titles: Literal["required", "optional", "unused"] = "optional"
    group_by: Literal["context", "anchor"] = "context"
    prefix_space: bool = False
    max_targets: Count = 100
    cut_share: Share = 0.0
    lone_share: Share = 0.0
    ranking_share: Share = 0.0
    rating_weight: Amount = 0.0
    orders: Count = 4
    anchors: Natural = 0
    folds: Annotated[int, Field(ge=2)] = 4
    fold_seed: Annotated[int, Field(ge=0, le=2**32 - 1)] = 0
    store_predictions: bool = True

    def conflicts(self) -> Iterable[str]:
        yield from super().conflicts()
        if self.keep == "best":
            yield 'keep = "best" would choose on the fold that the CV score reports. Use "last"'
        if self.compares:
            yield f'pooling = "{self.pooling}" compares two paragraphs; use "tokens" or "mean"'
        if self.layout == "v2" and self.titles != "required":
            yield 'layout v2 is made of CPC titles, so it needs titles = "required"'
        if self.group_by == "anchor" and self.layout != "v3":
            yield 'group_by = "anchor" needs layout = "v3"'

    @property
    def grade_weight(self) -> float:
        return self.rating_weight

    @property
    def needs_context(self) -> bool:
        """Whether a member that has CPC titles must refuse a row with no context.

        Grouping by anchor reads no context, and `ranking_share` trains on pairs that have none.
        """
        return self.group_by == "context" and not self.ranking_share
