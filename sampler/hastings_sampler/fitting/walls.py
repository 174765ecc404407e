"""Finds walls that only numerics make: places where the draws stop because the density can't be computed.

Probes are made by mixing pairs of draws. One that has no density lies beyond a wall, which bisection finds.
The wall counts if the density beside it is like the draws', and floats or a solver gave out there.
"""

from collections.abc import Callable, Iterator

import numpy as np

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.codegen import Occasional
from hastings_sampler.density.target import Target
from hastings_sampler.diagnostics import Finding
from hastings_sampler.errors import show_point
from hastings_sampler.fitting.oracle import Oracle
from hastings_sampler.graph import Array, Values
from hastings_sampler.graph.logspace.causes import Cause, numerical_cause
from hastings_sampler.graph.logspace.risks import DEFINITIONS, SOURCES
from hastings_sampler.language.ode import UNSOLVED

_PROBING_WORK, _FEWEST_PROBES, _MOST_PROBES = 2e8, 128, 2048
# A probe's shares of two draws' offsets from the median. One turns a little, to follow a ridge, and one
# half way. One steps outward, which alone passes a wall in a tail that falls off slowly.
_MIXTURES = ((0.98, 0.2), (0.7, 0.7), (1.25, 0.0))
# A wall that this share of the probes pass cuts off enough mass to show beside the Monte Carlo error.
_TELLING_SHARE = 0.002
_BISECTED, _EXPLAINED, _ZOOM, _ZOOMS = 16, 3, np.linspace(0, 1, 9), 10
_GIVING_OUT = {*SOURCES, *DEFINITIONS, "exp_of_rounded", "lgamma", "loop"}

_ADVICE = {
    "overflow": "a value overflows. Work with its log, or rescale it",
    "underflow": "a value underflows to 0. Work with its log, or rescale it",
    "rounding": "rounding loses a difference. Write that so that it doesn't cancel, or work with its log",
}
_OR_RULE_OUT = "If such values are impossible, rule them out with bounds or a prior."


def may_have_walls(target: Target) -> bool:
    """Sums, products and logs give out only at sizes that a fixed proposal doesn't reach."""
    return any(node.op in _GIVING_OUT for node in graph.ordered([target.formula]))


def numerical_wall(oracle: Oracle, points: Array, *, compiled: bool) -> Iterator[Finding]:
    """`points` are the draws' coordinates. Unless the oracle is `compiled`, NumPy may do its work sooner."""
    target = oracle.space.target
    if target.calls_out:
        return
    density = _Density(oracle, compiled)
    walls = _pressed_walls(density.at, *_probes(oracle, points, _PROBING_WORK / (1 if compiled else 20)))
    for wall in walls[:: 1 + len(walls) // _EXPLAINED]:
        # NumPy, which explains the wall, may meet it further on than the kernel does.
        further = wall[3] + np.outer((0, 0.1, 1), wall[3] - np.median(points, axis=0))
        inside, outside, *beyond = density.at(np.vstack([wall[1:3], further]), "position")
        if target.violation(target.split(graph.data(outside))):
            continue
        where = f"The draws press on a wall near {show_point(inside, target.columns)}"
        reason = next(filter(None, map(target.explain, (outside, *beyond))), "")
        if UNSOLVED in reason:
            message = (
                f"{where}, and lack the mass beyond it. {reason} Its solution blows up, is undefined, or "
                f"slides along a condition on a state. {_OR_RULE_OUT}"
            )
            yield {"code": "ode_failed", "message": message}
        elif cause := density.cause(wall):
            message = f"{where} that only floating point makes, and lack the mass beyond it. {reason}".strip()
            yield {"code": "numerical_wall", "message": f"{message} There {_ADVICE[cause]}. {_OR_RULE_OUT}"}


class _Density:
    def __init__(self, oracle: Oracle, compiled: bool) -> None:
        self._oracle, self._compiled = oracle, compiled

    @cached_property
    def _point(self) -> Values:
        space = self._oracle.space
        free = graph.placeholder("free", (space.dimensions,))
        return space.point(free, graph.placeholder("position", (space.target.dimensions,)))

    @cached_property
    def _occasional(self) -> Occasional:
        return Occasional(self._point)

    def _inputs(self, rows: Array) -> dict[str, Array]:
        return dict(zip(("free", "position"), self._oracle.split(rows), strict=True))

    def at(self, rows: Array, name: str = "log_density") -> Array:
        inputs = self._inputs(rows)
        return (self._oracle.point(**inputs) if self._compiled else self._occasional(inputs))[name]

    def cause(self, wall: Array) -> Cause | None:
        """NumPy rounds in its own way, so it may have to find the wall again."""
        scalar = self._point["log_density"]

        def by_numpy(rows: Array) -> Array:
            return graph.evaluate({"value": scalar}, self._inputs(rows))["value"]

        before, inside, outside, beyond = np.isfinite(by_numpy(wall))
        if outside or not inside:
            # Nothing else could move a wall so far.
            if beyond or not before:
                return "rounding"
            wall = _bisected(by_numpy, wall[None, ::3])[0][0]
        return numerical_cause(scalar, self._inputs(wall[1:]))


def _probes(oracle: Oracle, points: Array, work: float) -> tuple[Array, Array]:
    """Draws, and a probe near each."""
    count = int(np.clip(work / (oracle.work + 10 * points.shape[1]), _FEWEST_PROBES, _MOST_PROBES))
    rng, (own, other) = np.random.default_rng(0), np.resize(_MIXTURES, (count, 2)).T[..., None]
    offsets = oracle.offset(points, points[0])
    offsets -= np.median(offsets, axis=0)
    rows, others = rng.integers(len(points), size=(2, count))
    moves = (own - 1) * offsets[rows] + other * rng.choice([-1, 1], (count, 1)) * offsets[others]
    moves[:, np.setdiff1d(np.arange(points.shape[1]), oracle.axes)] = 0
    return points[rows], points[rows] + moves


def _pressed_walls(at: Callable[[Array], Array], draws: Array, probes: Array) -> Array:
    """Walls as `_bisected` gives them. There are none unless enough probes pass one."""
    passing, needed = ~np.isfinite(at(probes)), max(_TELLING_SHARE * len(probes), 2)
    usual = at(draws) if passing.sum() >= needed else np.full(len(draws), np.nan)
    if not (chosen := np.flatnonzero(passing & np.isfinite(usual))[:_BISECTED]).size:
        return np.empty(0)
    walls, beside = _bisected(at, np.stack([draws[chosen], probes[chosen]], axis=1))
    pressed = beside > usual[np.isfinite(usual)].min() - 1
    return np.asarray(walls[pressed & (pressed.mean() * passing.sum() >= needed)])


def _bisected(at: Callable[[Array], Array], ends: Array) -> tuple[Array, Array]:
    """From pairs of points with and without a density, the log density at the first wall between each pair.

    With it come (wall, 4, coordinate): a point a little before it, one on each side, and one a little beyond.
    """
    each, little = np.arange(len(ends))[:, None], (ends[:, 1:] - ends[:, :1]) / 64
    for _ in range(_ZOOMS):
        lines = ends[:, :1] + _ZOOM[:, None] * (ends[:, 1:] - ends[:, :1])
        lines[:, -1] = ends[:, 1]
        found = at(lines.reshape(-1, ends.shape[2])).reshape(len(lines), -1)
        sides = np.isfinite(found).argmin(axis=1)[:, None] + [-1, 0]
        ends = lines[each, sides]
    walls = np.concatenate([ends[:, :1] - little, ends, ends[:, 1:] + little], axis=1)
    return walls, found[each, sides][:, 0]
