"""A draw and its density, as read from a `custom` proposal, and the step that they make."""

from dataclasses import dataclass

import numpy as np

from hastings_sampler import graph
from hastings_sampler.chains.fixed import angles
from hastings_sampler.chains.transition import Transition, accept
from hastings_sampler.density.target import Target
from hastings_sampler.graph import Node, Random, Values
from hastings_sampler.language.source import Source
from hastings_sampler.limits import Limits
from hastings_sampler.proposals.expressions import Formula, read_formula


@dataclass(frozen=True, eq=False)
class Pair(Transition):
    draw: Formula
    # Its log, by element. None is a claim of symmetry.
    density: Formula | None

    @classmethod
    def read(
        cls, draw: str, density: str | None, log_density: str | None, target: Target, limits: Limits
    ) -> "Pair":
        formula = read_formula(Source(draw, ("proposal", "draw")), target, limits, "current", draws=True)
        size = target.dimensions
        if formula.value.size != size or formula.value.ndim > 1:
            raise formula.error(
                f"This has shape {list(formula.value.shape)}, but a candidate has the target's {size} "
                f"coordinate{'s' * (size > 1)}. A draw takes a size, as in `normal_rng(0, 1, size={size})`."
            )
        if not formula.is_random:
            raise formula.error("Nothing here is random. Use a draw such as `normal_rng(0, 1)`.")
        for field, text in (("density", density), ("log_density", log_density)):
            if text is not None:
                source, log = Source(text, ("proposal", field)), field == "density"
                return cls(
                    target, formula, read_formula(source, target, limits, "proposed", "current", log=log)
                )
        return cls(target, formula, None)

    def point(self, current: Node, random: Random) -> Node:
        """A draw, with its angles not yet wrapped."""
        return graph.flatten(self.draw.at(random, current=current))

    def log_proposal(self, proposed: Node, current: Node) -> Node:
        if self.density is None:
            return graph.constant(0.0)
        return graph.sum(self.density.at(proposed=proposed, current=current))

    def propose(self, current: Node, random: Random) -> tuple[Node, Node]:
        """A candidate and its log Hastings ratio."""
        point = self.point(current, random)
        candidate = self.target.wrap(point)
        # The way back unwinds the turns by which an angle was wrapped, so each move has one reverse.
        back = graph.where(angles(self.target), current + (candidate - point), current)
        forward = self.log_proposal(point, current)
        return candidate, graph.where(
            forward > -np.inf, self.log_proposal(back, candidate) - forward, -np.inf
        )

    def step(self, state: Values, random: Random, number: Node) -> Values:
        position, log_hastings = self.propose(state["position"], random)
        candidate = {"position": position, "log_density": self.target.log_density(position)}
        return accept(state, candidate, log_hastings, random)[0]
