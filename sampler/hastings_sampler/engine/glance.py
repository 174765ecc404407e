"""A look at a few columns of a wide job, which spares a check of them all where that would surely fail."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count

import numpy as np

from hastings_sampler.diagnostics import Reader, Summary
from hastings_sampler.diagnostics.columns import measure
from hastings_sampler.diagnostics.records import Statistics
from hastings_sampler.plan import Plan
from hastings_sampler.rounds import Until

# A glance takes one column in so many, within these limits, and reads this many draws of each at most.
_ONE_IN, _FEWEST, _MOST, _MOST_DRAWS = 16, 16, 64, 1 << 16


def glance(plan: Plan, goal: Until, draws: int, read: Reader, summary: Summary | None) -> float:
    """By what factor the draws seem too few, or 0 if a glance isn't worth it."""
    if len(plan.columns) < 4 * _FEWEST or draws * plan.chains > _MOST_DRAWS:
        return 0.0
    columns = _likely_slowest(plan, summary)
    bounds = np.repeat([[-np.inf], [np.inf]], len(columns), axis=1)
    seen = Statistics(*measure(read(columns, range(draws)), (0, 0), len(plan.columns), bounds))
    ess, rhat = np.fmin.reduce([*seen.ess_bulk, *seen.ess_tail]), np.fmax.reduce(seen.rhat)
    return goal.shortfall(ess, rhat)


def _likely_slowest(plan: Plan, summary: Summary | None) -> list[int]:
    """The slowest in the last check. Before that, the scalars and the first elements of each array."""
    if summary:
        ranks = [min(c["ess_bulk"] or np.inf, c["ess_tail"] or np.inf) for c in summary["columns"].values()]
    else:
        places = defaultdict[str, Iterator[int]](count)
        ranks = [next(places[column.partition("[")[0]]) for column in plan.columns]
    most = np.clip(len(plan.columns) // _ONE_IN, _FEWEST, _MOST)
    return sorted(np.argsort(ranks, kind="stable")[:most].tolist())
