"""Learns the shapes and strides of random walks."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from hastings_sampler.adaptation.base import Adaptation, middle, rounded
from hastings_sampler.chains.transition import Arrays
from hastings_sampler.fitting.covariance import reshaped
from hastings_sampler.fitting.laplace import Laplace
from hastings_sampler.fitting.oracle import CALL_WORK, ELEMENT_WORK, Oracle
from hastings_sampler.fitting.window import Window
from hastings_sampler.graph import Array
from hastings_sampler.moves.coordinates import Componentwise
from hastings_sampler.moves.walks import MOST_CORRELATED, Metropolis, history_shape

# In standard deviations, the best step in one dimension (Gelman, Roberts and Gilks, 1996).
BEST_STEP = 2.38
_MOST_PLAIN_WALKS = 0.7


@dataclass(eq=False)
class WalkAdaptation(Adaptation[Metropolis]):
    """Adaptive Metropolis (Haario, Saksman and Tamminen, 2001). `shape` is a root of the covariance."""

    center: Array
    shape: Array
    stride: float

    title: ClassVar = "a random walk shaped like the target"
    tries: ClassVar = 1

    @classmethod
    def guess(cls, move: Metropolis, oracle: Oracle, laplace: Laplace) -> Self:
        """The first approximation's basis holds a width for each coordinate, or a lower triangular root."""
        size, basis = move.space.dimensions, laplace.basis[0]
        root = basis if basis.ndim == 2 or size > MOST_CORRELATED else np.diag(basis)
        return cls(move, oracle, laplace.centres[0], root, BEST_STEP / np.sqrt(size))

    def settings(self) -> Arrays:
        return {"center": self.center, "shape": self.shape, "stride": np.array(self.stride)}

    def resume(self, lanes: Arrays) -> Arrays:
        return {"stride": np.full(len(lanes["free"]), self.stride)}

    def observe(self, window: Window) -> None:
        self.stride = float(middle(window.state["stride"]))

    def learn(self, window: Window, rng: np.random.Generator) -> None:
        size, full = len(self.center), self.shape.ndim == 2
        points = window.rows(window.series[..., :size], 4096 if full else 512).reshape(
            len(window.free), -1, size
        )
        self.oracle.spent += 2 * CALL_WORK + 8 * points.size * (ELEMENT_WORK + size * full)
        self.center, self.stride = points.mean(axis=(0, 1)), BEST_STEP / np.sqrt(size)
        self.shape = reshaped(self.shape, points - self.center, window.ess)

    def is_ideal(self, window: Window) -> bool:
        """At best, a step is worth about 0.3 / dimensions independent draws."""
        return window.windows > 2 and window.ess * len(self.center) > 0.2 * window.steps

    @property
    def work(self) -> float:
        return self.tries * (self.oracle.work + 200 + 60.0 * len(self.center) + self.shape.size)

    def describe(self) -> dict[str, Any]:
        widths = np.linalg.norm(self.shape.reshape(len(self.center), -1), axis=1)
        return {"move": self.title, "step_range": rounded(self.stride * np.percentile(widths, [0, 100]))}


@dataclass(eq=False)
class DelayedRejectionAdaptation(WalkAdaptation):
    title = "a random walk shaped like the target, with a shorter second try after a rejection"
    tries = 2


@dataclass(eq=False)
class HistoryAdaptation(WalkAdaptation):
    """The history is the pilot chains' last window, so that each chain is a Markov chain of its own."""

    history: Array = field(default_factory=lambda: np.zeros(1))
    plain_walks: float = 1.0

    title = "differential evolution, on a history that was frozen in burn-in"

    def settings(self) -> Arrays:
        history = np.broadcast_to(self.history, history_shape(len(self.center)))
        return super().settings() | {"history": history, "plain walks": np.array(self.plain_walks)}

    def learn(self, window: Window, rng: np.random.Generator) -> None:
        length, size = history_shape(len(self.center))
        points = window.series[..., :size]
        lanes, draws = (rng.integers(count, size=length) for count in points.shape[:2])
        self.history = points[lanes, draws]
        self.plain_walks = min(4 * size / (4 * size + window.ess), _MOST_PLAIN_WALKS)
        super().learn(window, rng)

    def is_content(self, window: Window) -> bool:
        return window.windows > 0


def sweep_work(oracle: Oracle) -> float:
    """That of one step in each free coordinate."""
    return oracle.space.dimensions * (oracle.work + 200 + 4.0 * oracle.space.dimensions)


@dataclass(eq=False)
class ComponentwiseAdaptation(Adaptation[Componentwise]):
    strides: Array

    @classmethod
    def guess(cls, move: Componentwise, oracle: Oracle, laplace: Laplace) -> Self:
        spread = laplace.centres.std(axis=0)
        return cls(move, oracle, np.where(spread > 0, spread, 1.0))

    def settings(self) -> Arrays:
        return {"strides": self.strides}

    def resume(self, lanes: Arrays) -> Arrays:
        return {"strides": np.tile(self.strides, (len(lanes["free"]), 1))}

    def observe(self, window: Window) -> None:
        self.strides = middle(window.state["strides"])

    @property
    def work(self) -> float:
        return sweep_work(self.oracle)

    def describe(self) -> dict[str, Any]:
        step_range = rounded([self.strides.min(), self.strides.max()])
        return {"move": "a random walk in one coordinate at a time", "step_range": step_range}
