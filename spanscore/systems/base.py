"""The interface of a user's own system, and the form in which a task hands it its input."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spanscore.inference.runtime import Runtime

Floats = NDArray[np.float64]


class Case(NamedTuple):
    """A document or a row, in the forms that the different kinds of system read.

    Attributes:
        name: What messages call it.
        given: Its entry in the list that a script's `score` gets.
        arguments: The further arguments of that call. Cases with equal ones share a call.
        pairs: For each score that it needs, the texts that a classifier's template may name, the pair first.
        group: Cases of one group inform each other, so they go to the same process.
    """

    name: str
    given: Any
    arguments: tuple[Any, ...]
    pairs: Sequence[Mapping[str, str]]
    group: str = ""


class System(ABC):
    """A system that we did not train.

    Args:
        folder: Where its files lie.
        options: As its `SystemRecord` holds them.
        runtime: Where and how it runs.
    """

    kind: ClassVar[Literal["script", "classifier"]]

    def __init__(self, folder: Path, options: Mapping[str, Any], runtime: Runtime) -> None:
        self.folder = folder
        self.options = dict(options)
        self.runtime = runtime

    @abstractmethod
    def identity(self) -> str:
        """A hash of the files that it reads."""

    @abstractmethod
    def write(self, target: Path) -> None:
        """Write a copy that needs no network into the new folder `target`."""

    @abstractmethod
    def load(self) -> None:
        """Read and check it now, and keep it."""

    @abstractmethod
    def threshold(self) -> float:
        """The score above which it means a change, in a task that has to decide."""

    @abstractmethod
    def score(self, cases: Sequence[Case]) -> Floats:
        """A score from 0 to 1 for each pair of each case. With `runtime.keep_going`, a failed case's are NaN."""
