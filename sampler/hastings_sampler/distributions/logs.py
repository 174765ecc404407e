"""The logarithms that densities are built from, right at 0 and free of cancellation for huge arguments.

Where the textbook formula is accurate it is preferred: it is cheaper, and its sums over data fold away.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.graph.elementwise import ELEMENTWISE
from hastings_sampler.graph.traverse import VIEWS, rebuild

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
# Terms the size of n log(n) cancel in the textbook formulas. Up to here they leave an error below 1e-7.
HUGE = 1e7
# From here on, two terms of Stirling's series are exact in floating point.
_STIRLING = 1e3


def _candidates(node: Node, depth: int = 6) -> Node:
    """A node that holds every value this one may take. In a loop, `y[i] + 1` is among the known `y + 1`."""
    if node.value is not None or node.varying or not depth:
        return node
    if node.op in VIEWS or node.op == "gather":
        return _candidates(node.args[0], depth - 1)
    others = {arg for arg in node.args if arg.value is None or arg.shape}
    if node.op not in ELEMENTWISE or len(others) > 1:
        return node
    found = _candidates(next(iter(others)), depth - 1)
    return (
        node
        if found.value is None
        else ELEMENTWISE[node.op](*(found if a in others else a for a in node.args))
    )


def surely(condition: Node) -> bool:
    """Whether the condition is known now to hold, for every element and on every iteration."""
    known = _candidates(condition).value
    return known is not None and bool(known.all())


def is_moderate(*sizes: Node) -> bool:
    """Whether one of these is known to be small enough for the textbook formula."""
    return any(surely(size < HUGE) for size in sizes)


def is_huge(*sizes: Node) -> bool:
    """Whether one of these is known to be too large for the textbook formula."""
    return any(_candidates(size).value is not None and not is_moderate(size) for size in sizes)


def by_size(x: Node, sizes: Sequence[Node], textbook: Node, saddle: Callable[[], Node]) -> Node:
    """The saddle-point form where the sizes are huge. For a latent value, that is decided as the kernel runs,
    since the textbook form's rounding would draw chains out to ever larger sizes."""
    if is_huge(*sizes):
        return saddle()
    if x.varying and all(size.varying for size in sizes):
        return graph.where(sum(sizes[1:], sizes[0]) > HUGE, saddle(), textbook)
    return textbook


def _through_picks(x: Node, find: Callable[[Node], Node | None]) -> Node | None:
    """What `find` gives for x. Where x picks from an array, as in a loop, it is asked about that array."""
    if x.op not in VIEWS and x.op != "gather":
        return find(x)
    whole = _through_picks(x.args[0], find)
    return None if whole is None else rebuild(x, [whole, *x.args[1:]])


def free_logit(x: Node) -> Node | None:
    """The eta of inv_logit(eta)."""
    return _through_picks(x, lambda whole: whole.args[0] if whole.op == "inv_logit" else None)


def free_log(x: Node) -> Node | None:
    """The log of exp(eta), or of a known positive multiple of it, such as an exposure times a rate."""
    return _through_picks(x, _exponent)


def _exponent(x: Node) -> Node | None:
    if x.op == "exp":
        return x.args[0]
    if x.op == "multiply":
        for factor, rest in (x.args, x.args[::-1]):
            if not factor.varying and (eta := free_log(rest)) is not None and surely(factor > 0):
                return graph.log(factor) + eta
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
    gap, some = count - mean, graph.where(count > 0, count, 1.0)
    # A mean that is far below the count may have underflowed, where its log has not.
    far = mean < 1e-10 * count
    near = graph.log1p(abs(gap) * (1 / graph.where(far | (count <= 0), 1.0, graph.minimum(count, mean))))
    log_ratio = graph.where(far, graph.log(some) - log_of(mean), near)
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
