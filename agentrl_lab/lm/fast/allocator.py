"""Choose between speed and memory in the C library's allocator.

glibc returns each large block to the system. The next tensor then waits for the system to hand over
and zero every page of it, which can take longer than the arithmetic that fills it. But blocks that
are kept leave holes between them, which can double the memory of a large run.
"""

import ctypes
import functools
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4  # from malloc.h


@functools.cache
def keep_freed_memory() -> None:
    """For the next tensor, as PyTorch does on a GPU."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, -1)
        ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)


@functools.cache
def keep_only_small_blocks() -> None:
    """From now on, in this process."""
    keep_freed_memory()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_MMAP_MAX, 2**16)
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**21)
    return_freed_memory()


def return_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
