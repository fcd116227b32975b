"""Finding an encoder's files: in a folder, in the Hugging Face cache, or on the hub."""

import logging
from collections.abc import Iterable
from pathlib import Path

from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    hf_hub_url,
    scan_cache_dir,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.errors import CacheNotFound, GatedRepoError, HfHubHTTPError, HFValidationError

from spanscore.errors import AbsentError, SpanscoreError, first_line
from spanscore.io.files import LFS_POINTER, is_lfs_pointer, read_json, sha256
from spanscore.store.manifest import MANIFEST, TOKENIZER, Base, Manifest, TrainedPart

log = logging.getLogger(__name__)

# Data only: a repository's code is never fetched.
_SETTINGS = ["config.json", "tokenizer*.json", "special_tokens_map.json", "added_tokens.json"]
_VOCABULARIES = ["tokenizer.json", "vocab.txt", "vocab.json", "merges.txt", "*.model"]
# The files that tell a model folder of ours, a peft adapter, and any other model.
_MARKERS = (MANIFEST, "adapter_config.json", "config.json")
# A CrossEncoder's own settings.
_FURTHER_SETTINGS = ["modules.json", "config_sentence_transformers.json", "sentence_bert_config.json"]
# Answers that the download waits out.
_BUSY = (429, 500, 502, 503, 504)
_DOWNLOAD_AGAIN = "Delete that encoder from the Hugging Face cache, so that it downloads again."
_WEIGHT_FORMATS = (
    ["model.safetensors", "model-*.safetensors", "model.safetensors.index.json"],
    ["pytorch_model.bin", "pytorch_model-*.bin", "pytorch_model.bin.index.json"],
)


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    return sorted(path for pattern in patterns for path in folder.glob(pattern) if path.is_file())


def weight_files(folder: Path) -> list[Path]:
    """The files that transformers would load from `folder`."""
    return next((files for patterns in _WEIGHT_FORMATS if (files := _matching(folder, patterns))), [])


def setting_files(folder: Path) -> list[Path]:
    """The config and the tokenizer's files that would be read from `folder`."""
    if (folder / "tokenizer.json").is_file():
        return [folder / "config.json", folder / "tokenizer.json"]
    return _matching(folder, _SETTINGS + _VOCABULARIES)


def weight_hashes(folder: Path) -> dict[str, str]:
    """The SHA-256 of each of an encoder's weight files, by name."""
    return {path.name: sha256(path) for path in weight_files(folder)}


def is_local(encoder: str) -> bool:
    return Path(encoder).expanduser().is_dir()


def _lacking(folder: Path) -> list[str]:
    """What an encoder's folder, or a download that broke off, does not have."""
    shards = {name for index in folder.glob("*.index.json") for name in read_json(index).get("weight_map", {}).values()}
    vocabularies = {path.name for path in _matching(folder, _VOCABULARIES)}
    found = {
        "config.json": (folder / "config.json").is_file(),
        "weights": bool(weight_files(folder)) and not (_matching(folder, ["*-of-*"]) and not shards),
        "tokenizer": vocabularies not in (set(), {"vocab.json"}, {"merges.txt"}),
    } | {name: (folder / name).is_file() for name in sorted(shards) if any(folder.glob(f"*{Path(name).suffix}"))}
    return [name for name, present in found.items() if not present]


def locate(encoder: str, revision: str = "") -> Path:
    """The folder of an encoder given by folder or by hub name."""
    if not is_local(encoder):
        if Path(encoder).is_absolute() or encoder.startswith((".", "~")):
            raise SpanscoreError(f"{encoder}: no such encoder folder.")
        return fetch(encoder, revision or None)
    folder = Path(encoder).expanduser()
    if lacking := _lacking(folder):
        raise SpanscoreError(f"{folder}: not a Hugging Face encoder; it has no {' and no '.join(lacking)}.")
    require_one_model(folder)
    require_real_files(weight_files(folder))
    return folder


def require_one_model(folder: Path) -> None:
    """transformers applies any adapter that lies beside the weights, even if they already have it merged."""
    if (folder / "adapter_config.json").is_file() and weight_files(folder):
        raise SpanscoreError(
            f"{folder}: holds both whole weights and a peft adapter, so the adapter might be applied twice. "
            "Move the files adapter_* away if it is merged, and the whole weights if it is not."
        )


def require_real_files(paths: Iterable[Path]) -> None:
    for path in paths:
        if is_lfs_pointer(path):
            raise SpanscoreError(f"{path}: {LFS_POINTER}.")


def _download(name: str, revision: str | None) -> Path:
    try:
        # One request first: with no network, the download itself would retry for half a minute.
        get_hf_file_metadata(hf_hub_url(name, "config.json", revision=revision), timeout=constants.HF_HUB_ETAG_TIMEOUT)
    except HfHubHTTPError as error:
        if error.response.status_code not in _BUSY:
            raise
    for weights in _WEIGHT_FORMATS:
        patterns = _SETTINGS + _FURTHER_SETTINGS + _VOCABULARIES + weights
        folder = Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
        if not (lacking := _lacking(folder)):
            return folder
    raise FileNotFoundError(f"it has no {' and no '.join(lacking)}")


