"""Finding an encoder's files: in a folder, in the Hugging Face cache, or on the hub."""

import logging
from pathlib import Path

from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url, snapshot_download

from spanscore.errors import AbsentError, SpanscoreError, first_line
from spanscore.io.files import sha256
from spanscore.store.manifest import Base

log = logging.getLogger(__name__)

# Data only: a repository's code is never fetched.
_SETTINGS = ["config.json", "tokenizer*.json", "special_tokens_map.json", "added_tokens.json"]
_VOCABULARIES = ["tokenizer.json", "vocab.txt", "vocab.json", "merges.txt", "*.model"]
_WEIGHT_FORMATS = (
    ["model.safetensors", "model-*.safetensors", "model.safetensors.index.json"],
    ["pytorch_model.bin", "pytorch_model-*.bin", "pytorch_model.bin.index.json"],
)


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    return sorted(path for pattern in patterns for path in folder.glob(pattern) if path.is_file())


def weight_files(folder: Path) -> list[Path]:
    """The files that transformers would load from `folder`."""
    return next((files for patterns in _WEIGHT_FORMATS if (files := _matching(folder, patterns))), [])


def weight_hashes(folder: Path) -> dict[str, str]:
    return {path.name: sha256(path) for path in weight_files(folder)}


def is_local(encoder: str) -> bool:
    return Path(encoder).expanduser().is_dir()


def _lacking(folder: Path) -> list[str]:
    found = {
        "config.json": (folder / "config.json").is_file(),
        "weights": bool(weight_files(folder)),
        "tokenizer": bool(_matching(folder, _VOCABULARIES)),
    }
    return [name for name, present in found.items() if not present]


def locate(encoder: str) -> Path:
    """The folder of an encoder given by folder or by hub name."""
    if not is_local(encoder):
        if Path(encoder).is_absolute() or encoder.startswith((".", "~")):
            raise SpanscoreError(f"{encoder}: no such encoder folder.")
        return fetch(encoder)
    folder = Path(encoder).expanduser()
    if lacking := _lacking(folder):
        raise SpanscoreError(f"{folder}: not a Hugging Face encoder; it has no {' and no '.join(lacking)}.")
    return folder


def fetch(name: str, revision: str | None = None) -> Path:
    """The cached snapshot of `name`, downloaded first if need be. A cached one needs no network."""

    def snapshot(*, offline: bool) -> Path:
        for weights in _WEIGHT_FORMATS:
            patterns = _SETTINGS + _VOCABULARIES + weights
            folder = Path(snapshot_download(name, revision=revision, allow_patterns=patterns, local_files_only=offline))
            if not (lacking := _lacking(folder)):
                return folder
        raise FileNotFoundError(f"it has no {' and no '.join(lacking)}")

    try:
        return snapshot(offline=True)
    except (OSError, ValueError):
        log.info("Downloading the encoder %s.", name)
    try:
        # One request first: with no network, the download itself would retry for half a minute.
        get_hf_file_metadata(hf_hub_url(name, "config.json", revision=revision), timeout=constants.HF_HUB_ETAG_TIMEOUT)
        return snapshot(offline=False)
    except Exception as error:  # the hub's HTTP library, and so its errors, differ by version
        raise AbsentError(
            f"The encoder '{name}' is not a folder, is not cached and cannot be downloaded ({first_line(error)}). "
            "Check the name, then run once with a network, or point HF_HOME at a cache that holds it."
        ) from error


def locate_base(folder: Path, base: Base) -> Path:
    """The folder with exactly the weights that the adapter was trained on."""
    if base.folder:
        return folder / base.folder
    snapshot = fetch(base.name, base.revision)
    if weight_hashes(snapshot) != base.hashes:
        raise SpanscoreError(
            f"{snapshot}: these are not the weights of {base.name} that the model was trained on. "
            "Delete that encoder from the Hugging Face cache, so that it downloads again."
        )
    return snapshot
