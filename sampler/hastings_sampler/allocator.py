"""Keeps the C allocator from handing small arrays' memory back to the system, only to fault it in again."""

import numpy as np

_LARGEST_REUSED = 16 << 20


def reuse_freed_memory() -> None:
    """glibc reuses blocks up to the size of the largest that it has freed. This one is never touched."""
    np.empty(_LARGEST_REUSED, np.uint8)
