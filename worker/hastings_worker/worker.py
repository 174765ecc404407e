"""The RQ worker, for `rq worker --worker-class` and for `python -m hastings_worker.worker NAME`.

The supervisor runs the latter, which also outlasts outages of Redis and stops in the middle of a slice.
"""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NoReturn

import redis
from rq import Queue, SimpleWorker
from rq.serializers import JSONSerializer

import hastings_sampler
from hastings_worker.errors import STORE_TROUBLE, UnavailableError
from hastings_worker.logs import configure_logging
from hastings_worker.settings import Settings
from hastings_worker.slices import Shift, shift_of
from hastings_worker.store.address import connect
from hastings_worker.store.connection import translate, translated_errors
from hastings_worker.store.slices import QUEUE, SliceJob
from hastings_worker.store.workers import strike_off

log = logging.getLogger("hastings_worker.worker")

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
# From the first, RQ derives its timeouts: 2 s for a wait on the queue, and 12 s for Redis to answer.
_SECONDS = {"worker_ttl": 17, "maintenance_interval": 60}
_WARM_UP = {
    "target": {"name": "normal"},
    "proposal": {"kind": "gaussian", "scale": 2.4},
    "draws": 100,
    "seed": 0,
}


class SliceWorker(SimpleWorker):
    """Doesn't fork, so kernels stay compiled. Reads only JSON, and runs only slices."""

    max_connection_wait_time = 1.0

    def __init__(self, queues: Sequence[Queue | str], *args: Any, **options: Any) -> None:
        names = [queue if isinstance(queue, str) else queue.name for queue in queues]
        options.update(job_class=SliceJob, serializer=JSONSerializer)
        super().__init__(names, *args, **options)

    def work(self, *args: Any, **options: Any) -> bool:
        """Counts as a live worker before its first job, too."""
        _warm_up()
        shift_of(self.name, self.connection)
        return super().work(*args, **options)

    def unsubscribe(self) -> None:
        """RQ wakes its listener before it tells it to stop, and can then wait a minute for it."""
        if self.pubsub_thread:
            self.pubsub_thread.stop(timeout=0)
        super().unsubscribe()  # type: ignore[no-untyped-call]


@cache
def _warm_up() -> None:
    """Load the compiler and the diagnostics before the first job has to wait for them."""
    _ = hastings_sampler.sample(_WARM_UP, cores=1).summary
    gc.freeze()


def _work_until_refused(name: str, url: str) -> None:
    """RQ's loop ends at any error from Redis but a lost connection."""
    strike_off(name, url)
    with translated_errors(), connect(url) as client:
        worker = SliceWorker([QUEUE], name, connection=client, **_SECONDS)
        try:
            worker.work(logging_level="WARNING")
        finally:
            with suppress(redis.RedisError):
                worker.unsubscribe()


def _leave_on_signal(shift: Shift, name: str, url: str) -> NoReturn:
    """A handler would wait for native code to return, so a thread takes the signals."""
    signal.sigwait(_STOP_SIGNALS)
    try:
        shift.end()
        with suppress(*STORE_TROUBLE):
            strike_off(name, url)
        log.info("worker stopped")
    finally:
        os._exit(0)


def _is_news(_: logging.LogRecord) -> bool:
    """An outage is logged once, as what the worker waits for, and not in each of RQ's tracebacks."""
    error = sys.exception()
    return not (isinstance(error, redis.RedisError) and translate(error))


def main(name: str) -> NoReturn:
    settings = Settings()
    configure_logging(settings)
    logging.getLogger("rq.worker").addFilter(_is_news)
    url = settings.require_redis_url()
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    _warm_up()
    shift = shift_of(name, connect(url))
    threading.Thread(target=_leave_on_signal, args=(shift, name, url), daemon=True).start()
    log.info("worker ready", extra={"worker": name})
    while True:
        try:
            _work_until_refused(name, url)
            shift.wait_out(UnavailableError("RQ's loop was interrupted."))
        except STORE_TROUBLE as error:
            shift.wait_out(error)


if __name__ == "__main__":
    main(sys.argv[1])
