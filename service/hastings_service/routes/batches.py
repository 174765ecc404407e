"""Batches: one spec and its variants, submitted, followed and removed together."""

import asyncio
import logging
from typing import Annotated, Any, cast

import orjson
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from hastings_sampler.diagnostics import Summary
from hastings_service import examples
from hastings_service.bodies import parse_json, parse_model
from hastings_service.dependencies import Caller
from hastings_service.openapi import json_body
from hastings_service.problems import invalid, problem_responses
from hastings_service.queries import NO_PARAMETERS, BatchQuery, ExpiryQuery, IdempotencyKey, idempotency
from hastings_service.replies import JsonReply, to_json
from hastings_service.schemas import batches as schemas
from hastings_service.views import show_error, show_time
from hastings_worker.settings import Settings
from hastings_worker.specs import SpecChecker
from hastings_worker.store import Batch, Store

log = logging.getLogger(__name__)
router = APIRouter(prefix="/v1/batches", tags=["batches"], responses=problem_responses())

# The time that a batch's check gets for each variant, beyond the limit of a single spec.
SECONDS_PER_VARIANT = 0.1


class BatchRequest(BaseModel):
    """Each variant is a JSON merge patch of `spec`. Only what they make together must be a whole job spec."""

    model_config = ConfigDict(extra="forbid")

    spec: dict[str, Any]
    variants: list[dict[str, Any]] = Field(min_length=1, fail_fast=True)


@router.post(
    "",
    status_code=202,
    response_model=schemas.NewBatch,
    responses=problem_responses(404, 408, 413, 507),
    openapi_extra=json_body(BatchRequest, examples.BATCHES),
)
async def submit_batch(
    caller: Caller, query: Annotated[ExpiryQuery, Query()], key: IdempotencyKey = None
) -> Response:
    """Queue a job for each variant: all of them, or none."""
    async with caller.body() as body:
        request = await caller.off_loop(_parse_batch, body, caller.settings)
        extra_seconds = SECONDS_PER_VARIANT * len(request.variants)
        variants = await caller.checked(
            SpecChecker.batch, lambda: (request.spec, request.variants), extra_seconds=extra_seconds
        )
        jobs = await asyncio.to_thread(variants.whole)
        batch = await caller.ask(
            caller.store.batches.submit, jobs, idempotency(key, body), query.expire_after
        )
    log.info("batch accepted", extra={"batch": batch.id, "jobs": len(batch.jobs)})
    document = schemas.NewBatch(id=batch.id, jobs=list(batch.jobs))
    return JsonReply(document, 202, {"Location": f"{router.prefix}/{batch.id}"})


@router.get("/{batch_id}", response_model=schemas.Batch, responses=problem_responses(404))
async def get_batch(batch_id: str, caller: Caller, query: Annotated[BatchQuery, Query()]) -> Response:
    """How many jobs have each status, and a page of their summaries."""
    batch = await caller.service.waiting.poll(
        lambda: caller.ask(caller.store.batches.get, batch_id), _has_ended, query.wait
    )
    return JsonReply(await caller.ask(_show_batch, caller.store, batch, query))


@router.post("/{batch_id}/cancel", response_model=schemas.Batch, responses=problem_responses(404, 507))
async def cancel_batch(batch_id: str, caller: Caller, query: Annotated[BatchQuery, Query()]) -> Response:
    """Stop every job that has not ended, and keep the draws."""
    await caller.ask(caller.store.batches.cancel, batch_id)
    return await get_batch(batch_id, caller, query)


@router.delete("/{batch_id}", status_code=204, dependencies=NO_PARAMETERS, responses=problem_responses(404))
async def delete_batch(batch_id: str, caller: Caller) -> None:
    """Delete a batch and all its jobs, stopping those that run."""
    await caller.ask(caller.store.batches.delete, batch_id)


def _parse_batch(body: bytes, settings: Settings) -> BatchRequest:
    request = parse_model(BatchRequest, parse_json(body))
    count = len(request.variants)
    if count > settings.max_batch_jobs:
        raise invalid(("variants",), f"{count:,} variants are over the limit of {settings.max_batch_jobs:,}.")
    try:
        size = len(to_json(request.spec)) * count
    except orjson.JSONEncodeError:
        raise invalid(("spec",), "The spec is nested too deeply.") from None
    if size > settings.max_batch_bytes:
        message = (
            f"{count:,} copies of this spec take {size:,} bytes, over the limit of "
            f"{settings.max_batch_bytes:,}. Upload its data as a dataset, which the jobs share."
        )
        raise invalid(("spec",), message)
    return request


def _has_ended(batch: Batch) -> bool:
    return not (batch.counts["queued"] or batch.counts["running"])


def _show_batch(owner: str, store: Store, batch: Batch, query: BatchQuery) -> schemas.Batch:
    ids = batch.jobs[query.offset : query.offset + query.limit]
    jobs, taken = store.jobs.get_some(owner, ids)
    summaries = store.jobs.summaries(owner, [job.id for job in jobs])
    stop = query.offset + taken
    return schemas.Batch(
        id=batch.id,
        created_at=show_time(batch.created_at),
        total=len(batch.jobs),
        counts=batch.counts,
        ended=_has_ended(batch),
        jobs=[
            schemas.BatchJob(
                id=job.id,
                status=job.status,
                labels=dict(job.labels),
                error=show_error(job),
                summary=cast(Summary | None, summary),
            )
            for job, summary in zip(jobs, summaries, strict=True)
        ],
        next_offset=stop if stop < len(batch.jobs) else None,
    )
