"""A look at a few columns of a wide job, which spares a check of them all where that would surely fail."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count

import numpy as np

from hastings_sampler.diagnostics import Reader, Summary
from hastings_sampler.diagnostics.columns import measure
from hastings_sampler.diagnostics.records import Statistics
from hastings_sampler.engine.schedule import climb, first_draws
from hastings_sampler.plan import Plan
from hastings_sampler.rounds import Goal, Round, Until

# A glance takes one column in so many, within these limits, and reads this many draws of each at most.
_ONE_IN, _FEWEST, _MOST, _MOST_DRAWS = 16, 16, 64, 1 << 16
# A job that is this far from its goal, or from its first round, may have a fault that only a check names.
_FAR = 8


def glance(plan: Plan, goal: Goal, finished: Round, read: Reader, summary: Summary | None) -> Round | None:
    """The next sampling round, if this one is seen to fall short. Otherwise its draws need a check."""
    if not isinstance(goal, Until) or len(plan.columns) < 4 * _FEWEST:
        return None
    if not 0 < finished.draws <= min(_FAR * first_draws(plan, goal), _MOST_DRAWS / plan.chains):
        return None
    columns = _likely_slowest(plan, summary)
    bounds = np.repeat([[-np.inf], [np.inf]], len(columns), axis=1)
    seen = Statistics(*measure(read(columns, range(finished.draws)), (0, 0), len(plan.columns), bounds))
    ess, rhat = np.fmin.reduce([*seen.ess_bulk, *seen.ess_tail]), np.fmax.reduce(seen.rhat)
    factor = goal.shortfall(ess, rhat)
    return climb(plan, finished, factor) if 1 < factor < _FAR else None


def _likely_slowest(plan: Plan, summary: Summary | None) -> list[int]:
    """The slowest in the last check. Before that, the scalars and the first elements of each array."""
    if summary:
        ranks = [min(c["ess_bulk"] or np.inf, c["ess_tail"] or np.inf) for c in summary["columns"].values()]
    else:
        places = defaultdict[str, Iterator[int]](count)
        ranks = [next(places[column.partition("[")[0]]) for column in plan.columns]
    most = np.clip(len(plan.columns) // _ONE_IN, _FEWEST, _MOST)
    return sorted(np.argsort(ranks, kind="stable")[:most].tolist())
