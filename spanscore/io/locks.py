"""A lock between processes that dies with its holder and leaves no file behind."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class BusyError(Exception):
    """Another process holds the lock."""


if sys.platform == "win32":
    import filelock

    @contextmanager
    def _held(path: Path, *, wait: bool) -> Iterator[None]:
        try:
            lock = filelock.FileLock(path).acquire(blocking=wait)
        except filelock.Timeout:
            raise BusyError(path) from None
        with lock:
            yield

else:
    import fcntl

    # filelock keeps its file on POSIX, and a finished model folder holds no strays.
    @contextmanager
    def _held(path: Path, *, wait: bool) -> Iterator[None]:
        while True:
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                handle = path.open("a")
            except FileNotFoundError:
                continue
            with handle:
                try:
                    fcntl.flock(handle, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                except BlockingIOError:
                    raise BusyError(path) from None
                # The holder before us removes the file; a lock on the removed one guards nothing.
                try:
                    current = os.path.samestat(os.fstat(handle.fileno()), path.stat())
                except FileNotFoundError:
                    continue
                if current:
                    try:
                        yield
                    finally:
                        path.unlink(missing_ok=True)
                    return


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold `path`. Its folder is made on demand and removed when it is left empty."""
    try:
        with _held(path, wait=wait):
            yield
    finally:
        with suppress(OSError):
            path.parent.rmdir()
