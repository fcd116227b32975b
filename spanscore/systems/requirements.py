"""The packages that the scripts in a model folder ask for.

`python -m spanscore.systems.requirements FOLDER` is the Dockerfile's step that installs them.
"""

import subprocess
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from spanscore.errors import SpanscoreError
from spanscore.io.text import decode
from spanscore.io.user_code import REQUIREMENTS


def requirement_files(model: Path) -> list[Path]:
    return sorted(model.glob(f"*/{REQUIREMENTS}"))


def _listed(model: Path) -> list[Requirement]:
    listed = []
    for path in requirement_files(model):
        for number, line in enumerate(decode(path.read_bytes(), str(path)).splitlines(), 1):
            try:
                listed += [Requirement(text)] if (text := line.partition("#")[0].strip()) else []
            except InvalidRequirement as error:
                raise SpanscoreError(
                    f"{REQUIREMENTS}, line {number}: '{line}' names no package to download."
                ) from error
    return listed


def _closure(requirements: Iterable[Requirement]) -> dict[str, str]:
    """Those packages and all that they need, by name, each pinned to its version here if it is installed."""
    found: dict[str, str] = {}
    waiting = [(requirement, set[str]()) for requirement in requirements]
    while waiting:
        requirement, wanted = waiting.pop()
        name = canonicalize_name(requirement.name)
        marker = requirement.marker
        if name in found or (marker and not any(marker.evaluate({"extra": extra}) for extra in {"", *wanted})):
            continue
        try:
            installed = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            found[name] = f"{name}{requirement.specifier}"
        else:
            fits = requirement.specifier.contains(installed.version, prereleases=True)
            found[name] = f"{name}=={installed.version}" if fits else f"{name}{requirement.specifier}"
            waiting += [(Requirement(text), requirement.extras) for text in installed.requires or ()]
    return found


def download_wheels(model: Path, target: Path, present: Iterable[str], python: str) -> None:
    """Download Linux wheels of what the scripts in `model` need, for this Python and for the version `python`.

    The packages that are `present` where the model will run are left out, and so is all that they need.
    """
    known = _closure(map(Requirement, present))
    if not (needed := [pin for name, pin in _closure(_listed(model)).items() if name not in known]):
        return
    platforms = [f"--platform=manylinux{tag}_x86_64" for tag in ("2014", "_2_17", "_2_27", "_2_28", "_2_34")]
    for version in {python, f"{sys.version_info.major}.{sys.version_info.minor}"}:
        flags = ["--quiet", "--no-deps", "--only-binary=:all:", f"--python-version={version}", *platforms]
        command = [sys.executable, "-m", "pip", "download", *flags, "--dest", str(target), *needed]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            cause = (done.stderr.strip().splitlines() or ["pip failed"])[-1]
            raise SpanscoreError(f"The packages in {REQUIREMENTS} must travel as wheels, and one has none: {cause}")


if __name__ == "__main__":
    if flags := [f"--requirement={path}" for path in requirement_files(Path(sys.argv[1]))]:
        sys.exit(subprocess.run([sys.executable, "-m", "pip", "install", *flags]).returncode)
