"""Whole-or-nothing writes, hashes and JSON files."""

import hashlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spanscore.errors import SpanscoreError

StrPath = str | os.PathLike[str]


@contextmanager
def atomic(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block succeeds.

    `durable` also survives a power cut, at a cost that thousands of small files would notice.
    """
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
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
    """Yield a scratch folder that becomes `path`, which must be new or empty, only if the block succeeds."""
    require_writable_folder(path)
    if path.exists() and any(path.iterdir()):
        raise SpanscoreError(f"{path}: is not empty. Choose a new folder.")
    path = path.resolve()
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        scratch.mkdir(parents=True)
        yield scratch
        if path.exists():
            path.rmdir()
        scratch.rename(path)
    except OSError as error:
        raise SpanscoreError(f"{path}: cannot be written: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_text(path: Path, text: str, *, durable: bool = True) -> None:
    with atomic(path, durable=durable) as scratch:
        scratch.write_bytes(text.encode())


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise SpanscoreError(f"{path}: cannot be read: {error.strerror}.") from error
    except ValueError as error:
        raise SpanscoreError(f"{path}: not valid JSON: {error}.") from error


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


def require_outside(path: Path, model: Path) -> None:
    """Keep outputs out of a model folder, which holds only what its manifest lists."""
    if path.resolve().is_relative_to(model.resolve()):
        raise SpanscoreError(f"{path}: lies inside the model {model}. Choose another output.")
