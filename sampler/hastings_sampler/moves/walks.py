"""Random walks in all the free coordinates at once, whose shape is learnt from the pilot chains."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hastings_sampler import graph
from hastings_sampler.chains.transition import Arrays
from hastings_sampler.distributions.factor import Factor
from hastings_sampler.fitting.covariance import reshaped
from hastings_sampler.fitting.laplace import Laplace
from hastings_sampler.fitting.oracle import CALL_WORK, ELEMENT_WORK, Oracle
from hastings_sampler.fitting.window import Window
from hastings_sampler.graph import Array, Node, Random, Values
from hastings_sampler.moves.base import LONGEST_STEP, Move, adapted, decide, rounded, setting

# Past this many dimensions, a walk learns a scale for each coordinate and no correlations.
MOST_CORRELATED = 160
# In standard deviations, the best step in one dimension (Gelman, Roberts and Gilks, 1996).
BEST_STEP = 2.38
_SECOND_TRY = 0.3
_LONG_JUMPS, _NOISE, _MOST_WALKS = 0.1, 1e-3, 0.7


def shape_setting(dimensions: int) -> Factor:
    return Factor(setting("shape", (dimensions,) * (2 if dimensions <= MOST_CORRELATED else 1)))


@dataclass(frozen=True, eq=False)
class Metropolis(Move):
    """Adaptive Metropolis (Haario, Saksman and Tamminen, 2001). "shape" is a root of the covariance."""

    # Symmetric noise of unit scale, of a given length.
    noise: Callable[[Random, int], Node] = lambda random, length: random.normal((length,))
    step_sizes = ("stride",)
    title = "a random walk shaped like the target"

    def _adapted(self, state: Values, taken: Node) -> Values:
        wanted = 0.234 + 0.206 / self.space.dimensions
        return {"stride": graph.minimum(adapted(state["stride"], taken, wanted), LONGEST_STEP)}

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

    def _settings(self, center: Array, shape: Array) -> Arrays:
        stride = BEST_STEP / np.sqrt(len(center))
        return {"center": center, "shape": shape, "stride": np.array(stride)}

    def guess(self, laplace: Laplace, oracle: Oracle) -> Arrays:
        """The first approximation's basis holds a width for each coordinate, or a lower triangular root."""
        size, basis = self.space.dimensions, laplace.basis[0]
        root = basis if basis.ndim == 2 or size > MOST_CORRELATED else np.diag(basis)
        return self._settings(laplace.centres[0], root)

    def resume(self, state: Arrays, settings: Arrays, oracle: Oracle) -> Arrays:
        return {"stride": np.full(len(state["free"]), settings["stride"])}

    def learn(self, settings: Arrays, window: Window, oracle: Oracle, rng: np.random.Generator) -> Arrays:
        lanes, size, shape = len(window.free), self.space.dimensions, settings["shape"]
        points = window.rows(window.series[..., :size], 4096 if shape.ndim == 2 else 512).reshape(
            lanes, -1, size
        )
        center = points.mean(axis=(0, 1))
        oracle.spent += 2 * CALL_WORK + 8 * points.size * (ELEMENT_WORK + len(shape) * (shape.ndim - 1))
        return self._settings(center, reshaped(shape, points - center, window.ess))

    def is_ideal(self, settings: Arrays, window: Window) -> bool:
        """At best, a step is worth about 0.3 / dimensions independent draws."""
        return window.windows > 2 and window.ess * self.space.dimensions > 0.2 * window.steps

    def work(self, settings: Arrays, oracle: Oracle) -> float:
        return oracle.work + 200 + 60.0 * self.space.dimensions + settings["shape"].size

    def describe(self, settings: Arrays) -> dict[str, Any]:
        widths = np.linalg.norm(settings["shape"].reshape(self.space.dimensions, -1), axis=1)
        return {
            "move": self.title,
            "step_range": rounded(settings["stride"] * np.percentile(widths, [0, 100])),
        }


@dataclass(frozen=True, eq=False)
class DelayedRejection(Metropolis):
    """After a rejection, a shorter second try (Tierney and Mira, 1999; Haario and others, 2006)."""

    title = "a random walk shaped like the target, with a shorter second try after a rejection"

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

    def work(self, settings: Arrays, oracle: Oracle) -> float:
        return 2 * super().work(settings, oracle)


@dataclass(frozen=True, eq=False)
class DifferentialEvolution(Metropolis):
    """Steps along the difference of two points of a history (ter Braak and Vrugt, 2008).

    The history is the pilot chains' last window, so that each chain is a Markov chain of its own.
    """

    title = "differential evolution, on a history that was frozen in burn-in"

    @property
    def _length(self) -> int:
        return int(np.clip(40 * self.space.dimensions, 512, 2**22 // self.space.dimensions))

    def _change(self, stride: Node, random: Random) -> Node:
        history = setting("history", (self._length, self.space.dimensions))
        first, second = (history[graph.floor(random.uniform() * self._length)] for _ in range(2))
        # A whole difference jumps from one mode to another.
        share = graph.where(random.uniform() < _LONG_JUMPS, 1.0, stride * np.sqrt(0.5))
        # Plain walks reach the directions that the history lacks, and slight noise fills its gaps.
        walks = random.uniform() < setting("plain walks")
        noise = super()._change(stride * graph.where(walks, 1.0, _NOISE), random)
        return graph.where(walks, 0.0, share) * (first - second) + noise

    def guess(self, laplace: Laplace, oracle: Oracle) -> Arrays:
        history = np.zeros((self._length, self.space.dimensions))
        return super().guess(laplace, oracle) | {"history": history, "plain walks": np.array(1.0)}

    def learn(self, settings: Arrays, window: Window, oracle: Oracle, rng: np.random.Generator) -> Arrays:
        points = window.series[..., : self.space.dimensions]
        lanes, draws = (rng.integers(count, size=self._length) for count in points.shape[:2])
        walks = np.array(min(4 * points.shape[2] / (4 * points.shape[2] + window.ess), _MOST_WALKS))
        return super().learn(settings, window, oracle, rng) | {
            "history": points[lanes, draws],
            "plain walks": walks,
        }

    def is_content(self, settings: Arrays, window: Window) -> bool:
        return window.windows > 0
