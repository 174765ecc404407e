"""Counts from urns that change as they are drawn from. Their tails are sums of hypergeometric series."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from hastings_sampler import graph
from hastings_sampler.distributions import variates
from hastings_sampler.distributions.base import Discrete
from hastings_sampler.distributions.discrete import Binomial
from hastings_sampler.distributions.logs import is_moderate, log_choose, saddle_binomial, surely
from hastings_sampler.distributions.parameters import COUNT, POSITIVE, Parameter
from hastings_sampler.distributions.tails import Tails
from hastings_sampler.graph import Node, Operand, Random, Shape, Values
from hastings_sampler.graph.functions.iterated import iterated

# A series takes up to about ten times the root of the counts in it. One that needs more than this gives NaN.
_MOST_TERMS = 2**17
# A beta-binomial's tail is summed mass by mass if it has no more than this.
_FEW_MASSES = 1000


def _log_series(step: Callable[[Node], tuple[Node, Node]]) -> Node:
    """The log of the sum of weight(m) ratio(0) ... ratio(m - 1), where `step(m)` is (weight, ratio)."""

    def add_term(index: Node, now: Values) -> Values:
        weight, ratio = step(graph.convert(index, "real"))
        total = now["total"] + weight * now["term"]
        return {
            "total": total,
            "term": now["term"] * ratio,
            "going": weight * now["term"] * ratio > 1e-18 * total,
        }

    start: dict[str, Operand] = {"total": 0.0, "term": 1.0, "going": True}
    found = graph.while_loop(lambda now: now["going"], start, add_term, limit=_MOST_TERMS)
    return graph.where(found["going"], np.nan, graph.log(found["total"]))


@iterated(cost=800)
def log_urn_ratio(k: Node, n: Node, a: Node, b: Node) -> Node:
    """log(P(X >= k) / P(X = k)) for a beta-binomial, or for a hypergeometric with -a and -b in its urn."""

    def step(m: Node) -> tuple[Node, Node]:
        left = n - k - m
        ratio = left * (k + m + a) / ((k + m + 1) * (left - 1 + b))
        return graph.constant(1.0), graph.where(left > 0, ratio, 0.0)

    return _log_series(step)


@iterated(cost=2500)
def log_beta_order_ratio(a: Node, b: Node, c: Node, d: Node) -> Node:
    """The log of P(beta(a, b) < beta(c, d)) over h = B(a + c, b + d) / (B(a, b) B(c, d)).

    Adding 1 to a takes h / a from that chance, and adding 1 to d takes h / d. So it is the sum of
    what is taken as both grow.
    """

    def step(m: Node) -> tuple[Node, Node]:
        first, last = a + m, d + m
        total = first + b + c + last
        grown = (first + c) / total * (first + b) / first
        return 1 / first + grown / last, grown * (b + last) / (total + 1) * (c + last) / last

    return _log_series(step)


def _log_beta_step(a: Node, b: Node, more_a: Node, more_b: Node) -> Node:
    """log(B(a + more_a, b + more_b) / B(a, b)), accurate for any a and b if the steps are not huge."""
    rises = graph.log_rising(a, more_a) + graph.log_rising(b, more_b)
    return rises - graph.log_rising(a + b, more_a + more_b)


def _beta_order(a: Node, b: Node, c: Node, d: Node) -> Tails:
    """The lower tail is P(beta(a, b) < beta(c, d))."""
    lower = a * d > b * c
    ratio = log_beta_order_ratio(*(graph.where(lower, *pair) for pair in ((a, b), (b, a), (c, d), (d, c))))
    direct = _log_beta_step(c, d, a, b) - graph.lbeta(a, b)
    swapped = _log_beta_step(a, b, c, d) - graph.lbeta(c, d)
    return Tails.of_one(lower, graph.where(a + b < c + d, direct, swapped) + ratio)


def _urn_tails(
    x: Node, n: Node, a: Node, b: Node, log_mass: Callable[[Node], Node], wanted: Operand = True
) -> Tails:
    """Summed away from the mean. The lower tail is the upper one of the other colour."""
    lower = x + 0.5 < n * (a / (a + b))
    k = graph.where(wanted, graph.where(lower, n - x, x + 1), n)
    ratio = log_urn_ratio(k, n, graph.where(lower, b, a), graph.where(lower, a, b))
    return Tails.of_one(lower, log_mass(graph.where(lower, x, x + 1)) + ratio)


def _log_odds_of_beta(random: Random, a: Node, b: Node, size: Shape) -> Node:
    return variates.log_standard_gamma(random, a, size) - variates.log_standard_gamma(random, b, size)


class BetaBinomial(Discrete):
    """binomial(n, p), where p is beta(a, b)"""

    name = "beta_binomial"
    example: ClassVar = {"n": 12, "a": 2.2, "b": 4}
    n = Parameter(COUNT)
    a = Parameter(POSITIVE)
    b = Parameter(POSITIVE)

    def _bounds(self) -> tuple[Operand, Operand]:
        return 0.0, self.n

    def _log_density(self, x: Node) -> Node:
        n, a, b = self.n, self.a, self.b
        if is_moderate(n):
            return log_choose(n, x) + _log_beta_step(a, b, x, n - x)
        spread = graph.log_rising(n + a + b, 1 - a - b) - graph.lbeta(a, b)
        spread -= graph.log_rising(x + a, 1 - a) + graph.log_rising(n - x + b, 1 - b)
        return graph.where(a + b < n, spread, graph.lchoose(n, x) + _log_beta_step(a, b, x, n - x))

    def _tails(self, x: Node) -> Tails:
        n, a, b = self.n, self.a, self.b
        short = (n <= _FEW_MASSES) | (a + b > n)
        summed = _urn_tails(x, n, a, b, self._log_density, short)
        if surely(short):
            return summed
        operands = (graph.where(short, 1.0, each) for each in (x + 1, n - x, a, b))
        return _beta_order(*operands).mirrored.unless(short, summed)

    def _draw(self, random: Random, size: Shape) -> Node:
        return Binomial({"n": self.n, "logit": _log_odds_of_beta(random, self.a, self.b, size)})._draw(
            random, size
        )


class BetaNegativeBinomial(Discrete):
    """the failures before `size` successes that each have the chance p, where p is beta(a, b)"""

    name = "beta_negative_binomial"
    example: ClassVar = {"size": 4, "a": 6, "b": 3.2}
    size = Parameter(POSITIVE)
    a = Parameter(POSITIVE)
    b = Parameter(POSITIVE)

    def _log_density(self, x: Node) -> Node:
        ways = -graph.lbeta(self.size, x + 1) - graph.log(self.size + x)
        a, b, size = self.a, self.b, self.size
        far = graph.lbeta(a + size, b + x) - graph.lbeta(a, b)
        return ways + graph.where(size + x < a + b, _log_beta_step(a, b, size, x), far)

    def _tails(self, x: Node) -> Tails:
        return _beta_order(self.size, x + 1, self.a, self.b)

    def _draw(self, random: Random, size: Shape) -> Node:
        log_rate = variates.log_standard_gamma(random, self.size, size)
        log_rate -= _log_odds_of_beta(random, self.a, self.b, size)
        return variates.poisson(random, graph.exp(graph.minimum(log_rate, 700.0)), size)


class Hypergeometric(Discrete):
    """choose(successes, x) choose(failures, n - x) / choose(successes + failures, n)"""

    name = "hypergeometric"
    example: ClassVar = {"n": 12, "successes": 20, "failures": 15}
    n = Parameter(COUNT)
    successes = Parameter(COUNT)
    failures = Parameter(COUNT)

    def __init__(self, arguments: Values) -> None:
        super().__init__(arguments)
        message = "In hypergeometric, 'n' can't be more than 'successes' and 'failures' together."
        self._require(self.n <= self.successes + self.failures, message, "n")

    def _bounds(self) -> tuple[Operand, Operand]:
        return graph.maximum(self.n - self.failures, 0.0), graph.minimum(self.n, self.successes)

    def _log_density(self, x: Node) -> Node:
        n, total = self.n, self.successes + self.failures
        if is_moderate(total):
            return log_choose(self.successes, x) + log_choose(self.failures, n - x) - log_choose(total, n)
        p, q = n / graph.maximum(total, 1.0), (total - n) / graph.maximum(total, 1.0)
        hits = saddle_binomial(x, self.successes - x, p, q)
        misses = saddle_binomial(n - x, self.failures - n + x, p, q)
        return hits + misses - saddle_binomial(n, total - n, p, q)

    def _tails(self, x: Node) -> Tails:
        return _urn_tails(x, self.n, -self.successes, -self.failures, self._log_density)
