"""Threads that run users' expressions off the event loop, within limits on CPU time and memory."""

import asyncio
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import TypeVar

from hastings_sampler import pausing
from hastings_sampler.allocator import IdleRelease, release_freed_memory, resident_bytes
from hastings_service.problems import ProblemError, invalid
from hastings_worker.allowance import Allowance
from hastings_worker.chores import repeat

Result = TypeVar("Result")

THREADS = 16
# One owner's slow specs leave the other threads free.
THREADS_PER_OWNER = 4
# A check that has had too little of the CPU in this many times its limit is told to come back later.
WALL_TIMES = 10
_LOOK_SECONDS, _RELEASE_SECONDS = 0.1, 0.25
# Longer compilations are left to another process, so that they hold up no other check.
_PATIENCE = 0.3
# A check that asks for less than this in all is never worth a worker's help.
_LARGE_BYTES = 32 << 20


class OutgrownError(MemoryError):
    """The check is one for a worker."""


class _Allowance(Allowance):
    """While a worker can take the check over, the whole process stays under a ceiling, whatever the data."""

    def __init__(self, most_bytes: float, ceiling: float, can_refer: Callable[[], bool]) -> None:
        super().__init__(most_bytes)
        self._ceiling, self._can_refer = ceiling, cache(can_refer)

    def __call__(self, size: int) -> None:
        is_large = self.reserved + 2 * size > min(_LARGE_BYTES, self.most_bytes)
        if is_large and resident_bytes() + 2 * size > self._ceiling and self._can_refer():
            raise OutgrownError
        super().__call__(size)


class _Check(pausing.Control):
    def __init__(self, allowance: Allowance) -> None:
        super().__init__(_PATIENCE)
        self.reserve = allowance
        self.seconds: Callable[[], float] = lambda: 0.0

    def run(self, work: Callable[[], Result]) -> Result:
        clock = _own_clock()
        began = clock()
        self.seconds = lambda: clock() - began
        with self.governing():
            return work()


def _own_clock() -> Callable[[], float]:
    """This thread's CPU time, for any thread to read. macOS can tell only the whole process's."""
    if not hasattr(time, "pthread_getcpuclockid"):
        return time.process_time
    return partial(time.clock_gettime, time.pthread_getcpuclockid(threading.get_ident()))


def release_after(size: int) -> None:
    """Of a request that held this many bytes. By then nothing refers to its frames, even if it raised."""
    if size > _LARGE_BYTES:
        asyncio.get_running_loop().call_later(_LOOK_SECONDS, release_freed_memory)


def busy() -> ProblemError:
    message = "The service is too busy to check this now. Try again shortly."
    return ProblemError(503, "busy", message, headers={"Retry-After": "5"})


def too_slow(seconds: float) -> ProblemError:
    message = f"Checking this took more than the limit of {seconds:g} s. Make it smaller."
    return invalid(("body",), message, "check_too_slow")


def too_large(limit: str, advice: str) -> ProblemError:
    message = f"Checking this needs more memory than {limit}, for arrays that are far larger than its data."
    return invalid(("body",), f"{message} Make them smaller, or {advice}.", "check_too_large")


class CheckPool:
    def __init__(self, most_bytes: float = float("inf")) -> None:
        self._most_bytes, self._running = most_bytes, 0
        self._ceiling = resident_bytes() + most_bytes
        # Arrow's own allocator would keep what a large table or download once took.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="check")
        self._stop_releasing = repeat(_RELEASE_SECONDS, IdleRelease())
        self._free = asyncio.Semaphore(THREADS)
        self._shares = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(THREADS_PER_OWNER))

    async def run(
        self,
        owner: str,
        work: Callable[[], Result],
        seconds: float,
        can_refer: Callable[[], bool] | None = None,
    ) -> Result:
        """What `work` returns. After `seconds` of CPU time, it is stopped and refused.

        Raises OutgrownError only if `can_refer` has said so.
        """
        check = _Check(allowance := _Allowance(self._most_bytes, self._ceiling, can_refer or bool))
        async with self._shares[owner], self._free:
            self._running += 1
            try:
                return await self._watch(check, work, seconds)
            except OutgrownError:
                raise
            except MemoryError:
                if allowance.may_fit_alone and self._running > 1:
                    raise busy() from None
                advice = "start a worker" if can_refer else "have that limit raised"
                raise too_large("the API's `max_check_bytes`", advice) from None
            finally:
                self._running -= 1
                check.stop()
                release_after(allowance.reserved)

    async def _watch(self, check: _Check, work: Callable[[], Result], seconds: float) -> Result:
        future = asyncio.get_running_loop().run_in_executor(self._threads, check.run, work)
        deadline = time.monotonic() + WALL_TIMES * seconds
        try:
            while not (await asyncio.wait([future], timeout=_LOOK_SECONDS))[0]:
                if check.seconds() > seconds:
                    raise too_slow(seconds)
                if time.monotonic() > deadline:
                    raise busy()
            return future.result()
        finally:
            future.cancel()

    def close(self) -> None:
        self._stop_releasing()
        self._threads.shutdown(wait=False, cancel_futures=True)
