"""A checking round: gathers what the engine knows of a run and hands it to the diagnostics."""

from collections.abc import Callable, Sequence

import numpy as np

from hastings_sampler import diagnostics, graph
from hastings_sampler.codegen import compute_once
from hastings_sampler.diagnostics import Evidence, Reach, Reader, Summary
from hastings_sampler.engine.status import acceptance_rates
from hastings_sampler.graph import Array, Node, Random
from hastings_sampler.plan import Plan
from hastings_sampler.proposals.base import Independence
from hastings_sampler.rounds import Goal, Round, ShardReport, Until

_PROBE_POINTS, _FEWEST_PROBE_POINTS = 4096, 256
_PROBE_WORK = 1e9


def _reach(plan: Plan, independence: Independence) -> Reach:
    """Its points are the same for every seed, so its verdict on a spec never varies."""
    position = graph.placeholder("position", (plan.dimensions,))

    def function(log_density: Callable[[Node], Node]) -> Callable[[Array], Array]:
        outputs = {"value": log_density(position)}
        return lambda points: compute_once(outputs, {"position": points})["value"]

    work = graph.count_work([plan.target.formula]) + 1000 * plan.dimensions
    count = int(np.clip(_PROBE_WORK / work, _FEWEST_PROBE_POINTS, _PROBE_POINTS))
    drawn = {"position": independence.draw(Random(graph.placeholder("key", kind="integer")))}
    points = graph.evaluate(drawn, {"key": graph.stream_keys(0, "probe", np.arange(count))})["position"]
    densities = function(plan.target.log_density), function(independence.log_density)
    return diagnostics.probe_proposal(points, *densities, plan.discrete[: plan.dimensions])


def _evidence(plan: Plan, goal: Goal, draws: int, reports: Sequence[ShardReport]) -> Evidence:
    proposal, given = plan.proposal, plan.given_starts
    reach = _reach(plan, proposal.independence) if proposal.independence else None
    return Evidence(
        columns=plan.columns,
        discrete=plan.discrete,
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
