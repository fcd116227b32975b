"""A table of trained models: their scores, their training time, and the settings in which they differ."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from spanscore.io.files import StrPath
from spanscore.recipe import Recipe
from spanscore.store.catalogue import model_folder
from spanscore.store.folders import read_manifest, seed_folders
from spanscore.store.manifest import MANIFEST


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def compare_runs(
    models: Sequence[StrPath],
    task: str,
    shipped: Path,
    kind: type[Recipe],
    main_scores: Callable[[Mapping[str, Any]], dict[str, float | None]],
) -> list[dict[str, Any]]:
    """A row for each model: its `name`, whether it is `finished`, its `scores`, training `minutes` and `differences`.

    Args:
        models: Model folders, shipped models' names, and the outputs of `train --seeds`.
        task: Their task.
        shipped: The folder of the task's shipped models.
        kind: The task's recipe class.
        main_scores: Picks the scores to show from those of a manifest.
    """
    rows, settings = [], []
    for model in models:
        folder = model_folder(model, shipped)
        for name, own in {str(seed): seed for seed in seed_folders(folder)}.items() or [(str(model), folder)]:
            manifest = read_manifest(own, task)
            minutes = sum(part.training["seconds"] for part in manifest.parts) / 60
            scores = main_scores(manifest.scores)
            rows.append({"name": name, "finished": manifest.finished, "scores": scores, "minutes": round(minutes, 1)})
            recipe = kind.from_dict(manifest.recipe, str(own / MANIFEST)).stored() if manifest.recipe else {}
            # Encoders are named in the recipe.
            data = {key: digest[:8] for key, digest in manifest.data.items() if not key.endswith("encoder")}
            settings.append(dict(_flattened(recipe | {"data": data})) if recipe else {})
    trained = [own for own in settings if own]
    keys = dict.fromkeys(key for own in trained for key in own)
    differing = [key for key in keys if any(own.get(key) != trained[0].get(key) for own in trained)]
    return [
        row | {"differences": {key: own.get(key) for key in differing}} for row, own in zip(rows, settings, strict=True)
    ]
