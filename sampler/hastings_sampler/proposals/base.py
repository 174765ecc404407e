"""What every proposal is made of, and the one accept rule."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from hastings_sampler import graph
from hastings_sampler.density.target import Target
from hastings_sampler.fields import Fields
from hastings_sampler.graph import Array, Node, Operand, Random, Values
from hastings_sampler.limits import Limits

if TYPE_CHECKING:
    from hastings_sampler.chains.group import Group
    from hastings_sampler.chains.stepper import Stepper

Arrays = dict[str, Array]
# Running totals that every chain's state holds, beside what its transition keeps.
TALLIES = ("accepted", "nan_densities", "divergences")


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
    def steppers(self) -> dict[int, "Stepper"]:
        """This transition as it has been compiled, by the power of two that holds the chains."""
        return {}

    def begin(self, position: Node) -> Values:
        """The state, less its tallies, of a chain at a position."""
        return {"position": position, "log_density": self.target.log_density(position)}

    @abstractmethod
    def step(self, state: Values, random: Random, number: Node) -> Values:
        """The state after the step that has this number, from 0, in every lane."""

    def record(self, state: Values) -> Values:
        """A draw: the target's own "position" and "log_density", and anything more that tuning reads."""
        return {"position": state["position"], "log_density": state["log_density"]}


@dataclass(frozen=True)
class Tuned:
    """How tuning ended."""

    # JSON, for the job's settings.
    report: dict[str, Any] = field(default_factory=dict)
    # Steps to take with the tuned transition before the first draw, unless the spec sets `burn_in`.
    settle: int = 0
    modes: int = 1


@dataclass(frozen=True)
class Independence:
    """A proposal that ignores the current state, as the findings and the search for starts need it."""

    draw: Callable[[Random], Node]
    # Of a position, up to a constant.
    log_density: Callable[[Node], Node]


class Proposal(ABC):
    """A proposal that has been checked against its target."""

    adapts: ClassVar[bool] = False
    # Whether its steps have a scale that the user chose, so that findings can say which way to change it.
    random_walk: bool = False
    independence: Independence | None = None
    # Whether a ladder of temperatures stands on it already.
    tempered: bool = False

    @abstractmethod
    def transition(self, tuning: Arrays) -> Transition:
        """The transition to sample with. Its placeholders take their values from `tuning`, by name."""

    def tune(self, group: "Group") -> Tuned | None:
        """Does the next short piece of tuning; None means that more is to come.

        All that it must remember goes in `group.tuning`, as it may go on in another process. It ends with
        the group's chains begun on the transition that `transition(group.tuning)` gives.
        """
        return Tuned()

    def verify(self, starts: Array) -> None:  # noqa: B027
        """Raises SpecError if a seeded test, from these valid positions, shows the proposal to be unsound."""


class ProposalSpec(Fields, ABC):
    """The fields of one `kind` of proposal. The docstring is its entry in the catalogue."""

    # A job spec that shows it in use.
    example: ClassVar[dict[str, Any]]

    @abstractmethod
    def build(self, target: Target, limits: Limits) -> Proposal:
        """Raises SpecError, with locations that start at "proposal"."""
