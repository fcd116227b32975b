"""Recipes: TOML files of hyperparameters, read into typed, frozen objects."""

import dataclasses
import logging
import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Literal, Self, TypeVar, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError

from spanscore.errors import SpanscoreError, UsageError, suggestion
from spanscore.io import limits
from spanscore.io.files import StrPath
from spanscore.io.sources import open_source
from spanscore.io.text import decode

log = logging.getLogger(__name__)

R = TypeVar("R", bound="Recipe")
Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Length = Annotated[int, Field(ge=16)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]
Fraction = Annotated[float, Field(ge=0, lt=1)]

# Format 1's name for `members`.
_STORED_MEMBERS = "companions"
# The key of a task whose members may be trained further for some of its inputs, with a table for each.
_SPECIALISTS = "specialists"
# A specialist starts from its member's weights, so it has the same network.
_NETWORK = {"encoder", "encoder_revision", "encoder_layers", "lora_rank", "lora_alpha", "lora_layers", "pooling"}
_KINDS = {"string": "text", "boolean": "true or false", "integer": "a whole number", "number": "a number"}
_BOUNDS = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most", "exclusiveMaximum": "below"}


@dataclass(frozen=True)
class Part(Generic[R]):
    """One member of a recipe's ensemble. The recipe's own has no name."""

    name: str
    weight: float
    recipe: R

    def member_name(self, group: str) -> str:
        """Its name in the fold or level `group`."""
        return f"{self.name}-{group}" if self.name else group

    def of_route(self, route: str | None) -> Self:
        """Its specialist for `route`, or itself if it has none."""
        if (table := self.recipe.specialist(route)) is None:
            return self
        return replace(self, weight=table.get("weight", self.weight), recipe=self.recipe.of_route(route))


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The engine's settings; each task adds its own. docs/recipes.md describes every key.

    Stored recipes rely on the defaults: never change one, and give a new key the default that
    keeps the behaviour from before it.
    """

    built_in: ClassVar[Path]
    # The keys that leave a member's weights as they are.
    after_training: ClassVar[frozenset[str]] = frozenset({_STORED_MEMBERS, "encoder_revision"})
    # The keys that no member may set for itself.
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

    members: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def parts(self) -> list[Part[Self]]:
        alone = replace(self, members={})
        parts = [Part("", 1.0, alone)]
        for name, table in self.members.items():
            parts.append(Part(name, table["weight"], replace(alone, **_unpinned(_keys_of(table)))))
        return parts

    def specialist(self, route: str | None) -> Mapping[str, Any] | None:
        """The table of the specialist for `route`, in a task that has them."""
        return None

    def of_route(self, route: str | None) -> Self:
        """The recipe of the member that serves `route`."""
        if (table := self.specialist(route)) is None:
            return self
        return replace(self, **{"members": {}, _SPECIALISTS: {}, **_keys_of(table)})

    @property
    def compares(self) -> bool:
        """Whether the head reads each span beside another."""
        return self.pooling in ("contrast", "ordered")

    def of_training(self) -> dict[str, Any]:
        """The keys that a member's weights depend on."""
        return {key: value for key, value in self.stored().items() if key not in self.after_training}

    def conflicts(self) -> Iterable[str]:
        """Combinations of values that would silently do nothing, or cannot work."""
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
        for part in self.parts()[1:]:
            yield from (f"In member '{part.name}', {conflict}" for conflict in part.recipe.conflicts())

    @classmethod
    def load(cls, source: StrPath, overrides: Mapping[str, object] | None = None) -> Self:
        """Read a built-in recipe by name, or a TOML file, and apply `overrides`."""
        values, built_in = cls._read(cls._locate(str(source), Path()), ())
        return cls.overridden(values, overrides, str(source), optional=built_in)

    @classmethod
    def overridden(
        cls,
        values: Mapping[str, object],
        overrides: Mapping[str, object] | None,
        where: str,
        *,
        optional: Collection[str] = (),
    ) -> Self:
        try:
            later = cls._checked(overrides or {}, "--set", from_text=True)
        except SpanscoreError as error:
            raise UsageError(str(error)) from error
        merged = _merged(cls._checked(values, where), later)
        # A built-in recipe gains tables between releases, and the settings that worked before must still work.
        if _SPECIALISTS in optional and _SPECIALISTS not in later:
            merged[_SPECIALISTS] = cls._possible_specialists(merged, where)
        if "members" in optional and "members" not in later:
            merged["members"] = cls._possible_members(merged, where)
        return cls.from_dict(merged, where)

    @classmethod
    def _possible_specialists(cls, values: Mapping[str, Any], where: str) -> dict[str, Any]:
        tables, plain = dict(values[_SPECIALISTS]), cls.from_dict({**values, "members": {}, _SPECIALISTS: {}}, where)
        for name, table in values[_SPECIALISTS].items():
            if conflicts := list(replace(plain, **_keys_of(table)).conflicts()):
                log.warning("%s: specialist '%s' is left out, since there %s.", where, name, ". ".join(conflicts))
                del tables[name]
        return tables

    @classmethod
    def _possible_members(cls, values: Mapping[str, Any], where: str) -> dict[str, Any]:
        tables = dict(values["members"])
        for part in replace(cls.from_dict({**values, "members": {}}, where), members=values["members"]).parts()[1:]:
            if conflicts := list(part.recipe.conflicts()):
                log.warning("%s: member '%s' is left out, since there %s.", where, part.name, ". ".join(conflicts))
                del tables[part.name]
        return tables

    @classmethod
    def from_dict(cls, values: Mapping[str, object], where: str) -> Self:
        checked = cls._checked(values, where)
        if "encoder" not in checked:
            raise SpanscoreError(f"{where}: 'encoder' is missing. Give a Hugging Face name or a folder.")
        recipe = cls(**checked)
        if conflicts := list(recipe.conflicts()):
            raise SpanscoreError(f"{where}: {'. '.join(conflicts)}.")
        return recipe

    def stored(self) -> dict[str, Any]:
        """The form that a manifest holds: a local encoder keeps its name and loses its path."""
        values = dataclasses.asdict(self)
        values[_STORED_MEMBERS] = values.pop("members")
        for table in (values, *values[_STORED_MEMBERS].values()):
            table |= {key: without_path(value) for key, value in table.items() if key.endswith("encoder")}
        return values

    @classmethod
    def _locate(cls, source: str, beside: Path) -> Path:
        names = {path.stem: path for path in cls.built_in.glob("*.toml")}
        if source in names:
            return names[source]
        if (beside / source).is_file():
            return beside / source
        raise UsageError(f"'{source}' is neither a recipe file nor a built-in recipe. {suggestion(source, names)}")

    @classmethod
    def _read(cls, path: Path, children: tuple[Path, ...]) -> tuple[dict[str, Any], set[str]]:
        """The keys of a file and its parents, and those of them that come from a built-in recipe."""
        if path.resolve() in children:
            raise SpanscoreError(f"{path}: 'extends' leads back to this file.")
        with open_source(path) as entries:
            text = "".join(decode(entry.read(limits.MB), entry.where) for entry in entries)
        try:
            values = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise SpanscoreError(f"{path}: not valid TOML: {error}.") from error
        inherited, built_in = dict[str, Any](), set[str]()
        if (parent := values.pop("extends", None)) is not None:
            inherited, built_in = cls._read(cls._locate(str(parent), path.parent), (*children, path.resolve()))
        own = cls._checked(values, str(path))
        return _merged(inherited, own), built_in | set(own) if path.parent == cls.built_in else built_in - set(own)

    @classmethod
    def _checked(cls, values: Mapping[str, object], where: str, *, from_text: bool = False) -> dict[str, Any]:
        keys, checked = [field.name for field in dataclasses.fields(cls)], dict[str, Any]()
        for key, value in values.items():
            if key in ("members", _STORED_MEMBERS):
                named = {
                    name: cls._member(name, t, f"{where}, member '{name}'") for name, t in _tables(key, value, where)
                }
                checked["members"] = checked.get("members", {}) | named
            elif key == _SPECIALISTS and key in keys:
                checked[key] = {
                    n: cls._specialist(t, f"{where}, specialist '{n}'") for n, t in _tables(key, value, where)
                }
            elif key in keys:
                checked[key] = _validated(key, value, _hints(cls)[key], where, from_text=from_text)
            else:
                raise SpanscoreError(f"{where}: unknown key '{key}'. {suggestion(str(key), keys)}")
        return checked

    @classmethod
    def _member(cls, name: str, table: Mapping[str, object], where: str) -> dict[str, Any]:
        if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise SpanscoreError(f"{where}: a name starts with a-z, and has only a-z, 0-9 and _.")
        weight = _validated("weight", table.get("weight", 1.0), Positive, where)
        checked = cls._checked(_keys_of(table), where)
        if shared := sorted(cls.shared & checked.keys()):
            raise SpanscoreError(f"{where}: {shared[0]} holds for all members. Set it above the first table.")
        return {"weight": weight} | checked

    @classmethod
    def _specialist(cls, table: Mapping[str, object], where: str) -> dict[str, Any]:
        checked = cls._checked(_keys_of(table), where)
        if "weight" in table:
            checked["weight"] = _validated("weight", table["weight"], Positive, where)
        if fixed := sorted((cls.shared | _NETWORK | {_SPECIALISTS, "layout", "teacher_copies"}) & checked.keys()):
            raise SpanscoreError(f"{where}: {fixed[0]} must be as in the member that it starts from. Set it there.")
        return checked


