"""The slice task: one turn of a worker, from claiming a task to committing what it did.

A turn lasts about `slice_seconds`, or longer if no other job waits. If its task ends sooner the worker
goes on with the same job, so a small job does all its rounds in one turn.
"""

import logging
import time
from collections.abc import Sequence
from functools import partial

from hastings_sampler import engine
from hastings_sampler.diagnostics import Reader, Summary
from hastings_sampler.diagnostics.check import least_seconds
from hastings_sampler.diagnostics.records import read_from
from hastings_sampler.errors import SamplingError, SpecError
from hastings_sampler.plan import Plan
from hastings_sampler.rounds import Ending, Round, Slice, StaleCheckpointError
from hastings_worker.deriving import Deriving
from hastings_worker.errors import STORE_TROUBLE, ArchiveGapError, LeaseLostError, NotFoundError
from hastings_worker.known import KnownJob, KnownJobs, Referral
from hastings_worker.settings import Settings
from hastings_worker.store import Failure, Store
from hastings_worker.store.blocks import Array
from hastings_worker.store.tasks import Claim, ShardView, Tasks
from hastings_worker.turns import PRECISION_NOT_REACHED, Scheduler, Turn, out_of_time

log = logging.getLogger(__name__)

# A slice lasts at least this long for each byte of its checkpoint, so that storing that costs little.
_SECONDS_FOR_BYTE = 2e-7
# For this long a worker asks for the job that it expects, more often than RQ could start another on it.
_EXPECTING_SECONDS, _ASKING_SECONDS = 0.1, 0.0003
_RESTART_NOTE = (
    "The job went on under another version of the engine, from its last stored draws. "
    "Its later draws are sound, but the seed alone no longer reproduces them."
)


