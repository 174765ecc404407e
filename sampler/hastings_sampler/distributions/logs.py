"""The logarithms that densities are built from, right at 0 and free of cancellation for huge arguments.

Where the textbook formula is accurate it is preferred: it is cheaper, and its sums over data fold away.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
# Terms the size of n log(n) cancel in the textbook formulas. Up to here they leave an error below 1e-7.
HUGE = 1e7
# From here on, two terms of Stirling's series are exact in floating point.
_STIRLING = 1e3


def surely(condition: Node) -> bool:
    """Whether the condition is known now, and holds for every element."""
    return condition.value is not None and bool(condition.value.all())


def is_moderate(*sizes: Node) -> bool:
    """Whether one of these is known to be small enough for the textbook formula."""
    return any(surely(size < HUGE) for size in sizes)


def is_huge(*sizes: Node) -> bool:
    """Whether one of these is known to be too large for the textbook formula."""
    return any(size.value is not None and not is_moderate(size) for size in sizes)


def by_size(x: Node, sizes: Sequence[Node], textbook: Node, saddle: Callable[[], Node]) -> Node:
    """The saddle-point form where the sizes are huge. For a latent value, that is decided as the kernel runs,
    since the textbook form's rounding would draw chains out to ever larger sizes."""
    if is_huge(*sizes):
        return saddle()
    if x.varying and all(size.varying for size in sizes):
        return graph.where(sum(sizes[1:], sizes[0]) > HUGE, saddle(), textbook)
    return textbook


def free_log(x: Node) -> Node | None:
    """The log of exp(eta), or of a known positive multiple of it, such as an exposure times a rate."""
    if x.op == "exp":
        return x.args[0]
    if x.op == "multiply":
        for factor, rest in (x.args, x.args[::-1]):
            if rest.op == "exp" and surely(factor > 0):
                return graph.log(factor) + rest.args[0]
    return None


def log_of(x: Node) -> Node:
    free = free_log(x)
    return graph.log(x) if free is None else free


def log_power_of_zero(power: Node) -> Node:
    """0^0 is 1. A negative power gives -inf too, as a support leaves out an end of infinite density."""
    return graph.where(graph.equal(power, 0), 0.0, -np.inf)


def _are_counts_of_rows(x: Node, power: Node) -> bool:
    """Then the data say which rows to leave out. A few values that are spread over rows are better tested."""
    return x.size >= power.size > 1 and x.op not in ("where", "gather", "broadcast") and surely(power >= 0)


def log_power(x: Node, power: Node) -> Node:
    """log(x^power)."""
    if surely(power > 0) or free_log(x) is not None:
        return power * log_of(x)
    if _are_counts_of_rows(x, power):
        return power * graph.log(graph.where(power > 0, x, 1.0))
    at_end = graph.equal(x, 0)
    # The inner `where` keeps the gradient finite at the end.
    return graph.where(at_end, log_power_of_zero(power), power * graph.log(graph.where(at_end, 1.0, x)))


def log_complement_power(x: Node, power: Node) -> Node:
    """log((1 - x)^power)."""
    if surely(power > 0):
        return power * graph.log1p(-x)
    if _are_counts_of_rows(x, power):
        return power * graph.log1p(-graph.where(power > 0, x, 0.0))
    at_end = graph.equal(x, 1)
    return graph.where(at_end, log_power_of_zero(power), power * graph.log1p(-graph.where(at_end, 0.0, x)))


def _stirling_series(n: Node) -> Node:
    inverse = 1 / n
    return inverse * (1 / 12 - inverse * inverse * (1 / 360))


def factorial_remainder(n: Node) -> Node:
    """log(n!) - (n log(n) - n), for a real n that is at least 0."""
    log_n = graph.log(graph.where(n > 0, n, 1.0))
    series = LOG_ROOT_TWO_PI + 0.5 * log_n + _stirling_series(graph.maximum(n, _STIRLING))
    return graph.where(n < _STIRLING, graph.lgamma(n + 1) - n * log_n + n, series)


def rising_remainder(a: Node, n: Node) -> Node:
    """log(Gamma(a + n) / (Gamma(a) a^n)), which goes to 0 as a grows."""
    large = graph.maximum(a, _STIRLING)
    series = (large + n - 0.5) * graph.log1p(n * (1 / large)) - n
    series += _stirling_series(large + n) - _stirling_series(large)
    return graph.where(a < _STIRLING, graph.lgamma(a + n) - graph.lgamma(a) - n * log_of(a), series)


def saddle_poisson(count: Node, mean: Node) -> Node:
    """log(mean^count exp(-mean) / count!) for real counts of any size, in the form of Loader (2000)."""
    at_end = graph.equal(mean, 0)
    mean = graph.where(at_end, 1.0, mean)
    gap = count - mean
    smaller = graph.where(count > 0, graph.minimum(count, mean), 1.0)
    log_ratio = graph.log1p(graph.minimum(abs(gap) / smaller, 1e308))
    deviance = graph.where(gap < 0, -count, count) * log_ratio - gap
    return graph.where(at_end, log_power_of_zero(count), -deviance - factorial_remainder(count))


def saddle_binomial(successes: Node, failures: Node, p: Node, q: Node) -> Node:
    """The binomial log mass for real counts of any size. q is 1 - p, given apart to keep its digits."""
    trials = successes + failures
    poissons = saddle_poisson(successes, trials * p) + saddle_poisson(failures, trials * q)
    return poissons + factorial_remainder(trials)


def log_poisson(count: Node, rate: Node) -> Node:
    if is_moderate(count, rate):
        return log_power(rate, count) - rate - graph.lgamma(count + 1)
    return saddle_poisson(count, rate)


def log_choose(n: Node, k: Node) -> Node:
    return graph.lgamma(n + 1) - graph.lgamma(k + 1) - graph.lgamma(n - k + 1)


def log_binomial(count: Node, n: Node, p: Node) -> Node:
    if is_moderate(n):
        return log_choose(n, count) + log_power(p, count) + log_complement_power(p, n - count)
    return saddle_binomial(count, n - count, p, 1 - p)


def log_gamma_density(x: Node, shape: Node, rate: Node, log_rate: Node) -> Node:
    textbook = log_power(x, shape - 1) - rate * x + (shape * log_rate - graph.lgamma(shape))

    def saddle() -> Node:
        return graph.where(x > 0, saddle_poisson(shape, rate * x) + graph.log(shape) - graph.log(x), textbook)

    return by_size(x, [shape], textbook, saddle)
