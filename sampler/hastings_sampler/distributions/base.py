"""What every distribution is made of, and the checks that they all share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.variables import Variable, VariableType
from hastings_sampler.distributions.parameters import POSITIVE, REAL, Parameter, ParameterError, Signature
from hastings_sampler.distributions.tails import ABOVE, BELOW, Mass, Tails, quantile
from hastings_sampler.graph import Node, Operand, Random, Shape, Values
from hastings_sampler.graph.elementwise import stop_gradient
from hastings_sampler.graph.logspace.probability import probability

_LONGEST = 10**9


class Distribution(ABC):
    """A distribution with its arguments, which may be arrays and may depend on a target's variables.

    A subclass declares its `Parameter`s in order, and its docstring is its formula in the catalogue. It
    writes `_log_density`, `_draw` and, unless it is multivariate, `_tails`, for valid parameters alone.
    Invalid ones are refused where they are known, and give NaN where they are not.
    """

    name: ClassVar[str]
    # Parameters for the catalogue and the shared tests.
    example: ClassVar[dict[str, Any]]
    discrete: ClassVar[bool] = False
    multivariate: ClassVar[bool] = False
    # The names of the parameters that shift and stretch it, if it has both.
    location_and_scale: ClassVar[tuple[str, str] | None] = None
    # The type of a variable that has this distribution.
    variable_type: ClassVar[VariableType] = "real"
    _signature: ClassVar[Signature] = Signature("", ())

    def __init_subclass__(cls) -> None:
        declared = tuple(value for value in vars(cls).values() if isinstance(value, Parameter))
        cls._signature = Signature(getattr(cls, "name", ""), declared or cls._signature.parameters)

    def __init__(self, arguments: Values) -> None:
        self.arguments = arguments
        given = [parameter for parameter in self.parameters() if parameter.name in arguments]
        # The shape of the array of independent draws that the arguments describe, and that of each draw.
        self.batch = self._batch(given)
        self.event = self._event()
        self._valid = [self._check(parameter) for parameter in given]

    @classmethod
    def bind(cls, positional: Sequence[Operand] = (), named: Mapping[str, Operand] | None = None) -> Self:
        """Raises ParameterError."""
        return cls(cls._signature.match(positional, named or {}))

    @classmethod
    def parameters(cls) -> tuple[Parameter, ...]:
        return cls._signature.parameters

    @classmethod
    def signature(cls) -> str:
        return str(cls._signature)

    @property
    def shape(self) -> Shape:
        return self.batch + self.event

    def log_density(self, x: Operand) -> Node:
        """Normalised, for each element of x, or each vector or matrix in its last axes if `multivariate`."""
        x = self._fitted(x)
        return self._if_valid(graph.where(self._outside(x), -np.inf, self._log_density(x)))

    def tails(self, x: Operand) -> Tails:
        """For each element of x, which may be any number."""
        if self.multivariate:
            raise ParameterError(f"{self.name} is multivariate, so it has no CDF and can't be truncated.")
        x, (low, high) = self._fitted(x), self.ends()
        below, above = x < low if self.discrete else x <= low, x >= high
        # A sum over the support must not start from far outside it.
        inside = self._tails(graph.where(below | above, low, graph.floor(x)) if self.discrete else x)
        shape = np.broadcast_shapes(x.shape, self.batch)
        found = inside.unless(above, ABOVE).unless(below, BELOW)
        return Tails(*(graph.broadcast(self._if_valid(tail), shape) for tail in found))

    def log_cdf(self, x: Operand) -> Node:
        return self.tails(x).lower

    def log_ccdf(self, x: Operand) -> Node:
        return self.tails(x).upper

    def cdf(self, x: Operand) -> Node:
        return probability(*self.tails(x))

    def ccdf(self, x: Operand) -> Node:
        return probability(*self.tails(x).mirrored)

    def between(self, start: Node, stop: Node) -> Mass:
        """P(start < X <= stop)"""
        return Mass.between(self.tails(start), self.tails(stop))

    def inverse_cdf(self, p: Operand) -> Node:
        """The least x whose CDF is at least p."""
        log_odds = graph.logit(p) + graph.zeros(self.batch)
        low, high = (graph.convert(end, "real") for end in self.ends())
        if self.discrete:
            return quantile(log_odds, self.tails, low - 1, graph.minimum(high, 2.0**53), whole=True)
        x = stop_gradient(quantile(log_odds, self.tails, low, high, whole=False))
        # A Newton step of length 0, for the sake of its gradient.
        lower, upper = self.tails(x)
        miss = log_odds - (lower - upper)
        step = (miss - stop_gradient(miss)) * stop_gradient(graph.exp(lower + upper - self.log_density(x)))
        return self._if_valid(
            graph.where(log_odds <= -np.inf, low, graph.where(graph.is_nan(step), x, x + step))
        )

    def workspace(self, x: Shape) -> Shape:
        """The largest array that the tails at an x of this shape need. Check it against the limits first."""
        shape = _broadcast(x, self.batch) or ()
        return shape if self._terms() == 1 else (*shape, self._terms())

    def ends(self) -> tuple[Operand, Operand]:
        """Where the CDF leaves 0, and where it reaches 1."""
        return self._bounds()

    def contains(self, x: Operand) -> Node:
        """Whether x is within the support's bounds, in the shape of `log_density`."""
        x = self._fitted(x)
        batch = np.broadcast_shapes(self.batch, x.shape[: x.ndim - len(self.event)])
        return graph.broadcast(~self._outside(x), batch)

    def draw(self, random: Random, shape: Shape | None = None) -> Node:
        """An array of independent draws. A multivariate distribution adds its own axes to `shape`."""
        size = self.batch if shape is None else tuple(shape)
        if _broadcast(size, self.batch) != size:
            raise ParameterError(
                f"Parameters of shape {list(self.batch)} can't give {self.name} draws of shape {list(size)}."
            )
        draws = graph.convert(self._draw(random, size), "real")
        for valid in self._valid:
            draws = graph.where(graph.reshape(valid, valid.shape + (1,) * len(self.event)), draws, np.nan)
        return draws

    def variable(self, name: str) -> Variable:
        """A variable whose constraints hold the support of every element."""
        lower, upper = (graph.as_node(end).value for end in self._bounds())
        return Variable(
            name,
            self.shape,
            self.variable_type,
            -math.inf if lower is None else float(np.min(lower, initial=np.inf)),
            math.inf if upper is None else float(np.max(upper, initial=-np.inf)),
        )

    @abstractmethod
    def _log_density(self, x: Node) -> Node: ...

    def _draw(self, random: Random, size: Shape) -> Node:
        """By inversion, for those that have no quicker way."""
        return self.inverse_cdf(random.uniform(size))

    def _tails(self, x: Node) -> Tails:
        """For an x between the ends, which is whole if the distribution is discrete."""
        raise ParameterError(f"{self.name} has no CDF.")

    def _terms(self) -> int:
        """Those that `_tails` sums for each element: categories, or the points of a quadrature."""
        return 1

    def _if_valid(self, log: Node) -> Node:
        # A term of its own, so that a scalar's check stays out of a sum over observations.
        for valid in self._valid:
            log += graph.where(valid, 0.0, np.nan)
        return log

    def _bounds(self) -> tuple[Operand, Operand]:
        return -math.inf, math.inf

    def _outside(self, x: Node) -> Node:
        """False for NaN, so that a NaN's density is NaN."""
        return graph.constant(False)

    def _event(self) -> Shape:
        return ()

    def _require(self, condition: Node, message: str, parameter: str | None = None) -> None:
        """Adds a condition that joins several parameters."""
        if condition.value is not None and not condition.value.all():
            raise ParameterError(message, parameter)
        self._valid.append(condition)

    def _length(self, parameter: str, items: str, least: int = 1) -> int:
        """Of a parameter that is a vector."""
        shape = self.arguments[parameter].shape
        if not shape or shape[-1] < least:
            raise ParameterError(
                f"The parameter '{parameter}' of {self.name} must be a list of {items}.", parameter
            )
        return shape[-1]

    def _known_size(self, parameter: str) -> int:
        """A parameter that gives a length of the value."""
        size = self.arguments[parameter]
        if size.value is None or size.shape or not 1 <= size.value <= _LONGEST:
            message = f"must be one whole number from 1 to {_LONGEST:,}, and known from the data"
            raise ParameterError(f"The parameter '{parameter}' of {self.name} {message}.", parameter)
        return int(size.value)

    def _check(self, parameter: Parameter) -> Node:
        value = self.arguments[parameter.name]
        valid = parameter.check(self.name, value)
        batch_axes = len(parameter.batch(value.shape))
        return graph.all_true(valid, range(batch_axes, valid.ndim)) if valid.ndim > batch_axes else valid

    def _batch(self, given: Sequence[Parameter]) -> Shape:
        shapes = {parameter.name: self.arguments[parameter.name].shape for parameter in given}
        batch = _broadcast(*(each.batch(shapes[each.name]) for each in given))
        if batch is None:
            listed = " and ".join(f"'{name}' has shape {list(shape)}" for name, shape in shapes.items())
            raise ParameterError(f"The parameters of {self.name} don't fit together: {listed}.")
        return batch

    def _fitted(self, x: Operand) -> Node:
        x = graph.convert(x, "real")
        if _broadcast(x.shape, self.shape) is None or (
            self.event and x.shape[-len(self.event) :] != self.event
        ):
            raise ParameterError(
                f"The value has shape {list(x.shape)}, but the parameters of {self.name} "
                f"describe values of shape {list(self.shape)}."
            )
        return x


