"""The threads that a job may use. How work is shared among them never changes its result."""

import contextvars
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np  # noqa: F401  # The controller sees only the libraries that are loaded.
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
# Threads are started only as they are needed.
_MOST_THREADS = 1024

_controller = ThreadpoolController()
_lock = threading.Lock()
_limit = ExitStack()
_holders = 0
_cores: contextvars.ContextVar[Callable[[], int]] = contextvars.ContextVar("cores", default=lambda: 1)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """How BLAS splits a sum changes its last bits.

    The setting is the whole process's, so it is put back only when the last holder is done.
    """
    global _holders
    with _lock:
        _holders += 1
        if _holders == 1:
            _limit.enter_context(_controller.limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()


def notice_libraries() -> None:
    """Call it after loading another BLAS, such as SciPy's."""
    global _controller
    with _lock:
        _controller = ThreadpoolController()
        if _holders:
            _limit.enter_context(_controller.limit(limits=1, user_api="blas"))


def machine_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Those that this process may run on, within its container's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        # No quota is written as "max" or -1.
        with suppress(OSError, ValueError):
            quota, period = (int(word) for name in names for word in (cgroup / name).read_text().split())
            count = min(count, math.ceil(quota / period)) if quota > 0 else count
    return count


@contextmanager
def using_cores(count: Callable[[], int]) -> Iterator[None]:
    """Meanwhile this thread's work may be shared. `count` is asked whenever some is long enough for that."""
    token = _cores.set(count)
    try:
        yield
    finally:
        _cores.reset(token)


def cores() -> int:
    return _cores.get()()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads."""
    return ThreadPoolExecutor(_MOST_THREADS, "hastings")


def together(own: Callable[[], object], helpers: Sequence[Callable[[], object]]) -> None:
    """Runs `own` here, and each helper on another thread unless `own` ends before that could begin."""
    futures = [_pool(os.getpid()).submit(contextvars.copy_context().run, helper) for helper in helpers]
    try:
        own()
    finally:
        errors = [future.exception() for future in futures if not future.cancel()]
    for error in filter(None, errors):
        raise error


def share(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`map`, on the cores at hand. It gains only where the function releases the GIL."""
    if len(items) == 1:
        return [function(items[0])]
    results: dict[int, Result] = {}
    waiting = list(enumerate(items))[::-1]

    def work() -> None:
        try:
            with using_cores(lambda: 1):
                while taken := _take(waiting):
                    results[taken[0]] = function(taken[1])
        finally:
            waiting.clear()

    together(work, [work] * (min(cores(), len(items)) - 1))
    return [results[number] for number in range(len(items))]


def _take(waiting: list[Item]) -> Item | None:
    try:
        return waiting.pop()
    except IndexError:
        return None
