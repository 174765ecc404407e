"""Has a worker do a check that the API has no room for, and waits for its verdict."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from hastings_service.checking import WALL_TIMES, busy, too_large, too_slow
from hastings_service.waiting import WaitingRoom
from hastings_worker.errors import StoreError
from hastings_worker.referrals import Method, refer, relay
from hastings_worker.specs import Terms
from hastings_worker.store import Job, Store
from hastings_worker.turns import PRECISION_NOT_REACHED

log = logging.getLogger(__name__)

# For a referral whose API was killed before it could delete it.
_EXPIRY_SECONDS = 60
# A worker that died is replaced well within this.
_PATIENCE_SECONDS = 10


async def verdict_of(
    store: Store,
    waiting: WaitingRoom,
    terms: Terms,
    method: Method,
    arguments: Sequence[object],
    seconds: float,
) -> object:
    """What the checker's method returns or raises."""
    owner, jobs = terms.owner, store.jobs
    new = await asyncio.to_thread(refer, terms, method, arguments, seconds)
    try:
        await asyncio.to_thread(jobs.submit, owner, new, None, _EXPIRY_SECONDS)
        log.info("check referred to a worker", extra={"job": new.id})
        job = await _ended(store, waiting, owner, new.id, time.monotonic() + WALL_TIMES * seconds)
        if job.error is None:
            return await asyncio.to_thread(lambda: relay(method, jobs.summary(owner, job.id) or {}))
    finally:
        with suppress(StoreError):
            await asyncio.to_thread(jobs.delete_many, owner, [new.id])
    if job.error.code == PRECISION_NOT_REACHED:
        raise too_slow(seconds)
    if job.error.code in ("out_of_memory", "worker_crashed"):
        raise too_large("a worker has for it", "use fewer rows")
    raise RuntimeError(f"A worker failed to check a spec. {job.error.message}")


async def _ended(store: Store, waiting: WaitingRoom, owner: str, job_id: str, deadline: float) -> Job:
    async def read(job_id: str) -> Job:
        return await asyncio.to_thread(store.jobs.get, owner, job_id)

    while True:
        job = await waiting.until(job_id, read, lambda job: job.ended, _PATIENCE_SECONDS, endings_only=True)
        if job.ended:
            return job
        if waiting.closed or time.monotonic() > deadline or (job.waiting and job.waiting.reason != "queue"):
            raise busy()
