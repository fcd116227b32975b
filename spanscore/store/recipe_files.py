"""Reading a recipe from its TOML file, the files that it extends, and `--set`."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spanscore.errors import SpanscoreError, UsageError, suggestion
from spanscore.io import limits
from spanscore.io.files import StrPath
from spanscore.io.sources import open_source
from spanscore.io.text import decode
from spanscore.recipe import R, Recipe, Table, unpinned
from spanscore.store import format1


def load_recipe(
    kind: type[R], source: StrPath, overrides: Mapping[str, object] | None = None, *, of_format_1: bool = False
) -> R:
    """Read a recipe.

    Args:
        kind: The task's recipe class.
        source: The name of a built-in recipe, or a TOML file.
        overrides: Keys that replace the file's, as from `--set`.
        of_format_1: Built-in recipes have the keys that they had in format 1.
    """
    old = format1.built_in_recipe(kind.built_in, str(source)) if of_format_1 else None
    values = _read(kind, old or _locate(kind, str(source), Path()), (), of_format_1=of_format_1)
    return with_overrides(kind, values, overrides or {}, str(source))


def with_overrides(kind: type[R], values: Mapping[str, object], overrides: Mapping[str, object], where: str) -> R:
    """The recipe of `values`, which come from `where`, with `overrides` in place of its own keys."""
    typed = {key: value for key, value in overrides.items() if not isinstance(value, str)}
    texts = {key: value for key, value in overrides.items() if isinstance(value, str)}
    try:
        later = kind.validated(typed, "--set") | kind.validated(texts, "--set", strict=False)
    except SpanscoreError as error:
        raise UsageError(str(error)) from error
    return kind.from_dict(_merged(kind.validated(values, where), later), where)


def _locate(kind: type[Recipe], source: str, beside: Path) -> Path:
    names = {path.stem: path for path in kind.built_in.glob("*.toml")}
    if source in names:
        return names[source]
    if (beside / source).is_file():
        return beside / source
    raise UsageError(f"'{source}' is neither a recipe file nor a built-in recipe. {suggestion(source, names)}")


def _read(kind: type[Recipe], path: Path, extended_by: tuple[Path, ...], *, of_format_1: bool) -> Table:
    """The keys of a file, over those of the files that it extends."""
    if path.resolve() in extended_by:
        raise SpanscoreError(f"{path}: 'extends' leads back to this file.")
    with open_source(path) as entries:
        text = "".join(decode(entry.read(limits.MB), entry.where) for entry in entries)
    try:
        values = format1.upgrade_recipe(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise SpanscoreError(f"{path}: not valid TOML: {error}.") from error
    inherited: Table = {}
    if (name := values.pop("extends", None)) is not None:
        extended = format1.built_in_recipe(kind.built_in, str(name))
        if extended is None or (not of_format_1 and (kind.built_in / extended.name).exists()):
            extended = _locate(kind, str(name), path.parent)
        inherited = _read(kind, extended, (*extended_by, path.resolve()), of_format_1=of_format_1)
    return _merged(inherited, kind.validated(values, str(path)))


def _merged(earlier: Table, later: Table) -> Table:
    """A key that is set later holds for all members and specialists, so it is removed from their tables."""
    later = unpinned(later)
    return _without(earlier, set(later)) | later  # type: ignore[no-any-return]


def _without(table: Any, keys: set[str]) -> Any:
    if isinstance(table, list):
        return [_without(stage, keys) for stage in table]
    kept = {key: value for key, value in table.items() if key not in keys}
    for key in kept.keys() & {"members", "specialists"}:
        kept[key] = {name: _without(inner, keys) for name, inner in kept[key].items()}
    return kept
