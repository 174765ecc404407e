"""Distributions with a lower bound, whose upper tail falls as x^-shape."""

import math
from typing import ClassVar

from hastings_sampler import graph
from hastings_sampler.distributions import variates
from hastings_sampler.distributions.base import Distribution, Positive
from hastings_sampler.distributions.logs import log_of, log_power_of_zero
from hastings_sampler.distributions.parameters import POSITIVE, REAL, Parameter
from hastings_sampler.distributions.tails import Tails
from hastings_sampler.graph import Node, Operand, Random, Shape


class _PowerLaw(Positive):
    power = Parameter(POSITIVE, name="shape")
    scale = Parameter(POSITIVE)

    def _score(self, x: Node) -> Node:
        """log((x / scale)^shape)"""
        return self.power * (log_of(x) - log_of(self.scale))

    def _with_score(self, score: Node) -> Node:
        draws = self.scale * graph.exp(score * (1 / self.power))
        return graph.minimum(graph.maximum(draws, variates.SMALLEST), variates.LARGEST)


class Frechet(_PowerLaw):
    """shape z exp(-z) / x, where z = (scale / x)^shape, for x > 0"""

    name = "frechet"
    example: ClassVar = {"shape": 4.5, "scale": 2}

    def _outside(self, x: Node) -> Node:
        return x <= 0

    def _log_density(self, x: Node) -> Node:
        return log_of(self.power) - log_of(x) - self._score(x) - graph.exp(-self._score(x))

    def _tails(self, x: Node) -> Tails:
        return Tails.of_hazard(graph.exp(-self._score(x)), -self._score(x)).mirrored

    def _draw(self, random: Random, size: Shape) -> Node:
        return self._with_score(-graph.log_of_normal(-random.log_uniform(size)))


class Loglogistic(_PowerLaw):
    """shape z / (x (1 + z)^2), where z = (x / scale)^shape, for x >= 0"""

    name = "loglogistic"
    example: ClassVar = {"shape": 4.5, "scale": 2}

    def _log_density(self, x: Node) -> Node:
        below = -abs(self._score(x))
        at_zero = log_power_of_zero(self.power - 1) - log_of(self.scale)
        inside = below - 2 * graph.softplus(below) - log_of(x)
        return graph.where(graph.equal(x, 0), at_zero, inside) + log_of(self.power)

    def _tails(self, x: Node) -> Tails:
        return Tails.of_odds(self._score(x))

    def _draw(self, random: Random, size: Shape) -> Node:
        return self._with_score(graph.logit(random.uniform(size)))


class Pareto(_PowerLaw):
    """shape scale^shape / x^(shape + 1), for x >= scale"""

    name = "pareto"
    example: ClassVar = {"shape": 4.5, "scale": 2}

    def _bounds(self) -> tuple[Operand, Operand]:
        return self.scale, math.inf

    def _outside(self, x: Node) -> Node:
        return x < self.scale

    def _log_density(self, x: Node) -> Node:
        return (log_of(self.power) + self.power * log_of(self.scale)) - (self.power + 1) * log_of(x)

    def _tails(self, x: Node) -> Tails:
        return Lomax.bind([self.power, self.scale, self.scale])._tails(x)

    def _draw(self, random: Random, size: Shape) -> Node:
        return self._with_score(-random.log_uniform(size))


class Lomax(Distribution):
    """(shape / scale) (1 + (x - loc) / scale)^(-shape - 1), for x >= loc"""

    name = "lomax"
    example: ClassVar = {"shape": 4.5, "scale": 2, "loc": -1}
    power = Parameter(POSITIVE, name="shape")
    scale = Parameter(POSITIVE)
    loc = Parameter(REAL, 0)

    def _bounds(self) -> tuple[Operand, Operand]:
        return self.loc, math.inf

    def _outside(self, x: Node) -> Node:
        return x < self.loc

    def _log_base(self, x: Node) -> Node:
        return graph.log1p((x - self.loc) * (1 / self.scale))

    def _log_density(self, x: Node) -> Node:
        return (log_of(self.power) - log_of(self.scale)) - (self.power + 1) * self._log_base(x)

    def _tails(self, x: Node) -> Tails:
        return Tails.of_hazard(
            self.power * self._log_base(x), log_of(self.power) + graph.log(self._log_base(x))
        )

    def _draw(self, random: Random, size: Shape) -> Node:
        excess = self.scale * graph.expm1(random.log_uniform(size) * (-1 / self.power))
        return graph.minimum(self.loc + excess, variates.LARGEST)
