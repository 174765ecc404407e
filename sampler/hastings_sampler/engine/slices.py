"""A shard's work as slices, each of which starts from a checkpoint and ends with one."""

from time import monotonic

import numpy as np

from hastings_sampler.chains.transition import TALLIES
from hastings_sampler.engine.checkpoint import Progress, load, save
from hastings_sampler.engine.runtime import runtime_of
from hastings_sampler.engine.shard import Shard, new_group
from hastings_sampler.graph import Array
from hastings_sampler.plan import Plan
from hastings_sampler.rounds import Round, ShardReport, Slice


def run_slice(
    plan: Plan, shard: int, checkpoint: bytes | None, round: Round, *, seconds: float, max_bytes: int
) -> Slice:
    """Works for about `seconds`, or until it has about `max_bytes` of draws, and always gets somewhere.

    Raises SamplingError if the job must fail, and StaleCheckpointError if it needs a `restart`.
    """
    deadline, group = monotonic() + seconds, new_group(plan, plan.shards[shard])
    running = Shard(plan, Progress(group) if checkpoint is None else load(checkpoint, group))
    most_draws = max(max_bytes // (8 * len(group.chains) * (len(plan.columns) + 1)), 1)
    for _ in running.work(round, most_draws):
        if monotonic() > deadline:
            break
    done = running.has_finished(round)
    return Slice(save(running.progress), running.report(), *running.made(), done, running.statistics())


def restart(plan: Plan, shard: int, report: ShardReport, last_draws: Array | None) -> bytes:
    """A checkpoint that goes on from a shard's last draws, (chain, column), after tuning afresh."""
    group = new_group(plan, plan.shards[shard])
    progress = Progress(group)
    if last_draws is None:
        return save(progress)
    group.starts, group.start_given = np.array(last_draws[:, : plan.dimensions]), True
    position = group.starts.copy()
    while progress.tuned is None:
        progress.tuned = plan.proposal.tune(group)
    group.state = runtime_of(plan).stepper(group)[0].begin(position, group.tuning)
    progress.in_burn_in = {name: group.state[name] for name in TALLIES}
    progress.in_burn_in["accepted"] = np.array(report.accepted_in_burn_in)
    # The report has only the shard's totals of these two, so its first chain takes them.
    first = np.arange(len(position)) == 0
    group.state["accepted"] = np.array(report.accepted)
    group.state["nan_densities"] = first * float(report.nan_densities)
    group.state["divergences"] = first * float(report.divergences)
    group.steps, progress.burn_in, progress.draws = report.steps, report.burn_in, report.draws
    return save(progress)