class Runner:
    def __init__(self, store: Store, tasks: Tasks, settings: Settings) -> None:
        self._draws = store.draws
        self._tasks = tasks
        self._settings = settings
        self.known = KnownJobs(store, tasks, settings.worker_cache_bytes)
        self.scheduler = Scheduler(tasks, settings.slice_seconds, self._work)
        self._has_judged = False

    def take_turn(self) -> None:
        self._has_judged = False
        if claim := self._tasks.claim():
            self.scheduler.serve(claim)
        if self._has_judged and (claim := self._claim_expected()):
            self.scheduler.serve(claim)

    def _claim_expected(self) -> Claim | None:
        """A job follows its referral at once. RQ would wake another worker, which lacks the model."""
        deadline = time.monotonic() + _EXPECTING_SECONDS
        while not (claim := self._tasks.claim()) and time.monotonic() < deadline:
            time.sleep(_ASKING_SECONDS)
        return claim

    def _work(self, claim: Claim, turn: Turn) -> Claim | None:
        if failure := out_of_time(claim, claim.seconds_spent):
            return self._tasks.commit_failure(claim, turn.lap(), failure)
        try:
            with self.known.using(claim, turn.begin_setting_up) as job:
                if isinstance(job, Deriving):
                    return job.work(claim, turn.seconds_left, self._settings.slice_bytes, turn.lap)
                if isinstance(job, Referral):
                    verdict, self._has_judged = self.known.judge(job), True
                    return self._tasks.commit_verdict(claim, turn.lap(), verdict)
                if claim.shard is None:
                    return self._lead(job, claim, turn)
                return self._sample(job, claim, claim.shard, turn)
        except (LeaseLostError, *STORE_TROUBLE):
            raise
        except Exception as error:
            failure = _explain(error)
            following = self._tasks.commit_failure(claim, turn.lap(), failure)
            unexpected = not isinstance(error, SamplingError)
            if unexpected:
                self.known.forget(claim.job)
            log.warning("job failed", extra={"job": claim.job, "code": failure.code}, exc_info=unexpected)
            return following

    def _sample(self, job: KnownJob, claim: Claim, shard: int, turn: Turn) -> Claim | None:
        note, plan = None, job.plan
        # The draws that a job has are always checked, so it stops in time for that.
        checking = least_seconds(plan.chains, claim.stored["draws"], len(plan.columns))
        if failure := out_of_time(claim, claim.seconds_spent + checking):
            return self._tasks.commit_failure(claim, turn.lap(), failure)
        try:
            result = self._run_slice(job, claim, shard, self._tasks.checkpoint(claim), turn)
        except StaleCheckpointError:
            result = self._run_slice(job, claim, shard, self._restart(job, claim, shard), turn)
            note = _RESTART_NOTE
        turn.draws = result.draws if len(job.plan.shards) == 1 and not claim.stored["draws"] else None
        view = self._view(job, claim, shard, result, note)
        return self._tasks.commit_slice(claim, turn.lap(), result, view)

    def _run_slice(
        self, job: KnownJob, claim: Claim, shard: int, checkpoint: bytes | None, turn: Turn
    ) -> Slice:
        return engine.run_slice(
            job.plan,
            shard,
            checkpoint,
            claim.round,
            seconds=max(turn.seconds_left, _SECONDS_FOR_BYTE * len(checkpoint or b"")),
            max_bytes=self._settings.slice_bytes,
        )

    def _restart(self, job: KnownJob, claim: Claim, shard: int) -> bytes:
        report = self._tasks.reports(claim.job)[shard]
        if report is None:
            raise NotFoundError("The job was deleted.")
        last = None
        if report.draws:
            draws = range(report.draws - 1, report.draws)
            last = self._draws.read(job.layout, draws, chains=job.plan.shards[shard])[:, 0]
        return engine.restart(job.plan, shard, report, last)

    def _view(self, job: KnownJob, claim: Claim, shard: int, result: Slice, note: str | None) -> ShardView:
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

    def _lead(self, job: KnownJob, claim: Claim, turn: Turn) -> Claim | None:
        """After a round: check the draws if that comes next, and decide what follows."""
        check, read = claim.round, partial(self._read, job, turn)
        if check.kind == "sample":
            following = engine.next_round(job.plan, claim.goal, check, claim.reports, job.summary, read)
            if isinstance(following, Ending) or following.kind == "sample":
                return self._decide(job, claim, turn, following, None)
            check = following
        if claim.checked == check.draws:
            stored = self._tasks.summary(claim.job)
            return self._decide(job, claim, turn, _after_check(job.plan, claim, check, stored, read), None)
        state, ceiling = self._tasks.checkpoint(claim), partial(self._draws.ceiling, job.layout, check.draws)
        outcome = engine.check_slice(
            job.plan,
            claim.goal,
            check,
            claim.reports,
            read,
            state,
            seconds=turn.seconds_left,
            ceiling=ceiling,
        )
        if isinstance(outcome, bytes):
            return self._tasks.commit_unfinished_check(claim, turn.lap(), check, outcome)
        return self._decide(job, claim, turn, _after_check(job.plan, claim, check, outcome, read), outcome)

    def _read(self, job: KnownJob, turn: Turn, columns: Sequence[int], draws: range) -> Array:
        if turn.draws is not None and draws.stop <= turn.draws.shape[1]:
            return read_from(turn.draws, columns, draws)
        return self._draws.read(job.layout, draws, columns=columns)

    def _decide(
        self, job: KnownJob, claim: Claim, turn: Turn, decision: Round | Ending, summary: Summary | None
    ) -> Claim | None:
        latest = decision if isinstance(decision, Round) else claim.round
        settings = engine.resolved_settings(job.plan, claim.goal, latest, claim.reports)
        following = self._tasks.commit_decision(claim, turn.lap(), decision, settings, summary)
        if isinstance(decision, Ending):
            self.known.forget(claim.job)
            outcome = "cancelled" if claim.cancelled else decision.code or "succeeded"
            log.info("job ended", extra={"job": claim.job, "outcome": outcome})
        return following


def _after_check(
    plan: Plan, claim: Claim, check: Round, summary: Summary | None, read: Reader
) -> Round | Ending:
    if claim.cancelled:
        return Ending()
    following = engine.next_round(plan, claim.goal, check, claim.reports, summary, read)
    if claim.halted is None:
        return following
    if claim.halted.code == PRECISION_NOT_REACHED:
        # The draws may show a better reason than the lack of time or room.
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
        case ArchiveGapError():
            return Failure("missing_from_archive", str(error))
        case MemoryError():
            return Failure(
                "out_of_memory", "A worker ran out of memory. Try fewer chains or a smaller model."
            )
        case _:
            return Failure(
                "internal_error", f"The worker met a {type(error).__name__}. Its log has the details."
            )
