"""Lets one thread park, resume or stop the work of another, wherever that work has got to.

The work calls `pause` in the few places that all long stretches pass through: making a node, walking a graph,
writing an instruction and calling a kernel. So no stage has to be resumable by itself. A kernel's loops watch
a flag, and long compilations are left to a process that can be killed. None of this can change a result.
"""

import ctypes
import gc
import math
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

_NOTABLE_BYTES = 1 << 16


class Stopped(BaseException):
    """Not an Exception, so that the work can't swallow it."""


class OutOfTime(Stopped):
    """Of `time_limit`."""


class Control:
    """A handle on the work that runs within `governing`. Any thread may use it."""

    def __init__(self, patience: float, foreign: AbstractContextManager[object] = nullcontext()) -> None:
        # The seconds for which the work may do something that can't be stopped.
        self.patience = patience
        # Held around users' Python functions, which may not be safe to run for two jobs at once.
        self.foreign = foreign
        # Is told of the bytes that the work is about to fill, and may raise MemoryError.
        self.reserve: Callable[[int], None] = lambda _: None
        self.wanted = False
        self.stopped = ctypes.c_int64(0)
        self._changed = threading.Condition()
        self._thread: int | None = None

    def park(self) -> None:
        self.wanted = True

    def resume(self) -> None:
        with self._changed:
            self.wanted = bool(self.stopped)
            self._changed.notify()

    def stop(self) -> None:
        self.stopped.value = 1
        self.resume()

    @contextmanager
    def governing(self) -> Iterator[None]:
        self._thread, token = threading.get_ident(), _control.set(self)
        try:
            yield
        finally:
            _control.reset(token)

    def wait(self) -> None:
        """Only the work's own thread is parked, as any that help it may be needed by other work."""
        if self._thread == threading.get_ident():
            # The work may have paused the collector, which the whole process shares.
            gc.enable()
            with self._changed:
                self._changed.wait_for(lambda: self.stopped or not self.wanted)
        if self.stopped:
            raise Stopped


_UNGOVERNED = Control(math.inf)
_control = ContextVar("control", default=_UNGOVERNED)
control = _control.get


def pause() -> None:
    """Waits while the work is parked, and raises Stopped if it has been stopped. Hold no lock here."""
    if _control.get().wanted and not _is_importing():
        _control.get().wait()


def _is_importing() -> bool:
    """An import holds a lock, and must not be left half done."""
    frames = traceback.walk_stack(sys._getframe())
    return any(frame.f_code.co_name == "_find_and_load" for frame, _ in frames)


def reserve(size: int) -> None:
    """Says that the work is about to fill this many bytes. Raises MemoryError if it may not."""
    if size >= _NOTABLE_BYTES:
        _control.get().reserve(size)


def flag_address() -> int:
    """Of a 64-bit integer that is nonzero once the work has been stopped."""
    return ctypes.addressof(_control.get().stopped)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """The block raises OutOfTime soon after this many seconds."""
    if seconds >= threading.TIMEOUT_MAX:
        yield
        return
    limited = Control(seconds / 20)
    timer = threading.Timer(seconds, limited.stop)
    timer.daemon = True
    timer.start()
    try:
        with limited.governing():
            yield
    except Stopped:
        raise OutOfTime from None
    finally:
        timer.cancel()
