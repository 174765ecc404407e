"""What the store takes and gives."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from hastings_sampler.limits import Limits
from hastings_sampler.rounds import STATISTICS, Goal, Round

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Phase = Literal["burn_in", "sampling", "checking"]
# The seconds for which a job that has ended, or a dataset, is kept.
Expiry = float | Literal["never"]

# A job under `until` reserves at most this many when it is submitted, and more as it goes.
_FIRST_DRAWS_RESERVED = 1024

# What can follow a fit.
OFFERS = ("derive", "predict", "loo", "ppc", "prior")


def new_id() -> str:
    return secrets.token_hex(10)


@dataclass(frozen=True)
class Idempotency:
    """A client's key for a request, and the request, which a retry must repeat."""

    key: str
    request: bytes


@dataclass(frozen=True)
class Definition:
    """What is fixed when a job is submitted."""

    seed: int
    # Without the log density, which is stored as one more.
    columns: tuple[str, ...]
    discrete: tuple[bool, ...]
    # The number of chains in each shard.
    shards: tuple[int, ...]
    labels: dict[str, str]
    # Those it was accepted under, so that a worker with other settings makes the same plan.
    limits: Limits
    # The job from whose draws this one's are computed.
    parent: str | None = None
    # Whether it only serves a request or its parent: it is never listed, and is deleted with that.
    helper: bool = False
    # A job of format 1 takes a text column for the numbers of its levels.
    text_is_factor: bool = True
    # Those of `OFFERS` that its form of target may serve.
    offers: tuple[str, ...] = OFFERS


@dataclass(frozen=True)
class NewJob:
    # JSON, as submitted.
    spec: bytes
    definition: Definition
    dataset: str | None
    goal: Goal
    round: Round
    settings: dict[str, Any]
    # What to reserve beyond the spec and the draws: checkpoints, reports, the summary and any kept burn-in.
    working_bytes: int
    id: str = field(default_factory=new_id)
    # Whether its draws are sure to have statistics.
    statistics: bool = False
    # The part of `working_bytes` that is for kept burn-in.
    burn_in_bytes: int = 0
    webhook: str | None = None

    @property
    def draw_bytes(self) -> int:
        """Of one draw of every chain."""
        columns = len(self.definition.columns) + 1 + self.statistics * len(STATISTICS)
        return 8 * sum(self.definition.shards) * columns

    @property
    def planned_draws(self) -> int:
        return self.goal if isinstance(self.goal, int) else min(self.round.draws, _FIRST_DRAWS_RESERVED)


@dataclass(frozen=True)
class Failure:
    code: str
    message: str


@dataclass(frozen=True)
class Waiting:
    reason: Literal["queue", "no_worker", "store_full"]
    # From 1, when the reason is the queue.
    position: int | None
    message: str


@dataclass(frozen=True)
class WebhookState:
    url: str
    status: Literal["waiting", "pending", "delivered", "failed"]
    attempts: int
    error: str | None
    next_attempt_at: datetime | None


@dataclass(frozen=True)
class Layout:
    """What it takes to find a job's draws."""

    id: str
    columns: tuple[str, ...]
    # The number of chains in each shard.
    shards: tuple[int, ...]

    @property
    def chains(self) -> int:
        return sum(self.shards)


@dataclass(frozen=True)
class Job(Layout):
    status: Status
    # Whether it has been cancelled and its check is still to come.
    checking: bool
    progress: float
    phase: Phase | None
    waiting: Waiting | None
    draws_available: int
    burn_in_available: int
    # Those of `STATISTICS` that any of its draws has.
    statistics: tuple[str, ...]
    discrete: tuple[bool, ...]
    seed: int
    labels: dict[str, str]
    batch: str | None
    dataset: str | None
    parent: str | None
    helper: bool
    text_is_factor: bool
    offers: tuple[str, ...]
    goal: Goal
    error: Failure | None
    notes: tuple[str, ...]
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    expire_after: float | None
    expires_at: datetime | None
    webhook: WebhookState | None
    worker_seconds: float
    stored_bytes: int
    settings: dict[str, Any]
    ess: float | None
    rhat: float | None
    passed: bool | None
    findings: list[dict[str, str]] | None
    acceptance_rate: list[float | None]
    acceptance_rate_after_burn_in: list[float | None]
    # Grows with every change.
    revision: int

    @property
    def ended(self) -> bool:
        return self.ended_at is not None


@dataclass(frozen=True)
class JobFilter:
    status: Status | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    batch: str | None = None
    parent: str | None = None
    # A job that succeeded but didn't pass its checks counts as failed.
    outcome: Literal["passed", "failed"] | None = None


@dataclass(frozen=True)
class JobPage:
    jobs: list[Job]
    next_cursor: str | None


@dataclass(frozen=True)
class Batch:
    id: str
    # In the order of the variants, without any that were deleted.
    jobs: tuple[str, ...]
    counts: dict[Status, int]
    created_at: datetime


@dataclass(frozen=True)
class Dataset:
    id: str
    description: dict[str, Any]
    bytes: int
    created_at: datetime
    expires_at: datetime | None


@dataclass(frozen=True)
class Usage:
    budget_bytes: int
    reserved_bytes: int
    own_bytes: int
    # The most that the owner may hold, and how much it can add now.
    quota_bytes: int
    free_bytes: int
    archived_bytes: int
    jobs: dict[Status, int]
    datasets: int


@dataclass(frozen=True)
class Health:
    workers: int
    queued_slices: int


@dataclass(frozen=True)
class Metrics:
    counters: dict[str, float]
    gauges: dict[str, float]
    jobs: dict[Status, int]
