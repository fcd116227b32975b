"""`tira.json`, what `tira-cli` needs of a checkout, and the commands that submit it."""

import shlex
import subprocess
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from evaluator.pan.editions import DEFAULT_YEAR, EDITIONS
from evaluator.pan.layout import LEVELS
from pan24.model import Model
from pan24.recipe import SHIPPED
from spanscore.errors import SpanscoreError, UsageError
from spanscore.io.files import StrPath, read_json
from spanscore.store.catalogue import names

# The one folder of models that .dockerignore lets into a build.
MODELS = "models"
_IMAGE = "spanscore-pan24"
# Docker Desktop otherwise writes OCI images, which TIRA refuses.
_DOCKER_FORMAT = ("--output", "type=docker", "--provenance=false")


@dataclass(frozen=True)
class Submission:
    task: str
    dataset: str
    command: str

    @classmethod
    def read(cls, checkout: Path) -> "Submission":
        path = checkout / "tira.json"
        if not path.is_file():
            raise SpanscoreError(f"{path}: no such file. Run this in a clone of spanscore, or give one with --path.")
        values = read_json(path)
        for key in ("task", "dataset", "command"):
            if not isinstance(values, dict) or not isinstance(values.get(key), str) or not values[key].strip():
                raise SpanscoreError(f'{path}: "{key}" is missing or is not text.')
        submission = cls(values["task"], values["dataset"], values["command"])
        if '"' in submission.command:
            raise SpanscoreError(f"{path}: TIRA wraps the command in double quotes, so it must hold none.")
        return submission

    def of(self, year: int | None, task: str | None, dataset: str | None) -> "Submission":
        """For another year, or other names."""
        named = EDITIONS[year] if year else self
        if not (task := task or named.task) or not (dataset := dataset or named.dataset):
            raise UsageError(f"We have no source for TIRA's names of {year}. Give --task and --dataset from its page.")
        return replace(self, task=task, dataset=dataset)


def shipped_for(year: int | None) -> str:
    return "sentences" if EDITIONS[year or DEFAULT_YEAR].unit == "sentence" else "default"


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


def _model_fault(checkout: Path, model: StrPath) -> str | None:
    try:
        folder, manifest = (opened := Model(model)).folder, opened.manifest
        manifest.require_intact(folder, manifest.files)
    except SpanscoreError as error:
        return str(error)
    if folder.parent != SHIPPED and not _in_context(checkout, model):
        return f"The build cannot see {model}. Move it into {checkout / MODELS}."
    if len((_in_context(checkout, model) or "").split()) > 1:
        return f"tira-cli splits its build arguments at spaces. Give {model} a name without one."
    routes = {member.route for member in manifest.members}
    if None not in routes and (lacking := [level for level in LEVELS if level not in routes]):
        return f"{model} has no model for {', '.join(lacking)}, and TIRA gives all three levels. Train the rest."
    return None


def needs(checkout: Path, model: StrPath, engine: str | None) -> list[Need]:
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
    return [*found, Need("model", _model_fault(checkout, model))]


def commands(submission: Submission, checkout: Path, model: StrPath, engine: str) -> dict[str, list[str]]:
    """Shell lines for each way to submit."""
    build = list(_DOCKER_FORMAT if engine == "docker" else ("--format", "docker"))
    if model != "default":
        inside = model if model in names(SHIPPED) else f"{MODELS}/{Path(model).name}"
        build += ["--build-arg", f"MODEL={_in_context(checkout, model) or inside}"]
    code = ["tira-cli", "code-submission", "--path", str(checkout), "--task", submission.task]
    code += ["--dataset", submission.dataset, "--command", submission.command, "--build-args", " ".join(build)]
    image = [engine, "build", "--platform", "linux/amd64", *build, "-t", _IMAGE, str(checkout)]
    run = ["tira-run", "--image", _IMAGE, "--input-dataset", f"{submission.task}/{submission.dataset}"]
    run += ["--command", submission.command, "--push", "true"]
    return {
        "Build and test, with no upload": [shlex.join([*code, "--dry-run"])],
        "Submit": [shlex.join(code)],
        "Or submit an image, as teams did in 2024": [shlex.join(image), shlex.join(run)],
    }
