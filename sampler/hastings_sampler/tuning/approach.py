"""Brings lanes from far out to the bulk of a target that has too many dimensions for Newton's method.

Each coordinate follows the sign of its gradient, with a step that grows while the sign holds and shrinks when
it turns (Riedmiller and Braun, 1993). That suits any scale, and takes memory in proportion to the dimensions.
"""

from dataclasses import dataclass

import numpy as np

from hastings_sampler.graph import Array
from hastings_sampler.proposals.base import Arrays
from hastings_sampler.tuning.probe import Probe

_GROW, _SHRINK, _FIRST_STEP = 1.3, 0.5, 0.1
_TURNS_A_STRETCH, _MOST_STRETCHES = 12, 60
# The mean slope of the log density at which a lane may be far out.
_STEEP = 300.0


@dataclass
class Approach:
    free: Array
    position: Array
    steps: Array
    signs: Array
    # Each lane's highest point so far, and its height a stretch of turns ago.
    best: Array
    height: Array
    earlier_height: Array
    turns: int = 0
    arrived: bool = False

    @classmethod
    def start(cls, lanes: Arrays, probe: Probe) -> "Approach":
        """Lanes on gentle slopes are left alone: climbing could only take them down a funnel."""
        free, position, height = lanes["free"], lanes["position"], lanes["log_density"]
        gentle = np.abs(probe.gradient(free, position)).mean(axis=1) < _STEEP
        steps, signs = np.full_like(free, _FIRST_STEP), np.zeros_like(free)
        return cls(free, position, steps, signs, free, height, height, arrived=bool(gentle.mean() >= 0.5))

    def take_turn(self, probe: Probe) -> None:
        signs = np.sign(np.nan_to_num(probe.gradient(self.free, self.position)))
        agreement = signs * self.signs
        self.steps = self.steps * np.where(agreement > 0, _GROW, np.where(agreement < 0, _SHRINK, 1))
        self.signs = np.where(agreement < 0, 0, signs)
        free = self.free + self.steps * self.signs
        height = probe.height(free, self.position)
        inside = (height > -np.inf)[:, None]
        self.free, self.steps = (
            np.where(inside, free, self.free),
            np.where(inside, 1, _SHRINK**2) * self.steps,
        )
        self.best = np.where((height > self.height)[:, None], free, self.best)
        self.height, self.turns = np.maximum(height, self.height), self.turns + 1
        if self.turns % _TURNS_A_STRETCH == 0:
            steady = (self.height - self.earlier_height).max() < free.shape[1]
            self.arrived = bool(steady or self.turns >= _TURNS_A_STRETCH * _MOST_STRETCHES)
            self.earlier_height = self.height
