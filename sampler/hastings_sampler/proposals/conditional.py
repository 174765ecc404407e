"""The Metropolis-Hastings step of a proposal that is given by a draw and its density, q(y | x)."""

from abc import abstractmethod

import numpy as np

from hastings_sampler import graph
from hastings_sampler.chains.fixed import Independent, angles
from hastings_sampler.chains.transition import Transition, accept
from hastings_sampler.graph import Node, Random, Values


class Conditional(Transition):
    @abstractmethod
    def point(self, current: Node, random: Random) -> Node:
        """A draw, with its angles not yet wrapped."""

    @abstractmethod
    def log_proposal(self, proposed: Node, current: Node) -> Node: ...

    def propose(self, current: Node, random: Random) -> tuple[Node, Node]:
        """A candidate and its log Hastings ratio."""
        point = self.point(current, random)
        candidate = self.target.wrap(point)
        # The way back unwinds the turns by which an angle was wrapped, so each move has one reverse.
        back = graph.where(angles(self.target), current + (candidate - point), current)
        forward = self.log_proposal(point, current)
        log_hastings = self.log_proposal(back, candidate) - forward
        return candidate, graph.where(forward > -np.inf, log_hastings, -np.inf)

    def step(self, state: Values, random: Random, number: Node) -> Values:
        position, log_hastings = self.propose(state["position"], random)
        candidate = {"position": position, "log_density": self.target.log_density(position)}
        return accept(state, candidate, log_hastings, random)[0]

    def independent(self, middle: Node) -> Independent:
        """The same step, for a draw and a density that don't read the current position."""
        anywhere = graph.zeros((self.target.dimensions,))

        def propose(random: Random) -> tuple[Node, Node]:
            point = self.point(anywhere, random)
            density = self.log_proposal(point, anywhere)
            # A draw that rounds to where its density is 0 would be taken, and never left. NaN rejects it.
            return point, graph.where(density > -np.inf, density, np.nan)

        return Independent(self.target, propose, lambda x: self.log_proposal(x, anywhere), middle)
