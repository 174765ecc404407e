"""Maps from free real coordinates onto the variables' constraints, with the logs of their Jacobians.

The maps are those of the Stan reference manual ("Constraint transforms"), written so that a value near
either bound keeps its precision. Each acts on rows: the last axis of a variable, with the others flattened.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Target
from hastings_sampler.density.variables import Variable
from hastings_sampler.graph import Array, Node, Operand, Random, Values

# Measured from a bound this far away, a value near zero would lose its digits. Rejection enforces it instead.
FAR_BOUND = 1e6
# Free coordinates within this of zero give unremarkable values.
USUAL_RADIUS = 2.0


class Transform(ABC):
    @abstractmethod
    def forward(self, free: Node) -> tuple[Node, Operand]:
        """The constrained rows, and the log of the Jacobian's determinant."""

    @abstractmethod
    def inverse(self, value: Node) -> Node: ...


@dataclass(frozen=True)
class Identity(Transform):
    def forward(self, free: Node) -> tuple[Node, Operand]:
        return free, 0.0

    def inverse(self, value: Node) -> Node:
        return value


@dataclass(frozen=True)
class HalfLine(Transform):
    """The log of the distance above a bound (`side` 1) or below it (-1)."""

    bound: Node
    side: float

    def forward(self, free: Node) -> tuple[Node, Operand]:
        return self.bound + self.side * graph.exp(free), graph.sum(free)

    def inverse(self, value: Node) -> Node:
        return graph.log(self.side * (value - self.bound))


@dataclass(frozen=True)
class Interval(Transform):
    """The log odds of the place between two bounds. A value is measured from the nearer one."""

    lower: Node
    upper: Node

    def forward(self, free: Node) -> tuple[Node, Operand]:
        width, log_odds = self.upper - self.lower, graph.where(free < 0, free, -free)
        odds = graph.exp(log_odds)
        gap = width * (odds / (1 + odds))
        log_jacobian = graph.sum(log_odds - 2 * graph.log(1 + odds)) + free.size * graph.log(width)
        return graph.where(free < 0, self.lower + gap, self.upper - gap), log_jacobian

    def inverse(self, value: Node) -> Node:
        return graph.log(value - self.lower) - graph.log(self.upper - value)


def _running_sum(rows: Node) -> Node:
    return graph.cumsum(rows.T).T


def _side_by_side(*blocks: Node) -> Node:
    return graph.concatenate([block.T for block in blocks]).T


class Simplex(Transform):
    """Stick breaking: the log odds of each share against the shares after it. Zero gives equal shares."""

    def forward(self, free: Node) -> tuple[Node, Operand]:
        log_odds, edge = free - self._even_odds(free.shape[1]), graph.zeros((free.shape[0], 1))
        log_left = -_running_sum(graph.softplus(log_odds))
        log_shares = _side_by_side(log_odds, edge) + _side_by_side(log_left, log_left[:, -1:])
        return graph.exp(log_shares), graph.sum(log_shares)

    def inverse(self, value: Node) -> Node:
        after = _running_sum(value[:, :0:-1])[:, ::-1]
        return graph.log(value[:, :-1]) - graph.log(after) + self._even_odds(after.shape[1])

    @staticmethod
    def _even_odds(length: int) -> Array:
        return np.asarray(np.log(np.arange(length, 0, -1.0)))


@dataclass(frozen=True)
class Increasing(Transform):
    """The first value, by its own transform, and then the logs of the gaps."""

    first: Transform

    def forward(self, free: Node) -> tuple[Node, Operand]:
        first, log_jacobian = self.first.forward(free[:, :1])
        steps = _side_by_side(first, graph.exp(free[:, 1:]))
        return _running_sum(steps), graph.sum(free[:, 1:]) + log_jacobian

    def inverse(self, value: Node) -> Node:
        return _side_by_side(self.first.inverse(value[:, :1]), graph.log(value[:, 1:] - value[:, :-1]))


@dataclass(frozen=True)
class Mirrored(Transform):
    """Another transform's rows, negated and reversed: its lower bound becomes an upper one."""

    original: Transform

    def forward(self, free: Node) -> tuple[Node, Operand]:
        value, log_jacobian = self.original.forward(free)
        return -value[:, ::-1], log_jacobian

    def inverse(self, value: Node) -> Node:
        return self.original.inverse(-value[:, ::-1])


@dataclass(frozen=True)
class IncreasingBetween(Transform):
    """The gaps from one bound through the values to the other are a simplex."""

    lower: Node
    upper: Node

    def forward(self, free: Node) -> tuple[Node, Operand]:
        width, (gaps, log_jacobian) = self.upper - self.lower, Simplex().forward(free)
        return self.lower + width * _running_sum(gaps[:, :-1]), free.size * graph.log(width) + log_jacobian

    def inverse(self, value: Node) -> Node:
        inner = value[:, 1:] - value[:, :-1]
        return Simplex().inverse(_side_by_side(value[:, :1] - self.lower, inner, self.upper - value[:, -1:]))


def _transform(variable: Variable) -> Transform:
    if variable.type == "simplex":
        return Simplex()
    if variable.type == "angle":
        return Identity()
    reach = FAR_BOUND if variable.lower < 0 < variable.upper else math.inf
    below, above = abs(variable.lower) < reach, abs(variable.upper) < reach
    lower, upper = graph.data(variable.lower), graph.data(variable.upper)
    if variable.type == "ordered":
        if below and above:
            return IncreasingBetween(lower, upper)
        if above:
            return Mirrored(Increasing(HalfLine(-upper, 1.0)))
        return Increasing(HalfLine(lower, 1.0) if below else Identity())
    if below:
        return Interval(lower, upper) if above else HalfLine(lower, 1.0)
    return HalfLine(upper, -1.0) if above else Identity()


