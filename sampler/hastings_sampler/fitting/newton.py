"""Newton's method from many points at once, by finite differences.

Each optimiser carries a basis in which the curvature that it last met is the identity. Differences are taken
in that basis, so they suit any scale and any correlation, and span enough of the target to step over kinks
and noise. At a peak the basis is a square root of the covariance of Laplace's approximation.
"""

from dataclasses import dataclass, fields
from functools import lru_cache

import numpy as np

from hastings_sampler.fitting.oracle import CALL_WORK, ELEMENT_WORK, Oracle
from hastings_sampler.graph import Array

# The spacing of the differences, in the basis.
_SPACING = 0.1
# The most that one iteration may stretch or shrink the basis, and its size where the density never falls.
_MOST_STRETCH, _MOST_SHRINK, _WIDEST = 100.0, 1e-3, 1e60
# The curvature assumed along an axis that leaves the support.
_WALL = 16.0
# The multiples of Newton's step that are tried.
_LENGTHS = np.array([1 / 512, 1 / 64, 1 / 12, 0.25, 0.55, 1, 1.6, 3, 8, 32])
# A longer leap in a logarithm could land where differences have lost their digits, and seem high.
_LONGEST_IN_LOGS = 8.0
# In log density: a gain that isn't worth an iteration, and one that is. Then the most iterations without one.
_SMALL_GAIN, _FAIR_GAIN, MOST_STALLS = 0.02, 0.5, 4
# An optimiser that has found no more mass in this many iterations is on its way down a funnel.
_FUNNEL_ITERATIONS = 14
# Past this many dimensions, differences of the gradient save more than compiling it costs.
_FEW_DIMENSIONS = 16


@dataclass
class Optimisers:
    """A row each. A mass is the log of Laplace's estimate, up to a constant: log density + log |basis|."""

    free: Array
    position: Array
    log_density: Array
    basis: Array
    mass: Array
    iterations: Array
    stalls: Array
    going: Array
    peaked: Array
    # Whether its line search has ever left the support.
    walled: Array
    # Whether a scan has passed through its mode, and whether it began at what a scan found.
    scanned: Array
    beyond_valley: Array
    # Where the mass was greatest on the way. In a funnel that is the typical set, and the peak is not.
    best_free: Array
    best_basis: Array
    best_mass: Array
    best_iteration: Array

    @classmethod
    def at(cls, free: Array, position: Array, log_density: Array, basis: Array) -> "Optimisers":
        unknown, (iterations, stalls) = np.full(len(free), -np.inf), np.zeros((2, len(free)))
        going, (peaked, walled, scanned, beyond) = np.ones(len(free), bool), np.zeros((4, len(free)), bool)
        flags = peaked, walled, scanned, beyond
        best = free.copy(), basis.copy(), unknown.copy(), iterations.copy()
        return cls(free, position, log_density, basis, unknown, iterations, stalls, going, *flags, *best)

    def joined(self, *others: "Optimisers") -> "Optimisers":
        names = [field.name for field in fields(self)]
        return Optimisers(
            *(np.concatenate([getattr(each, name) for each in (self, *others)]) for name in names)
        )


@lru_cache(8)
def _stencil(dimensions: int) -> tuple[Array, Array, Array]:
    """Offsets forwards and back along each axis, then along each pair of axes; and those pairs."""
    axes, (first, second) = np.eye(dimensions), np.triu_indices(dimensions, 1)
    return _SPACING * np.concatenate([axes, -axes, axes[first] + axes[second]]), first, second


def _from_log_densities(
    oracle: Oracle, free: Array, position: Array, basis: Array, log_density: Array
) -> tuple[Array, Array]:
    count, size = free.shape
    offsets, first, second = _stencil(size)
    drops = log_density[:, None] - oracle.log_density(free[:, None] + offsets @ basis.mT, position[:, None])
    ahead, behind, pairs = drops[:, :size], drops[:, size : 2 * size], drops[:, 2 * size :]
    curvature = np.empty((count, size, size))
    curvature[:, first, second] = curvature[:, second, first] = pairs - ahead[:, first] - ahead[:, second]
    curvature.reshape(count, -1)[:, :: size + 1] = ahead + behind
    return (behind - ahead) / (2 * _SPACING), curvature / _SPACING**2


def _from_gradients(oracle: Oracle, free: Array, position: Array, basis: Array) -> tuple[Array, Array]:
    points = free[:, None] + _SPACING * np.concatenate([basis.mT, -basis.mT], axis=1)
    gradients = oracle.gradient(points, position[:, None])
    # Outside the support the gradient is zero, as it is where the density is flat.
    if not gradients.any(axis=2).all():
        gradients = np.where(
            oracle.log_density(points, position[:, None])[..., None] > -np.inf, gradients, np.nan
        )
    ahead, behind = np.split(gradients @ basis, 2, axis=1)
    curvature = (behind - ahead) / (2 * _SPACING)
    return (oracle.gradient(free, position)[:, None] @ basis)[:, 0], (curvature + curvature.mT) / 2


