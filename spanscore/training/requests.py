"""What both tasks' `train` do with their arguments before they read any data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from spanscore.errors import UsageError
from spanscore.systems.ensemble import Ensemble
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.recipe import Recipe
from spanscore.store.catalogue import model_folder

E = TypeVar("E", bound=Ensemble[Any])


def opened(kind: type[E], model: StrPath | None, device: str) -> E | None:
    """The finished `model`, as a task's model class `kind`, or None if none was given."""
    return None if model is None else kind(model, Runtime(device)).with_members("be a parent or a teacher")


def source_folders(
    shipped: Path, start_from: StrPath | None, reuse: Sequence[StrPath], init: StrPath | None
) -> dict[str, Any]:
    """The fields of `RunOptions` for `--from`, `--reuse` and `--init`, which may name `shipped` models."""
    return {
        "start_from": None if start_from is None else model_folder(start_from, shipped),
        "reuse": [model_folder(model, shipped) for model in reuse],
        "parent": None if init is None else model_folder(init, shipped),
    }


def require_teacher(recipe: Recipe, teacher: object, unlabelled: object) -> None:
    """Refuse a recipe, or unlabelled data, that needs a teacher when none was given."""
    if teacher is None and unlabelled is not None:
        raise UsageError("--unlabelled needs a --teacher to label it.")
    if teacher is None and any(own.teacher_copies for _, own in recipe.tables().values()):
        raise UsageError("This recipe distils a model. Give it with --teacher, or use --set teacher_copies=0.")
