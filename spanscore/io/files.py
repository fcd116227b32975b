"""Whole-or-nothing writes, hashes and JSON files."""

import errno
import glob
import hashlib
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spanscore.errors import SpanscoreError

StrPath = str | os.PathLike[str]


def _scratch(name: str) -> str:
    return f".{name}.{uuid.uuid4().hex[:8]}.partial"


def sweep(folder: Path, pattern: str) -> None:
    """Remove what a kill left of writing the names that match the glob `pattern`."""
    for leftover in folder.glob(f".{pattern}.{'[0-9a-f]' * 8}.partial"):
        if leftover.is_dir():
            shutil.rmtree(leftover, ignore_errors=True)
        else:
            leftover.unlink(missing_ok=True)


@contextmanager
def atomic(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block succeeds.

    `durable` also survives a power cut, and sweeps, at a cost that thousands of small files would notice.
    """
    scratch = path.with_name(_scratch(path.name))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if durable:
            sweep(path.parent, glob.escape(path.name))
        try:
            yield scratch
            if durable:
                with scratch.open("rb+") as handle:
                    os.fsync(handle.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise SpanscoreError(f"{path}: cannot be written: {error.strerror or error}.") from error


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
    scratch = (target if existing else target.parent) / _scratch(target.name)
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


def write_text(path: Path, text: str, *, durable: bool = True) -> None:
    with atomic(path, durable=durable) as scratch:
        # The text may quote a file name that is not UTF-8.
        scratch.write_bytes(text.encode(errors="backslashreplace"))


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        require_plain_file(path)
        return json.loads(path.read_bytes())
    except OSError as error:
        raise SpanscoreError(f"{path}: cannot be read: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise SpanscoreError(f"{path}: not valid JSON: {error}.") from error


def require_plain_file(path: StrPath) -> None:
    """Opening a named pipe waits for a writer, which may never come."""
    if Path(path).is_fifo() and not os.fspath(path).startswith(("/dev/", "/proc/")):
        raise OSError(errno.EINVAL, "it is a named pipe, not a file")


def sha256(path: Path) -> str:
    with path.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def content_hash(records: Iterable[object]) -> str:
    """Hash parsed records, so that one data set has one hash however it was saved."""
    digest = hashlib.sha256()
    for record in records:
        digest.update(json.dumps(record).encode() + b"\n")
    return digest.hexdigest()


def require_writable_folder(folder: Path) -> None:
    """Fail now, not after the slow work, if `folder` cannot take files. Leaves nothing behind."""
    try:
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not existing.is_dir():
            raise SpanscoreError(f"{folder}: {existing} is a file, not a folder. Choose another output.")
        with tempfile.TemporaryFile(dir=existing):
            pass
    except OSError as error:
        raise SpanscoreError(f"{folder}: cannot be written: {error.strerror}. Choose another output.") from error


def require_writable_file(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Like `require_writable_folder` for one file, which must not be one of `inputs`."""
    require_writable_folder(path.parent)
    if path.is_dir():
        raise SpanscoreError(f"{path}: is a folder. Give a file name.")
    if path.exists() and not path.is_file():
        raise SpanscoreError(f"{path}: is a device or a pipe, which cannot be replaced whole. Give a file name.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise SpanscoreError(f"{path}: is also an input and would be overwritten. Choose another output.")


def require_ours(path: Path, form: re.Pattern[bytes], *, force: bool) -> None:
    """Let only `force` replace a file that does not start as our outputs of this kind do."""
    if not force and path.is_file() and (data := path.read_bytes()) and not form.match(data):
        raise SpanscoreError(
            f"{path}: exists, and is not an output of ours. Choose another, or replace it with --force."
        )


def require_outside(path: Path, model: Path) -> None:
    """Keep outputs out of a model folder, which holds only what its manifest lists."""
    if path.resolve().is_relative_to(model.resolve()):
        raise SpanscoreError(f"{path}: lies inside the model {model}. Choose another output.")
