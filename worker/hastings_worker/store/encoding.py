"""A job as the fields of its hash, and back."""

from collections.abc import Hashable, Iterable
from datetime import UTC, datetime
from itertools import starmap
from typing import Any, cast

from pydantic_core import from_json, to_json

from hastings_sampler.rounds import STATISTICS, Goal, Until
from hastings_worker.settings import origin_of
from hastings_worker.store import keys
from hastings_worker.store.connection import without_none
from hastings_worker.store.records import (
    OFFERS,
    Definition,
    Expiry,
    Failure,
    Idempotency,
    Job,
    NewJob,
    Phase,
    Status,
    Waiting,
    WebhookState,
)

_COLUMN_FIELDS = {"columns", "discrete"}
_WAITING_MESSAGES = {
    "no_worker": "No worker is up. Start one with `hastings worker`.",
    "store_full": "Redis's memory or disk is full, or the archive fails. The job goes on when there is room.",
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


def encode_expiry(asked: Expiry | None, default: float | None) -> float | None:
    return default if asked is None else None if asked == "never" else asked


def encode_idempotency(idempotency: Idempotency | None, kind: str) -> dict[str, str] | None:
    """`kind` makes a key that is used for a job and then for a batch count as a different request."""
    if idempotency is None:
        return None
    return {"key": keys.digest(idempotency.key), "request": kind + keys.digest(idempotency.request)}


class Submission:
    """Jobs as the script takes them. A batch's variants mostly share their columns, which are sent once."""

    def __init__(self, jobs: Iterable[NewJob], batch: str | None, expire_after: float | None) -> None:
        self._expire_after = expire_after
        self.texts: list[bytes] = []
        self._places: dict[Hashable, int] = {}
        self.jobs = [self._encode(new, batch) for new in jobs]

    def _place_columns(self, definition: Definition) -> int:
        """Where the end of the definition's JSON is among the texts, counted from 0."""
        place = self._places.setdefault((definition.columns, definition.discrete), len(self.texts))
        if place == len(self.texts):
            self.texts.append(b"," + to_json(definition, include=_COLUMN_FIELDS)[1:])
        return place

    def _encode(self, new: NewJob, batch: str | None) -> dict[str, object]:
        columns = self._place_columns(new.definition)
        places = [len(self.texts), len(self.texts) + 1, columns]
        self.texts += [new.spec, to_json(new.definition, exclude=_COLUMN_FIELDS)[:-1]]
        webhook = _encode_webhook(new, batch)
        used = keys.RECORD_OVERHEAD + sum(len(self.texts[place]) for place in places)
        used += sum(len(text.encode()) for text in webhook.values())
        fields = {
            "batch": batch,
            "dataset": new.dataset,
            "expire_after": None if new.definition.helper and new.definition.parent else self._expire_after,
            "shards": len(new.definition.shards),
            "goal": encode_goal(new.goal),
            "round_kind": new.round.kind,
            "round_draws": new.round.draws,
            "thin": new.round.thin,
            "settings": as_json(new.settings),
            "draw_bytes": new.draw_bytes,
            "planned": new.planned_draws,
            "used": used,
            "allowance": used + new.working_bytes,
        }
        entry = {
            "id": new.id,
            "texts": places,
            "terms": _terms(new, batch),
            "parent": new.definition.parent,
            "pinned": used + new.working_bytes - new.burn_in_bytes,
        }
        return without_none(entry | {"fields": without_none(fields) | webhook})


def _encode_webhook(new: NewJob, batch: str | None) -> dict[str, str]:
    if new.webhook is None:
        return {}
    facts = as_json({"labels": new.definition.labels, "batch": batch, "parent": new.definition.parent})
    origin = keys.digest(origin_of(new.webhook))
    return {"webhook": new.webhook, "webhook_origin": origin, "webhook_facts": facts}


def _terms(new: NewJob, batch: str | None) -> list[str]:
    """The indexes that find the job."""
    definition = new.definition
    links = {
        "batch": batch,
        "dataset": new.dataset,
        "helper" if definition.helper else "parent": definition.parent,
    }
    listed = ["all", *starmap(keys.label_term, definition.labels.items())]
    return [f"{kind}:{value}" for kind, value in links.items() if value] + listed * (not definition.helper)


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
        parent=definition.get("parent"),
        helper=definition.get("helper", False),
        text_is_factor=definition.get("text_is_factor", False),
        offers=tuple(definition.get("offers", OFFERS)),
        goal=decode_goal(fields["goal"]),
        error=Failure(**from_json(fields["failure"])) if "failure" in fields else None,
        notes=(fields["note"],) if "note" in fields else (),
        created_at=decode_time(fields["created_at"]),
        started_at=decode_time(fields["started_at"]) if "started_at" in fields else None,
        ended_at=decode_time(fields["ended_at"]) if ended else None,
        expire_after=float(fields["expire_after"]) if "expire_after" in fields else None,
        expires_at=decode_time(fields["expires_at"]) if "expires_at" in fields else None,
        webhook=_decode_webhook(fields) if "webhook" in fields else None,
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


def _decode_webhook(fields: dict[str, str]) -> WebhookState:
    status: Any = fields.get("webhook_status")
    if status != "pending" and "ended_at" not in fields:
        return WebhookState(fields["webhook"], "waiting", 0, None, None)
    attempts, error = int(fields["webhook_attempts"]), fields.get("webhook_error")
    due_at = decode_time(fields["webhook_due_at"]) if status == "pending" else None
    return WebhookState(fields["webhook"], status, attempts, error, due_at)


def _decode_waiting(why: bytes | int | None) -> Waiting | None:
    if why is None:
        return None
    if isinstance(why, int):
        return Waiting("queue", why, f"Number {why} in the queue.")
    reason: Any = why.decode()
    return Waiting(reason, None, _WAITING_MESSAGES[reason])
