"""Hamiltonian dynamics under a diagonal and low-rank metric, and what the moves that follow them share."""

from dataclasses import dataclass
from typing import ClassVar, Generic, NamedTuple

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.chains.transition import GRADIENTS
from hastings_sampler.graph import Node, Random, Values
from hastings_sampler.graph.elementwise import finite_or_zero
from hastings_sampler.moves.base import LEARNING_RATE, Move, T, adapted, counted, placeholders, setting

# The divergences while sampling after each of which a chain takes more care.
_MOST_CARE = 3
# The mean of the log of a random factor by which steps are shortened (Neal, 2011).
_JITTER = 0.1
# Past this many dimensions, a metric has room for only this many directions.
_FULL_RANK, _LOW_RANK = 256, 32


class TrajectorySettings(NamedTuple, Generic[T]):
    # The metric, of whose rows only `rank` are used.
    scales: T
    directions: T
    widths: T
    rank: T
    first_step_size: T
    target_acceptance: T
    # The most leapfrog steps of a trajectory.
    most_steps: T
    # The gain in energy that counts as a divergence.
    divergent: T
    first_care: T
    # Whether steps are exact for the normal that the metric fits, as 1 or 0.
    rotates: T


class Phase(NamedTuple):
    """A point of a trajectory."""

    free: Node
    momentum: Node
    gradient: Node
    log_density: Node
    energy: Node

    def reversed(self) -> "Phase":
        return self._replace(momentum=-self.momentum)

    def at_rest(self) -> "Phase":
        """As a candidate, which needs no momentum."""
        return self._replace(momentum=graph.constant(0.0))


@dataclass(frozen=True, eq=False)
class Trajectories(Move):
    """Its statistics are Stan's, by ArviZ's names."""

    # In logs, by how much each of those divergences shortens a chain's steps.
    shortening: ClassVar[float]

    @property
    def capacity(self) -> int:
        """The directions that the kernel has room for."""
        return self.space.dimensions if self.space.dimensions <= _FULL_RANK else _LOW_RANK

    @cached_property
    def settings(self) -> TrajectorySettings[Node]:
        size, rows = self.space.dimensions, self.capacity
        shapes = {"scales": (size,), "directions": (rows, size), "widths": (rows,)}
        return placeholders(TrajectorySettings, TrajectorySettings._fields, ["rank"], **shapes)

    def begin(self) -> Values:
        own = {"nominal step": self.settings.first_step_size, "care": self.settings.first_care}
        return own | dict.fromkeys((*self.statistics, GRADIENTS, "walls"), graph.constant(0.0))

    def stretched(self, vector: Node, factors: Node) -> Node:
        """The vector with its part along each of the metric's directions multiplied by a factor."""
        directions = self.settings.directions

        def stretch(row: Node, carried: Values) -> Values:
            along = (factors[row] - 1) * graph.sum(directions[row] * vector)
            return {"vector": carried["vector"] + along * directions[row]}

        return graph.repeat(self.settings.rank, {"vector": vector}, stretch)["vector"]

    def slope(self, free: Node, position: Node) -> tuple[Node, Node]:
        """The log density and its gradient. Any stand-in for NaN keeps the leapfrog reversible."""
        log_density, gradient = graph.value_and_gradient(
            lambda x: self.space.point(x, position)["log_density"], free
        )
        return log_density, finite_or_zero(gradient)

    def lengths(self, step_size: Node) -> tuple[Node, Node]:
        """Those of a leapfrog step's half kicks and of its drift.

        Where a step is an exact rotation for the normal that the metric fits, only the target's departure
        from that costs energy, as in split HMC (Casas, Sanz-Serna and Shaw, 2022).
        """
        cosine = graph.sqrt(graph.maximum(1 - 0.25 * self.settings.rotates * step_size * step_size, 0.5))
        return 0.5 * step_size / cosine, step_size * cosine

    def step_size(self, state: Values, random: Random) -> Node:
        """An occasional much shorter step lets a chain out of a place too narrow for the usual one."""
        shortening = self.shortening * (state["care"] - self.settings.first_care)
        return state["nominal step"] * graph.exp(_JITTER * random.log_uniform() - shortening)

    def reviewed(self, state: Values, *, chance: Node, steps: Node, diverged: Node, walled: Node) -> Values:
        """What a trajectory changes beside the point. After tuning, a chain that diverges tries harder."""
        tries_harder = diverged & graph.equal(setting(LEARNING_RATE), 0.0) & (state["care"] < _MOST_CARE)
        return {
            "nominal step": adapted(state["nominal step"], chance, self.settings.target_acceptance),
            "care": counted(state["care"], tries_harder),
            "divergences": counted(state["divergences"], diverged),
            "walls": counted(state["walls"], walled),
            GRADIENTS: state[GRADIENTS] + steps,
            "diverging": graph.where(diverged, 1.0, 0.0),
            "acceptance_rate": chance,
            "n_steps": steps,
        }
