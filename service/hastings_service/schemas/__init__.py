"""The service's replies, as typed dictionaries. They make the OpenAPI document and type the client.

Importing this loads neither NumPy nor pydantic. The replies that hold a summary are in `batches`.
"""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from hastings_service.tables.description import Description

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Notice(TypedDict):
    """An error or a finding."""

    code: str
    message: str


class Waiting(TypedDict):
    """Why a job isn't moving. `position` is its place in the queue."""

    reason: Literal["queue", "no_worker", "store_full"]
    position: int | None
    message: str


class Webhook(TypedDict):
    """`waiting` for the job's end, or how its message fares. `error` is that of the last attempt."""

    url: str
    status: Literal["waiting", "pending", "delivered", "failed"]
    attempts: int
    error: str | None
    next_attempt_at: str | None


class Job(TypedDict):
    """Times are ISO 8601, in UTC. The acceptance rates have an entry for each chain."""

    id: str
    status: Status
    progress: float
    phase: Literal["burn_in", "sampling", "checking"] | None
    waiting: Waiting | None
    chains: int
    draws_available: int
    burn_in_available: int
    columns: list[str]
    sample_stats: list[str]
    seed: int
    labels: dict[str, str]
    batch: str | None
    parent: str | None
    offers: list[str]
    dataset: str | None
    error: Notice | None
    notes: list[str]
    created_at: str
    started_at: str | None
    ended_at: str | None
    expire_after: float | None
    expires_at: str | None
    webhook: Webhook | None
    worker_seconds: float
    stored_bytes: int
    settings: dict[str, Any]
    ess: float | None
    rhat: float | None
    passed: bool | None
    findings: list[Notice] | None
    acceptance_rate: list[float | None]
    acceptance_rate_after_burn_in: list[float | None]
    spec: NotRequired[dict[str, Any]]


class EndedJob(TypedDict):
    """Some of a job's fields, as they were when it ended."""

    id: str
    status: Status
    passed: bool | None
    error: Notice | None
    draws_available: int
    labels: dict[str, str]
    batch: str | None
    parent: str | None


class WebhookMessage(TypedDict):
    """`type` is `job.` and the status, and `timestamp` the job's `ended_at`."""

    type: str
    timestamp: str
    data: EndedJob


class Webhooks(TypedDict):
    origins: list[str]
    secret: str


class Unfinished(TypedDict):
    """Work that a worker has yet to end."""

    progress: float
    waiting: Waiting | None


class JobPage(TypedDict):
    jobs: list[Job]
    next_cursor: str | None


class Deleted(TypedDict):
    deleted: int


class SamplePage(TypedDict):
    """`samples` is [chain][draw][column]. `complete` says that the job has ended and nothing follows."""

    columns: list[str]
    offset: int
    next_offset: int
    complete: bool
    samples: list[list[list[float | None]]]


class Dataset(Description):
    id: str
    name: str | None
    created_at: str
    expires_at: str | None
    stored_bytes: int


class Datasets(TypedDict):
    datasets: list[Dataset]


class RowPage(TypedDict):
    """`rows` is [row][column], with text and dates spelt out and null for a gap.

    `row_numbers` are the spreadsheet's, and `complete` says that no row follows.
    """

    columns: list[str]
    offset: int
    next_offset: int
    complete: bool
    row_numbers: list[int]
    rows: list[list[float | str | None]]


class LevelPage(TypedDict):
    column: str
    level_count: int
    offset: int
    next_offset: int
    complete: bool
    levels: list[str]


class LogDensities(TypedDict):
    """`columns` names the coordinates of a point. The log of a density of zero is null."""

    columns: list[str]
    log_density: list[float | None]


class TargetDescription(TypedDict):
    """`settings` are what a job reports as `settings.target`."""

    columns: list[str]
    settings: dict[str, Any]


class Targets(TypedDict):
    targets: list[dict[str, Any]]
    families: list[dict[str, Any]]


class Proposals(TypedDict):
    proposals: list[dict[str, Any]]


class Storage(TypedDict):
    """`used_bytes` counts what everyone has stored or reserved, and `own_bytes` only this key's share.

    This key can add `available_bytes` now, and never hold more than `quota_bytes`.
    """

    budget_bytes: int
    used_bytes: int
    available_bytes: int
    own_bytes: int
    quota_bytes: int
    archived_bytes: int


class Usage(TypedDict):
    owner: str
    storage: Storage
    jobs: dict[Status, int]
    datasets: int
    limits: dict[str, int]


class Alive(TypedDict):
    status: Literal["ok"]


class Ready(Alive):
    workers: int


class FieldError(TypedDict):
    """`loc` is the path to the field. `line` and `column` count from 1 and point into its text."""

    loc: list[str | int]
    msg: str
    line: NotRequired[int]
    column: NotRequired[int]


class ProblemDocument(TypedDict):
    """An RFC 9457 problem."""

    type: str
    title: str
    status: int
    detail: str
    code: str
    errors: NotRequired[list[FieldError]]
