"""The cells of the Kaggle notebook."""

from string import Template
from typing import Any

_INTRODUCTION = """\
# spanscore: patent phrase matching

Scores the competition's `test.csv` with the model in the attached data set. It needs no internet."""

_FIND = '''\
import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(os.environ.get("KAGGLE_ROOT", "/kaggle"))


def only(folder, name, fix):
    """Inputs are mounted in several layouts, so they are found by a file's name."""
    found = sorted({path for depth in range(5) for path in folder.glob("*/" * depth + name)})
    if len(found) != 1:
        raise RuntimeError(f"Expected one {name} under {folder}, found {[str(path) for path in found]}. {fix}")
    return found[0]


wheel = only(ROOT / "input", "spanscore-*.whl", "Attach one data set from `uspppm kaggle`.")
model = only(wheel.parent, "manifest.json", "Upload the data set with --dir-mode zip.").parent
test = only(ROOT / "input", "sample_submission.csv", "Attach the competition.").with_name("test.csv")

for path, digest in ((model / "manifest.json", "$manifest"), (wheel, "$wheel")):
    if hashlib.sha256(path.read_bytes()).hexdigest() != digest:
        raise RuntimeError(
            f"{path} is not what this notebook was written for, so the data set holds another upload. "
            "Run `kaggle datasets version`, wait until it is ready, and push the notebook again."
        )

site = tempfile.mkdtemp()
install = ["install", "--quiet", "--no-index", "--no-deps", "--disable-pip-version-check", "--target", site]
subprocess.run([sys.executable, "-m", "pip", *install, str(wheel)], check=True)
sys.path.insert(0, site)'''

_PREDICT = """\
import logging

import uspppm

logging.basicConfig(format="%(message)s")
logging.getLogger("spanscore").setLevel(logging.INFO)

# "auto" tries a real operation on the GPU, and says so if it has to use the CPU.
submission = uspppm.predict(test, ROOT / "working" / "submission.csv", model, device="auto", force=True)
print(f"Verified {uspppm.verify(test, submission):,} rows in {submission}")"""


def notebook(manifest: str, wheel: str) -> dict[str, Any]:
    """It runs only with the model and the code that have these hashes."""
    find = Template(_FIND).substitute(manifest=manifest, wheel=wheel)
    code: dict[str, Any] = {"cell_type": "code", "execution_count": None, "outputs": []}
    cells = [({"cell_type": "markdown"}, _INTRODUCTION), (code, find), (code, _PREDICT)]
    return {
        "cells": [{**kind, "metadata": {}, "source": source} for kind, source in cells],
        "metadata": {
            "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
            "language_info": {"name": "python"},
        },
        "nbformat": 4,
        "nbformat_minor": 4,
    }
