"""What a task supplies, so that `train`, `audit`, `blend`, `models` and `export` can each be written once.

The abstract methods are all that a new task needs. The others have defaults that suit a plain one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from spanscore.errors import UsageError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.store.audit import Check, compare
from spanscore.store.manifest import Manifest, Member
from spanscore.store.seen import Unit
from spanscore.systems.base import Floats
from spanscore.systems.opened import OpenModel
from spanscore.training.jobs import Job
from spanscore.training.stages import Stage, Training
from spanscore.training.teacher import Teacher


class Data(Protocol):
    """A task's training data, divided as its recipe says."""

    @property
    def hashes(self) -> Mapping[str, str]:
        """What a manifest records of it."""


M = TypeVar("M", bound=OpenModel[Any])
D = TypeVar("D", bound=Data)
Mask = NDArray[np.bool_]


@dataclass
class Audited(Generic[M, D]):
    """What an audit has to go by.

    Attributes:
        ancestors: The folders of the model's `parent` and `teacher`, or None where one was not found.
        data: Its training data, if the user gave that and it has the recorded hashes.
        jobs: By name, the members that can be scored again on that data.
    """

    model: M
    ancestors: dict[str, Path | None]
    data: D | None = None
    jobs: Mapping[str, Job[Any]] = field(default_factory=dict)


class Items(NamedTuple):
    """The things that get a score each, such as boundaries or rows, as a blend sees them.

    Attributes:
        where: What messages call their source.
        source: They themselves, in any form that suits the task.
        truth: Each one's label.
        owners: For each, the place of its document or anchor in `units`.
        levels: Each one's level, if the task has thresholds by level.
    """

    where: str
    source: Any
    truth: Floats
    owners: NDArray[np.intp]
    units: Sequence[Unit]
    levels: NDArray[np.str_] | None = None


class Column(NamedTuple):
    """A score for each item, NaN where there is none, and its threshold, which is 0 if answers are scores."""

    scores: Floats
    thresholds: Floats


class OutOfFold(NamedTuple):
    """The held-out predictions that some models have stored, of the items that all of them have.

    Attributes:
        record: Further entries for the blend's scores.
        data: The hashes of the data, for the blend's manifest.
        write: Writes the blend's own such predictions into its folder.
    """

    items: Items
    columns: Sequence[Column]
    record: Mapping[str, Any]
    data: Mapping[str, str]
    write: Callable[[Path, Floats], None]


