"""`models`: the shipped models, or a table of trained ones with their scores and the settings in which they differ."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from spanscore.io.files import StrPath, read_json
from spanscore.store.catalogue import INDEX, names
from spanscore.store.folders import read_manifest, seed_folders
from spanscore.store.manifest import MANIFEST, Manifest, runs_in
from spanscore.systems.naming import folder_of
from spanscore.task import Task


def shipped_models(task: Task[Any, Any]) -> list[dict[str, Any]]:
    """A row for each shipped model, with its size, encoders, scores and speed."""
    shipped = task.model_type.shipped
    rows = []
    for name in names(shipped):
        manifest = read_manifest(shipped / name, task.model_type.recipe_type.task)
        size = sum((shipped / name / path).stat().st_size for path in manifest.files)
        encoders = sorted({part.base.name for part in manifest.parts if part.base})
        measured = read_json(shipped / INDEX).get(name, {})
        rows.append({"name": name, "megabytes": round(size / 1e6, 1), "encoders": encoders, **measured})
    return rows


def compare_runs(models: Sequence[tuple[Task[Any, Any], StrPath]]) -> list[dict[str, Any]]:
    """A row for each model: its `name`, whether it is `finished`, its `scores`, training `minutes` and `differences`.

    Each of `models` is a model folder, a shipped model's name or the output of `train --seeds`, with its task.
    """
    rows, settings = [], []
    for task, model in models:
        top = folder_of(model, task.model_type.shipped)
        for name, folder in {str(seed): seed for seed in seed_folders(top)}.items() or [(str(model), top)]:
            manifest = read_manifest(folder, task.model_type.recipe_type.task)
            minutes = sum(part.training["seconds"] for part in manifest.trained_parts) / 60
            scores = task.main_scores(manifest.scores)
            rows.append({"name": name, "finished": manifest.finished, "scores": scores, "minutes": round(minutes, 1)})
            settings.append(_settings(task, folder, manifest))
    trained = [keys for keys in settings if keys]
    differing = [key for key in dict.fromkeys(key for keys in trained for key in keys) if _differs(key, trained)]
    pairs = zip(rows, settings, strict=True)
    return [row | {"differences": {key: keys.get(key) for key in differing}} for row, keys in pairs]


def _settings(task: Task[Any, Any], folder: Path, manifest: Manifest) -> dict[str, Any]:
    """All that makes a trained model what it is, and that matters to it: its keys, its data and its code."""
    if not manifest.recipe:
        return {}
    recipe = task.model_type.recipe_type.from_dict(manifest.recipe, str(folder / MANIFEST))
    idle = recipe.idle_keys()
    keys = {key: value for key, value in recipe.stored().items() if key not in idle}
    # Encoders are named in the recipe.
    data = {key: digest[:8] for key, digest in manifest.data.items() if not key.endswith("encoder")}
    runs = [run for part in manifest.trained_parts for run in runs_in(part.training)]
    code = sorted({run.get("code") or str(run.get("commit"))[:7] for run in runs})
    losses = sorted({digest[:8] for path, digest in manifest.files.items() if path.endswith(".py")})
    records = {"data": data, "code": ", ".join(code), "loss's file": ", ".join(losses)}
    return dict(_flattened(keys | {key: value for key, value in records.items() if value}))


def _differs(key: str, settings: Sequence[Mapping[str, Any]]) -> bool:
    """A key that only adjusts something differs only among the models that have that."""
    is_in_a_table = "." in key
    values = [keys.get(key) for keys in settings if key in keys or is_in_a_table]
    return any(value != values[0] for value in values)


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
