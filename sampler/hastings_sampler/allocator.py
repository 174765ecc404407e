"""The process's memory: how much it has, and when the C allocator keeps what is freed or hands it back."""

import ctypes
import gc
import sys
import time

import numpy as np

_LARGEST_REUSED = 16 << 20
_IDLE_SHARE = 0.1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def reuse_freed_memory() -> None:
    """Small arrays' memory would go back to the system, only to be faulted in again.

    glibc reuses blocks up to the size of the largest that it has freed. This one is never touched.
    """
    np.empty(_LARGEST_REUSED, np.uint8)


def share_one_heap() -> None:
    """glibc would give each thread a heap of its own, and never hand back the free end of those.

    The one heap keeps enough for a download's pieces, which would otherwise be faulted in one by one.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED + 4096)
        mallopt(_M_TRIM_THRESHOLD, 5 * _LARGEST_REUSED)


def release_freed_memory() -> None:
    """A model's parts refer to each other, and the collector goes by counts of objects, not by bytes.

    And what one thread frees, glibc keeps for that thread alone.
    """
    # The first pass frees a model, and with it the key that held its table.
    gc.collect()
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def resident_bytes() -> int:
    import psutil

    return psutil.Process().memory_info().rss


class IdleRelease:
    """To be called regularly. Releases what is free whenever the process has grown and then fallen idle."""

    def __init__(self) -> None:
        self._size, self._clocks = resident_bytes(), (time.process_time(), time.monotonic())

    def __call__(self) -> None:
        (used, then), self._clocks = self._clocks, (time.process_time(), time.monotonic())
        is_idle, size = self._clocks[0] - used < _IDLE_SHARE * (self._clocks[1] - then), resident_bytes()
        if is_idle and size > self._size + _LARGEST_REUSED:
            release_freed_memory()
            self._size = resident_bytes()
        self._size = min(self._size, size)
