"""The style change task's recipe keys."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from evaluator.pan.layout import LEVELS
from evaluator.pan.splits import DocumentKeys
from spanscore import recipe
from spanscore.recipe import without_weight
from spanscore.settings import Amount, Count, Fraction, Length, Natural, Positive, Share, Table

SHIPPED = Path(__file__).parent / "models"
CascadeLimit = Annotated[float, Field(ge=0, le=0.25)]
# The stacker's networks depend on these keys.
STACKER_KEYS = frozenset(
    {"topic_encoder", "topic_encoder_revision", "topic_length"}
    | {f"stacker_{key}" for key in ("networks", "width", "dropout", "epochs", "batch", "rate", "weight_decay")}
    | {f"stacker_{key}" for key in ("kinds", "clip", "level_loss", "folds", "prior", "counts")}
    | {f"stacker_{key}_gain" for key in ("style", "similarity", "topic", "shared_topic", "table")}
)
_MIXING_KEYS = frozenset({"stacker_inputs", "stacker_cascade"} | {f"{level}_cascade" for level in LEVELS})


class Recipe(DocumentKeys, recipe.Recipe):
    """The engine's keys, and those for documents, the stacker and `detect`."""

    built_in = Path(__file__).parent / "recipes"
    after_training = STACKER_KEYS | _MIXING_KEYS | {"unit", "calibrate", "false_alarms", "credits"}
    shared = (
        recipe.Recipe.shared
        | STACKER_KEYS
        | _MIXING_KEYS
        | {
            "unit",
            "per_level",
            "documents",
            "held_out",
            "held_out_share",
            "held_out_seed",
            "calibrate",
            "false_alarms",
        }
    )
    adjusted_by: ClassVar[dict[str, str]] = recipe.Recipe.adjusted_by | {
        "topic_encoder": "topic_(encoder_revision|length)|stacker_.*|.*_cascade",
        "calibrate": "false_alarms",
    }

    per_level: bool = True
    layout: Literal["pairs", "paragraphs", "windows"] = "pairs"
    window_overlap: Count = 1
    cut_share: Share = 0.0
    span: Literal["first", "all"] = "first"
    truncation: Literal["starts", "boundary"] = "starts"
    easy_share: Share = 1.0
    medium_share: Share = 1.0
    hard_share: Share = 1.0
    rotate_shares: bool = False
    unique_pairs: bool = False
    max_repeats: Natural = 0
    swap_share: Share = 0.0
    near_pairs: Count = 4
    specialists: dict[str, Table | list[Table]] = Field(default_factory=dict)

    calibrate: bool = False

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
    stacker_counts: bool = True
    stacker_inputs: Literal["mean", "members"] = "mean"
    stacker_cascade: CascadeLimit = 0.0
    easy_cascade: CascadeLimit = 0.0
    medium_cascade: CascadeLimit = 0.0
    hard_cascade: CascadeLimit = 0.0
    # Adam moves every weight equally fast. These factors let few, strong inputs outpace many weak ones.
    stacker_style_gain: Amount = 0.35
    stacker_similarity_gain: Amount = 3.0
    stacker_topic_gain: Amount = 2.0
    stacker_shared_topic_gain: Amount = 8.0
    stacker_table_gain: Amount = 8.0

    @property
    def trains_levels_apart(self) -> bool:
        return self.per_level

    @property
    def needs_held_out(self) -> bool:
        return self.keep == "best"

    def idle_keys(self) -> set[str]:
        layouts = {member.layout for _, member in self.tables().values()}
        of_layout = {"windows": "window_overlap", "paragraphs": "near_pairs", "pairs": "truncation"}
        return super().idle_keys() | {key for layout, key in of_layout.items() if layout not in layouts}

    def share_of(self, level: str | None) -> float:
        """How much of a level's training documents the encoder reads."""
        return {"easy": self.easy_share, "medium": self.medium_share, "hard": self.hard_share}.get(str(level), 1.0)

    def cascade_of(self, level: str | None) -> float:
        """The chance of an error above which a cascade sends a level's boundaries on to the cross-encoders."""
        limits = {"easy": self.easy_cascade, "medium": self.medium_cascade, "hard": self.hard_cascade}
        return limits.get(str(level)) or self.stacker_cascade

    def specialist_tables(self, level: str) -> list[Table]:
        if self.per_level:
            return []
        tables = self.specialists.get(level, [])
        stages = tables if isinstance(tables, list) else [tables]
        # With a share of 0, a specialist would have nothing to train on.
        return [table for table in stages if self.changed(**without_weight(table)).share_of(level)]

    def specialist_conflicts(self) -> Iterable[str]:
        for level in self.specialists:
            if level not in LEVELS:
                yield f"specialists are named {', '.join(LEVELS)}, not '{level}'"
            for table in self.specialist_tables(level):
                for conflict in self.changed(**without_weight(table)).conflicts():
                    yield f"In specialist '{level}', {conflict}"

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
        if self.stacker_cascade and self.stacker_inputs != "members":
            yield 'stacker_cascade needs stacker_inputs = "members"'
        if self.calibrate and (self.per_level or self.held_out != "train" or not self.held_out_share):
            yield 'calibrate needs per_level = false, held_out = "train" and a held_out_share above 0'
        if self.keep == "best" and self.held_out == "train" and not self.held_out_share:
            yield 'keep = "best" needs a held_out_share above 0'
