"""An independence proposal from a fitted mixture, mixed with a random walk of the same shape.

Independent candidates cross the whole target, and between its modes, in one step. The walk keeps a chain
moving where the fit is poor (Tierney, 1994; Giordani and Kohn, 2010).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hastings_sampler import graph
from hastings_sampler.chains.transition import Arrays
from hastings_sampler.distributions.variates import chi_squared_ratio
from hastings_sampler.fitting import importance
from hastings_sampler.fitting.laplace import Laplace
from hastings_sampler.fitting.mixture import DEFENSIVE_SHARE, Mixture, most_degrees
from hastings_sampler.fitting.oracle import CALL_WORK, ELEMENT_WORK, Oracle
from hastings_sampler.fitting.runaway import THINNEST_RIDGE, check_ridge
from hastings_sampler.fitting.window import Window
from hastings_sampler.graph import Array, Node, Random, Values
from hastings_sampler.moves.base import LONGEST_STEP, Move, adapted, decide, rounded, setting
from hastings_sampler.structure.space import TURN

_WALK_ACCEPTANCE = 0.28
_LEAST_WALKING, _MOST_WALKING = 0.04, 0.9
# Acceptance rates: one that can't be much improved on, and the least at which the fit's gaps are few.
_GOOD_FIT, _WORKABLE_FIT = 0.7, 0.15
_COMPONENTS = setting("components", kind="integer")


def _walking(state: Values) -> Node:
    """The chance that a step from here is a walk. At a high weight, little else is accepted."""
    outweighed = state["log_density"] - state["log mixture"] > setting("high log weight")
    return graph.where(outweighed, _MOST_WALKING, setting("walking"))


def independent_acceptance(window: Window) -> float:
    return window.total("independent accepted") / max(window.total("independent proposed"), 1)


def mixture_of(settings: Arrays) -> Mixture:
    used = slice(int(settings["components"]))
    weights, centres, factors = (settings[name][used] for name in ("weights", "centres", "factors"))
    return Mixture(weights, centres, factors, float(settings["degrees"][0]))


@dataclass(frozen=True, eq=False)
class MixtureIndependence(Move):
    step_sizes = ("walk step",)

    @property
    def capacity(self) -> int:
        """The components that the kernel has room for."""
        return int(np.clip(8192 // self.space.dimensions**2, 4, 64))

    def _each(self, name: str, axes: int) -> Node:
        return setting(name, (self.capacity, *[self.space.dimensions] * axes))

    def _log_mixture(self, free: Node) -> Node:
        """`Mixture.log_density`."""
        df, constants = setting("degrees", (2,)), setting("tail constants", (2,))

        def add(component: Node, carried: Values) -> Values:
            whitened = self._each("inverses", 2)[component] @ (free - self._each("centres", 1)[component])
            kernels = -0.5 * (df + free.size) * graph.log(1 + graph.sum(whitened * whitened) * (1 / df))
            terms = self._each("log coefficients", 0)[component] + constants + kernels
            top = graph.maximum(carried["top"], graph.max(terms))
            earlier = carried["sum"] * graph.exp(carried["top"] - top)
            return {"top": top, "sum": earlier + graph.sum(graph.exp(terms - top))}

        total = graph.repeat(_COMPONENTS, {"top": -1e300, "sum": 0.0}, add)
        return total["top"] + graph.log(total["sum"])

    def _placed(self, noise: Node, walks: Node, free: Node, random: Random) -> Node:
        """The noise shaped by a random component, and added to that one's centre or, in a walk, to `free`."""
        pick = random.uniform()

        def place(component: Node, carried: Values) -> Values:
            origin = graph.where(walks, free, self._each("centres", 1)[component])
            point = origin + self._each("factors", 2)[component] @ noise
            return {
                "point": graph.where(
                    pick >= self._each("earlier weights", 0)[component], point, carried["point"]
                )
            }

        return graph.repeat(_COMPONENTS, {"point": free}, place)["point"]

    def _turns(self, free: Node) -> Node:
        """The mixture sees each angle within half a turn of its middle. These are the turns beyond that."""
        turns = graph.floor((free - setting("middle", free.shape)) / TURN + 0.5)
        return graph.where(self.space.periodic, turns, 0.0)

    def _wrapped(self, free: Node) -> Node:
        return free - TURN * self._turns(free) if self.space.periodic.any() else free

    def begin(self) -> Values:
        return {"walk step": setting("walk step")} | dict.fromkeys(
            ("independent proposed", "independent accepted"), graph.constant(0.0)
        )

    def cache(self, state: Values) -> Values:
        return {"log mixture": self._log_mixture(self._wrapped(state["free"]))}

    def step(self, state: Values, random: Random, number: Node, weight: float) -> Values:
        walks, defends = random.uniform() < _walking(state), random.uniform() < DEFENSIVE_SHARE
        df = setting("degrees", (2,))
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
        back, forth = (graph.where(walks, _walking(each), 1 - _walking(each)) for each in (candidate, state))
        log_hastings = graph.log(back / forth)
        log_hastings += graph.where(walks, 0.0, state["log mixture"] - candidate["log mixture"])
        after, taken = decide(state, candidate, log_hastings, random, weight=weight)
        return after | {
            "walk step": graph.where(
                walks,
                graph.minimum(adapted(state["walk step"], taken, _WALK_ACCEPTANCE), LONGEST_STEP),
                state["walk step"],
            ),
            "independent proposed": state["independent proposed"] + graph.where(walks, 0.0, 1.0),
            "independent accepted": state["independent accepted"] + graph.where(taken & ~walks, 1.0, 0.0),
        }

    def _settings(self, mixture: Mixture, walking: float) -> Arrays:
        rows = {
            "weights": mixture.weights,
            "earlier weights": np.cumsum(mixture.weights) - mixture.weights,
            "log coefficients": mixture.log_coefficients,
            "centres": mixture.centres,
            "factors": mixture.factors,
            "inverses": mixture.inverses,
        }
        spare = self.capacity - len(mixture.weights)
        padded = {name: np.concatenate([a, np.zeros((spare, *a.shape[1:]))]) for name, a in rows.items()}
        return padded | {
            "components": np.array(len(mixture.weights)),
            "degrees": mixture.tails[0],
            "tail constants": mixture.tails[1],
            "walking": np.array(walking),
            "weight covered": np.array(0.0),
            "high log weight": np.array(np.inf),
            "walk step": np.array(2.4 / np.sqrt(mixture.dimensions)),
        }

    def guess(self, laplace: Laplace, oracle: Oracle) -> Arrays:
        """Laplace's approximation at each approximation, with its weight hedged."""
        laplace = laplace.take(np.arange(min(len(laplace.mass), 1 if self.space.held else self.capacity)))
        middle, weights = (
            self.space.middle(laplace.centres),
            np.exp(np.nan_to_num(laplace.mass - laplace.mass.max())),
        )
        weights = 0.8 * weights / weights.sum() + 0.2 / len(weights)
        df = most_degrees(self.space.dimensions)
        mixture = Mixture(weights, self.space.near(laplace.centres, middle), laplace.basis, df)
        # Independent candidates would empty the mode that is fitted worst, before it could be refitted.
        walking = 1.0 if len(weights) > 1 else _LEAST_WALKING if laplace.peaked[0] else 0.5
        settings = self._settings(mixture, walking) | {"middle": middle}
        if walking == _LEAST_WALKING:
            # Masses leave out a factor of (2 pi)^(d / 2), and the mixture's density one of pi^(d / 2).
            settings["high log weight"] = np.array(
                laplace.mass[0] + mixture.dimensions / 2 * np.log(2) + np.log(importance.HIGH / 2)
            )
        return settings

    def resume(self, state: Arrays, settings: Arrays, oracle: Oracle) -> Arrays:
        zeros, free = np.zeros(len(state["free"])), self.space.near(state["free"], settings["middle"])
        kept = {
            "walk step": zeros + settings["walk step"],
            "independent proposed": zeros,
            "independent accepted": zeros,
        }
        return kept | {"log mixture": mixture_of(settings).log_density(free)}

    def learn(self, settings: Arrays, window: Window, oracle: Oracle, rng: np.random.Generator) -> Arrays:
        earlier, rate = mixture_of(settings), independent_acceptance(window)
        mixture = self._refitted(earlier, settings["middle"], window, oracle, rng)
        if not window.total("independent proposed"):
            # Lanes that only walked say nothing of the weights.
            mixture, rate = replace(mixture, weights=earlier.weights), _WORKABLE_FIT
        walking = np.clip(
            0.035 / max(rate, 1e-9), _LEAST_WALKING, _MOST_WALKING if window.windows > 1 else 0.5
        )
        if self.space.held or rate < _WORKABLE_FIT:
            return self._settings(mixture, walking)
        found = importance.survey(
            mixture, settings["middle"], window, oracle, rng, optimise=len(mixture.weights) > 1
        )
        covered = (
            importance.covering(mixture, found, self.capacity - len(mixture.weights))
            if window.windows
            else mixture
        )
        return self._settings(covered, walking) | {
            "weight covered": np.array(found.largest_weight(mixture)),
            "high log weight": np.array(found.log_weights(covered)[1] + np.log(importance.HIGH / 2)),
        }

    def _refitted(
        self, mixture: Mixture, middle: Array, window: Window, oracle: Oracle, rng: np.random.Generator
    ) -> Mixture:
        """With its heaviest components divided, if the fit is poor and the draws can tell halves apart."""
        size, effective = mixture.dimensions, max(window.ess, len(window.free))
        points = self.space.near(window.rows(window.free, max(4 * effective, 512, 8 * size)), middle)
        divisible = min(
            (effective * mixture.weights > 20 + 6 * size).sum(), self.capacity - len(mixture.weights), 4
        )
        if (
            divisible
            and window.windows
            and not window.drifting
            and independent_acceptance(window) < _GOOD_FIT
        ):
            mixture = mixture.divided(points, effective, divisible, rng)
        components = len(mixture.weights)
        passes = 2 if components == 1 else 4
        oracle.spent += passes * (CALL_WORK + components * points.size * (6 * ELEMENT_WORK + 2 * size))
        return mixture.refitted(points, effective, passes)

    def is_content(self, settings: Arrays, window: Window) -> bool:
        return window.total("independent proposed") > 0

    def largest_weight(
        self, settings: Arrays, window: Window, oracle: Oracle, rng: np.random.Generator
    ) -> float:
        """Having just covered a high one, it takes a clean survey to show that no more lie beyond."""
        mixture = mixture_of(settings)
        found = importance.survey(mixture, settings["middle"], window, oracle, rng, optimise=False)
        return max(found.largest_weight(mixture), float(settings["weight covered"]))

    def is_ideal(self, settings: Arrays, window: Window) -> bool:
        """The more dimensions, the more draws a better fit would take."""
        return independent_acceptance(window) >= _GOOD_FIT - min(self.space.dimensions / 200, 0.2)

    def check(self, settings: Arrays, window: Window, oracle: Oracle) -> None:
        """Along an endless ridge, draws spread until rounding hides the ridge's own width."""
        inverse = settings["inverses"][settings["weights"].argmax()]
        if (
            independent_acceptance(window) > 0.01
            and not (np.abs(inverse) @ window.widths).max() < THINNEST_RIDGE
        ):
            check_ridge(window.widths.max(), oracle)

    def work(self, settings: Arrays, oracle: Oracle) -> float:
        size = self.space.dimensions
        return oracle.work + 400 + 60 * size + int(settings["components"]) * (200 + 3.0 * size**2)

    def describe(self, settings: Arrays) -> dict[str, Any]:
        return {
            "move": "an independence proposal from a fitted t mixture, mixed with a random walk",
            "components": int(settings["components"]),
            "degrees_of_freedom": rounded(settings["degrees"][0]),
            "share_of_walks": rounded(settings["walking"]),
        }
