"""Finds a funnel's neck that the chains passed by, from the mass that they did reach.

In non-centred coordinates, moving a scale carries its effects along, so the draws can be shifted onto its
tail. Importance weights then give the mass beyond the outermost draws.
"""

from collections.abc import Iterator

import numpy as np

from hastings_sampler.diagnostics import Finding, Reader, Summary
from hastings_sampler.fitting.oracle import Oracle
from hastings_sampler.graph import Array

# The share of the draws that counts as a tail, and the quantile that is shifted onto its edge.
_TAIL, _SHIFTED = 0.002, 0.3
# By chance a tail's mass exceeds its share by a few effective draws. It counts past this many, and this mass.
_MISSED_DRAWS, _MISSED_MASS = 25, 0.01
# The estimate is lowered by this many standard errors, from this many batches of the points.
_ERRORS, _BATCHES = 3, 32
# Fewer points are kept only in many dimensions, where the weights are too uneven to tell.
_FEWEST_POINTS = 1000
_MOST_AXES, _MOST_WORK, _MOST_DRAWS = 8, 2e9, 1 << 18


def _parent_axes(oracle: Oracle, points: int) -> list[int]:
    """Logarithms come first, and then the smallest variables."""
    space = oracle.space
    axes = [axis for axis, owner in enumerate(space.owners) if owner in space.parents]
    axes.sort(key=lambda axis: (not oracle.is_logarithm(axis), space.owners[axis].size))
    return axes[: min(_MOST_AXES, int(_MOST_WORK / (2 * points * oracle.work)))]


def _shifted(oracle: Oracle, points: Array, here: Array, axis: int) -> Iterator[tuple[Array, Array]]:
    """Towards each tail of a free coordinate: the positions, and their weights."""
    for levels in ([_SHIFTED, _TAIL], [1 - _SHIFTED, 1 - _TAIL]):
        shift = np.diff(np.quantile(points[:, axis], levels)) * (np.arange(points.shape[1]) == axis)
        moved = oracle.point(*oracle.split(points + shift))
        yield moved["position"], np.nan_to_num(np.exp(moved["log_density"] - here))


def missed_neck(
    oracle: Oracle, points: Array, summary: Summary, read: Reader, chains: int
) -> Iterator[Finding]:
    """`points` are rows of coordinates, with neighbouring draws together."""
    points = points[: len(points) // _BATCHES * _BATCHES]
    if len(points) < _FEWEST_POINTS or not (axes := _parent_axes(oracle, len(points))):
        return
    here, latest = oracle.at(points), range(summary["draws"])[-max(_MOST_DRAWS // chains, 1) :]
    for axis in axes:
        column = oracle.column(axis, points[0])
        name, statistics = list(summary["columns"].items())[column]
        ess = (statistics["ess_tail"] or 1) * len(latest) / summary["draws"]
        low, high = np.quantile(read(range(column, column + 1), latest), [_TAIL, 1 - _TAIL])
        for position, weights in _shifted(oracle, points, here, axis):
            values = position[:, column]
            for where, beyond in ((f"below {low:.3g}", values < low), (f"above {high:.3g}", values > high)):
                masses = (weights * beyond).reshape(_BATCHES, -1).mean(axis=1)
                least = masses.mean() - _ERRORS * masses.std(ddof=1) / np.sqrt(_BATCHES)
                if least > _TAIL + max(_MISSED_MASS, _MISSED_DRAWS / ess):
                    message = (
                        f"Hardly any draws have {name} {where}, but about {masses.mean():.0%} of the mass "
                        "does, so the chains miss a funnel's neck. Use the `auto` proposal, or write the "
                        "effects in non-centred form, as `theta = mu + tau * eta`."
                    )
                    yield {"code": "missed_mass", "message": message}
                    return
