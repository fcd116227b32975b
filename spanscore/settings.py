"""What every recipe is: a frozen set of keys, which is validated with messages in the user's terms."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from spanscore.errors import SpanscoreError, suggestion

S = TypeVar("S", bound="Settings")
Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Length = Annotated[int, Field(ge=16)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Rate = Annotated[float, Field(gt=0, lt=1)]
# A TOML table: some of a recipe's keys and, for a member or a specialist, perhaps its `weight`.
Table = dict[str, Any]

STRICT = ConfigDict(frozen=True, extra="forbid", strict=True, defer_build=True)
_TYPE_NAMES = {
    "string": "text",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
    "array": "a list of numbers",
    "object": "a table of numbers",
}
_BOUND_NAMES = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most", "exclusiveMaximum": "below"}
# The keys that name a pretrained model end so.
_PRETRAINED = ("encoder", "language_model")


class Settings(BaseModel):
    """The base of all recipes. docs/recipes.md describes every key.

    Stored recipes rely on the defaults: never change one, and give a new key the default that
    keeps the behaviour from before it.
    """

    model_config = STRICT

    # The command that trains it, as manifests name it.
    task: ClassVar[str]
    # The folder of the built-in recipes.
    built_in: ClassVar[Path]

    seed: Natural = 0
    credits: str = ""

    def changed(self, **keys: Any) -> Self:
        """A copy with `keys` replaced. They are not validated."""
        return self.model_copy(update=keys)

    def with_seed(self, seed: int) -> Self:
        """The same recipe with another seed."""
        return self.changed(seed=seed)

    def stored(self) -> Table:
        """The form that a manifest holds, in which a local encoder keeps its folder's name and loses its path."""
        return without_paths(self.model_dump())

    def idle_keys(self) -> set[str]:
        """The keys that have no effect, because what they adjust is switched off."""
        return set()

    def shown(self) -> Table:
        """The keys that matter to this recipe. Read as a recipe file, they give it again."""
        fields = type(self).model_fields
        idle = self.idle_keys()
        return {
            key: value
            for key, value in self.stored().items()
            if value != fields[key].get_default(call_default_factory=True)
            or key == "seed"
            or (value and key not in idle)
            or fields[key].is_required()
        }

    def conflicts(self) -> Iterable[str]:
        """Describe each combination of this recipe's own values that would silently do nothing, or cannot work."""
        return ()

    def all_conflicts(self) -> list[str]:
        """`conflicts`, and those in any tables of the recipe."""
        return list(self.conflicts())

    @classmethod
    def from_dict(cls, values: Mapping[str, object], where: str) -> Self:
        """Build a complete recipe, and check that its keys work together.

        Args:
            values: The keys, as TOML or a manifest holds them.
            where: What error messages call their source.
        """
        keys = cls.validated(values, where)
        if "encoder" in cls.model_fields and "encoder" not in keys:
            raise SpanscoreError(f"{where}: 'encoder' is missing. Give a Hugging Face name or a folder.")
        recipe = cls(**keys)
        if conflicts := recipe.all_conflicts():
            raise SpanscoreError(f"{where}: {'. '.join(conflicts)}.")
        return recipe

    @classmethod
    def validated(cls, values: Mapping[str, object], where: str, *, strict: bool = True) -> Table:
        """Check the types and ranges of some of a recipe's keys, and return them.

        Args:
            values: Any of the keys.
            where: What error messages call their source.
            strict: If false, text such as "3" is converted to the key's type, as the command line needs.
        """
        plain = {key: str(value) if isinstance(value, Path) else value for key, value in values.items()}
        # A required key may come from another file.
        required = {key: "" for key, field in cls.model_fields.items() if field.is_required()}
        partial = validate(cls, required | plain, where, strict=strict)
        return {key: getattr(partial, key) for key in plain}


Keys = TypeVar("Keys", bound=BaseModel)


def validate(kind: type[Keys], values: Table, where: str, *, strict: bool) -> Keys:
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


def without_paths(table: Table) -> Table:
    """A table of keys in which local encoders and the file of a loss have only their names."""
    names = {key: without_path(value) for key, value in table.items() if key.endswith(_PRETRAINED)}
    if table.get("loss"):
        names["loss"] = Path(table["loss"]).name
    return table | names


def without_path(encoder: str) -> str:
    """The name of an encoder's local folder, or a hub name as it is."""
    folder = Path(encoder).expanduser()
    return folder.resolve().name if encoder and folder.is_dir() else encoder


def unpinned(keys: Table) -> Table:
    """A revision belongs to one encoder, so keys that name an encoder and no revision reset the revision."""
    return {f"{key}_revision": "" for key in keys if key.endswith(_PRETRAINED)} | keys
