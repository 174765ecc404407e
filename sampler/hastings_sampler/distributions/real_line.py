"""Distributions on the whole real line."""

import math
from typing import ClassVar

from hastings_sampler import graph
from hastings_sampler.distributions.base import Distribution, LocationScale
from hastings_sampler.distributions.incomplete import beta_tails
from hastings_sampler.distributions.logs import LOG_ROOT_TWO_PI, log_of, rising_remainder, surely
from hastings_sampler.distributions.parameters import POSITIVE, REAL, Parameter
from hastings_sampler.distributions.tails import LOG_HALF, Mass, Tails
from hastings_sampler.distributions.variates import chi_squared_ratio, standard_cauchy
from hastings_sampler.graph import Node, Operand, Random, Shape


def log_normal_density(x: Node, mean: Node, sd: Node) -> Node:
    if sd.op == "sqrt" and sd.shape == x.shape:
        # Recurrences give a variance for each observation, whose root needn't be taken.
        variance, gap = sd.args[0], x - mean
        return -0.5 * (gap * (gap / variance) + log_of(variance)) - LOG_ROOT_TWO_PI
    z = (x - mean) * (1 / sd)
    return -0.5 * (z * z) - (log_of(sd) + LOG_ROOT_TWO_PI)


def log_t_density(square: Node, df: Node, dimensions: Node) -> Node:
    """Of a standard t in any number of dimensions, at a point with this squared length."""
    constant = rising_remainder(0.5 * df, 0.5 * dimensions) - dimensions * LOG_ROOT_TWO_PI
    ratio = square * (1 / df)
    # Rounding 1 + ratio costs about 1e-16 for each degree of freedom.
    return constant - 0.5 * (df + dimensions) * (
        graph.log(1 + ratio) if surely(df < 100) else graph.log1p(ratio)
    )


class Normal(Distribution):
    """exp(-((x - mean) / sd)^2 / 2) / (sd sqrt(2 pi))"""

    name = "normal"
    location_and_scale = ("mean", "sd")
    example: ClassVar = {"mean": 2, "sd": 0.5}
    mean = Parameter(REAL, 0)
    sd = Parameter(POSITIVE, 1)

    def _log_density(self, x: Node) -> Node:
        return log_normal_density(x, self.mean, self.sd)

    def _tails(self, x: Node) -> Tails:
        return Tails.of_normal((x - self.mean) * (1 / self.sd))

    def cdf(self, x: Operand) -> Node:
        return self._share_below(self._fitted(x) - self.mean)

    def ccdf(self, x: Operand) -> Node:
        return self._share_below(self.mean - self._fitted(x))

    def between(self, start: Node, stop: Node) -> Mass:
        inverse = graph.where(self.sd > 0, 1 / self.sd, math.nan)
        return Mass.of_normal(
            *(graph.where(abs(x) < math.inf, (x - self.mean) * inverse, x) for x in (start, stop))
        )

    def _share_below(self, gap: Node) -> Node:
        return graph.normal_cdf(gap * graph.where(self.sd > 0, 1 / self.sd, math.nan))

    def _draw(self, random: Random, size: Shape) -> Node:
        return self.mean + self.sd * random.normal(size)


class StudentT(LocationScale):
    """proportional to (1 + ((x - loc) / scale)^2 / df)^(-(df + 1) / 2)"""

    name = "student_t"
    example: ClassVar = {"df": 6.5, "loc": 1, "scale": 2}
    df = Parameter(POSITIVE)
    loc = Parameter(REAL, 0)
    scale = Parameter(POSITIVE, 1)

    def _log_density(self, x: Node) -> Node:
        z = self._score(x)
        return log_t_density(z * z, self.df, graph.constant(1.0)) - log_of(self.scale)

    def _tails(self, x: Node) -> Tails:
        if surely(graph.equal(x, self.loc)):
            return Tails(graph.constant(LOG_HALF), graph.constant(LOG_HALF))
        z, df = self._score(x), self.df
        both = beta_tails(0.5 * df, graph.constant(0.5), log_of(df) - 2 * graph.log(abs(z))).lower
        # At the center that log is infinite, but the slope is not.
        peak = graph.exp(log_t_density(graph.constant(0.0), df, graph.constant(1.0)))
        return Tails.of_one(z < 0, LOG_HALF + graph.where(abs(z) < 1e-100, -2 * peak * abs(z), both))

    def _draw(self, random: Random, size: Shape) -> Node:
        spread = graph.sqrt(chi_squared_ratio(random, self.df, size))
        return self.loc + self.scale * spread * random.normal(size)


class Cauchy(LocationScale):
    """1 / (pi scale (1 + ((x - loc) / scale)^2))"""

    name = "cauchy"

    def _log_density(self, x: Node) -> Node:
        z = self._score(x)
        return -graph.log(1 + z * z) - (log_of(self.scale) + math.log(math.pi))

    def _tails(self, x: Node) -> Tails:
        return Tails.of_one(
            x < self.loc, graph.log(graph.atan2(self.scale, abs(x - self.loc)) * (1 / math.pi))
        )

    def _draw(self, random: Random, size: Shape) -> Node:
        return self.loc + self.scale * standard_cauchy(random, size)


class Laplace(LocationScale):
    """exp(-|x - loc| / scale) / (2 scale)"""

    name = "laplace"

    def _log_density(self, x: Node) -> Node:
        return abs(x - self.loc) * (-1 / self.scale) - (log_of(self.scale) + math.log(2))

    def _tails(self, x: Node) -> Tails:
        return Tails.of_one(x < self.loc, LOG_HALF - abs(x - self.loc) * (1 / self.scale))

    def _draw(self, random: Random, size: Shape) -> Node:
        u = random.uniform(size) - 0.5
        return self.loc + graph.where(u < 0, self.scale, -self.scale) * graph.log_of_normal(1 - 2 * abs(u))


class Logistic(LocationScale):
    """exp(-z) / (scale (1 + exp(-z))^2), where z = (x - loc) / scale"""

    name = "logistic"

    def _log_density(self, x: Node) -> Node:
        below = abs(x - self.loc) * (-1 / self.scale)
        return below - 2 * graph.softplus(below) - log_of(self.scale)

    def _tails(self, x: Node) -> Tails:
        return Tails.of_odds(self._score(x))

    def _draw(self, random: Random, size: Shape) -> Node:
        u = random.uniform(size)
        return self.loc + self.scale * graph.log_of_normal(u / (1 - u))
