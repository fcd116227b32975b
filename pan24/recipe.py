"""The style change task's recipe keys."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from spanscore import recipe
from spanscore.recipe import Amount, Count, Fraction, Natural, Positive, Range, Share

TASK = "pan24"
# Without a stacker, a boundary is a change where that is the likelier class.
THRESHOLD = 0.5


@dataclass(frozen=True, kw_only=True)
class Recipe(recipe.Recipe):
    built_in = Path(__file__).parent / "recipes"
    after_training = frozenset(
        {"topic_encoder", "topic_length", "unit"}
        | {f"stacker_{key}" for key in ("networks", "width", "dropout", "epochs", "batch", "rate", "weight_decay")}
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
    held_out: Literal["train", "validation"] = "train"
    held_out_share: Fraction = 0.05

    topic_encoder: str = ""
    topic_length: Annotated[int, Range(16)] = 128
    stacker_networks: Count = 4
    stacker_width: Count = 64
    stacker_dropout: Fraction = 0.25
    stacker_epochs: Count = 16
    stacker_batch: Count = 96
    stacker_rate: Positive = 4e-3
    stacker_weight_decay: Amount = 1.0

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"topic_encoder": recipe.without_path(self.topic_encoder)}

    def share_of(self, level: str | None) -> float:
        """How much of a level's training documents the encoder reads."""
        return {"easy": self.easy_share, "medium": self.medium_share, "hard": self.hard_share}.get(str(level), 1.0)

    def conflicts(self) -> Iterable[str]:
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
        if self.keep == "best" and self.held_out == "train" and not self.held_out_share:
            yield 'keep = "best" needs a held_out_share above 0'
