"""Finding members that other model folders have already trained, for `--reuse` and `--from`."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from spanscore.store.manifest import Manifest, Member, runs_in
from spanscore.training.checkpoints import RunState
from spanscore.training.loop import METRICS


class Source(NamedTuple):
    """A model folder that a run may take members from."""

    folder: Path
    manifest: Manifest


class Found(NamedTuple):
    """A trained member, and the model that holds it."""

    folder: Path
    manifest: Manifest
    member: Member

    def final_state(self) -> RunState:
        """The state in which its run ended, from which further epochs go on."""
        lines = (self.folder / self.member.name / METRICS).read_text(encoding="utf-8").splitlines()
        record = self.member.training
        log = [json.loads(line) for line in lines]
        return RunState(record["steps"], record["seconds"], log=log, earlier=record, legs=runs_in(record))


def find_member(sources: Iterable[Source], key: str) -> Found | None:
    """The first member in `sources` that has `key`. It is an error if its files are damaged."""
    for folder, manifest in sources:
        for member in manifest.all_members:
            if member.key == key:
                manifest.require_intact(folder, manifest.files_of(member))
                return Found(folder, manifest, member)
    return None