def _keys_of(table: Mapping[str, Any]) -> dict[str, Any]:
    """A weight is a member's place in the ensemble, and no key of its recipe."""
    return {key: value for key, value in table.items() if key != "weight"}


def _tables(key: str, value: object, where: str) -> Iterable[tuple[str, Mapping[str, object]]]:
    tables = {} if value == "none" else value
    if not isinstance(tables, Mapping) or not all(isinstance(table, Mapping) for table in tables.values()):
        raise SpanscoreError(f'{where}: {key} must be [{key}.NAME] tables or "none", not {value!r}.')
    return tables.items()


def without_path(encoder: str) -> str:
    folder = Path(encoder).expanduser()
    return folder.resolve().name if encoder and folder.is_dir() else encoder


def _unpinned(keys: dict[str, Any]) -> dict[str, Any]:
    """A revision belongs to one encoder, so naming another drops it."""
    return {f"{key}_revision": "" for key in keys if key.endswith("encoder")} | keys


def _merged(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """A key that is set later holds for all members and specialists."""
    later = _unpinned(later)

    def without_later(table: Mapping[str, Any]) -> dict[str, Any]:
        return {
            key: {name: without_later(t) for name, t in value.items()} if key in ("members", _SPECIALISTS) else value
            for key, value in table.items()
            if key not in later
        }

    return without_later(earlier) | later


_hints: Callable[[type], dict[str, Any]] = cache(lambda kind: get_type_hints(kind, include_extras=True))
_adapter = cache(TypeAdapter)


def _validated(key: str, value: object, hint: Any, where: str, *, from_text: bool = False) -> Any:
    try:
        given = str(value) if isinstance(value, Path) else value
        return _adapter(hint).validate_python(given, strict=not (from_text and isinstance(value, str)))
    except ValidationError:
        schema = _adapter(hint).json_schema()
        kind = f"one of {', '.join(schema['enum'])}" if "enum" in schema else _KINDS[schema["type"]]
        bounds = " and ".join(f"{words} {schema[name]}" for name, words in _BOUNDS.items() if name in schema)
        raise SpanscoreError(f"{where}: {key} must be {kind}{', ' * bool(bounds)}{bounds}, not {value!r}.") from None
