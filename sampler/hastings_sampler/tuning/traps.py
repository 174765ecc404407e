"""Finds the places where a target far outweighs its fitted mixture, and adds components there.

A jump leaves a point about as rarely as the target outweighs the mixture there (Liu, 1996), and so arrives as
rarely. A short run then shows nothing of such a trap, while the mass in it is missing from the draws. Scouts
look for traps beyond the pilots' range, and each deep one gets a component (Bornkamp, 2011).
"""

from dataclasses import dataclass

import numpy as np

from hastings_sampler.graph import Array
from hastings_sampler.tuning.climb import Climbers, take_turn, turn_work
from hastings_sampler.tuning.mixture import Mixture
from hastings_sampler.tuning.probe import CALL_WORK, Probe
from hastings_sampler.tuning.run import Run

# In steps spent there: a trap that is worth filling, and one that may hide some of the target.
SHALLOW, DEEP = 10, 100
_SCOUTS, _DRAWS = 64, 384
# How far scouts go, in the widths of the component that they leave.
_REACH = 4.0
# A scout is of no interest if its log density is this far below that of nearly all the pilots' draws.
_DEPTH = 5.0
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


def _from_components(mixture: Mixture, rng: np.random.Generator) -> Array:
    """Draws from each component, moved far along one coordinate with the rest in tow."""
    size, own = mixture.dimensions, rng.integers(len(mixture.weights), size=_SCOUTS)
    rows = mixture.factors[own, rng.integers(size, size=_SCOUTS)]
    shifts = rows * (_REACH * rng.standard_normal((_SCOUTS, 1)) / np.linalg.norm(rows, axis=1, keepdims=True))
    shifts += rng.uniform(0.3, 1.6, (_SCOUTS, 1)) * rng.standard_normal((_SCOUTS, size))
    return np.asarray(mixture.centres[own] + (mixture.factors[own] @ shifts[..., None])[..., 0])


def _past_extremes(draws: Array, rng: np.random.Generator) -> Array:
    """The draws that are lowest and highest in some coordinate, moved further out in that one alone."""
    rows, axes = np.arange(_SCOUTS // 2), rng.integers(draws.shape[1], size=_SCOUTS // 2)
    scouts = draws[np.where(rows % 2, draws.argmax(axis=0)[axes], draws.argmin(axis=0)[axes])]
    scouts[rows, axes] += (scouts[rows, axes] - draws.mean(axis=0)[axes]) * rng.uniform(0.1, 2, len(rows))
    return scouts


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
        tame = np.abs(np.linalg.solve(factors[lost], climbers.basis)).max(axis=1, keepdims=True)
        factors[lost] = climbers.basis / np.maximum(tame / 2, 1)


def survey(
    mixture: Mixture, middle: Array, run: Run, probe: Probe, rng: np.random.Generator, *, climb: bool
) -> Survey:
    draws, heights = (
        probe.space.near(run.rows(run.free, _DRAWS), middle),
        run.rows(run.heights[..., None], _DRAWS)[:, 0],
    )
    lowest = np.sort(heights)[len(heights) // 100] - _DEPTH
    scouts = np.concatenate([_from_components(mixture, rng), _past_extremes(draws, rng)])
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
