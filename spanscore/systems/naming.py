"""From what a user gives to `-m` to the folder or the system that it stands for."""

import re
from pathlib import Path
from typing import NamedTuple

from spanscore.errors import SpanscoreError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.store.catalogue import model_folder
from spanscore.store.manifest import MANIFEST
from spanscore.store.recipe_files import read_toml
from spanscore.systems.base import System
from spanscore.systems.classifier import ADAPTER_CONFIG, Classifier, checked_options
from spanscore.systems.script import SCRIPT, Script

_HUB_NAME = re.compile(r"(\w[\w.-]*)/\w[\w.-]*")
_FILE_SUFFIXES = (".py", ".toml", ".csv", ".tsv", ".gz", ".parquet", ".zip", ".json")


class Located(NamedTuple):
    """A model's folder and, unless that is one of ours, the user's own system that lies there."""

    folder: Path
    system: System | None = None


def _is_hub_name(name: StrPath) -> bool:
    """A mistyped path is not sent to the hub: its first folder exists, or it ends as a file does."""
    match = _HUB_NAME.fullmatch(name) if isinstance(name, str) else None
    return match is not None and not Path(match[1]).exists() and not match[0].lower().endswith(_FILE_SUFFIXES)


def folder_of(model: StrPath, shipped: Path) -> Path:
    """The path that `model` names: a shipped model, a file or folder, or a model on the hub, which is downloaded."""
    if _is_hub_name(model):
        from spanscore.store.hub import fetch_model

        return fetch_model(str(model))
    return model_folder(model, shipped)


def names_a_model(name: StrPath) -> bool:
    """Whether the existing path `name` is a model or a system, as opposed to its predictions."""
    path = Path(name)
    markers = (MANIFEST, SCRIPT, ADAPTER_CONFIG, "config.json")
    return path.suffix in (".py", ".toml") or any((path / marker).is_file() for marker in markers)


def locate(model: StrPath, shipped: Path, runtime: Runtime) -> Located:
    """Naming a script, or its own folder, is consent to run it."""
    path = folder_of(model, shipped)
    if path.suffix in (".py", ".toml") and not path.exists():
        raise SpanscoreError(f"{path}: no such file.")
    if path.suffix == ".py" and path.is_file():
        return Located(path, Script(path.parent, {"file": path.name}, runtime))
    if path.suffix == ".toml" and path.is_file():
        return Located(path, _described_classifier(path, runtime))
    if (path / MANIFEST).is_file():
        return Located(path)
    # A repository on the hub is never run for its name alone, even if its script has been downloaded.
    if (path / SCRIPT).is_file() and not _is_hub_name(model):
        return Located(path, Script(path, {"file": SCRIPT}, runtime))
    if (path.parent / MANIFEST).is_file() and (path / "head.safetensors").is_file():
        raise SpanscoreError(f"{path}: is one member of a model. Give the whole model, {path.parent}.")
    if (path / ADAPTER_CONFIG).is_file() or (path / "config.json").is_file():
        return Located(path, Classifier(path, {}, runtime))
    return Located(path)


def _described_classifier(path: Path, runtime: Runtime) -> Classifier:
    keys = read_toml(path)
    name, revision = keys.pop("classifier", None), keys.pop("revision", None)
    if not isinstance(name, str):
        raise SpanscoreError(
            f'{path}: has no line classifier = "FOLDER OR HUB NAME". A recipe is for `train --recipe`.'
        )
    options = checked_options(keys, str(path))
    folder = path.parent / Path(name).expanduser()
    if not folder.is_dir():
        from spanscore.store.hub import fetch_model

        folder = fetch_model(name, revision and str(revision))
    return Classifier(folder, options, runtime)
