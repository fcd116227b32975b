"""A user's `system.py`, whose function `score` may call anything."""

import logging
import os
import shutil
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spanscore.errors import SpanscoreError, bullets
from spanscore.io.files import content_hash, read_json, sha256
from spanscore.io.text import counted
from spanscore.io.user_code import UserCode
from spanscore.store.manifest import MANIFEST, is_ignored
from spanscore.systems.base import Case, Floats, System

log = logging.getLogger(__name__)

SCRIPT = "system.py"
# A folder with more is a project or a home, and not one system's.
_MOST_FILES = 2000


class Script(System):
    """Its options have the `file` in its folder."""

    kind = "script"

    @cached_property
    def _code(self) -> UserCode:
        return UserCode(self.folder / self.options["file"])

    @cached_property
    def _files(self) -> list[str]:
        """Its own files: all in its folder but hidden ones, environments, and the models that hold a copy of it."""
        found: list[str] = []
        for folder, subfolders, names in os.walk(self.folder, followlinks=True):
            inside = Path(folder).relative_to(self.folder)
            subfolders[:] = [name for name in subfolders if not is_ignored(name) and _travels(Path(folder, name))]
            found += [(inside / name).as_posix() for name in names if not is_ignored(name)]
            if len(found) > _MOST_FILES:
                raise SpanscoreError(
                    f"{self._code.path}: the files beside a script travel with it, and there are over "
                    f"{_MOST_FILES:,}. Move it, with the files that it needs, into a folder of its own."
                )
        return sorted(found)

    def identity(self) -> str:
        return content_hash((name, sha256(self.folder / name)) for name in self._files)

    def write(self, target: Path) -> None:
        log.info("%s travels with %s:%s", self._code.path, counted(len(self._files), "file"), bullets(self._files, 8))
        for name in self._files:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.folder / name, target / name)

    def load(self) -> None:
        self._code.function("score")

    def threshold(self) -> float:
        value = getattr(self._code.module, "threshold", 0.5)
        if not isinstance(value, int | float | np.floating) or not 0 <= value <= 1:
            raise SpanscoreError(f"{self._code.path}: threshold is {value!r:.40}, not a number from 0 to 1.")
        return float(value)

    def score(self, cases: Sequence[Case]) -> Floats:
        self.load()
        groups = {group: number for number, group in enumerate(dict.fromkeys(c.group or c.name for c in cases))}
        calls = defaultdict(list)
        for place, case in enumerate(cases):
            if groups[case.group or case.name] % self.runtime.processes == self.runtime.rank:
                calls[case.arguments].append(place)
        results: dict[int, Floats | str] = {}
        for places in calls.values():
            results |= zip(places, self._results([cases[place] for place in places]), strict=True)
        results = {place: result for share in self.runtime.gathered(results) for place, result in share.items()}

        faults = [result for result in results.values() if isinstance(result, str)]
        if faults and len(faults) == len(cases) > 1:
            raise SpanscoreError(f"{self._code.path}: fails on all of its input:{bullets(faults, 3)}")
        if faults:
            log.warning("NOT PREDICTED. %s failed on these, which get scores of 0:%s", self._code.path, bullets(faults))
        scores = [results[place] for place in range(len(cases))]
        pairs = zip(cases, scores, strict=True)
        return np.concatenate([np.full(len(case.pairs), np.nan) if isinstance(s, str) else s for case, s in pairs])

    def _results(self, cases: Sequence[Case]) -> list[Floats | str]:
        """Each case's scores, or what went wrong with it. A call that fails is halved until the case is found."""
        try:
            with self._code.running():
                # Copies, since the function may change its input.
                given = [list(case.given) if isinstance(case.given, list) else case.given for case in cases]
                returned = self._code.function("score")(given, *cases[0].arguments)
                answers = list(returned) if hasattr(returned, "__iter__") else None
        except (Exception, SystemExit) as error:
            fault = f"score raised {self._code.describe(error)}"
        else:
            if answers is not None and len(answers) == len(cases):
                return [self._checked(case, answer) for case, answer in zip(cases, answers, strict=True)]
            found = f"{returned!r:.40}" if answers is None else counted(len(answers), "answer")
            fault = f"score returned {found} for a list of one."
        if len(cases) == 1:
            return [self._failed(cases[0], fault)]
        return self._results(cases[: len(cases) // 2]) + self._results(cases[len(cases) // 2 :])

    def _checked(self, case: Case, answer: Any) -> Floats | str:
        try:
            scores = np.atleast_1d(answer.tolist() if hasattr(answer, "tolist") else answer)
        except ValueError:  # lists of uneven length
            scores = np.array([None])
        if scores.dtype.kind not in "biuf" or scores.ndim > 1:
            return self._failed(case, f"score returned {answer!r:.40} in place of numbers.")
        if len(scores) != len(case.pairs):
            return self._failed(case, f"score returned {counted(len(scores), 'value')}, not {len(case.pairs)}.")
        if outside := [value for value in scores.tolist() if not 0 <= value <= 1]:
            return self._failed(case, f"score returned {outside[0]}, which is not from 0 to 1.")
        return scores.astype(float)

    def _failed(self, case: Case, fault: str) -> str:
        if not self.runtime.keep_going:
            raise SpanscoreError(f"{self._code.path}: on {case.name}, {fault}")
        return f"{case.name}: {fault}"


def _travels(folder: Path) -> bool:
    """Not a Python environment, and not an earlier output that holds a system, which would nest deeper each time."""
    if (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists():
        return False
    if (folder / "dataset/dataset-metadata.json").exists():
        return False
    manifest = read_json(folder / MANIFEST) if (folder / MANIFEST).is_file() else None
    return not (isinstance(manifest, dict) and "format_version" in manifest and manifest.get("systems"))
