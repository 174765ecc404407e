"""Covariance functions of Gaussian processes: Rasmussen and Williams (2006), chapter 4.

Points are the numbers of a vector, or the rows of a matrix.
"""

import math
from collections.abc import Callable

from hastings_sampler import graph
from hastings_sampler.graph import Node, Shape
from hastings_sampler.language.functions.base import Function, valid


def _pairs(x: Node, other: Node) -> Shape:
    if not 1 <= x.ndim <= 2 or other.ndim != x.ndim or x.shape[1:] != other.shape[1:]:
        shapes = f"{list(x.shape)}" if other is x else f"{list(x.shape)} and {list(other.shape)}"
        raise ValueError(f"Points are the numbers of a vector, or rows of one length, not shape {shapes}.")
    return (x.shape[0], *other.shape)


def _squared_distances(x: Node, other: Node) -> Node:
    gaps = x[:, None] - other
    return gaps * gaps if x.ndim == 1 else graph.sum(gaps * gaps, 2)


def _scaled(sd: Node, correlation: Node, *lengths: Node) -> Node:
    if sd.shape:
        raise ValueError(f"The standard deviation must be one number, not shape {list(sd.shape)}.")
    scales = graph.concatenate([graph.flatten(each) for each in (sd, *lengths)])
    return (
        valid(scales > 0, sd * sd, "The standard deviation and each length must be positive.") * correlation
    )


def _stationary(correlation: Callable[[Node, Node], Node]) -> Function:
    """`correlation` is of the squared distances and a unit, which stay apart as the first are mostly data."""

    def build(x: Node, sd: Node, length: Node, other: Node | None = None) -> Node:
        other = x if other is None else other
        if not length.shape:
            return _scaled(sd, correlation(_squared_distances(x, other), 1 / length), length)
        if length.shape != x.shape[1:]:
            raise ValueError(
                f"Points of shape {list(x.shape[1:])} can't have lengths of {list(length.shape)}."
            )
        squares = _squared_distances(x * (1 / length), other * (1 / length))
        return _scaled(sd, correlation(squares, graph.constant(1.0)), length)

    return Function(build, "x, sd, length, other=", lambda x, sd, length, *other: _pairs(x, (x, *other)[-1]))


def _matern(twice_order: int, factor: Callable[[Node], Node | float]) -> Function:
    def correlation(squares: Node, unit: Node) -> Node:
        r = graph.sqrt(squares) * (math.sqrt(twice_order) * unit)
        return factor(r) * graph.exp(-r)

    return _stationary(correlation)


def _periodic(x: Node, sd: Node, length: Node, period: Node, other: Node | None = None) -> Node:
    if length.shape or period.shape:
        raise ValueError("The length and the period must each be one number.")
    sine = graph.sin(graph.sqrt(_squared_distances(x, x if other is None else other)) * (math.pi / period))
    return _scaled(sd, graph.exp(sine * sine * (-2 / (length * length))), length, period)


COVARIANCE_FUNCTIONS: dict[str, Function] = {
    "exp_quad_cov": _stationary(lambda squares, unit: graph.exp(squares * (-0.5 * unit * unit))),
    "exponential_cov": _matern(1, lambda r: 1.0),
    "matern32_cov": _matern(3, lambda r: 1 + r),
    "matern52_cov": _matern(5, lambda r: 1 + r + r * r * (1 / 3)),
    "periodic_cov": Function(
        _periodic, "x, sd, length, period, other=", lambda x, *rest: _pairs(x, (x, *rest[3:])[-1])
    ),
}
