"""Powers, roots and logs to other bases. A log is carried in two parts, so 10^3 is 1000, and its log10 3."""

import numpy as np

from hastings_sampler.graph.arrays import broadcast
from hastings_sampler.graph.elementwise import (
    convert,
    equal,
    function,
    multiply_add,
    reinterpret,
    sqrt,
    where,
)
from hastings_sampler.graph.exponential import (
    EXP_SERIES,
    LN2_HIGH,
    LN2_LOW,
    ROUNDER,
    exp,
    join_log,
    log,
    polynomial,
    scale_excess,
    split_any,
)
from hastings_sampler.graph.functions.coefficients import ATANH, LOG10_E
from hastings_sampler.graph.functions.pieces import at_least, at_most, leading_bits, nearest_whole, times_sign
from hastings_sampler.graph.node import Node, Operand, as_node

# Written exponents up to this size, whole or half, become products.
_MULTIPLIED = 8


def _log_parts(x: Node) -> tuple[Node, Node]:
    """log(x) to about 59 bits, as a part of 26 bits and the rest. One that isn't finite is the first."""
    f, k = split_any(x)
    inverse = 1.0 / (2.0 + f)
    s, f_high = leading_bits(f * inverse), leading_bits(f)
    s_low = multiply_add(-s, f - f_high, multiply_add(-s, f_high, f - 2.0 * s)) * inverse
    z = multiply_add(s, s, s_low * (2.0 * s + s_low))
    small = multiply_add((s + s_low) * z, polynomial(z, ATANH), multiply_add(k, LN2_LOW, 2.0 * s_low))
    high = leading_bits(multiply_add(k, LN2_HIGH, 2.0 * s + small))
    return high, (multiply_add(k, LN2_HIGH, -high) + 2.0 * s) + small


def exp_of_product(y: Node, high: Node, low: Node) -> Node:
    """exp(y (high + low)) without rounding the product, where `high` has 26 bits."""
    rough, y_high = y * high, leading_bits(y)
    in_range = abs(rough) < 746.0
    exact = where(in_range, y_high * high, at_least(at_most(rough, 746.0), -746.0))
    shifted = multiply_add(exact, 1 / np.log(2), ROUNDER)
    n = shifted - ROUNDER
    r_high = multiply_add(n, -LN2_HIGH, exact)
    r_low = multiply_add(n, -LN2_LOW, where(in_range, multiply_add(y - y_high, high, y * low), 0.0))
    r = r_high + r_low
    return scale_excess(r_high + multiply_add(r * r, polynomial(r, EXP_SERIES), r_low), reinterpret(shifted))


@function(np.log10, lambda y, x: (sum(LOG10_E) / x,), cost=52)
def log10(x: Node) -> Node:
    high, low = _log_parts(x)
    rest = multiply_add(high, LOG10_E[1], low * sum(LOG10_E))
    return where(abs(high) < np.inf, multiply_add(high, LOG10_E[0], rest), high)


@function(np.log2, lambda y, x: (1 / np.log(2) / x,), cost=36)
def log2(x: Node) -> Node:
    f, k = split_any(x)
    return multiply_add(join_log(f, as_node(0.0)), 1 / np.log(2), k)


@function(np.cbrt, lambda y, x: (where(equal(x, 0.0), 0.0, y / (3 * x)),), cost=80)
def cbrt(x: Node) -> Node:
    rough = exp(log(abs(x)) * (1 / 3))
    better = multiply_add(abs(x) / (rough * rough) - rough, 1 / 3, rough)
    return where((rough > 0.0) & (rough < np.inf), times_sign(better, x), x)


def _power_derivative(result: Node, x: Node, y: Node) -> tuple[Node, Node]:
    """Where the slope at 0 is infinite, 0 stands for it, as with `sqrt`."""
    zero = equal(x, 0.0)
    return where(zero, equal(y, 1.0), y * result * (1 / x)), result * where(zero, 0.0, log(x))


def _is_whole(magnitude: Node) -> Node:
    return equal(nearest_whole(magnitude), magnitude)


@function(np.power, _power_derivative, cost=104)
def real_power(x: Node, y: Node) -> Node:
    high, low = _log_parts(abs(x))
    magnitude = where(equal(high, 0.0) | equal(y, 0.0), 1.0, exp_of_product(y, high, low))
    whole = _is_whole(abs(y))
    flipped = (reinterpret(x) < 0) & whole & ~_is_whole(0.5 * abs(y))
    return where(
        (x < 0.0) & (x > -np.inf) & ~whole,
        np.nan,
        where(flipped, -magnitude, magnitude),
    )


@function(
    lambda x, y, high, low: np.power(x, y),
    lambda result, x, y, high, low: (0, result * (high + low), 0, 0),
    cost=38,
)
def known_power(x: Node, y: Node, high: Node, low: Node) -> Node:
    """x^y for a known x that is positive and finite, and whose logarithm is given."""
    return where(equal(high, 0.0) | equal(y, 0.0), 1.0, exp_of_product(y, high, low))


def _multiplied(x: Node, exponent: float) -> Node:
    if exponent < 0:
        return 1 / _multiplied(x, -exponent)
    if exponent % 1:
        return _multiplied(x, exponent - 0.5) * sqrt(x)
    if exponent % 2:
        return _multiplied(x, exponent - 1) * x
    if exponent == 0:
        return broadcast(1.0, x.shape)
    root = _multiplied(x, exponent / 2)
    return root * root


def power(base: Operand, exponent: Operand) -> Node:
    """Always real, with the special cases of C's `pow`."""
    x, y = convert(base, "real"), convert(exponent, "real")
    if x.value is not None and y.value is not None:
        return real_power(x, y)
    if y.op == "constant" and y.value is not None and abs(y.value) <= _MULTIPLIED and y.value % 0.5 == 0:
        return _multiplied(x, float(y.value))
    if x.value is not None and np.all((x.value > 0) & (x.value < np.inf)):
        return known_power(x, y, *_log_parts(x))
    return real_power(x, y)
