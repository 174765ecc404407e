"""Finds the points of high importance weight under a fitted mixture, and adds components there.

An independence proposal leaves a point about as rarely as the target outweighs it there (Liu, 1996), and so
arrives as rarely. A short run then shows nothing of the point, while the mass round it is missing from the
draws. Probe points look beyond the pilots' range, and each high weight gets a component (Bornkamp, 2011).
"""

from dataclasses import dataclass

import numpy as np

from hastings_sampler.fitting.mixture import Mixture, inverse
from hastings_sampler.fitting.newton import Optimisers, iterate, iteration_work
from hastings_sampler.fitting.oracle import CALL_WORK, Oracle
from hastings_sampler.fitting.window import Window
from hastings_sampler.graph import Array

# Over a typical draw's: a weight that is worth a component, and one that may hide some of the target.
HIGH, EXTREME = 10, 100
_PROBE_POINTS, _DRAWS = 64, 384
# How far probe points go, in the widths of the component that they leave.
_REACH = 4.0
# A probe point is of no interest if its log density is this far below a typical draw's.
_DEPTH = 9.0
# Probe points that overshoot a curved ridge take this many iterations of Newton's method to get back on it.
_ITERATIONS, _NEWTON_WORK = 2, 3e6
_MOST_ADDED = 6


@dataclass(frozen=True)
class Survey:
    """Points with their log densities, and a guess at the target's shape round each. The first are draws."""

    points: Array
    log_densities: Array
    factors: Array
    draws: int

    def log_weights(self, mixture: Mixture) -> tuple[Array, float]:
        """Of the target over the mixture: at each point, and at a typical draw."""
        log_weights = np.nan_to_num(self.log_densities - mixture.log_density(self.points))
        return log_weights, float(np.sort(log_weights[: self.draws])[self.draws // 2])

    def relative_weights(self, mixture: Mixture) -> Array:
        """The log of the steps that a chain would stay at each point, over those at a typical draw."""
        log_weights, typical = self.log_weights(mixture)
        return log_weights - typical

    def largest_weight(self, mixture: Mixture) -> float:
        return float(np.exp(min(self.relative_weights(mixture).max(), 100)))


def _unit(rows: Array) -> Array:
    return np.asarray(rows / np.sqrt(np.vecdot(rows, rows))[:, None])


def _from_components(mixture: Mixture, rng: np.random.Generator) -> Array:
    """A typical point of each component, moved far along one coordinate with the rest in tow."""
    size, own = mixture.dimensions, rng.integers(len(mixture.weights), size=_PROBE_POINTS)
    along = _unit(mixture.factors[own, rng.integers(size, size=_PROBE_POINTS)])
    radii = np.sqrt(np.abs(size + rng.uniform(-2, 3, (_PROBE_POINTS, 1))))
    shifts = (
        radii * _unit(rng.standard_normal((_PROBE_POINTS, size)))
        + _REACH * rng.standard_normal((_PROBE_POINTS, 1)) * along
    )
    return np.asarray(mixture.centres[own] + (mixture.factors[own] @ shifts[..., None])[..., 0])


def _past_extremes(draws: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The lowest and highest draws in some coordinate, moved out in that one alone; and their rows."""
    probes, axes = np.arange(_PROBE_POINTS // 2), rng.integers(draws.shape[1], size=_PROBE_POINTS // 2)
    rows = np.where(probes % 2, draws.argmax(axis=0)[axes], draws.argmin(axis=0)[axes])
    points = draws[rows]
    points[probes, axes] += (points[probes, axes] - draws.mean(axis=0)[axes]) * rng.uniform(0.1, 2, len(rows))
    return points, rows


def _regain_ridge(
    points: Array, log_densities: Array, factors: Array, lost: Array, window: Window, oracle: Oracle
) -> None:
    lost = np.flatnonzero(lost & (log_densities > -np.inf))[
        : int(np.clip(_NEWTON_WORK / iteration_work(oracle), 4, _PROBE_POINTS))
    ]
    if lost.size:
        position = window.state["position"][[0] * len(lost)]
        optimisers = Optimisers.at(points[lost], position, log_densities[lost], factors[lost])
        for _ in range(_ITERATIONS):
            iterate(optimisers, np.arange(len(lost)), oracle)
        points[lost], log_densities[lost] = optimisers.free, optimisers.log_density
        # An optimiser's basis is kept only as far as it is no wider than a few of its component's widths.
        tame = np.abs(inverse(factors[lost]) @ optimisers.basis).max(axis=1, keepdims=True)
        factors[lost] = optimisers.basis / np.maximum(tame / 2, 1)


def survey(
    mixture: Mixture,
    middle: Array,
    window: Window,
    oracle: Oracle,
    rng: np.random.Generator,
    *,
    optimise: bool,
) -> Survey:
    draws, log_densities = (
        oracle.space.near(window.rows(window.free, _DRAWS), middle),
        window.rows(window.log_densities[..., None], _DRAWS)[:, 0],
    )
    outliers, rows = _past_extremes(draws, rng)
    probes = np.concatenate([_from_components(mixture, rng), outliers])
    typical = np.sort(log_densities)[len(log_densities) // 2]
    lowest = (
        np.concatenate(
            [np.full(_PROBE_POINTS, typical), np.maximum(log_densities[rows] + _DEPTH / 3, typical)]
        )
        - _DEPTH
    )
    found = oracle.log_density(probes, window.state["position"][0])
    factors = mixture.factors[mixture.nearest(probes)]
    if optimise:
        _regain_ridge(probes, found, factors, found < lowest, window, oracle)
    oracle.spent += CALL_WORK
    kept = found > lowest
    points = np.concatenate([draws, oracle.space.near(probes[kept], middle)])
    return Survey(points, np.concatenate([log_densities, found[kept]]), factors[kept], len(draws))


def covering(mixture: Mixture, found: Survey, room: int) -> Mixture:
    """With a component added at each of the highest weights, weighted to make up what is lacking there."""
    for _ in range(min(room, _MOST_ADDED)):
        relative_weights = found.relative_weights(mixture)
        row = int(relative_weights.argmax())
        if relative_weights[row] < np.log(HIGH):
            break
        point = found.points[row : row + 1]
        nearest = mixture.nearest(point)[0]
        factor = found.factors[row - found.draws] if row >= found.draws else mixture.factors[nearest]
        new = Mixture(np.ones(1), point, factor[None], mixture.df)
        lacking = relative_weights[row] + mixture.log_density(point) - new.log_density(point)
        mixture = mixture.plus(new, float(np.exp(np.clip(lacking[0], -6, -3))))
    return mixture
