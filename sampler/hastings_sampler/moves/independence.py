"""An independence proposal from a fitted mixture, mixed with a random walk of the same shape.

Independent candidates cross the whole target, and between its modes, in one step. The walk keeps a chain
moving where the fit is poor (Tierney, 1994; Giordani and Kohn, 2010).
"""

from dataclasses import dataclass
from typing import Generic, NamedTuple

import numpy as np

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.distributions.variates import chi_squared_ratio
from hastings_sampler.fitting.mixture import DEFENSIVE_SHARE
from hastings_sampler.graph import Node, Random, Shape, Values
from hastings_sampler.moves.base import Move, T, adapted, counted, decide, placeholders
from hastings_sampler.structure.space import TURN

_WALK_ACCEPTANCE, MOST_WALKING = 0.28, 0.9


class MixtureSettings(NamedTuple, Generic[T]):
    # How many of the rows that follow are used. `fitting.mixture` defines them.
    components: T
    earlier_weights: T
    log_coefficients: T
    centres: T
    factors: T
    inverses: T
    # For the usual tails and the defensive ones.
    degrees: T
    tail_constants: T
    # Angles are taken within half a turn of this point.
    middle: T
    # The share of steps that are walks, where the log of the importance weight isn't high.
    walking: T
    high_log_weight: T
    first_walk_step: T


@dataclass(frozen=True, eq=False)
class MixtureIndependence(Move):
    @property
    def capacity(self) -> int:
        """The components that the kernel has room for."""
        return int(np.clip(8192 // self.space.dimensions**2, 4, 64))

    @cached_property
    def settings(self) -> MixtureSettings[Node]:
        rows, size = self.capacity, self.space.dimensions
        shapes: dict[str, Shape] = {
            "earlier_weights": (rows,),
            "log_coefficients": (rows,),
            "middle": (size,),
        }
        shapes |= {"centres": (rows, size), "factors": (rows, size, size), "inverses": (rows, size, size)}
        shapes |= {"degrees": (2,), "tail_constants": (2,)}
        return placeholders(MixtureSettings, MixtureSettings._fields, ["components"], **shapes)

    def _walking(self, state: Values) -> Node:
        """The chance that a step from here is a walk. At a high weight, little else is accepted."""
        outweighed = state["log_density"] - state["log mixture"] > self.settings.high_log_weight
        return graph.where(outweighed, MOST_WALKING, self.settings.walking)

    def _log_mixture(self, free: Node) -> Node:
        """`Mixture.log_density`."""
        df, constants = self.settings.degrees, self.settings.tail_constants

        def add(component: Node, carried: Values) -> Values:
            whitened = self.settings.inverses[component] @ (free - self.settings.centres[component])
            kernels = -0.5 * (df + free.size) * graph.log(1 + graph.sum(whitened * whitened) * (1 / df))
            terms = self.settings.log_coefficients[component] + constants + kernels
            top = graph.maximum(carried["top"], graph.max(terms))
            earlier = carried["sum"] * graph.exp(carried["top"] - top)
            return {"top": top, "sum": earlier + graph.sum(graph.exp(terms - top))}

        total = graph.repeat(self.settings.components, {"top": -1e300, "sum": 0.0}, add)
        return total["top"] + graph.log(total["sum"])

    def _placed(self, noise: Node, walks: Node, free: Node, random: Random) -> Node:
        """The noise shaped by a random component, and added to that one's centre or, in a walk, to `free`."""
        pick = random.uniform()

        def place(component: Node, carried: Values) -> Values:
            origin = graph.where(walks, free, self.settings.centres[component])
            point = origin + self.settings.factors[component] @ noise
            return {
                "point": graph.where(
                    pick >= self.settings.earlier_weights[component], point, carried["point"]
                )
            }

        return graph.repeat(self.settings.components, {"point": free}, place)["point"]

    def _turns(self, free: Node) -> Node:
        """The mixture sees each angle within half a turn of its middle. These are the turns beyond that."""
        turns = graph.floor((free - self.settings.middle) / TURN + 0.5)
        return graph.where(self.space.periodic, turns, 0.0)

    def _wrapped(self, free: Node) -> Node:
        return free - TURN * self._turns(free) if self.space.periodic.any() else free

    def begin(self) -> Values:
        return {"walk step": self.settings.first_walk_step} | dict.fromkeys(
            ("independent proposed", "independent accepted"), graph.constant(0.0)
        )

    def cache(self, state: Values) -> Values:
        return {"log mixture": self._log_mixture(self._wrapped(state["free"]))}

    def step(self, state: Values, random: Random, number: Node, weight: float) -> Values:
        walks, defends = random.uniform() < self._walking(state), random.uniform() < DEFENSIVE_SHARE
        df = self.settings.degrees
        length = graph.sqrt(chi_squared_ratio(random, graph.where(defends, df[1], df[0])))
        noise = random.normal(state["free"].shape) * (length * graph.where(walks, state["walk step"], 1.0))
        drawn = self._placed(noise, walks, state["free"], random)
        free = self._wrapped(drawn)
        candidate = self.space.point(free, state["position"]) | {
            "free": free,
            "log mixture": self._log_mixture(free),
        }
        # Far out in the tails, NaN and +inf come of overflow and say nothing about the model.
        void = (length > 3) & ~(candidate["log_density"] < np.inf)
        if self.space.periodic.any():
            void |= ~walks & graph.any_true(self._turns(drawn))
        candidate["log_density"] = graph.where(void, -np.inf, candidate["log_density"])
        back, forth = (
            graph.where(walks, self._walking(each), 1 - self._walking(each)) for each in (candidate, state)
        )
        log_hastings = graph.log(back / forth)
        log_hastings += graph.where(walks, 0.0, state["log mixture"] - candidate["log mixture"])
        after, taken = decide(state, candidate, log_hastings, random, weight=weight)
        return after | {
            "walk step": graph.where(
                walks, adapted(state["walk step"], taken, _WALK_ACCEPTANCE), state["walk step"]
            ),
            "independent proposed": counted(state["independent proposed"], ~walks),
            "independent accepted": counted(state["independent accepted"], taken & ~walks),
        }
