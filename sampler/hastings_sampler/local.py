"""`sample()`: a job's rounds, run in this process."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from hastings_sampler import engine
from hastings_sampler.allocator import reuse_freed_memory
from hastings_sampler.caching import cached_property
from hastings_sampler.data import as_table
from hastings_sampler.diagnostics import Summary
from hastings_sampler.diagnostics.records import read_from
from hastings_sampler.engine.checkpoint import Progress
from hastings_sampler.engine.shard import Shard, join, new_group
from hastings_sampler.errors import SamplingError
from hastings_sampler.graph import Array
from hastings_sampler.pausing import OutOfTime, time_limit
from hastings_sampler.plan import Plan, make_plan
from hastings_sampler.posterior.results import Fitted
from hastings_sampler.rounds import STATISTICS, Ending, Goal, Round, ShardReport, Until
from hastings_sampler.spec import JobSpec, parse_spec
from hastings_sampler.table import Table
from hastings_sampler.threads import machine_cores, one_blas_thread, using_cores

if TYPE_CHECKING:
    from hastings_sampler.posterior.fit import Fit

OnProgress = Callable[[float, str], None]
# A job under `until` that would need more memory than this for its draws stops short.
MAX_UNTIL_BYTES = 4 << 30

reuse_freed_memory()


class Result(Fitted):
    """`samples` and `burn_in_samples` are (chain, draw, column), and `log_density` is (chain, draw)."""

    def __init__(self, plan: Plan, round: Round, shards: Sequence[Shard], table: Table | None) -> None:
        self._table = table
        reports = [shard.report() for shard in shards]
        draws, burn_in = map(_side_by_side, zip(*(shard.made() for shard in shards), strict=True))
        self._plan, self._reports, self._draws = plan, reports, draws
        self._statistics = [(len(shard.group.chains), shard.statistics()) for shard in shards]
        self._check = Round("check", draws.shape[1], round.thin)
        self.samples, self.log_density, self.burn_in_samples = (
            draws[..., :-1],
            draws[..., -1],
            burn_in[..., :-1],
        )
        self.columns, self.seed = list(plan.columns), plan.seed
        self.target, self.discrete = plan.target, plan.discrete
        self.acceptance_rate, self.acceptance_rate_after_burn_in = (
            np.array(rates, float) for rates in engine.acceptance_rates(reports)
        )

    @cached_property
    def settings(self) -> dict[str, Any]:
        return engine.resolved_settings(self._plan, self._plan.goal, self._check, self._reports)

    @cached_property
    def sample_stats(self) -> dict[str, Array]:
        """(chain, draw) by name: "lp", and what the moves tell of each step, or NaN."""
        found, draws = {"lp": self.log_density}, self._check.draws
        for name in STATISTICS:
            if any(name in own for _, own in self._statistics):
                parts = [own.get(name, np.full((chains, draws), np.nan)) for chains, own in self._statistics]
                found[name] = np.concatenate([part[:, :draws] for part in parts])
        return found

    @cached_property
    @one_blas_thread()
    def summary(self) -> Summary:
        read = partial(read_from, self._draws)
        return cast(
            Summary,
            engine.check_slice(
                self._plan, self._plan.goal, self._check, self._reports, read, None, seconds=math.inf
            ),
        )

    @cached_property
    def fit(self) -> "Fit":
        from hastings_sampler.posterior.fit import Fit, Stored

        plan, stored = self._plan, Stored.in_memory(self.columns, self.samples)
        return Fit.of(plan.spec, plan.target, self._table, plan.limits, plan.seed, stored)

    def prior(self) -> "Result":
        from hastings_sampler.posterior.checks import prior_spec

        return sample(prior_spec(dict(self._plan.spec), self.seed), table=self._table)


class _Run:
    def __init__(self, spec: JobSpec, table: Table | None, on_progress: OnProgress | None) -> None:
        self.plan = plan = make_plan(spec, table=table)
        self.table, self.on_progress = table, on_progress
        self.until = plan.goal if isinstance(plan.goal, Until) else None
        # Where the split can't matter, one shard lets the kernel write straight into the result.
        split = plan.shards if plan.proposal.adapts or self.until else [range(plan.chains)]
        self.shards = [
            Shard(plan, Progress(new_group(plan, chains)), lasting=bool(self.until)) for chains in split
        ]
        self.round = engine.first_round(plan)
        self.summary: Summary | None = None

    def reports(self) -> list[ShardReport]:
        return [shard.report() for shard in self.shards]

    def result(self) -> Result:
        return Result(self.plan, self.round, self.shards, self.table)

    def read(self, columns: Sequence[int], draws: range) -> Array:
        return join([read_from(shard.made()[0], columns, draws) for shard in self.shards], 0)

    def finish(self) -> Result:
        while True:
            if self.round.kind == "sample":
                self.sample()
            else:
                result = self.result()
                if not self.until:
                    return result
                self.show()
                self.summary = result.summary
            following = engine.next_round(
                self.plan, self.plan.goal, self.round, self.reports(), self.summary, self.read
            )
            if isinstance(following, Ending):
                if following.code:
                    raise SamplingError(following.code, following.message)
                return result
            self.round = following

    def sample(self) -> None:
        if self.until and 8 * self.plan.chains * self.round.draws * len(self.plan.columns) > MAX_UNTIL_BYTES:
            message = f"The draws would pass {MAX_UNTIL_BYTES >> 30} GiB before they met `until`."
            raise SamplingError("precision_not_reached", f"{message} Set a larger `thin`.")
        working = [shard.work(self.round, self.plan.limits.max_steps) for shard in self.shards]
        # The shards take turns, so that a job that is stopped has draws from every chain.
        while working := [work for work in working if next(work, StopIteration) is not StopIteration]:
            self.show()

    def show(self) -> None:
        if self.on_progress:
            self.on_progress(
                *engine.progress(self.plan, self.plan.goal, self.round, self.reports(), self.summary)
            )


@contextmanager
def _within_time(goal: Goal) -> Iterator[None]:
    seconds = goal.max_seconds if isinstance(goal, Until) else math.inf
    try:
        with time_limit(seconds):
            yield
    except OutOfTime:
        message = f"The job used its {seconds:g} s before it met `until`. Raise `until.max_seconds`."
        raise SamplingError("precision_not_reached", message) from None


def _side_by_side(parts: tuple[Array, ...]) -> Array:
    common = min(part.shape[1] for part in parts)
    return join([part[:, :common] for part in parts], 0)


@one_blas_thread()
def sample(
    spec: Mapping[str, Any],
    *,
    table: Table | None = None,
    on_progress: OnProgress | None = None,
    cores: int | None = None,
) -> Result:
    """Runs a job spec here, and gives the same draws as the service.

    `table` stands for the target's dataset, and may be a pandas DataFrame.
    `on_progress` is told the share done and the phase. The draws
    don't depend on `cores`, which is all of them by default. Raises SpecError for a spec that the service
    would refuse, and SamplingError where its job would fail.
    """
    count = machine_cores() if cores is None else cores
    if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
        raise ValueError(f"cores must be a whole number from 1 up, not {cores!r}.")
    job, run = parse_spec(spec), None
    try:
        with using_cores(lambda: int(count)), _within_time(job.goal):
            run = _Run(job, None if table is None else as_table(table), on_progress)
            return run.finish()
    except SamplingError as error:
        error.result = run and run.result()
        error.samples = error.result.samples if run else np.empty((0, 0, 0))
        raise
