"""What made a model: the commit, the libraries and the hardware. No names of hosts or users."""

import json
import os
import platform
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from spanscore import __version__

# The folder that holds our packages.
ROOT = Path(__file__).resolve().parents[2]
_LIBRARIES = ("torch", "transformers", "tokenizers", "safetensors", "accelerate", "peft", "numpy", "scikit-learn")


def _git(*arguments: str) -> str | None:
    """What git prints in our checkout, or None if we do not run from one."""
    if (ROOT / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            return subprocess.run(["git", "-C", ROOT, *arguments], capture_output=True, text=True, check=True).stdout
    return None


def uncommitted(paths: Sequence[str]) -> list[str]:
    """The files of our checkout, among or under `paths`, that are new or differ from its last commit."""
    status = _git("status", "--porcelain", "--untracked-files=all", "--no-renames", "--", *paths) or ""
    return [line[3:] for line in status.splitlines()]


def commit() -> str | None:
    """The commit of our checkout or git install, with `+modified` if tracked files differ."""
    if described := _git("describe", "--always", "--abbrev=40", "--exclude=*", "--dirty=+modified"):
        return described.strip()
    with suppress(metadata.PackageNotFoundError, KeyError):
        origin = json.loads(metadata.distribution("spanscore").read_text("direct_url.json") or "{}")
        return str(origin["vcs_info"]["commit_id"])
    return None


def versions() -> dict[str, str]:
    found = {"spanscore": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def hardware() -> dict[str, str | int | None]:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {"system": platform.system(), "cpu": processor, "cores": os.cpu_count()}
