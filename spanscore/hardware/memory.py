"""What glibc's allocator does with freed memory."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """Stop glibc from handing each large tensor back to the kernel, which must zero it again every step.

    This holds for the whole process, so only the command line calls it.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)


def release_freed_memory() -> None:
    """Hand back the holes that freed tensors leave between live ones."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
