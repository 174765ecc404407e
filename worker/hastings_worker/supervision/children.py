"""Child processes that are restarted when they die, and that never outlive their supervisor."""

import logging
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

log = logging.getLogger(__name__)

# Leads the children's process group, and kills it when the supervisor's end of the pipe closes. That is the
# one notice of a SIGKILL that every POSIX system gives.
_WARDEN = ["/bin/sh", "-c", "trap '' HUP INT TERM; read line; kill -s KILL 0"]
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_POLL_SECONDS = 0.05
# A child that dies younger than this waits twice as long as last time to be restarted.
_SETTLED_SECONDS = 1
_LONGEST_PAUSE = 2


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


class Child:
    stop_seconds: float = 10

    def __init__(
        self, role: str, command: Sequence[str], environment: Mapping[str, str], **options: Any
    ) -> None:
        self.role = role
        self._command = command
        self._options = {"env": environment, "stdin": subprocess.DEVNULL, **options}
        self._process: subprocess.Popen[bytes] | None = None
        self._pause = 0.0
        self._next_start = 0.0
        self._started_at = 0.0
        self.starts = 0

    def command(self) -> Sequence[str]:
        """Called for each start."""
        return self._command

    def died(self, status: int) -> None:
        """Called for each death that the supervisor did not ask for."""
        log.warning(f"{self.role} {describe_exit(status)}; restarting it")

    def keep_running(self, group: int) -> None:
        now = time.monotonic()
        if self._process is not None and (status := self._process.poll()) is not None:
            self._process = None
            young = now - self._started_at < _SETTLED_SECONDS or status > 0
            self._pause = min(_LONGEST_PAUSE, 2 * self._pause + _POLL_SECONDS) if young else 0
            self._next_start = now + self._pause
            self.died(status)
        if self._process is None and now >= self._next_start:
            self._process = subprocess.Popen(self.command(), process_group=group, **self._options)
            self._started_at = now
            self.starts += 1
            log.info(f"started {self.role}", extra={"role": self.role, "pid": self._process.pid})

    def ask_to_stop(self) -> None:
        if self._process is not None:
            self._process.terminate()
            self._process.send_signal(signal.SIGCONT)

    def wait_until_stopped(self) -> None:
        if self._process is not None:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(self.stop_seconds)
            self._process.kill()
            self._process.wait()


class Supervisor:
    """Children are started in stages, and stopped in the opposite order: Redis first in, last out."""

    def __enter__(self) -> Self:
        self._stages: list[Sequence[Child]] = []
        self._stopping = threading.Event()
        self._handlers = [signal.signal(number, lambda *_: self._stopping.set()) for number in _STOP_SIGNALS]
        self._warden = subprocess.Popen(_WARDEN, stdin=subprocess.PIPE, process_group=0)
        return self

    def __exit__(self, *_: object) -> None:
        for stage in reversed(self._stages):
            for child in stage:
                child.ask_to_stop()
            for child in stage:
                child.wait_until_stopped()
        self._warden.communicate()
        for number, handler in zip(_STOP_SIGNALS, self._handlers, strict=True):
            signal.signal(number, handler)

    def add_stage(self, children: Sequence[Child]) -> None:
        self._stages.append(children)

    def tend(self) -> bool:
        """Start whatever isn't running, and pause. Gives False once a signal has asked for the end."""
        if self._stopping.is_set():
            return False
        for stage in self._stages:
            for child in stage:
                child.keep_running(self._warden.pid)
        time.sleep(_POLL_SECONDS)
        return True
