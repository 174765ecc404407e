"""What a worker keeps of jobs between their slices, for as long as they run and its memory allows."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, pairwise, starmap
from time import monotonic
from typing import Any
from weakref import WeakSet

from hastings_sampler.allocator import release_freed_memory, resident_bytes
from hastings_sampler.compiled import CompiledModel, Models
from hastings_sampler.diagnostics import Summary
from hastings_sampler.errors import SamplingError
from hastings_sampler.plan import Plan, make_plan
from hastings_sampler.spec import parse_spec
from hastings_worker.deriving import Deriving
from hastings_worker.store import Layout, Store
from hastings_worker.store.tasks import Claim, Recipe, Tasks

_MOST_KEPT = 64
# A slice that was stopped lets go of its model within about this long. One that is parked doesn't.
_UNWINDING_SECONDS = 0.05
_EXPECTED_SECONDS = 1


@dataclass
class KnownJob:
    plan: Plan
    layout: Layout
    summary: Summary | None = None
    summary_draws: int = 0

    @property
    def in_use(self) -> threading.Lock:
        return self.plan.compiled.in_use


def _load(recipe: Recipe, models: Models) -> KnownJob:
    spec = parse_spec(recipe.spec | {"seed": recipe.seed})
    plan = make_plan(spec, table=recipe.table, limits=recipe.limits, verify=False, models=models)
    if plan.columns != recipe.layout.columns:
        message = "A worker gives the target other columns than the API did. Submit the job again."
        raise SamplingError("incompatible_worker", message)
    # Another release might split the chains otherwise, and the stored draws are in these shards.
    plan.shards = tuple(starmap(range, pairwise(accumulate(recipe.layout.shards, initial=0))))
    return KnownJob(plan, recipe.layout)


class Referral:
    """A check for the API."""

    def __init__(self, spec: dict[str, Any]) -> None:
        self.spec, self.in_use = spec, threading.Lock()


Known = KnownJob | Deriving | Referral


class KnownJobs:
    """The process's own size is what is limited, as a plan holds data, graphs, machine code and scratch."""

    def __init__(self, store: Store, tasks: Tasks, most_bytes: int) -> None:
        self._store, self._tasks, self._most_bytes = store, tasks, most_bytes
        # The last to be used is last. Several threads share this, each in single operations.
        self._jobs: dict[str, Known] = {}
        self._models, self._large = Models(), WeakSet[CompiledModel]()
        # The plan of the last referral, and until when it is kept for the job that may follow.
        self._expected: tuple[Plan | None, float] = None, 0.0
        self._tidying = threading.Lock()

    @contextmanager
    def using(self, claim: Claim, on_load: Callable[[], None]) -> Iterator[Known]:
        """Jobs may share a model, but only one slice at a time can run it."""
        job = self._jobs.pop(claim.job, None)
        while job is None or not job.in_use.acquire(timeout=_UNWINDING_SECONDS):
            on_load()
            job = self._load(claim.job)
        try:
            self._jobs[claim.job] = job
            if isinstance(job, KnownJob) and job.summary_draws != claim.checked:
                job.summary, job.summary_draws = self._tasks.summary(claim.job), claim.checked
            yield job
        finally:
            job.in_use.release()

    def _load(self, job_id: str) -> Known:
        self.tidy()
        if "parent" in (recipe := self._tasks.recipe(job_id)).spec:
            return Deriving(recipe, self._tasks, self._store.draws)
        if "referral" in recipe.spec:
            return Referral(recipe.spec)
        job = _load(recipe, self._models)
        self._note(job.plan)
        return job

    def judge(self, referral: Referral) -> bytes:
        from hastings_worker.referrals import judge

        self._expected = None, 0.0
        self.tidy()
        verdict, plan = judge(referral.spec, self._store, self._models)
        self._expected = plan, monotonic() + _EXPECTED_SECONDS
        self._note(plan)
        return verdict

    def _note(self, plan: Plan | None) -> None:
        if plan and not plan.compiled.is_small:
            with self._tidying:
                self._large.add(plan.compiled)

    def forget(self, job_id: str) -> None:
        self._jobs.pop(job_id, None)

    def tidy(self) -> None:
        """Forgets the jobs that have ended, and then the stalest until there is room or one is left."""
        with self._tidying:
            if known := list(self._jobs):
                for job_id in set(known) - self._tasks.active(known):
                    self.forget(job_id)
            if monotonic() > self._expected[1]:
                self._expected = None, 0.0
            self._collect()
            for job_id in [each for each, job in self._jobs.copy().items() if not job.in_use.locked()][:-1]:
                if len(self._jobs) < _MOST_KEPT and resident_bytes() <= self._most_bytes:
                    return
                self.forget(job_id)
                self._collect()

    def _collect(self) -> None:
        wanted = {job.plan.compiled for job in self._jobs.copy().values() if isinstance(job, KnownJob)}
        wanted |= {plan.compiled for plan in self._expected[:1] if plan}
        if any(x not in wanted and not x.in_use.locked() for x in self._large):
            release_freed_memory()
