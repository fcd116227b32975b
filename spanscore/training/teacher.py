"""Knowledge distillation (Hinton et al., 2015): a teacher, and its scores, which the student's folder keeps."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from spanscore.errors import Paused
from spanscore.io.files import content_hash, read_json, write_json
from spanscore.store.manifest import WORK
from spanscore.store.seen import seen_by
from spanscore.systems.opened import OpenModel
from spanscore.training.jobs import RunOptions

log = logging.getLogger(__name__)
T = TypeVar("T")
M = TypeVar("M", bound=OpenModel[Any])

# Documents or anchors between two saves: some minutes on a CPU.
_PART = 100


class TeacherScores:
    """They can take longer than training. Each part has a file, so the processes in one folder share the work."""

    def __init__(self, output: Path, teacher: str, options: RunOptions) -> None:
        self.folder = output / WORK / f"teacher-{teacher[:16]}"
        self.options = options
        self._known: dict[str, list[float]] = {}
        self._read: set[Path] = set()
        self._has_scored = False

    def _missing(self, names: Iterable[str]) -> list[str]:
        for path in sorted(set(self.folder.glob("[0-9a-f]*.json")) - self._read):
            self._known = read_json(path) | self._known
            self._read.add(path)
        return [name for name in names if name not in self._known]

    def of(self, inputs: Sequence[T], score: Callable[[list[T]], list[list[float]]]) -> list[list[float]]:
        """The scores of each input, which must not depend on the other inputs. `score` is given the new ones."""
        names = [content_hash([one])[:24] for one in inputs]
        named = dict(zip(names, inputs, strict=True))
        rank, ranks = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
        mine = list(named)[rank::ranks]
        while missing := self._missing(mine) or self._missing(reversed(named)):
            done = f"{len(named) - len(self._missing(named)):,} of {len(named):,}"
            # One process that stopped alone would leave the others waiting.
            if self._has_scored and ranks == 1 and self.options.time_is_up():
                raise Paused(f"The teacher stopped at {done} of an epoch's inputs.")
            log.info("The teacher has scored %s of an epoch's inputs.", done)
            part = missing[:_PART]
            found = dict(zip(part, score([named[name] for name in part]), strict=True))
            write_json(self.folder / f"{content_hash(part)[:16]}.json", found)
            self._has_scored = True
        return [self._known[name] for name in names]


class Teacher(Generic[M]):
    """A model that gives soft labels. Only its members and systems do: a stacker has fitted the truth too closely.

    Args:
        model: The teacher.
        unlabelled: Further inputs for it to label, as the task reads them.
        output: The student's folder.
        options: The student's run, whose time limit it keeps.

    Attributes:
        hashes: What the student's manifest records of it.
        seen: What it has trained on, which its labels pass on to the student.
    """

    def __init__(self, model: M, unlabelled: Sequence[Any], output: Path, options: RunOptions) -> None:
        self.model = model
        model.is_teaching = True
        self.unlabelled = unlabelled
        manifest = model.identified()
        self.hashes = {"teacher": manifest.weights_hash()}
        if unlabelled:
            self.hashes["unlabelled"] = content_hash(unlabelled)
        self.seen = seen_by(model.folder, manifest, [*manifest.all_members, *manifest.systems])
        self.scores = TeacherScores(output, self.hashes["teacher"], options)
