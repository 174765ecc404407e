"""The store's records, as clients see them."""

from dataclasses import asdict
from datetime import datetime
from typing import cast

from hastings_service import schemas
from hastings_worker.store import Dataset, Job
from hastings_worker.store.records import WebhookState


def show_job(job: Job) -> schemas.Job:
    return schemas.Job(
        id=job.id,
        status=job.status,
        progress=job.progress,
        phase="checking" if job.checking else job.phase,
        waiting=cast(schemas.Waiting, asdict(job.waiting)) if job.waiting else None,
        chains=job.chains,
        draws_available=job.draws_available,
        burn_in_available=job.burn_in_available,
        columns=list(job.columns),
        sample_stats=["lp", *job.statistics],
        seed=job.seed,
        labels=dict(job.labels),
        batch=job.batch,
        parent=job.parent,
        offers=list(job.offers),
        dataset=job.dataset,
        error=show_error(job),
        notes=[*job.notes, *job.settings.get("notes", ())],
        created_at=show_time(job.created_at),
        started_at=show_time(job.started_at) if job.started_at else None,
        ended_at=show_time(job.ended_at) if job.ended_at else None,
        expire_after=job.expire_after,
        expires_at=show_time(job.expires_at) if job.expires_at else None,
        webhook=_show_webhook(job.webhook) if job.webhook else None,
        worker_seconds=job.worker_seconds,
        stored_bytes=job.stored_bytes,
        settings=job.settings,
        ess=job.ess,
        rhat=job.rhat,
        passed=job.passed,
        findings=cast(list[schemas.Notice] | None, job.findings),
        acceptance_rate=job.acceptance_rate,
        acceptance_rate_after_burn_in=job.acceptance_rate_after_burn_in,
    )


def _show_webhook(state: WebhookState) -> schemas.Webhook:
    due_at = show_time(state.next_attempt_at) if state.next_attempt_at else None
    return cast(schemas.Webhook, asdict(state) | {"next_attempt_at": due_at})


def show_error(job: Job) -> schemas.Notice | None:
    return schemas.Notice(code=job.error.code, message=job.error.message) if job.error else None


def show_time(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def is_settled(job: Job) -> bool:
    """Whether nothing more will happen to it: a cancelled job ends first and is checked after."""
    return job.ended and not job.checking


def show_dataset(dataset: Dataset) -> schemas.Dataset:
    stored = {"id": dataset.id, "created_at": show_time(dataset.created_at), "stored_bytes": dataset.bytes}
    expiry = {"expires_at": show_time(dataset.expires_at) if dataset.expires_at else None}
    return cast(schemas.Dataset, stored | expiry | dataset.description)
