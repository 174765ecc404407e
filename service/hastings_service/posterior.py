"""The API's part in what follows a fit: it checks a request, has a worker do it, and reads the result.

LOO and predictive checks are done by helper jobs, whose draws are tables. A helper's id follows from what it
computes, so asking again finds the same one.
"""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

from hastings_sampler.diagnostics import Reader, Summary
from hastings_sampler.errors import SpecError
from hastings_sampler.posterior import checks, loo
from hastings_sampler.posterior.predictions import beside_rows
from hastings_sampler.posterior.records import Loo, Predictions, PredictiveCheck
from hastings_sampler.spec import parse_derivation
from hastings_service import schemas
from hastings_service.dependencies import Visit
from hastings_service.problems import ProblemError
from hastings_service.queries import MAX_PAGE
from hastings_service.replies import JsonReply
from hastings_service.views import is_settled, show_job
from hastings_worker.deriving import request_in
from hastings_worker.specs import SpecChecker
from hastings_worker.store import Idempotency, Job, NewJob


class UnfinishedError(ProblemError):
    """Ends a request with 202, as its helper has yet to end."""

    def __init__(self, helper: Job) -> None:
        super().__init__(202, "unfinished", "Ask again.")
        self._state = schemas.Unfinished(progress=helper.progress, waiting=show_job(helper)["waiting"])

    def reply(self) -> JsonReply:
        return JsonReply(self._state, self.status)


def fitted(job: Job) -> Job:
    """The job, if its draws are there to compute from."""
    if not is_settled(job):
        raise ProblemError(409, "not_ended", f"The job {job.id} has not ended. Wait for it, or cancel it.")
    if not job.draws_available:
        raise ProblemError(409, "no_draws", f"The job {job.id} ended without draws.")
    return job


def reader_of(caller: Visit, job: Job) -> Reader:
    return lambda columns, draws: caller.store.draws.read(job, draws, columns=columns)


def predictions_of(caller: Visit, job: Job, share: float) -> Callable[[int, int], Predictions]:
    """Gives a function from a first row and a limit to a page. A ready-made regression has its own rows."""
    store, rows = caller.store, dict[str, Any]()
    spec, summary = store.jobs.spec(caller.owner, job.id), store.jobs.summary(caller.owner, job.id)
    if summary is None:
        raise ProblemError(409, "no_summary", "The job has no summary, as its check failed.")
    if job.parent is not None:
        rows = dict(
            store.datasets.table(caller.owner, job.dataset) if job.dataset else request_in(spec).predict or {}
        )
    elif own := (spec["target"].get("params") or {}).get("predict"):
        rows = parse_derivation({"predict": own}).predict or {}
    page = partial(beside_rows, rows, cast(Summary, summary), reader_of(caller, job), job.chains, share)
    return lambda first, stop: page(slice(first, min(first + MAX_PAGE, stop)))


class Helpers:
    """Serves one request, which may wait this many seconds in all."""

    def __init__(self, caller: Visit, wait: float) -> None:
        self._caller, self._deadline = caller, time.monotonic() + wait

    async def loos(self, ids: Sequence[str]) -> list[Loo]:
        parents = [fitted(await self._settled(job_id)) for job_id in ids]
        started = [await self._started(parent, self._for_loo, named=len(ids) > 1) for parent in parents]
        helpers = [await self._ended(helper) for helper in started]
        return [
            await asyncio.to_thread(self._report, loo.report, helper, parent)
            for helper, parent in zip(helpers, parents, strict=True)
        ]

    async def check(self, job_id: str, *, prior: bool) -> PredictiveCheck:
        parent = fitted(await self._settled(job_id))
        if prior:
            parent = await self._ended(await self._started(parent, self._for_prior))
        helper = await self._ended(await self._started(parent, self._for_check))
        return cast(PredictiveCheck, await asyncio.to_thread(self._report, checks.report, helper, parent))

    async def _for_loo(self, parent: Job) -> NewJob:
        summary = cast("Summary | None", await self._caller.ask(self._caller.store.jobs.summary, parent.id))
        efficiency = loo.relative_efficiency(summary, parent.chains) if summary else 1.0
        request = {"loo": {"efficiency": efficiency}}
        return await self._caller.checked(SpecChecker.derived, lambda: (parent, request, True))

    async def _for_check(self, parent: Job) -> NewJob:
        return await self._caller.checked(SpecChecker.derived, lambda: (parent, {"ppc": True}, True))

    async def _for_prior(self, parent: Job) -> NewJob:
        caller, root = self._caller, parent
        while root.parent is not None:
            root = await caller.job(root.parent)
        spec = await caller.ask(caller.store.jobs.spec, root.id)
        new = await caller.checked(SpecChecker.job, lambda: (checks.prior_spec(spec, root.seed),), root)
        return replace(new, definition=replace(new.definition, text_is_factor=root.text_is_factor))

    def _report(self, report: Callable[..., Any], helper: Job, parent: Job) -> Any:
        table = self._caller.store.draws.read(helper, range(helper.draws_available))
        return report(table, helper.settings, trusted=bool(parent.passed))

    async def _settled(self, job_id: str) -> Job:
        return await self._caller.settled_job(job_id, max(self._deadline - time.monotonic(), 0))

    async def _started(
        self, parent: Job, make: Callable[[Job], Awaitable[NewJob]], *, named: bool = False
    ) -> str:
        caller, purpose = self._caller, f"{parent.id} {parent.draws_available} {make.__name__}".encode()
        helper_id = hashlib.sha256(purpose).hexdigest()[: len(parent.id)]
        if (await caller.ask(caller.store.jobs.get_some, [helper_id]))[0]:
            return helper_id
        try:
            new = await make(parent)
        except SpecError as error:
            where = (parent.id,) * named
            raise SpecError(*(replace(each, loc=where + each.loc) for each in error.problems)) from None
        new = replace(new, id=helper_id, definition=replace(new.definition, parent=parent.id, helper=True))
        return await caller.ask(caller.store.jobs.submit, new, Idempotency(helper_id, purpose))

    async def _ended(self, helper_id: str) -> Job:
        """One that failed is deleted, so that the next request tries afresh."""
        helper = await self._settled(helper_id)
        if not is_settled(helper):
            raise UnfinishedError(helper)
        if helper.status == "succeeded":
            return helper
        await self._caller.ask(self._caller.store.jobs.delete_many, [helper_id])
        code, message = (
            (helper.error.code, helper.error.message) if helper.error else ("cancelled", "Ask again.")
        )
        raise ProblemError(409, code, message)
