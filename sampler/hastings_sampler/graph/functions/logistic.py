"""The logistic family and sums in log space, which keep the digits that `exp` and `log` lose near 1."""

import math

import numpy as np

from hastings_sampler.graph import arrays
from hastings_sampler.graph.elementwise import (
    convert,
    equal,
    function,
    is_finite,
    multiply_add,
    reinterpret,
    stop_gradient,
    where,
)
from hastings_sampler.graph.exponential import exp, join_log, log_of_normal, reduced_expm1, split_exponent
from hastings_sampler.graph.functions.pieces import at_least, at_most, special, times_sign
from hastings_sampler.graph.node import Array, Node, Operand

_EXPONENT_BITS = 0x7FF << 52


@function(np.exp, lambda y, x: (y,), cost=20)
def exp_of_negative(x: Node) -> Node:
    """`exp` for an x that is known not to be positive."""
    excess, n = reduced_expm1(at_least(x, -746.0))
    scale = reinterpret((n + (1023 + 64)) << 52)
    return multiply_add(excess, scale, scale) * 2.0**-64


@function(np.exp, lambda y, x: (y,), cost=16)
def exp_of_rounded_negative(x: Node) -> Node:
    return exp_of_negative(x)


@function(np.expm1, lambda y, x: (y + 1,), cost=26)
def expm1(x: Node) -> Node:
    excess, n = reduced_expm1(at_least(at_most(x, 710.0), -40.0))
    half = reinterpret((n + 1022) << 52)
    return where(abs(x) < 2.0**-60, x, 2.0 * multiply_add(excess, half, half - 0.5))


@function(np.log1p, lambda y, x: (1 / (1 + x),), cost=38)
def log1p(x: Node) -> Node:
    rounded = 1.0 + x
    f, k, exponent = split_exponent(rounded)
    # What the sum lost to rounding goes back in, scaled like f by 2^-k.
    f = multiply_add(0.5 * (x - (rounded - 1.0)), reinterpret(_EXPONENT_BITS - (exponent << 52)), f)
    limit = where(rounded < 0.0, np.nan, where(equal(rounded, 0.0), -np.inf, x))
    return where((rounded > 0.0) & (rounded < np.inf), join_log(f, k), limit)


def _log1p_exp(gap: Node) -> Node:
    """log(1 + exp(-|gap|))."""
    small = exp_of_negative(-abs(gap))
    halved = small > 0.42
    return join_log(where(halved, multiply_add(small, 0.5, -0.5), small), where(halved, 1.0, 0.0))


def _inv_logit_derivative(y: Node, x: Node) -> tuple[Node]:
    return (y * inv_logit(-x),)


@function(special("expit"), _inv_logit_derivative, cost=32)
def inv_logit(x: Node) -> Node:
    small = exp_of_negative(-abs(x))
    return where(x < 0.0, small, 1.0) / (1.0 + small)


@function(lambda x: np.logaddexp(0, x), lambda y, x: (inv_logit(x),), cost=46)
def softplus(x: Node) -> Node:
    return at_least(x, 0.0) + _log1p_exp(x)


def difference(a: Node, b: Node) -> Node:
    """a - b, and 0 for equal infinities."""
    return where(equal(a, b), 0.0, a - b)


@function(np.logaddexp, lambda y, a, b: (inv_logit(difference(a, b)), inv_logit(-difference(a, b))), cost=50)
def logaddexp(a: Node, b: Node) -> Node:
    return where(a > b, a, b) + _log1p_exp(difference(a, b))


def _log1m_exp_numpy(x: Array) -> Array:
    return np.where(x > -math.log(2), np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


@function(_log1m_exp_numpy, lambda y, x: (-1 / expm1(0.0 - x),), cost=76)
def log1m_exp(x: Node) -> Node:
    """log(1 - exp(x)) = -log(1 + 1 / (exp(-x) - 1)). A tiny x is scaled, as its inverse may overflow."""
    tiny = x > -(2.0**-1000)
    odds = where(tiny, 2.0**-200, 1.0) / expm1(at_most(0.0 - x, 700.0))
    near = -log1p(odds) - where(tiny, 200 * math.log(2), 0.0)
    return where(x > 0.0, np.nan, where(x < -700.0, -exp_of_negative(x), near))


def log_diff_exp(a: Operand, b: Operand) -> Node:
    """log(exp(a) - exp(b))."""
    a, b = convert(a, "real"), convert(b, "real")
    return where(equal(b, -np.inf), a, a + log1m_exp(b - a))


@function(special("logit"), lambda y, x: (1 / (x * (1 - x)),), cost=54)
def logit(x: Node) -> Node:
    nearer = where(x < 0.5, x, 1.0 - x)
    # The odds of a subnormal would overflow. Adding 0 turns -0 into 0.
    tiny = abs(nearer) < 2.0**-1000
    excess = multiply_add(nearer, -2.0, 1.0) / multiply_add(nearer, where(tiny, 2.0**200, 1.0), 0.0)
    return times_sign(log1p(excess) + where(tiny, 200 * math.log(2), 0.0), x - 0.5)


@function(np.tanh, lambda y, x: ((1 - y) * (1 + y),), cost=38)
def tanh(x: Node) -> Node:
    excess = expm1(2.0 * at_most(abs(x), 20.0))
    return times_sign(excess / (excess + 2.0), x)


def logsumexp(operand: Operand, axis: int | None = None) -> Node:
    x = convert(operand, "real")
    x, axis = (arrays.flatten(x), 0) if axis is None else (x, range(x.ndim)[axis])
    before = (slice(None),) * axis
    if x.shape[axis] == 1:
        return x[*before, 0]
    if x.shape[axis] == 2:
        return logaddexp(x[*before, 0], x[*before, 1])
    largest = stop_gradient(arrays.max(x, axis))
    total = arrays.sum(exp_of_negative(x - (largest[*before, None] if largest.shape else largest)), axis)
    return where(is_finite(largest), log_of_normal(total) + largest, largest)


def log_softmax(operand: Operand, axis: int = -1) -> Node:
    x = convert(operand, "real")
    return x - logsumexp(x, axis)[*(slice(None),) * range(x.ndim)[axis], None]


def softmax(x: Operand, axis: int = -1) -> Node:
    return exp(log_softmax(x, axis))
