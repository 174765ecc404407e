"""A checking round: gathers what the engine knows of a run and hands it to the diagnostics."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from hastings_sampler import diagnostics, graph
from hastings_sampler.density.target import Target
from hastings_sampler.diagnostics import Evidence, Finding, Reader, Summary
from hastings_sampler.diagnostics.findings import crossing_advice
from hastings_sampler.diagnostics.rounding import share_at_constraints
from hastings_sampler.engine.schedule import shortfall
from hastings_sampler.engine.status import acceptance_rates
from hastings_sampler.fitting import survey
from hastings_sampler.fitting.necks import missed_neck
from hastings_sampler.fitting.walls import may_have_walls, numerical_wall
from hastings_sampler.graph import Array
from hastings_sampler.plan import Plan
from hastings_sampler.rounds import Goal, Round, ShardReport, Until

# A job of fixed length that runs as written is surveyed only if it did this much work itself.
_SURVEYED_WORK = 1e10
_NEAR_GOAL = 4
_SURVEYED_VALUES, _FEWEST_SURVEYED, _MOST_SURVEYED, _STRETCHES = 1 << 17, 64, 4096, 16


def _evidence(plan: Plan, goal: Goal, draws: int, reports: Sequence[ShardReport], read: Reader) -> Evidence:
    proposal, given = plan.proposal, plan.given_starts
    reach = plan.compiled.reach
    tuned = reports[0].tuned if reports else {}
    evidence: Evidence = Evidence(
        columns=plan.columns,
        discrete=plan.discrete,
        bounded=lambda: plan.compiled.bounded,
        fixed=plan.target.fixed,
        bounds=plan.target.bounds,
        at_constraints=lambda: _at_constraints(plan.target, evidence, read),
        variables=plan.dimensions,
        chains=plan.chains,
        draws=draws,
        acceptance_rates=acceptance_rates(reports)[1],
        steps=min((report.steps - (report.burn_in or 0) for report in reports), default=0),
        divergences=sum(report.divergences for report in reports),
        proposal=dict(plan.spec.proposal_spec)["kind"],
        random_walk=proposal.random_walk,
        tuned=proposal.adapts,
        tempered="temperatures" in tuned,
        non_centred=tuned.get("non_centred", ()),
        nan_densities=sum(report.nan_densities for report in reports),
        identical_starts=plan.chains > 1 and bool((given == given[0]).all()),
        modes=max((report.modes for report in reports), default=1),
        weight_shape=reach.weight_shape if reach else None,
        truncation=reach.truncation if reach else None,
        until=goal if isinstance(goal, Until) else None,
    )
    return evidence


def _at_constraints(target: Target, evidence: Evidence, read: Reader) -> Array:
    if not (evidence.draws and target.has_joint_bounds):
        return np.zeros(0)
    slack = target.slack(graph.placeholder("position", (target.dimensions,)))
    return share_at_constraints(
        graph.evaluate({"it": slack}, {"position": _spread_draws(evidence, read)})["it"]
    )


def _can_afford_survey(plan: Plan, evidence: Evidence) -> bool:
    work = plan.chains * evidence.steps * (plan.target.work + 100 * plan.dimensions)
    return bool(evidence.until or evidence.tuned or work > _SURVEYED_WORK)


def _spread_draws(evidence: Evidence, read: Reader) -> Array:
    """Positions, as rows, from stretches that are spread evenly over the chains' length."""
    most = np.clip(_SURVEYED_VALUES // evidence.variables, _FEWEST_SURVEYED, _MOST_SURVEYED)
    length = max(most // (_STRETCHES * evidence.chains), 1)
    apart = max(evidence.draws // _STRETCHES, length)
    stretches = [
        range(first, min(first + length, evidence.draws)) for first in range(0, evidence.draws, apart)
    ]
    stretches = stretches[: max(most // evidence.chains, 1)]
    if evidence.draws * evidence.chains <= 4 * most:
        stretches = [range(evidence.draws)]
    draws = np.concatenate([read(range(evidence.variables), each) for each in stretches], axis=1)
    rows = draws.reshape(-1, evidence.variables)
    return rows[:: -(-len(rows) // most)]


def _survey(plan: Plan, evidence: Evidence, summary: Summary, read: Reader) -> Iterator[Finding]:
    """Findings that take evaluations of the density, the gravest first."""
    oracle, positions = plan.compiled.oracle, _spread_draws(evidence, read)
    if not oracle.axes.size or summary["best"] is None or not np.isfinite(positions).all():
        return
    highest = np.array([*summary["best"]["values"].values()][: plan.dimensions], float)
    positions = np.vstack([highest, positions])
    points = oracle.join(oracle.free(positions), positions)
    best = points[0]
    affordable = _can_afford_survey(plan, evidence)
    if affordable:
        yield from survey.improper_tail(oracle, points)
    yield from numerical_wall(oracle, points, compiled=affordable)
    if not affordable or oracle.log_concave:
        return
    yield from survey.missed_pole(oracle, points, best)
    if summary["passed"]:
        yield from missed_neck(oracle, points[1:], summary, read, evidence.chains)
        advice = f"Give starts near each mode and {crossing_advice(evidence)}."
        yield from survey.missed_mode(oracle, points, best, advice, searched=evidence.proposal == "auto")


def _is_nearly_there(goal: Goal, summary: Summary) -> bool:
    """Such a job draws on whatever a survey would find, and is surveyed at a later check."""
    return isinstance(goal, Until) and 1 < shortfall(goal, summary) < _NEAR_GOAL


def check_slice(
    plan: Plan,
    goal: Goal,
    round: Round,
    reports: Sequence[ShardReport | None],
    read: Reader,
    state: bytes | None,
    *,
    seconds: float,
    ceiling: Callable[[range], float] | None = None,
) -> bytes | Summary:
    """The summary, or a state to call again with."""
    evidence = _evidence(plan, goal, round.draws, [report for report in reports if report], read)
    summary = diagnostics.check_slice(replace(evidence, ceiling=ceiling), read, state, seconds=seconds)
    if isinstance(summary, bytes) or not round.draws or _is_nearly_there(goal, summary):
        return summary
    if _can_afford_survey(plan, evidence) or may_have_walls(plan.target):
        with np.errstate(all="ignore"):
            found = list(islice(_survey(plan, evidence, summary, read), 1))
        summary["findings"], summary["passed"] = found + summary["findings"], summary["passed"] and not found
    return summary
