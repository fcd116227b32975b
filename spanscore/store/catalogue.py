"""The models that a task ships, by name."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from spanscore.errors import SpanscoreError, suggestion
from spanscore.io.files import StrPath, read_json
from spanscore.store.folders import read_manifest
from spanscore.store.manifest import MANIFEST

# Beside the models: their measured scores and speeds.
INDEX = "index.json"
# The environment variable in which a container names its folder of shipped models that carry their encoders.
BUNDLES = "SPANSCORE_BUNDLES"


def names(shipped: Path) -> list[str]:
    """The names of the models in a task's folder of `shipped` models."""
    return sorted(path.parent.name for path in shipped.glob(f"*/{MANIFEST}"))


def model_folder(model: StrPath, shipped: Path) -> Path:
    """A shipped model by its name, or a folder. `default` is always ours; write `./default` for your own."""
    if isinstance(model, str) and model.isidentifier() and (model == "default" or not Path(model, MANIFEST).exists()):
        if model in names(shipped):
            bundle = Path(os.environ.get(BUNDLES) or shipped, model)
            return bundle if bundle.is_dir() else shipped / model
        if not Path(model).exists():
            raise SpanscoreError(f"{model}: no such folder or shipped model. {suggestion(model, names(shipped))}")
    return Path(model)


def listing(shipped: Path, task: str) -> list[dict[str, Any]]:
    """A row for each shipped model, with its size, encoders, scores and speed."""
    index, rows = read_json(shipped / INDEX), []
    for name in names(shipped):
        manifest = read_manifest(shipped / name, task)
        size = sum((shipped / name / path).stat().st_size for path in manifest.files)
        encoders = sorted({part.base.name for part in manifest.parts if part.base})
        rows.append({"name": name, "megabytes": round(size / 1e6, 1), "encoders": encoders, **index.get(name, {})})
    return rows


def find(fingerprint: str, task: str, folders: list[Path], besides: Path) -> Path | None:
    """The model with that fingerprint, in or directly under one of `folders`, other than the model `besides`."""
    for folder in folders:
        for path in [folder / MANIFEST, *sorted(folder.glob(f"*/{MANIFEST}"))]:
            with suppress(SpanscoreError, OSError):
                if not path.parent.samefile(besides) and read_manifest(path.parent, task).fingerprint() == fingerprint:
                    return path.parent
    return None