def _uses_gradients(oracle: Oracle) -> bool:
    return oracle.space.dimensions > _FEW_DIMENSIONS and oracle.differentiable


def iteration_work(oracle: Oracle) -> float:
    """What one iteration of one optimiser costs."""
    size = oracle.space.dimensions
    differences = (
        2 * size * oracle.gradient_work if _uses_gradients(oracle) else size * (size + 3) / 2 * oracle.work
    )
    return differences + len(_LENGTHS) * oracle.work + _algebra_work(size)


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


def iterate(optimisers: Optimisers, who: Array, oracle: Oracle) -> None:
    """One Newton step with a line search, taking each curvature as positive (Dauphin and others, 2014)."""
    free, position, basis, log_density = (
        a[who] for a in (optimisers.free, optimisers.position, optimisers.basis, optimisers.log_density)
    )
    if _uses_gradients(oracle):
        slope, curvature = _from_gradients(oracle, free, position, basis)
    else:
        slope, curvature = _from_log_densities(oracle, free, position, basis, log_density)
    smooth = np.isfinite(curvature).all(axis=(1, 2))
    slope, curvature = _inside_walls(slope, curvature)
    bends, axes = np.linalg.eigh(curvature)
    widths = np.maximum(np.abs(bends), _MOST_STRETCH**-2) ** -0.5
    pull, axes = (slope[:, None] @ axes)[:, 0] * widths, basis @ axes
    basis = axes * np.clip(widths, _MOST_SHRINK, _WIDEST / np.abs(axes).max(axis=1))[:, None]
    # A width well beyond the span of the differences is a guess, and earns no mass yet.
    optimisers.mass[who] = (
        log_density + np.linalg.slogdet(axes)[1] + np.log(np.minimum(widths, 3)).sum(axis=1)
    )
    optimisers.basis[who] = basis
    _remember_best(optimisers, who)
    gain = _search_line(optimisers, who, (axes @ (pull * widths)[..., None])[..., 0], oracle)
    steady = (np.abs(np.log(widths)) < 0.5).all(axis=1) & (gain < _SMALL_GAIN)
    optimisers.peaked[who] = steady & smooth & (bends[:, 0] > 0) & ((pull**2).sum(axis=1) < 0.5)
    # A stall counts for less while the basis is still growing, or while there is some gain.
    stall = np.where((gain < _SMALL_GAIN) & (np.abs(np.log(widths)).max(axis=1) < 2), 1, 0.4)
    optimisers.stalls[who] = np.where(gain < _FAIR_GAIN, optimisers.stalls[who] + stall, 0)
    optimisers.iterations[who] += 1
    hopeful = (optimisers.stalls[who] < MOST_STALLS) & (
        optimisers.iterations[who] - optimisers.best_iteration[who] < _FUNNEL_ITERATIONS
    )
    optimisers.going[who] = hopeful & ~optimisers.peaked[who]
    oracle.spent += CALL_WORK + len(who) * _algebra_work(free.shape[1])


def _remember_best(optimisers: Optimisers, who: Array) -> None:
    better = who[optimisers.mass[who] > optimisers.best_mass[who]]
    optimisers.best_free[better], optimisers.best_basis[better] = (
        optimisers.free[better],
        optimisers.basis[better],
    )
    optimisers.best_mass[better], optimisers.best_iteration[better] = (
        optimisers.mass[better],
        optimisers.iterations[better],
    )


def _search_line(optimisers: Optimisers, who: Array, step: Array, oracle: Oracle) -> Array:
    """Moves each optimiser to the highest of several points along its step. Gives the gains."""
    in_logs = np.abs(step * oracle.space.logarithmic).max(axis=1, keepdims=True)
    lengths = _LENGTHS * np.minimum(_LONGEST_IN_LOGS / in_logs, 1)
    points = (
        optimisers.free[who, None]
        + np.minimum(lengths, _LONGEST_IN_LOGS / in_logs)[..., None] * step[:, None]
    )
    log_densities = oracle.log_density(points, optimisers.position[who, None])
    optimisers.walled[who] |= log_densities.min(axis=1) == -np.inf
    highest = np.arange(len(who)), log_densities.argmax(axis=1)
    gain: Array = np.maximum(log_densities[highest] - optimisers.log_density[who], 0)
    risen = gain > 0
    optimisers.free[who[risen]], optimisers.log_density[who[risen]] = (
        points[highest][risen],
        log_densities[highest][risen],
    )
    return gain
