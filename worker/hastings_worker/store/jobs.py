"""Jobs and batches, as their owners see them."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, starmap
from typing import Any

from pydantic_core import from_json

from hastings_sampler.rounds import Until
from hastings_worker.errors import LimitError, NotFoundError, StoreFullError
from hastings_worker.settings import Settings
from hastings_worker.store import encoding, keys
from hastings_worker.store.archive import Archive
from hastings_worker.store.budget import StorageBudget
from hastings_worker.store.connection import Connection, as_fields
from hastings_worker.store.records import (
    Batch,
    Definition,
    Expiry,
    Idempotency,
    Job,
    JobFilter,
    JobPage,
    NewJob,
    new_id,
)

# Jobs to a call, so that work on thousands never holds Redis up for long.
_GROUP = 200
# A page of jobs ends once it is about this large. Beyond its stored fields, a job counts for its chains'
# acceptance rates, which start out unstored, and for the summary of its columns, which a batch shows.
PAGE_BYTES, _CHAIN_BYTES, _COLUMN_BYTES = 16 << 20, 16, 256
# What a column's name takes in this process.
_NAME_BYTES = 80
_NO_SUCH_JOB = "There is no such job."


def _groups(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (ids[start : start + _GROUP] for start in range(0, len(ids), _GROUP))


def _terms(wanted: JobFilter) -> list[str]:
    links = {"status": wanted.status, "batch": wanted.batch, "parent": wanted.parent}
    terms = [f"{kind}:{value}" for kind, value in links.items() if value is not None]
    return ["all", *terms, *starmap(keys.label_term, wanted.labels.items())]


def _parse_cursor(cursor: str) -> int:
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) < 16):
        raise LimitError("The cursor is not one that a listing gave.")
    return int(cursor)


class Jobs:
    def __init__(
        self, connection: Connection, archive: Archive, budget: StorageBudget, settings: Settings
    ) -> None:
        self._archive = archive
        self._call = connection.call
        self._commit = connection.commit
        self._budget = budget
        self._settings = settings

    def submit(
        self, owner: str, new: NewJob, idempotency: Idempotency | None = None, expiry: Expiry | None = None
    ) -> str:
        """Store and queue a job. Gives its id: the earlier job's, if this is a retry."""
        return self.submit_together(owner, [new], None, idempotency, expiry)

    def submit_together(
        self,
        owner: str,
        jobs: Sequence[NewJob],
        batch: str | None,
        idempotency: Idempotency | None,
        expiry: Expiry | None,
    ) -> str:
        """Accept all of the jobs or none. Gives the id of the batch, or without one, of the first job."""
        submission = encoding.Submission(
            jobs, batch, encoding.encode_expiry(expiry, self._settings.expire_after)
        )
        accepted: bytes = self._commit(
            "submit",
            texts=submission.texts,
            owner=keys.digest(owner),
            jobs=submission.jobs,
            batch=batch,
            idempotency=encoding.encode_idempotency(idempotency, "batch" if batch else "job"),
            policy=self._budget.policy(),
            max_queued_jobs=self._settings.max_queued_jobs,
        )
        return accepted.decode()

    def get(self, owner: str, job_id: str) -> Job:
        jobs, _ = self.get_some(owner, [job_id])
        if not jobs:
            raise NotFoundError(_NO_SUCH_JOB)
        return jobs[0]

    def get_some(self, owner: str, ids: Sequence[str]) -> tuple[list[Job], int]:
        """A page of those of the jobs that exist, in order, and how many of the ids it took."""
        jobs: list[Job] = []
        taken, room = 0, PAGE_BYTES
        while taken < len(ids):
            group = ids[taken : taken + _GROUP]
            found, looked = self._call(
                "read", "get_jobs", owner=keys.digest(owner), ids=group, max_bytes=room
            )
            for place, fields, waiting in found:
                jobs.append(job := encoding.decode_job(group[place - 1], as_fields(fields), waiting))
                room -= sum(map(len, fields)) + _CHAIN_BYTES * job.chains + _COLUMN_BYTES * len(job.columns)
                if room <= 0:
                    return jobs, taken + place
            taken += looked
        return jobs, taken

    def spec(self, owner: str, job_id: str) -> dict[str, Any]:
        spec: dict[str, Any] = from_json(self._document(owner, job_id, "spec"))
        return spec

    def summary(self, owner: str, job_id: str) -> dict[str, Any] | None:
        """The latest check's, if there has been one."""
        text = self.summary_json(owner, job_id)
        return from_json(text) if text else None

    def summary_json(self, owner: str, job_id: str) -> bytes | None:
        return self._document(owner, job_id, "summary") or None

    def summaries(self, owner: str, ids: Sequence[str]) -> list[dict[str, Any] | None]:
        return [from_json(text) if text else None for text in self._documents(owner, ids, "summary")]

    def _document(self, owner: str, job_id: str, kind: str) -> Any:
        [text] = self._documents(owner, [job_id], kind)
        if text == 0:
            raise NotFoundError(_NO_SUCH_JOB)
        return text

    def _documents(self, owner: str, ids: Sequence[str], kind: str) -> Iterator[Any]:
        for group in _groups(ids):
            yield from self._call("read", "get_documents", owner=keys.digest(owner), ids=group, kind=kind)

    def page(self, owner: str, wanted: JobFilter, cursor: str | None = None, limit: int = 50) -> JobPage:
        """Newest first. Jobs submitted or deleted between pages never make another one repeat or vanish."""
        before = None if cursor is None else _parse_cursor(cursor)
        found = list(islice(self._search(owner, wanted, before, limit + 1), limit + 1))
        jobs, taken = self.get_some(owner, [job_id for job_id, _ in found[:limit]])
        return JobPage(jobs, str(found[taken - 1][1]) if len(found) > taken else None)

    def _search(
        self, owner: str, wanted: JobFilter, before: int | None, step: int
    ) -> Iterator[tuple[str, int]]:
        search = partial(self._call, "read", "search", owner=keys.digest(owner), terms=_terms(wanted))
        while True:
            found, more = search(outcome=wanted.outcome, before=before, limit=step)
            yield from ((job_id.decode(), int(number)) for job_id, number in found)
            if more is None:
                return
            before = int(more)

    def capacity(self, owner: str) -> int:
        """The most bytes that the owner could ever reserve."""
        most: int = self._call("read", "get_quota", owner=keys.digest(owner), policy=self._budget.policy())
        return most

    def expire(self, owner: str, job_id: str, expiry: Expiry) -> None:
        """Count from now if it has ended, or else from when it does."""
        seconds = encoding.encode_expiry(expiry, None)
        self._commit(
            "set_expiry", access="release", owner=keys.digest(owner), kind="job", id=job_id, seconds=seconds
        )

    def cancel(self, owner: str, job_id: str) -> None:
        """End the job now, keeping its draws. A worker checks them afterwards."""
        if not self.cancel_many(owner, [job_id]):
            raise NotFoundError(_NO_SUCH_JOB)

    def cancel_many(self, owner: str, ids: Sequence[str]) -> int:
        return sum(
            self._commit("cancel", access="release", owner=keys.digest(owner), ids=group)
            for group in _groups(ids)
        )

    def extend(
        self, owner: str, job_id: str, more: int | Until, idempotency: Idempotency | None = None
    ) -> None:
        """Continue an ended job's chains, for `more` draws or to a precision."""
        self._commit(
            "extend",
            owner=keys.digest(owner),
            id=job_id,
            more=more if isinstance(more, int) else None,
            goal=None if isinstance(more, int) else encoding.encode_goal(more),
            idempotency=encoding.encode_idempotency(idempotency, "extension"),
            policy=self._budget.policy(),
            max_queued_jobs=self._settings.max_queued_jobs,
            max_draws=self._settings.max_draws,
            max_steps=self._settings.max_steps,
        )

    def delete(self, owner: str, job_id: str) -> None:
        if not self.delete_many(owner, [job_id]):
            raise NotFoundError(_NO_SUCH_JOB)

    def delete_many(self, owner: str, ids: Sequence[str], *, only_ended: bool = False) -> int:
        deleted: int = sum(
            self._commit(
                "delete", access="release", owner=keys.digest(owner), ids=group, only_ended=only_ended
            )
            for group in _groups(ids)
        )
        self._archive.after_deletion()
        return deleted

    def delete_ended(self, owner: str, wanted: JobFilter) -> int:
        ids = [job_id for job_id, _ in self._search(owner, wanted, None, _GROUP)]
        return self.delete_many(owner, ids, only_ended=True)


