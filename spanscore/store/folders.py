"""Opening a model folder of any released format."""

from functools import cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from spanscore.errors import SpanscoreError
from spanscore.io.files import read_json
from spanscore.store import format1
from spanscore.store.manifest import FORMAT_VERSION, MANIFEST, Manifest

_WORDING = {"string_pattern_mismatch": "not a plain path inside the folder", "greater_than": "needs a positive weight"}


@cache
def _validator() -> TypeAdapter[Manifest]:
    return TypeAdapter(Manifest)


def seed_folders(folder: Path) -> list[Path]:
    """The subfolders `seed-N` of `folder`, as `train --seeds` writes them, in the order of N."""
    found = [path for path in folder.glob("seed-*") if path.is_dir() and path.name[5:].isdecimal()]
    return sorted(found, key=lambda path: int(path.name[5:]))


def read_manifest(folder: Path, task: str) -> Manifest:
    """The manifest of a model of `task`, finished or not, in today's format."""
    path = folder / MANIFEST
    if not path.is_file():
        if seeds := seed_folders(folder):
            raise SpanscoreError(f"{folder}: holds a model for each seed. Give one, such as {seeds[0]}, or blend them.")
        cause = (
            f"it has no {MANIFEST}"
            if folder.is_dir()
            else "it is a file"
            if folder.exists()
            else "there is no such folder"
        )
        raise SpanscoreError(f"{folder}: not a model folder: {cause}. Give a folder that `{task} train` wrote.")
    values = read_json(path)
    if not isinstance(values, dict) or not isinstance(version := values.pop("format_version", None), int):
        raise SpanscoreError(f"{path}: damaged (it has no format_version). Copy the model again.")
    if version > FORMAT_VERSION:
        raise SpanscoreError(
            f"{path}: format {version} is newer than this spanscore's, {FORMAT_VERSION}. Upgrade spanscore."
        )
    try:
        manifest = _validator().validate_python(format1.upgrade_manifest(values, folder) if version == 1 else values)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = f"{'.'.join(map(str, fault['loc']))}: {_WORDING.get(fault['type'], fault['msg'])}"
        raise SpanscoreError(f"{path}: damaged ({cause}). Copy the model again.") from error
    except (LookupError, TypeError, AttributeError) as error:
        raise SpanscoreError(f"{path}: damaged ({type(error).__name__}: {error}). Copy the model again.") from error
    if manifest.task != task:
        raise SpanscoreError(f"{folder}: this is a model for {manifest.task}, not for {task}.")
    return manifest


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
