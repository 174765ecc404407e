"""The process's memory: how much it has, and when the C allocator keeps what is freed or hands it back."""

import ctypes
import gc
import sys

import numpy as np

_LARGEST_REUSED = 16 << 20


def reuse_freed_memory() -> None:
    """Small arrays' memory would go back to the system, only to be faulted in again.

    glibc reuses blocks up to the size of the largest that it has freed. This one is never touched.
    """
    np.empty(_LARGEST_REUSED, np.uint8)


def release_freed_memory() -> None:
    """A model's parts refer to each other, and the collector goes by counts of objects, not by bytes.

    And what one thread frees, glibc keeps for that thread alone.
    """
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def resident_bytes() -> int:
    import psutil

    return psutil.Process().memory_info().rss
