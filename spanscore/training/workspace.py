"""A model folder while it is being trained. Jobs for different members may share one."""

import shutil
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from spanscore.errors import SpanscoreError, bullets
from spanscore.io.files import require_writable_folder, write_json
from spanscore.io.locks import locked
from spanscore.recipe import Recipe
from spanscore.store.audit import ANCESTORS
from spanscore.store.card import write_card
from spanscore.store.manifest import MANIFEST, WORK, Manifest, Member, Stage

if TYPE_CHECKING:
    from spanscore.training.pretrained import Pretrained

# Updates a manifest's scores once a part has been added to it.
Summarise = Callable[[Path, Manifest], None]


def differences(folder: Path, manifest: Manifest, recipe: Recipe, data: Mapping[str, str]) -> list[str]:
    """How the run in `folder` differs from one of `recipe` on `data`."""
    # Through the recipe class, so that keys added since get their defaults.
    stored = type(recipe).from_dict(manifest.recipe or {}, str(folder / MANIFEST)).stored()
    # An encoder's content is compared below, whichever revision it is called.
    here = {key: value for key, value in recipe.stored().items() if not key.endswith("_revision")}
    changes = [f"{k}: {stored[k]!r} there, {v!r} here" for k, v in here.items() if stored[k] != v]
    changes += [f"{role}: in only one of the two" for role in ANCESTORS if (role in data) != (role in manifest.data)]
    return changes + [f"{k}: different content" for k, v in data.items() if manifest.data.get(k, v) != v]


class Workspace:
    """Unfinished work lies in `.work/`. A member exists once the manifest lists it."""

    def __init__(self, folder: Path, task: str) -> None:
        self.folder = folder
        self.task = task

    def _manifest(self) -> Manifest | None:
        return Manifest.read(self.folder, self.task) if (self.folder / MANIFEST).exists() else None

    def require_compatible(self, recipe: Recipe, data: Mapping[str, str]) -> None:
        """Refuse a folder that holds anything but a run of this recipe on this data."""
        require_writable_folder(self.folder)
        # Listed first: another job may write the manifest, and then other files, at any moment.
        others = self.folder.is_dir() and any(not path.name.startswith(".") for path in self.folder.iterdir())
        manifest = self._manifest()
        if manifest is None:
            if others:
                raise SpanscoreError(f"{self.folder}: holds files but no model. Choose a new or empty folder.")
            return
        if manifest.recipe is None:
            raise SpanscoreError(f"{self.folder}: holds a blend. Choose another folder.")
        if changes := differences(self.folder, manifest, recipe, data):
            raise SpanscoreError(
                f"{self.folder}: holds a run of another recipe or other data. Choose another folder.{bullets(changes)}"
            )

    def has(self, name: str) -> bool:
        """Whether the member is finished, and still intact."""
        manifest = self._manifest()
        for member in manifest.parts if manifest else []:
            if manifest and member.name == name:
                manifest.require_intact(self.folder, manifest.files_of(member))
                shutil.rmtree(self.folder / WORK / name, ignore_errors=True)
                return True
        return False

    def member_lock(self, name: str) -> AbstractContextManager[None]:
        return locked(self.folder / WORK / f"{name}.lock", f"{self.folder}: another process is training {name} here.")

    def claim(self, recipe: Recipe, data: Mapping[str, str]) -> None:
        with locked(self.folder / WORK / "manifest.lock"):
            self.require_compatible(recipe, data)
            manifest = self._manifest() or Manifest(self.task, recipe.stored(), recipe.seed, {})
            manifest.data = dict(sorted({**manifest.data, **data}.items()))
            manifest.write(self.folder)

    def work(self, name: str) -> Path:
        """The member's folder for its checkpoint, cleared of what a kill left half-written."""
        path = self.folder / WORK / name
        for leftover in path.glob(".*"):
            leftover.unlink(missing_ok=True)
        return path

    def stage(self, name: str) -> Path:
        staged = self.folder / WORK / name / "staged"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir(parents=True)
        return staged

    def add_file(self, name: str, value: object) -> None:
        """Write and list a JSON file that belongs to the whole model."""
        with locked(self.folder / WORK / "manifest.lock"):
            manifest = Manifest.read(self.folder, self.task)
            write_json(self.folder / name, value)
            manifest.list_files(self.folder, name)
            manifest.write(self.folder)

    def add(self, member: Member | Stage, staged: Path, source: "Pretrained", summarise: Summarise) -> None:
        with locked(self.folder / WORK / "manifest.lock"):
            manifest = Manifest.read(self.folder, self.task)
            # A kill after the move, before the manifest was written, leaves an unlisted copy.
            shutil.rmtree(self.folder / member.name, ignore_errors=True)
            staged.rename(self.folder / member.name)
            if isinstance(member, Stage):
                manifest.stages = [member]
            else:
                manifest.members = sorted([*manifest.members, member], key=lambda member: member.name)
            manifest.list_files(self.folder, member.name)
            if member.base and member.base.folder:
                source.carry_into(self.folder)
                manifest.list_files(self.folder, member.base.folder)
            summarise(self.folder, manifest)
            write_card(self.folder, manifest)
            manifest.write(self.folder)
        shutil.rmtree(self.folder / WORK / member.name)
