"""Ratios of gamma functions. Their logs keep the digits that a difference of huge `lgamma`s would lose."""

import numpy as np

from hastings_sampler.graph.elementwise import Elementwise, convert, equal, maximum, minimum, where
from hastings_sampler.graph.exponential import log, polynomial
from hastings_sampler.graph.functions.coefficients import STIRLING
from hastings_sampler.graph.functions.gamma import digamma, lgamma
from hastings_sampler.graph.functions.logistic import log1p
from hastings_sampler.graph.functions.pieces import special
from hastings_sampler.graph.node import Node, Operand


def _stirling_remainder(x: Node) -> Node:
    inverse = 1 / x
    return inverse * polynomial(inverse * inverse, STIRLING)


def log_rising(base: Operand, count: Operand) -> Node:
    """log(Gamma(a + n) / Gamma(a))."""
    a, n = convert(base, "real"), convert(count, "real")
    series = (a - 0.5) * log1p(n / a) + n * (log(a + n) - 1)
    series += _stirling_remainder(a + n) - _stirling_remainder(a)
    return where((a >= 8.0) & (a + n >= 8.0), series, lgamma(a + n) - lgamma(a))


def lbeta(a: Operand, b: Operand) -> Node:
    """NaN if either is negative."""
    swapped = convert(a, "real") > b
    less, more = where(swapped, b, a), where(swapped, a, b)
    value = where(equal(more, np.inf), -np.inf, lgamma(less) - log_rising(more, less))
    return where(less > 0.0, value, where(equal(less, 0.0), np.inf, np.nan))


def lchoose(total: Operand, count: Operand) -> Node:
    """The log of the binomial coefficient, for real n >= -1 and -1 <= k <= n + 1, and else NaN."""
    n, k = convert(total, "real"), convert(count, "real")
    less = minimum(k, n - k)
    value = log_rising(maximum(n - k, k) + 1, less) - lgamma(less + 1)
    return where((n >= -1.0) & (less >= -1.0), value, np.nan)


# x (x + 1) ... (x + n - 1), for any real x. Kernels call out for it.
rising_factorial = Elementwise(
    "rising_factorial",
    special("poch"),
    lambda y, x, n: (y * (digamma(x + n) - digamma(x)), y * digamma(x + n)),
    cost=400,
)
