"""Independent jumps from a fitted mixture, blended with a random walk of the same shape.

Jumps cross the whole target, and between its modes, in one step. The walk keeps a chain moving where the fit
is poor (Tierney, 1994; Giordani and Kohn, 2010).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hastings_sampler import graph
from hastings_sampler.distributions.variates import chi_squared_ratio
from hastings_sampler.graph import Array, Node, Random, Values
from hastings_sampler.moves.base import Move, adapted, rounded, setting
from hastings_sampler.moves.space import TURN
from hastings_sampler.proposals.base import Arrays, accept
from hastings_sampler.tuning.mixture import DEFENSIVE_SHARE, Mixture, most_degrees
from hastings_sampler.tuning.modes import Sites
from hastings_sampler.tuning.probe import CALL_WORK, ELEMENT_WORK, Probe
from hastings_sampler.tuning.run import Run
from hastings_sampler.tuning.runaway import FLAT_RIDGE, THINNEST_RIDGE, improper

_WALK_ACCEPTANCE = 0.28
_LEAST_WALKING, _MOST_WALKING = 0.06, 0.9
# Jumps taken this often can't be much improved on.
_GOOD_FIT = 0.7
# The points sent past the pilots' range, and how far below their lowest heights one is still of interest.
_SCOUTS, _SCOUTED_DEPTH = 96, 3.0
_COMPONENTS = setting("components", kind="integer")


def jump_rate(run: Run) -> float:
    return run.total("jumps taken") / max(run.total("jumps"), 1)


def mixture_of(settings: Arrays) -> Mixture:
    used = slice(int(settings["components"]))
    arrays = (settings[name][used] for name in ("weights", "centres", "factors"))
    return Mixture(*arrays, df=float(settings["degrees"][0]))


@dataclass(frozen=True, eq=False)
class Blend(Move):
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
            terms = self._each("log heights", 0)[component] + constants + kernels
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
            ("jumps", "jumps taken"), graph.constant(0.0)
        )

    def cache(self, state: Values) -> Values:
        return {"log mixture": self._log_mixture(self._wrapped(state["free"]))}

    def step(self, state: Values, random: Random, number: Node, weight: float) -> Values:
        walks, defends = random.uniform() < setting("walking"), random.uniform() < DEFENSIVE_SHARE
        df = setting("degrees", (2,))
        length = graph.sqrt(chi_squared_ratio(random, graph.where(defends, df[1], df[0])))
        noise = random.normal(state["free"].shape) * (length * graph.where(walks, state["walk step"], 1.0))
        drawn = self._placed(noise, walks, state["free"], random)
        free = self._wrapped(drawn)
        candidate = self.space.point(free, state["position"]) | {
            "free": free,
            "log mixture": self._log_mixture(free),
        }
        # Far out in the tails, NaN comes of overflow and says nothing about the model.
        void = (length > 3) & graph.is_nan(candidate["log_density"])
        if self.space.periodic.any():
            void |= ~walks & graph.any_true(self._turns(drawn))
        candidate["log_density"] = graph.where(void, -np.inf, candidate["log_density"])
        log_hastings = graph.where(walks, 0.0, state["log mixture"] - candidate["log mixture"])
        after, taken = accept(state, candidate, log_hastings, random, weight=weight)
        return after | {
            "walk step": graph.where(
                walks, adapted(state["walk step"], taken, _WALK_ACCEPTANCE), state["walk step"]
            ),
            "jumps": state["jumps"] + graph.where(walks, 0.0, 1.0),
            "jumps taken": state["jumps taken"] + graph.where(taken & ~walks, 1.0, 0.0),
        }

    def _settings(self, mixture: Mixture, walking: float) -> Arrays:
        rows = {
            "weights": mixture.weights,
            "earlier weights": np.cumsum(mixture.weights) - mixture.weights,
            "log heights": mixture.log_heights,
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
            "walk step": np.array(2.4 / np.sqrt(mixture.dimensions)),
        }

    def guess(self, sites: Sites, probe: Probe) -> Arrays:
        """Laplace's approximation at each site, with its weight hedged."""
        sites = sites.take(np.arange(min(len(sites.mass), 1 if self.space.held else self.capacity)))
        middle, weights = (
            self.space.middle(sites.centres),
            np.exp(np.nan_to_num(sites.mass - sites.mass.max())),
        )
        weights = 0.8 * weights / weights.sum() + 0.2 / len(weights)
        df = most_degrees(self.space.dimensions)
        mixture = Mixture(weights, self.space.near(sites.centres, middle), sites.basis, df)
        # Jumps would empty a mode whose shape is fitted worse than the others', before it could be refitted.
        walking = 1.0 if len(weights) > 1 else _LEAST_WALKING if sites.peaked[0] else 0.5
        return self._settings(mixture, walking) | {"middle": middle}

    def resume(self, state: Arrays, settings: Arrays, probe: Probe) -> Arrays:
        zeros, free = np.zeros(len(state["free"])), self.space.near(state["free"], settings["middle"])
        kept = {"walk step": zeros + settings["walk step"], "jumps": zeros, "jumps taken": zeros}
        return kept | {"log mixture": mixture_of(settings).log_density(free)}

    def learn(self, settings: Arrays, run: Run, probe: Probe, rng: np.random.Generator) -> Arrays:
        mixture, rate = mixture_of(settings), jump_rate(run)
        effective = max(run.ess, len(run.free))
        points = self.space.near(
            run.rows(run.free, max(4 * effective, 512, 8 * mixture.dimensions)), settings["middle"]
        )
        if run.rounds and not run.drifting and rate < _GOOD_FIT:
            mixture = self._grown(mixture, points, effective, rng)
        passes = 2 if len(mixture.weights) == 1 else 5
        fitted = mixture.refitted(points, effective, passes)
        probe.spent += passes * (
            CALL_WORK + len(mixture.weights) * points.size * (6 * ELEMENT_WORK + 2 * mixture.dimensions)
        )
        if not run.total("jumps"):
            # Lanes that couldn't jump say nothing of the weights.
            return self._settings(replace(fitted, weights=mixture.weights), 0.25)
        return self._settings(
            fitted, np.clip(0.04 / max(rate, 1e-9), _LEAST_WALKING, _MOST_WALKING if run.rounds > 1 else 0.5)
        )

    def _grown(self, mixture: Mixture, points: Array, effective: float, rng: np.random.Generator) -> Mixture:
        """With more components, as far as there is room and the draws can tell them apart."""
        affordable = (effective * mixture.weights > 20 + 6 * mixture.dimensions).sum()
        count = min(affordable, self.capacity - len(mixture.weights), 4)
        return mixture.divided(points, effective, count, rng) if count else mixture

    def is_content(self, settings: Arrays, run: Run) -> bool:
        return run.total("jumps") > 0

    def find_traps(
        self, settings: Arrays, run: Run, probe: Probe, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """A jump leaves a point about as rarely as the target outweighs the mixture there (Liu, 1996)."""
        mixture, middle = mixture_of(settings), settings["middle"]
        draws, heights = (
            self.space.near(run.rows(run.free, 512), middle),
            run.rows(run.heights[..., None], 512)[:, 0],
        )
        scouts = self.space.near(mixture.beyond(draws[rng.integers(len(draws), size=_SCOUTS)], rng), middle)
        found = probe.height(scouts, run.state["position"][0])
        relevant = found > np.sort(heights)[len(heights) // 100] - _SCOUTED_DEPTH
        points = np.concatenate([draws, scouts[relevant]])
        log_weights = np.concatenate([heights, found[relevant]]) - mixture.log_density(points)
        probe.spent += CALL_WORK
        return points, np.exp(log_weights - np.sort(log_weights[: len(draws)])[len(draws) // 2])

    def is_ideal(self, settings: Arrays, run: Run) -> bool:
        return jump_rate(run) >= _GOOD_FIT

    def check(self, settings: Arrays, run: Run) -> None:
        """Along an endless ridge, draws spread until rounding hides the ridge's own width."""
        inverse = settings["inverses"][settings["weights"].argmax()]
        if (np.abs(inverse) @ run.widths).max() > THINNEST_RIDGE:
            raise improper(FLAT_RIDGE)

    def work(self, settings: Arrays, probe: Probe) -> float:
        size = self.space.dimensions
        return probe.work + 400 + 60 * size + int(settings["components"]) * (200 + 3.0 * size**2)

    def describe(self, settings: Arrays) -> dict[str, Any]:
        return {
            "move": "independent jumps from a fitted t mixture, blended with a random walk",
            "components": int(settings["components"]),
            "degrees_of_freedom": rounded(settings["degrees"][0]),
            "share_of_walks": rounded(settings["walking"]),
        }
