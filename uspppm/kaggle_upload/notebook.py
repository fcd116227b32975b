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


def only(folder, name, fix, outside=None):
    """Inputs are mounted in several layouts, so they are found by a file's name."""
    found = sorted({path for depth in range(5) for path in folder.glob("*/" * depth + name)})
    # A system.py may bring files of the same names, which lie inside the model.
    found = [path for path in found if outside not in path.parents]
    found = [path for path in found if not any(other.parent in path.parent.parents for other in found)]
    if len(found) != 1:
        raise RuntimeError(f"Expected one {name} under {folder}, found {[str(path) for path in found]}. {fix}")
    return found[0]


wheel = only(ROOT / "input", "spanscore-*.whl", "Attach one data set from `uspppm kaggle`.")
model = only(wheel.parent, "manifest.json", "Upload the data set with --dir-mode zip.").parent
test = only(ROOT / "input", "sample_submission.csv", "Attach the competition.", outside=model).with_name("test.csv")

for path, digest in ((model / "manifest.json", "$manifest"), (wheel, "$wheel")):
    if hashlib.sha256(path.read_bytes()).hexdigest() != digest:
        raise RuntimeError(
            f"{path} is not what this notebook was written for, so the data set holds another upload. "
            "Run `kaggle datasets version`, wait until it is ready, and push the notebook again."
        )

site = tempfile.mkdtemp()
install = ["install", "--quiet", "--no-index", "--no-deps", "--disable-pip-version-check", "--target", site]
# The other wheels are those that a system.py asks for. pip picks each one's build for this Python.
others = sorted({path.name.partition("-")[0] for path in wheel.parent.glob("*.whl") if path != wheel})
subprocess.run([sys.executable, "-m", "pip", *install, "--find-links", wheel.parent, wheel, *others], check=True)
sys.path.insert(0, site)'''

_PREDICT = """\
import logging

import uspppm

logging.basicConfig(format="%(message)s")
logging.getLogger("spanscore").setLevel(logging.INFO)

# "auto" tries a real operation on the GPU, and says so if it has to use the CPU.
output = ROOT / "working" / "submission.csv"
submission = uspppm.predict(test, output, model, device="auto", force=True, keep_going=True, trust_code=$trust_code)
print(f"Verified {uspppm.verify(test, submission):,} rows in {submission}")"""


def notebook(manifest: str, wheel: str, *, trust_code: bool) -> dict[str, Any]:
    """It runs only with the model and the code that have these hashes."""
    find = Template(_FIND).substitute(manifest=manifest, wheel=wheel)
    code: dict[str, Any] = {"cell_type": "code", "execution_count": None, "outputs": []}
    cells = [
        ({"cell_type": "markdown"}, _INTRODUCTION),
        (code, find),
        (code, Template(_PREDICT).substitute(trust_code=trust_code)),
    ]
    return {
        "cells": [{**kind, "metadata": {}, "source": source} for kind, source in cells],
        "metadata": {
            "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
            "language_info": {"name": "python"},
        },
        "nbformat": 4,
        "nbformat_minor": 4,
    }
