"""What a task hands to the trainer, and how the run is to go. Imports no torch."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic

from spanscore.errors import UsageError, suggestion
from spanscore.io.files import StrPath
from spanscore.model.examples import Example
from spanscore.model.tokenizer import Tokenizer
from spanscore.recipe import Part, R
from spanscore.store.catalogue import model_folder

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel


@dataclass
class Job(ABC, Generic[R]):
    """One member: a `part` of the recipe, on the data of a `group`, such as a fold or a level.

    Its random draws derive from the group and its own seed, so it trains just as it would alone.
    """

    # The key of `finish` that holds the held-out score.
    measure: ClassVar[str]

    part: Part[R]
    group: str
    route: str | None
    # The earlier member that a specialist starts from.
    start: str | None = field(default=None, kw_only=True)

    @property
    def name(self) -> str:
        return self.part.member_name(self.group)

    @property
    def recipe(self) -> R:
        return self.part.recipe

    @abstractmethod
    def examples(self, tokenizer: Tokenizer, epoch: int) -> Sequence[Example]:
        """The labelled examples of an epoch, counted from 1. The same on every call."""

    @abstractmethod
    def validate(self, model: "SpanModel") -> float | None:
        """A held-out score, higher being better, or None if there is none."""

    @abstractmethod
    def finish(self, model: "SpanModel", kept_score: float | None, folder: Path) -> dict[str, Any]:
        """Write the task's own files into the member's `folder` and return its scores."""


@dataclass
class RunOptions:
    """`start_from` has fewer extra epochs, `reuse` has finished members, and `parent` has the first weights."""

    device: str = "auto"
    checkpoint_minutes: float = math.inf
    hours: float | None = None
    small_checkpoint: bool = False
    only: Sequence[str] = ()
    start_from: Path | None = None
    reuse: Sequence[Path] = ()
    parent: Path | None = None
    _started: float = field(default_factory=time.monotonic)

    def find_models(
        self, shipped: Path, start_from: StrPath | None, reuse: Sequence[StrPath], parent: StrPath | None
    ) -> None:
        self.start_from, self.parent = (None if m is None else model_folder(m, shipped) for m in (start_from, parent))
        self.reuse = [model_folder(model, shipped) for model in reuse]

    def time_is_up(self) -> bool:
        return self.hours is not None and time.monotonic() - self._started >= self.hours * 3600

    def require_known(self, names: Sequence[str]) -> None:
        if unknown := [name for name in self.only if name not in names]:
            raise UsageError(f"This recipe has no member '{unknown[0]}'. {suggestion(unknown[0], names)}")
