"""Distributions on the whole numbers."""

import math
from typing import ClassVar

from hastings_sampler import graph
from hastings_sampler.distributions import variates
from hastings_sampler.distributions.base import Discrete
from hastings_sampler.distributions.incomplete import beta_tails, gamma_tails
from hastings_sampler.distributions.logs import (
    free_logit,
    is_moderate,
    log_binomial,
    log_choose,
    log_complement_power,
    log_of,
    log_poisson,
    log_power,
    rising_remainder,
    saddle_binomial,
    surely,
)
from hastings_sampler.distributions.parameters import (
    COUNT,
    NOT_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    REAL,
    WHOLE,
    Domain,
    Parameter,
)
from hastings_sampler.distributions.tails import Tails
from hastings_sampler.graph import Node, Operand, Random, Shape, Values


def _logit(arguments: Values) -> Node | None:
    """The log odds, if they were given as such or as `inv_logit(...)`."""
    return arguments["logit"] if "logit" in arguments else free_logit(arguments["p"])


def _log_odds(arguments: Values) -> Node:
    logit = _logit(arguments)
    return graph.logit(arguments["p"]) if logit is None else logit


class Bernoulli(Discrete):
    """p^x (1 - p)^(1 - x), for x = 0 or 1, where p = inv_logit(logit)"""

    name = "bernoulli"
    example: ClassVar = {"p": 0.3}
    p = Parameter(PROBABILITY, form=1)
    logit = Parameter(REAL, named_only=True, form=2)

    def _bounds(self) -> tuple[Operand, Operand]:
        return 0.0, 1.0

    def _log_density(self, x: Node) -> Node:
        logit, shared = _logit(self.arguments), math.prod(self.batch) < x.size
        if logit is None and shared:
            return log_power(self.p, x) + log_complement_power(self.p, 1 - x)
        if logit is None:
            return graph.log((1 - x) + (2 * x - 1) * self.p)
        return x * logit - graph.softplus(logit) if shared else -graph.softplus((1 - 2 * x) * logit)

    def _tails(self, x: Node) -> Tails:
        return Tails.of_odds(graph.where(graph.is_nan(x), math.nan, -_log_odds(self.arguments)))

    def _draw(self, random: Random, size: Shape) -> Node:
        return random.uniform(size) < (self.p if "p" in self.arguments else graph.inv_logit(self.logit))


class Binomial(Discrete):
    """choose(n, x) p^x (1 - p)^(n - x), for x = 0, ..., n, where p = inv_logit(logit)"""

    name = "binomial"
    example: ClassVar = {"n": 12, "p": 0.4}
    n = Parameter(COUNT)
    p = Parameter(PROBABILITY, form=1)
    logit = Parameter(REAL, named_only=True, form=2)

    def _bounds(self) -> tuple[Operand, Operand]:
        return 0.0, self.n

    def _chances(self) -> tuple[Node, Node]:
        logit = _logit(self.arguments)
        return (self.p, 1 - self.p) if logit is None else (graph.inv_logit(logit), graph.inv_logit(-logit))

    def _log_density(self, x: Node) -> Node:
        logit = _logit(self.arguments)
        if logit is None:
            return log_binomial(x, self.n, self.p)
        if is_moderate(self.n):
            return log_choose(self.n, x) + x * logit - self.n * graph.softplus(logit)
        return saddle_binomial(x, self.n - x, *self._chances())

    def _tails(self, x: Node) -> Tails:
        return beta_tails(x + 1, self.n - x, _log_odds(self.arguments)).mirrored

    def _draw(self, random: Random, size: Shape) -> Node:
        p, q = self._chances()
        rarer = variates.binomial(random, self.n, graph.minimum(p, q), size)
        return graph.where(p <= q, rarer, self.n - rarer)


class Geometric(Discrete):
    """p (1 - p)^x, for x = 0, 1, ...: the failures before the first success"""

    name = "geometric"
    example: ClassVar = {"p": 0.25}
    p = Parameter(Domain("greater than 0 and at most 1", lambda p: (p > 0) & (p <= 1)))

    def _log_density(self, x: Node) -> Node:
        return log_of(self.p) + log_complement_power(self.p, x)

    def _tails(self, x: Node) -> Tails:
        upper = (x + 1) * graph.log1p(-self.p)
        return Tails.of_hazard(-upper, graph.log(x + 1) + graph.where(self.p < 1e-17, log_of(self.p), 0.0))

    def _draw(self, random: Random, size: Shape) -> Node:
        return graph.floor(random.log_uniform(size) * (1 / graph.log1p(-self.p)))


class Poisson(Discrete):
    """rate^x exp(-rate) / x!, for x = 0, 1, ..."""

    name = "poisson"
    example: ClassVar = {"rate": 4.5}
    rate = Parameter(NOT_NEGATIVE)

    def _log_density(self, x: Node) -> Node:
        return log_poisson(x, self.rate)

    def _tails(self, x: Node) -> Tails:
        if surely(x < 1):
            return Tails.of_hazard(self.rate, log_of(self.rate)).mirrored
        return gamma_tails(x + 1, self.rate).mirrored

    def _draw(self, random: Random, size: Shape) -> Node:
        return variates.poisson(random, self.rate, size)


class NegativeBinomial(Discrete):
    """poisson(rate), where rate is gamma(size, scale=mean / size): its variance is mean + mean^2 / size"""

    name = "negative_binomial"
    example: ClassVar = {"mean": 5, "size": 3}
    mean = Parameter(NOT_NEGATIVE, named_only=True)
    size = Parameter(POSITIVE, named_only=True)

    def _log_density(self, x: Node) -> Node:
        mean, size = self.mean, self.size
        if is_moderate(x, mean):
            ways = rising_remainder(size, x) - graph.lgamma(x + 1)
            return ways + log_power(mean, x) - (x + size) * graph.log1p(mean * (1 / size))
        total = mean + size
        return saddle_binomial(size, x, size / total, mean / total) - graph.log1p(x * (1 / size))

    def _tails(self, x: Node) -> Tails:
        if surely(x < 1):
            hazard = self.size * graph.log1p(self.mean / self.size)
            return Tails.of_hazard(hazard, graph.log(hazard)).mirrored
        return beta_tails(self.size, x + 1, log_of(self.size) - log_of(self.mean))

    def _draw(self, random: Random, size: Shape) -> Node:
        rate = self.mean / self.size * variates.standard_gamma(random, self.size, size)
        return variates.poisson(random, rate, size)


class DiscreteUniform(Discrete):
    """1 / (high - low + 1), for x = low, ..., high"""

    name = "discrete_uniform"
    example: ClassVar = {"low": -2, "high": 5}
    low = Parameter(WHOLE)
    high = Parameter(WHOLE)

    def __init__(self, arguments: Values) -> None:
        super().__init__(arguments)
        self._require(self.low <= self.high, "In discrete_uniform, 'high' must be at least 'low'.", "high")

    def _bounds(self) -> tuple[Operand, Operand]:
        return self.low, self.high

    def _log_density(self, x: Node) -> Node:
        return graph.where(graph.is_nan(x), math.nan, -graph.log(self.high - self.low + 1))

    def _tails(self, x: Node) -> Tails:
        return Tails.of_odds(graph.log((x + 1 - self.low) / (self.high - x)))

    def _draw(self, random: Random, size: Shape) -> Node:
        return self.low + graph.floor((self.high - self.low + 1) * random.uniform(size))
