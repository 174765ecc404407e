"""Threads that run users' expressions off the event loop, for a bounded time."""

import asyncio
import ctypes
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

from hastings_service.problems import invalid

Result = TypeVar("Result")

THREADS = 16
# One owner's slow specs leave the other threads free.
THREADS_PER_OWNER = 4


class CheckPool:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="check")
        self._free = asyncio.Semaphore(THREADS)
        self._shares = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(THREADS_PER_OWNER))

    async def run(self, owner: str, work: Callable[[], Result], seconds: float) -> Result:
        """What `work` returns. After `seconds` on a thread, it is stopped and refused."""
        call = _StoppableCall(work)
        async with self._shares[owner], self._free:
            try:
                async with asyncio.timeout(seconds):
                    return await asyncio.get_running_loop().run_in_executor(self._threads, call.run)
            except TimeoutError:
                message = f"Checking this took more than the limit of {seconds:g} s. Make it smaller."
                raise invalid(("body",), message, "check_too_slow") from None
            except MemoryError:
                message = "Checking this needs more memory than the service has. Make it smaller."
                raise invalid(("body",), message, "check_too_large") from None
            finally:
                call.stop()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


class _Stopped(BaseException):
    """Not an Exception, so that the work can't swallow it."""


class _StoppableCall(Generic[Result]):
    """A call that another thread can end, as Ctrl-C would: between two bytecodes.

    That is soon enough, because the sampler's limits bound each NumPy operation. What they bound only loosely
    is the number of them, as in a long loop or a stiff ODE.
    """

    def __init__(self, work: Callable[[], Result]) -> None:
        self._work = work
        self._lock = threading.Lock()
        self._thread: int | None = None
        self._stopped = False

    def run(self) -> Result:
        try:
            with self._lock:
                if self._stopped:
                    raise _Stopped
                self._thread = threading.get_ident()
            return self._work()
        finally:
            with self._lock:
                self._thread = None

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._thread is not None:
                thread = ctypes.c_ulong(self._thread)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(_Stopped))
