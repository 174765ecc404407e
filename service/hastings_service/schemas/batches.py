"""The replies of the batch routes. They hold the sampler's `Summary`, so importing them loads NumPy."""

from typing_extensions import TypedDict

from hastings_sampler.diagnostics import Summary
from hastings_service.schemas import Notice, Status


class NewBatch(TypedDict):
    """`jobs` has an id for each variant, in their order."""

    id: str
    jobs: list[str]


class BatchJob(TypedDict):
    id: str
    status: Status
    labels: dict[str, str]
    error: Notice | None
    summary: Summary | None


class Batch(TypedDict):
    """`jobs` is one page, in the order of the variants. Any next one starts at `next_offset`."""

    id: str
    created_at: str
    total: int
    counts: dict[Status, int]
    ended: bool
    jobs: list[BatchJob]
    next_offset: int | None
