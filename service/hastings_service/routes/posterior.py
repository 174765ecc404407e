"""What follows a fit: new columns, predictions, predictive checks, LOO and comparisons."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from hastings_sampler.posterior.records import Comparison, Loo, Predictions, PredictiveCheck
from hastings_sampler.spec import DeriveSpec
from hastings_service import schemas
from hastings_service.bodies import parse_json
from hastings_service.dependencies import Caller
from hastings_service.openapi import json_body
from hastings_service.posterior import Helpers, fitted, predictions_of
from hastings_service.problems import invalid, problem_responses
from hastings_service.queries import (
    Count,
    IdempotencyKey,
    Parameters,
    Share,
    SubmitQuery,
    WaitQuery,
    idempotency,
)
from hastings_service.replies import JsonReply
from hastings_service.routes.jobs import shown
from hastings_worker.specs import SpecChecker

router = APIRouter(prefix="/v1", tags=["after the fit"], responses=problem_responses(404, 409))

MAX_COMPARED = 20
_EXAMPLES = {
    "A new column": {"derived": {"ratio": "beta_Days / sigma"}},
    "New rows": {"predict": {"Days": [0, 9], "Subject": ["308", "new"]}},
}
_SLOW = {
    202: {"model": schemas.Unfinished, "description": "A worker is at it. Ask again."}
} | problem_responses(507)


class LooQuery(WaitQuery):
    pointwise: bool = True
    """`false` leaves `pareto_k` and `pointwise` empty."""


class CheckQuery(WaitQuery):
    prior: bool = False
    """Replicate from the prior, not the posterior."""


class CompareQuery(WaitQuery):
    jobs: list[str]
    """Ids, repeated or between commas."""


class PredictionQuery(Parameters):
    interval: Share = 0.9
    offset: Count = 0
    """The first row."""
    limit: Annotated[Count, Field(ge=1)] | None = None
    """The most rows. A page of JSON has up to 1,000."""
    format: Literal["json", "csv"] = "json"


@router.post(
    "/jobs/{job_id}/derive",
    status_code=202,
    response_model=schemas.Job,
    responses=problem_responses(408, 413, 507),
    openapi_extra=json_body(DeriveSpec, _EXAMPLES),
)
async def derive_job(
    job_id: str, caller: Caller, query: Annotated[SubmitQuery, Query()], key: IdempotencyKey = None
) -> Response:
    """Queue a job of new columns, computed from this job's draws, one for one."""

    async def submit() -> str:
        parent = fitted(await caller.job(job_id))
        async with caller.body() as body:
            new = await caller.checked(SpecChecker.derived, lambda: (parent, parse_json(body), False))
            request = idempotency(key, job_id.encode() + body)
            return await caller.ask(caller.store.jobs.submit, new, request, query.expire_after)

    new_id = await submit()
    return JsonReply(await shown(caller, new_id, query), 202, {"Location": f"/v1/jobs/{new_id}"})


@router.get(
    "/jobs/{job_id}/predictions", response_model=Predictions, responses={200: {"content": {"text/csv": {}}}}
)
async def get_predictions(
    job_id: str, caller: Caller, query: Annotated[PredictionQuery, Query()]
) -> Response:
    """The rows that this job predicts, each with its own cells, its mean, and intervals."""
    from hastings_service.exports.csv import write_pages

    page_of = await asyncio.to_thread(
        predictions_of, caller, fitted(await caller.job(job_id)), query.interval
    )
    stop = query.offset + (query.limit or 2**53)
    first = await asyncio.to_thread(page_of, query.offset, stop)
    if query.format == "json":
        return JsonReply(first)
    headers = {"Content-Disposition": f'attachment; filename="{job_id}-predictions.csv"'}
    return StreamingResponse(write_pages(first, page_of, stop), headers=headers, media_type="text/csv")


@router.get("/jobs/{job_id}/loo", response_model=Loo, responses=_SLOW)
async def get_loo(job_id: str, caller: Caller, query: Annotated[LooQuery, Query()]) -> Response:
    """Leave-one-out cross-validation, by Pareto smoothed importance sampling."""
    (loo,) = await Helpers(caller, query.wait).loos([job_id])
    return JsonReply(loo if query.pointwise else {**loo, "pareto_k": [], "pointwise": []})


@router.get("/jobs/{job_id}/ppc", response_model=PredictiveCheck, responses=_SLOW)
async def get_ppc(job_id: str, caller: Caller, query: Annotated[CheckQuery, Query()]) -> Response:
    """How data that the model replicates compare with its own."""
    return JsonReply(await Helpers(caller, query.wait).check(job_id, prior=query.prior))


@router.get("/compare", response_model=Comparison, responses=_SLOW)
async def compare_jobs(caller: Caller, query: Annotated[CompareQuery, Query()]) -> Response:
    """Rank jobs that were fitted to the same observations, by LOO."""
    from hastings_sampler.posterior.comparison import DifferentObservationsError, rank

    ids = list(dict.fromkeys(each.strip() for text in query.jobs for each in text.split(",") if each.strip()))
    if not 2 <= len(ids) <= MAX_COMPARED:
        raise invalid(("query", "jobs"), f"Give from 2 to {MAX_COMPARED} different jobs.")
    loos = await Helpers(caller, query.wait).loos(ids)
    try:
        return JsonReply(await asyncio.to_thread(rank, dict(zip(ids, loos, strict=True))))
    except DifferentObservationsError as error:
        raise invalid(("query", "jobs"), error.problems[0].msg, "different_observations") from None
