"""Maps that place values about a location, at a scale: declared offsets, and non-centred hierarchies."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.bijections import Bijection, HalfLine, may_be_infinite, total
from hastings_sampler.density.cancellation import snapped
from hastings_sampler.graph import Array, Node, Operand, Values


def _beyond(value: Node, location: Node) -> Node:
    """A value that has rounded onto its location tells nothing of its coordinate, so that is taken for 0."""
    return snapped(value - location, abs(location))


class Located(Bijection):
    @abstractmethod
    def parts(self, free: Node) -> tuple[Node, Node]:
        """An anchor and a deviation that add up to the value, and keep the digits that their sum loses."""

    def logarithmic(self, length: int) -> bool:
        return False


@dataclass(frozen=True)
class Affine(Located):
    location: Node
    scale: Node

    def parts(self, free: Node) -> tuple[Node, Node]:
        return self.location, self.scale * free

    def forward(self, free: Node) -> tuple[Node, Operand]:
        return graph.add(*self.parts(free)), total(graph.log(self.scale), free)

    def inverse(self, value: Node) -> Node:
        return _beyond(value, self.location) / self.scale


@dataclass(frozen=True)
class Series(Affine):
    """Each element's location is `level + memory * the one before`. That before them all is `first`."""

    level: Node
    memory: Node
    first: Node

    def forward(self, free: Node) -> tuple[Node, Operand]:
        memory, shocks = graph.broadcast(self.memory, free.shape), self.level + self.scale * free

        def step(number: Node, carried: Values) -> tuple[Values, Values]:
            value = {"value": memory[number] * carried["value"] + shocks[number]}
            return value, value

        values = graph.scan(free.size, {"value": self.first}, step)[1]["value"]
        return values, total(graph.log(self.scale), free)


@dataclass(frozen=True)
class Correlated(Located):
    """`location + factor @ free`, for a lower triangular factor and a vector, or a matrix of columns."""

    location: Node
    factor: Node

    def parts(self, free: Node) -> tuple[Node, Node]:
        return self.location, graph.where(np.tri(free.shape[0], dtype=bool), self.factor, 0.0) @ free

    def forward(self, free: Node) -> tuple[Node, Operand]:
        return graph.add(*self.parts(free)), total(graph.log(graph.diagonal(self.factor)), free)

    def inverse(self, value: Node) -> Node:
        return graph.solve_lower(self.factor, _beyond(value, self.location))


@dataclass(frozen=True)
class Confined(Located):
    """`lower + scale * (softplus(t) - softplus(t - width / scale))`, where t is 0 at the lower bound.

    Far from both bounds that is affine, and near either the coordinate is the log of the distance from it.
    """

    location: Node
    scale: Node
    lower: Node | None
    upper: Node | None

    @property
    def _ends(self) -> list[tuple[Node, float]]:
        """Each bound, and which way is inwards. One that is infinite is put merely out of reach."""
        ends = [(end, side) for end, side in ((self.lower, 1.0), (self.upper, -1.0)) if end is not None]
        return [
            (graph.where(abs(end) < 1e300, end, -side * 1e300) if may_be_infinite(end) else end, side)
            for end, side in ends
        ]

    def _frame(self) -> tuple[Node, Node, Node]:
        """The nearest point to the location, a scale within the width, and the coordinate of the mass."""
        ends, centre, scale, shift = self._ends, self.location, self.scale, graph.constant(0.0)
        if ends[1:]:
            scale = scale / (1 + scale / (ends[1][0] - ends[0][0]))
        for end, side in ends:
            outside = side * (end - self.location)
            centre = graph.where(outside > 0, end, centre)
            shift -= side * graph.log(1 + graph.where(outside > 0, outside, 0.0) / scale)
        return centre, scale, shift

    def _placed(self, free: Node) -> tuple[Node, Node, Node]:
        (centre, scale, shift), ends = self._frame(), self._ends
        anchor, straight, bends, log_jacobian = centre, free + shift, [], total(graph.log(scale), free)
        for end, side in ends:
            room = side * (free + shift + (centre - end) / scale)
            bend = graph.softplus(-abs(room))
            anchor, straight = graph.where(room < 0, end, anchor), graph.where(room < 0, 0.0, straight)
            bends.append(side * bend)
            log_jacobian += graph.sum(graph.where(room < 0, room, 0.0) - bend)
        if ends[1:]:
            log_jacobian += total(graph.log1m_exp((ends[0][0] - ends[1][0]) / scale), free)
        return anchor, scale * sum(bends, straight), log_jacobian

    def parts(self, free: Node) -> tuple[Node, Node]:
        return self._placed(free)[:2]

    def forward(self, free: Node) -> tuple[Node, Operand]:
        anchor, deviation, log_jacobian = self._placed(free)
        return anchor + deviation, log_jacobian

    def inverse(self, value: Node) -> Node:
        centre, scale, shift = self._frame()
        bends = [side * graph.log1m_exp(side * (end - value) / scale) for end, side in self._ends]
        return sum(bends, _beyond(value, centre) / scale - shift)

    def logarithmic(self, length: int) -> bool:
        return True


@dataclass(frozen=True)
class Composed(Bijection):
    inner: Bijection
    outer: Bijection

    def forward(self, free: Node) -> tuple[Node, Operand]:
        middle, first = self.inner.forward(free)
        value, second = self.outer.forward(middle)
        return value, graph.add(first, second)

    def inverse(self, value: Node) -> Node:
        return self.inner.inverse(self.outer.inverse(value))

    def logarithmic(self, length: int) -> Array | bool:
        return self.outer.logarithmic(length)


@dataclass(frozen=True)
class Linked(Composed):
    """A value whose log or log odds, which is the outer map's inverse as a formula writes it, is located."""

    link: Callable[[Node], Node]


def located(location: Node, scale: Node, lower: Node | None, upper: Node | None) -> Bijection:
    """The map that suits these bounds. One bounded by its location may have any tail, so takes a log."""
    if lower is None and upper is None:
        return Affine(location, scale)
    for end, other, side in ((lower, upper, 1.0), (upper, lower, -1.0)):
        if end is not None and other is None and graph.all_true(graph.equal(end, location)).value:
            return Composed(Affine(graph.log(scale), graph.constant(1.0)), HalfLine(end, side))
    return Confined(location, scale, lower, upper)
