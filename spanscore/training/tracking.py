"""Sending a run's metrics to TensorBoard or Weights & Biases. Nothing is sent unless the user asks."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from spanscore.errors import SpanscoreError, UsageError, first_line, suggestion
from spanscore.io.files import write_text

TRACKERS = ("tensorboard", "wandb")


def require_tracker(name: str | None) -> None:
    """Refuse a tracker that is unknown or not installed, before any training."""
    if name is None:
        return
    if name not in TRACKERS:
        raise UsageError(f"'{name}' is not a tracker. {suggestion(name, TRACKERS)}")
    if not find_spec(name):
        raise UsageError(f"--track {name} needs that package. Run `pip install 'spanscore[{name}]'`.")


def _run_id(work: Path) -> str:
    """W&B's name for one training. It lasts as long as the checkpoint, so only a resumed run joins an earlier one."""
    path = work / "wandb-id"
    if not path.exists():
        write_text(path, uuid.uuid4().hex)
    return path.read_text(encoding="utf-8")


@contextmanager
def tracker_for(name: str | None, work: Path, settings: Mapping[str, Any]) -> Iterator[Any]:
    """Yield one of accelerate's trackers for a member's training, or None if `name` is None.

    Args:
        name: One of `TRACKERS`.
        work: The member's folder in `.work/`. The tracker's files go beside the model, into `MODEL-logs`.
        settings: The member's recipe.
    """
    if name is None:
        yield None
        return
    from accelerate.tracking import TensorBoardTracker, WandBTracker

    model = work.resolve().parent.parent
    member = work.name
    logs = model.with_name(f"{model.name}-logs")
    logs.mkdir(parents=True, exist_ok=True)
    if name == "tensorboard":
        tracker = TensorBoardTracker(member, logs)
    else:
        tracker = WandBTracker("spanscore", name=member, group=model.name, id=_run_id(work), resume="allow", dir=logs)
    try:
        tracker.start()
    except Exception as error:  # W&B has many errors of its own, for a missing login or network
        raise SpanscoreError(f"--track {name} could not start: {first_line(error)}") from error
    try:
        tracker.store_init_configuration({k: v for k, v in settings.items() if not isinstance(v, dict)})
        yield tracker
    finally:
        tracker.finish()