class Task(ABC, Generic[M, D]):
    """An instance holds the flags that only this task has, such as a level or a fold."""

    # Its model class, which names its recipe class and its shipped models.
    model_type: type[M]
    # The key of a score in results, and what its items and its held-out units are called, in the plural.
    measure: ClassVar[str]
    items: ClassVar[str]
    units: ClassVar[str]
    # The share of units that the task's own splits have in common. An audit counts up to so many, and fails on more.
    repeated_share: ClassVar[float] = 0.0
    # Its source files that trained weights depend on.
    training_code: ClassVar[Sequence[str]] = ()
    # The table of held-out predictions in a trained model's folder, and the template of an export's `example.py`.
    held_out_table: ClassVar[str | None] = None
    example: ClassVar[Path | None] = None

    def open(self, model: StrPath, runtime: Runtime | None = None, manifest: Manifest | None = None) -> M:
        return self.model_type(model, runtime, manifest=manifest)

    # Training

    @abstractmethod
    def read(self, source: Any, recipe: Any, parent: M | None, begun: Manifest | None) -> D:
        """The data to train `recipe` on. `begun` is the manifest of the run that is resumed, if one is."""

    @abstractmethod
    def jobs(self, data: D, recipe: Any, teacher: Teacher[M] | None) -> Sequence[Job[Any]]:
        """A job for each member that `recipe` trains, each after the one that it starts from."""

    def stages(self, training: Training[Any, D]) -> Sequence[Stage]:
        """What follows the members, in order."""
        return []

    def for_little_data(self, parent: M, source: Any) -> Mapping[str, object]:
        """Keys that fit the recipe of `parent` to fine-tuning on `source`."""
        return {}

    def read_unlabelled(self, source: Any) -> Sequence[Any]:
        """Inputs with no labels, for a teacher to label or for an audit to look for."""
        raise UsageError("This task reads no data without labels.")

    def units_in(self, unlabelled: Sequence[Any]) -> Sequence[Unit]:
        """The units of what `read_unlabelled` gave."""
        return []

    def summarise(self, training: Training[Any, D], manifest: Manifest) -> None:
        """Set the scores of a `manifest` that has some or all of its parts, and add any files of held-out scores."""
        manifest.scores = {part.name: part.scores for part in manifest.trained_parts}

    def warn_of_weak_scores(self, manifest: Manifest) -> None:
        """Say so if a trained model has learnt nothing."""

    def main_scores(self, scores: Mapping[str, Any]) -> dict[str, float | None]:
        """Of what `train` or `blend` returns, the scores that stand for the whole model, by name."""
        if "weights" in scores:
            return {"blend": scores[self.measure]} if self.measure in scores else {}
        return {name: part[self.measure] for name, part in scores.items() if name != "before"}

    # Auditing

    def read_recorded(self, source: Any, model: M) -> D | None:
        """The data, divided as it was for `model`, or None if the model records none."""
        return self.read(source, model.recipe, None, model.manifest) if model.manifest.recipe else None

    def data_name(self, key: str) -> str | None:
        """What an audit calls the hash `key` of a data set, or None if it is not checked by itself."""
        return f"data: {key}"

    def recorded_jobs(self, data: D, model: M) -> Sequence[Job[Any]]:
        """The jobs of those of the members of `model` that `data` can score again."""
        return self.jobs(data, model.recipe, None)

    def member_checks(self, audited: Audited[M, D], member: Member, score: float | None) -> Iterable[Check]:
        """Further checks of a member whose `score` has been worked out again."""
        recorded = audited.model.manifest.scores[member.name][self.measure]
        yield compare(f"{member.name}: score in the summary", recorded, score)

    def model_checks(self, audited: Audited[M, D]) -> Iterable[Check]:
        """Checks of all that is not a member, which follow theirs."""
        return []

    def overlap_checks(self, data: D, other: Sequence[Any], where: str) -> Iterable[Check]:
        """Further counts of what the unlabelled `other`, from `where`, shares with the training data."""
        return []

    # Blending

    @abstractmethod
    def labelled_items(self, truth: Any) -> Items:
        """The items of a data set with labels."""

    @abstractmethod
    def model_column(self, model: M, items: Items, wanted: Mask) -> Column:
        """What `model` predicts for `items`. Only those that are `wanted` need a score."""

    @abstractmethod
    def score(self, items: Items, chosen: Mask, margins: Floats) -> float | None:
        """The measure on the `chosen` items, given their scores less their thresholds."""

    def fit_threshold(self, truth: Floats, scores: Floats, near: float) -> float | None:
        """The best threshold for `scores`, and of equal ones that nearest to `near`. None if answers are scores."""
        return None

    def out_of_fold(self, models: Sequence[M]) -> OutOfFold | None:
        """What the weights are fitted on if no truth is given."""
        return None

    def blend_data(self, models: Sequence[M]) -> Mapping[str, str]:
        """Refuse `models` that cannot be blended, and return the hashes that their blend's manifest keeps."""
        return {}

    def is_predictions(self, name: StrPath) -> bool:
        """Whether `name` is a file or folder of predictions. A task that has those also has the next three methods."""
        return False

    def file_column(self, path: StrPath, items: Items) -> Column:
        """What a file predicts for `items`."""
        raise NotImplementedError

    def blend_target(self, output: Path, inputs: Sequence[Any], *, force: bool) -> Path:
        """Where blended predictions go, once it is sure that they can, and that they replace none of the `inputs`."""
        raise NotImplementedError

    def write_blend(
        self, source: Any, files: Sequence[StrPath], predict: Callable[[Items], Column], target: Path
    ) -> None:
        """Write what `predict` gives for the items of `source` or, if that is None, for those that `files` cover."""
        raise NotImplementedError

    # Exporting

    def export_settings(self, model: M, member: Member) -> Mapping[str, Any]:
        """What the `example` must know of a member, besides its recipe and its special tokens."""
        return {}
