"""Submitting, finding, changing and deleting jobs."""

import asyncio
import logging
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic_core import from_json

from hastings_sampler.diagnostics import Summary
from hastings_sampler.posterior.intervals import with_intervals
from hastings_sampler.spec import Extension, JobSpec, parse_extension
from hastings_service import examples, schemas
from hastings_service.bodies import parse_json
from hastings_service.dependencies import Caller, Visit
from hastings_service.openapi import json_body
from hastings_service.posterior import reader_of
from hastings_service.problems import ProblemError, invalid, problem_responses
from hastings_service.queries import (
    NO_PARAMETERS,
    ONE_OF_EACH_FILTER,
    FilterQuery,
    IdempotencyKey,
    JobQuery,
    ListQuery,
    SubmitQuery,
    SummaryQuery,
    idempotency,
)
from hastings_service.replies import JsonReply
from hastings_service.selection import select_names
from hastings_service.views import is_settled, show_job
from hastings_worker.specs import SpecChecker
from hastings_worker.store import Job, JobFilter

log = logging.getLogger(__name__)
router = APIRouter(prefix="/v1/jobs", tags=["jobs"], responses=problem_responses())


@router.post(
    "",
    status_code=202,
    response_model=schemas.Job,
    responses=problem_responses(404, 408, 413, 507),
    openapi_extra=json_body(JobSpec, examples.JOBS),
)
async def submit_job(
    caller: Caller, query: Annotated[SubmitQuery, Query()], key: IdempotencyKey = None
) -> Response:
    """Check a spec and queue its job. `Location` is the job's address."""
    job_id = await _submit(caller, key, query)
    log.info("job accepted", extra={"job": job_id})
    return JsonReply(await shown(caller, job_id, query), 202, {"Location": f"{router.prefix}/{job_id}"})


@router.get("", response_model=schemas.JobPage, dependencies=ONE_OF_EACH_FILTER)
async def list_jobs(caller: Caller, query: Annotated[ListQuery, Query()]) -> Response:
    """Your jobs, newest first."""
    page = await caller.ask(caller.store.jobs.page, query.job_filter(), query.cursor, query.limit)
    return JsonReply(schemas.JobPage(jobs=[show_job(job) for job in page.jobs], next_cursor=page.next_cursor))


@router.delete("", response_model=schemas.Deleted, dependencies=ONE_OF_EACH_FILTER)
async def delete_jobs(caller: Caller, query: Annotated[FilterQuery, Query()]) -> Response:
    """Delete the jobs that match a filter and have ended."""
    job_filter = query.job_filter()
    if job_filter == JobFilter():
        raise invalid(("query",), "Say which jobs to delete, by status, label or batch.")
    return JsonReply(schemas.Deleted(deleted=await caller.ask(caller.store.jobs.delete_ended, job_filter)))


@router.get("/{job_id}", response_model=schemas.Job, responses=problem_responses(404))
async def get_job(job_id: str, caller: Caller, query: Annotated[JobQuery, Query()]) -> Response:
    return JsonReply(await shown(caller, job_id, query))


@router.delete("/{job_id}", status_code=204, dependencies=NO_PARAMETERS, responses=problem_responses(404))
async def delete_job(job_id: str, caller: Caller) -> None:
    """Delete a job and its draws, stopping it if it runs."""
    await caller.ask(caller.store.jobs.delete, job_id)


@router.get("/{job_id}/summary", response_model=Summary, responses=problem_responses(404, 409))
async def get_summary(job_id: str, caller: Caller, query: Annotated[SummaryQuery, Query()]) -> Response:
    """The statistics and findings of the latest check, which covered the first `draws` of each chain."""
    job = await caller.settled_job(job_id, query.wait)
    summary = await caller.ask(caller.store.jobs.summary_json, job_id)
    if summary is None:
        why = (
            "it ended without draws to check" if is_settled(job) else "it has not been checked yet. Add wait="
        )
        raise ProblemError(409, "no_summary", f"The job has no summary: {why}.")
    if not query.columns and query.interval is None:
        # Parsed, a wide job's would take several times the memory.
        return Response(summary, media_type=JsonReply.media_type)
    return JsonReply(await asyncio.to_thread(_narrowed, caller, job, summary, query))


def _narrowed(caller: Visit, job: Job, text: bytes, query: SummaryQuery) -> Summary:
    summary: Summary = from_json(text)
    if query.columns:
        names = (job.columns[at] for at in select_names(job.columns, query.columns, "summary"))
        summary["columns"] = {name: summary["columns"][name] for name in names}
    if query.interval is None:
        return summary
    return with_intervals(summary, job.columns, reader_of(caller, job), job.chains, query.interval)


@router.post("/{job_id}/cancel", response_model=schemas.Job, responses=problem_responses(404, 507))
async def cancel_job(job_id: str, caller: Caller, query: Annotated[JobQuery, Query()]) -> Response:
    """Stop a job and keep its draws. A job that has ended stays as it is."""
    await caller.ask(caller.store.jobs.cancel, job_id)
    return JsonReply(await shown(caller, job_id, query))


@router.post(
    "/{job_id}/extend",
    status_code=202,
    response_model=schemas.Job,
    responses=problem_responses(404, 408, 409, 413, 507),
    openapi_extra=json_body(Extension, examples.EXTENSIONS),
)
async def extend_job(
    job_id: str, caller: Caller, query: Annotated[JobQuery, Query()], key: IdempotencyKey = None
) -> Response:
    """Continue the chains of a job that has ended, by more draws or to a precision."""
    await _extend(caller, job_id, key)
    return JsonReply(await shown(caller, job_id, query), 202, {"Location": f"{router.prefix}/{job_id}"})


async def _submit(caller: Visit, key: str | None, query: SubmitQuery) -> str:
    """Apart from its route, as `_extend` is, so that a request that waits doesn't hold on to its body."""
    async with caller.body() as body:
        new = await caller.checked(SpecChecker.job, lambda: (parse_json(body),))
        return await caller.ask(caller.store.jobs.submit, new, idempotency(key, body), query.expire_after)


async def _extend(caller: Visit, job_id: str, key: str | None) -> None:
    async with caller.body() as body:
        more = await caller.off_loop(lambda: parse_extension(parse_json(body)))
        if parent := (await caller.job(job_id)).parent:
            message = (
                f"This job is computed from the draws of {parent}. Extend that, and derive from it again."
            )
            raise ProblemError(409, "conflict", message)
        await caller.ask(caller.store.jobs.extend, job_id, more, idempotency(key, body))


async def shown(caller: Visit, job_id: str, query: JobQuery) -> schemas.Job:
    job = show_job(await caller.settled_job(job_id, query.wait))
    if query.include == "spec":
        job["spec"] = await caller.ask(caller.store.jobs.spec, job_id)
    return job
