"""A job as the fields of its hash, and back."""

from datetime import UTC, datetime
from typing import Any, cast

from pydantic_core import from_json, to_json

from hastings_sampler.rounds import STATISTICS, Goal, Until
from hastings_worker.store import keys
from hastings_worker.store.connection import without_none
from hastings_worker.store.records import Failure, Idempotency, Job, NewJob, Phase, Status, Waiting

# What Redis spends on a job's keys, small fields and index entries.
_JOB_OVERHEAD = 4096
# A job under `until` reserves at most this many when it is submitted, and more as it goes.
_FIRST_DRAWS_RESERVED = 1024
_WAITING_MESSAGES = {
    "no_worker": "No worker is up. Start one with `hastings worker`.",
    "store_full": "Redis's memory or disk is full. The job goes on when there is room.",
}


def as_json(value: object) -> str:
    return to_json(value, inf_nan_mode="null").decode()


def encode_goal(goal: Goal) -> str:
    return to_json(goal).decode()


def decode_goal(text: str) -> Goal:
    goal = from_json(text)
    return goal if isinstance(goal, int) else Until(**goal)


def decode_time(seconds: str | bytes) -> datetime:
    return datetime.fromtimestamp(float(seconds), UTC)


def encode_idempotency(idempotency: Idempotency | None, kind: str) -> dict[str, str] | None:
    """`kind` makes a key that is used for a job and then for a batch count as a different request."""
    if idempotency is None:
        return None
    return {"key": keys.digest(idempotency.key), "request": kind + keys.digest(idempotency.request)}


def encode_new_job(new: NewJob, batch: str | None) -> tuple[dict[str, object], list[bytes]]:
    """The job's entry in a submission, and its two texts: the spec and the definition."""
    definition = new.definition
    texts = [new.spec, to_json(definition)]
    used = _JOB_OVERHEAD + sum(map(len, texts))
    fields = {
        "batch": batch,
        "dataset": new.dataset,
        "shards": len(definition.shards),
        "goal": encode_goal(new.goal),
        "round_kind": new.round.kind,
        "round_draws": new.round.draws,
        "thin": new.round.thin,
        "settings": as_json(new.settings),
        "draw_bytes": 8
        * sum(definition.shards)
        * (len(definition.columns) + 1 + new.statistics * len(STATISTICS)),
        "planned": new.goal if isinstance(new.goal, int) else min(new.round.draws, _FIRST_DRAWS_RESERVED),
        "used": used,
        "allowance": used + new.working_bytes,
    }
    terms = [
        "all",
        *(keys.label_term(name, value) for name, value in definition.labels.items()),
        *(f"{kind}:{fields[kind]}" for kind in ("batch", "dataset") if fields[kind]),
    ]
    return {"id": new.id, "fields": without_none(fields), "terms": terms}, texts


def decode_job(job_id: str, fields: dict[str, str], waiting: bytes | int | None) -> Job:
    definition = from_json(fields["definition"])
    ended, available = "ended_at" in fields, int(fields.get("available", 0))
    precision = from_json(fields.get("precision", "{}"))
    fully_checked = ended and 0 < available == int(fields.get("checked", 0))
    verdict = from_json(fields["verdict"]) if fully_checked else {}
    overall, after_burn_in = _decode_rates(fields, definition["shards"])
    return Job(
        id=job_id,
        columns=tuple(definition["columns"]),
        shards=tuple(definition["shards"]),
        discrete=tuple(definition["discrete"]),
        seed=definition["seed"],
        labels=definition["labels"],
        status=cast(Status, fields["status"]),
        checking=ended and "phase" in fields,
        progress=float(fields.get("progress", 0)),
        phase=cast(Phase, fields.get("phase", "burn_in")) if fields["status"] == "running" else None,
        waiting=_decode_waiting(waiting),
        draws_available=available,
        burn_in_available=int(fields.get("burn_in_available", 0)),
        statistics=tuple(name for name in STATISTICS if f"has:{name}" in fields),
        batch=fields.get("batch"),
        dataset=fields.get("dataset"),
        goal=decode_goal(fields["goal"]),
        error=Failure(**from_json(fields["failure"])) if "failure" in fields else None,
        notes=(fields["note"],) if "note" in fields else (),
        created_at=decode_time(fields["created_at"]),
        started_at=decode_time(fields["started_at"]) if "started_at" in fields else None,
        ended_at=decode_time(fields["ended_at"]) if ended else None,
        worker_seconds=float(fields.get("spent", 0)),
        stored_bytes=int(fields["used"]),
        settings=from_json(fields["settings"]),
        ess=precision.get("ess"),
        rhat=precision.get("rhat"),
        passed=verdict.get("passed"),
        findings=verdict.get("findings"),
        acceptance_rate=overall,
        acceptance_rate_after_burn_in=after_burn_in,
        revision=int(fields.get("revision", 0)),
    )


def _decode_rates(fields: dict[str, str], shards: list[int]) -> tuple[list[Any], list[Any]]:
    overall: list[Any] = []
    after_burn_in: list[Any] = []
    for shard, chains in enumerate(shards):
        text = fields.get(f"rates:{shard}")
        rates = from_json(text) if text else [[None] * chains] * 2
        overall += rates[0]
        after_burn_in += rates[1]
    return overall, after_burn_in


def _decode_waiting(why: bytes | int | None) -> Waiting | None:
    if why is None:
        return None
    if isinstance(why, int):
        return Waiting("queue", why, f"Number {why} in the queue.")
    reason: Any = why.decode()
    return Waiting(reason, None, _WAITING_MESSAGES[reason])
