"""The pooled warm-up of Hamiltonian moves: a metric, a step size, a length, and how much care to take."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from hastings_sampler.adaptation.base import Adaptation, as_arrays, middle, padded, rounded
from hastings_sampler.chains.transition import GRADIENTS, Arrays
from hastings_sampler.fitting.laplace import Laplace
from hastings_sampler.fitting.metric import Metric, fit_metric, widest
from hastings_sampler.fitting.oracle import CALL_WORK, ELEMENT_WORK, Oracle
from hastings_sampler.fitting.window import Window
from hastings_sampler.graph import Array
from hastings_sampler.moves.dynamics import Trajectories, TrajectorySettings
from hastings_sampler.moves.hamiltonian import LEAST_SHARE
from hastings_sampler.moves.nuts import MAX_DEPTH, Nuts


class Level(NamedTuple):
    """Each window that diverges moves on to the next level."""

    acceptance: float
    # Stan's is 1,000. Shorter steps would hide a neck that they still can't enter, so it falls with them.
    divergent: float = 1000.0
    refines: bool = False


# After a divergence, it takes this many trajectories without one to show that it has been mended.
_CLEAN_RUN = 1500
# The longest trajectory, in widths of the widest direction. Half an orbit is pi.
_LENGTH = 2.8
_FIRST_STEPS, _MOST_STEPS = 6.0, 1 << MAX_DEPTH
# For each coordinate of each direction. They run as two fused operations.
_STRETCH_WORK = 4.0


def _gradients(oracle: Oracle, free: Array, position: Array) -> Array:
    return np.nan_to_num(oracle.gradient(free, position), posinf=0, neginf=0)


def _usual_step_size(dimensions: int) -> float:
    """Half of what suits a normal (Beskos and others, 2013)."""
    return float(dimensions**-0.25 / 2)


@dataclass(eq=False)
class HamiltonianAdaptation(Adaptation[Trajectories]):
    metric: Metric
    step_size: float
    most_steps: float
    level: int = 0
    # Lanes that are still falling towards the bulk would be rejected.
    rotates: bool = False

    follows_gradient = True
    title: ClassVar = "Hamiltonian Monte Carlo"
    levels: ClassVar[tuple[Level, ...]] = (Level(0.84), Level(0.92), Level(0.96, 30.0), Level(0.99, 4.0))
    first_steps: ClassVar = _FIRST_STEPS

    @classmethod
    def guess(cls, move: Trajectories, oracle: Oracle, laplace: Laplace) -> Self:
        gradients = _gradients(oracle, laplace.centres, laplace.position)
        fallback = np.clip(np.abs(gradients).mean(axis=0), 1e-40, 1e40) ** -0.5
        fallback[~gradients.any(axis=0)] = 1
        centres = move.space.near(laplace.centres, move.space.middle(laplace.centres))
        metric = fit_metric(centres - centres[::-1], gradients - gradients[::-1], fallback, 0)
        return cls(move, oracle, metric, _usual_step_size(move.space.dimensions), cls.first_steps)

    @property
    def _target_acceptance(self) -> float:
        return self.levels[self.level].acceptance

    def settings(self) -> Arrays:
        metric, level = self.metric, self.levels[self.level]
        settings: TrajectorySettings[Any] = TrajectorySettings(
            scales=metric.scales,
            directions=padded(metric.directions, self.move.capacity),
            widths=padded(metric.widths, self.move.capacity, 1.0),
            rank=len(metric.widths),
            first_step_size=self.step_size,
            target_acceptance=self._target_acceptance,
            most_steps=self.most_steps,
            divergent=level.divergent,
            first_care=float(level.refines),
            rotates=float(self.rotates),
        )
        return as_arrays(settings)

    def _gradient_state(self, lanes: Arrays) -> Arrays:
        return {"gradient": _gradients(self.oracle, lanes["free"], lanes["position"])}

    def resume(self, lanes: Arrays) -> Arrays:
        zeros = np.zeros(len(lanes["free"]))
        own = {"nominal step": zeros + self.step_size, "care": zeros + self.levels[self.level].refines}
        return dict.fromkeys(self.move.begin(), zeros) | own | self._gradient_state(lanes)

    def observe(self, window: Window) -> None:
        self.step_size = float(middle(window.state["nominal step"]))

    def _centred(self, window: Window) -> tuple[Array, Array]:
        """Draws and their gradients, as rows. Lanes in different modes are each centred on their own."""
        lanes, size = len(window.free), window.space.dimensions
        free, position = (
            window.rows(a, min(max(256, 8 * size), 1024)).reshape(lanes, -1, a.shape[2])
            for a in (window.series[..., :size], window.draws)
        )
        axes = 1 if window.modes > 1 else (0, 1)
        free, gradients = (
            (a - a.mean(axis=axes, keepdims=True)).reshape(-1, size)
            for a in (free, _gradients(self.oracle, free, position[..., :-1]))
        )
        return free, gradients

    def learn(self, window: Window, rng: np.random.Generator) -> None:
        (draws, gradients), earlier, size = self._centred(window), self.metric, window.space.dimensions
        price, room = (
            _STRETCH_WORK / 2 * size / self._leapfrog_work,
            self.move.capacity if window.windows else 0,
        )
        self.metric, rank = fit_metric(draws, gradients, earlier.scales, room, price), min(size, 256)
        self.oracle.spent += 2 * CALL_WORK + ELEMENT_WORK * (4 * rank**3 + draws.size * (20 + rank))
        whitened = self.metric.whitened(draws)
        rescaled = np.log(np.std(whitened) / np.std(earlier.whitened(draws)))
        if np.abs(np.log(self.metric.scales / earlier.scales)).max() > 1.5 or abs(rescaled) > 0.5:
            self.step_size = max(self.step_size, _usual_step_size(size))
        elif window.windows > 1 and not window.drifting and window.total("divergences"):
            self.level = min(self.level + 1, len(self.levels) - 1)
        self.rotates = not window.rising
        self.most_steps = float(np.clip(self._next_length(window, whitened), 1, _MOST_STEPS))

    def _next_length(self, window: Window, whitened: Array) -> float:
        """Long trajectories are wasted on lanes that haven't yet reached the target's bulk."""
        growth = 1.2 if window.rising else 2.5
        return min(_LENGTH * widest(whitened) / self.step_size, growth * max(self.most_steps, 4))

    def is_content(self, window: Window) -> bool:
        mended = not window.total("divergences") and (not self.level or window.steps >= _CLEAN_RUN)
        return mended or self.level == len(self.levels) - 1

    def is_ideal(self, window: Window) -> bool:
        return window.windows > 2 and window.ess > 0.35 * window.steps

    @property
    def mean_steps(self) -> float:
        return max(self.most_steps * (1 + LEAST_SHARE) / 2, 1)

    @property
    def _leapfrog_work(self) -> float:
        return self.oracle.gradient_work + 12 * self.move.space.dimensions

    @property
    def work(self) -> float:
        size = self.move.space.dimensions
        stretch = _STRETCH_WORK * len(self.metric.widths) * size
        return self.mean_steps * (self._leapfrog_work + stretch) + 2 * stretch + 70 * size + 200

    def describe(self) -> dict[str, Any]:
        return {
            "move": self.title,
            "step_size": rounded(self.step_size),
            "mean_leapfrog_steps": rounded(self.mean_steps),
            "correlated_directions": len(self.metric.widths),
        }


@dataclass(eq=False)
class LangevinAdaptation(HamiltonianAdaptation):
    title = "Langevin steps"
    first_steps = 1.0

    @property
    def _target_acceptance(self) -> float:
        """Roberts and Rosenthal, 1998."""
        return 0.57

    def learn(self, window: Window, rng: np.random.Generator) -> None:
        super().learn(window, rng)
        self.most_steps, self.rotates = 1.0, False


@dataclass(eq=False)
class NutsAdaptation(HamiltonianAdaptation):
    """Trajectories find their own length. Early windows cap it, while the metric is still poor."""

    steps_taken: float = _FIRST_STEPS

    title = "no-U-turn trajectories"
    # Refined steps are often irreversible, so a chain can hardly enter a place where most need refining.
    levels = (Level(0.0), Level(0.95, refines=True), Level(0.99, refines=True))
    first_steps = 32.0
    # As many as Stan's, since it is the last resort.
    least_warm_up = 1000

    @property
    def _target_acceptance(self) -> float:
        assert isinstance(self.move, Nuts)
        return max(self.move.target_acceptance, super()._target_acceptance)

    def _gradient_state(self, lanes: Arrays) -> Arrays:
        return {"gradient": np.zeros_like(lanes["free"]), "stale": np.ones(len(lanes["free"]))}

    def observe(self, window: Window) -> None:
        super().observe(window)
        self.steps_taken = window.total(GRADIENTS) / window.steps

    def _next_length(self, window: Window, whitened: Array) -> float:
        return self.most_steps * (np.sqrt(2) if window.rising else 2)

    def freeze(self) -> None:
        self.most_steps = _MOST_STEPS

    @property
    def mean_steps(self) -> float:
        return self.steps_taken

    @property
    def _leapfrog_work(self) -> float:
        """Lanes wait for the longest trajectory, and keep a tree."""
        return 1.3 * self.oracle.gradient_work + 60 * self.move.space.dimensions

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"refines_steps": self.levels[self.level].refines}