def _cached_snapshots(name: str, revision: str | None, marker: str = "config.json") -> list[Path]:
    """The folders in the Hugging Face cache that may hold `name`, which has a file `marker`, the likeliest first."""
    try:
        config = try_to_load_from_cache(name, marker, constants.HF_HUB_CACHE, revision)
        if isinstance(config, str):
            return [Path(config).parent]
        # A download by commit leaves no record of which commit `main` is, so the newest one stands for it.
        repositories = (
            [] if revision else [repo for repo in scan_cache_dir(constants.HF_HUB_CACHE).repos if repo.repo_id == name]
        )
    except (CacheNotFound, HFValidationError):
        return []
    revisions = [revision for repository in repositories for revision in repository.revisions]
    return [cached.snapshot_path for cached in sorted(revisions, key=lambda cached: -cached.last_modified)]


def fetch(name: str, revision: str | None = None) -> Path:
    """The cached snapshot of `name`, downloaded first if need be. A cached one needs no network."""
    cached = _cached_snapshots(name, revision)
    if whole := [folder for folder in cached if not _lacking(folder)]:
        return whole[0]
    log.info("Downloading the encoder %s.", name)
    try:
        return _download(name, revision)
    except GatedRepoError as error:
        raise AbsentError(
            f"The encoder '{name}' is gated. Accept its terms on the hub, then set HF_TOKEN or run `hf auth login`."
        ) from error
    except Exception as error:  # the hub's HTTP library, and so its errors, differ by version
        state = f"its cached copy has no {' and no '.join(_lacking(cached[0]))}," if cached else "is not cached"
        raise AbsentError(
            f"The encoder '{name}' is not a folder, {state} and cannot be downloaded ({first_line(error)}). "
            "Check the name, then run once with a network, or point HF_HOME at a cache that holds it."
        ) from error


def fetch_model(name: str, revision: str | None = None) -> Path:
    """The cached snapshot of a model folder, a peft adapter or a classifier on the hub, downloaded if need be."""
    for marker in _MARKERS:
        for folder in _cached_snapshots(name, revision, marker):
            if _is_whole_model(folder):
                return folder
    log.info("Downloading the model %s.", name)
    try:
        found = next((marker for marker in _MARKERS[:2] if _is_on_the_hub(name, marker, revision)), None)
        if found == MANIFEST:
            return Path(snapshot_download(name, revision=revision))
        if found is None:
            return _download(name, revision)
        patterns = [*_SETTINGS, *_VOCABULARIES, "adapter_config.json", "adapter_model.safetensors"]
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
    except Exception as error:  # the hub's HTTP library, and so its errors, differ by version
        raise AbsentError(
            f"{name}: is no file or folder here, is not cached, and cannot be downloaded ({first_line(error)}). "
            "Check the name. For a private or gated model, set HF_TOKEN or run `hf auth login`."
        ) from error


def _is_whole_model(folder: Path) -> bool:
    """A download may have broken off."""
    if (folder / MANIFEST).is_file():
        return all((folder / path).is_file() for path in read_json(folder / MANIFEST).get("files", ()))
    return (folder / "adapter_model.safetensors").is_file() or not _lacking(folder)


def _is_on_the_hub(name: str, file: str, revision: str | None) -> bool:
    try:
        get_hf_file_metadata(hf_hub_url(name, file, revision=revision), timeout=constants.HF_HUB_ETAG_TIMEOUT)
    except HfHubHTTPError:
        return False
    return True


def locate_base(folder: Path, base: Base) -> Path:
    """The folder with exactly the weights that the adapter was trained on."""
    if base.folder:
        return folder / base.folder
    snapshot = fetch(base.name, base.revision)
    if weight_hashes(snapshot) != base.hashes:
        raise SpanscoreError(
            f"{snapshot}: these are not the weights of {base.name} that the model was trained on. {_DOWNLOAD_AGAIN}"
        )
    return snapshot


def locate_tokenizer(folder: Path, manifest: Manifest, part: TrainedPart) -> Path:
    """Exactly the `tokenizer.json` that `part` of the model `folder` was trained with: its own, or its base's."""
    if not (part.base and part.base.tokenizer):
        manifest.require_intact(folder, [f"{part.name}/{TOKENIZER}"])
        return folder / part.name / TOKENIZER
    path = fetch(part.base.name, part.base.revision) / TOKENIZER
    if not path.is_file() or sha256(path) != part.base.tokenizer:
        raise SpanscoreError(f"{path}: is not the tokenizer that the model was trained with. {_DOWNLOAD_AGAIN}")
    return path