class LocationScale(Distribution):
    """A standard distribution, shifted and stretched. One with more parameters declares them all again."""

    location_and_scale: ClassVar[tuple[str, str] | None] = ("loc", "scale")
    example: ClassVar[dict[str, Any]] = {"loc": 1, "scale": 2}
    loc = Parameter(REAL, 0)
    scale = Parameter(POSITIVE, 1)

    def _score(self, x: Node) -> Node:
        return (x - self.loc) * (1 / self.scale)


class Positive(Distribution):
    """A distribution on the numbers from 0 up."""

    def _bounds(self) -> tuple[Operand, Operand]:
        return 0.0, math.inf

    def _outside(self, x: Node) -> Node:
        return (x < 0) | graph.equal(x, np.inf)


class Discrete(Distribution):
    """A distribution on the whole numbers within its bounds, which are by default those from 0 up."""

    discrete = True
    variable_type = "integer"

    def _bounds(self) -> tuple[Operand, Operand]:
        return 0.0, math.inf

    def _outside(self, x: Node) -> Node:
        lower, upper = self._bounds()
        return (x < lower) | (x > upper) | (~(graph.is_whole(x) & (x < np.inf)) & ~graph.is_nan(x))


def along(values: Node) -> Node:
    """With a last axis, to broadcast along vectors."""
    return graph.reshape(values, (*values.shape, 1))


def _broadcast(*shapes: Shape) -> Shape | None:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        return None
