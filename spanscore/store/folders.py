"""Opening a model folder of any released format."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from spanscore.errors import SpanscoreError
from spanscore.io.files import StrPath, read_json
from spanscore.plan import Plan
from spanscore.settings import Settings, Table
from spanscore.store import format1, format2
from spanscore.store.manifest import FORMAT_VERSION, MANIFEST, Manifest

_WORDING = {"string_pattern_mismatch": "not a plain path inside the folder", "greater_than": "needs a positive weight"}


@cache
def _validator() -> TypeAdapter[Manifest]:
    return TypeAdapter(Manifest)


def seed_folders(folder: Path) -> list[Path]:
    """The subfolders `seed-N` of `folder`, as `train --seeds` writes them, in the order of N."""
    found = [path for path in folder.glob("seed-*") if path.is_dir() and path.name[5:].isdecimal()]
    return sorted(found, key=lambda path: int(path.name[5:]))


def seeds_of(model: StrPath) -> dict[str, StrPath]:
    """The models that `model` stands for, by the subfolder for their outputs: `seed-N`, or "" for a single model."""
    return {folder.name: folder for folder in seed_folders(Path(model))} or {"": model}


def read_manifest(folder: Path, task: str, plan: Plan | None = None) -> Manifest:
    """The manifest of a model of `task`, finished or not, in today's format.

    With the `plan` of a run, every part that is the same training as a planned one has that one's key.
    """
    path = folder / MANIFEST
    if not path.is_file():
        if seeds := seed_folders(folder):
            raise SpanscoreError(
                f"{folder}: holds a model for each seed. Give one, such as {seeds[0]}, or their blend."
            )
        cause = (
            f"it has no {MANIFEST}"
            if folder.is_dir()
            else "it is a file"
            if folder.exists()
            else "there is no such folder"
        )
        raise SpanscoreError(
            f"{folder}: not a model folder: {cause}. "
            f"Give a folder that `{task} train` wrote, a transformers classifier or a system.py."
        )
    values = read_json(path)
    if not isinstance(values, dict) or not isinstance(version := values.pop("format_version", None), int):
        raise SpanscoreError(f"{path}: damaged (it has no format_version). Copy the model again.")
    if version > FORMAT_VERSION:
        raise SpanscoreError(
            f"{path}: format {version} is newer than this spanscore's, {FORMAT_VERSION}. Upgrade spanscore."
        )
    try:
        if version < 2:
            values = format1.upgrade_manifest(values, folder)
        if version < 3:
            values = format2.upgrade_manifest(values)
        manifest = _validator().validate_python(values)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = f"{'.'.join(map(str, fault['loc']))}: {_WORDING.get(fault['type'], fault['msg'])}"
        raise SpanscoreError(f"{path}: damaged ({cause}). Copy the model again.") from error
    except (LookupError, TypeError, AttributeError) as error:
        raise SpanscoreError(f"{path}: damaged ({type(error).__name__}: {error}). Copy the model again.") from error
    if manifest.task != task:
        raise SpanscoreError(f"{folder}: this is a model for {manifest.task}, not for {task}.")
    if plan:
        format1.assign_keys(manifest, plan)
    return manifest


def upgrade_unfinished_work(folder: Path, manifest: Manifest, keys: Mapping[str, str]) -> None:
    """Bring the checkpoints of a run that is about to go on, and whose members have `keys`, into today's format."""
    format1.assign_checkpoint_keys(folder, manifest, keys)


def upgrade_recipe(kind: type[Settings], values: Mapping[str, Any]) -> tuple[Table, list[str]]:
    """The keys of a recipe of any release, as `kind` has them today, and those that it no longer has."""
    current = format1.upgrade_recipe(values)
    foreign = format2.foreign_keys(kind.task, kind.model_fields)
    return {key: current[key] for key in current if key not in foreign}, [key for key in current if key in foreign]


def built_in_recipes(kind: type[Settings]) -> list[list[Path]]:
    """For today and then for each earlier format, the folders in which to look for a built-in recipe, in order.

    A format's folder holds only the recipes that the next one changed or dropped.
    """
    earlier = [kind.built_in / f"format-{version}" for version in range(1, FORMAT_VERSION)]
    return [[*earlier[start:], kind.built_in] for start in reversed(range(FORMAT_VERSION))]


def open_model(folder: Path, task: str) -> Manifest:
    """The manifest of a finished model of `task`. Anything that predicts, or hands a model on, opens it here."""
    manifest = read_manifest(folder, task)
    if not manifest.finished:
        raise SpanscoreError(f"{folder}: {what_is_missing(manifest)} Run its `{task} train` command, without --member.")
    return manifest


def what_is_missing(manifest: Manifest) -> str:
    """A sentence that says what an unfinished model lacks."""
    missing = list(manifest.pending) or manifest.pending_steps or ["members"]
    return f"training has not finished; it lacks {', '.join(missing)}."
