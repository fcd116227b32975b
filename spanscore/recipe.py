"""A recipe: every hyperparameter of a training run, as a validated, frozen object."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from spanscore.errors import SpanscoreError, suggestion

R = TypeVar("R", bound="Recipe")
Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Length = Annotated[int, Field(ge=16)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
# A TOML table: some of a recipe's keys and, for a member or a specialist, perhaps its `weight`.
Table = dict[str, Any]

# A specialist starts from its member's weights, so it must have the same network and read the same input.
_FIXED_FOR_SPECIALISTS = frozenset(
    {"encoder", "encoder_revision", "encoder_layers", "lora_rank", "lora_alpha", "lora_layers", "pooling"}
    | {"layout", "teacher_copies", "specialists"}
)
_TYPE_NAMES = {"string": "text", "boolean": "true or false", "integer": "a whole number", "number": "a number"}
_BOUND_NAMES = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most", "exclusiveMaximum": "below"}
_STRICT = ConfigDict(frozen=True, extra="forbid", strict=True, defer_build=True)


class _Weight(BaseModel):
    model_config = _STRICT
    weight: Positive


class Recipe(BaseModel):
    """The engine's settings; each task adds its own in a subclass. docs/recipes.md describes every key.

    Stored recipes rely on the defaults: never change one, and give a new key the default that
    keeps the behaviour from before it.
    """

    model_config = _STRICT

    # The folder of the task's built-in recipes.
    built_in: ClassVar[Path]
    # The keys that have no effect on a member's trained weights.
    after_training: ClassVar[frozenset[str]] = frozenset()
    # The keys that hold for the whole ensemble, so that no member may set them for itself.
    shared: ClassVar[frozenset[str]] = frozenset({"members", "keep"})

    encoder: str
    encoder_revision: str = ""
    seed: Natural = 0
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

    def changed(self, **keys: Any) -> Self:
        """A copy with `keys` replaced. They are not validated."""
        return self.model_copy(update=keys)

    def with_seed(self, seed: int) -> Self:
        """The same recipe with another seed. A member with a seed of its own keeps its distance from the recipe's."""
        members = {
            name: table | {"seed": abs(table["seed"] - self.seed + seed)} if "seed" in table else table
            for name, table in self.members.items()
        }
        return self.changed(seed=seed, members=members)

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
        """The form that a manifest holds, in which a local encoder keeps its folder's name and loses its path."""
        values = self.model_dump()
        values["members"] = values.pop("members")  # last, for the card
        for table in (values, *values["members"].values()):
            table |= {key: without_path(value) for key, value in table.items() if key.endswith("encoder")}
        return values

    def conflicts(self) -> Iterable[str]:
        """Describe each combination of this recipe's own values that would silently do nothing, or cannot work."""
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

    def _all_conflicts(self) -> list[str]:
        if own := list(self.conflicts()):
            return own
        found = []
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
    def from_dict(cls, values: Mapping[str, object], where: str) -> Self:
        """Build a complete recipe, and check that its keys work together.

        Args:
            values: The keys, as TOML or a manifest holds them.
            where: What error messages call their source.
        """
        keys = cls.validated(values, where)
        if "encoder" not in keys:
            raise SpanscoreError(f"{where}: 'encoder' is missing. Give a Hugging Face name or a folder.")
        recipe = cls(**keys)
        if conflicts := recipe._all_conflicts():
            raise SpanscoreError(f"{where}: {'. '.join(conflicts)}.")
        return recipe

    @classmethod
    def validated(cls, values: Mapping[str, object], where: str, *, strict: bool = True) -> Table:
        """Check the types and ranges of some of a recipe's keys, and return them.

        Args:
            values: Any of the keys, with any tables of members and specialists.
            where: What error messages call their source.
            strict: If false, text such as "3" is converted to the key's type, as the command line needs.
        """
        plain = {key: str(value) if isinstance(value, Path) else value for key, value in values.items()}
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
        # The one required key may come from another file.
        partial = _validate(cls, {"encoder": "", **plain}, where, strict=strict)
        return {key: getattr(partial, key) for key in plain} | tables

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
            keys["weight"] = _validate(_Weight, {"weight": table["weight"]}, where, strict=True).weight
        return keys


Settings = TypeVar("Settings", bound=BaseModel)


def _validate(kind: type[Settings], values: Table, where: str, *, strict: bool) -> Settings:
    """Validate with pydantic, and put its first complaint in a recipe's terms."""
    try:
        return kind.model_validate(values, strict=strict)
    except ValidationError as error:
        key: Any = error.errors()[0]["loc"][0]
    if key not in kind.model_fields:
        raise SpanscoreError(f"{where}: unknown key '{key}'. {suggestion(str(key), kind.model_fields)}")
    schema = kind.model_json_schema()["properties"][key]
    wanted = f"one of {', '.join(schema['enum'])}" if "enum" in schema else _TYPE_NAMES[schema["type"]]
    if bounds := [f"{words} {schema[name]}" for name, words in _BOUND_NAMES.items() if name in schema]:
        wanted += f", {' and '.join(bounds)}"
    raise SpanscoreError(f"{where}: {key} must be {wanted}, not {values[key]!r}.")


def _named_tables(key: str, value: object, where: str) -> Mapping[str, Any]:
    if value == "none":
        return {}
    if not isinstance(value, Mapping) or not all(isinstance(table, Mapping | list) for table in value.values()):
        raise SpanscoreError(f'{where}: {key} must be [{key}.NAME] tables or "none", not {value!r}.')
    return value


def without_weight(table: Mapping[str, Any]) -> Table:
    """A table's recipe keys. Its `weight` is the member's share of the ensemble, and not one of them."""
    return {key: value for key, value in table.items() if key != "weight"}


def without_path(encoder: str) -> str:
    """The name of an encoder's local folder, or a hub name as it is."""
    folder = Path(encoder).expanduser()
    return folder.resolve().name if encoder and folder.is_dir() else encoder


def unpinned(keys: Table) -> Table:
    """A revision belongs to one encoder, so keys that name an encoder and no revision reset the revision."""
    return {f"{key}_revision": "" for key in keys if key.endswith("encoder")} | keys
