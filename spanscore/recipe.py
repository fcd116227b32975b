"""Recipes: TOML files of hyperparameters, read into typed, frozen objects."""

import dataclasses
import math
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args, get_origin, get_type_hints

from spanscore.errors import SpanscoreError, UsageError, suggestion
from spanscore.io import limits
from spanscore.io.files import StrPath
from spanscore.io.sources import open_source
from spanscore.io.text import decode


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`; `open_` names the end, if any, that is left out."""

    low: float
    high: float = math.inf
    open_: Literal["", "low", "high"] = ""

    def admits(self, value: float) -> bool:
        excluded = {"": None, "low": self.low, "high": self.high}[self.open_]
        return math.isfinite(value) and self.low <= value <= self.high and value != excluded

    def __str__(self) -> str:
        low = f"{'above' if self.open_ == 'low' else 'at least'} {self.low:g}"
        high = f" and {'below' if self.open_ == 'high' else 'at most'} {self.high:g}"
        return low + (high if math.isfinite(self.high) else "")


Count = Annotated[int, Range(1)]
Natural = Annotated[int, Range(0)]
Positive = Annotated[float, Range(0, open_="low")]
Amount = Annotated[float, Range(0)]
Share = Annotated[float, Range(0, 1)]
Fraction = Annotated[float, Range(0, 1, open_="high")]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The engine's settings; each task adds its own. docs/recipes.md describes every key.

    Stored recipes rely on the defaults: never change one, and give a new key the default that
    keeps the behaviour from before it.
    """

    built_in: ClassVar[Path]
    # The keys that leave a member's weights as they are.
    after_training: ClassVar[frozenset[str]] = frozenset()

    encoder: str
    seed: Natural = 0
    max_length: Annotated[int, Range(16)] = 512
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
        if self.average_share and (self.keep == "best" or self.extra_epochs):
            yield 'average_share needs keep = "last" and no extra_epochs'
        if self.int8_training and (not self.lora_rank or self.precision != "auto"):
            yield 'int8_training needs a lora_rank above 0 and precision = "auto"'

    @classmethod
    def load(cls, source: StrPath, overrides: Mapping[str, object] | None = None) -> Self:
        """Read a built-in recipe by name, or a TOML file, and apply `overrides`."""
        path = cls._locate(str(source), Path())
        values = cls._read(path, ())
        try:
            values = cls._merged(values, cls._checked(overrides or {}, "--set", from_text=True))
        except SpanscoreError as error:
            raise UsageError(str(error)) from error
        return cls.from_dict(values, str(source))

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
        return dataclasses.asdict(self) | {"encoder": without_path(self.encoder)}

    @classmethod
    def _locate(cls, source: str, beside: Path) -> Path:
        names = {path.stem: path for path in cls.built_in.glob("*.toml")}
        if source in names:
            return names[source]
        if (beside / source).is_file():
            return beside / source
        raise UsageError(f"'{source}' is neither a recipe file nor a built-in recipe. {suggestion(source, names)}")

    @classmethod
    def _read(cls, path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
        if path.resolve() in children:
            raise SpanscoreError(f"{path}: 'extends' leads back to this file.")
        with open_source(path) as entries:
            text = "".join(decode(entry.read(limits.MB), entry.where) for entry in entries)
        try:
            values = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise SpanscoreError(f"{path}: not valid TOML: {error}.") from error
        inherited = {}
        if (parent := values.pop("extends", None)) is not None:
            inherited = cls._read(cls._locate(str(parent), path.parent), (*children, path.resolve()))
        return cls._merged(inherited, cls._checked(values, str(path)))

    @classmethod
    def _merged(cls, earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
        return earlier | later

    @classmethod
    def _checked(cls, values: Mapping[str, object], where: str, *, from_text: bool = False) -> dict[str, Any]:
        hints = get_type_hints(cls, include_extras=True)
        keys = [field.name for field in dataclasses.fields(cls)]
        checked = {}
        for key, value in values.items():
            if key not in keys:
                raise SpanscoreError(f"{where}: unknown key '{key}'. {suggestion(key, keys)}")
            try:
                checked[key] = convert(value, hints[key], from_text=from_text)
            except ValueError as error:
                raise SpanscoreError(f"{where}: {key} must be {error}, not {value!r}.") from None
        return checked


def without_path(encoder: str) -> str:
    folder = Path(encoder).expanduser()
    return folder.resolve().name if encoder and folder.is_dir() else encoder


def convert(value: object, hint: Any, *, from_text: bool) -> object:
    """Return `value` as the type `hint`, or raise ValueError with what was expected."""
    if get_origin(hint) is Literal:
        if value not in get_args(hint):
            raise ValueError("one of " + ", ".join(get_args(hint)))
        return value
    kind, allowed = get_args(hint) or (hint, None)
    expected = {str: "text", bool: "true or false", int: "a whole number", float: "a number"}[kind]
    expected += f", {allowed}" if allowed else ""
    if kind is str and isinstance(value, Path):
        value = str(value)
    if from_text and isinstance(value, str) and kind is not str:
        try:
            value = {"true": True, "false": False}[value.lower()] if kind is bool else kind(value)
        except (KeyError, ValueError):
            raise ValueError(expected) from None
    if kind is float and type(value) is int:
        value = float(value)
    if type(value) is not kind or (allowed and not allowed.admits(value)):
        raise ValueError(expected)
    return value
