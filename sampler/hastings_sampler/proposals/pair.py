"""A draw and its density, as read from a `custom` proposal."""

from dataclasses import dataclass

from hastings_sampler import graph
from hastings_sampler.density.target import Target
from hastings_sampler.graph import Node, Random
from hastings_sampler.language.source import Source
from hastings_sampler.limits import Limits
from hastings_sampler.proposals.conditional import Conditional
from hastings_sampler.proposals.expressions import StateExpression, read_state_expression


@dataclass(frozen=True, eq=False)
class Pair(Conditional):
    draw: StateExpression
    # Its log, by element. None is a claim of symmetry.
    density: StateExpression | None

    @classmethod
    def read(
        cls, draw: str, density: str | None, log_density: str | None, target: Target, limits: Limits
    ) -> "Pair":
        expression = read_state_expression(
            Source(draw, ("proposal", "draw")), target, limits, "current", draws=True
        )
        size = target.dimensions
        if expression.value.size != size or expression.value.ndim > 1:
            raise expression.error(
                f"This has shape {list(expression.value.shape)}, but a candidate has the target's {size} "
                f"coordinate{'s' * (size > 1)}. A draw takes a size, as in `normal_rng(0, 1, size={size})`."
            )
        if not expression.is_random:
            raise expression.error("Nothing here is random. Use a draw such as `normal_rng(0, 1)`.")
        for field, text in (("density", density), ("log_density", log_density)):
            if text is not None:
                source, log = Source(text, ("proposal", field)), field == "density"
                return cls(
                    target,
                    expression,
                    read_state_expression(source, target, limits, "proposed", "current", log=log),
                )
        return cls(target, expression, None)

    def point(self, current: Node, random: Random) -> Node:
        return graph.flatten(self.draw.at(random, current=current))

    def log_proposal(self, proposed: Node, current: Node) -> Node:
        if self.density is None:
            return graph.constant(0.0)
        return graph.sum(self.density.at(proposed=proposed, current=current))
