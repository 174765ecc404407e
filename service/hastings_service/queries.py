"""Query parameters and headers. An unknown parameter is refused, since a misspelt filter matches all."""

from typing import Annotated, Literal

from fastapi import Depends, Header
from pydantic import BaseModel, ConfigDict, Field, model_validator

from hastings_sampler.errors import suggest
from hastings_service.dependencies import Caller
from hastings_service.exports import FormatName
from hastings_service.problems import invalid
from hastings_service.schemas import Status
from hastings_worker.settings import MAX_EXPIRY_SECONDS
from hastings_worker.store import Idempotency, Job, JobFilter

MAX_WAIT = 60
MAX_PAGE = 1000

Expiry = Annotated[float, Field(gt=0, le=MAX_EXPIRY_SECONDS)] | Literal["never"]
Count = Annotated[int, Field(ge=0, le=2**53)]
Share = Annotated[
    float, Field(gt=0, lt=1, description="The share of the draws in a central interval, as 0.95.")
]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Any text of your own. A repeat of the request with the same key does nothing more.",
    ),
]


def idempotency(key: str | None, body: bytes) -> Idempotency | None:
    return None if key is None else Idempotency(key, body)


def means_burn_in(phase: str, job: Job) -> bool:
    if phase == "burn_in" and not job.settings["keep_burn_in"]:
        message = 'The job doesn\'t keep its burn-in. Submit it with "keep_burn_in": true.'
        raise invalid(("query", "phase"), message)
    return phase == "burn_in"


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown(cls, given: dict[str, object]) -> dict[str, object]:
        for name in given:
            if name not in cls.model_fields:
                raise invalid(
                    ("query", name), f"There is no such parameter.{suggest(name, cls.model_fields)}"
                )
        return given


async def _refuse_parameters(caller: Caller) -> None:
    for name in caller.request.query_params:
        raise invalid(("query", name), "This route takes no parameters.")


NO_PARAMETERS = [Depends(_refuse_parameters)]


class ExpiryQuery(Parameters):
    expire_after: Expiry | None = None
    """Seconds from a job's end, or a dataset's upload, until it is deleted. Or `never`."""


class WaitQuery(Parameters):
    wait: float = Field(default=0, ge=0, le=MAX_WAIT)
    """Seconds to hold the reply while the work has not ended."""


class SummaryQuery(WaitQuery):
    interval: Share | None = None
    columns: list[str] = []
    """Names, repeated or between commas. An array's name stands for its elements."""


class JobQuery(WaitQuery):
    include: Literal["spec"] | None = None
    """`spec` adds the spec as it was submitted."""


class SubmitQuery(JobQuery, ExpiryQuery):
    pass


class FilterQuery(Parameters):
    status: Status | None = None
    label: list[str] = Field(default=[], max_length=100)
    """`key:value`. Repeat it to ask for several at once."""
    batch: str | None = Field(default=None, min_length=1)
    parent: str | None = Field(default=None, min_length=1)
    """The job that they are derived from."""
    outcome: Literal["passed", "failed"] | None = None
    """`failed` includes the jobs that succeeded but did not pass their checks."""

    def job_filter(self) -> JobFilter:
        labels: dict[str, str] = {}
        for label in self.label:
            key, colon, value = label.partition(":")
            if not colon:
                raise invalid(("query", "label"), f"Write {label!r} as key:value.")
            if labels.setdefault(key, value) != value:
                raise invalid(("query", "label"), f"No job has two values of the label {key!r}.")
        return JobFilter(
            status=self.status, labels=labels, batch=self.batch, parent=self.parent, outcome=self.outcome
        )


async def _refuse_alternatives(caller: Caller) -> None:
    """FastAPI would keep the last of `status=queued&status=running`, and quietly answer half the question."""
    for name in ("status", "batch", "parent", "outcome"):
        if len(caller.request.query_params.getlist(name)) > 1:
            raise invalid(("query", name), f"Give one {name} at a time.")


ONE_OF_EACH_FILTER = [Depends(_refuse_alternatives)]


class ListQuery(FilterQuery):
    limit: int = Field(default=50, ge=1, le=MAX_PAGE)
    cursor: str | None = None
    """The `next_cursor` of the page before."""


class BatchQuery(WaitQuery):
    offset: Count = 0
    limit: int = Field(default=MAX_PAGE, ge=0, le=MAX_PAGE)
    """The most jobs to show. 0 gives the counts alone."""


class SampleQuery(Parameters):
    offset: Count = 0
    """The first draw."""
    limit: Annotated[Count, Field(ge=1)] | None = None
    """The most draws of each chain."""
    columns: list[str] = []
    """Names, repeated or between commas. An array's name stands for its elements. Also `log_density`."""
    chains: list[str] = []
    """Numbers or ranges, repeated or between commas: `0,2,4:8`."""
    phase: Literal["sampling", "burn_in"] = "sampling"
    """`burn_in` reads the steps that `keep_burn_in` stored."""
    format: Literal["json", FormatName] = "json"
    include: list[str] = []
    """More groups for netCDF, repeated or between commas: `log_likelihood`, `posterior_predictive`."""
    wait: float = Field(default=0, ge=0, le=MAX_WAIT)
    """Seconds to hold the reply while there is no draw at `offset` and the job has not ended."""
