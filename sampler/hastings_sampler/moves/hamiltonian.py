"""Hamiltonian Monte Carlo (Neal, 2011), with one trajectory length for all chains, so that no lane waits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hastings_sampler import graph
from hastings_sampler.chains.transition import acceptance_chance
from hastings_sampler.graph import Node, Random, Values
from hastings_sampler.moves.base import decide
from hastings_sampler.moves.dynamics import Trajectories
from hastings_sampler.moves.records import loop

# Each trajectory takes a share of the most steps, from this least one up, by a sequence that covers them
# evenly (Hoffman, Radul and Sountsov, 2021).
LEAST_SHARE, _GOLDEN = 0.3, 0.6180339887498949


class _Leap(NamedTuple):
    free: Node
    log_density: Node
    gradient: Node
    # Times the metric's scales, which leaves only its directions to apply.
    momentum: Node
    diverged: Node


@dataclass(frozen=True, eq=False)
class Hamiltonian(Trajectories):
    # Its trajectories shorten too.
    shortening = 0.3
    statistics = ("diverging", "energy", "n_steps", "step_size", "acceptance_rate")

    def cache(self, state: Values) -> Values:
        return {"gradient": self.slope(state["free"], state["position"])[1]}

    def _steps(self, number: Node) -> Node:
        turns = _GOLDEN * graph.convert(number, "real")
        share = LEAST_SHARE + (1 - LEAST_SHARE) * (turns - graph.floor(turns))
        return graph.maximum(graph.floor(share * self.settings.most_steps + 0.5), 1.0)

    def _diverges(self, gain: Node, log_density: Node) -> Node:
        """Leaving the support is a plain rejection."""
        return (gain > self.settings.divergent) & (log_density > -np.inf)

    def step(self, state: Values, random: Random, number: Node, weight: float) -> Values:
        widths, noise = self.settings.widths, random.normal(state["free"].shape)
        step_size, steps = self.step_size(state, random), self._steps(number)
        kick, drift = (length * self.settings.scales for length in self.lengths(step_size))
        energy = 0.5 * graph.sum(noise * noise) - state["log_density"]

        def leapfrog(_: Node, now: _Leap) -> _Leap:
            momentum = now.momentum + kick * now.gradient
            free = now.free + drift * self.stretched(momentum, widths * widths)
            log_density, gradient = self.slope(free, state["position"])
            diverged = now.diverged | self._diverges(-log_density - energy, log_density)
            return _Leap(free, log_density, gradient, momentum + kick * gradient, diverged)

        momentum, never = self.stretched(noise, 1 / widths), graph.constant(False)
        start = _Leap(state["free"], state["log_density"], state["gradient"], momentum, never)
        end = loop(steps, start, lambda *_: ~never, leapfrog, typical=8)
        kinetic = 0.5 * graph.sum(end.momentum * self.stretched(end.momentum, widths * widths))
        candidate = self.space.known_point(end.free, state["position"], end.log_density)
        candidate |= {"free": end.free, "gradient": end.gradient}
        # A trajectory that diverged may have ended anywhere, so a pole there says nothing about the model.
        stray = end.diverged & graph.equal(end.log_density, np.inf)
        log_hastings = graph.where(stray, -np.inf, energy + state["log_density"] - kinetic)
        after, taken = decide(state, candidate, log_hastings, random, weight=weight)
        log_ratio = end.log_density + energy - kinetic
        diverged = end.diverged | self._diverges(-log_ratio, end.log_density)
        walled, chance = graph.equal(end.log_density, -np.inf), acceptance_chance(log_ratio)
        return after | {
            **self.reviewed(state, chance=chance, steps=steps, diverged=diverged, walled=walled),
            "energy": graph.where(taken, kinetic - end.log_density, energy),
            "step_size": step_size,
            # A trajectory that blew up is tallied as a divergence, whatever its last density.
            "nan_densities": graph.where(diverged, state["nan_densities"], after["nan_densities"]),
        }


@dataclass(frozen=True, eq=False)
class Langevin(Hamiltonian):
    """Trajectories of one step (Roberts and Tweedie, 1996)."""
