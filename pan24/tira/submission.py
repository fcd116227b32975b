"""`tira.json`, what `tira-cli` needs of a checkout, and the commands that submit it."""

import shlex
import subprocess
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from evaluator.pan.editions import DEFAULT_YEAR, EDITIONS
from evaluator.pan.layout import LEVELS
from pan24.documents import is_detector
from pan24.model import Model
from pan24.recipe import SHIPPED
from spanscore.errors import SpanscoreError, UsageError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath, read_json
from spanscore.store.catalogue import names

# The one folder of models that .dockerignore lets into a build.
MODELS = "models"
_IMAGE = "spanscore-pan24"
# Docker Desktop otherwise writes OCI images, which TIRA refuses.
_DOCKER_FORMAT = ("--output", "type=docker", "--provenance=false")


@dataclass(frozen=True)
class Submission:
    """The content of `tira.json`.

    Its optional `model` is the one that an image gets when no build argument names one.
    """

    task: str
    dataset: str
    command: str
    model: str | None = None

    @property
    def year(self) -> int | None:
        """The edition whose task this is."""
        return next((year for year, edition in EDITIONS.items() if edition.task == self.task), None)

    def chosen_model(self, checkout: Path) -> str | None:
        """`model` as a shipped model's name, or as a folder of the clone `checkout`."""
        return str(checkout / self.model) if self.model and self.model not in names(SHIPPED) else self.model

    def command_for(self, model: StrPath, *, trust_code: bool = False) -> str:
        """The command, naming `model`: a shipped one by name, and another by its hash, so that a wrong image fails."""
        if model in names(SHIPPED):
            return f"{self.command} -m {model}"
        opened = submitted(model, trust_code=trust_code)
        return f"{self.command} --fingerprint {opened.fingerprint()[:16]}" + " --trust-code" * opened.manifest.has_code

    @classmethod
    def read(cls, checkout: Path) -> "Submission":
        path = checkout / "tira.json"
        if not path.is_file():
            raise SpanscoreError(f"{path}: no such file. Run this in a clone of spanscore, or give one with --path.")
        values = read_json(path)
        for key in ("task", "dataset", "command"):
            if not isinstance(values, dict) or not isinstance(values.get(key), str) or not values[key].strip():
                raise SpanscoreError(f'{path}: "{key}" is missing or is not text.')
        if not isinstance(values.get("model", ""), str):
            raise SpanscoreError(f'{path}: "model" is not text.')
        submission = cls(values["task"], values["dataset"], values["command"], values.get("model"))
        if '"' in submission.command:
            raise SpanscoreError(f"{path}: TIRA wraps the command in double quotes, so it must hold none.")
        return submission

    def of(self, year: int | None, task: str | None, dataset: str | None) -> "Submission":
        """For another year, or other names."""
        named = EDITIONS[year] if year else self
        if not (task := task or named.task) or not (dataset := dataset or named.dataset):
            raise UsageError(f"We have no source for TIRA's names of {year}. Give --task and --dataset from its page.")
        return replace(self, task=task, dataset=dataset)


def submitted(model: StrPath, *, trust_code: bool) -> Model:
    """Open a model that is to be submitted. The submission runs any code in it, so that must be trusted."""
    if is_detector(model):
        raise UsageError(f"{model}: is a model of `detect`, which a submission's image does not carry.")
    opened = Model(model, Runtime(trust_code=trust_code))
    opened.require_trust()
    return opened


def shipped_for(year: int | None) -> str:
    """The name of the shipped model for an edition."""
    if year == 2026:
        return "fiction"
    return "sentences" if EDITIONS[year or DEFAULT_YEAR].unit == "sentence" else "default"


def unit_fault(model: Model, year: int | None) -> str | None:
    """What is wrong if `model` reads paragraphs and the edition has sentences, or the other way round."""
    if year is None or not model.manifest.models or (unit := EDITIONS[year].unit) == model.unit:
        return None
    return f"{model.folder} was trained on {model.unit}s, but {year}'s lines are {unit}s. Use -m {shipped_for(year)}."


class Need(NamedTuple):
    """`fault` is None when the need is met, and otherwise says what to do."""

    name: str
    fault: str | None


def _output(*command: str | Path) -> str | None:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None


