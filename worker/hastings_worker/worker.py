"""One worker process: an RQ worker that takes turns, and a thread that keeps its lease and hands back.

Run by the supervisor as `python -m hastings_worker.worker NAME`.

The RQ queue holds a ticket for each waiting task. Every ticket names the same RQ job, and the store decides
whose task it is worth only when it is drawn. That is what lets small jobs pass long ones, and what makes a
ticket lost with a worker harmless. So RQ's records of executions and results, which would cost more round
trips than a small job does, are left out.
"""

import gc
import logging
import os
import signal
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any, NoReturn

from redis import Redis
from rq import Queue, SimpleWorker
from rq.exceptions import DequeueTimeout, DeserializationError
from rq.job import Job, JobStatus
from rq.serializers import JSONSerializer
from rq.worker_registration import clean_worker_registry

import hastings_sampler
from hastings_worker.errors import StoreError
from hastings_worker.logs import configure_logging
from hastings_worker.runner import STORE_TROUBLE, Runner
from hastings_worker.settings import Settings
from hastings_worker.store import Store
from hastings_worker.store.connection import translated_errors
from hastings_worker.store.keys import RQ_QUEUE, RQ_TICKET
from hastings_worker.store.tasks import Tasks

log = logging.getLogger("hastings_worker.worker")

TASK = f"{Runner.__module__}.{Runner.take_turn.__qualname__}"
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_BEATS_PER_LEASE = 8
_RETRY_SECONDS = 0.25
_WARM_UP = {
    "target": {"name": "normal"},
    "proposal": {"kind": "gaussian", "scale": 2.4},
    "draws": 100,
    "seed": 0,
}


class Ticket(Job):
    @classmethod
    def fetch(cls, id: str, connection: Redis | None = None, serializer: Any = None) -> Job:
        """Our ticket's record never changes, so it needn't be read."""
        if id != RQ_TICKET:
            return super().fetch(id, connection, serializer)
        ticket = cls(id, connection, serializer)
        ticket.func_name = TASK
        return ticket


class TicketQueue(Queue):
    @classmethod
    def lmove(cls, connection: Redis, queue_key: str, timeout: int | None) -> Any:
        """Pop without RQ's intermediate list: the sweeper replaces lost tickets."""
        return cls.lpop([queue_key], timeout, connection=connection)


class SliceWorker(SimpleWorker):
    # Within the socket's timeout, which RQ would otherwise raise for the whole pool.
    dequeue_timeout = 2
    connection_timeout = 5
    should_run_maintenance_tasks = False

    def __init__(self, name: str, store: Store, tasks: Tasks, runner: Runner) -> None:
        queue = TicketQueue(RQ_QUEUE, connection=store.redis, serializer=JSONSerializer)
        super().__init__(
            [queue], name, connection=store.redis, serializer=JSONSerializer, prepare_for_work=False
        )
        self.hostname, self.pid = os.uname().nodename, os.getpid()
        self._tasks = tasks
        self._runner = runner
        self._trouble: str | None = None

    def register(self) -> None:
        """Keep the ticket's job and this worker in RQ's records, which a Redis that restarts may lack."""
        if self.connection.exists(self.key, Job.key_for(RQ_TICKET)) == 2:
            with self.connection.pipeline() as pipeline:
                super().heartbeat(pipeline=pipeline)
                pipeline.execute()
            return
        Job.create(
            TASK,
            id=RQ_TICKET,
            origin=RQ_QUEUE,
            status=JobStatus.QUEUED,
            connection=self.connection,
            serializer=JSONSerializer,
        ).save()
        self.connection.delete(self.key)
        clean_worker_registry(self.queues[0])
        self.register_birth()  # type: ignore[no-untyped-call]

    def dequeue_job_and_maintain_ttl(
        self, timeout: int | None, max_idle_time: int | None = None
    ) -> tuple[Job, Queue]:
        while True:
            try:
                with suppress(DequeueTimeout), translated_errors():
                    if self._trouble is not None:
                        self._tasks.hand_back()
                    if ticket := TicketQueue.dequeue_any(
                        self.queues, timeout, self.connection, Ticket, JSONSerializer
                    ):
                        return ticket
                self._trouble = None
            except STORE_TROUBLE as error:
                self._wait_out(error)

    def execute_job(self, job: Job, queue: Queue) -> None:
        """Nothing that a payload names is ever imported: it is our task, or it is dropped."""
        if not _names_our_task(job):
            log.error("dropped an RQ job that is not the slice task", extra={"rq_job": job.id})
            return
        try:
            self._runner.take_turn()
            self._trouble = None
        except STORE_TROUBLE as error:
            self._wait_out(error)

    def _wait_out(self, error: StoreError) -> None:
        if self._trouble != str(error):
            self._trouble = str(error)
            log.warning("waiting for the store", extra={"cause": self._trouble})
        time.sleep(_RETRY_SECONDS)

    def bootstrap(self, *args: Any, **kwargs: Any) -> None:
        """The lease keeper registers the worker, and there is no command channel to subscribe to."""

    def heartbeat(self, *args: Any, **kwargs: Any) -> None:
        """The lease keeper beats, during a slice too."""

    def check_for_suspension(self, burst: bool) -> None:
        """Workers are stopped, not suspended."""

    def _install_signal_handlers(self) -> None:
        """A handler would wait for native code to return, so a thread takes the signals."""


