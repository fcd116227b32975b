"""Whole-or-nothing writes, hashes and JSON files."""

import errno
import glob
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spanscore.errors import SpanscoreError

StrPath = str | os.PathLike[str]
LFS_POINTER = "is a Git LFS pointer, and not the file itself. Run `git lfs pull`"


def scratch_name(name: str) -> str:
    """A hidden, unique name under which `name` is written until it is whole."""
    return f".{name}.{uuid.uuid4().hex[:8]}.partial"


def sweep(folder: Path, pattern: str) -> None:
    """Remove the temporary files that a killed process left in `folder`, for names that match the glob `pattern`."""
    for leftover in folder.glob(f".{pattern}.{'[0-9a-f]' * 8}.partial"):
        if leftover.is_dir():
            shutil.rmtree(leftover, ignore_errors=True)
        else:
            leftover.unlink(missing_ok=True)


@contextmanager
def atomic(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block succeeds.

    With `durable`, the file also survives a power cut, and old temporary files are removed, at
    a cost that thousands of small files would notice.
    """
    scratch = path.with_name(scratch_name(path.name))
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


def is_lfs_pointer(path: Path) -> bool:
    """Whether `path` is the stub that a clone without Git LFS has in place of a large file."""
    with path.open("rb") as handle:
        return handle.read(32).startswith(b"version https://git-lfs")


def sha256(path: Path) -> str:
    with path.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def content_hash(records: Iterable[object]) -> str:
    """Hash parsed records, so that one data set has one hash however it was saved."""
    digest = hashlib.sha256()
    for record in records:
        digest.update(json.dumps(record).encode() + b"\n")
    return digest.hexdigest()
