"""Using the CPU cores that the process may have, and no more."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")
_CGROUP = Path("/sys/fs/cgroup")


def quota(cgroup: Path = _CGROUP) -> int | None:
    """The cores that a container may keep busy, by either version of cgroups. None is no limit."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            allowed, period = map(int, " ".join((cgroup / name).read_text() for name in names).split())
        except (OSError, ValueError):
            continue
        return math.ceil(allowed / period) if allowed > 0 else None
    return None


@contextmanager
def within_quota(cgroup: Path = _CGROUP) -> Iterator[None]:
    """torch counts the host's cores, and threads past the quota only get each other throttled."""
    threads = torch.get_num_threads()
    if "OMP_NUM_THREADS" in os.environ or not (cores := quota(cgroup)) or cores >= threads:
        yield
        return
    torch.set_num_threads(cores)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def parallel_map(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Like `map`, with each of torch's threads taking whole items. With fewer items than threads, each gets several.

    Threads that share one small matrix product spend much of their time waiting for each other.
    """
    threads = torch.get_num_threads()
    if (workers := min(threads, len(items))) < 2:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads // workers,))
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
