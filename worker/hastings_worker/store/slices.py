"""The RQ queue, which holds a job for each waiting task.

Those jobs are all alike, and have no arguments: the store chooses whose turn it is only when one runs. So one
that is lost is just made again, and one too many finds nothing to do.
"""

import logging
from contextlib import suppress
from typing import Any

from redis import Redis
from rq import Queue
from rq.exceptions import DeserializationError, NoSuchJobError
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.suspension import is_suspended

log = logging.getLogger(__name__)

QUEUE = "hastings"
# Tasks past this many get their RQ jobs as the queue drains, so that a large batch is accepted quickly.
LONGEST_QUEUE = 1000
_FUNCTION = "hastings_worker.slices.run_slice"
# A slice has a lease in place of a timeout. RQ's records of it are only for operators to look at.
_SLICE = Queue.prepare_data(_FUNCTION, timeout=-1, result_ttl=60, failure_ttl=3600, description="slice")


class SliceJob(Job):
    """Whoever can write to Redis can queue anything, so a worker sees no job but a plain slice."""

    @classmethod
    def fetch(cls, id: str, connection: Redis | None = None, serializer: Any = None) -> Job:
        job = super().fetch(id, connection, JSONSerializer)
        hooks = [value for name, value in job.to_dict().items() if "callback" in name or "webhook" in name]
        with suppress(DeserializationError):
            if job.func_name == _FUNCTION and not any(hooks):
                return job
        log.error("dropped an RQ job that is not a slice", extra={"rq_job": id})
        raise NoSuchJobError(id)


class SliceQueue:
    def __init__(self, connection: Redis) -> None:
        self._queue = Queue(QUEUE, connection, job_class=SliceJob, serializer=JSONSerializer)

    def fill(self, waiting: int) -> None:
        missing = waiting and min(waiting, LONGEST_QUEUE) - self._queue.count
        if missing > 0:
            self._queue.enqueue_many([_SLICE] * missing)

    def trim(self, waiting: int) -> bool:
        """Whether any job was deleted. It may have been meant for a task that is newer than `waiting`."""
        # One that a worker has taken meanwhile is not removed, and so is left to it.
        surplus = [job for job in self._queue.get_jobs(offset=waiting) if self._queue.remove(job)]
        for job in surplus:
            job.delete(remove_from_queue=False)
        return bool(surplus)

    def is_suspended(self) -> bool:
        return bool(is_suspended(self._queue.connection))