def _names_our_task(job: Job) -> bool:
    try:
        return job.func_name == TASK
    except DeserializationError:
        return False


class LeaseKeeper:
    """Beats beside the slices, and on SIGTERM or SIGINT hands back the task and ends the process at once."""

    def __init__(self, worker: SliceWorker, tasks: Tasks, settings: Settings) -> None:
        self._worker = worker
        self._tasks = tasks
        self._interval = settings.lease_seconds / _BEATS_PER_LEASE
        self._beating = threading.Lock()
        self._abandoned: deque[bytes | None] = deque(maxlen=_BEATS_PER_LEASE)

    def start(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        self._beat()
        for target in (self._keep_beating, self._leave_on_signal):
            threading.Thread(target=target, daemon=True).start()

    def _beat(self) -> None:
        try:
            with self._beating, suppress(*STORE_TROUBLE), translated_errors():
                for job_id in self._tasks.heartbeat():
                    log.warning(
                        "recovered a task from a worker that stopped answering", extra={"job": job_id}
                    )
                self._exit_if_stuck()
                self._worker.register()
        except Exception:
            log.exception("a heartbeat failed")

    def _exit_if_stuck(self) -> None:
        """Nothing interrupts a step that never ends. Once its job is stopped, a new worker is the way out."""
        self._abandoned.append(token := self._tasks.abandoned())
        if token is not None and self._abandoned.count(token) == _BEATS_PER_LEASE:
            log.error("leaving a slice that goes on long after its job was stopped")
            os._exit(1)

    def _keep_beating(self) -> NoReturn:
        while True:
            time.sleep(self._interval)
            self._beat()

    def _leave_on_signal(self) -> NoReturn:
        signal.sigwait(_STOP_SIGNALS)
        try:
            with self._beating, suppress(*STORE_TROUBLE), translated_errors():
                self._tasks.retire()
                self._worker.register_death()  # type: ignore[no-untyped-call]
                log.info("worker stopped")
                os._exit(0)
        finally:
            os._exit(1)


def main(name: str) -> None:
    settings = Settings()
    configure_logging(settings)
    store = Store(settings)
    tasks = store.tasks(name)
    worker = SliceWorker(name, store, tasks, Runner(store, tasks, settings))
    # Load the compiler and the diagnostics before the first job has to wait for them.
    _ = hastings_sampler.sample(_WARM_UP).summary
    gc.freeze()
    LeaseKeeper(worker, tasks, settings).start()
    log.info("worker ready", extra={"worker": name})
    worker.work()


if __name__ == "__main__":
    main(sys.argv[1])
