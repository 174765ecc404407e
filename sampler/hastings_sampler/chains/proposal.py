"""A proposal: it gives the engine a transition, after any tuning that it needs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from hastings_sampler.chains.group import Group
from hastings_sampler.chains.transition import Arrays, Transition
from hastings_sampler.graph import Array, Node, Random
from hastings_sampler.saving import JSON


@dataclass(frozen=True)
class Tuned:
    """How tuning ended."""

    # For the job's settings.
    report: dict[str, Any] = field(default_factory=dict, metadata=JSON)
    # Steps to take with the tuned transition before the first draw, unless the spec sets `burn_in`.
    settle: int = 0
    modes: int = 1
    # In steps, as the pilot chains showed it.
    autocorrelation_time: float = 1.0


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

    def tune(self, group: Group) -> Tuned | None:
        """Does the next short piece of tuning; None means that more is to come.

        All that it must remember goes in `group.tuning`, as it may go on in another process. It ends with
        the group's chains begun on the transition that `transition(group.tuning)` gives.
        """
        return Tuned()

    def verify(self, starts: Array) -> None:  # noqa: B027
        """Raises SpecError if a seeded test, from these valid positions, shows the proposal to be unsound."""
