"""What a job shows of itself, from its shards' reports."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from pydantic_core import to_jsonable_python

from hastings_sampler.diagnostics import Summary
from hastings_sampler.engine.schedule import shortfall
from hastings_sampler.plan import DEFAULT_BURN_IN, Plan
from hastings_sampler.rounds import Goal, Round, ShardReport

Rates = list[float | None]


def progress(
    plan: Plan, goal: Goal, round: Round, reports: Sequence[ShardReport | None], summary: Summary | None
) -> tuple[float, str]:
    """The share done, below 1 until the job ends, and the phase."""
    known = [report for report in reports if report]
    burnt = [report.burn_in for report in known if report.burn_in is not None]
    if isinstance(goal, int):
        draws = float(goal)
    else:
        seen = summary["draws"] * min(shortfall(goal, summary), 100) if summary else 0
        draws = max(seen, round.draws, 2 * goal.ess / plan.chains)
    burn_in = max(burnt, default=DEFAULT_BURN_IN if plan.burn_in is None else plan.burn_in)
    steps = sum(
        report.steps if report.burn_in is not None else min(report.steps, burn_in) for report in known
    )
    share = steps / len(reports) / (burn_in + draws * (round.thin or 1))
    sampling = "sampling" if len(burnt) == len(reports) else "burn_in"
    return min(share, 0.99), "checking" if round.kind == "check" else sampling


def acceptance_rates(reports: Sequence[ShardReport]) -> tuple[Rates, Rates]:
    """For each chain: over every step, and after burn-in. None where there have been no such steps."""
    overall: Rates = []
    after: Rates = []
    for report in reports:
        later = 0 if report.burn_in is None else report.steps - report.burn_in
        for accepted, early in zip(report.accepted, report.accepted_in_burn_in, strict=True):
            overall.append(min(accepted / report.steps, 1.0) if report.steps else None)
            after.append(min((accepted - early) / later, 1.0) if later else None)
    return overall, after


def resolved_settings(
    plan: Plan, goal: Goal, round: Round, reports: Sequence[ShardReport | None]
) -> dict[str, Any]:
    """Each shard tunes by itself: "tuned" is what the first chose, and "burn_in" the longest of them."""
    known = [report for report in reports if report and report.burn_in is not None]
    proposal = to_jsonable_python(
        plan.spec.proposal_spec.model_dump(exclude_none=True), fallback=lambda array: array.tolist()
    )
    if known and known[0].tuned:
        proposal["tuned"] = known[0].tuned
    settings = {
        "chains": plan.chains,
        "burn_in": max((report.burn_in or 0 for report in known), default=plan.burn_in),
        "keep_burn_in": plan.keep_burn_in,
        "thin": round.thin,
        "draws": goal if isinstance(goal, int) else None,
        "until": None if isinstance(goal, int) else asdict(goal),
        "proposal": proposal,
        "tempering": plan.spec.tempering and plan.spec.tempering.model_dump(),
    }
    return settings | ({"target": dict(plan.target.settings)} if plan.target.settings else {})