def working_engine() -> str | None:
    return next((name for name in ("docker", "podman") if _output(name, "info") is not None), None)


def _in_context(checkout: Path, model: StrPath) -> str | None:
    folder, root = Path(model).resolve(), checkout.resolve()
    return folder.relative_to(root).as_posix() if folder.is_relative_to(root / MODELS) else None


def _model_fault(checkout: Path, model: StrPath, year: int | None, *, trust_code: bool) -> str | None:
    try:
        opened = submitted(model, trust_code=trust_code)
        manifest = opened.manifest
        manifest.require_intact(opened.folder, manifest.files)
    except SpanscoreError as error:
        return str(error)
    if fault := unit_fault(opened, year):
        return fault
    if model not in names(SHIPPED) and not _in_context(checkout, model):
        return (
            f"The build cannot see {model}. Copy it there with `pan24 bundle {model} -o {checkout / MODELS / 'NAME'}`."
        )
    if len((_in_context(checkout, model) or "").split()) > 1:
        return f"tira-cli splits its build arguments at spaces. Give {model} a name without one."
    for whole in manifest.models:
        trained = {member.level for member in whole.members}
        if None not in trained and (lacking := [level for level in LEVELS if level not in trained]):
            return f"{model} has no model for {', '.join(lacking)}, and TIRA gives all three levels. Train the rest."
    return None


def needs(
    checkout: Path, model: StrPath, engine: str | None, year: int | None, *, trust_code: bool = False
) -> list[Need]:
    """What a submission of `model` for `year` needs of the clone `checkout`."""
    git = ("git", "-C", str(checkout))
    met = {
        "tira-cli": (find_spec("tira"), "Run `pip install '.[tira]'`."),
        "container engine": (engine, "Neither `docker info` nor `podman info` works. Install or start one."),
        "Dockerfile": ((checkout / "Dockerfile").is_file(), f"There is none in {checkout}."),
        "git remote": (_output(*git, "remote"), "Run `git remote add origin URL`."),
        "git branch": (_output(*git, "symbolic-ref", "--short", "HEAD"), "Run `git switch -c NAME`."),
        "clean tree": (_output(*git, "status", "--porcelain") == "", "Commit or ignore what `git status` lists."),
    }
    found = [Need(name, None if ok else fix) for name, (ok, fix) in met.items()]
    return [*found, Need("model", _model_fault(checkout, model, year, trust_code=trust_code))]


def rebuild_advice(submission: Submission, checkout: Path, model: StrPath) -> str | None:
    """What to do so that the organisers' rebuild, from tracked files with no build arguments, has `model` too."""
    if model in names(SHIPPED):
        if submission.model and submission.model not in names(SHIPPED):
            return f'A rebuild by the organisers would lack {model} and fail. Remove "model" from tira.json.'
        return None
    inside = _in_context(checkout, model)
    tracked = _output("git", "-C", str(checkout), "ls-files", str(inside))
    if tracked and submission.model == inside:
        return None
    return (
        "A rebuild by the organisers would lack this model and fail. To let it work, "
        f'add "model": "{inside}" to tira.json, and commit that with `git add -f {inside}`.'
    )


def commands(
    submission: Submission, checkout: Path, model: StrPath, engine: str, *, trust_code: bool = False
) -> dict[str, list[str]]:
    """Shell lines for each way to submit."""
    build = list(_DOCKER_FORMAT if engine == "docker" else ("--format", "docker"))
    command = submission.command_for(model, trust_code=trust_code)
    if model != "default" or submission.model:
        build += ["--build-arg", f"MODEL={model if model in names(SHIPPED) else _in_context(checkout, model)}"]
    code = ["tira-cli", "code-submission", "--path", str(checkout), "--task", submission.task]
    code += ["--dataset", submission.dataset, "--command", command, "--build-args", " ".join(build)]
    image = [engine, "build", "--platform", "linux/amd64", *build, "-t", _IMAGE, str(checkout)]
    run = ["tira-run", "--image", _IMAGE, "--input-dataset", f"{submission.task}/{submission.dataset}"]
    run += ["--command", command, "--push", "true"]
    return {
        "Build and test, with no upload": [shlex.join([*code, "--dry-run"])],
        "Submit": [shlex.join(code)],
        "Or submit an image, as teams did in 2024": [shlex.join(image), shlex.join(run)],
    }
