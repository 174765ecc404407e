"""All that Hastings keeps in Redis. Nothing outside this package names a key."""

from hastings_worker.store.blocks import OUTLINE_DRAWS
from hastings_worker.store.changes import Changes, Watch
from hastings_worker.store.draws import Piece
from hastings_worker.store.records import (
    Batch,
    Dataset,
    Definition,
    Expiry,
    Failure,
    Health,
    Idempotency,
    Job,
    JobFilter,
    JobPage,
    Layout,
    Metrics,
    NewJob,
    Phase,
    Status,
    Usage,
    Waiting,
)
from hastings_worker.store.store import Store

__all__ = [
    "OUTLINE_DRAWS",
    "Batch",
    "Changes",
    "Dataset",
    "Definition",
    "Expiry",
    "Failure",
    "Health",
    "Idempotency",
    "Job",
    "JobFilter",
    "JobPage",
    "Layout",
    "Metrics",
    "NewJob",
    "Phase",
    "Piece",
    "Status",
    "Store",
    "Usage",
    "Waiting",
    "Watch",
]
