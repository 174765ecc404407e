"""The slice task: one turn of a worker, from claiming a task to committing what it did.

A turn lasts about `slice_seconds`. If its task ends sooner the worker goes on with the same job, so a small
job does all its rounds in one turn.
"""

import logging
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise, starmap
from time import monotonic

from hastings_sampler import engine
from hastings_sampler.diagnostics import Summary
from hastings_sampler.diagnostics.records import read_from
from hastings_sampler.errors import SamplingError, SpecError
from hastings_sampler.plan import Plan, make_plan
from hastings_sampler.rounds import Ending, Round, Slice, StaleCheckpointError, Until
from hastings_sampler.spec import parse_spec
from hastings_worker.errors import STORE_TROUBLE, LeaseLostError, NotFoundError
from hastings_worker.settings import Settings
from hastings_worker.store import Failure, Layout, Store
from hastings_worker.store.blocks import Array
from hastings_worker.store.tasks import Claim, Effort, ShardView, Tasks

log = logging.getLogger(__name__)

_PLANS_KEPT = 16
# A turn takes no further task with less than this share of its time left.
_LEAST_SHARE_OF_TURN = 0.2
_PRECISION_NOT_REACHED = "precision_not_reached"
_RESTART_NOTE = (
    "The job went on under another version of the engine, from its last stored draws. "
    "Its later draws are sound, but the seed alone no longer reproduces them."
)


@dataclass
class _KnownJob:
    """What a worker keeps of a job between slices."""

    plan: Plan
    layout: Layout
    summary: Summary | None = None
    summary_draws: int = 0


class _Turn:
    def __init__(self, seconds: float, *, setting_up: bool) -> None:
        self._seconds, self._least = seconds, _LEAST_SHARE_OF_TURN * seconds
        self._lap_start = monotonic()
        self._end = self._lap_start + seconds
        self._setting_up = setting_up
        # The draws of every chain from the first on, if one slice of this turn made them.
        self.draws: Array | None = None

    @property
    def seconds_left(self) -> float:
        return max(self._end - monotonic(), self._least)

    def lap(self) -> Effort:
        """End a slice. One that had to make the plan and compile is not counted against the turn, or a job
        might spend every turn on setting up, and be forgotten again before the next."""
        start, self._lap_start = self._lap_start, monotonic()
        if self._setting_up:
            self._end, self._setting_up = self._lap_start + self._seconds, False
        return Effort(self._lap_start - start, go_on=self._end - self._lap_start > self._least)


