"""Distributions on an interval or on the circle."""

import math
from typing import ClassVar

import numpy as np

from hastings_sampler import graph
from hastings_sampler.distributions import variates
from hastings_sampler.distributions.base import Distribution, along
from hastings_sampler.distributions.bessel import log_scaled_bessel
from hastings_sampler.distributions.incomplete import beta_tails
from hastings_sampler.distributions.logs import (
    by_size,
    log_complement_power,
    log_power,
    saddle_binomial,
    surely,
)
from hastings_sampler.distributions.parameters import NOT_NEGATIVE, POSITIVE, REAL, Parameter
from hastings_sampler.distributions.tails import Tails, gauss_legendre
from hastings_sampler.graph import Node, Operand, Random, Shape, Values

# Of the quadrature on each half turn of a von Mises.
_POINTS = 32


class Uniform(Distribution):
    """1 / (high - low), for low <= x <= high"""

    name = "uniform"
    example: ClassVar = {"low": -1, "high": 3}
    low = Parameter(REAL, 0)
    high = Parameter(REAL, 1)

    def __init__(self, arguments: Values) -> None:
        super().__init__(arguments)
        self._require(self.low < self.high, "In uniform, 'high' must be greater than 'low'.", "high")

    def _bounds(self) -> tuple[Operand, Operand]:
        return self.low, self.high

    def _outside(self, x: Node) -> Node:
        return (x < self.low) | (x > self.high)

    def _log_density(self, x: Node) -> Node:
        return graph.where(graph.is_nan(x), math.nan, -graph.log(self.high - self.low))

    def _tails(self, x: Node) -> Tails:
        return Tails.of_odds(graph.log(x - self.low) - graph.log(self.high - x))

    def _draw(self, random: Random, size: Shape) -> Node:
        return self.low + (self.high - self.low) * random.uniform(size)


class Beta(Distribution):
    """x^(a - 1) (1 - x)^(b - 1) / B(a, b), for 0 <= x <= 1"""

    name = "beta"
    example: ClassVar = {"a": 2.2, "b": 4}
    a = Parameter(POSITIVE)
    b = Parameter(POSITIVE)

    def _bounds(self) -> tuple[Operand, Operand]:
        return 0.0, 1.0

    def _outside(self, x: Node) -> Node:
        return (x < 0) | (x > 1)

    def _log_density(self, x: Node) -> Node:
        a, b = self.a, self.b
        constant = graph.lgamma(a + b) - graph.lgamma(a) - graph.lgamma(b)
        textbook = log_power(x, a - 1) + log_complement_power(x, b - 1) + constant

        def saddle() -> Node:
            density = saddle_binomial(a, b, x, 1 - x) + graph.log(a / (a + b) * b) - graph.log(x * (1 - x))
            return graph.where((x > 0) & (x < 1), density, textbook)

        return by_size(x, [a, b], textbook, saddle)

    def _tails(self, x: Node) -> Tails:
        return beta_tails(self.a, self.b, graph.logit(x))

    def _draw(self, random: Random, size: Shape) -> Node:
        if surely((self.a >= 1) & (self.b >= 1)):
            first, second = (variates.standard_gamma(random, shape, size) for shape in (self.a, self.b))
            return first / (first + second)
        first, second = (variates.log_standard_gamma(random, shape, size) for shape in (self.a, self.b))
        draws = graph.inv_logit(first - second)
        return graph.minimum(graph.maximum(draws, variates.SMALLEST), variates.BELOW_ONE)


class VonMises(Distribution):
    """exp(kappa cos(x - loc)) / (2 pi I0(kappa)), for an angle x"""

    name = "von_mises"
    example: ClassVar = {"loc": 1, "kappa": 4}
    variable_type = "angle"
    loc = Parameter(REAL)
    kappa = Parameter(NOT_NEGATIVE)

    def _log_density(self, x: Node) -> Node:
        # This is 1 - cos(x - loc), with its digits kept where a huge kappa needs them.
        distance = 2 * graph.sin(0.5 * (x - self.loc)) ** 2
        constant = log_scaled_bessel(graph.constant(1.0), self.kappa) + math.log(2 * math.pi)
        return -self.kappa * distance - constant

    def ends(self) -> tuple[Operand, Operand]:
        return -math.pi, math.pi

    def _terms(self) -> int:
        return 4 * _POINTS

    def _tails(self, x: Node) -> Tails:
        return Tails.of_odds(
            self._log_arc(graph.constant(-math.pi), x) - self._log_arc(x, graph.constant(math.pi))
        )

    def _log_arc(self, start: Node, stop: Node) -> Node:
        """The mass of an arc, unnormalised, by quadrature on half turns where the density is monotonic."""
        loc, kappa = self.variable("").wrap(self.loc), along(self.kappa)
        modes, sides = math.pi * np.array([-2.0, 0, 0, 2]), np.array([1.0, -1, 1, -1])
        left = modes + math.pi * np.minimum(sides, 0)

        def distance(end: Node) -> Node:
            """From each half turn's mode to its point that is nearest to this end."""
            angle = along(end - loc)
            inside = graph.where(
                angle < left, left, graph.where(angle >= left + math.pi, left + math.pi, angle)
            )
            return graph.multiply(inside - modes, sides)

        first, last = distance(start), distance(stop)
        near, far = graph.where(sides > 0, first, last), graph.where(sides > 0, last, first)
        # The rest of the piece adds nothing, from where the density has fallen by exp(-40).
        fallen = graph.sin(0.5 * near) ** 2 + 20 / kappa
        limit = graph.where(fallen < 1, 2 * graph.asin(graph.sqrt(fallen)), np.inf)
        width, (points, weights) = graph.where(far <= limit, far, limit) - near, gauss_legendre(_POINTS)
        logs = -2 * along(kappa) * graph.sin(0.5 * (along(near) + along(width) * points)) ** 2
        top = graph.max(graph.where(width > 0, graph.max(logs, -1), -np.inf), -1)
        integrand = graph.exp(graph.minimum(logs - along(along(top)), 1.0))
        return top + graph.log(graph.sum(width * graph.sum(integrand * weights, -1), -1))

    def _draw(self, random: Random, size: Shape) -> Node:
        """By rejection from a wrapped Cauchy (Best and Fisher, 1979), in the tangent of half the angle.

        With y = kappa (1 - cos(angle)), the ratio of the densities is proportional to (1 + 2 y) exp(-y).
        """
        width = 1 / graph.sqrt(1 + 4 * self.kappa)

        def attempt(random: Random) -> tuple[Node, Node]:
            tangent = width * variates.standard_cauchy(random, size)
            y = 2 * self.kappa * (tangent * tangent / (1 + tangent * tangent))
            return tangent, (y >= 0) & (random.uniform(size) > (0.5 + y) * graph.exp(0.5 - y))

        return self.variable("").wrap(self.loc + 2 * graph.atan(variates.rejection(random, size, attempt)))
