"""Chooses between a kernel that fills its vectors, and a narrower one that gives each core its own chains.

They give the same bits, so the clock may decide. Which is quicker depends on the CPU, on how much of the work
is in loops that threads can share, and on how long lanes wait for one another.
"""

from collections import defaultdict

from hastings_sampler import threads
from hastings_sampler.codegen import Kernel
from hastings_sampler.graph import Values

# The seconds of stepping that make a second kernel worth compiling.
_PATIENCE = 1.0
# One call in so many goes to the slower kernel. Earlier calls count for this much less at each later one.
_RETRY, _DECAY = 16, 0.7
_NARROWEST = 2


class Widths:
    def __init__(self, outputs: Values, lanes: int, *, heavy: bool) -> None:
        """A `heavy` density that has loops for threads to share is left to those."""
        self._outputs, self.widest = outputs, Kernel(outputs, lanes)
        self._kernels = {self.widest.lanes: self.widest}
        self._settled = heavy and self.widest.shares_rows
        self._calls, self._seconds = 0, 0.0
        # By a kernel's lanes, its recent seconds and work.
        self._recent: dict[int, tuple[float, float]] = defaultdict(lambda: (0.0, 1e-300))

    def choose(self, chains: int) -> Kernel:
        wide = self.widest.lanes
        if self._settled or self._seconds < _PATIENCE or chains % wide:
            return self.widest
        narrow = max(1 << (chains // threads.cores()).bit_length() >> 1, _NARROWEST)
        if narrow >= wide:
            return self.widest
        if narrow not in self._kernels:
            self._kernels[narrow] = Kernel(self._outputs, narrow)
            self._kernels[narrow].optimise()
        self._calls += 1
        ranked = sorted((narrow, wide), key=lambda lanes: self._recent[lanes][0] / self._recent[lanes][1])
        return self._kernels[ranked[self._calls % _RETRY == 0]]

    def note(self, kernel: Kernel, seconds: float, work: float) -> None:
        before = self._recent[kernel.lanes]
        self._recent[kernel.lanes] = _DECAY * before[0] + seconds, _DECAY * before[1] + work
        self._seconds += seconds
