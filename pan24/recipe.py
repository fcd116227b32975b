"""The style change task's recipe keys."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from evaluator.pan.layout import LEVELS
from spanscore import recipe
from spanscore.recipe import Amount, Count, Fraction, Length, Natural, Positive, Share

TASK = "pan24"
SHIPPED = Path(__file__).parent / "models"
STACKER_KEYS = frozenset(
    {"topic_encoder", "topic_encoder_revision", "topic_length"}
    | {f"stacker_{key}" for key in ("networks", "width", "dropout", "epochs", "batch", "rate", "weight_decay")}
    | {f"stacker_{key}" for key in ("kinds", "clip", "level_loss", "folds", "prior")}
    | {f"stacker_{key}_gain" for key in ("style", "similarity", "topic", "shared_topic", "table")}
)


@dataclass(frozen=True, kw_only=True)
class Recipe(recipe.Recipe):
    built_in = Path(__file__).parent / "recipes"
    after_training = recipe.Recipe.after_training | STACKER_KEYS | {"unit", "calibrate", "false_alarms", "specialists"}
    shared = (
        recipe.Recipe.shared
        | STACKER_KEYS
        | {"unit", "per_level", "documents", "held_out", "held_out_share", "calibrate", "false_alarms"}
    )

    per_level: bool = True
    unit: Literal["paragraph", "sentence"] = "paragraph"
    layout: Literal["pairs", "paragraphs", "windows"] = "pairs"
    window_overlap: Count = 1
    cut_share: Share = 0.0
    span: Literal["first", "all"] = "first"
    truncation: Literal["starts", "boundary"] = "starts"
    documents: Natural = 0
    easy_share: Share = 1.0
    medium_share: Share = 1.0
    hard_share: Share = 1.0
    rotate_shares: bool = False
    unique_pairs: bool = False
    max_repeats: Natural = 0
    swap_share: Share = 0.0
    near_pairs: Count = 4
    held_out: Literal["train", "validation"] = "train"
    held_out_share: Fraction = 0.05
    specialists: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    calibrate: bool = False
    false_alarms: Annotated[float, Field(gt=0, lt=1)] = 0.1

    topic_encoder: str = ""
    topic_encoder_revision: str = ""
    topic_length: Length = 128
    stacker_networks: Count = 4
    stacker_width: Count = 64
    stacker_dropout: Fraction = 0.25
    stacker_epochs: Count = 16
    stacker_batch: Count = 96
    stacker_rate: Positive = 4e-3
    stacker_weight_decay: Amount = 1.0
    stacker_kinds: Count = 16
    stacker_clip: Positive = 4.0
    stacker_level_loss: Amount = 0.3
    stacker_folds: Annotated[int, Field(ge=2)] = 5
    stacker_prior: Positive = 1.0
    # Adam moves every weight equally fast. These factors let few, strong inputs outpace many weak ones.
    stacker_style_gain: Amount = 0.35
    stacker_similarity_gain: Amount = 3.0
    stacker_topic_gain: Amount = 2.0
    stacker_shared_topic_gain: Amount = 8.0
    stacker_table_gain: Amount = 8.0

    def share_of(self, level: str | None) -> float:
        """How much of a level's training documents the encoder reads."""
        return {"easy": self.easy_share, "medium": self.medium_share, "hard": self.hard_share}.get(str(level), 1.0)

    def specialist(self, route: str | None) -> Mapping[str, Any] | None:
        return None if self.per_level or route is None else self.specialists.get(route)

    def conflicts(self) -> Iterable[str]:
        own = list(self._own_conflicts())
        yield from own
        for level in self.specialists:
            if level not in LEVELS:
                yield f"specialists are named {', '.join(LEVELS)}, not '{level}'"
            yield from (f"In specialist '{level}', {c}" for c in self.of_route(level)._own_conflicts() if c not in own)

    def _own_conflicts(self) -> Iterable[str]:
        yield from super().conflicts()
        if self.compares and self.span != "all":
            yield f'pooling = "{self.pooling}" needs span = "all"'
        if self.layout == "windows" and (self.swap_share or self.unique_pairs):
            yield 'layout = "windows" needs swap_share = 0 and unique_pairs = false'
        if self.cut_share and self.layout != "windows":
            yield 'cut_share needs layout = "windows"'
        if self.max_repeats and (self.layout != "pairs" or self.unique_pairs):
            yield 'max_repeats needs layout = "pairs" and unique_pairs = false'
        if self.layout == "paragraphs" and (
            self.pooling != "contrast" or self.truncation != "starts" or self.swap_share
        ):
            yield 'layout = "paragraphs" needs pooling = "contrast", truncation = "starts" and swap_share = 0'
        if self.topic_encoder and (self.per_level or self.held_out != "train" or not self.held_out_share):
            yield 'topic_encoder needs per_level = false, held_out = "train" and a held_out_share above 0'
        if self.calibrate and (self.per_level or self.held_out != "train" or not self.held_out_share):
            yield 'calibrate needs per_level = false, held_out = "train" and a held_out_share above 0'
        if self.keep == "best" and self.held_out == "train" and not self.held_out_share:
            yield 'keep = "best" needs a held_out_share above 0'
