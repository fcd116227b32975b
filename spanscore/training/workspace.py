"""A model folder while it is being trained. Processes that train different members may share one."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path

from spanscore.errors import SpanscoreError, bullets
from spanscore.io.locks import locked
from spanscore.io.outputs import require_writable_folder
from spanscore.settings import Settings
from spanscore.store.card import write_card
from spanscore.store.folders import read_manifest, upgrade_unfinished_work
from spanscore.store.manifest import ANCESTORS, MANIFEST, WORK, Manifest, Member, StackerRecord, TrainedPart

# The last of a run's pending steps: recording the whole model's scores.
SCORES_STEP = "scores"


def differences(folder: Path, manifest: Manifest, recipe: Settings, data: Mapping[str, str]) -> list[str]:
    """Describe how the run in `folder` differs from one of `recipe` on `data`."""
    if (manifest.recipe or {}).get("method") != getattr(recipe, "method", None):
        return ["method: one of the two is a detector"]
    # Through the recipe class, so that keys added since get their defaults.
    there = type(recipe).from_dict(manifest.recipe or {}, str(folder / MANIFEST)).stored()
    # An encoder's content is compared below, whichever revision it is called.
    here = {key: value for key, value in recipe.stored().items() if not key.endswith("_revision")}
    changes = [f"{key}: {there[key]!r} there, {value!r} here" for key, value in here.items() if there[key] != value]
    optional = (*ANCESTORS, "unlabelled")
    changes += [f"{key}: in only one of the two" for key in optional if (key in data) != (key in manifest.data)]
    return changes + [f"{key}: different content" for key in data if manifest.data.get(key, data[key]) != data[key]]


class Workspace:
    """The folder of a model whose recipe is of `kind`.

    Unfinished work lies in `.work/`, and a member exists once the manifest lists it.
    """

    def __init__(self, folder: Path, kind: type[Settings]) -> None:
        self.folder = folder
        self.kind = kind
        self.task = kind.task

    def manifest(self) -> Manifest | None:
        """The manifest as it stands, or None before the first run has started."""
        return read_manifest(self.folder, self.task) if (self.folder / MANIFEST).exists() else None

    def require_compatible(self, recipe: Settings, data: Mapping[str, str], keys: Mapping[str, str]) -> None:
        """Refuse a folder that holds anything but a run of `recipe` on `data`, whose members have `keys`, by name."""
        require_writable_folder(self.folder, may_be_a_model=True)
        # Listed first: another process may write the manifest, and then other files, at any moment.
        has_files = self.folder.is_dir() and any(not path.name.startswith(".") for path in self.folder.iterdir())
        manifest = self.manifest()
        if manifest is None:
            if has_files:
                raise SpanscoreError(f"{self.folder}: holds files but no model. Choose a new or empty folder.")
            return
        if manifest.recipe is None:
            raise SpanscoreError(f"{self.folder}: holds a blend. Choose another folder.")
        stored = manifest.pending | {member.name: member.key for member in manifest.members}
        changes = differences(self.folder, manifest, recipe, data) or [
            f"{name}: its data, its encoder's files or its loss differ"
            for name, key in keys.items()
            if stored.get(name) not in (None, key)
        ]
        if changes:
            raise SpanscoreError(
                f"{self.folder}: holds a run of another recipe or other data. Choose another folder.{bullets(changes)}"
            )

    def finished(self, name: str) -> TrainedPart | None:
        """The member or stacker `name`, if it is finished. It is an error if its files are damaged."""
        manifest = self.manifest()
        part = manifest and next((part for part in manifest.trained_parts if part.name == name), None)
        if manifest and part:
            manifest.require_intact(self.folder, manifest.files_of(part))
            shutil.rmtree(self.folder / WORK / name, ignore_errors=True)
        return part or None

    def lock(self, name: str) -> AbstractContextManager[None]:
        """Keep other processes from training the member or stacker `name`."""
        return locked(self.folder / WORK / f"{name}.lock", f"{self.folder}: another process is training {name} here.")

    def _manifest_lock(self) -> AbstractContextManager[None]:
        return locked(self.folder / WORK / "manifest.lock")

    def claim(self, recipe: Settings, data: Mapping[str, str], keys: Mapping[str, str], steps: Sequence[str]) -> None:
        """Record a run's plan, so that the folder counts as unfinished until all of it is done.

        Args:
            recipe: The run's whole recipe.
            data: The hashes of its inputs.
            keys: The key of each of its members, by name.
            steps: What the task does after the members, before it records the scores.
        """
        with self._manifest_lock():
            self.require_compatible(recipe, data, keys)
            manifest = self.manifest() or Manifest(self.task, recipe.stored(), recipe.seed, {})
            upgrade_unfinished_work(self.folder, manifest, keys)
            manifest.data = dict(sorted({**manifest.data, **data}.items()))
            pending = {name: key for name, key in keys.items() if manifest.member(name) is None}
            if pending or not manifest.parts:
                manifest.pending |= pending
                manifest.pending_steps = [*steps, SCORES_STEP]
            manifest.write(self.folder)

    @contextmanager
    def editing(self, completes: str | None = None) -> Iterator[Manifest]:
        """Yield the manifest, and then write it and the card. `completes` is a step that the block does."""
        with self._manifest_lock():
            manifest = read_manifest(self.folder, self.task)
            yield manifest
            # Steps are done in their order, after all members, of which another process may have planned more.
            if not manifest.pending and manifest.pending_steps[:1] == [completes]:
                del manifest.pending_steps[0]
            write_card(self.folder, manifest, self.kind)
            manifest.write(self.folder)

    def work(self, name: str) -> Path:
        """The folder for the checkpoint of `name`, without the files that a killed process left half-written."""
        path = self.folder / WORK / name
        for leftover in path.glob(".*"):
            leftover.unlink(missing_ok=True)
        return path

    def stage(self, name: str) -> Path:
        """An empty folder in which to gather the files of `name`, for `add`."""
        staged = self.folder / WORK / name / "staged"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir(parents=True)
        return staged

    def add(self, part: TrainedPart, staged: Path, base_weights: Path | None = None) -> None:
        """Move a finished `part` from `staged` into the model, with a copy of `base_weights` if its base is local."""
        # Not at the top, since it imports torch.
        from spanscore.training.pretrained import carry_into, without_own_tokenizer

        if base_weights and part.base:
            part = replace(part, base=without_own_tokenizer(staged, base_weights, part.base))
        with self.editing(completes=None if isinstance(part, Member) else part.name) as manifest:
            # A kill after the move, before the manifest was written, leaves an unlisted copy.
            shutil.rmtree(self.folder / part.name, ignore_errors=True)
            staged.rename(self.folder / part.name)
            if isinstance(part, Member):
                manifest.members = sorted([*manifest.members, part], key=lambda member: member.name)
                manifest.pending.pop(part.name, None)
            elif isinstance(part, StackerRecord):
                manifest.stacker = part
            else:
                manifest.detector = part
            manifest.list_files(self.folder, part.name)
            if base_weights and part.base and part.base.folder:
                carry_into(self.folder, base_weights, part.base)
                manifest.list_files(self.folder, part.base.folder)
        shutil.rmtree(self.folder / WORK / part.name)
