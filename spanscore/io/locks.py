"""A lock between processes that dies with its holder."""

from collections.abc import Iterator
from contextlib import contextmanager

import filelock

from spanscore.errors import SpanscoreError
from spanscore.io.files import StrPath


@contextmanager
def locked(path: StrPath, busy: str | None = None) -> Iterator[None]:
    """Hold the lock file `path`. If another process does, wait for it or, given the message `busy`, fail with that."""
    try:
        held = filelock.FileLock(path).acquire(blocking=busy is None)
    except filelock.Timeout:
        raise SpanscoreError(busy) from None
    with held:
        yield
