"""Our own wheel, packed from the running installation, which has no source tree to build from."""

import os
from importlib import metadata
from pathlib import Path
from unittest.mock import patch

from wheel.wheelfile import WheelFile

from spanscore import __version__
from spanscore.errors import SpanscoreError

_PACKAGES = ("spanscore", "evaluator", "authorship", "pan24", "uspppm")
_WHEEL = "Wheel-Version: 1.0\nGenerator: spanscore\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def write_wheel(folder: Path) -> Path:
    """The code and recipes, without the shipped models."""
    try:
        installed = metadata.distribution("spanscore")
    except metadata.PackageNotFoundError as error:
        raise SpanscoreError("spanscore is not installed, so its wheel cannot be made. Run `pip install .`") from error
    root = Path(__file__).parents[2]
    info = f"spanscore-{__version__}.dist-info"
    files = {
        path.relative_to(root).as_posix(): path.read_bytes()
        for package in _PACKAGES
        for path in sorted((root / package).rglob("*"))
        if path.suffix in (".py", ".toml", ".typed", ".html", ".md", ".jinja")
        and "models" not in path.relative_to(root).parts
    }
    files[f"{info}/METADATA"] = (installed.read_text("METADATA") or installed.read_text("PKG-INFO") or "").encode()
    files[f"{info}/entry_points.txt"] = (installed.read_text("entry_points.txt") or "").encode()
    files[f"{info}/WHEEL"] = _WHEEL.encode()
    path = folder / f"spanscore-{__version__}-py3-none-any.whl"
    # With a fixed date, so that the same code has the same hash.
    with patch.dict(os.environ, SOURCE_DATE_EPOCH="315532800"), WheelFile(path, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path
