"""The memory that checking a spec may take."""

from collections.abc import Callable

from hastings_sampler import pausing
from hastings_sampler.allocator import resident_bytes

# Data past the first megabyte earn a check this many times their size, as for a matrix of dummy variables.
_FREE_DATA_BYTES, _TIMES_DATA = 1 << 20, 64


def allow_for(data_bytes: Callable[[], int]) -> None:
    """Lets the check on this thread use more memory for some data, which are measured only if it must."""
    if isinstance(allowance := pausing.control().reserve, Allowance):
        allowance.data.append(data_bytes)


class Allowance:
    """Serves as a control's `reserve`."""

    def __init__(self, most_bytes: float) -> None:
        self.data: list[Callable[[], int]] = []
        self.most_bytes, self.reserved = most_bytes, 0
        self._resident, self.may_fit_alone = 0, False

    def __call__(self, size: int) -> None:
        """A check holds no more than it has asked for in all, and no more than the process has grown by."""
        self._resident = self._resident or resident_bytes()
        # An operation may need as much again while it works.
        size *= 2
        self.reserved += size
        if self.reserved <= self.most_bytes:
            return
        needed = resident_bytes() - self._resident + size
        while needed > self.most_bytes:
            if not self.data:
                self.may_fit_alone = size <= self.most_bytes
                raise MemoryError
            self.most_bytes += _TIMES_DATA * max(self.data.pop(0)() - _FREE_DATA_BYTES, 0)
