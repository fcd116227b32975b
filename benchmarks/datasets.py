"""The data sets that the published figures rest on, and their checksums."""

import hashlib
from pathlib import Path
from typing import Any

from benchmarks.experiments import ROOT
from spanscore.io.files import read_json, sha256

DATA_SETS = ROOT / "benchmarks/datasets.json"


def recorded() -> dict[str, Any]:
    """By name, each one's `files` as a pattern under the data's folder, its `source` and its `checksum`."""
    return dict(read_json(DATA_SETS))


def checksum(data: Path, pattern: str) -> str | None:
    """The SHA-256 of what `sha256sum` prints for the matching files in order, or None if there are none."""
    paths = sorted(path.relative_to(data).as_posix() for path in data.glob(pattern) if path.is_file())
    listing = "".join(f"{sha256(data / path)}  {path}\n" for path in paths)
    return hashlib.sha256(listing.encode()).hexdigest() if paths else None
