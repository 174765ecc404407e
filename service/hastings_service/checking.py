"""Threads that run users' expressions off the event loop, within limits on CPU time and memory."""

import asyncio
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from hastings_sampler import pausing
from hastings_sampler.allocator import IdleRelease, release_freed_memory, resident_bytes
from hastings_service.problems import ProblemError, invalid
from hastings_worker.chores import repeat

Result = TypeVar("Result")

THREADS = 16
# One owner's slow specs leave the other threads free.
THREADS_PER_OWNER = 4
# A check that has had too little of the CPU in this many times its limit is told to come back later.
_WALL_TIMES = 10
_LOOK_SECONDS, _RELEASE_SECONDS = 0.1, 0.25
# Longer compilations are left to another process, so that they hold up no other check.
_PATIENCE = 0.3
# Data past the first megabyte earn a check this many times their size, as for a matrix of dummy variables.
_FREE_DATA_BYTES, _TIMES_DATA = 1 << 20, 64
_LARGE_BYTES = 32 << 20


def allow_for(data_bytes: Callable[[], int]) -> None:
    """Lets the check on this thread use more memory for some data, which are measured only if it must."""
    if isinstance(check := pausing.control(), _Check):
        check.data.append(data_bytes)


class _Check(pausing.Control):
    def __init__(self, most_bytes: float) -> None:
        super().__init__(_PATIENCE)
        self.data: list[Callable[[], int]] = []
        self.most_bytes, self.reserved = most_bytes, 0
        self._resident, self.may_fit_alone = 0, False
        self.seconds: Callable[[], float] = lambda: 0.0

    def run(self, work: Callable[[], Result]) -> Result:
        clock = _own_clock()
        began = clock()
        self.seconds = lambda: clock() - began
        with self.governing():
            return work()

    def reserve(self, size: int) -> None:
        """It holds no more than it has asked for in all, and no more than the process has grown by."""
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


def _own_clock() -> Callable[[], float]:
    """This thread's CPU time, for any thread to read. macOS can tell only the whole process's."""
    if not hasattr(time, "pthread_getcpuclockid"):
        return time.process_time
    return partial(time.clock_gettime, time.pthread_getcpuclockid(threading.get_ident()))


def _busy() -> ProblemError:
    message = "The service is too busy to check this now. Try again shortly."
    return ProblemError(503, "busy", message, headers={"Retry-After": "5"})


class CheckPool:
    def __init__(self, most_bytes: float = float("inf")) -> None:
        self._most_bytes, self._running = most_bytes, 0
        # Arrow's own allocator would keep what a large table or download once took.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="check")
        self._stop_releasing = repeat(_RELEASE_SECONDS, IdleRelease())
        self._free = asyncio.Semaphore(THREADS)
        self._shares = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(THREADS_PER_OWNER))

    async def run(self, owner: str, work: Callable[[], Result], seconds: float) -> Result:
        """What `work` returns. After `seconds` of CPU time, it is stopped and refused."""
        check = _Check(self._most_bytes)
        async with self._shares[owner], self._free:
            self._running += 1
            try:
                return await self._watch(check, work, seconds)
            except MemoryError:
                if check.may_fit_alone and self._running > 1:
                    raise _busy() from None
                message = (
                    "Checking this needs more memory than the service's `max_check_bytes`, for arrays that "
                    "are far larger than its data. Make them smaller, or have that limit raised."
                )
                raise invalid(("body",), message, "check_too_large") from None
            finally:
                self._running -= 1
                check.stop()
                if check.reserved > _LARGE_BYTES:
                    # By then nothing refers to the frames of a check that raised.
                    asyncio.get_running_loop().call_later(_LOOK_SECONDS, release_freed_memory)

    async def _watch(self, check: _Check, work: Callable[[], Result], seconds: float) -> Result:
        future = asyncio.get_running_loop().run_in_executor(self._threads, check.run, work)
        deadline = time.monotonic() + _WALL_TIMES * seconds
        try:
            while not (await asyncio.wait([future], timeout=_LOOK_SECONDS))[0]:
                if check.seconds() > seconds:
                    message = f"Checking this took more than the limit of {seconds:g} s. Make it smaller."
                    raise invalid(("body",), message, "check_too_slow")
                if time.monotonic() > deadline:
                    raise _busy()
            return future.result()
        finally:
            future.cancel()

    def close(self) -> None:
        self._stop_releasing()
        self._threads.shutdown(wait=False, cancel_futures=True)
