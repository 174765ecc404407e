"""The two transitions that most proposals come down to: a symmetric walk, and independent candidates."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hastings_sampler import graph
from hastings_sampler.chains.proposal import Independence, Proposal
from hastings_sampler.chains.transition import Arrays, Transition, accept
from hastings_sampler.density.target import Target
from hastings_sampler.errors import refuse
from hastings_sampler.graph import Array, Node, Random, Values


def angles(target: Target) -> Array:
    """Whether each coordinate is an angle."""
    return target.by_coordinate(lambda v: v.constraint.periodic)


def candidate_at(target: Target, position: Node) -> Values:
    position = target.wrap(position)
    return {"position": position, "log_density": target.log_density(position)}


def require_continuous(target: Target, proposal: str) -> None:
    for variable in target.variables:
        if variable.discrete:
            raise refuse(
                ("proposal",),
                f"The {proposal} proposal gives real values, but '{variable.name}' is discrete. Use 'auto', "
                "'componentwise', or a 'distribution' proposal with a discrete distribution.",
            )


def require_real_steps(target: Target, proposal: str) -> None:
    """Refuses variables whose constraints a step in every declared coordinate at once would never meet."""
    require_continuous(target, proposal)
    for variable in target.variables:
        if variable.equations:
            other = ", or a 'distribution' proposal with 'dirichlet'" * (variable.type == "simplex")
            raise refuse(
                ("proposal",),
                f"'{variable.name}' is a {variable.type}, and the {proposal} proposal would never keep "
                f"{variable.equations}. Use 'auto'{other}.",
            )


@dataclass(frozen=True, eq=False)
class Walk(Transition):
    """Adds noise that is as likely to point one way as the other. That stays true when angles wrap."""

    noise: Callable[[Random], Node]

    def move(self, random: Random) -> Node:
        """Held apart from its sum, the noise is scaled early, and a step waits only for an addition."""
        return graph.stop_gradient(self.noise(random))

    def step(self, state: Values, random: Random, number: Node) -> Values:
        candidate = candidate_at(self.target, state["position"] + self.move(random))
        return accept(state, candidate, 0.0, random)[0]


@dataclass(frozen=True, eq=False)
class Independent(Transition):
    """Draws candidates without regard to the state, which carries its own log q as "log_proposal".

    An angle is proposed within the one turn about `middle`, so that each point of the circle has one density.
    """

    # A point and its log q, and the log q of any point, up to the same constant.
    propose: Callable[[Random], tuple[Node, Node]]
    log_proposal: Callable[[Node], Node]
    middle: Node

    def log_proposal_at(self, position: Node) -> Node:
        unwrapped = self.middle + self.target.wrap(position - self.middle)
        return self.log_proposal(graph.where(angles(self.target), unwrapped, position))

    def begin(self, position: Node) -> Values:
        return super().begin(position) | {"log_proposal": self.log_proposal_at(position)}

    def step(self, state: Values, random: Random, number: Node) -> Values:
        point, log_proposal = self.propose(random)
        within_turn = graph.all_true(~graph.data(angles(self.target)) | (abs(point - self.middle) <= math.pi))
        log_hastings = graph.where(within_turn, state["log_proposal"] - log_proposal, -np.inf)
        candidate = candidate_at(self.target, point) | {"log_proposal": log_proposal}
        return accept(state, candidate, log_hastings, random)[0]


class Fixed(Proposal):
    """A proposal that runs exactly as written."""

    def __init__(self, transition: Transition) -> None:
        self._transition = transition
        self.random_walk = isinstance(transition, Walk)
        if isinstance(transition, Independent):
            self.independence = Independence(
                lambda random: transition.target.wrap(transition.propose(random)[0]),
                transition.log_proposal_at,
            )

    def transition(self, tuning: Arrays) -> Transition:
        return self._transition
