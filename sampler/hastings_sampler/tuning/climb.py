"""Newton's method from many points at once, by finite differences.

Each climber carries a basis in which the curvature that it last met is the identity. Differences are taken
in that basis, so they suit any scale and any correlation, and span enough of the target to step over kinks
and noise. At a peak the basis is a square root of the covariance of Laplace's approximation.
"""

from dataclasses import dataclass, fields
from functools import lru_cache

import numpy as np

from hastings_sampler.graph import Array
from hastings_sampler.tuning.probe import CALL_WORK, ELEMENT_WORK, Probe

# The spacing of the differences, in the basis.
_SPACING = 0.1
# The most that one turn may stretch or shrink the basis, and its size where the density never falls.
_MOST_STRETCH, _MOST_SHRINK, _WIDEST = 100.0, 1e-3, 1e60
# The curvature assumed along an axis that leaves the support.
_WALL = 16.0
# The multiples of Newton's step that are tried.
_LENGTHS = np.array([1 / 512, 1 / 64, 1 / 12, 0.25, 0.55, 1, 1.6, 3, 8, 32])
# In log density: a gain that isn't worth a turn, one that is, and the turns without that before giving up.
_SMALL_GAIN, _FAIR_GAIN, MOST_STALLS = 0.02, 0.5, 4
# A climber that has found no more mass in this many turns is on its way down a funnel.
_FUNNEL_TURNS = 14
# Past this many dimensions, differences of the gradient save more than compiling it costs.
_FEW_DIMENSIONS = 16


@dataclass
class Climbers:
    """One row for each. A mass is the log of Laplace's estimate, up to a constant: height + log |basis|."""

    free: Array
    position: Array
    height: Array
    basis: Array
    mass: Array
    turns: Array
    stalls: Array
    going: Array
    peaked: Array
    # Whether its line search has ever left the support.
    walled: Array
    # Where the mass was greatest on the way. In a funnel that is the typical set, and the peak is not.
    best_free: Array
    best_basis: Array
    best_mass: Array
    best_turn: Array

    @classmethod
    def at(cls, free: Array, position: Array, height: Array, basis: Array) -> "Climbers":
        unknown = np.full(len(free), -np.inf)
        turns, stalls = np.zeros((2, len(free)))
        going, peaked = np.ones(len(free), bool), np.zeros(len(free), bool)
        best = free.copy(), basis.copy(), unknown.copy(), turns.copy()
        return cls(free, position, height, basis, unknown, turns, stalls, going, peaked, peaked.copy(), *best)

    def joined(self, *others: "Climbers") -> "Climbers":
        names = [field.name for field in fields(self)]
        return Climbers(
            *(np.concatenate([getattr(each, name) for each in (self, *others)]) for name in names)
        )


@lru_cache(8)
def _stencil(dimensions: int) -> tuple[Array, Array, Array]:
    """Offsets forwards and back along each axis, then along each pair of axes; and those pairs."""
    axes, (first, second) = np.eye(dimensions), np.triu_indices(dimensions, 1)
    return _SPACING * np.concatenate([axes, -axes, axes[first] + axes[second]]), first, second


def _from_heights(
    probe: Probe, free: Array, position: Array, basis: Array, height: Array
) -> tuple[Array, Array]:
    count, size = free.shape
    offsets, first, second = _stencil(size)
    drops = height[:, None] - probe.height(free[:, None] + offsets @ basis.mT, position[:, None])
    ahead, behind, pairs = drops[:, :size], drops[:, size : 2 * size], drops[:, 2 * size :]
    curvature = np.empty((count, size, size))
    curvature[:, first, second] = curvature[:, second, first] = pairs - ahead[:, first] - ahead[:, second]
    curvature.reshape(count, -1)[:, :: size + 1] = ahead + behind
    return (behind - ahead) / (2 * _SPACING), curvature / _SPACING**2


def _from_gradients(probe: Probe, free: Array, position: Array, basis: Array) -> tuple[Array, Array]:
    points = free[:, None] + _SPACING * np.concatenate([basis.mT, -basis.mT], axis=1)
    gradients = probe.gradient(points, position[:, None])
    # Outside the support the gradient is zero, as it is where the density is flat.
    if not gradients.any(axis=2).all():
        gradients = np.where(probe.height(points, position[:, None])[..., None] > -np.inf, gradients, np.nan)
    ahead, behind = np.split(gradients @ basis, 2, axis=1)
    curvature = (behind - ahead) / (2 * _SPACING)
    return (probe.gradient(free, position)[:, None] @ basis)[:, 0], (curvature + curvature.mT) / 2


