"""The time at which a diffusion first leaves an interval (Navarro and Fuss, 2009; Blurton and others, 2012).

The helpers are for the lower boundary of [0, 1], from a start w, with drift v and unit variance, at time u.
Each has a series for small times and one for large times.
"""

import math
from typing import ClassVar

import numpy as np

from hastings_sampler import graph
from hastings_sampler.distributions.base import Distribution, along
from hastings_sampler.distributions.logs import LOG_ROOT_TWO_PI, surely
from hastings_sampler.distributions.parameters import FRACTION, NOT_NEGATIVE, POSITIVE, REAL, Parameter
from hastings_sampler.distributions.tails import Tails, gauss_legendre
from hastings_sampler.graph import Node

# With the switch at this time, the terms that are left out are below exp(-45) of the first.
_SWITCH = 0.4
_IMAGES, _WAVES = np.arange(-3.0, 3), np.arange(1.0, 5)
# The points of the quadratures over a bias and a delay that vary, and the terms that one density then sums.
_BIASES, _DELAYS = 24, 48
MOST_TERMS = _BIASES * _DELAYS * len(_IMAGES)


def _log_waves(u: Node, w: Node, weights: Node | float) -> Node:
    terms = (
        _WAVES
        * graph.sin(along(w) * (math.pi * _WAVES))
        * graph.exp(along(u) * (0.5 * math.pi**2 * (1 - _WAVES**2)))
    )
    return graph.log(math.pi * graph.sum(terms * weights, -1)) - 0.5 * math.pi**2 * u


def _log_exit_density(u: Node, w: Node, v: Node, spread: Node | None = None) -> Node:
    """`spread` is the sd of the drift, which is normal."""
    terms = (along(w) + 2 * _IMAGES) * graph.exp((along(w) + _IMAGES) * (-2 * _IMAGES) * along(1 / u))
    small = graph.log(graph.sum(terms, -1)) - 0.5 * w * w / u - 1.5 * graph.log(u) - LOG_ROOT_TWO_PI
    driftless = graph.where(u < _SWITCH, small, _log_waves(u, w, 1.0))
    if spread is None:
        return driftless - v * (w + 0.5 * v * u)
    widening = 1 + spread * spread * u
    return (
        driftless + (0.5 * (spread * w) ** 2 - v * (w + 0.5 * v * u)) / widening - 0.5 * graph.log(widening)
    )


def _log_exit_chance(w: Node, v: Node) -> Node:
    """exp(-v w) sinh(v (1 - w)) / sinh(v)"""
    speed = graph.maximum(abs(v), 1e-6)
    return graph.log(graph.expm1(-2 * speed * (1 - w)) / graph.expm1(-2 * speed)) - (v + speed) * w


def _log_images(u: Node, w: Node, v: Node, side: float) -> Node:
    """The chance to exit by time u if `side` is 1. If it is -1, that to exit later, for a strong drift."""
    places, speed, root = along(w) + 2 * _IMAGES, along(abs(v)), along(graph.sqrt(u))
    toward = graph.normal_logcdf(side * (speed * root - abs(places) / root)) - speed * abs(places)
    away = graph.normal_logcdf(-speed * root - abs(places) / root) + speed * abs(places)
    top = graph.max(toward, -1)
    terms = graph.exp(toward - along(top)) + side * graph.exp(away - along(top))
    return graph.log(graph.sum(terms * np.where(_IMAGES < 0, -1.0, 1.0), -1)) + top - v * w


def _log_exit_tails(u: Node, w: Node, v: Node) -> Tails:
    """The chances to exit here by time u, and later. They sum to the chance of this boundary."""
    chance, early = _log_exit_chance(w, v), _log_images(u, w, v, 1.0)
    late = _log_waves(u, w, 2 / (along(v * v) + (math.pi * _WAVES) ** 2)) - v * (w + 0.5 * v * u)
    rest = graph.where(abs(v) < 8, graph.log_diff_exp(chance, early), _log_images(u, w, v, -1.0))
    tails = Tails(graph.log_diff_exp(chance, late), late).unless(u < _SWITCH, Tails(early, rest))
    return tails.unless(u <= 0, Tails(graph.constant(-np.inf), chance))


class Wiener(Distribution):
    """delay plus the time for a diffusion from bias * boundary to reach boundary, or minus that for 0"""

    name = "wiener"
    example: ClassVar = {"boundary": 1.5, "delay": 0.2, "bias": 0.4, "drift": 0.8}
    boundary = Parameter(POSITIVE)
    delay = Parameter(NOT_NEGATIVE)
    bias = Parameter(FRACTION)
    drift = Parameter(REAL)

    def _standardised(self, x: Node) -> tuple[Node, Node, Node]:
        """u, w and v, for the boundary that the sign of x names."""
        u, v = (abs(x) - self.delay) * (1 / (self.boundary * self.boundary)), self.drift * self.boundary
        return u, graph.where(x < 0, self.bias, 1 - self.bias), graph.where(x < 0, v, -v)

    def _outside(self, x: Node) -> Node:
        return (abs(x) <= self.delay) | (abs(x) >= np.inf)

    def _log_density(self, x: Node) -> Node:
        return _log_exit_density(*self._standardised(x)) - 2 * graph.log(self.boundary)

    def log_varying_density(self, x: Node, drift_sd: Node, bias_range: Node, delay_range: Node) -> Node:
        """Where each trial has a normal drift, and a uniform bias about `bias` and delay from `delay` up."""
        u, w, v = self._standardised(x)
        spread, span = drift_sd * self.boundary, delay_range / (self.boundary * self.boundary)
        biases, bias_weights = gauss_legendre(1 if surely(bias_range <= 0) else _BIASES)
        times, time_weights = gauss_legendre(1 if surely(delay_range <= 0) else _DELAYS)
        u, v, spread, span = map(along, (u, v, spread, span))
        w = along(w) + along(bias_range) * (biases - 0.5)
        # The quadrature is in the log of the time, back to where the density has become negligible.
        earliest = w * w / (w * w / u + 80 + 4 * w * (abs(v) + w * spread * spread))
        depth = graph.where(span < u - earliest, -graph.log1p(-span / u), graph.log(u / earliest))
        logs = -along(depth) * times
        densities = _log_exit_density(along(u) * graph.exp(logs), along(w), along(v), along(spread))
        means = graph.logsumexp(densities + logs + np.log(time_weights), -1)
        means += graph.where(span > 0, graph.log(u * depth / span), 0.0) + np.log(bias_weights)
        density = graph.logsumexp(means, -1) - 2 * graph.log(self.boundary)
        room = 2 * graph.minimum(self.bias, 1 - self.bias)
        valid = (drift_sd >= 0) & (delay_range >= 0) & (bias_range >= 0) & (bias_range < room)
        return self._if_valid(graph.where(valid, graph.where(self._outside(x), -np.inf, density), np.nan))

    def _terms(self) -> int:
        return len(_IMAGES)

    def exit_tails(self, x: Node) -> Tails:
        """The chances to exit at the boundary that the sign of x names, by time |x| and later."""
        return Tails(*map(self._if_valid, _log_exit_tails(*self._standardised(x))))

    def _tails(self, x: Node) -> Tails:
        (_, w, v), (sooner, later) = self._standardised(x), self.exit_tails(x)
        odds = later - graph.logaddexp(sooner, _log_exit_chance(1 - w, -v))
        return Tails.of_odds(graph.where(x < 0, odds, -odds))
