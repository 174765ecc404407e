"""Distributions on the positive numbers."""

import math
from typing import ClassVar

import numpy as np

from hastings_sampler import graph
from hastings_sampler.distributions import variates
from hastings_sampler.distributions.base import Positive, along
from hastings_sampler.distributions.bessel import log_scaled_bessel
from hastings_sampler.distributions.incomplete import gamma_tails
from hastings_sampler.distributions.logs import (
    by_size,
    is_huge,
    log_gamma_density,
    log_of,
    log_power,
    log_power_of_zero,
    saddle_poisson,
    surely,
)
from hastings_sampler.distributions.parameters import NOT_NEGATIVE, POSITIVE, REAL, Domain, Parameter
from hastings_sampler.distributions.real_line import log_normal_density
from hastings_sampler.distributions.tails import LOG_HALF, Tails, gauss_legendre, reach
from hastings_sampler.graph import Node, Random, Shape, Values


def _rate_and_its_log(arguments: Values) -> tuple[Node, Node]:
    if "rate" in arguments:
        return arguments["rate"], log_of(arguments["rate"])
    return 1 / arguments["scale"], -log_of(arguments["scale"])


def _above_zero(draws: Node, shape: Node) -> Node:
    """Draws with a shape below 1 may underflow, to the one point that the support leaves out."""
    return draws if surely(shape >= 1) else graph.maximum(draws, variates.SMALLEST)


class HalfNormal(Positive):
    """2 exp(-(x / sd)^2 / 2) / (sd sqrt(2 pi)), for x >= 0"""

    name = "half_normal"
    example: ClassVar = {"sd": 2}
    sd = Parameter(POSITIVE, 1)

    def _log_density(self, x: Node) -> Node:
        return log_normal_density(x, graph.constant(0.0), self.sd) + math.log(2)

    def _tails(self, x: Node) -> Tails:
        z = x * (1 / self.sd)
        return Tails.of_odds(graph.log(graph.erf(z * 0.5**0.5)) - (graph.normal_logcdf(-z) - LOG_HALF))

    def _draw(self, random: Random, size: Shape) -> Node:
        return self.sd * abs(random.normal(size))


class HalfCauchy(Positive):
    """2 / (pi scale (1 + (x / scale)^2)), for x >= 0"""

    name = "half_cauchy"
    example: ClassVar = {"scale": 2}
    scale = Parameter(POSITIVE, 1)

    def _log_density(self, x: Node) -> Node:
        z = x * (1 / self.scale)
        return -graph.log(1 + z * z) - (log_of(self.scale) + math.log(math.pi / 2))

    def _tails(self, x: Node) -> Tails:
        return Tails.of_odds(graph.log(graph.atan2(x, self.scale)) - graph.log(graph.atan2(self.scale, x)))

    def _draw(self, random: Random, size: Shape) -> Node:
        return self.scale * abs(variates.standard_cauchy(random, size))


class Exponential(Positive):
    """rate exp(-rate x), for x >= 0, where rate = 1 / scale"""

    name = "exponential"
    example: ClassVar = {"rate": 1.5}
    rate = Parameter(POSITIVE, named_only=True, form=1)
    scale = Parameter(POSITIVE, named_only=True, form=2)

    def _log_density(self, x: Node) -> Node:
        rate, log_rate = _rate_and_its_log(self.arguments)
        return log_rate - rate * x

    def _tails(self, x: Node) -> Tails:
        rate, log_rate = _rate_and_its_log(self.arguments)
        return Tails.of_hazard(rate * x, log_rate + log_of(x))

    def _draw(self, random: Random, size: Shape) -> Node:
        scale = 1 / self.rate if "rate" in self.arguments else self.scale
        return -scale * random.log_uniform(size)


class Gamma(Positive):
    """rate^shape x^(shape - 1) exp(-rate x) / Gamma(shape), for x >= 0, where rate = 1 / scale"""

    name = "gamma"
    example: ClassVar = {"shape": 3.2, "scale": 1.5}
    alpha = Parameter(POSITIVE, name="shape")
    scale = Parameter(POSITIVE, named_only=True, form=1)
    rate = Parameter(POSITIVE, named_only=True, form=2)

    def _log_density(self, x: Node) -> Node:
        return log_gamma_density(x, self.alpha, *_rate_and_its_log(self.arguments))

    def _tails(self, x: Node) -> Tails:
        return gamma_tails(self.alpha, x * _rate_and_its_log(self.arguments)[0])

    def _draw(self, random: Random, size: Shape) -> Node:
        scale = 1 / self.rate if "rate" in self.arguments else self.scale
        return _above_zero(scale * variates.standard_gamma(random, self.alpha, size), self.alpha)