def _uses_gradients(probe: Probe) -> bool:
    return probe.space.dimensions > _FEW_DIMENSIONS and probe.differentiable


def turn_work(probe: Probe) -> float:
    """What one turn of one climber costs."""
    size = probe.space.dimensions
    differences = (
        2 * size * probe.gradient_work if _uses_gradients(probe) else size * (size + 3) / 2 * probe.work
    )
    return differences + len(_LENGTHS) * probe.work + _algebra_work(size)


def _algebra_work(dimensions: int) -> float:
    return ELEMENT_WORK * (dimensions**3 + 100.0 * dimensions**2)


def _inside_walls(slope: Array, curvature: Array) -> tuple[Array, Array]:
    """Replaces differences that left the support with a curvature that will shrink the basis there."""
    outside = ~(np.abs(curvature) < 1e150)
    if outside.any():
        walls = np.diagonal(outside, axis1=1, axis2=2)
        corners = (outside & ~walls[:, None] & ~walls[:, :, None]).any(axis=2)
        curvature = np.where(outside, 0, curvature) + (_WALL * (walls | corners))[..., None] * np.eye(
            slope.shape[1]
        )
    return np.where(np.abs(slope) < 1e150, slope, 0), curvature


def take_turn(climbers: Climbers, who: Array, probe: Probe) -> None:
    """One Newton step with a line search, taking each curvature as positive (Dauphin and others, 2014)."""
    free, position, basis, height = (
        a[who] for a in (climbers.free, climbers.position, climbers.basis, climbers.height)
    )
    if _uses_gradients(probe):
        slope, curvature = _from_gradients(probe, free, position, basis)
    else:
        slope, curvature = _from_heights(probe, free, position, basis, height)
    smooth = np.isfinite(curvature).all(axis=(1, 2))
    slope, curvature = _inside_walls(slope, curvature)
    bends, axes = np.linalg.eigh(curvature)
    widths = np.maximum(np.abs(bends), _MOST_STRETCH**-2) ** -0.5
    pull, axes = (slope[:, None] @ axes)[:, 0] * widths, basis @ axes
    basis = axes * np.clip(widths, _MOST_SHRINK, _WIDEST / np.abs(axes).max(axis=1))[:, None]
    # A width well beyond the span of the differences is a guess, and earns no mass yet.
    climbers.mass[who] = height + np.linalg.slogdet(axes)[1] + np.log(np.minimum(widths, 3)).sum(axis=1)
    climbers.basis[who] = basis
    _remember_best(climbers, who)
    gain = _search_line(climbers, who, (axes @ (pull * widths)[..., None])[..., 0], probe)
    steady = (np.abs(np.log(widths)) < 0.5).all(axis=1) & (gain < _SMALL_GAIN)
    climbers.peaked[who] = steady & smooth & (bends[:, 0] > 0) & ((pull**2).sum(axis=1) < 0.5)
    # A stall counts for less while the basis is still growing, or while there is some gain.
    stall = np.where((gain < _SMALL_GAIN) & (np.abs(np.log(widths)).max(axis=1) < 2), 1, 0.4)
    climbers.stalls[who] = np.where(gain < _FAIR_GAIN, climbers.stalls[who] + stall, 0)
    climbers.turns[who] += 1
    hopeful = (climbers.stalls[who] < MOST_STALLS) & (
        climbers.turns[who] - climbers.best_turn[who] < _FUNNEL_TURNS
    )
    climbers.going[who] = hopeful & ~climbers.peaked[who]
    probe.spent += CALL_WORK + len(who) * _algebra_work(free.shape[1])


def _remember_best(climbers: Climbers, who: Array) -> None:
    better = who[climbers.mass[who] > climbers.best_mass[who]]
    climbers.best_free[better], climbers.best_basis[better] = climbers.free[better], climbers.basis[better]
    climbers.best_mass[better], climbers.best_turn[better] = climbers.mass[better], climbers.turns[better]


def _search_line(climbers: Climbers, who: Array, step: Array, probe: Probe) -> Array:
    """Moves each climber to the highest of several points along its step. Gives the heights gained."""
    points = climbers.free[who, None] + _LENGTHS[:, None] * step[:, None]
    heights = probe.height(points, climbers.position[who, None])
    climbers.walled[who] |= heights.min(axis=1) == -np.inf
    highest = np.arange(len(who)), heights.argmax(axis=1)
    gain: Array = np.maximum(heights[highest] - climbers.height[who], 0)
    risen = gain > 0
    climbers.free[who[risen]], climbers.height[who[risen]] = points[highest][risen], heights[highest][risen]
    return gain
