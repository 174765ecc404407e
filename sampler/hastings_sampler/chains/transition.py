"""One step of a chain, and the one accept rule."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.density.target import Target
from hastings_sampler.graph import Array, Node, Operand, Random, Values

Arrays = dict[str, Array]
# Running totals that every chain's state holds, beside what its transition keeps.
TALLIES = ("accepted", "nan_densities", "divergences")
# One that is kept by moves whose steps differ in cost.
GRADIENTS = "leapfrog steps"


def accepts(log_ratio: Node, random: Random) -> Node:
    """True with probability min(1, exp(log_ratio)). NaN compares false, and so is a rejection."""
    return random.log_uniform(log_ratio.shape) < log_ratio


def acceptance_chance(log_ratio: Node) -> Node:
    """That with which `accepts` is true."""
    return graph.where(graph.is_nan(log_ratio), 0.0, graph.exp(graph.minimum(log_ratio, 0.0)))


def accept(
    state: Values, candidate: Values, log_hastings: Operand, random: Random, *, weight: Operand = 1.0
) -> tuple[Values, Node]:
    """The state after one Metropolis-Hastings decision, and whether the candidate was taken.

    From x to a candidate y, `log_hastings` is log q(x | y) - log q(y | x). The candidate holds "log_density"
    and whichever other parts of the state it changes. `weight` is this decision's share of a step.
    """
    taken = accepts(candidate["log_density"] - state["log_density"] + log_hastings, random)
    return settle(state, candidate, taken, weight), taken


def settle(state: Values, candidate: Values, taken: Node, weight: Operand = 1.0) -> Values:
    """The state, with its tallies, once the decision is made."""
    after = state | {name: graph.where(taken, value, state[name]) for name, value in candidate.items()}
    for tally, happened, amount in (
        ("accepted", taken, weight),
        ("nan_densities", graph.is_nan(candidate["log_density"]), 1.0),
    ):
        after[tally] = graph.where(happened, state[tally] + amount, state[tally])
    return after


@dataclass(frozen=True, eq=False)
class Transition(ABC):
    """One step of a chain, as a graph over its state.

    Tuned values are placeholders that don't vary by lane, so that a kernel serves all of them.
    """

    target: Target

    @cached_property
    def steppers(self) -> dict[int, Any]:
        """What `stepper_for` has compiled of it, by the power of two that holds the chains."""
        return {}

    @property
    def statistics(self) -> tuple[str, ...]:
        """The numbers in `record` that tell of the last step, by ArviZ's names."""
        return ()

    def begin(self, position: Node) -> Values:
        """The state, less its tallies, of a chain at a position."""
        return {"position": position, "log_density": self.target.log_density(position)}

    @abstractmethod
    def step(self, state: Values, random: Random, number: Node) -> Values:
        """The state after the step that has this number, from 0, in every lane."""

    def record(self, state: Values) -> Values:
        """A draw: the target's own "position" and "log_density", and anything more that tuning reads."""
        return {"position": state["position"], "log_density": state["log_density"]}
