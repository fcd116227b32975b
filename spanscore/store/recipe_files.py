"""Reading a recipe from its TOML file, the files that it extends, and `--set`."""

import logging
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from spanscore.errors import SpanscoreError, UsageError, suggestion
from spanscore.io import limits
from spanscore.io.files import StrPath
from spanscore.io.sources import open_source
from spanscore.io.text import decode
from spanscore.settings import S, Settings, Table, unpinned
from spanscore.store.folders import built_in_recipes, upgrade_recipe

log = logging.getLogger(__name__)


def load_recipe(kind: type[S], source: StrPath, overrides: Mapping[str, object] | None = None) -> S:
    """Read a recipe.

    Args:
        kind: The recipe's class.
        source: The name of a built-in recipe, or a TOML file.
        overrides: Keys that replace the file's, as from `--set`.
    """
    return _load(kind, source, overrides or {}, [kind.built_in])


def as_in_each_release(kind: type[S], source: StrPath, overrides: Mapping[str, object] | None) -> Iterator[S]:
    """What `load_recipe` gives today and gave with the built-in recipes of each earlier release, where it is valid."""
    for folders in built_in_recipes(kind):
        with suppress(SpanscoreError):
            yield _load(kind, source, overrides or {}, folders)


def _load(kind: type[S], source: StrPath, overrides: Mapping[str, object], folders: Sequence[Path]) -> S:
    # A user's file may extend a recipe that is no longer built in.
    retired = built_in_recipes(kind)[-1][::-1]
    values: Table = {}
    for path, keys in reversed(recipe_files(source, folders, retired)):
        values = _merged(values, kind.validated(_current(kind, keys, str(path)), str(path)))
    return with_overrides(kind, values, overrides, str(source))


def with_overrides(kind: type[S], values: Mapping[str, object], overrides: Mapping[str, object], where: str) -> S:
    """The recipe of `values`, which come from `where`, with `overrides` in place of its own keys."""
    idle = upgrade_recipe(kind, overrides)[1]
    _warn_of(idle, "--set")
    typed = {key: value for key, value in overrides.items() if not isinstance(value, str) and key not in idle}
    texts = {key: value for key, value in overrides.items() if isinstance(value, str) and key not in idle}
    try:
        later = kind.validated(typed, "--set") | kind.validated(texts, "--set", strict=False)
    except SpanscoreError as error:
        raise UsageError(str(error)) from error
    return kind.from_dict(_merged(kind.validated(values, where), later), where)


def _current(kind: type[Settings], values: Table, where: str) -> Table:
    keys, idle = upgrade_recipe(kind, values)
    _warn_of(idle, where)
    return keys


def _warn_of(idle: Sequence[str], where: str) -> None:
    # The method has already chosen the recipe's class.
    if keys := [key for key in idle if key != "method"]:
        log.warning("%s: these keys have no effect on this kind of model: %.200s.", where, ", ".join(keys))


def recipe_files(source: StrPath, folders: Sequence[Path], retired: Sequence[Path] = ()) -> list[tuple[Path, Table]]:
    """The file of a recipe with its keys, and then each file that it extends.

    Args:
        source: The name of a built-in recipe, or a TOML file.
        folders: Where the built-in recipes lie.
        retired: Where further ones lie, which only `extends` may name.
    """
    files: list[tuple[Path, Table]] = []
    path: Path | None = _locate(str(source), Path(), folders)
    while path:
        if any(path.samefile(earlier) for earlier, _ in files):
            raise SpanscoreError(f"{path}: 'extends' leads back to this file.")
        keys = read_toml(path)
        extended = keys.pop("extends", None)
        files.append((path, _with_losses_beside(keys, path.parent)))
        path = None if extended is None else _locate(str(extended), path.parent, folders, retired)
    return files


def read_toml(path: Path) -> Table:
    with open_source(path) as entries:
        text = "".join(decode(entry.read(limits.MB), entry.where) for entry in entries)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise SpanscoreError(f"{path}: not valid TOML: {error}.") from error


def _locate(source: str, beside: Path, folders: Sequence[Path], retired: Sequence[Path] = ()) -> Path:
    def names_in(some: Sequence[Path]) -> dict[str, Path]:
        return {path.stem: path for folder in reversed(some) for path in folder.glob("*.toml")}

    if path := names_in([*folders, *retired]).get(source):
        return path
    if (beside / source).is_file():
        return beside / source
    advice = suggestion(source, names_in(folders))
    raise UsageError(f"'{source}' is neither a recipe file nor a built-in recipe. {advice}")


def _with_losses_beside(value: Any, folder: Path) -> Any:
    """A file names its `loss`, in any of its tables, from its own `folder`."""
    if isinstance(value, list):
        return [_with_losses_beside(item, folder) for item in value]
    if not isinstance(value, dict):
        return value
    table = {key: _with_losses_beside(item, folder) for key, item in value.items()}
    if isinstance(loss := table.get("loss"), str) and loss:
        table["loss"] = str(folder / loss)
    return table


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
