"""The models that a task ships, by name."""

import os
from contextlib import suppress
from pathlib import Path

from spanscore.errors import SpanscoreError, suggestion
from spanscore.io.files import StrPath
from spanscore.store.folders import read_manifest
from spanscore.store.manifest import MANIFEST, Manifest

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


def shipped_twin(manifest: Manifest, shipped: Path) -> str | None:
    """The name of the shipped model with the same weights, which a bundle or a copy of it has."""
    digest = manifest.weights_hash()
    return next((n for n in names(shipped) if read_manifest(shipped / n, manifest.task).weights_hash() == digest), None)


def find(digest: str, task: str, folders: list[Path], besides: Path) -> Path | None:
    """The model whose `weights_hash` is `digest`, in or directly under one of `folders`, other than `besides`."""
    for folder in folders:
        for path in [folder / MANIFEST, *sorted(folder.glob(f"*/{MANIFEST}"))]:
            with suppress(SpanscoreError, OSError):
                if not path.parent.samefile(besides) and read_manifest(path.parent, task).weights_hash() == digest:
                    return path.parent
    return None
