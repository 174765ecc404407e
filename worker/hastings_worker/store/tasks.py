"""The store as a worker sees it: claim a task, commit its slice, and keep the lease alive."""

import secrets
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from hastings_sampler.limits import Limits
from hastings_sampler.rounds import STATISTICS, Ending, Goal, Round, ShardReport, Slice
from hastings_sampler.table import Table, numbered
from hastings_worker.store import keys
from hastings_worker.store.blobs import NewBlob
from hastings_worker.store.blocks import Array, encode_block
from hastings_worker.store.connection import Access, Connection, translated_errors, without_none
from hastings_worker.store.datasets import load_table
from hastings_worker.store.encoding import as_json, decode_goal
from hastings_worker.store.reading import BlobReader
from hastings_worker.store.records import Failure, Layout

_LEAD = "lead"


@dataclass(frozen=True)
class Claim:
    """A task, and where its job stood when it was leased."""

    job: str
    # None for the lead: the task that checks a job and chooses its next round.
    shard: int | None
    token: str
    goal: Goal
    round: Round
    # Worker time since the goal was set.
    seconds_spent: float
    # The draws that the stored summary covers.
    checked: int
    # Why the job will fail when its check is done.
    halted: Failure | None
    cancelled: bool
    # Whether the shard had finished its burn-in.
    past_burn_in: bool
    # The counts of "draws" and of "burn_in" that the shard has stored.
    stored: Mapping[str, int]
    checkpoint: str | None
    # Every shard's, for the lead alone.
    reports: list[ShardReport]


@dataclass(frozen=True)
class Recipe:
    """What a job's plan is made from."""

    spec: dict[str, Any]
    seed: int
    table: Table | None
    limits: Limits
    layout: Layout


@dataclass(frozen=True)
class Effort:
    """How long a slice took, and whether the worker has time left for the job's next task."""

    seconds: float
    go_on: bool
    # Without time left, whether it would go on if no other job waits.
    linger: bool = False


@dataclass(frozen=True)
class ShardView:
    """What clients are shown of a shard's slice."""

    progress: float
    # For each chain: over all steps, and after burn-in.
    acceptance_rates: tuple[list[float | None], list[float | None]]
    settings: dict[str, Any] | None
    note: str | None


def _stacked(result: Slice) -> Array:
    """Its statistics as (chain, draw, statistic), or nothing if it has none."""
    if not result.statistics:
        return np.empty(0)
    missing = np.full(result.draws.shape[:2], np.nan)
    return np.stack([result.statistics.get(name, missing) for name in STATISTICS], axis=2)


def _decode_report(text: bytes) -> ShardReport:
    return ShardReport(**from_json(text))


def _decode_claim(reply: Any, token: str) -> Claim | None:
    if reply is None:
        return None
    fields = from_json(reply[0])
    return Claim(
        job=fields["job"],
        shard=None if fields["task"] == _LEAD else int(fields["task"]),
        token=token,
        goal=decode_goal(fields["goal"]),
        round=Round(fields["round_kind"], int(fields["round_draws"]), int(fields["thin"]) or None),
        seconds_spent=float(fields["spent"]) - float(fields["spent_before_goal"]),
        checked=int(fields["checked"]),
        halted=Failure(**from_json(fields["halted"])) if fields["halted"] else None,
        cancelled=fields["status"] == "cancelled",
        stored={phase: int(fields[phase]) for phase in ("draws", "burn_in")},
        past_burn_in=bool(int(fields["past_burn_in"])),
        checkpoint=fields["checkpoint"] or None,
        reports=[_decode_report(text) for text in reply[1]],
    )


