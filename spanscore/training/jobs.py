"""What a task hands to the trainer, and the options of a run. Imports no torch."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic

from spanscore.errors import UsageError, suggestion
from spanscore.model.examples import Example
from spanscore.model.tokenizer import Tokenizer
from spanscore.plan import MemberSpec
from spanscore.recipe import R
from spanscore.store.seen import Seen, Unit

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel


@dataclass
class Job(ABC, Generic[R]):
    """The data of one member, and how to score it. Each task has a subclass.

    Its random draws derive from its group and its own seed, so it trains just as it would alone.

    Attributes:
        spec: The member.
        seen: All that the member and its ancestors train on. The trainer sets it, and held-out scores leave it out.
    """

    # The key of `finish`'s result that holds the held-out score.
    measure: ClassVar[str]

    spec: MemberSpec[R]
    seen: Seen = field(default_factory=Seen, kw_only=True)

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def recipe(self) -> R:
        return self.spec.recipe

    @abstractmethod
    def data_hash(self) -> str:
        """A hash of all that the examples and the held-out score are made from, other than the recipe."""

    @abstractmethod
    def training_data(self) -> Seen:
        """The units that its examples come from, in any epoch, and those that its teacher has seen."""

    @abstractmethod
    def held_out_units(self) -> Sequence[Unit]:
        """The units that it holds out."""

    @abstractmethod
    def characters(self) -> int:
        """About how much text an epoch has, for the estimate of the time left."""

    @abstractmethod
    def examples(self, tokenizer: Tokenizer, epoch: int) -> Sequence[Example]:
        """The labelled examples of an epoch, counted from 1. The same on every call."""

    @abstractmethod
    def validate(self, model: "SpanModel") -> float | None:
        """The score on the held-out units that are not in `seen`, higher being better, or None if there is none."""

    def rescore(self, model: "SpanModel") -> float | None:
        """For an audit: the score that `finish` recorded, worked out again."""
        return self.validate(model)

    @abstractmethod
    def finish(self, model: "SpanModel", kept_score: float | None, folder: Path) -> dict[str, Any]:
        """Write the task's own files into the member's `folder`, and return the scores that the manifest records.

        `kept_score` is what `validate` gave for the weights that `model` now has.
        """


@dataclass
class RunOptions:
    """How a run goes. Of these, only `parent` changes what it trains.

    Attributes:
        device: As `--device`.
        checkpoint_minutes: The time between checkpoints.
        hours: The run pauses after this long.
        small_checkpoint: Whether the checkpoint at that pause is rounded to 16 bits.
        only: The names of the members to train now. Empty is all of them.
        start_from: A finished model of the same recipe with fewer `extra_epochs`, to continue.
        reuse: Models from which members with the same key are copied.
        parent: A finished model whose weights are fine-tuned.
        track: The experiment tracker that gets the metrics, if any.
    """

    device: str = "auto"
    checkpoint_minutes: float = math.inf
    hours: float | None = None
    small_checkpoint: bool = False
    only: Sequence[str] = ()
    start_from: Path | None = None
    reuse: Sequence[Path] = ()
    parent: Path | None = None
    track: str | None = None
    _started: float = field(default_factory=time.monotonic)

    def time_is_up(self) -> bool:
        return self.hours is not None and time.monotonic() - self._started >= self.hours * 3600

    def require_known(self, names: Sequence[str]) -> None:
        """Refuse an `only` that is not one of the recipe's `names`."""
        if unknown := [name for name in self.only if name not in names]:
            raise UsageError(f"This recipe has no member '{unknown[0]}'. {suggestion(unknown[0], names)}")
