"""The normal distribution function, its log, their inverses and `erf`, all accurate in the tails."""

import math

from hastings_sampler.graph.elementwise import convert, equal, function, multiply_add, sqrt, where
from hastings_sampler.graph.exponential import exp, horner, log, polynomial
from hastings_sampler.graph.functions.coefficients import ERF, MILLS
from hastings_sampler.graph.functions.logistic import exp_of_negative, log1m_exp
from hastings_sampler.graph.functions.pieces import at_most, leading_bits, special, times_sign
from hastings_sampler.graph.functions.powers import exp_of_product
from hastings_sampler.graph.loops import Values, repeat
from hastings_sampler.graph.node import Node, Operand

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


def erfc(x: Operand) -> Node:
    return 2.0 * normal_cdf(convert(x, "real") * -math.sqrt(2))


def _tail_point(log_tail: Node) -> Node:
    """The z >= 0 with log(Phi(-z)) = log_tail: two of Halley's steps from Abramowitz and Stegun's 26.2.23."""
    t = math.sqrt(2) * sqrt(-log_tail)
    start = t - horner(t, (2.515517, 0.802853, 0.010328)) / horner(t, (1, 1.432788, 0.189269, 0.001308))

    def improve(index: Node, carried: Values) -> Values:
        z = abs(carried["z"])
        scaled = scaled_tail(z)
        newton = (log(scaled) - multiply_add(0.5 * z, z, log_tail)) * scaled * (1 / _PEAK)
        return {"z": z + newton / (1.0 + 0.5 * newton * (_PEAK / scaled - z))}

    return where(t < 1e9, repeat(2, {"z": start}, improve)["z"], t)


@function(special("ndtri"), lambda z, p: (exp(0.5 * z * z) * (1 / _PEAK),), cost=320)
def normal_quantile(p: Node) -> Node:
    z = _tail_point(log(where(p < 0.5, p, 1.0 - p)))
    return where(equal(p, 0.5), 0.0, where(p < 0.5, -z, z))


@function(special("ndtri_exp"), lambda z, log_p: (1 / _logcdf_derivative(log_p, z)[0],), cost=360)
def normal_log_quantile(log_p: Node) -> Node:
    """The inverse of `normal_logcdf`."""
    lower = log_p < -math.log(2)
    z = _tail_point(where(lower, log_p, log1m_exp(log_p)))
    return where(lower, -z, z)
