"""Which round comes next. Nothing here reads a clock, so the same seed stops at the same draw."""

import math
from collections.abc import Sequence
from dataclasses import replace

from hastings_sampler.diagnostics import Reader, Summary
from hastings_sampler.diagnostics.findings import FINAL
from hastings_sampler.engine.glance import glance
from hastings_sampler.plan import Plan
from hastings_sampler.rounds import Ending, Goal, Round, ShardReport, Until

# Under `until`, checks fall on a ladder of draw counts. The last check says how many rungs to climb.
_FEWEST_DRAWS = 128
_RUNG = 2**0.25
_MARGIN, _LONGEST_CLIMB = 1.1, 4
# A failed check gets until the ESS is this many times the goal to clear up.
_PATIENCE = 2
# Where a density takes this many additions, an early check costs less than the draws that it may spare.
_DEAR = 1e5
# A job that is this far from its goal, or from its first round, may have a fault that only a check names.
_FAR = 8


def _rung(draws: float) -> int:
    """The first rung at or above this many draws. It is even, as a check halves each chain."""
    rung = max(math.ceil(math.log(draws / _FEWEST_DRAWS, _RUNG) - 1e-9), 0)
    return 2 * round(_FEWEST_DRAWS / 2 * float(_RUNG**rung))


def _first_draws(plan: Plan, goal: Goal) -> int:
    if isinstance(goal, int):
        return goal
    margin = _MARGIN if plan.target.work > _DEAR else 2
    return min(_rung(margin * goal.ess / plan.chains), plan.limits.max_draws)


def first_round(plan: Plan) -> Round:
    return Round("sample", 0 if plan.thin is None else _first_draws(plan, plan.goal), plan.thin)


def shortfall(until: Until, summary: Summary | None) -> float:
    """By what factor the draws seem too few: at most 1 if they meet `until`."""
    if summary is None or not summary["ess"] or summary["rhat"] is None:
        return math.inf
    return until.shortfall(summary["ess"], summary["rhat"])


def _climb(plan: Plan, finished: Round, factor: float) -> Round | None:
    """The round for draws that seem too few by this factor, unless it would pass a limit."""
    draws = _rung(finished.draws * min(factor * _MARGIN, _LONGEST_CLIMB))
    if draws > plan.limits.max_draws or plan.steps(draws, finished.thin) > plan.limits.max_steps:
        return None
    return Round("sample", draws, finished.thin)


def _after_sampling(plan: Plan, goal: Goal, finished: Round, summary: Summary | None, read: Reader) -> Round:
    """A check, unless a glance shows that the draws fall short."""
    check = replace(finished, kind="check")
    if not isinstance(goal, Until) or finished.draws > _FAR * _first_draws(plan, goal):
        return check
    factor = glance(plan, goal, finished.draws, read, summary)
    return (_climb(plan, finished, factor) if 1 < factor < _FAR else None) or check


def next_round(
    plan: Plan,
    goal: Goal,
    finished: Round,
    reports: Sequence[ShardReport],
    summary: Summary | None,
    read: Reader,
) -> Round | Ending:
    """What follows a finished round. An extended job asks again, with its new goal and its last check."""
    thin = finished.thin or max((report.thin for report in reports if report), default=1)
    if finished.draws == 0:
        return Round("sample", _first_draws(plan, goal), thin)
    if finished.kind == "sample":
        return _after_sampling(plan, goal, replace(finished, thin=thin), summary, read)
    if isinstance(goal, int):
        return Round("sample", goal, thin) if goal > finished.draws else Ending()
    for finding in summary["findings"] if summary else ():
        if finding["code"] in FINAL:
            return Ending(FINAL[finding["code"]], finding["message"])
    factor = shortfall(goal, summary)
    if summary is not None and factor <= 1:
        if summary["passed"]:
            return Ending()
        if (summary["ess"] or 0) >= _PATIENCE * goal.ess:
            codes = ", ".join(finding["code"] for finding in summary["findings"])
            return Ending(
                "checks_failed", f"The draws meet `until`, but can't be trusted. See the findings: {codes}."
            )
        factor = _PATIENCE
    return _climb(plan, replace(finished, thin=thin), factor) or Ending(
        "precision_not_reached", "The job reached the limit on draws or steps before it met `until`."
    )
