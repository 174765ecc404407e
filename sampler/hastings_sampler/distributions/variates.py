"""Exact draws that several distributions share. Their parameters may be arrays, and may differ by lane.

No method here has a squeeze: lanes run together, so the full test would be made on nearly every iteration.
"""

import math
from collections.abc import Callable

import numpy as np

from hastings_sampler import graph
from hastings_sampler.distributions.logs import log_binomial, log_poisson, surely
from hastings_sampler.graph import Node, Operand, Random, Shape, Values

# A draw that would round to an end of its support, where the density may be infinite, is moved to these.
SMALLEST, BELOW_ONE, LARGEST = math.ulp(0.0), math.nextafter(1.0, 0.0), math.nextafter(math.inf, 0.0)
# Every attempt succeeds more often than not, and a search passes 200 with a probability below 1e-180.
_MOST_ITERATIONS = 200
# Counts with a smaller mean are found by search, and the others by rejection.
_SEARCH_BELOW = 10.0


def rejection(
    random: Random, size: Shape, attempt: Callable[[Random], tuple[Node, Node]], wanted: Operand = True
) -> Node:
    """For each wanted element, the first value that `attempt` gives and doesn't mark as rejected.

    An attempt must not reject NaN, so that invalid parameters end the loop at once.
    """
    pending = graph.broadcast(wanted, size)
    if surely(~pending):
        return graph.zeros(size)

    def again(index: Node, carried: Values) -> Values:
        value, rejected = attempt(random.fork(index))
        pending = carried["pending"]
        return {"value": graph.where(pending, value, carried["value"]), "pending": pending & rejected}

    start = {"value": graph.zeros(size), "pending": pending}
    return graph.while_loop(lambda now: graph.any_true(now["pending"]), start, again, limit=_MOST_ITERATIONS)[
        "value"
    ]


def standard_cauchy(random: Random, size: Shape) -> Node:
    return graph.tan(math.pi * (random.uniform(size) - 0.5))


def _gamma_from_one(random: Random, shape: Node, size: Shape) -> Node:
    """Marsaglia and Tsang (2000), for shapes of at least 1, with their v - 1 kept apart for huge shapes."""
    d = shape - 1 / 3
    c = 1 / graph.sqrt(9 * d)

    def attempt(random: Random) -> tuple[Node, Node]:
        z = random.normal(size)
        t = c * z
        bound = 0.5 * z * z + d * (3 * graph.log1p(t) - t * (3 + t * (3 + t)))
        return d * (1 + t) * (1 + t) * (1 + t), (t <= -1) | (random.log_uniform(size) > bound)

    return rejection(random, size, attempt)


