"""The recipe of an ensemble of encoders: every hyperparameter of its training."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Literal, Self, TypeVar

from pydantic import BaseModel, Field

from spanscore.errors import SpanscoreError
from spanscore.settings import (
    STRICT,
    Amount,
    Count,
    Fraction,
    Length,
    Natural,
    Positive,
    Settings,
    Share,
    Table,
    unpinned,
    validate,
    without_paths,
)

R = TypeVar("R", bound="Recipe")

# A specialist starts from its member's weights, so it must have the same network and read the same input.
_FIXED_FOR_SPECIALISTS = frozenset(
    {"encoder", "encoder_revision", "encoder_layers", "lora_rank", "lora_alpha", "lora_layers", "pooling"}
    | {"layout", "teacher_copies", "specialists"}
)


class _Weight(BaseModel):
    model_config = STRICT
    weight: Positive


class Recipe(Settings):
    """The engine's keys. Each task adds its own in a subclass."""

    # The keys that have no effect on a member's trained weights.
    after_training: ClassVar[frozenset[str]] = frozenset({"credits"})
    # The keys that hold for the whole ensemble, so that no member may set them for itself.
    shared: ClassVar[frozenset[str]] = frozenset({"members", "keep", "credits"})
    # For a key that switches something on, a pattern of the keys that only adjust that.
    adjusted_by: ClassVar[dict[str, str]] = {
        "lora_rank": "lora_(alpha|layers)|adapter_precision",
        "awp_rate": "awp_(epsilon|from_epoch)",
    }

    encoder: str
    encoder_revision: str = ""
    max_length: Length = 512
    encoder_layers: Natural = 0

    pooling: Literal["tokens", "mean", "contrast", "ordered"] = "tokens"
    head_init: Literal["random", "prior"] = "random"
    head_dropout: Fraction = 0.0
    encoder_dropout: Fraction = 0.1

    lora_rank: Natural = 0
    lora_alpha: Positive = 16.0
    lora_layers: Natural = 0
    adapter_precision: Literal["fp32", "fp16"] = "fp32"

    epochs: Count = 1
    extra_epochs: Natural = 0
    keep: Literal["last", "best"] = "last"
    score_epochs: Literal["all", "last"] = "all"
    batch_size: Count = 32
    batch_unit: Literal["sequences", "items"] = "sequences"
    group_by_length: bool = False
    micro_batch_tokens: Count = 2048
    gradient_checkpointing: bool = False
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    int8_training: bool = False

    learning_rate: Positive = 1e-5
    head_rate_factor: Positive = 1.0
    schedule: Literal["constant", "linear", "cosine"] = "linear"
    warmup: Fraction = 0.0
    weight_decay: Amount = 0.01
    adam_beta1: Fraction = 0.9
    adam_beta2: Fraction = 0.999
    adam_epsilon: Positive = 1e-8
    max_grad_norm: Amount = 1.0

    loss: str = ""
    rdrop_alpha: Amount = 0.0
    awp_rate: Amount = 0.0
    awp_epsilon: Positive = 1e-2
    awp_from_epoch: Count = 1
    correlation_weight: Amount = 0.0
    average_share: Fraction = 0.0

    teacher_weight: Share = 0.5
    teacher_copies: Natural = 0

    members: dict[str, Table] = Field(default_factory=dict)

    @property
    def compares(self) -> bool:
        """Whether the head compares two spans, rather than scoring one."""
        return self.pooling in ("contrast", "ordered")

    @property
    def grade_weight(self) -> float:
        """The weight of the cross-entropy over the labels' classes. A task whose spans have grades overrides this."""
        return 0.0

    def with_seed(self, seed: int) -> Self:
        """The same recipe with another seed. A member with a seed of its own keeps its distance from the recipe's."""
        members = {
            name: table | {"seed": abs(table["seed"] - self.seed + seed)} if "seed" in table else table
            for name, table in self.members.items()
        }
        return super().with_seed(seed).changed(members=members)

    def tables(self) -> dict[str, tuple[float, Self]]:
        """The weight and recipe of each member of the ensemble, by its table's name. The recipe's own is ""."""
        alone = self.changed(members={})
        tables = {"": (1.0, alone)}
        for name, table in self.members.items():
            tables[name] = table["weight"], alone.changed(**unpinned(without_weight(table)))
        return tables

    def specialist_tables(self, level: str) -> list[Table]:
        """The tables of the specialists for `level`, in the order that they train.

        A task that has them overrides this.
        """
        return []

    def flat(self) -> Self:
        """This recipe without its tables of members and specialists: the recipe of a single network."""
        return self.changed(**{key: {} for key in ("members", "specialists") if key in type(self).model_fields})

    def training_keys(self) -> Table:
        """The settings that a member's weights depend on.

        Keys at their defaults are left out, so that a key that is added later changes no stored member's hash.
        The encoder is left out too, because its files identify it and its name does not.
        """
        ignored = self.after_training | {"encoder", "encoder_revision"}
        return self.flat().model_dump(exclude=set(ignored), exclude_defaults=True)

    def stored(self) -> Table:
        values = super().stored()
        # The tables come last, for the card.
        for key in ("specialists", "members"):
            if key in values:
                values[key] = _tables_without_paths(values.pop(key))
        return values

    def idle_keys(self) -> set[str]:
        recipes = [recipe for _, recipe in self.tables().values()]
        off = [keys for switch, keys in self.adjusted_by.items() if not any(getattr(r, switch) for r in recipes)]
        return {key for key in type(self).model_fields if any(re.fullmatch(keys, key) for keys in off)}

    def conflicts(self) -> Iterable[str]:
        if self.loss and not re.fullmatch(r".+\.py:\w+", self.loss):
            yield f"loss must be FILE.py:FUNCTION, not '{self.loss}'"
        if not self.encoder.strip():
            yield "encoder is empty; give a Hugging Face name or a folder"
        if self.rdrop_alpha and not (self.head_dropout or self.encoder_dropout):
            yield "rdrop_alpha needs dropout; raise head_dropout or encoder_dropout"
        if self.lora_layers and not self.lora_rank:
            yield "lora_layers needs a lora_rank above 0"
        if self.adapter_precision != "fp32" and not self.lora_rank:
            yield 'adapter_precision = "fp16" needs a lora_rank above 0'
        if self.keep == "best" and self.score_epochs != "all":
            yield 'keep = "best" needs score_epochs = "all"'
        if self.keep == "best" and self.extra_epochs:
            yield 'extra_epochs needs keep = "last"'
        if self.average_share and self.keep == "best":
            yield 'average_share needs keep = "last"'
        if self.int8_training and (not self.lora_rank or self.precision != "auto"):
            yield 'int8_training needs a lora_rank above 0 and precision = "auto"'

    def specialist_conflicts(self) -> Iterable[str]:
        """Describe the conflicts that only a specialist's table brings. A task that has specialists overrides this."""
        return ()

    def all_conflicts(self) -> list[str]:
        if found := list(self.conflicts()):
            return found
        if in_specialists := list(self.specialist_conflicts()):
            found += [*in_specialists, "To train without specialists, use --set specialists=none"]
        in_members = [
            f"In member '{name}', {conflict}"
            for name, (_, recipe) in self.tables().items()
            if name
            for conflict in list(recipe.conflicts()) or recipe.specialist_conflicts()
        ]
        if in_members:
            found += [*in_members, "To train without the further members, use --set members=none"]
        return found

    @classmethod
    def validated(cls, values: Mapping[str, object], where: str, *, strict: bool = True) -> Table:
        """As for any recipe, with the tables of members and specialists."""
        plain = dict(values)
        tables: Table = {}
        if "members" in plain:
            tables["members"] = {
                name: cls._member(name, table, f"{where}, member '{name}'")
                for name, table in _named_tables("members", plain.pop("members"), where).items()
            }
        if "specialists" in plain and "specialists" in cls.model_fields:
            tables["specialists"] = {
                level: cls._specialists(table, f"{where}, specialist '{level}'")
                for level, table in _named_tables("specialists", plain.pop("specialists"), where).items()
            }
        return super().validated(plain, where, strict=strict) | tables

    @classmethod
    def _member(cls, name: str, table: Mapping[str, object], where: str) -> Table:
        if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise SpanscoreError(f"{where}: a name starts with a-z, and has only a-z, 0-9 and _.")
        keys = {"weight": 1.0} | cls._weighted_table(table, where)
        if shared := sorted(cls.shared & keys.keys()):
            raise SpanscoreError(f"{where}: {shared[0]} holds for all members. Set it above the first table.")
        return keys

    @classmethod
    def _specialists(cls, table: Any, where: str) -> Table | list[Table]:
        if isinstance(table, list):
            return [cls._specialist(stage, where) for stage in table]
        return cls._specialist(table, where)

    @classmethod
    def _specialist(cls, table: Mapping[str, object], where: str) -> Table:
        keys = cls._weighted_table(table, where)
        if fixed := sorted((cls.shared | _FIXED_FOR_SPECIALISTS) & keys.keys()):
            raise SpanscoreError(f"{where}: {fixed[0]} must be as in the member that it starts from. Set it there.")
        return keys

    @classmethod
    def _weighted_table(cls, table: object, where: str) -> Table:
        if not isinstance(table, Mapping):
            raise SpanscoreError(f"{where}: must be a table of keys, not {table!r}.")
        keys = cls.validated(without_weight(table), where)
        if "weight" in table:
            keys["weight"] = validate(_Weight, {"weight": table["weight"]}, where, strict=True).weight
        return keys


def _named_tables(key: str, value: object, where: str) -> Mapping[str, Any]:
    if value == "none":
        return {}
    if not isinstance(value, Mapping) or not all(isinstance(table, Mapping | list) for table in value.values()):
        raise SpanscoreError(f'{where}: {key} must be [{key}.NAME] tables or "none", not {value!r}.')
    return value


def _tables_without_paths(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_tables_without_paths, value))
    if not isinstance(value, dict):
        return value
    inner = {key: _tables_without_paths(item) for key, item in value.items()}
    # A member may itself be called `encoder` or `loss`.
    return inner | without_paths({key: item for key, item in inner.items() if isinstance(item, str)})


def without_weight(table: Mapping[str, Any]) -> Table:
    """A table's recipe keys. Its `weight` is the member's share of the ensemble, and not one of them."""
    return {key: value for key, value in table.items() if key != "weight"}
