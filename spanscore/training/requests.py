"""From the arguments of a task's `train` to its recipe, its run's options and the models that it learns from."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from spanscore.errors import Paused, UsageError
from spanscore.inference.ensemble import Ensemble
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.recipe import Recipe

log = logging.getLogger(__name__)
E = TypeVar("E", bound=Ensemble[Any])


def opened(kind: type[E], model: StrPath | None, device: str) -> E | None:
    return None if model is None else kind(model, Runtime(device))


def require_teacher(recipe: Recipe, teacher: object, unlabelled: object) -> None:
    if teacher is None and unlabelled is not None:
        raise UsageError("--unlabelled needs a --teacher to label it.")
    if teacher is None and any(part.recipe.teacher_copies for part in recipe.parts()):
        raise UsageError("This recipe distils a model. Give it with --teacher, or use --set teacher_copies=0.")


def warn_of_leaks(model: Ensemble[Any] | None, recipe: Recipe, data: Mapping[str, str], split: Sequence[str]) -> None:
    """A parent or teacher that trained on the same data must have held out the same part of it."""
    if model and any(model.manifest.data.get(key) == value for key, value in data.items() if key.endswith("train")):
        theirs = model.recipe_type.from_dict(model.manifest.recipe or model.manifest.members[0].recipe, "")
        if any(getattr(theirs, key) != getattr(recipe, key) for key in split):
            log.warning("%s has trained on what this run holds out, so the held-out scores are too kind.", model.folder)


def until_paused(train: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    try:
        return train()
    except Paused as pause:
        return {"paused": str(pause)}