class ChiSquared(Positive):
    """gamma(df / 2 + k, scale=2), where k is poisson(ncp / 2)"""

    name = "chi_squared"
    example: ClassVar = {"df": 5, "ncp": 2}
    df = Parameter(POSITIVE)
    ncp = Parameter(NOT_NEGATIVE, 0)

    def _log_density(self, x: Node) -> Node:
        shape, half = 0.5 * self.df, graph.constant(0.5)
        central = log_gamma_density(x, shape, half, graph.log(half))
        if surely(graph.equal(self.ncp, 0)):
            return central + graph.zeros(self.batch)
        root, center = graph.sqrt(x), graph.sqrt(self.ncp)
        bessel = log_scaled_bessel(shape, root * center)
        if is_huge(shape):
            return central + center * (root - 0.5 * center) + bessel
        # The same, with the exponents that a huge `ncp` would cancel joined in one square.
        constant = shape * math.log(2) + graph.lgamma(shape)
        return log_power(x, shape - 1) - 0.5 * (root - center) ** 2 + bessel - constant

    def _terms(self) -> int:
        return 1 if surely(graph.equal(self.ncp, 0)) else 64

    def _tails(self, x: Node) -> Tails:
        if surely(graph.equal(self.ncp, 0)):
            return gamma_tails(0.5 * self.df, 0.5 * x)
        # By quadrature in the root of x, where the density falls like a normal's or faster. The lower tail is
        # taken at df + 2, where the density has no pole at 0, and is then mended by a recurrence.
        lower, root = x < self.df + self.ncp + 1, graph.sqrt(x)
        df = graph.where(lower, self.df + 2, self.df)
        width = reach(abs((0.5 * df + graph.sqrt(0.25 * df * df + self.ncp * x)) / root - root), 0.8)
        start = graph.where(lower, graph.maximum(root - width, 0.0), root)
        width, (points, weights) = graph.where(lower, root - start, width), gauss_legendre(self._terms())
        roots = along(start) + along(width) * points**2
        logs = ChiSquared.bind([along(df), along(self.ncp)])._log_density(roots * roots)
        total = graph.logsumexp(logs + graph.log(roots) + np.log(4 * points * weights), -1) + graph.log(width)
        mended = graph.logaddexp(total, ChiSquared.bind([df, self.ncp])._log_density(x) - LOG_HALF)
        return Tails.of_one(lower, graph.where(lower, mended, total))

    def _draw(self, random: Random, size: Shape) -> Node:
        shape = 0.5 * self.df
        if not surely(graph.equal(self.ncp, 0)):
            shape += variates.poisson(random, 0.5 * self.ncp, size)
        return _above_zero(2 * variates.standard_gamma(random, shape, size), 0.5 * self.df)


class InverseGamma(Positive):
    """scale^shape x^(-shape - 1) exp(-scale / x) / Gamma(shape), for x > 0"""

    name = "inverse_gamma"
    example: ClassVar = {"shape": 6, "scale": 4}
    alpha = Parameter(POSITIVE, name="shape")
    scale = Parameter(POSITIVE)

    def _shape_and_scale(self) -> tuple[Node, Node]:
        return self.alpha, self.scale

    def _log_density(self, x: Node) -> Node:
        shape, scale = self._shape_and_scale()
        textbook = (shape * log_of(scale) - graph.lgamma(shape)) - (shape + 1) * log_of(x) - scale * (1 / x)

        def saddle() -> Node:
            return saddle_poisson(shape, scale / x) + graph.log(shape) - log_of(x)

        return graph.where(graph.equal(x, 0), -np.inf, by_size(x, [shape], textbook, saddle))

    def _tails(self, x: Node) -> Tails:
        shape, scale = self._shape_and_scale()
        return gamma_tails(shape, scale / x).mirrored

    def _draw(self, random: Random, size: Shape) -> Node:
        shape, scale = self._shape_and_scale()
        return graph.minimum(scale / variates.standard_gamma(random, shape, size), variates.LARGEST)


class ScaledInverseChiSquared(InverseGamma):
    """inverse_gamma(df / 2, df variance / 2), or proportional to x^(-n / 2) exp(-a / (2 x)), for x > 0"""

    name = "scaled_inverse_chi_squared"
    example: ClassVar = {"df": 12, "variance": 2}
    df = Parameter(POSITIVE, named_only=True, form=1)
    variance = Parameter(POSITIVE, named_only=True, form=1)
    n = Parameter(Domain("greater than 2", lambda n: n > 2), named_only=True, form=2)
    a = Parameter(POSITIVE, named_only=True, form=2)

    def _shape_and_scale(self) -> tuple[Node, Node]:
        if "df" in self.arguments:
            return 0.5 * self.df, 0.5 * self.df * self.variance
        return 0.5 * self.n - 1, 0.5 * self.a


class Weibull(Positive):
    """(shape / scale) (x / scale)^(shape - 1) exp(-(x / scale)^shape), for x >= 0"""

    name = "weibull"
    example: ClassVar = {"shape": 1.7, "scale": 3}
    power = Parameter(POSITIVE, name="shape")
    scale = Parameter(POSITIVE)

    def _log_density(self, x: Node) -> Node:
        log_ratio = log_of(x) - log_of(self.scale)
        rise = graph.where(graph.equal(x, 0), log_power_of_zero(self.power - 1), (self.power - 1) * log_ratio)
        return rise - graph.exp(self.power * log_ratio) + (log_of(self.power) - log_of(self.scale))

    def _tails(self, x: Node) -> Tails:
        log_hazard = self.power * (log_of(x) - log_of(self.scale))
        return Tails.of_hazard(graph.exp(log_hazard), log_hazard)

    def _draw(self, random: Random, size: Shape) -> Node:
        log_exponential = graph.log_of_normal(-random.log_uniform(size))
        return _above_zero(self.scale * graph.exp(log_exponential * (1 / self.power)), self.power)


class Lognormal(Positive):
    """exp(-((log(x) - meanlog) / sdlog)^2 / 2) / (x sdlog sqrt(2 pi)), for x > 0"""

    name = "lognormal"
    example: ClassVar = {"meanlog": 1, "sdlog": 0.4}
    meanlog = Parameter(REAL, 0)
    sdlog = Parameter(POSITIVE, 1)

    def _outside(self, x: Node) -> Node:
        return x <= 0

    def _log_density(self, x: Node) -> Node:
        return log_normal_density(log_of(x), self.meanlog, self.sdlog) - log_of(x)

    def _tails(self, x: Node) -> Tails:
        return Tails.of_normal((log_of(x) - self.meanlog) * (1 / self.sdlog))

    def _draw(self, random: Random, size: Shape) -> Node:
        return graph.exp(self.meanlog + self.sdlog * random.normal(size))
