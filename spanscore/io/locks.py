"""A lock between processes that dies with its holder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from spanscore.errors import SpanscoreError


@contextmanager
def locked(path: Path, busy: str | None = None) -> Iterator[None]:
    """Hold `path`. If another process does, wait for it or, given the message `busy`, fail with that."""
    try:
        held = _acquired(path, wait=busy is None)
    except filelock.Timeout:
        raise SpanscoreError(busy) from None
    try:
        yield
    finally:
        # A finished model folder holds no strays. filelock tries again if the file that it locked is gone.
        with suppress(OSError):
            path.unlink()
        held.release()
        with suppress(OSError):
            path.parent.rmdir()


def _acquired(path: Path, *, wait: bool) -> filelock.BaseFileLock:
    lock = filelock.FileLock(path)
    while not lock.is_locked:
        # The last holder may remove the folder just as it is entered.
        with suppress(FileNotFoundError):
            lock.acquire(blocking=wait)
    return lock
