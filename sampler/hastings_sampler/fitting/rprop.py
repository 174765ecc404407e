"""Brings lanes from far out to the bulk of a target that has too many dimensions for Newton's method.

Each coordinate follows the sign of its gradient, with a step that grows while the sign holds and shrinks when
it turns (Riedmiller and Braun, 1993). That suits any scale, and takes memory in proportion to the dimensions.
"""

from dataclasses import dataclass

import numpy as np

from hastings_sampler.chains.transition import Arrays
from hastings_sampler.fitting.oracle import Oracle
from hastings_sampler.graph import Array

_GROW, _SHRINK, _FIRST_STEP = 1.3, 0.5, 0.1
_ITERATIONS_A_STRETCH, _MOST_STRETCHES = 12, 60
# The mean slope of the log density at which a lane may be far out.
_STEEP = 300.0


@dataclass
class Rprop:
    free: Array
    position: Array
    steps: Array
    signs: Array
    # Each lane's highest point so far, and its log density a stretch of iterations ago.
    best: Array
    log_density: Array
    earlier_log_density: Array
    iterations: int = 0
    arrived: bool = False

    @classmethod
    def start(cls, lanes: Arrays, oracle: Oracle) -> "Rprop":
        """Lanes on gentle slopes are left alone: climbing could only take them down a funnel."""
        free, position, log_density = lanes["free"], lanes["position"], lanes["log_density"]
        gentle = np.abs(oracle.gradient(free, position)).mean(axis=1) < _STEEP
        steps, signs = np.full_like(free, _FIRST_STEP), np.zeros_like(free)
        return cls(
            free, position, steps, signs, free, log_density, log_density, arrived=bool(gentle.mean() >= 0.5)
        )

    def iterate(self, oracle: Oracle) -> None:
        signs = np.sign(np.nan_to_num(oracle.gradient(self.free, self.position)))
        agreement = signs * self.signs
        self.steps = self.steps * np.where(agreement > 0, _GROW, np.where(agreement < 0, _SHRINK, 1))
        self.signs = np.where(agreement < 0, 0, signs)
        free = self.free + self.steps * self.signs
        log_density = oracle.log_density(free, self.position)
        inside = (log_density > -np.inf)[:, None]
        self.free, self.steps = (
            np.where(inside, free, self.free),
            np.where(inside, 1, _SHRINK**2) * self.steps,
        )
        self.best = np.where((log_density > self.log_density)[:, None], free, self.best)
        self.log_density, self.iterations = np.maximum(log_density, self.log_density), self.iterations + 1
        if self.iterations % _ITERATIONS_A_STRETCH == 0:
            steady = (self.log_density - self.earlier_log_density).max() < free.shape[1]
            self.arrived = bool(steady or self.iterations >= _ITERATIONS_A_STRETCH * _MOST_STRETCHES)
            self.earlier_log_density = self.log_density
