"""What every model has once it is opened: its folder, its manifest, and any of the user's own systems."""

import shutil
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Generic, Self

from spanscore.errors import UsageError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.settings import S
from spanscore.store.card import CARD, card_text
from spanscore.store.folders import open_model
from spanscore.store.manifest import MANIFEST, Manifest, Member, SystemRecord, WholeModel
from spanscore.store.seen import Seen, seen_by
from spanscore.systems.base import System
from spanscore.systems.classifier import Classifier
from spanscore.systems.naming import locate
from spanscore.systems.script import Script


class OpenModel(Generic[S]):
    """A system that is named by itself is opened as a blend of one, whose manifest exists only in memory.

    Args:
        model: Anything that `-m` takes.
        runtime: The device, precision and back end, and whether a folder's code may run.
        manifest: Given only by training, which scores a folder's members before the model is finished.

    Attributes:
        named_system: The user's own system, if `model` names one directly.
        is_teaching: Whether it labels a student's data, of whose oddities the student warns.
    """

    shipped: ClassVar[Path]
    recipe_type: type[S]

    def __init__(self, model: StrPath, runtime: Runtime | None = None, *, manifest: Manifest | None = None) -> None:
        self.runtime = runtime or Runtime()
        self.is_teaching = False
        self.task = self.recipe_type.task
        self.folder, self.named_system = locate(model, self.shipped, self.runtime)
        if system := self.named_system:
            record = SystemRecord(name="system", kind=system.kind, weight=1.0, identity="", options=system.options)
            manifest = Manifest(self.task, None, None, {}, None, {}, {}, systems=[record])
        self.manifest = manifest or open_model(self.folder, self.task)

    def __repr__(self) -> str:
        return f"<{self.task} model {self.folder}: {', '.join(part.name for part in self.manifest.parts)}>"

    @property
    def card(self) -> str:
        """The model card, in Markdown."""
        if self.named_system:
            return card_text(self.manifest, self.recipe_type)
        return (self.folder / CARD).read_text(encoding="utf-8")

    @property
    def recipe(self) -> S:
        """Its whole recipe or, for a blend, that of the first model that we trained."""
        keys = self.manifest.recipe or self.manifest.blend[0].recipe
        return self.recipe_type.from_dict(keys, str(self.folder / MANIFEST))

    @property
    def thresholds(self) -> dict[str | None, float]:
        """By level, the score above which it answers yes. A task whose answers are scores has none."""
        return {}

    def recipe_of(self, holder: Member | WholeModel) -> S:
        """The recipe of a member, or of a whole model."""
        return self.recipe_type.from_dict(holder.recipe, str(self.folder / MANIFEST))

    def seen(self) -> Seen:
        """All the data that has shaped this model's scores."""
        return seen_by(self.folder, self.manifest, self.manifest.parts)

    def load(self) -> Self:
        """Read and check everything that it predicts with now, and keep it."""
        return self

    def identified(self) -> Manifest:
        """Its manifest, with the hash of a system that was named directly, which takes time to work out."""
        if self.named_system and not self.manifest.systems[0].identity:
            self.manifest.systems[0].identity = self.named_system.identity()
        return self.manifest

    def fingerprint(self) -> str:
        """A hash of all that a prediction depends on. A copy or a bundle of the model has the same."""
        return self.identified().fingerprint()

    def require_trust(self) -> None:
        """Refuse a model folder that holds code, unless the user has said that it may run."""
        if self.manifest.has_code and not self.named_system and not self.runtime.trust_code:
            scripts = [f"{s.name}/{s.options.get('file')}" for s in self.manifest.systems if s.kind == "script"]
            raise UsageError(
                f"{self.folder}: holds code, in {', '.join(scripts)}, which can do anything that you can. "
                "If you trust it, add --trust-code (in Python, trust_code=True)."
            )

    def systems(self) -> list[tuple[float, System]]:
        """The user's own systems in it, each with its weight."""
        return [(1.0, self.named_system)] if self.named_system else self._stored_systems

    @cached_property
    def _stored_systems(self) -> list[tuple[float, System]]:
        self.require_trust()
        systems: list[tuple[float, System]] = []
        for record in self.manifest.systems:
            self.manifest.require_intact(self.folder, self.manifest.files_of(record))
            kind = Script if record.kind == "script" else Classifier
            systems.append((record.weight, kind(self.folder / record.name, record.options, self.runtime)))
        return systems

    def copy_system(self, record: SystemRecord, target: Path) -> None:
        """Copy one of `manifest.systems` into the new folder `target`. No code of it runs."""
        if self.named_system:
            self.named_system.write(target)
        for path in self.manifest.files_of(record):
            copy = target / Path(path).relative_to(record.name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.folder / path, copy)
