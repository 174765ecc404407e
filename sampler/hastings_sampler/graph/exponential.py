"""`exp` and `log`, from primitives. LLVM's own vector versions become one libm call for each lane."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from hastings_sampler.graph.elementwise import equal, function, multiply_add, reinterpret, where
from hastings_sampler.graph.node import Array, Node, as_node

# The high part ends in 21 zero bits, so its product with any exponent is exact.
LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# Adding this rounds a number below 2^51 to a whole one, and leaves that in the sum's low bits.
ROUNDER = 1.5 * 2.0**52
ONE_BITS = 0x3FF0_0000_0000_0000
_ROOT_HALF_BITS = 0x3FE6_A09E_667F_3BCD
_MANTISSA_BITS = (1 << 52) - 1

# Chebyshev fits: (exp(r) - 1 - r) / r^2 for |r| <= log(2) / 2, and (2 atanh(s) / s - 2) / s^2 in s^2.
EXP_SERIES = (
    0.5000000000000001,
    0.16666666666666669,
    0.04166666666662413,
    0.008333333333330062,
    0.0013888888917213717,
    0.00019841269863053618,
    2.4801521295954376e-05,
    2.7557268459997064e-06,
    2.7620088445409746e-07,
    2.510038549551032e-08,
)
_LOG = (
    0.666666666666667,
    0.39999999999899444,
    0.2857142862600327,
    0.22222211130259878,
    0.18182889455674947,
    0.15331710618210773,
    0.14616585424888623,
)


def horner(x: Node, coefficients: Sequence[float]) -> Node:
    """The sum of coefficients[k] x^k, in the fewest operations and registers."""
    terms = [float(term) for term in reversed(coefficients)]
    return reduce(lambda total, term: multiply_add(total, x, term), terms[1:], as_node(terms[0]))


def polynomial(x: Node, coefficients: Sequence[float]) -> Node:
    """The same sum, sooner, by Estrin's scheme."""
    terms = [as_node(float(term)) for term in coefficients]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        terms, x = [multiply_add(odd, x, even) for even, odd in pairs] + terms[len(terms) // 2 * 2 :], x * x
    return terms[0]


def reduced_expm1(x: Node) -> tuple[Node, Node]:
    """e and n with exp(x) = (1 + e) 2^n. The integer n is right in its low 32 bits."""
    shifted = multiply_add(x, 1 / np.log(2), ROUNDER)
    n = shifted - ROUNDER
    r = multiply_add(n, -LN2_LOW, multiply_add(n, -LN2_HIGH, x))
    return multiply_add(r * r, polynomial(r, EXP_SERIES), r), reinterpret(shifted)


def scale_excess(excess: Node, n: Node) -> Node:
    """(1 + excess) 2^n. 2^n comes in halves, so that only the last product overflows or is subnormal."""
    biased = n + 2046
    half = biased >> 1
    first = reinterpret(half << 52)
    return multiply_add(excess, first, first) * reinterpret((biased - half) << 52)


@function(np.exp, lambda y, x: (y,), cost=24)
def exp(x: Node) -> Node:
    x = where(x > 710.0, 710.0, x)
    return scale_excess(*reduced_expm1(where(x < -746.0, -746.0, x)))


@function(np.exp, lambda y, x: (y,), cost=16)
def exp_of_rounded(x: Node) -> Node:
    """`exp`, which may round x once more: as much again as x has lost already, if it was computed."""
    return exp(x)


def split_exponent(x: Node) -> tuple[Node, Node, Node]:
    """For a normal positive x = (1 + f) 2^k with sqrt(1/2) <= 1 + f < sqrt(2): f, k, and k + 1023's bits."""
    bits = reinterpret(x) + (ONE_BITS - _ROOT_HALF_BITS)
    k = reinterpret((bits >> 52) | reinterpret(2.0**52)) - (2.0**52 + 1023)
    return reinterpret((bits & _MANTISSA_BITS) + _ROOT_HALF_BITS) - 1.0, k, bits >> 52


def split_any(x: Node) -> tuple[Node, Node]:
    """f and k for any x. Where the log is not finite, it stands in k's place, to be carried through sums."""
    tiny = x < 2.0**-1022
    f, k, _ = split_exponent(where(tiny, x * 2.0**54, x))
    special = where(x < 0.0, np.nan, where(equal(x, 0.0), -np.inf, x))
    return f, where((x > 0.0) & (x < np.inf), where(tiny, k - 54.0, k), special)


def _is_ordinary(x: Array) -> Array:
    return (x > 0) & (x < np.inf)


# log(x) = log_twos(x) log(2) + log(log_factor(x)). Machines differ on a factor of two between the parts.
@function(lambda x: np.where(_is_ordinary(x), np.frexp(x)[0], 1.0), None, cost=4)
def log_factor(x: Node) -> Node:
    return 1.0 + split_any(x)[0]


@function(lambda x: np.where(_is_ordinary(x), np.frexp(x)[1].astype(float), np.log(x)), None, cost=8)
def log_twos(x: Node) -> Node:
    return split_any(x)[1]


def join_log(f: Node, k: Node, series: Sequence[float] = _LOG) -> Node:
    """log(1 + f) + k log(2), by log(1 + f) = 2 atanh(s) = f - s f + s^3 p(s^2) with s = f / (2 + f)."""
    s = f / (2.0 + f)
    z = s * s
    small = multiply_add(s, multiply_add(z, polynomial(z, series), -f), k * LN2_LOW)
    return multiply_add(k, LN2_HIGH, f + small)


@function(np.log, lambda y, x: (1 / x,), cost=26)
def log_of_normal(x: Node) -> Node:
    """`log` for an x that is known to be positive, finite and not subnormal."""
    return join_log(*split_exponent(x)[:2])


@function(np.log, lambda y, x: (1 / x,), cost=34)
def log(x: Node) -> Node:
    return join_log(*split_any(x))
