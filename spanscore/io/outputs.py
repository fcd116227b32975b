"""Where a command may write: never over an input, never inside a model, and never over a file that is not its own."""

import glob
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from spanscore.errors import SpanscoreError
from spanscore.io.files import StrPath, content_hash, scratch_name, sha256, sweep


def cache_folder() -> Path:
    """Our own cache, beside Hugging Face's downloads."""
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "spanscore")


def _is_model(folder: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        if (folder / "manifest.json").is_file():
            return {"format_version", "task", "files"} <= set(json.loads((folder / "manifest.json").read_bytes()))
    return False


def require_outside_models(path: Path, *, may_be_one: bool = False) -> None:
    """Refuse a `path` in any model folder, which holds only what its manifest lists.

    `may_be_one` allows a path that is itself a model folder, as the output of a resumed training is.
    """
    resolved = path.resolve()
    for folder in resolved.parents if may_be_one else (resolved, *resolved.parents):
        if _is_model(folder):
            raise SpanscoreError(f"{path}: lies inside the model {folder}. Choose another output.")


def require_writable_folder(folder: Path, *, may_be_a_model: bool = False) -> None:
    """Fail now, not after the slow work, if `folder` cannot take files. Leaves nothing behind."""
    try:
        require_outside_models(folder, may_be_one=may_be_a_model)
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not existing.is_dir():
            raise SpanscoreError(f"{folder}: {existing} is a file, not a folder. Choose another output.")
        with tempfile.TemporaryFile(dir=existing):
            pass
    except OSError as error:
        raise SpanscoreError(f"{folder}: cannot be written: {error.strerror}. Choose another output.") from error


def require_writable_file(path: Path, inputs: Iterable[StrPath], *, force: bool) -> None:
    """Fail now, not after the slow work, if writing `path` would fail or lose data.

    Args:
        path: The file to write.
        inputs: Every file and folder that the call reads. None of their files is replaced, even with `force`.
        force: Allows replacing a file that `remember_output` has no record of.
    """
    require_outside_models(path)
    require_writable_folder(path.parent)
    if path.is_dir():
        raise SpanscoreError(f"{path}: is a folder. Give a file name.")
    if not path.exists():
        return
    if not path.is_file():
        raise SpanscoreError(f"{path}: is a device or a pipe, which cannot be replaced whole. Give a file name.")
    ours = not path.stat().st_size or _receipt(path).exists()
    for source in filter(Path.exists, map(Path, inputs)):
        in_folder = source.is_dir() and path.resolve().is_relative_to(source.resolve())
        if path.samefile(source) or (in_folder and not ours):
            raise SpanscoreError(f"{path}: is also an input and would be overwritten. Choose another output.")
    if not ours and not force:
        raise SpanscoreError(
            f"{path}: exists, and is not an unchanged output of ours. Choose another, or replace it with --force."
        )


def _receipt(path: Path) -> Path:
    return cache_folder() / "outputs" / content_hash([str(path.resolve()), sha256(path)])[:32]


def remember_output(path: Path) -> None:
    """Record that we wrote exactly these bytes at `path`, so that the next run may replace them."""
    # Without a cache, as in a container, the next run asks for --force.
    with suppress(OSError):
        receipt = _receipt(path)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder whose files `path`, which must be new or empty, gets only if the block succeeds."""
    require_writable_folder(path)
    target = path.resolve()
    for folder in (target.parent, target):
        sweep(folder, glob.escape(target.name))
    if (existing := target.exists()) and any(target.iterdir()):
        raise SpanscoreError(f"{path}: is not empty. Choose a new folder.")
    # A folder that exists may be a mount point, which cannot be replaced, so it is filled from within.
    scratch = (target if existing else target.parent) / scratch_name(target.name)
    try:
        scratch.mkdir(parents=True)
        yield scratch
        if existing:
            # Files last: a model exists once its manifest does.
            for child in sorted(scratch.iterdir(), key=lambda child: (child.is_file(), child.suffix == ".json")):
                child.rename(target / child.name)
        else:
            scratch.rename(target)
    except OSError as error:
        raise SpanscoreError(f"{path}: cannot be written: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
