"""A checking round: gathers what the engine knows of a run and hands it to the diagnostics."""

from collections.abc import Sequence

from hastings_sampler import diagnostics
from hastings_sampler.diagnostics import Evidence, Reader, Summary
from hastings_sampler.engine.status import acceptance_rates
from hastings_sampler.plan import Plan
from hastings_sampler.rounds import Goal, Round, ShardReport, Until


def _evidence(plan: Plan, goal: Goal, draws: int, reports: Sequence[ShardReport]) -> Evidence:
    proposal, given = plan.proposal, plan.given_starts
    reach = plan.compiled.reach
    return Evidence(
        columns=plan.columns,
        discrete=plan.discrete,
        bounded=plan.compiled.bounded,
        bounds=plan.target.bounds,
        variables=plan.dimensions,
        chains=plan.chains,
        draws=draws,
        acceptance_rates=acceptance_rates(reports)[1],
        steps=min((report.steps - (report.burn_in or 0) for report in reports), default=0),
        divergences=sum(report.divergences for report in reports),
        proposal=dict(plan.spec.proposal_spec)["kind"],
        random_walk=proposal.random_walk,
        tuned=proposal.adapts,
        nan_densities=sum(report.nan_densities for report in reports),
        identical_starts=plan.chains > 1 and bool((given == given[0]).all()),
        modes=max((report.modes for report in reports), default=1),
        weight_shape=reach.weight_shape if reach else None,
        truncation=reach.truncation if reach else None,
        until=goal if isinstance(goal, Until) else None,
    )


def check_slice(
    plan: Plan,
    goal: Goal,
    round: Round,
    reports: Sequence[ShardReport | None],
    read: Reader,
    state: bytes | None,
    *,
    seconds: float,
) -> bytes | Summary:
    """The summary, or a state to call again with."""
    evidence = _evidence(plan, goal, round.draws, [report for report in reports if report])
    return diagnostics.check_slice(evidence, read, state, seconds=seconds)
