"""`manifest.json`: what a model folder holds and where it came from. Imports no torch."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field
from typing_extensions import TypedDict

from spanscore.errors import SpanscoreError, bullets
from spanscore.hardware import provenance
from spanscore.io.files import LFS_POINTER, content_hash, is_lfs_pointer, sha256, write_json
from spanscore.io.sources import is_hidden
from spanscore.plan import total_weight

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
WORK = ".work"
TOKENIZER = "tokenizer.json"
# Among thresholds, the key for any input whose level has none of its own.
ANY_LEVEL = "all"
# The keys of a manifest's `data` that hold another model's `weights_hash`.
ANCESTORS = ("parent", "teacher")
# The files of a part that describe its training, and that no prediction reads.
_RECORDS = (".npy", ".jsonl", ".csv", ".py", "held-out-scores.json")
# No drives, backslashes or leading dots: a manifest cannot point outside its folder.
InnerPath = Annotated[str, Field(pattern=r"^\w[\w.-]*(/[^./\\:][^/\\:]*)*$")]
Weight = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Probe(TypedDict):
    """A fixed text, with the token ids and the score that the member gave it when it was saved."""

    text: str
    ids: list[int]
    score: float


@dataclass
class Base:
    """The frozen encoder under an adapter or a stacker.

    Attributes:
        name: Its name on the hub, or its local folder's name.
        revision: Its commit on the hub, or None for a local folder.
        hashes: The SHA-256 of each of its weight files.
        folder: The subfolder that holds those files, if the model folder carries them.
        tokenizer: The SHA-256 of its `tokenizer.json` on the hub, if the part reads that file and stores none.
    """

    name: str
    revision: str | None
    hashes: dict[InnerPath, str]
    folder: InnerPath | None = None
    tokenizer: str | None = None


def carried_name(hashes: Mapping[str, str]) -> str:
    """The subfolder of a carried base encoder. It depends only on the weights, so that members share one copy."""
    return f"base-{content_hash(hashes.values())[:12]}"


@dataclass(kw_only=True)
class Member:
    """One trained network, in the subfolder `name`. The fields up to `key` are those of its `MemberSpec`.

    Attributes:
        key: None for a member that was stored without one.
        base: The frozen encoder under its adapter, or None if all of its weights were trained.
        scores: The task's held-out scores.
        training: The steps, time, hardware and commit of its training.
        seen_complete: Whether its record of what it trained on covers all of its parents and teachers.
        tuned_on_held_out: Whether its held-out data chose its epoch.
    """

    name: InnerPath
    table: str
    group: str
    fold: int | None
    level: str | None
    weight: Weight
    replaces: str | None
    recipe: dict[str, Any]
    starts_from: str | None
    key: str | None
    base: Base | None
    probes: Annotated[list[Probe], Field(min_length=1)]
    scores: dict[str, Any]
    training: dict[str, Any]
    seen_complete: bool = False
    tuned_on_held_out: bool = False


@dataclass(kw_only=True)
class StackerRecord:
    """A last stage that combines the members' scores, in the subfolder `name`. The other fields are as in `Member`.

    Attributes:
        networks_key: A hash of everything that its networks depend on. They do not read the members.
        key: A hash of that, the members' weights, the held-out data that its mixing is fitted on, and how it mixes.
    """

    name: InnerPath
    networks_key: str | None
    key: str | None
    base: Base
    scores: dict[str, Any]
    training: dict[str, Any]
    seen_complete: bool = False
    tuned_on_held_out: bool = True


@dataclass(kw_only=True)
class DetectorRecord:
    """A model that trains no encoder, and so has no members, in the subfolder `name`. The fields are as in `Member`."""

    name: InnerPath
    scores: dict[str, Any]
    training: dict[str, Any]
    base: Base | None = None
    seen_complete: bool = True
    tuned_on_held_out: bool = False


@dataclass(kw_only=True)
class SystemRecord:
    """A user's own system in a blend or a bundle, whose copy lies in the subfolder `name`.

    Attributes:
        weight: Its share of the blend.
        identity: A hash of the files that it was copied from.
        options: A script's file name, or how a classifier is read.
    """

    name: InnerPath
    kind: Literal["script", "classifier"]
    weight: Weight
    identity: str
    options: dict[str, Any]

    # We did not train it, and cannot know what it has seen.
    base: ClassVar[None] = None
    seen_complete: ClassVar[bool] = False
    tuned_on_held_out: ClassVar[bool] = False


TrainedPart = Member | StackerRecord | DetectorRecord
Part = TrainedPart | SystemRecord


@dataclass(kw_only=True)
class WholeModel:
    """Everything that gives one prediction: a trained model, or one of the models in a blend.

    Attributes:
        weight: Its share of the blend. With None, its members' weights are their shares of the blend.
        calibration: The file that `detect` reads, if it has one.
    """

    weight: Weight | None
    recipe: dict[str, Any]
    members: Annotated[list[Member], Field(min_length=1)]
    stacker: StackerRecord | None = None
    calibration: InnerPath | None = None

    def weight_on(self, level: str | None) -> float:
        """Its share of the blend for an input of `level`."""
        return total_weight(self.members, level) if self.weight is None else self.weight

    @property
    def parts(self) -> list[TrainedPart]:
        return [*self.members, self.stacker] if self.stacker else [*self.members]


@dataclass
class Manifest:
    """A trained model has a `recipe`, and `members` or a `detector`. A blend has none.

    Attributes:
        blend: A blend's models that we trained.
        systems: Its other models.
        thresholds: Where a blend has thresholds of its own, those by level.
        data: Hashes of what it was trained on: data sets, encoders, and any parent or teacher.
        starts_from_folds: Whether its members start from its parent's folds even where the parent was refitted.
        pending: The key of each planned member that is not trained yet, by name.
        pending_steps: What must follow the members before the model is finished, such as fitting a stacker.
        files: The SHA-256 of every file in the folder, by its path.
    """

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
    stacker: StackerRecord | None = None
    calibration: InnerPath | None = None
    detector: DetectorRecord | None = None
    blend: list[WholeModel] = field(default_factory=list)
    systems: list[SystemRecord] = field(default_factory=list)
    thresholds: dict[str, float] = field(default_factory=dict)
    starts_from_folds: bool = False
    pending: dict[InnerPath, str | None] = field(default_factory=dict)
    pending_steps: list[str] = field(default_factory=list)
    files: dict[InnerPath, str] = field(default_factory=dict)

    @property
    def finished(self) -> bool:
        """Whether everything that its training commands asked for is there."""
        return bool(self.all_members or self.detector or self.systems) and not self.pending and not self.pending_steps

    @property
    def models(self) -> list[WholeModel]:
        """The models of a blend, or else this model alone. A detector is none."""
        if self.recipe is None or self.detector:
            return self.blend
        alone = WholeModel(
            weight=1.0, recipe=self.recipe, members=self.members, stacker=self.stacker, calibration=self.calibration
        )
        return [alone]

    @property
    def all_members(self) -> list[Member]:
        return [member for model in self.models for member in model.members]

    @property
    def trained_parts(self) -> list[TrainedPart]:
        """Every member, stacker and detector."""
        return [self.detector] if self.detector else [part for model in self.models for part in model.parts]

    @property
    def parts(self) -> list[Part]:
        """Everything that has a subfolder: the trained parts, and the user's own systems."""
        return [*self.trained_parts, *self.systems]

    @property
    def has_code(self) -> bool:
        """Whether predicting with it runs a user's script."""
        return any(system.kind == "script" for system in self.systems)

    def member(self, name: str) -> Member | None:
        return next((member for member in self.all_members if member.name == name), None)

    def write(self, folder: Path) -> None:
        self.files = dict(sorted(self.files.items()))
        write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, **asdict(self)})

    def list_files(self, folder: Path, name: str) -> None:
        """Record the hashes of the file or subfolder `name` of the model `folder`."""
        top = folder / name
        for path in [top] if top.is_file() else top.rglob("*"):
            if path.is_file() and not is_ignored(inside := path.relative_to(folder).as_posix()):
                self.files[inside] = sha256(path)

    def unlisted_files(self, folder: Path) -> list[str]:
        """The files in `folder` that the manifest does not list, apart from hidden and system files."""
        present = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
        return sorted(path for path in present - {MANIFEST, *self.files} if not is_ignored(path))

    def files_of(self, part: Part) -> list[str]:
        """The listed files that loading `part` reads: its own, and those of a base encoder that the folder carries."""
        folders = [part.name]
        if part.base and part.base.folder:
            folders.append(part.base.folder)
        return [path for path in self.files if path.startswith(tuple(f"{folder}/" for folder in folders))]

    def hashes_of(self, part: TrainedPart) -> dict[str, str]:
        """The hash of each file of `part`, by its name. A tokenizer that it reads from the hub counts as its own."""
        inside = f"{part.name}/"
        own = {path.removeprefix(inside): digest for path, digest in self.files.items() if path.startswith(inside)}
        return own | ({TOKENIZER: part.base.tokenizer} if part.base and part.base.tokenizer else {})

    def weights_of(self, part: Part) -> list[str]:
        """The hashes of the trained weights of `part`."""
        paths = (path for path in self.files if path.startswith(f"{part.name}/") and path.endswith(".safetensors"))
        return [self.files[path] for path in sorted(paths)]

    def weights_hash(self) -> str:
        """A hash of the members' weights and their shares, by which a child or a student names this model."""
        if self.detector:
            return content_hash(self.weights_of(self.detector))
        weighted = [
            ((model.weight or 1) * member.weight, digest)
            for model in self.models
            for member in model.members
            for digest in self.weights_of(member)
        ]
        return content_hash(
            sorted(weighted + [(s.weight, content_hash([s.identity, s.options])) for s in self.systems])
        )

    def stacker_key(self, networks_key: str, held_out: str) -> str:
        """The key of a stacker over this model's members, with those networks and that held-out data."""
        return content_hash([content_hash([networks_key, self.weights_hash(), held_out]), mixing_settings(self.recipe)])

    def fingerprint(self) -> str:
        """A hash of all that a prediction depends on. A copy or a bundle of the model has the same."""

        def files(part: TrainedPart) -> list[object]:
            read = [digest for name, digest in sorted(self.hashes_of(part).items()) if not name.endswith(_RECORDS)]
            return [part.base and part.base.hashes, read]

        described: list[object] = [self.recipe, self.thresholds, *map(files, self.trained_parts)]
        for model in self.models:
            described += [model.weight, model.recipe, model.calibration and self.files.get(model.calibration)]
            described += [(m.table, m.fold, m.level, m.weight, m.replaces, m.recipe) for m in model.members]
        return content_hash(described + [(system.weight, system.identity, system.options) for system in self.systems])

    def faults(self, folder: Path, paths: Iterable[str]) -> list[str]:
        """Describe each of `paths` that is missing from `folder`, or does not have its recorded hash."""
        faults = []
        for path in dict.fromkeys(paths):
            if not (folder / path).is_file():
                faults.append(f"{path}: missing")
            elif sha256(folder / path) != self.files.get(path):
                cause = LFS_POINTER if is_lfs_pointer(folder / path) else "differs from its recorded hash"
                faults.append(f"{path}: {cause}")
        return faults

    def require_intact(self, folder: Path, paths: Iterable[str]) -> None:
        if faults := self.faults(folder, paths):
            raise SpanscoreError(f"{folder}: the model is damaged. Copy or train it again.{bullets(faults)}")


def is_ignored(path: str) -> bool:
    """Whether `path` is a hidden file, or one that an operating system or Python leaves in folders."""
    litter = ("thumbs.db", "desktop.ini", "__pycache__")
    return any(is_hidden(part) or part.lower() in litter for part in path.split("/"))


def mixing_settings(recipe: Mapping[str, Any] | None) -> list[object]:
    """Of a stored recipe, what decides how its stacker mixes the members."""
    keys = recipe or {}
    limits = {key: value for key, value in keys.items() if key.endswith("_cascade") and value}
    return [keys.get("stacker_inputs", "mean"), sorted(limits.items()), list(keys.get("members", {}))]


def runs_in(training: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The runs in a part's `training` record, one by one. A part that was trained in one run does not list it."""
    only = {key: training[key] for key in ("steps", "seconds", "hardware", "commit", "code") if key in training}
    return list(training.get("legs", [only]))
