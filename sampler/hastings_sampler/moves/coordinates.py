"""A walk in one free coordinate at a time, at the cost of one evaluation of the density for each."""

from dataclasses import dataclass

import numpy as np

from hastings_sampler import graph
from hastings_sampler.chains.transition import TALLIES
from hastings_sampler.graph import Node, Random, Values
from hastings_sampler.moves.base import Move, adapted, decide, setting
from hastings_sampler.structure.space import TURN

_ONE_DIMENSIONAL_ACCEPTANCE = 0.44
POINT = ("position", "log_density", "declared_density", *TALLIES)


@dataclass(frozen=True, eq=False)
class Componentwise(Move):
    """A random walk in each free coordinate in turn, each with its own step (Roberts and Rosenthal, 2009).

    Steps are a normal over a uniform. That tail is heavy enough to cross a valley, or a Cauchy's own tail.
    """

    # The sd of the log of a further factor, for a target whose width varies from place to place.
    spread: float = 0.0

    def begin(self) -> Values:
        return {"strides": setting("strides", (self.space.dimensions,))}

    def step(self, state: Values, random: Random, number: Node, weight: float) -> Values:
        # A flat circle accepts every step, and one that grew without limit would lose the angle's digits.
        longest = graph.data(np.where(self.space.periodic, TURN, np.inf))

        def update(site: Node, now: Values) -> Values:
            own, stride = random.fork(site), now["strides"][site]
            factor = graph.exp(self.spread * own.normal()) if self.spread else 1.0
            free = graph.scatter(
                now["free"], [site], stride * factor * own.normal() / own.uniform(), add=True
            )
            candidate = self.space.point(free, now["position"]) | {"free": free}
            after, taken = decide(now, candidate, 0.0, own, weight=weight / free.size)
            stride = adapted(stride, taken, _ONE_DIMENSIONAL_ACCEPTANCE, longest[site])
            return after | {"strides": graph.scatter(now["strides"], [site], stride)}

        carried = {name: state[name] for name in (*POINT, "free", "strides")}
        return state | graph.repeat(self.space.dimensions, carried, update)
