"""What Kaggle needs for an offline submission: a data set, a notebook and their metadata."""

import re
import shlex
from pathlib import Path

from spanscore.errors import UsageError
from spanscore.inference.ensemble import model_folder
from spanscore.io.files import StrPath, new_folder, require_outside, write_json
from spanscore.io.wheels import write_wheel
from uspppm.kaggle_upload.notebook import notebook
from uspppm.prediction import SHIPPED, bundle
from uspppm.recipe import TASK

COMPETITION = "us-patent-phrase-to-phrase-matching"
NOTEBOOK = "notebook/submission.ipynb"
_SUFFIX = "-submit"
# Kaggle's limits for a slug and a title. The notebook's name is the data set's with the suffix.
_LENGTHS = range(6, 51 - len(_SUFFIX))


def kaggle(output: StrPath, owner: str, model: StrPath = "default", *, name: str = "spanscore-uspppm") -> list[str]:
    """Write `dataset/` and `notebook/` into the new folder `output`. Returns the commands that upload them."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", owner):
        raise UsageError(f"'{owner}' is not a Kaggle user name. Give the last part of your profile's address.")
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name) or len(name) not in _LENGTHS:
        raise UsageError(f"The name '{name}' must be {_LENGTHS[0]} to {_LENGTHS[-1]} of a-z, 0-9 and single hyphens.")
    folder = Path(output)
    require_outside(folder, model_folder(model, SHIPPED, TASK))
    with new_folder(folder) as target:
        bundle(model, target / "dataset/model")
        write_wheel(target / "dataset")
        # "other", because the base encoder's own licence applies.
        dataset = {"id": f"{owner}/{name}", "title": name, "licenses": [{"name": "other"}]}
        write_json(target / "dataset/dataset-metadata.json", dataset)
        write_json(target / NOTEBOOK, notebook())
        kernel = {
            "id": f"{owner}/{name}{_SUFFIX}",
            "title": f"{name}{_SUFFIX}",
            "code_file": Path(NOTEBOOK).name,
            "language": "python",
            "kernel_type": "notebook",
            "is_private": True,
            "enable_gpu": True,
            "enable_internet": False,
            # Current torch builds have no kernels for the P100.
            "machine_shape": "NvidiaTeslaT4",
            "dataset_sources": [dataset["id"]],
            "competition_sources": [COMPETITION],
        }
        write_json(target / "notebook/kernel-metadata.json", kernel)
    return [
        shlex.join(["kaggle", "datasets", "create", "-p", str(folder / "dataset"), "--dir-mode", "zip"]),
        shlex.join(["kaggle", "kernels", "push", "-p", str(folder / "notebook")]),
    ]