class Runner:
    def __init__(self, store: Store, tasks: Tasks, settings: Settings) -> None:
        self._draws = store.draws
        self._tasks = tasks
        self._settings = settings
        self._jobs: OrderedDict[str, _KnownJob] = OrderedDict()

    def take_turn(self) -> None:
        claim = self._tasks.claim()
        if claim is None:
            return
        turn = _Turn(self._settings.slice_seconds, setting_up=claim.job not in self._jobs)
        while claim is not None:
            job_id = claim.job
            try:
                claim = self._work(claim, turn)
            except LeaseLostError:
                log.info("slice dropped: its job was stopped or its lease ran out", extra={"job": job_id})
                self._tasks.hand_back()
                return

    def _work(self, claim: Claim, turn: _Turn) -> Claim | None:
        try:
            if claim.shard is None:
                return self._lead(claim, turn)
            return self._sample(claim, claim.shard, turn)
        except (LeaseLostError, *STORE_TROUBLE):
            raise
        except Exception as error:
            failure = _explain(error)
            following = self._tasks.commit_failure(claim, turn.lap(), failure)
            self._jobs.pop(claim.job, None)
            unexpected = not isinstance(error, SamplingError)
            log.warning("job failed", extra={"job": claim.job, "code": failure.code}, exc_info=unexpected)
            return following

    def _know(self, claim: Claim) -> _KnownJob:
        job = self._jobs.pop(claim.job, None) or self._load(claim.job)
        self._jobs[claim.job] = job
        if len(self._jobs) > _PLANS_KEPT:
            self._jobs.popitem(last=False)
        if job.summary_draws != claim.checked:
            job.summary, job.summary_draws = self._tasks.summary(claim.job), claim.checked
        return job

    def _load(self, job_id: str) -> _KnownJob:
        recipe = self._tasks.recipe(job_id)
        spec = parse_spec(recipe.spec | {"seed": recipe.seed})
        plan = make_plan(spec, table=recipe.table, limits=recipe.limits, verify=False)
        if plan.columns != recipe.layout.columns:
            message = "A worker gives the target other columns than the API did. Submit the job again."
            raise SamplingError("incompatible_worker", message)
        # Another release might split the chains otherwise, and the stored draws are in these shards.
        plan.shards = tuple(starmap(range, pairwise(accumulate(recipe.layout.shards, initial=0))))
        return _KnownJob(plan, recipe.layout)

    def _sample(self, claim: Claim, shard: int, turn: _Turn) -> Claim | None:
        if isinstance(claim.goal, Until) and claim.seconds_spent >= claim.goal.max_seconds:
            raise SamplingError(
                _PRECISION_NOT_REACHED,
                f"The job used its {claim.goal.max_seconds:g} s of worker time before it met `until`. "
                "Extend it, or raise `until.max_seconds`.",
            )
        job, note = self._know(claim), None
        try:
            result = self._run_slice(job, claim, shard, self._tasks.checkpoint(claim), turn)
        except StaleCheckpointError:
            result = self._run_slice(job, claim, shard, self._restart(job, claim, shard), turn)
            note = _RESTART_NOTE
        turn.draws = result.draws if len(job.plan.shards) == 1 and not claim.stored["draws"] else None
        return self._tasks.commit_slice(
            claim, turn.lap(), result, self._view(job, claim, shard, result, note)
        )

    def _run_slice(
        self, job: _KnownJob, claim: Claim, shard: int, checkpoint: bytes | None, turn: _Turn
    ) -> Slice:
        return engine.run_slice(
            job.plan,
            shard,
            checkpoint,
            claim.round,
            seconds=turn.seconds_left,
            max_bytes=self._settings.slice_bytes,
        )

    def _restart(self, job: _KnownJob, claim: Claim, shard: int) -> bytes:
        report = self._tasks.reports(claim.job)[shard]
        if report is None:
            raise NotFoundError("The job was deleted.")
        last = None
        if report.draws:
            draws = range(report.draws - 1, report.draws)
            last = self._draws.read(job.layout, draws, chains=job.plan.shards[shard])[:, 0]
        return engine.restart(job.plan, shard, report, last)

    def _view(self, job: _KnownJob, claim: Claim, shard: int, result: Slice, note: str | None) -> ShardView:
        plan, report = job.plan, result.report
        # The store averages the shards' progress, so this is the job's if all were like this one.
        progress, _ = engine.progress(plan, claim.goal, claim.round, [report] * len(plan.shards), job.summary)
        settings = None
        if report.tuned and report.burn_in is not None and not claim.past_burn_in and not result.done:
            # Show what tuning chose now, not at the end of what may be a long round.
            reports = self._tasks.reports(claim.job)
            reports[shard] = report
            settings = engine.resolved_settings(plan, claim.goal, claim.round, reports)
        return ShardView(progress, engine.acceptance_rates([report]), settings, note)

    def _lead(self, claim: Claim, turn: _Turn) -> Claim | None:
        """After a round: check the draws if that comes next, and decide what follows."""
        job, check = self._know(claim), claim.round
        if check.kind == "sample":
            following = engine.next_round(job.plan, claim.goal, claim.round, claim.reports, job.summary)
            if isinstance(following, Ending) or following.kind == "sample":
                return self._decide(job, claim, turn, following, None)
            check, read = following, partial(self._read, job, turn)
            if longer := engine.glance(job.plan, claim.goal, check, read, job.summary):
                return self._decide(job, claim, turn, longer, None)
        if claim.checked == check.draws:
            stored = self._tasks.summary(claim.job)
            return self._decide(job, claim, turn, _after_check(job.plan, claim, check, stored), None)
        outcome = self._check(job, claim, check, turn)
        if isinstance(outcome, bytes):
            return self._tasks.commit_unfinished_check(claim, turn.lap(), check, outcome)
        return self._decide(job, claim, turn, _after_check(job.plan, claim, check, outcome), outcome)

    def _read(self, job: _KnownJob, turn: _Turn, columns: Sequence[int], draws: range) -> Array:
        if turn.draws is not None and draws.stop <= turn.draws.shape[1]:
            return read_from(turn.draws, columns, draws)
        return self._draws.read(job.layout, draws, columns=columns)

    def _check(self, job: _KnownJob, claim: Claim, check: Round, turn: _Turn) -> bytes | Summary:
        read, state = partial(self._read, job, turn), self._tasks.checkpoint(claim)
        return engine.check_slice(
            job.plan, claim.goal, check, claim.reports, read, state, seconds=turn.seconds_left
        )

    def _decide(
        self, job: _KnownJob, claim: Claim, turn: _Turn, decision: Round | Ending, summary: Summary | None
    ) -> Claim | None:
        latest = decision if isinstance(decision, Round) else claim.round
        settings = engine.resolved_settings(job.plan, claim.goal, latest, claim.reports)
        following = self._tasks.commit_decision(claim, turn.lap(), decision, settings, summary)
        if isinstance(decision, Ending):
            del self._jobs[claim.job]
            outcome = "cancelled" if claim.cancelled else decision.code or "succeeded"
            log.info("job ended", extra={"job": claim.job, "outcome": outcome})
        return following


def _after_check(plan: Plan, claim: Claim, check: Round, summary: Summary | None) -> Round | Ending:
    if claim.cancelled:
        return Ending()
    if claim.halted is None:
        return engine.next_round(plan, claim.goal, check, claim.reports, summary)
    if claim.halted.code == _PRECISION_NOT_REACHED:
        # The draws may show a better reason than the lack of time or room.
        following = engine.next_round(plan, claim.goal, check, claim.reports, summary)
        if isinstance(following, Ending) and following.code is not None:
            return following
        left = (
            "The draws so far can be read." if check.draws else "It has no draws, as burn-in had not ended."
        )
        return Ending(claim.halted.code, f"{claim.halted.message} {left}")
    return Ending(claim.halted.code, claim.halted.message)


def _explain(error: Exception) -> Failure:
    match error:
        case SamplingError():
            return Failure(error.code, error.message)
        case SpecError():
            return Failure("incompatible_worker", f"A worker refused the spec that the API accepted. {error}")
        case MemoryError():
            return Failure(
                "out_of_memory", "A worker ran out of memory. Try fewer chains or a smaller model."
            )
        case _:
            return Failure(
                "internal_error", f"The worker met a {type(error).__name__}. Its log has the details."
            )
