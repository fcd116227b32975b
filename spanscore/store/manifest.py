"""`manifest.json`: what a model folder holds and where it came from. Imports no torch."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from spanscore.errors import SpanscoreError, bullets
from spanscore.hardware import provenance
from spanscore.io.files import content_hash, read_json, sha256, write_json
from spanscore.io.sources import is_litter

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
WORK = ".work"
# No drives, backslashes or leading dots: a manifest cannot point outside its folder.
Inside = Annotated[str, Field(pattern=r"^\w[\w.-]*(/\w[\w.-]*)*$")]
_WORDING = {"string_pattern_mismatch": "not a plain path inside the folder", "greater_than": "needs a positive weight"}


class Probe(TypedDict):
    text: str
    ids: list[int]
    score: float


@dataclass
class Base:
    """The frozen encoder under an adapter. With a `folder`, the model folder carries it."""

    name: str
    revision: str | None
    hashes: dict[Inside, str]
    folder: Inside | None = None


def carried_name(hashes: Mapping[str, str]) -> str:
    """The subfolder of a carried base encoder. It follows the weights, so that members share one copy."""
    return f"base-{content_hash(hashes.values())[:12]}"


@dataclass
class Member:
    """One trained network, in the subfolder `name`. `route` limits it to some inputs, as a level."""

    name: Inside
    weight: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    route: str | None
    recipe: dict[str, Any]
    base: Base | None
    probes: Annotated[list[Probe], Field(min_length=1)]
    scores: dict[str, Any]
    training: dict[str, Any]

    @property
    def part(self) -> str:
        """Its name without the fold or level: its table's in the recipe, or empty for the recipe's own."""
        return re.sub(r"-?(fold-\d+|[^-]+)$", "", self.name, count=1)

    @property
    def generalist(self) -> str:
        """The name of its part's member for all routes. If there is one, this is its specialist."""
        return f"{self.part}-all".removeprefix("-")


def serving(members: Sequence[Member], route: str | None) -> list[Member]:
    """Those that answer for `route`. A specialist takes the place of the member that it started from."""
    replaced = {member.generalist for member in members if route and member.route == route}
    return [member for member in members if member.route in (None, route) and member.name not in replaced]


def weight_of(members: Sequence[Member], route: str | None) -> float:
    return sum(member.weight for member in serving(members, route))


@dataclass
class Stage:
    """A task's own last step, in the subfolder `name`. It reads the members' scores and a frozen encoder.

    In a blend it has its model's `recipe`, and reads only that model's `members`.
    """

    name: Inside
    base: Base
    scores: dict[str, Any]
    training: dict[str, Any]
    recipe: dict[str, Any] | None = None
    members: list[str] | None = None


@dataclass
class Manifest:
    """`recipe` and `seed` are None for a blend, whose members each have their own."""

    __pydantic_config__: ClassVar = ConfigDict(extra="forbid")

    task: str
    recipe: dict[str, Any] | None
    seed: int | None
    data: dict[str, str]
    commit: str | None = field(default_factory=provenance.commit)
    versions: dict[str, str] = field(default_factory=provenance.versions)
    hardware: dict[str, Any] = field(default_factory=provenance.hardware)
    scores: dict[str, Any] = field(default_factory=dict)
    members: list[Member] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)
    files: dict[Inside, str] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path, task: str) -> "Manifest":
        path = folder / MANIFEST
        if not path.is_file():
            cause = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
            raise SpanscoreError(f"{folder}: not a model folder: {cause}. Give a folder that `{task} train` wrote.")
        values = read_json(path)
        if not isinstance(values, dict) or not isinstance(version := values.pop("format_version", None), int):
            raise SpanscoreError(f"{path}: damaged (it has no format_version). Copy the model again.")
        if version > FORMAT_VERSION:
            raise SpanscoreError(
                f"{path}: format {version} is newer than this spanscore's, {FORMAT_VERSION}. Upgrade spanscore."
            )
        if stage := values.pop("stage", None):
            values["stages"] = [stage]
        # A release listed litter that lay in a carried encoder's folder.
        if isinstance(values.get("files"), dict):
            values["files"] = {name: digest for name, digest in values["files"].items() if not _is_litter(name)}
        try:
            manifest = _ADAPTER.validate_python(values)
        except ValidationError as error:
            fault = error.errors()[0]
            cause = f"{'.'.join(map(str, fault['loc']))}: {_WORDING.get(fault['type'], fault['msg'])}"
            raise SpanscoreError(f"{path}: damaged ({cause}). Copy the model again.") from error
        if manifest.task != task:
            raise SpanscoreError(f"{folder}: this is a model for {manifest.task}, not for {task}.")
        return manifest

    @property
    def parts(self) -> list[Member | Stage]:
        return [*self.members, *self.stages]

    def read_by(self, stage: Stage) -> list[Member]:
        return [member for member in self.members if stage.members is None or member.name in stage.members]

    def write(self, folder: Path) -> None:
        self.members.sort(key=lambda member: member.name)
        self.files = dict(sorted(self.files.items()))
        values = asdict(self)
        # A trained model has one stage at most, and format 1 holds it under this key.
        stages = values.pop("stages")
        if stages and self.recipe:
            values["stage"] = {key: value for key, value in stages[0].items() if value is not None}
        elif stages:
            values["stages"] = stages
        write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, **values})

    def list_files(self, folder: Path, name: str) -> None:
        """Record the hashes of the file or subfolder `name`."""
        top = folder / name
        for path in [top] if top.is_file() else top.rglob("*"):
            if path.is_file() and not _is_litter(inside := path.relative_to(folder).as_posix()):
                self.files[inside] = sha256(path)

    def strays(self, folder: Path) -> list[str]:
        """The files in `folder` that are neither listed nor litter."""
        present = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
        return sorted(path for path in present - {MANIFEST, *self.files} if not _is_litter(path))

    def files_of(self, member: Member | Stage) -> list[str]:
        """The listed files that loading `member` reads."""
        folders = [member.name, *([member.base.folder] if member.base and member.base.folder else [])]
        return [path for path in self.files if path.startswith(tuple(f"{folder}/" for folder in folders))]

    def weights_of(self, name: str) -> list[str]:
        """The hashes of a member's trained weights."""
        return [
            d for path, d in sorted(self.files.items()) if path.startswith(f"{name}/") and path.endswith(".safetensors")
        ]

    def fingerprint(self) -> str:
        """A hash of the members' trained weights, which a copy or a bundle of the model shares."""
        return content_hash(sorted((m.weight, digest) for m in self.members for digest in self.weights_of(m.name)))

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


_ADAPTER = TypeAdapter(Manifest)


def _is_litter(path: str) -> bool:
    return any(is_litter(part) or part.lower() in ("thumbs.db", "desktop.ini") for part in path.split("/"))


def open_model(folder: Path, task: str) -> Manifest:
    """The manifest of a folder that has something to predict with."""
    manifest = Manifest.read(folder, task)
    if not manifest.members:
        raise SpanscoreError(f"{folder}: training has not finished. Run the same `{task} train` command to resume.")
    return manifest
