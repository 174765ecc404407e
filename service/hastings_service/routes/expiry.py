"""Changing how long a stored job or dataset is kept."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from hastings_service import schemas
from hastings_service.dependencies import Caller
from hastings_service.problems import problem_responses
from hastings_service.queries import Expiry, Parameters
from hastings_service.replies import JsonReply
from hastings_service.views import show_dataset, show_job

router = APIRouter(prefix="/v1", responses=problem_responses(404, 507))


class AfterQuery(Parameters):
    after: Expiry
    """Seconds, or `never`."""


@router.post("/jobs/{job_id}/expire", tags=["jobs"], response_model=schemas.Job)
def expire_job(job_id: str, caller: Caller, query: Annotated[AfterQuery, Query()]) -> Response:
    """Have a job deleted this long from now or, if it has not ended, from its end."""
    caller.store.jobs.expire(caller.owner, job_id, query.after)
    return JsonReply(show_job(caller.store.jobs.get(caller.owner, job_id)))


@router.post("/datasets/{dataset_id}/expire", tags=["datasets"], response_model=schemas.Dataset)
def expire_dataset(dataset_id: str, caller: Caller, query: Annotated[AfterQuery, Query()]) -> Response:
    """Have a dataset deleted this long from now or, if jobs use it then, with the last of them."""
    caller.store.datasets.expire(caller.owner, dataset_id, query.after)
    return JsonReply(show_dataset(caller.store.datasets.get(caller.owner, dataset_id)))
