"""The messages that tell of jobs' ends, and the secrets that sign them."""

import base64
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import Any

from pydantic_core import from_json

from hastings_worker.store import keys
from hastings_worker.store.connection import Connection
from hastings_worker.store.encoding import decode_time


@dataclass(frozen=True)
class Delivery:
    """One attempt to send a message."""

    id: str
    attempt: int
    url: str
    outbox: str
    secret: str = field(repr=False)
    ended_at: datetime
    # Some of the job's fields, as they were when it ended.
    job: dict[str, Any]


class Webhooks:
    def __init__(self, connection: Connection) -> None:
        self._call = connection.call
        self._commit = connection.commit

    def secret(self, owner: str, *, replace: bool = False) -> str:
        """An owner's is made when it is first asked for."""
        return self._secret(keys.digest(owner), replace)

    def _secret(self, owner: str, replace: bool = False) -> str:
        kept: bytes | None = None if replace else self._call("read", "get_secret", owner=owner)
        if kept is None:
            new = "whsec_" + base64.b64encode(secrets.token_bytes(24)).decode()
            kept = self._commit("set_secret", access="release", owner=owner, secret=new, replace=replace)
        return kept.decode()

    def claim(self, most: int, busy: Mapping[str, int], lease_seconds: float) -> list[Delivery]:
        """Those that are due, up to `most` at once from each outbox. They are given only once their jobs'
        ends are on the disk and the replicas, so that no receiver hears of an end that is then undone."""
        if not self._call("read", "has_due_messages", most=most, busy=busy):
            return []
        found = self._commit(
            "claim_messages", access="release", most=most, busy=busy, lease_seconds=lease_seconds
        )
        secret_of = cache(self._secret)
        return [_delivery(secret_of(owner.decode()), *map(bytes.decode, rest)) for owner, *rest in found]

    def settle(self, delivery: Delivery, error: str | None, pause: float | None) -> None:
        """Without a `pause` before the next attempt, this was the last."""
        attempt = {"job": delivery.job["id"], "id": delivery.id, "attempt": delivery.attempt}
        self._call("release", "settle_message", **attempt, error=error, pause=pause)


def _delivery(
    secret: str, job_id: str, message: str, outbox: str, url: str, attempt: str, facts: str
) -> Delivery:
    end = from_json(message)
    job = {
        "id": job_id,
        "status": end["status"],
        "passed": end.get("passed"),
        "error": from_json(end["failure"] or "null"),
        "draws_available": int(end["draws_available"]),
        **from_json(facts),
    }
    return Delivery(end["id"], int(attempt), url, outbox, secret, decode_time(end["ended_at"]), job)