class Tasks:
    """One worker's tasks. Each commit is atomic, raises LeaseLostError if the task is no longer this
    worker's, and gives the job's next task if the worker can go on and one waits."""

    def __init__(self, connection: Connection, blobs: BlobReader, worker: str, lease_seconds: float) -> None:
        self._blobs = blobs
        self._connection = connection
        self._call = connection.call
        self._worker = worker
        self._lease_seconds = lease_seconds
        self._leaving = threading.Lock()

    def _identity(self, token: str) -> dict[str, object]:
        return {"name": self._worker, "token": token, "lease_seconds": self._lease_seconds}

    def _is_suspended(self) -> bool:
        with translated_errors():
            return self._connection.queue.is_suspended()

    def claim(self) -> Claim | None:
        """The task whose turn it is, unless none waits or `rq suspend` is in force."""
        # RQ looks only between jobs, so an idle worker would run one more.
        if self._is_suspended():
            self._connection.level_queue()
            return None
        token = secrets.token_hex(8)
        with self._leaving:
            return _decode_claim(self._call("write", "claim", worker=self._identity(token)), token)

    def hand_back(self) -> None:
        """Put the task that this worker holds, if any, back in the queue."""
        self._call("release", "hand_back", name=self._worker)
        self._connection.level_queue()

    def retire(self) -> None:
        """Hand back and leave, from any thread. A later claim never returns, so the process must now exit."""
        self._leaving.acquire()
        self._call("release", "retire", name=self._worker)

    def renew(self, *, idle: bool = False) -> None:
        self._call("release", "renew", name=self._worker, lease_seconds=self._lease_seconds, idle=idle)

    def borrow_cores(self, most: int) -> int:
        """How many idle workers of this machine lend their cores, until this slice commits or asks again."""
        cores: int = self._call("release", "borrow_cores", name=self._worker, most=most)
        return cores

    def switch(
        self, seconds: float, keep: Sequence[str], stay: str | None, most_spent: float | None
    ) -> tuple[dict[str, float], Claim | str | None]:
        """Charge the task in hand and park it. Hand back the parked ones but for these tokens.

        Gives the time that each job has had, by the tokens that are still good, and what is next: `stay`,
        or else the first in line of those tokens and the jobs that have had less than `most_spent`.
        """
        token = secrets.token_hex(8)
        request: dict[str, Any] = {
            "seconds": seconds,
            "keep": keep,
            "stay": stay,
            "most_spent": 0 if self._is_suspended() else most_spent,
        }
        with self._leaving:
            spent, chosen = self._call("release", "switch_task", worker=self._identity(token), **request)
        return from_json(spent), chosen.decode() if isinstance(chosen, bytes) else _decode_claim(
            chosen, token
        )

    def active(self, job_ids: Sequence[str]) -> set[str]:
        """Those of the jobs that have work left."""
        return {job_id.decode() for job_id in self._call("read", "get_active", ids=job_ids)}

    def recover(self, cause: str) -> str | None:
        """For a supervisor that saw this worker die: don't wait out its lease. Gives the job it held."""
        job_id: bytes | None = self._call("release", "recover", name=self._worker, cause=cause)
        return job_id.decode() if job_id else None

    def recipe(self, job_id: str) -> Recipe:
        spec, definition, table = self._call("read", "get_recipe", id=job_id)
        raw, fixed = from_json(spec), from_json(definition)
        loaded = load_table(self._blobs, table.decode()) if table else None
        if not fixed.get("text_is_factor"):
            loaded = numbered(loaded, raw["target"].get("name"))
        layout = Layout(job_id, tuple(fixed["columns"]), tuple(fixed["shards"]))
        return Recipe(raw, fixed["seed"], loaded, Limits(**fixed["limits"]), layout)

    def checkpoint(self, claim: Claim) -> bytes | None:
        if claim.checkpoint is None:
            return None
        return self._blobs.whole(claim.checkpoint)

    def reports(self, job_id: str) -> list[ShardReport | None]:
        return [text and _decode_report(text) for text in self._call("read", "get_reports", id=job_id)]

    def summary(self, job_id: str) -> Any:
        with translated_errors():
            text = self._connection.redis.get(keys.key("summary", job_id))
        return text and from_json(text)

    def commit_slice(self, claim: Claim, effort: Effort, result: Slice, view: ShardView) -> Claim | None:
        checkpoint = NewBlob(memoryview(result.checkpoint))
        blobs, blocks = list[NewBlob](), dict[str, dict[str, object]]()
        phases = {"draws": result.draws, "burn_in": result.burn_in_draws, "statistics": _stacked(result)}
        for phase, values in phases.items():
            if values.size:
                # Nothing plots statistics, so they need no outline.
                blobs.append(NewBlob(encode_block(values, claim.stored.get(phase))))
                blocks[phase] = {
                    "blob": blobs[-1].reference,
                    "draws": values.shape[1],
                    "bytes": values.nbytes,
                }
        if result.statistics:
            blocks["statistics"]["names"] = list(result.statistics)
        request = {
            "checkpoint": checkpoint.reference,
            "done": result.done,
            "past_burn_in": result.report.burn_in is not None,
            "progress": view.progress,
            "shown": without_none({"settings": view.settings and as_json(view.settings), "note": view.note}),
        }
        texts = [to_json(result.report), as_json(view.acceptance_rates).encode()]
        with self._blobs.archive.placing(claim.job, blobs) as (staying, packs):
            request |= {**blocks, "packs": packs}
            return self._commit(
                "write", "commit_slice", claim, effort, request, texts, [checkpoint, *staying]
            )

    def commit_unfinished_check(
        self, claim: Claim, effort: Effort, check: Round, state: bytes
    ) -> Claim | None:
        checkpoint = NewBlob(memoryview(state))
        request = {"round": without_none(vars(check)), "checkpoint": checkpoint.reference, "shown": {}}
        return self._commit("write", "commit_lead", claim, effort, request, blobs=[checkpoint])

    def commit_decision(
        self,
        claim: Claim,
        effort: Effort,
        decision: Round | Ending,
        settings: dict[str, Any] | None,
        summary: Mapping[str, Any] | None,
    ) -> Claim | None:
        """Begin the next round or end the job, and store the summary of a check that was just completed."""
        shown = {} if settings is None else {"settings": as_json(settings)}
        request: dict[str, object] = {"shown": shown}
        if summary is not None:
            shown["precision"] = as_json({"ess": summary["ess"], "rhat": summary["rhat"]})
            shown["verdict"] = as_json({"passed": summary["passed"], "findings": summary["findings"]})
        if isinstance(decision, Round):
            request["round"] = without_none(vars(decision))
        elif decision.code is not None:
            request["failure"] = as_json(decision)
        texts = [] if summary is None else [as_json(summary).encode()]
        return self._commit("write", "commit_lead", claim, effort, request, texts)

    def commit_verdict(self, claim: Claim, effort: Effort, verdict: bytes) -> Claim | None:
        """End a referral, with this as its summary."""
        return self._commit("write", "commit_lead", claim, effort, {"shown": {}}, [verdict])

    def commit_failure(self, claim: Claim, effort: Effort, failure: Failure) -> Claim | None:
        """Stop the job. It fails once the draws so far have been checked."""
        return self._commit("release", "commit_failure", claim, effort, {"failure": as_json(failure)})

    def _commit(
        self,
        access: Access,
        operation: str,
        claim: Claim,
        effort: Effort,
        request: Mapping[str, Any],
        texts: Sequence[bytes] = (),
        blobs: Sequence[NewBlob] = (),
    ) -> Claim | None:
        next_token = secrets.token_hex(8)
        reply = self._call(
            access,
            operation,
            texts=texts,
            blobs=blobs,
            worker=self._identity(next_token),
            token=claim.token,
            job=claim.job,
            task=_LEAD if claim.shard is None else str(claim.shard),
            seconds=effort.seconds,
            go_on=effort.go_on,
            linger=effort.linger and not self._is_suspended(),
            **request,
        )
        return _decode_claim(reply, next_token)