def _gamma_by_halves(random: Random, halves: int, size: Shape) -> Node:
    """A sum of exponentials, with half a squared normal if `halves` is odd: no loop, and one log."""
    product = math.prod((random.uniform(size) for _ in range(halves // 2)), start=graph.constant(1.0))
    total = -graph.log_of_normal(product)
    return total + 0.5 * random.normal(size) ** 2 if halves % 2 else total


def _gamma_parts(random: Random, shape: Node, size: Shape) -> tuple[Node, Node]:
    """g and e such that g exp(e) is a gamma draw. Below shape 1 it is Gamma(shape + 1) U^(1 / shape)."""
    for halves in range(1, 13) if shape.value is not None else ():
        if np.all(shape.value == halves / 2):
            return _gamma_by_halves(random, halves, size), graph.constant(0.0)
    small = shape < 1
    draws = _gamma_from_one(random, graph.where(small, shape + 1, shape), size)
    return draws, graph.where(small, random.log_uniform(size) * (1 / shape), 0.0)


def standard_gamma(random: Random, shape: Node, size: Shape) -> Node:
    draws, exponent = _gamma_parts(random, shape, size)
    return draws if exponent.value is not None else draws * graph.exp(exponent)


def log_standard_gamma(random: Random, shape: Node, size: Shape) -> Node:
    """Finite even where the draw itself would underflow."""
    draws, exponent = _gamma_parts(random, shape, size)
    return graph.log(draws) + exponent


def chi_squared_ratio(random: Random, df: Node, size: Shape = ()) -> Node:
    """df over a chi-squared draw: the variance that makes a normal a t."""
    return 0.5 * df / standard_gamma(random, 0.5 * df, size)


def _search(random: Random, size: Shape, first: Node, ratio: Callable[[Node], Node], wanted: Node) -> Node:
    """Inversion, counting up. `first` is the mass at 0, and `ratio(k)` that at k + 1 over that at k."""
    if surely(~wanted):
        return graph.zeros(size)

    def beyond(carried: Values) -> Node:
        return (carried["left"] > carried["mass"]) & (carried["mass"] > 0)

    def advance(index: Node, carried: Values) -> Values:
        left, mass = carried["left"], carried["mass"]
        return {
            "count": graph.where(beyond(carried), carried["count"] + 1, carried["count"]),
            "left": left - mass,
            "mass": mass * ratio(graph.convert(index, "real")),
        }

    mass = graph.broadcast(graph.where(wanted, first, 0.0), size)
    start = {"count": graph.zeros(size), "left": random.uniform(size), "mass": mass}
    found = graph.while_loop(
        lambda now: graph.any_true(beyond(now)), start, advance, limit=_MOST_ITERATIONS, typical=10
    )
    return found["count"]


def _transformed_attempt(
    random: Random, size: Shape, center: Node, a: Node, b: Node, log_ratio: Callable[[Node], Node]
) -> tuple[Node, Node]:
    """One try of transformed rejection (Hörmann, 1993). `log_ratio` is of the mass to the hat's scale."""
    u = random.uniform(size) - 0.5
    inverse = 1 / (0.5 - abs(u))
    # The whole part is added last, so that a huge center doesn't round the fraction away.
    whole = graph.floor(center)
    count = whole + graph.floor((2 * a * inverse + b) * u + (center - whole))
    log_hat = graph.log(random.uniform(size) / (a * inverse * inverse + b))
    return count, (count < 0) | (log_hat > log_ratio(count))


def poisson(random: Random, rate: Node, size: Shape) -> Node:
    small = rate < _SEARCH_BELOW
    b = 0.931 + 2.53 * graph.sqrt(rate)
    a = 0.02483 * b - 0.059
    # The published hat dips below the mass by up to 0.6% at some rates, so it is raised.
    log_scale = graph.log(1.01 * (1.1239 + 1.1328 / (b - 3.4)))

    def attempt(random: Random) -> tuple[Node, Node]:
        return _transformed_attempt(
            random, size, rate + 0.43, a, b, lambda k: log_poisson(k, rate) - log_scale
        )

    searched = _search(random, size, graph.exp(-rate), lambda k: rate * (1 / (k + 1)), small)
    return graph.where(small, searched, rejection(random, size, attempt, ~small))


def binomial(random: Random, n: Node, p: Node, size: Shape) -> Node:
    """For p of at most 1/2."""
    small, spread = n * p < _SEARCH_BELOW, graph.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * spread
    a = 0.0248 * b + 0.01 * p - 0.0873
    log_scale = graph.log((2.83 + 5.1 / b) * spread) + log_binomial(graph.floor((n + 1) * p), n, p)

    def log_ratio(k: Node) -> Node:
        return graph.where(k > n, -np.inf, log_binomial(k, n, p) - log_scale)

    def attempt(random: Random) -> tuple[Node, Node]:
        return _transformed_attempt(random, size, n * p + 0.5, a, b, log_ratio)

    first, odds = graph.exp(n * graph.log1p(-p)), p / (1 - p)
    searched = _search(random, size, first, lambda k: odds * (n - k) * (1 / (k + 1)), small)
    return graph.where(small, graph.minimum(searched, n), rejection(random, size, attempt, ~small))
