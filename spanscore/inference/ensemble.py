"""Prediction with a model folder: the weighted mean of its members, loaded one at a time."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from spanscore.errors import SpanscoreError, UsageError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.recipe import Recipe
from spanscore.store.manifest import MANIFEST, Manifest, Member

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel

R = TypeVar("R", bound=Recipe)


def model_folder(model: StrPath, shipped: Path, task: str) -> Path:
    """`default` names the model inside the package; write `./default` for a folder of that name."""
    if model != "default":
        return Path(model)
    if not shipped.is_dir():
        raise UsageError(f"This release ships no {task} model. Train one with `{task} train` and give it with -m.")
    return shipped


def open_model(folder: Path, task: str) -> Manifest:
    """The manifest of a folder that has something to predict with."""
    manifest = Manifest.read(folder, task)
    if not manifest.members:
        raise SpanscoreError(f"{folder}: training has not finished. Run the same `{task} train` command to resume.")
    return manifest


def predict_items(
    folder: Path,
    manifest: Manifest,
    recipe_type: type[R],
    routes: Sequence[str | None],
    score: Callable[[Member, R, "SpanModel", Sequence[int]], NDArray[np.float64]],
    runtime: Runtime,
) -> NDArray[np.float64]:
    """Score one input for each of `routes`. A member with no route serves them all.

    `score` is given a member and the numbers of the inputs that it serves.
    """
    from spanscore.store.members import load_member

    totals, weights = np.zeros(len(routes)), np.zeros(len(routes))
    for member in manifest.members:
        served = [number for number, route in enumerate(routes) if member.route in (None, route)]
        if not served:
            continue
        recipe = recipe_type.from_dict(member.recipe, str(folder / MANIFEST))
        if not (model := runtime.loaded.get(member.name)):
            model = load_member(folder, manifest, member, recipe, runtime.device)
            runtime.prepare(model, str(folder / member.name))
            if runtime.keep_loaded:
                runtime.loaded[member.name] = model
        totals[served] += member.weight * score(member, recipe, model, served)
        weights[served] += member.weight
        del model
    if not weights.all():
        raise SpanscoreError(f"{folder}: no member serves '{routes[int(weights.argmin())]}'.")
    return totals / weights
