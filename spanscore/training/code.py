"""Which code trained a part, so that weights from before an edit are never taken for those of the edited code."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from spanscore.hardware.provenance import ROOT, uncommitted
from spanscore.io.files import content_hash
from spanscore.store.manifest import runs_in

log = logging.getLogger(__name__)

_ENGINE = ("spanscore/model", "spanscore/training", "spanscore/seeding.py")


class TrainingCode:
    """The source files that weights depend on: the engine's, and a task's `paths`, given from the packages' folder."""

    def __init__(self, paths: Sequence[str] = ()) -> None:
        self.paths = [*_ENGINE, *paths]

    @cached_property
    def digest(self) -> str:
        tops = [ROOT / path for path in self.paths]
        files = sorted(file for top in tops for file in (top.rglob("*.py") if top.is_dir() else [top]))
        # As lines, so that a checkout with other line endings has the same code.
        return content_hash(file.read_text(encoding="utf-8").splitlines() for file in files)[:12]

    @cached_property
    def edited(self) -> list[str]:
        """In a checkout, those of the files that have uncommitted changes."""
        return [path for path in uncommitted(self.paths) if path.endswith(".py")]

    def outdates(self, training: Mapping[str, Any]) -> bool:
        """Whether the part with that `training` record lacks edits that are being tried out in this checkout."""
        return bool(self.edited) and self._differs(training)

    def _differs(self, training: Mapping[str, Any]) -> bool:
        return any(run.get("code") != self.digest for run in runs_in(training))

    def describe_edits(self) -> str:
        return f"the uncommitted changes to {', '.join(self.edited[:3])}"

    def warn_if_other(self, name: str, training: Mapping[str, Any]) -> None:
        """Say so if the finished part `name`, which is kept as it is, was trained by other code than this."""
        if self._differs(training):
            commit = str(runs_in(training)[-1].get("commit") or "an earlier release")[:18]
            log.warning("%s keeps weights from other training code than today's, that of %s.", name, commit)