def _rows(variable: Variable) -> tuple[int, ...]:
    if variable.type in ("ordered", "simplex", "permutation"):
        return variable.size // variable.shape[-1], variable.shape[-1]
    return (variable.size,)


def _free_shape(variable: Variable) -> tuple[int, ...]:
    *others, length = _rows(variable)
    return *others, length - (variable.type == "simplex")


class Unconstrained:
    """A target's continuous variables as one vector of free reals. Its discrete ones are held apart.

    An angle is its own free coordinate, so the density is periodic in it.
    """

    def __init__(self, target: Target) -> None:
        self.target = target = target.narrowed
        self._transforms = {v: _transform(v) for v in target.variables if not v.discrete}
        # Where each continuous variable's free coordinates lie.
        self.places: dict[Variable, slice] = {}
        self.dimensions = 0
        for variable in self._transforms:
            start, self.dimensions = self.dimensions, self.dimensions + math.prod(_free_shape(variable))
            self.places[variable] = slice(start, self.dimensions)
        # Which free coordinates are angles, and which are logs of something.
        self.periodic, self.logarithmic = np.zeros((2, self.dimensions), bool)
        for variable, place in self.places.items():
            self.periodic[place] = variable.type == "angle"
            self.logarithmic[place] = not isinstance(self._transforms[variable], Identity)
            if self._transforms[variable] == Increasing(Identity()):
                self.logarithmic[place][:: variable.shape[-1]] = False

    def constrain(self, free: Node) -> tuple[Values, Node]:
        """The continuous variables by name, and the log Jacobian. Rounding can put a value on its bound."""
        values, total = {}, graph.constant(0.0)
        for variable, transform in self._transforms.items():
            rows = graph.reshape(free[self.places[variable]], _free_shape(variable))
            value, log_jacobian = transform.forward(rows)
            values[variable.name] = variable.wrap(graph.reshape(value, variable.shape))
            total += log_jacobian
        return values, total

    def unconstrain(self, position: Node) -> Node:
        values = self.target.split(position)
        pieces = [
            graph.flatten(transform.inverse(graph.reshape(values[variable.name], _rows(variable))))
            for variable, transform in self._transforms.items()
        ]
        return graph.concatenate(pieces) if pieces else graph.zeros((0,))

    def point(self, free: Node, discrete: Values | None = None) -> Values:
        """The "position" at these free coordinates and discrete variables, and two log densities there.

        "log_density" is that of the free coordinates, which has the Jacobian, and "declared_density" is the
        target's own. Both are -inf outside the constraints.
        """
        values, log_jacobian = self.constrain(free)
        values |= discrete or {}
        inside, formula = self.target.contains(values), self.target.at(self.target.formula, values)
        return {
            "position": self.target.join(values),
            "log_density": graph.where(inside, formula + log_jacobian, -np.inf),
            "declared_density": graph.where(inside, formula, -np.inf),
        }


def _random_integers(variable: Variable, random: Random, radius: Node) -> Node:
    lower, upper = graph.data(np.ceil(variable.lower)), graph.data(np.floor(variable.upper))
    nearest_zero = graph.minimum(graph.maximum(lower, 0.0), upper)
    whole_range = (upper - lower < FAR_BOUND) & (radius >= USUAL_RADIUS)
    reach = graph.where(whole_range, FAR_BOUND, graph.floor(radius + 0.5))
    low, high = graph.maximum(lower, nearest_zero - reach), graph.minimum(upper, nearest_zero + reach)
    shares = random.uniform(variable.shape)
    if variable.size > 1:
        # Each start leans low or high as a whole. Else all would have much the same sum, and miss a phase.
        shares = graph.inv_logit(graph.logit(shares) + 4 * (2 * random.uniform() - 1))
    return graph.minimum(low + graph.floor(shares * (high - low + 1)), high)


def _random_permutations(variable: Variable, random: Random) -> Node:
    """The inside-out shuffle of Fisher and Yates."""
    count, length = _rows(variable)
    rows, shares = graph.arange(count), random.uniform((length, count))

    def insert(item: Node, carried: Values) -> Values:
        place = graph.floor(shares[item] * (item + 1))
        moved = graph.scatter(carried["order"], [rows, item], carried["order"][rows, place])
        return {"order": graph.scatter(moved, [rows, place], item)}

    order = graph.repeat(length, {"order": graph.zeros((count, length))}, insert)["order"]
    return graph.reshape(order, variable.shape)


def random_position(target: Target, random: Random, radius: Node) -> Node:
    """A spread-out position of the right form for every type of variable, about `radius` from the origin.

    A bounded value's distance from its bound ranges from about 1 / radius to radius.
    """
    space = Unconstrained(target)
    log_radius = graph.minimum(radius, USUAL_RADIUS + abs(graph.log(radius / USUAL_RADIUS)))
    reach = graph.where(space.periodic, math.pi, graph.where(space.logarithmic, log_radius, radius))
    values, _ = space.constrain(reach * (2 * random.uniform((space.dimensions,)) - 1))
    for variable in target.variables:
        if variable.type == "integer":
            values[variable.name] = _random_integers(variable, random, radius)
        elif variable.type == "permutation":
            values[variable.name] = _random_permutations(variable, random)
    return target.join(values)
