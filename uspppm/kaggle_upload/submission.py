"""What Kaggle needs for an offline submission: a data set, a notebook and their metadata."""

import re
import shlex
from pathlib import Path

from spanscore.arguments import checked
from spanscore.errors import UsageError
from spanscore.io.files import StrPath, sha256, write_json
from spanscore.io.outputs import new_folder
from spanscore.io.wheels import write_wheel
from spanscore.store.manifest import MANIFEST
from uspppm.kaggle_upload.notebook import notebook
from uspppm.prediction import bundle

COMPETITION = "us-patent-phrase-to-phrase-matching"
NOTEBOOK = "notebook/submission.ipynb"
_SUFFIX = "-submit"
# Kaggle's limits for a slug and a title. The notebook's name is the data set's with the suffix.
_LENGTHS = range(6, 51 - len(_SUFFIX))


def later_upload(folder: Path) -> str:
    """The command that replaces a data set that exists with the one in `folder`."""
    return shlex.join(
        ["kaggle", "datasets", "version", "-p", str(folder / "dataset"), "--dir-mode", "zip", "-m", "update"]
    )


@checked
def kaggle(output: StrPath, owner: str, model: StrPath = "default", *, name: str = "spanscore-uspppm") -> list[str]:
    """Write an offline submission, and return the commands that upload it.

    Args:
        output: A new folder, for `dataset/` and `notebook/`.
        owner: Your Kaggle user name.
        model: A shipped model's name, or a model folder.
        name: The data set's name on Kaggle.
    """
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", owner):
        raise UsageError(f"'{owner}' is not a Kaggle user name. Give the last part of your profile's address.")
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name) or len(name) not in _LENGTHS:
        raise UsageError(f"The name '{name}' must be {_LENGTHS[0]} to {_LENGTHS[-1]} of a-z, 0-9 and single hyphens.")
    folder = Path(output)
    with new_folder(folder) as target:
        bundle(model, target / "dataset/model")
        wheel = write_wheel(target / "dataset")
        # "other", because the base encoder's own licence applies.
        dataset = {"id": f"{owner}/{name}", "title": name, "licenses": [{"name": "other"}]}
        write_json(target / "dataset/dataset-metadata.json", dataset)
        write_json(target / NOTEBOOK, notebook(sha256(target / "dataset/model" / MANIFEST), sha256(wheel)))
        kernel = {
            "id": f"{owner}/{name}{_SUFFIX}",
            "title": f"{name}{_SUFFIX}",
            "code_file": Path(NOTEBOOK).name,
            "language": "python",
            "kernel_type": "notebook",
            "is_private": True,
            "enable_gpu": True,
            "enable_internet": False,
            "machine_shape": "NvidiaTeslaT4",
            "dataset_sources": [dataset["id"]],
            "competition_sources": [COMPETITION],
        }
        write_json(target / "notebook/kernel-metadata.json", kernel)
    return [
        shlex.join(["kaggle", "datasets", "create", "-p", str(folder / "dataset"), "--dir-mode", "zip"]),
        shlex.join(["kaggle", "kernels", "push", "-p", str(folder / "notebook")]),
    ]
