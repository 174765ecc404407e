"""The logs of the probabilities on either side of a point, each accurate in both of its own tails."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Array, Node, Values
from hastings_sampler.graph.elementwise import function

LOG_HALF = -math.log(2)


@function(np.positive, lambda y, x: (1,), cost=0)
def finished(x: Node) -> Node:
    """A value that has all of its digits, which rewriting in log space needn't look into."""
    return x


class Tails(NamedTuple):
    # log P(X <= x) and log P(X > x).
    lower: Node
    upper: Node

    @classmethod
    def of_odds(cls, log_odds: Node) -> "Tails":
        """From `lower - upper`, the one number that holds both without loss."""
        return cls(-graph.softplus(-log_odds), -graph.softplus(log_odds))

    @classmethod
    def of_one(cls, is_lower: Node, log_tail: Node) -> "Tails":
        """From whichever of the two was computed."""
        log_tail = finished(log_tail)
        other = graph.log1m_exp(log_tail)
        return cls(graph.where(is_lower, log_tail, other), graph.where(is_lower, other, log_tail))

    @classmethod
    def of_hazard(cls, hazard: Node, log_hazard: Node) -> "Tails":
        """From the cumulative hazard, `-upper`, whose log serves where it underflows."""
        return cls(graph.where(log_hazard < -40, log_hazard, graph.log1m_exp(-hazard)), -hazard)

    @classmethod
    def of_normal(cls, z: Node) -> "Tails":
        return cls(graph.normal_logcdf(z), graph.normal_logcdf(-z))

    @property
    def mirrored(self) -> "Tails":
        return Tails(self.upper, self.lower)

    def unless(self, condition: Node, other: "Tails") -> "Tails":
        return Tails(*(graph.where(condition, *pair) for pair in zip(other, self, strict=True)))


# Below a distribution's support, and above it.
BELOW = Tails(graph.constant(-math.inf), graph.constant(0.0))
ABOVE = BELOW.mirrored


class Mass(NamedTuple):
    """The mass between two points, as the logs of the tail that it is cut from and of its share of that."""

    tail: Node
    share: Node

    @classmethod
    def between(cls, start: Tails, stop: Tails) -> "Mass":
        in_lower = stop.lower < start.upper
        return cls._cut(
            graph.where(in_lower, stop.lower, start.upper), graph.where(in_lower, start.lower, stop.upper)
        )

    @classmethod
    def of_normal(cls, start: Node, stop: Node) -> "Mass":
        """An interval that lies mostly above 0 is mirrored, so that two tails serve for four."""
        return cls._cut(
            *(graph.normal_logcdf(graph.minimum(a, -b)) for a, b in ((stop, start), (start, stop)))
        )

    @classmethod
    def _cut(cls, tail: Node, rest: Node) -> "Mass":
        share = graph.log1m_exp(finished(graph.minimum(rest - tail, 0.0)))
        return cls(tail, graph.where(rest <= -np.inf, 0.0, share))

    @property
    def log(self) -> Node:
        return self.tail + self.share


def quantile(log_odds: Node, tails: Callable[[Node], Tails], low: Node, high: Node, *, whole: bool) -> Node:
    """The least number in (low, high] with these log odds or more, by bisection of the floats themselves."""

    def middle(now: Values) -> Node:
        low, high = now["low"], now["high"]
        size = graph.reinterpret((graph.reinterpret(abs(low)) + graph.reinterpret(abs(high))) >> 1)
        point = graph.where(high <= 0, -size, graph.where(low < 0, 0.0, size))
        return graph.maximum(graph.floor(point), low + 1) if whole else point

    def is_open(now: Values) -> Node:
        return (now["low"] < middle(now)) & (middle(now) < now["high"])

    def halve(index: Node, now: Values) -> Values:
        point = middle(now)
        found = tails(point)
        # Only overflow, far out in a tail, gives NaN for valid parameters.
        odds = found.lower - found.upper
        enough = graph.where(graph.is_nan(odds), point > 0, odds >= log_odds)
        return {
            "low": graph.where(is_open(now) & ~enough, point, now["low"]),
            "high": graph.where(is_open(now) & enough, point, now["high"]),
        }

    start = {"low": graph.broadcast(low, log_odds.shape), "high": graph.broadcast(high, log_odds.shape)}
    typical = 12 if whole else 64
    found = graph.while_loop(
        lambda now: graph.any_true(is_open(now)), start, halve, limit=130, typical=typical
    )
    return graph.where(graph.is_nan(log_odds), np.nan, found["high"])


@cache
def gauss_legendre(count: int) -> tuple[Array, Array]:
    """The points and weights of a quadrature on [0, 1]."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return (points + 1) / 2, weights / 2


def reach(slope: Node, curvature: Node | float) -> Node:
    """The t at which exp(-slope t - curvature t^2 / 2) has become too small to add to its integral."""
    return 80 / (slope + graph.hypot(slope, graph.sqrt(80 * curvature)))