class Batches:
    def __init__(self, connection: Connection, jobs: Jobs, settings: Settings) -> None:
        self._call = connection.call
        self._jobs = jobs
        self._settings = settings

    def gather(self, owner: str, jobs: Iterable[NewJob]) -> list[NewJob]:
        """The jobs, sharing the columns that are equal. It takes no more once they are sure to be refused."""
        gathered: list[NewJob] = []
        shared: dict[Hashable, Definition] = {}
        held, needed, capacity = 0, 0, self._jobs.capacity(owner)
        for new in jobs:
            first = shared.setdefault((new.definition.columns, new.definition.discrete), new.definition)
            held += len(new.spec) + (first is new.definition) * _NAME_BYTES * len(first.columns)
            needed += len(new.spec) + new.working_bytes + new.planned_draws * new.draw_bytes
            if held > self._settings.max_batch_bytes:
                raise LimitError(
                    "The batch's specs and the names of their columns come to more than "
                    f"{self._settings.max_batch_bytes.human_readable(separator=' ')}. "
                    "Split it, or upload the data that they share as a dataset."
                )
            if needed > capacity:
                raise StoreFullError(
                    f"By variant {len(gathered):,} the batch needs more storage than you can ever have. "
                    "Ask for fewer variants, draws or columns."
                )
            definition = replace(new.definition, columns=first.columns, discrete=first.discrete)
            gathered.append(replace(new, definition=definition))
        return gathered

    def submit(
        self,
        owner: str,
        jobs: Sequence[NewJob],
        idempotency: Idempotency | None = None,
        expiry: Expiry | None = None,
    ) -> Batch:
        if not 1 <= len(jobs) <= (most := self._settings.max_batch_jobs):
            raise LimitError(f"A batch has from 1 to {most:,} variants, not {len(jobs):,}.")
        return self.get(owner, self._jobs.submit_together(owner, jobs, new_id(), idempotency, expiry))

    def get(self, owner: str, batch_id: str) -> Batch:
        ids, counts, created_at = self._call("read", "get_batch", owner=keys.digest(owner), id=batch_id)
        jobs = tuple(job_id.decode() for job_id in ids)
        return Batch(batch_id, jobs, from_json(counts), encoding.decode_time(created_at))

    def cancel(self, owner: str, batch_id: str) -> None:
        self._jobs.cancel_many(owner, self.get(owner, batch_id).jobs)

    def delete(self, owner: str, batch_id: str) -> None:
        """A batch lasts as long as any of its jobs."""
        self._jobs.delete_many(owner, self.get(owner, batch_id).jobs)
