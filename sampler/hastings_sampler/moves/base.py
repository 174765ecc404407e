"""What a move is, and the transition that takes several in turn."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeVar

import numpy as np

from hastings_sampler import graph
from hastings_sampler.chains.transition import Transition, accept
from hastings_sampler.graph import Kind, Node, Operand, Random, Shape, Values
from hastings_sampler.structure.space import Space

# The setting that lets step sizes adapt. It is zero once tuning ends, which leaves them exactly as they are.
LEARNING_RATE = "learning rate"
# The setting above which a log density is rejected. Pilots roam too far for a pole that they meet to count.
CEILING, BELOW_POLES = "ceiling", float(np.finfo(float).max)
# In the target's widths. A flat circle accepts any step, and too long a one would lose the angle's digits.
LONGEST_STEP = 100.0

# A move's settings are one named tuple: of placeholders as it steps, and of numbers as it is adapted.
T = TypeVar("T")
Settings = TypeVar("Settings")


def setting(name: str, shape: Shape = (), kind: Kind = "real") -> Node:
    """A tuned value, the same for all chains."""
    return graph.placeholder(name, shape, kind, varying=False)


def placeholders(
    make: Callable[..., Settings], names: Sequence[str], integers: Collection[str] = (), **shapes: Shape
) -> Settings:
    return make(*(setting(n, shapes.get(n, ()), "integer" if n in integers else "real") for n in names))


def decide(
    state: Values, candidate: Values, log_hastings: Operand, random: Random, *, weight: Operand = 1.0
) -> tuple[Values, Node]:
    """`accept`, under the ceiling."""
    too_high = candidate["log_density"] > setting(CEILING)
    return accept(state, candidate, graph.where(too_high, -np.inf, log_hastings), random, weight=weight)


def adapted(step_size: Node, acceptance: Node, wanted: Operand, longest: Operand = LONGEST_STEP) -> Node:
    """One step of Robbins and Monro's search for the step size that has the target acceptance rate."""
    change = setting(LEARNING_RATE) * (graph.convert(acceptance, "real") - wanted)
    return graph.minimum(step_size * graph.exp(change), longest)


def counted(total: Node, happened: Node) -> Node:
    return total + graph.where(happened, 1.0, 0.0)


@dataclass(frozen=True, eq=False)
class Move(ABC):
    """A chain's state holds "free" and what `Space.point` gives there, beside whatever its moves keep."""

    space: Space
    # What it keeps in the state about its last step, to be stored with each draw.
    statistics: ClassVar[tuple[str, ...]] = ()

    def begin(self) -> Values:
        """What the move keeps in the state, whatever the point."""
        return {}

    def cache(self, state: Values) -> Values:
        """What the move keeps in the state about the current point."""
        return {}

    @abstractmethod
    def step(self, state: Values, random: Random, number: Node, weight: float) -> Values:
        """`weight` is this move's share of the chain's step."""


@dataclass(frozen=True, eq=False)
class Cycle(Transition):
    """Each move in turn. As each leaves the target invariant, so do they all (Tierney, 1994)."""

    space: Space
    moves: tuple[Move, ...]

    @property
    def statistics(self) -> tuple[str, ...]:
        return self.moves[0].statistics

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
        if self.space.dimensions:
            draw |= {"free": state["free"], "free log density": state["log_density"]}
        return draw | {name: state[name] for name in self.statistics}
