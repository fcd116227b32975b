"""Running a command as the platforms do: with no network and no cached models."""

import os
import shutil
import subprocess
from pathlib import Path

_UNSHARE = ("unshare", "--map-root-user", "--net")


def network_cut() -> list[str]:
    """The words to put before a command to take its network away, or none where the system cannot."""
    works = shutil.which("unshare") and not subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode
    return list(_UNSHARE) if works else []


def bare_environment(home: Path, *, cut: bool) -> dict[str, str]:
    """Our environment with an empty model cache. Unless the network is `cut`, the hub is told to stay offline."""
    dropped = ("HF_", "HUGGINGFACE_", "TRANSFORMERS_", "XDG_", "PYTHONPATH")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    return kept | {"HF_HOME": str(home)} | ({} if cut else {"HF_HUB_OFFLINE": "1"})
