"""What Kaggle needs for an offline submission: a data set, a notebook and their metadata."""

import os
import re
import shlex
from pathlib import Path

from spanscore.arguments import checked
from spanscore.errors import UsageError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath, sha256, write_json
from spanscore.io.outputs import new_folder
from spanscore.store.manifest import MANIFEST
from spanscore.systems.copies import write_bundle
from uspppm.kaggle_upload.notebook import notebook
from uspppm.model import Model

COMPETITION = "us-patent-phrase-to-phrase-matching"
NOTEBOOK = "notebook/submission.ipynb"
_SUFFIX = "-submit"
_KAGGLES_PYTHON = "3.12"
_IN_KAGGLES_IMAGE = ("torch", "transformers", "accelerate", "peft", "pandas", "scikit-learn")
# Kaggle's limits for a slug and a title. The notebook's name is the data set's with the suffix.
_LENGTHS = range(6, 51 - len(_SUFFIX))


def _command(*words: str | Path) -> str:
    """A line for any shell. Only double quotes mean the same to `cmd.exe`, and it takes forward slashes too."""
    return " ".join(_quoted(word.as_posix() if isinstance(word, Path) else word) for word in words)


def _quoted(text: str) -> str:
    if shlex.quote(text) == text:
        return text
    # A POSIX shell would expand these even within double quotes.
    return shlex.quote(text) if os.name != "nt" and re.search(r'[$`"!\\]', text) else f'"{text}"'


def later_upload(folder: Path) -> str:
    """The command that replaces a data set that exists with the one in `folder`."""
    return _command("kaggle", "datasets", "version", "-p", folder / "dataset", "--dir-mode", "zip", "-m", "update")


@checked
def kaggle(
    output: StrPath, owner: str, model: StrPath = "default", *, name: str = "spanscore-uspppm", trust_code: bool = False
) -> list[str]:
    """Write an offline submission, and return the commands that upload it.

    Args:
        output: A new folder, for `dataset/` and `notebook/`.
        owner: Your Kaggle user name.
        model: Anything that `load` takes.
        name: The data set's name on Kaggle.
        trust_code: Allows the notebook to run the code in a model folder.
    """
    # Not at the top: the notebook imports this package, and Kaggle's image need not have what packs a wheel.
    from spanscore.io.wheels import write_wheel
    from spanscore.systems.requirements import download_wheels

    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", owner):
        raise UsageError(f"'{owner}' is not a Kaggle user name. Give the last part of your profile's address.")
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name) or len(name) not in _LENGTHS:
        raise UsageError(f"The name '{name}' must be {_LENGTHS[0]} to {_LENGTHS[-1]} of a-z, 0-9 and single hyphens.")
    folder = Path(output)
    opened = Model(model, Runtime(trust_code=trust_code))
    opened.require_trust()
    with new_folder(folder) as target:
        write_bundle(opened, target / "dataset/model")
        download_wheels(target / "dataset/model", target / "dataset", _IN_KAGGLES_IMAGE, _KAGGLES_PYTHON)
        wheel = write_wheel(target / "dataset")
        # "other", because the base encoder's own licence applies.
        dataset = {"id": f"{owner}/{name}", "title": name, "licenses": [{"name": "other"}]}
        write_json(target / "dataset/dataset-metadata.json", dataset)
        write_json(
            target / NOTEBOOK,
            notebook(sha256(target / "dataset/model" / MANIFEST), sha256(wheel), trust_code=opened.manifest.has_code),
        )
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
        _command("kaggle", "datasets", "create", "-p", folder / "dataset", "--dir-mode", "zip"),
        _command("kaggle", "kernels", "push", "-p", folder / "notebook"),
    ]
