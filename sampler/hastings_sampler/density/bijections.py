"""Maps from free real coordinates onto constrained numbers and vectors, with the logs of their Jacobians.

They are written so that a value near either bound keeps its precision. Those of vectors act on rows.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Array, Node, Operand


class Bijection(ABC):
    @abstractmethod
    def forward(self, free: Node) -> tuple[Node, Operand]:
        """The constrained values, and the log of the Jacobian's determinant."""

    @abstractmethod
    def inverse(self, value: Node) -> Node: ...

    def logarithmic(self, length: int) -> Array | bool:
        """Which of a row's free coordinates are logs of something."""
        return True

    def periodic(self, length: int) -> Array | bool:
        return False


def total(terms: Node, like: Node) -> Node:
    """The sum of the terms, once they are broadcast to the shape of `like`."""
    return graph.sum(terms) * (like.size // terms.size)


@dataclass(frozen=True)
class Identity(Bijection):
    def forward(self, free: Node) -> tuple[Node, Operand]:
        return free, 0.0

    def inverse(self, value: Node) -> Node:
        return value

    def logarithmic(self, length: int) -> bool:
        return False


class Circle(Identity):
    """An angle is its own free coordinate, so the density is periodic in it."""

    def forward(self, free: Node) -> tuple[Node, Operand]:
        return wrap(free), 0.0

    def periodic(self, length: int) -> bool:
        return True


def wrap(angle: Node) -> Node:
    """Into [-pi, pi)."""
    wrapped = angle - 2 * math.pi * graph.floor(angle / (2 * math.pi) + 0.5)
    return graph.where((wrapped < -math.pi) | (wrapped >= math.pi), -math.pi, wrapped)


@dataclass(frozen=True)
class HalfLine(Bijection):
    """The log of the distance above a bound (`side` 1) or below it (-1)."""

    bound: Node
    side: Node | float

    def forward(self, free: Node) -> tuple[Node, Operand]:
        return self.bound + self.side * graph.exp(free), graph.sum(free)

    def inverse(self, value: Node) -> Node:
        return graph.log(self.side * (value - self.bound))


@dataclass(frozen=True)
class Interval(Bijection):
    """The log odds of the place between two bounds. A value is measured from the nearer one."""

    lower: Node
    upper: Node

    def forward(self, free: Node) -> tuple[Node, Operand]:
        width, log_odds = self.upper - self.lower, graph.where(free < 0, free, -free)
        odds = graph.exp(log_odds)
        gap = width * (odds / (1 + odds))
        log_jacobian = graph.sum(log_odds - 2 * graph.log(1 + odds)) + total(graph.log(width), free)
        return graph.where(free < 0, self.lower + gap, self.upper - gap), log_jacobian

    def inverse(self, value: Node) -> Node:
        return graph.log(value - self.lower) - graph.log(self.upper - value)


@dataclass(frozen=True)
class AroundZero(Bijection):
    """`Interval` for bounds on either side of zero, or `HalfLine` for one bound, which zero is within.

    The coordinate is shifted to be 0 at zero, so that small values keep their digits.
    """

    bound: Node
    upper: Node | None

    def forward(self, free: Node) -> tuple[Node, Operand]:
        if self.upper is None:
            return -self.bound * graph.expm1(free), graph.sum(free) + total(graph.log(abs(self.bound)), free)
        below, above, downwards = -1 / self.bound, 1 / self.upper, free < 0
        log_odds = graph.where(downwards, free, -free)
        change = graph.expm1(log_odds)
        divisor = (below + above) + change * graph.where(downwards, above, below)
        log_jacobian = graph.sum(log_odds - 2 * graph.log(divisor)) + total(graph.log(below + above), free)
        return graph.where(downwards, change, -change) / divisor, log_jacobian

    def inverse(self, value: Node) -> Node:
        return graph.log1p(-value / self.bound) - (
            0.0 if self.upper is None else graph.log1p(-value / self.upper)
        )


@dataclass(frozen=True)
class PartlyBounded(Bijection):
    """Each element by the map that suits whichever of its bounds are finite."""

    lower: Node
    upper: Node

    def _cases(self) -> tuple[Node, Node, Interval, HalfLine]:
        """Each map is given harmless bounds where it isn't the one, so that its gradient stays finite."""
        below, above = graph.is_finite(self.lower), graph.is_finite(self.upper)
        both, one = below & above, below ^ above
        bound = graph.where(one, graph.where(below, self.lower, self.upper), 0.0)
        interval = Interval(graph.where(both, self.lower, 0.0), graph.where(both, self.upper, 1.0))
        return both, one, interval, HalfLine(bound, graph.where(below, 1.0, -1.0))

    def forward(self, free: Node) -> tuple[Node, Operand]:
        both, one, interval, half_line = self._cases()
        inside, first = interval.forward(graph.where(both, free, 0.0))
        beyond, second = half_line.forward(graph.where(one, free, 0.0))
        unused = total(graph.where(both, 0.0, math.log(0.25)), free)
        return graph.where(both, inside, graph.where(one, beyond, free)), first - unused + second

    def inverse(self, value: Node) -> Node:
        both, one, interval, half_line = self._cases()
        return graph.where(both, interval.inverse(value), graph.where(one, half_line.inverse(value), value))

    def logarithmic(self, length: int) -> Array | bool:
        bounded = (graph.is_finite(self.lower) | graph.is_finite(self.upper)).value
        return True if bounded is None else bounded


def may_be_infinite(bound: Node) -> bool:
    nodes = graph.ordered([bound], lambda node: node.args if node.kind == "real" else ())
    return any(node.value is not None and np.isinf(node.value).any() for node in nodes)


def _leaves_room(distance: Node) -> bool:
    """Whether zero is known to be at a moderate distance from a bound, and so a fair place to start."""
    return distance.value is not None and bool(((distance.value > 1e-6) & (distance.value < 1e6)).all())


def between(lower: Node | None, upper: Node | None) -> Bijection:
    """The elementwise map for these bounds."""
    if any(bound is not None and may_be_infinite(bound) for bound in (lower, upper)):
        return PartlyBounded(
            graph.constant(-np.inf) if lower is None else lower,
            graph.constant(np.inf) if upper is None else upper,
        )
    if lower is None and upper is not None and _leaves_room(upper):
        return AroundZero(upper, None)
    if lower is not None and _leaves_room(-lower) and (upper is None or _leaves_room(-upper / lower)):
        return AroundZero(lower, upper)
    if lower is not None:
        return HalfLine(lower, 1.0) if upper is None else Interval(lower, upper)
    return Identity() if upper is None else HalfLine(upper, -1.0)


def running_sum(rows: Node) -> Node:
    return graph.cumsum(rows.T).T


def side_by_side(*blocks: Node) -> Node:
    return graph.concatenate([block.T for block in blocks]).T


class Simplex(Bijection):
    """Stick breaking: the log odds of each share against the shares after it. Zero gives equal shares."""

    def forward(self, free: Node) -> tuple[Node, Operand]:
        log_odds, edge = free - self._even_odds(free.shape[1]), graph.zeros((free.shape[0], 1))
        log_left = -running_sum(graph.softplus(log_odds))
        log_shares = side_by_side(log_odds, edge) + side_by_side(log_left, log_left[:, -1:])
        return graph.exp(log_shares), graph.sum(log_shares)

    def inverse(self, value: Node) -> Node:
        after = running_sum(value[:, :0:-1])[:, ::-1]
        return graph.log(value[:, :-1]) - graph.log(after) + self._even_odds(after.shape[1])

    @staticmethod
    def _even_odds(length: int) -> Array:
        return np.asarray(np.log(np.arange(length, 0, -1.0)))


@dataclass(frozen=True)
class Increasing(Bijection):
    """The first value, by its own map, and then the logs of the gaps."""

    first: Bijection

    def forward(self, free: Node) -> tuple[Node, Operand]:
        first, log_jacobian = self.first.forward(free[:, :1])
        steps = side_by_side(first, graph.exp(free[:, 1:]))
        return running_sum(steps), graph.sum(free[:, 1:]) + log_jacobian

    def inverse(self, value: Node) -> Node:
        return side_by_side(self.first.inverse(value[:, :1]), graph.log(value[:, 1:] - value[:, :-1]))

    def logarithmic(self, length: int) -> Array:
        return np.asarray((np.arange(length) > 0) | self.first.logarithmic(1))


@dataclass(frozen=True)
class Mirrored(Bijection):
    """Another map's rows, negated and reversed: its lower bound becomes an upper one."""

    original: Bijection

    def forward(self, free: Node) -> tuple[Node, Operand]:
        value, log_jacobian = self.original.forward(free)
        return -value[:, ::-1], log_jacobian

    def inverse(self, value: Node) -> Node:
        return self.original.inverse(-value[:, ::-1])


@dataclass(frozen=True)
class IncreasingBetween(Bijection):
    """The gaps from one bound through the values to the other are a simplex."""

    lower: Node
    upper: Node

    def forward(self, free: Node) -> tuple[Node, Operand]:
        width, (gaps, log_jacobian) = self.upper - self.lower, Simplex().forward(free)
        return self.lower + width * running_sum(gaps[:, :-1]), total(graph.log(width), free) + log_jacobian

    def inverse(self, value: Node) -> Node:
        inner = value[:, 1:] - value[:, :-1]
        return Simplex().inverse(side_by_side(value[:, :1] - self.lower, inner, self.upper - value[:, -1:]))


class SumToZero(Bijection):
    """An orthonormal basis of the rows that sum to zero: the reflection that takes the last axis to ones."""

    def forward(self, free: Node) -> tuple[Node, Operand]:
        root, sums = math.sqrt(free.shape[1] + 1), graph.sum(free, 1)[:, None]
        return side_by_side(free - sums * (1 / (root * (root - 1))), sums * (1 / root)), 0.0

    def inverse(self, value: Node) -> Node:
        return value[:, :-1] + value[:, -1:] * (1 / (math.sqrt(value.shape[1]) - 1))

    def logarithmic(self, length: int) -> bool:
        return False


def partial_correlations(angles: Node) -> tuple[Node, Node]:
    """tanh, and the log of sech: a share of a unit length, and the log of the share that it leaves."""
    size = abs(angles)
    return graph.tanh(angles), math.log(2) - size - graph.softplus(-2 * size)


def mercator(share: Node, rest: Node) -> Node:
    """The inverse of that, from an element and the length of those after it. At a pole, a point near it."""
    return graph.asinh(share / graph.where(rest > 0, rest, 1e-8))


def lengths_after(rows: Node) -> Node:
    """For each element but the last, the length of the rest of its row."""
    return graph.sqrt(running_sum((rows * rows)[:, :0:-1])[:, ::-1])


class Sphere(Bijection):
    """Mercator's projection in any number of dimensions: latitudes, then one longitude.

    Each latitude is scaled to have a spread near 1 on the uniform sphere. The measure is that of the surface.
    """

    def forward(self, free: Node) -> tuple[Node, Operand]:
        longitude, powers = free[:, -1:], np.arange(free.shape[1], 1, -1.0)
        circle = side_by_side(graph.cos(longitude), graph.sin(longitude))
        if not powers.size:
            return circle, 0.0
        shares, log_left = partial_correlations(free[:, :-1] * powers**-0.5)
        left = graph.exp(running_sum(log_left))
        value = side_by_side(shares[:, :1], shares[:, 1:] * left[:, :-1], circle * left[:, -1:])
        return value, graph.sum(log_left * powers - 0.5 * np.log(powers))

    def inverse(self, value: Node) -> Node:
        longitude, powers = (
            graph.atan2(value[:, -1:], value[:, -2:-1]),
            np.arange(value.shape[1] - 1, 1, -1.0),
        )
        return side_by_side(mercator(value[:, :-2], lengths_after(value)[:, :-1]) * powers**0.5, longitude)

    def logarithmic(self, length: int) -> Array:
        return np.arange(length) < length - 1

    def periodic(self, length: int) -> Array:
        return ~self.logarithmic(length)
