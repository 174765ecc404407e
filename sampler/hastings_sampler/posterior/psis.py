"""Pareto smoothed importance sampling for leaving one observation out, on draws that come a few at a time.

Vehtari, Simpson, Gelman, Yao and Gabry (2024). A draw's importance ratio is 1 / likelihood. Only the largest
ratios are smoothed, so only they are kept, and the rest are summed as they pass.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from hastings_sampler.diagnostics.records import Floats, Integers

_LOG_TINY = math.log(np.finfo(float).tiny)
_SHORTEST_TAIL = 5
# The estimate of k is drawn towards 1/2, as by so many observations.
_PRIOR_WEIGHT = 10


def tail_length(draws: int, efficiency: float) -> int:
    return math.ceil(min(draws / 5, 3 * math.sqrt(draws / efficiency)))


def _log_sum(logs: Floats, sign: float = 1) -> Floats:
    """log(sum(exp(sign * logs))) along each row."""
    most = (logs.max if sign > 0 else logs.min)(axis=1, initial=-sign * np.inf, keepdims=True)
    most = np.where(np.isfinite(most), most, 0.0)
    shifted = logs - most if sign > 0 else most - logs
    total: Floats = np.log(np.exp(shifted, out=shifted).sum(axis=1)) + sign * most[:, 0]
    return total


@dataclass
class Ratios:
    """What is kept of some observations' log likelihoods."""

    # (observation, draw): the lowest, in no order.
    lowest: Floats
    # The logs of two sums: of the other draws' ratios, and of those draws' likelihoods.
    rest: Floats
    likelihood: Floats

    @classmethod
    def empty(cls, observations: int) -> Self:
        return cls(np.empty((observations, 0)), *np.full((2, observations), -np.inf))

    def add(self, log_likelihood: Floats, tail: int) -> None:
        """Takes in more draws, as (observation, draw)."""
        merged = np.concatenate([self.lowest, log_likelihood], axis=1)
        if merged.shape[1] > tail + 1:
            merged.partition(tail, axis=1)
            self.rest = np.logaddexp(self.rest, _log_sum(merged[:, tail + 1 :], -1))
            self.likelihood = np.logaddexp(self.likelihood, _log_sum(merged[:, tail + 1 :]))
        self.lowest = merged[:, : tail + 1].copy()

    def estimates(self, draws: int) -> Floats:
        """(3, observation): the elpd, the effective number of parameters, and Pareto's k."""
        least = self.lowest.min(axis=1)
        raw = np.sort(least[:, None] - self.lowest, axis=1)
        smoothed, shapes = _smoothed(raw)
        # A ratio that is not smoothed, times its likelihood, is 1.
        weighted = np.logaddexp(np.log(draws - raw.shape[1]), _log_sum(smoothed - raw))
        elpd = weighted - np.logaddexp(self.rest, _log_sum(smoothed) - least)
        lpd = np.logaddexp(self.likelihood, _log_sum(self.lowest)) - math.log(draws)
        return np.stack([elpd, lpd - elpd, shapes])


def _smoothed(raw: Floats) -> tuple[Floats, Floats]:
    """For rows of log ratios that ascend to 0, those above the first as a fitted tail has them, and its k."""
    cut = np.maximum(raw[:, :1], _LOG_TINY)
    # A chain that stays put repeats a draw, and ties with the cut shorten the tail.
    ranks = (raw > cut).cumsum(axis=1)
    length = ranks[:, -1:]
    k, sigma = _fit_pareto(np.where(ranks > 0, np.exp(raw) - np.exp(cut), 0.0), length)
    quantiles = sigma * np.expm1(-k * np.log1p((0.5 - ranks) / length)) / k
    fitted = (length >= _SHORTEST_TAIL) & np.isfinite(k) & (sigma > 0)
    smoothed = np.where(fitted & (ranks > 0), np.minimum(np.log(quantiles + np.exp(cut)), 0.0), raw)
    return smoothed, np.where(fitted, k, np.inf)[:, 0]


def _fit_pareto(excess: Floats, length: Integers) -> tuple[Floats, Floats]:
    """The generalised Pareto's k and sigma (Zhang and Stephens, 2009), as columns.

    Each row ascends, and has zeros before the `length` values that count.
    """
    points, terms = 30 + np.floor(np.sqrt(length)), np.empty(excess.shape)
    quartile = np.take_along_axis(excess, (length + 2) // 4 - length - 1, axis=1)
    places = np.arange(points.max())
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / (places + 0.5))) / (3 * quartile)

    def shape_at(theta: Floats) -> Floats:
        np.log1p(np.multiply(excess, -theta, out=terms), out=terms)
        means: Floats = terms.sum(axis=1, keepdims=True) / length
        return means

    shapes = np.hstack([shape_at(theta) for theta in grid.T[..., None]])
    profile = np.where(places < points, length * (np.log(-grid / shapes) - shapes - 1), -np.inf)
    theta = (grid * np.exp(profile - _log_sum(profile)[:, None])).sum(axis=1, keepdims=True)
    k = shape_at(theta)
    return (length * k + _PRIOR_WEIGHT / 2) / (length + _PRIOR_WEIGHT), -k / theta
