"""`manifest.json`: what a model folder holds and where it came from. Imports no torch."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from spanscore.errors import SpanscoreError, bullets
from spanscore.hardware import provenance
from spanscore.io.files import content_hash, read_json, sha256, write_json

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
WORK = ".work"
# No separators, drives or leading dots: a manifest cannot point outside its folder.
_NAME = re.compile(r"\w[\w.-]*")


@dataclass
class Base:
    """The frozen encoder under an adapter. With a `folder`, the model folder carries it."""

    name: str
    revision: str | None
    hashes: dict[str, str]
    folder: str | None = None


def carried_name(hashes: Mapping[str, str]) -> str:
    """The subfolder of a carried base encoder. It follows the weights, so that members share one copy."""
    return f"base-{content_hash(hashes.values())[:12]}"


@dataclass
class Member:
    """One trained network, in the subfolder `name`. `route` limits it to some inputs, as a level."""

    name: str
    weight: float
    route: str | None
    recipe: dict[str, Any]
    base: Base | None
    probes: list[dict[str, Any]]
    scores: dict[str, Any]
    training: dict[str, Any]


@dataclass
class Stage:
    """A task's own last step, in the subfolder `name`. It reads the members' scores and a frozen encoder."""

    name: str
    base: Base
    scores: dict[str, Any]
    training: dict[str, Any]


@dataclass
class Manifest:
    """`recipe` and `seed` are None for a blend, whose members each have their own."""

    task: str
    recipe: dict[str, Any] | None
    seed: int | None
    data: dict[str, str]
    commit: str | None = field(default_factory=provenance.commit)
    versions: dict[str, str] = field(default_factory=provenance.versions)
    hardware: dict[str, Any] = field(default_factory=provenance.hardware)
    scores: dict[str, Any] = field(default_factory=dict)
    members: list[Member] = field(default_factory=list)
    stage: Stage | None = None
    files: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path, task: str) -> "Manifest":
        path = folder / MANIFEST
        if not path.is_file():
            cause = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
            raise SpanscoreError(f"{folder}: not a model folder: {cause}. Give a folder that `{task} train` wrote.")
        values = read_json(path)
        try:
            version = values.pop("format_version")
            if version > FORMAT_VERSION:
                raise SpanscoreError(
                    f"{path}: format {version} is newer than this spanscore's, {FORMAT_VERSION}. Upgrade spanscore."
                )
            members = [Member(**m | {"base": m["base"] and Base(**m["base"])}) for m in values.pop("members")]
            if stage := values.get("stage"):
                values["stage"] = Stage(**stage | {"base": Base(**stage["base"])})
            manifest = cls(**values, members=members)
            manifest._check()
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise SpanscoreError(f"{path}: damaged ({type(error).__name__}: {error}). Copy the model again.") from error
        if manifest.task != task:
            raise SpanscoreError(f"{folder}: this is a model for {manifest.task}, not for {task}.")
        return manifest

    @property
    def parts(self) -> list[Member | Stage]:
        return [*self.members, *([self.stage] if self.stage else [])]

    def _check(self) -> None:
        folders = [p.name for p in self.parts] + [p.base.folder for p in self.parts if p.base and p.base.folder]
        weights = [name for p in self.parts if p.base for name in p.base.hashes]
        for path in [*self.files.keys(), *folders, *weights]:
            if not all(_NAME.fullmatch(part) for part in path.split("/")):
                raise ValueError(f"'{path}' is not a plain path inside the folder")
        for member in self.members:
            if not 0 < member.weight < float("inf") or not member.probes or not isinstance(member.recipe, dict):
                raise ValueError(f"member '{member.name}' needs a positive weight, a recipe and probes")
            if not all({"text", "ids", "score"} <= probe.keys() for probe in member.probes):
                raise ValueError(f"member '{member.name}' has an incomplete probe")

    def write(self, folder: Path) -> None:
        self.members.sort(key=lambda member: member.name)
        self.files = dict(sorted(self.files.items()))
        values = {key: value for key, value in asdict(self).items() if key != "stage" or value}
        write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, **values})

    def list_files(self, folder: Path, name: str) -> None:
        """Record the hashes of the file or subfolder `name`."""
        top = folder / name
        for path in [top] if top.is_file() else top.rglob("*"):
            if path.is_file():
                self.files[path.relative_to(folder).as_posix()] = sha256(path)

    def files_of(self, member: Member | Stage) -> list[str]:
        """The listed files that loading `member` reads."""
        folders = [member.name, *([member.base.folder] if member.base and member.base.folder else [])]
        return [path for path in self.files if path.startswith(tuple(f"{folder}/" for folder in folders))]

    def fingerprint(self) -> str:
        """A hash of the members' trained weights, which a copy or a bundle of the model shares."""
        own = [(m, path) for m in self.members for path in self.files if path.startswith(f"{m.name}/")]
        return content_hash(sorted((m.weight, self.files[path]) for m, path in own if path.endswith(".safetensors")))

    def faults(self, folder: Path, paths: Iterable[str]) -> list[str]:
        faults = []
        for path in dict.fromkeys(paths):
            if not (folder / path).is_file():
                faults.append(f"{path}: missing")
            elif sha256(folder / path) != self.files.get(path):
                faults.append(f"{path}: differs from its recorded hash")
        return faults

    def require_intact(self, folder: Path, paths: Iterable[str]) -> None:
        if faults := self.faults(folder, paths):
            raise SpanscoreError(f"{folder}: the model is damaged. Copy or train it again.{bullets(faults)}")
