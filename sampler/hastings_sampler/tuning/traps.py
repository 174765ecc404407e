"""Finds the places where a target far outweighs its fitted mixture, and adds components there.

A jump leaves a point about as rarely as the target outweighs the mixture there (Liu, 1996), and so arrives as
rarely. A short run then shows nothing of such a trap, while the mass in it is missing from the draws. Scouts
look for traps beyond the pilots' range, and each deep one gets a component (Bornkamp, 2011).
"""

from dataclasses import dataclass

import numpy as np

from hastings_sampler.graph import Array
from hastings_sampler.tuning.climb import Climbers, take_turn, turn_work
from hastings_sampler.tuning.mixture import Mixture, inverse
from hastings_sampler.tuning.probe import CALL_WORK, Probe
from hastings_sampler.tuning.run import Run

# In steps spent there: a trap that is worth filling, and one that may hide some of the target.
SHALLOW, DEEP = 10, 100
_SCOUTS, _DRAWS = 64, 384
# How far scouts go, in the widths of the component that they leave.
_REACH = 4.0
# A scout is of no interest if its log density is this far below a typical draw's.
_DEPTH = 9.0
# Scouts that overshoot a curved ridge take this many turns of Newton's method to get back on it.
_TURNS, _TURN_WORK = 2, 3e6
_MOST_FILLED = 6


@dataclass(frozen=True)
class Survey:
    """Points with their log densities, and a guess at the target's shape round each. The first are draws."""

    points: Array
    heights: Array
    factors: Array
    draws: int

    def log_weights(self, mixture: Mixture) -> tuple[Array, float]:
        """Of the target over the mixture: at each point, and at a typical draw."""
        log_weights = np.nan_to_num(self.heights - mixture.log_density(self.points))
        return log_weights, float(np.sort(log_weights[: self.draws])[self.draws // 2])

    def holds(self, mixture: Mixture) -> Array:
        """The log of the steps that a chain would stay at each point, over those at a typical draw."""
        log_weights, typical = self.log_weights(mixture)
        return log_weights - typical

    def deepest(self, mixture: Mixture) -> float:
        return float(np.exp(min(self.holds(mixture).max(), 100)))


def _unit(rows: Array) -> Array:
    return np.asarray(rows / np.sqrt(np.vecdot(rows, rows))[:, None])


def _from_components(mixture: Mixture, rng: np.random.Generator) -> Array:
    """A point of typical height in each component, moved far along one coordinate with the rest in tow."""
    size, own = mixture.dimensions, rng.integers(len(mixture.weights), size=_SCOUTS)
    along = _unit(mixture.factors[own, rng.integers(size, size=_SCOUTS)])
    radii = np.sqrt(np.abs(size + rng.uniform(-2, 3, (_SCOUTS, 1))))
    shifts = (
        radii * _unit(rng.standard_normal((_SCOUTS, size)))
        + _REACH * rng.standard_normal((_SCOUTS, 1)) * along
    )
    return np.asarray(mixture.centres[own] + (mixture.factors[own] @ shifts[..., None])[..., 0])


def _past_extremes(draws: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The lowest and highest draws in some coordinate, moved out in that one alone; and their rows."""
    scouts, axes = np.arange(_SCOUTS // 2), rng.integers(draws.shape[1], size=_SCOUTS // 2)
    rows = np.where(scouts % 2, draws.argmax(axis=0)[axes], draws.argmin(axis=0)[axes])
    points = draws[rows]
    points[scouts, axes] += (points[scouts, axes] - draws.mean(axis=0)[axes]) * rng.uniform(0.1, 2, len(rows))
    return points, rows


def _regain_ridge(points: Array, heights: Array, factors: Array, lost: Array, run: Run, probe: Probe) -> None:
    lost = np.flatnonzero(lost & (heights > -np.inf))[
        : int(np.clip(_TURN_WORK / turn_work(probe), 4, _SCOUTS))
    ]
    if lost.size:
        position = run.state["position"][[0] * len(lost)]
        climbers = Climbers.at(points[lost], position, heights[lost], factors[lost])
        for _ in range(_TURNS):
            take_turn(climbers, np.arange(len(lost)), probe)
        points[lost], heights[lost] = climbers.free, climbers.height
        # A climber's basis is kept only as far as it is no wider than a few of its component's widths.
        tame = np.abs(inverse(factors[lost]) @ climbers.basis).max(axis=1, keepdims=True)
        factors[lost] = climbers.basis / np.maximum(tame / 2, 1)


def survey(
    mixture: Mixture, middle: Array, run: Run, probe: Probe, rng: np.random.Generator, *, climb: bool
) -> Survey:
    draws, heights = (
        probe.space.near(run.rows(run.free, _DRAWS), middle),
        run.rows(run.heights[..., None], _DRAWS)[:, 0],
    )
    outliers, rows = _past_extremes(draws, rng)
    scouts = np.concatenate([_from_components(mixture, rng), outliers])
    typical = np.sort(heights)[len(heights) // 2]
    lowest = (
        np.concatenate([np.full(_SCOUTS, typical), np.maximum(heights[rows] + _DEPTH / 3, typical)]) - _DEPTH
    )
    found = probe.height(scouts, run.state["position"][0])
    factors = mixture.factors[mixture.nearest(scouts)]
    if climb:
        _regain_ridge(scouts, found, factors, found < lowest, run, probe)
    probe.spent += CALL_WORK
    kept = found > lowest
    points = np.concatenate([draws, probe.space.near(scouts[kept], middle)])
    return Survey(points, np.concatenate([heights, found[kept]]), factors[kept], len(draws))


def filled(mixture: Mixture, found: Survey, room: int) -> Mixture:
    """With a component added at each of the deepest traps, weighted to make up what is lacking there."""
    for _ in range(min(room, _MOST_FILLED)):
        holds = found.holds(mixture)
        row = int(holds.argmax())
        if holds[row] < np.log(SHALLOW):
            break
        point = found.points[row : row + 1]
        nearest = mixture.nearest(point)[0]
        factor = found.factors[row - found.draws] if row >= found.draws else mixture.factors[nearest]
        new = Mixture(np.ones(1), point, factor[None], mixture.df)
        lacking = holds[row] + mixture.log_density(point) - new.log_density(point)
        mixture = mixture.plus(new, float(np.exp(np.clip(lacking[0], -6, -3))))
    return mixture
