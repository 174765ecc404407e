"""Random walks in all the free coordinates at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hastings_sampler import graph
from hastings_sampler.distributions.factor import Factor
from hastings_sampler.graph import Node, Random, Values
from hastings_sampler.moves.base import Move, adapted, decide, setting

# Past this many dimensions, a walk learns a scale for each coordinate and no correlations.
MOST_CORRELATED = 160
_SECOND_TRY = 0.3
_LONG_JUMPS, _NOISE = 0.1, 1e-3


def shape_setting(dimensions: int) -> Factor:
    return Factor(setting("shape", (dimensions,) * (2 if dimensions <= MOST_CORRELATED else 1)))


def history_shape(dimensions: int) -> tuple[int, int]:
    return int(np.clip(40 * dimensions, 512, 2**22 // dimensions)), dimensions


@dataclass(frozen=True, eq=False)
class Metropolis(Move):
    """The setting "shape" is a root of its covariance."""

    # Symmetric noise of unit scale, of a given length.
    noise: Callable[[Random, int], Node] = lambda random, length: random.normal((length,))

    def _adapted(self, state: Values, taken: Node) -> Values:
        wanted = 0.234 + 0.206 / self.space.dimensions
        return {"stride": adapted(state["stride"], taken, wanted)}

    def _candidate(self, state: Values, change: Node) -> Values:
        free = state["free"] + change
        return self.space.point(free, state["position"]) | {"free": free}

    def _shaped(self, noise: Node) -> Node:
        return shape_setting(noise.size).color(noise)

    def _change(self, stride: Node, random: Random) -> Node:
        return self._shaped(stride * self.noise(random, self.space.dimensions))

    def begin(self) -> Values:
        return {"stride": setting("stride")}

    def step(self, state: Values, random: Random, number: Node, weight: float) -> Values:
        candidate = self._candidate(state, self._change(state["stride"], random))
        after, taken = decide(state, candidate, 0.0, random, weight=weight)
        return after | self._adapted(state, taken)


@dataclass(frozen=True, eq=False)
class DelayedRejection(Metropolis):
    """After a rejection, a shorter second try (Tierney and Mira, 1999; Haario and others, 2006)."""

    def step(self, state: Values, random: Random, number: Node, weight: float) -> Values:
        """From x, with y rejected, z is taken with probability

        f(z) q(y | z) (1 - a(z, y)) / (f(x) q(y | x) (1 - a(x, y))), where a is the first try's probability.
        """
        far, near = random.normal(state["free"].shape), _SECOND_TRY * random.normal(state["free"].shape)
        first, second = (self._candidate(state, self._shaped(state["stride"] * z)) for z in (far, near))
        after, taken = decide(state, first, 0.0, random, weight=weight)

        def rejects_first(origin: Values) -> Node:
            drop = first["log_density"] - origin["log_density"]
            return graph.where(graph.is_nan(drop), 1.0, -graph.expm1(graph.minimum(drop, 0.0)))

        log_hastings = graph.sum(near * (far - 0.5 * near))
        log_hastings += graph.log(rejects_first(second) / rejects_first(state))
        second["log_density"] = graph.where(taken, -np.inf, second["log_density"])
        after, _ = decide(after, second, log_hastings, random, weight=weight)
        return after | self._adapted(state, taken)


@dataclass(frozen=True, eq=False)
class DifferentialEvolution(Metropolis):
    """Steps along the difference of two points of a history (ter Braak and Vrugt, 2008)."""

    def _change(self, stride: Node, random: Random) -> Node:
        history = setting("history", history_shape(self.space.dimensions))
        first, second = (history[graph.floor(random.uniform() * history.shape[0])] for _ in range(2))
        # A whole difference jumps from one mode to another.
        share = graph.where(random.uniform() < _LONG_JUMPS, 1.0, stride * np.sqrt(0.5))
        # Plain walks reach the directions that the history lacks, and slight noise fills its gaps.
        walks = random.uniform() < setting("plain walks")
        noise = super()._change(stride * graph.where(walks, 1.0, _NOISE), random)
        return graph.where(walks, 0.0, share) * (first - second) + noise
