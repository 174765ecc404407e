"""Distributions on the whole real line that lean to one side."""

from typing import ClassVar

import numpy as np

from hastings_sampler import graph
from hastings_sampler.distributions.base import LocationScale, along
from hastings_sampler.distributions.logs import LOG_ROOT_TWO_PI, log_of
from hastings_sampler.distributions.parameters import FRACTION, POSITIVE, REAL, Parameter
from hastings_sampler.distributions.tails import LOG_HALF, Tails, gauss_legendre, reach
from hastings_sampler.graph import Node, Random, Shape
from hastings_sampler.graph.functions.normal import scaled_tail

# Of the quadrature for a skew normal's tail.
_POINTS = 28


class _Skewed(LocationScale):
    def _outside(self, x: Node) -> Node:
        return abs(x) >= np.inf


class Gumbel(_Skewed):
    """exp(-z - exp(-z)) / scale, where z = (x - loc) / scale"""

    name = "gumbel"

    def _log_density(self, x: Node) -> Node:
        return -self._score(x) - graph.exp(-self._score(x)) - log_of(self.scale)

    def _tails(self, x: Node) -> Tails:
        return Tails.of_hazard(graph.exp(-self._score(x)), -self._score(x)).mirrored

    def _draw(self, random: Random, size: Shape) -> Node:
        return self.loc - self.scale * graph.log_of_normal(-random.log_uniform(size))


def _log_light_tail(h: Node, slant: Node) -> Node:
    """The log of twice the integral of phi(t) Phi(-slant t) from h up, for h and slant of at least 0."""
    curvature, (points, weights) = 1 + slant * slant, gauss_legendre(_POINTS)
    width = reach(curvature * h, curvature)
    t = along(width) * points
    integrand = scaled_tail(along(slant) * (along(h) + t)) * graph.exp(
        -along(curvature) * t * (along(h) + 0.5 * t)
    )
    return (
        graph.log(2 * width * graph.sum(integrand * weights, -1)) - 0.5 * curvature * h * h - LOG_ROOT_TWO_PI
    )


class SkewNormal(_Skewed):
    """2 normal_pdf(z) normal_cdf(slant z) / scale, where z = (x - loc) / scale"""

    name = "skew_normal"
    example: ClassVar = {"loc": 1, "scale": 2, "slant": 3}
    loc = Parameter(REAL)
    scale = Parameter(POSITIVE)
    slant = Parameter(REAL)

    def _log_density(self, x: Node) -> Node:
        z = self._score(x)
        constant = log_of(self.scale) + (LOG_ROOT_TWO_PI + LOG_HALF)
        return graph.normal_logcdf(self.slant * z) - 0.5 * (z * z) - constant

    def _terms(self) -> int:
        return _POINTS

    def _tails(self, x: Node) -> Tails:
        """As for a positive slant, whose lower tail is the light one. Nothing in these sums cancels."""
        leans_left = self.slant < 0
        z = graph.where(leans_left, -self._score(x), self._score(x))
        light = _log_light_tail(abs(z), abs(self.slant))
        lower = graph.log(graph.exp(light) + graph.erf(z * 0.5**0.5))
        upper = graph.log_diff_exp(graph.normal_logcdf(-z) - LOG_HALF, light)
        tails = Tails.of_odds(graph.where(z < 0, light - graph.log1m_exp(light), lower - upper))
        return tails.unless(leans_left, tails.mirrored)

    def _draw(self, random: Random, size: Shape) -> Node:
        mixed = self.slant * abs(random.normal(size)) + random.normal(size)
        return self.loc + self.scale * mixed / graph.hypot(1.0, self.slant)


class SkewLaplace(_Skewed):
    """2 q (1 - q) exp(-2 z (q - (z < 0))) / scale, where z = (x - loc) / scale and q = quantile"""

    name = "skew_laplace"
    example: ClassVar = {"loc": 1, "scale": 2, "quantile": 0.3}
    loc = Parameter(REAL)
    scale = Parameter(POSITIVE)
    quantile = Parameter(FRACTION)

    def _exponent(self, x: Node) -> Node:
        return -2 * self._score(x) * graph.where(x < self.loc, self.quantile - 1, self.quantile)

    def _log_density(self, x: Node) -> Node:
        constant = graph.log(2 * self.quantile) + graph.log1p(-self.quantile) - log_of(self.scale)
        return self._exponent(x) + constant

    def _tails(self, x: Node) -> Tails:
        side = graph.where(x < self.loc, graph.log(self.quantile), graph.log1p(-self.quantile))
        return Tails.of_one(x < self.loc, side + self._exponent(x))

    def _draw(self, random: Random, size: Shape) -> Node:
        down, up = random.log_uniform(size) / (1 - self.quantile), random.log_uniform(size) / self.quantile
        return self.loc + 0.5 * self.scale * (down - up)


def _log_mills(u: Node) -> Node:
    """log(Phi(-u) exp(u^2 / 2))"""
    return graph.where(u > 0, graph.log(scaled_tail(abs(u))), graph.normal_logcdf(-u) + 0.5 * u * u)


class ExpModNormal(_Skewed):
    """the sum of a normal(loc, scale) and an exponential(rate)"""

    name = "exp_mod_normal"
    # Its `rate` isn't stretched with its scale.
    location_and_scale = None
    example: ClassVar = {"loc": 1, "scale": 2, "rate": 0.4}
    loc = Parameter(REAL)
    scale = Parameter(POSITIVE)
    rate = Parameter(POSITIVE)

    def _log_carried(self, z: Node) -> Node:
        """Of the chance that the normal is below x and the sum above it: the density over the rate."""
        k = self.rate * self.scale
        return graph.where(
            k > z, _log_mills(k - z) - 0.5 * z * z, k * (0.5 * k - z) + graph.normal_logcdf(z - k)
        )

    def _log_density(self, x: Node) -> Node:
        return self._log_carried(self._score(x)) + log_of(self.rate)

    def _tails(self, x: Node) -> Tails:
        z, k = self._score(x), self.rate * self.scale
        normal, carried, u = Tails.of_normal(z), self._log_carried(z), 0.5 * k - z
        share = graph.where(z < 0, _log_mills(k - z) - _log_mills(-z), carried - normal.lower)
        # For a small k that difference cancels, and is k times the slope of `_log_mills` midway.
        slope = graph.where(u > 1e4, -1 / u, u - graph.exp(-_log_mills(u) - LOG_ROOT_TWO_PI))
        share = graph.where(k < 2e-5 * graph.maximum(-z, 1.0), k * slope, share)
        return Tails.of_odds(normal.lower + graph.log1m_exp(share) - graph.logaddexp(normal.upper, carried))

    def _draw(self, random: Random, size: Shape) -> Node:
        return self.loc + self.scale * random.normal(size) - random.log_uniform(size) / self.rate
