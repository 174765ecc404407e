"""Server-sent events: a job as it changes."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends
from fastapi.sse import EventSourceResponse, ServerSentEvent

from hastings_service.dependencies import Caller, Visit
from hastings_service.faults import as_problem
from hastings_service.problems import problem_responses
from hastings_service.replies import to_json
from hastings_service.views import is_settled, show_job
from hastings_worker.errors import StoreError

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

SECONDS_BETWEEN_EVENTS = 0.1
# A job's place in the queue changes without any change to the job.
SECONDS_BETWEEN_LOOKS = 2


async def _existing_job_id(job_id: str, caller: Caller) -> str:
    """Look before the stream begins, while a refusal can still have its own status."""
    return (await caller.job(job_id)).id


@router.get("/{job_id}/events", response_class=EventSourceResponse, responses=problem_responses(404))
async def watch_job(
    job_id: Annotated[str, Depends(_existing_job_id)], caller: Caller
) -> AsyncIterator[ServerSentEvent]:
    """A `job` event at once and at each change, until the job ends. A `problem` event ends it early."""
    try:
        async for state in _states(caller, job_id):
            yield ServerSentEvent(event="job", raw_data=state.decode())
    except StoreError as error:
        yield ServerSentEvent(event="problem", data=as_problem(error).document())


async def _states(caller: Visit, job_id: str) -> AsyncIterator[bytes]:
    waiting, sent = caller.service.waiting, b""
    with waiting.changes.watch(job_id, endings_only=False) as watch:
        while not waiting.closed:
            job = await caller.job(job_id)
            if (state := to_json(show_job(job))) != sent:
                yield (sent := state)
            if is_settled(job):
                return
            await asyncio.sleep(SECONDS_BETWEEN_EVENTS)
            await waiting.pause(watch, SECONDS_BETWEEN_LOOKS)
