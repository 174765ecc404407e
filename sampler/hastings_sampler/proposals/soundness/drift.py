"""Finds the drift of steps too short for the test of balance, as a small step on a log scale has.

Under a right pair, a step from an exact draw of the reference changes any f by nothing on average, and that
holds too when the change is clipped or some states are left out. Each step is paired with its mirror image,
which cancels the noise and leaves the drift. The verdict is by the empirical Bernstein bound of Maurer and
Pontil (2009), which allows for what is too rare to have been seen, such as a reflection at a bound.
"""

import math
from dataclasses import dataclass

import numpy as np

from hastings_sampler.graph import Array
from hastings_sampler.proposals.soundness.reference import Coordinates, Reference, extent, watched, within
from hastings_sampler.proposals.soundness.simulation import Simulation
from hastings_sampler.targets import log_density_at

# A right pair passes the bound with probability under 1e-9 for each statistic.
_LOG_ODDS = math.log(4e9)
# Batches are added, up to this many, while the drift is this many standard errors.
_MOST_BATCHES, _SUSPECT = 256, 4.0
# The reference is this wide in logs, or in steps. Steps are short if under this share of its width.
_LOG_WIDTH, _STEPS_WIDE, _SHORT = 1.5, 30, 0.1
# The counted work that may go on asking where the target has mass.
_SUPPORT_WORK = 2e9


def _wide_reference(simulation: Simulation, anchor: Array, cloud: Array) -> Reference | None:
    coordinates = Coordinates(simulation)
    [center] = coordinates.of(anchor[None])
    steps = np.median(np.nan_to_num(abs(coordinates.of(cloud) - center)), axis=0)
    scale = np.where(coordinates.logarithmic, _LOG_WIDTH, np.fmax(abs(center) / 3, _STEPS_WIDE * steps))
    usable = np.isfinite([center, scale]).all() and (scale > 0).all()
    return Reference.around(coordinates, center, scale) if usable else None


@dataclass(frozen=True)
class _Steps:
    simulation: Simulation
    reference: Reference
    # A chain is never where no draw lands, so the pair needn't be right there.
    low: Array
    high: Array

    def _allowed(self, positions: Array, in_support: bool) -> Array:
        simulation, landed = self.simulation, within(positions, self.low, self.high)
        return landed & (
            log_density_at(simulation.target, positions) > -np.inf
            if in_support
            else simulation.inside(positions)
        )

    def take(self, count: int, *, in_support: bool) -> tuple[Array, Array]:
        """As (side, step, statistic): what a step and its mirror image would change, and their chances."""
        reference, starts = self.reference, self.reference.draw(count)
        x = reference.coordinates.positions(starts)[0]
        changes, chances, here, log_density = (
            [],
            [],
            self._allowed(x, in_support),
            reference.log_density(starts),
        )
        for y, log_hastings in self.simulation.propose_mirrored(x):
            ends = reference.coordinates.of(y)
            chance = np.exp(np.minimum(reference.log_density(ends) - log_density + log_hastings, 0))
            change = reference.scores(ends) - reference.scores(starts)
            changes.append(np.nan_to_num(np.column_stack([watched(change), change.sum(axis=1)])))
            chances.append(np.where(here & self._allowed(y, in_support), np.nan_to_num(chance), 0)[:, None])
        return np.array(changes), np.array(chances)


def drifts(simulation: Simulation, anchor: Array, cloud: Array) -> bool:
    if (reference := _wide_reference(simulation, anchor, cloud)) is None:
        return False
    landed = simulation.points(reference.coordinates.positions(reference.draw(simulation.size))[0])
    steps, count = _Steps(simulation, reference, *extent(landed[simulation.inside(landed)])), simulation.size
    changes, chances = steps.take(count, in_support=False)
    limits = np.median(abs(changes), axis=(0, 1))
    # The first batch only sets the limits, and says whether to look further.
    while limits.min() < _SHORT:
        terms = (chances * np.clip(changes, -limits, limits) / np.where(limits > 0, limits, 1)).mean(axis=0)
        drift, error = abs(terms.mean(axis=0)), terms.std(axis=0, ddof=1) / math.sqrt(count)
        bound = error * math.sqrt(2 * _LOG_ODDS) + 14 * _LOG_ODDS / (3 * (count - 1))
        if count > simulation.size and (drift > bound).any():
            return True
        count *= 4
        affordable = (
            count <= _MOST_BATCHES * simulation.size and 3 * count * simulation.target.work <= _SUPPORT_WORK
        )
        if not (affordable and (drift > _SUSPECT * error).any()):
            break
        changes, chances = steps.take(count, in_support=True)
    return False
