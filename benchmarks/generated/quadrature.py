"""Means under a density of one or two coordinates, by Gauss-Legendre rules on cells that adapt to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import repeat
from typing import Any

import numpy as np
from scipy.special import expit

Array = np.typing.NDArray[Any]

_gauss_legendre = cache(np.polynomial.legendre.leggauss)
# The points in a cell, and in the rule that checks the result.
_ORDER, _CHECKING_ORDER = 4, 5
# By the number of coordinates: the cells on an axis at first, and the most mass that one may keep.
_CELLS, _HEAVIEST = {1: 400, 2: 6}, {1: 0.02, 2: 0.15}
_ROUNDS, _LEVELS, _TOLERANCE = 20, (0.1, 0.5, 0.9), 3e-4


class UnresolvedError(ArithmeticError):
    """Two rules disagree, or there is mass at the end of a range that is no bound."""


@dataclass(frozen=True)
class Axis:
    lower: float
    upper: float
    # Places at which the density may have a peak too narrow for the first cells to find.
    marks: Sequence[float] = ()
    # Whether the density ends with the range.
    closed: bool = False
    whole: bool = False


@dataclass(frozen=True)
class Step:
    """A smooth step in one coordinate. It has a mean however heavy the tails, and is easy to integrate."""

    axis: int
    centre: float
    width: float

    def __call__(self, values: Array) -> Array:
        return np.asarray(expit((values - self.centre) / self.width))


def _rule(axis: Axis, edges: Array, order: int) -> tuple[Array, Array]:
    if axis.whole:
        return (points := np.arange(axis.lower, axis.upper + 1)), np.ones(len(points))
    half, (nodes, weights) = np.diff(edges)[:, None] / 2, _gauss_legendre(order)
    return (edges[:-1, None] + half * (1 + nodes)).ravel(), (half * weights).ravel()


def _marginals(
    log_density: Callable[..., Array], axes: Sequence[Axis], edges: Sequence[Array], order: int
) -> list[tuple[Array, Array]]:
    """For each axis, its points and their masses."""
    points, weights = zip(*map(_rule, axes, edges, repeat(order)), strict=True)
    with np.errstate(all="ignore"):
        logs = log_density(*np.meshgrid(*points, indexing="ij", sparse=True))
    if np.isnan(logs).any() or not np.isfinite(logs.max()):
        raise UnresolvedError
    mass = np.exp(logs - logs.max())
    for weight in np.meshgrid(*weights, indexing="ij", sparse=True):
        mass = mass * weight
    others = [tuple(j for j in range(len(axes)) if j != i) for i in range(len(axes))]
    return [(x, mass.sum(rest) / mass.sum()) for x, rest in zip(points, others, strict=True)]


def _refined(axis: Axis, edges: Array, mass: Array, heaviest: float) -> Array:
    """Cuts each cell that is heavy, or steep, or wide enough to hide its neighbour's tail."""
    if axis.whole:
        return edges
    widths, points = np.diff(edges), mass.reshape(-1, _ORDER)
    mass, fall = points.sum(axis=1), np.ptp(np.log(points / _gauss_legendre(_ORDER)[1] + 1e-300), axis=1)
    cut = (mass > heaviest) | (mass * np.minimum(1, (fall / 10) ** 4) > 1e-4)
    cut[1:] |= (widths[1:] > 6 * widths[:-1]) & (points[:-1, -1] > 1e-5)
    cut[:-1] |= (widths[:-1] > 6 * widths[1:]) & (points[1:, 0] > 1e-5)
    return np.union1d(edges, edges[:-1][cut, None] + widths[cut, None] * [1 / 3, 2 / 3])


def expectations(log_density: Callable[..., Array], axes: Sequence[Axis]) -> dict[Step, float]:
    """The means of three steps in each coordinate. The log density takes arrays that broadcast."""
    edges = [
        np.union1d(np.linspace(a.lower, a.upper, _CELLS[len(axes)] + 1), np.clip(a.marks, a.lower, a.upper))
        for a in axes
    ]
    for _ in range(_ROUNDS):
        found, before = _marginals(log_density, axes, edges, _ORDER), sum(map(len, edges))
        edges = list(map(_refined, axes, edges, (mass for _, mass in found), repeat(_HEAVIEST[len(axes)])))
        if sum(map(len, edges)) == before:
            break
    finer, means = _marginals(log_density, axes, edges, _CHECKING_ORDER), {}
    for step in _steps(axes, finer):
        rough, means[step] = (step(points) @ mass for points, mass in (found[step.axis], finer[step.axis]))
        if abs(rough - means[step]) > _TOLERANCE or not _has_room(axes[step.axis], finer[step.axis]):
            raise UnresolvedError
    return means


def _steps(axes: Sequence[Axis], marginals: Sequence[tuple[Array, Array]]) -> list[Step]:
    steps = []
    for number, (axis, (points, mass)) in enumerate(zip(axes, marginals, strict=True)):
        levels = np.interp(_LEVELS, mass.cumsum() - mass / 2, points)
        # Each is as wide as the mass about it, so that a narrow mode far from another is tested too.
        spans = np.interp(np.add.outer(_LEVELS, [-0.07, 0.07]), mass.cumsum() - mass / 2, points)
        widths = np.maximum(np.diff(spans).ravel(), 0.5 * axis.whole)
        steps += [Step(number, level, width) for level, width in zip(levels, widths, strict=True)]
    return steps


def _has_room(axis: Axis, marginal: tuple[Array, Array]) -> bool:
    points, mass = marginal
    margin = (axis.upper - axis.lower) / 50
    return (
        axis.closed
        or axis.whole
        or mass[(points < axis.lower + margin) | (points > axis.upper - margin)].sum() < 1e-5
    )
