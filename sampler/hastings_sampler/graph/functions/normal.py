"""The normal distribution function, its log, and `erf`, with their relative accuracy kept in the tails."""

import math

from hastings_sampler.graph.elementwise import function, multiply_add, where
from hastings_sampler.graph.exponential import log, polynomial
from hastings_sampler.graph.functions.coefficients import ERF, MILLS
from hastings_sampler.graph.functions.logistic import exp_of_negative
from hastings_sampler.graph.functions.pieces import at_most, leading_bits, special, times_sign
from hastings_sampler.graph.functions.powers import exp_of_product
from hastings_sampler.graph.node import Node

_PEAK = 1 / math.sqrt(2 * math.pi)


@function(lambda z: special("erfcx")(z / math.sqrt(2)) / 2, lambda y, z: (z * y - _PEAK,), cost=48)
def scaled_tail(z: Node) -> Node:
    """Phi(-z) exp(z^2 / 2), for z >= 0."""
    bounded = at_most(z, 1e300)
    return polynomial((bounded - 4.0) / (bounded + 4.0), MILLS) / (1.0 + z)


def _tail(z: Node) -> Node:
    """Phi(-z), for z >= 0."""
    high = leading_bits(z)
    return scaled_tail(z) * exp_of_product(z, -0.5 * high, -0.5 * (z - high))


def _bell(x: Node) -> Node:
    return exp_of_negative(-0.5 * x * x)


@function(special("ndtr"), lambda y, x: (_PEAK * _bell(x),), cost=88)
def normal_cdf(x: Node) -> Node:
    tail = _tail(abs(x))
    return where(x < 0.0, tail, 1.0 - tail)


def _logcdf_derivative(y: Node, x: Node) -> tuple[Node]:
    scaled, bell = scaled_tail(abs(x)), _bell(x)
    return (_PEAK * (where(x < 0.0, 1.0, bell) / where(x < 0.0, scaled, 1.0 - scaled * bell)),)


@function(special("log_ndtr"), _logcdf_derivative, cost=134)
def normal_logcdf(x: Node) -> Node:
    tail = _tail(abs(x))
    rounded = 1.0 - tail
    lost = ((1.0 - rounded) - tail) * (1.0 + tail)
    return log(where(x < 0.0, scaled_tail(abs(x)), rounded)) + where(x < 0.0, -0.5 * x * x, lost)


@function(special("erf"), lambda y, x: (2 / math.sqrt(math.pi) * exp_of_negative(-(x * x)),), cost=90)
def erf(x: Node) -> Node:
    outer = multiply_add(-2.0 * scaled_tail(abs(x) * math.sqrt(2)), exp_of_negative(-(x * x)), 1.0)
    return where(abs(x) < 1.0, multiply_add(x, polynomial(x * x, ERF), x), times_sign(outer, x))
