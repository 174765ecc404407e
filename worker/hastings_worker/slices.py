"""The function that every RQ job names, and what a worker's process keeps from one job to the next."""

import atexit
import logging
import os
import threading
import time
from contextlib import ExitStack, suppress

from redis import Redis
from rq import get_current_job

from hastings_sampler.allocator import IdleRelease
from hastings_sampler.threads import one_blas_thread
from hastings_worker.chores import repeat
from hastings_worker.errors import STORE_TROUBLE, StoreError
from hastings_worker.runner import Runner
from hastings_worker.settings import Settings
from hastings_worker.store import Store
from hastings_worker.store.workers import lease_name

log = logging.getLogger(__name__)

_BEATS_PER_LEASE = 8
_RETRY_SECONDS = 0.25
_TIDY_SECONDS = 1
_shifts: dict[str, "Shift"] = {}


def run_slice() -> None:
    """Give a turn to the task that is first in line."""
    job = get_current_job()
    assert job is not None
    shift_of(str(job.worker_name), job.connection).take_turn()


def shift_of(rq_name: str, connection: Redis) -> "Shift":
    """An RQ worker's, which begins now if it has not yet."""
    if rq_name not in _shifts:
        _shifts[rq_name] = Shift(rq_name, connection)
    return _shifts[rq_name]


class Shift:
    """One worker's plans and kernels, and the thread that keeps its lease."""

    def __init__(self, rq_name: str, connection: Redis) -> None:
        settings = Settings()
        self._store = Store(settings, connection)
        self._tasks = self._store.tasks(lease_name(rq_name))
        self._runner = Runner(self._store, self._tasks, settings)
        self._trouble: str | None = None
        self._beating, self._working = threading.Lock(), threading.Lock()
        self._lease_seconds = settings.lease_seconds
        self._resources = ExitStack()
        self._resources.enter_context(one_blas_thread())
        self._beat()
        repeat(settings.lease_seconds / _BEATS_PER_LEASE, self._beat)
        repeat(_TIDY_SECONDS, self._runner.known.tidy)
        repeat(_TIDY_SECONDS, IdleRelease())
        atexit.register(self.end)

    def take_turn(self) -> None:
        try:
            with self._working:
                self._runner.take_turn()
            self._trouble = None
        except STORE_TROUBLE as error:
            self.wait_out(error)

    def wait_out(self, error: StoreError) -> None:
        """Pause, until the task that this worker may hold has been handed back."""
        while True:
            self._note(error)
            time.sleep(_RETRY_SECONDS)
            try:
                return self._tasks.hand_back()
            except STORE_TROUBLE as lasting:
                error = lasting

    def end(self) -> None:
        """Hand back and leave for good, from any thread. If Redis is away, the lease runs out instead."""
        atexit.unregister(self.end)
        self._beating.acquire()
        with suppress(*STORE_TROUBLE):
            self._tasks.retire()

    def _note(self, error: StoreError) -> None:
        if self._trouble != str(error):
            self._trouble = str(error)
            log.warning("waiting for the store", extra={"cause": self._trouble})

    def _beat(self) -> None:
        with self._beating:
            try:
                self._renew()
                self._store.sweep()
                self._exit_if_stuck()
            except STORE_TROUBLE as error:
                self._note(error)

    def _renew(self) -> None:
        if not self._working.acquire(blocking=False):
            return self._tasks.renew()
        try:
            self._tasks.renew(idle=True)
        finally:
            self._working.release()

    def _exit_if_stuck(self) -> None:
        """Nothing interrupts a function that never returns. A new worker is then the way out."""
        if self._runner.scheduler.seconds_stuck() > self._lease_seconds:
            log.error("leaving a slice that goes on long after its job was stopped")
            with suppress(*STORE_TROUBLE):
                self._tasks.retire()
            os._exit(1)
