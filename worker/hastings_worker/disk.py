"""Getting what was written past every cache."""

import fcntl
import os
import sys
from pathlib import Path


def sync(path: Path) -> None:
    """Flush a file, whichever process wrote it, or a folder's list of names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if sys.platform == "darwin":
            # Its fsync leaves the data in the drive's cache.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        else:
            os.fdatasync(descriptor)
    finally:
        os.close(descriptor)
