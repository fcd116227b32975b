"""A training is a list of stages, each of which needs those before it and adds one thing to the model folder."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from spanscore.settings import S
from spanscore.training.code import TrainingCode
from spanscore.training.jobs import RunOptions
from spanscore.training.workspace import Workspace

D = TypeVar("D")


@dataclass
class Training(Generic[S, D]):
    """The training of one model folder, as all of its stages see it.

    Attributes:
        recipe: The whole recipe.
        data: The task's data set.
        hashes: Those of the data, of any parent and teacher, and of what the stages read, by their names in messages.
    """

    workspace: Workspace
    recipe: S
    data: D
    options: RunOptions
    hashes: dict[str, str]
    code: TrainingCode


class Stage(ABC):
    """A step after the members, such as fitting a stacker. Building it checks what can fail before any training."""

    # What it writes. Until it has, the manifest lists this name as pending, and the model does not predict.
    name: ClassVar[str]
    # Whether `--member NAME` runs its `prepare` beside the members' training.
    starts_early: ClassVar[bool] = False

    def inputs(self) -> Mapping[str, str]:
        """The hashes of what it reads, besides the data and the earlier stages' work."""
        return {}

    def is_due(self, workspace: Workspace) -> bool:
        """Whether all that it needs is finished, and it is not."""
        manifest = workspace.manifest()
        return manifest is not None and not manifest.pending and manifest.pending_steps[:1] == [self.name]

    def prepare(self) -> None:
        """For a stage that `starts_early`: do the part that needs no member, and keep it for `run`."""
        raise NotImplementedError

    @abstractmethod
    def run(self) -> None:
        """Do the work, and record it in the manifest, which completes the stage."""
