"""What a move is, and the transition that takes several in turn."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from hastings_sampler import graph
from hastings_sampler.chains.transition import Arrays, Transition, accept
from hastings_sampler.fitting.laplace import Laplace
from hastings_sampler.fitting.oracle import Oracle
from hastings_sampler.fitting.window import Window
from hastings_sampler.graph import Kind, Node, Operand, Random, Shape, Values
from hastings_sampler.structure.space import Space

# The setting that lets step sizes adapt. It is zero once tuning ends, which leaves them exactly as they are.
LEARNING_RATE = "learning rate"
# The setting above which a log density is rejected. Pilots roam too far for a pole that they meet to count.
CEILING, BELOW_POLES = "ceiling", float(np.finfo(float).max)
# In the target's widths. A flat circle accepts any step, and too long a one would lose the angle's digits.
LONGEST_STEP = 100.0


def setting(name: str, shape: Shape = (), kind: Kind = "real") -> Node:
    """A tuned value, the same for all chains."""
    return graph.placeholder(name, shape, kind, varying=False)


def decide(
    state: Values, candidate: Values, log_hastings: Operand, random: Random, *, weight: Operand = 1.0
) -> tuple[Values, Node]:
    """`accept`, under the ceiling."""
    too_high = candidate["log_density"] > setting(CEILING)
    return accept(state, candidate, graph.where(too_high, -np.inf, log_hastings), random, weight=weight)


def adapted(step_size: Node, acceptance: Node, wanted: Operand) -> Node:
    """One step of Robbins and Monro's search for the step size that has the target acceptance rate."""
    return step_size * graph.exp(setting(LEARNING_RATE) * (graph.convert(acceptance, "real") - wanted))


@dataclass(frozen=True, eq=False)
class Move(ABC):
    """A chain's state holds "free" and what `Space.point` gives there, beside whatever its moves keep."""

    space: Space
    # Settings that each pilot chain copies into its state and adapts there. Their medians are kept.
    step_sizes: ClassVar[tuple[str, ...]] = ()
    follows_gradients: ClassVar[bool] = False

    def begin(self) -> Values:
        """What the move keeps in the state, whatever the point."""
        return {}

    def cache(self, state: Values) -> Values:
        """What the move keeps in the state about the current point."""
        return {}

    @abstractmethod
    def step(self, state: Values, random: Random, number: Node, weight: float) -> Values:
        """`weight` is this move's share of the chain's step."""

    @abstractmethod
    def guess(self, laplace: Laplace, oracle: Oracle) -> Arrays:
        """The settings to try first."""

    @abstractmethod
    def resume(self, state: Arrays, settings: Arrays, oracle: Oracle) -> Arrays:
        """What `begin` and `cache` give, worked out without compiling them."""

    def learn(self, settings: Arrays, window: Window, oracle: Oracle, rng: np.random.Generator) -> Arrays:
        """The settings to change, given a window of pilot chains."""
        return {}

    def is_content(self, settings: Arrays, window: Window) -> bool:
        """False if the window shows a fault that `learn` may mend, however well the chains seem to mix."""
        return True

    def largest_weight(
        self, settings: Arrays, window: Window, oracle: Oracle, rng: np.random.Generator
    ) -> float:
        """The most steps for which a chain that took this move alone is known to be able to stick."""
        return 0.0

    def is_ideal(self, settings: Arrays, window: Window) -> bool:
        """Whether the window shows that there is little left to learn."""
        return window.windows > 1

    def check(self, settings: Arrays, window: Window, oracle: Oracle) -> None:  # noqa: B027
        """Raises SamplingError if the window shows that the target is improper."""

    @abstractmethod
    def work(self, settings: Arrays, oracle: Oracle) -> float:
        """The counted operations of one step."""

    @abstractmethod
    def describe(self, settings: Arrays) -> dict[str, Any]:
        """JSON for the job's settings."""


@dataclass(frozen=True, eq=False)
class Cycle(Transition):
    """Each move in turn. As each leaves the target invariant, so do they all (Tierney, 1994)."""

    space: Space
    moves: tuple[Move, ...]

    def begin(self, position: Node) -> Values:
        free = self.space.free(position)
        state = self.space.point(free, position) | {"free": free}
        for move in self.moves:
            state |= move.begin() | move.cache(state)
        return state

    def step(self, state: Values, random: Random, number: Node) -> Values:
        for move in self.moves:
            if len(self.moves) > 1:
                state = state | move.cache(state)
            state = move.step(state, random, number, 1 / len(self.moves))
        return state

    def record(self, state: Values) -> Values:
        draw = {"position": state["position"], "log_density": state["declared_density"]}
        return (
            draw | {"free": state["free"], "free log density": state["log_density"]}
            if self.space.dimensions
            else draw
        )


def rounded(value: Any) -> Any:
    """A number or an array as JSON, to three digits."""
    return [rounded(each) for each in value] if np.ndim(value) else float(f"{float(value):.3g}")
