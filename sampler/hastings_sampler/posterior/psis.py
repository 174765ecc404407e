"""Pareto smoothed importance sampling for leaving one observation out, on draws that come a few at a time.

Vehtari, Simpson, Gelman, Yao and Gabry (2024). A draw's importance ratio is 1 / likelihood. Only the largest
ratios are smoothed, so only they are kept, and the rest are summed as they pass.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from hastings_sampler.diagnostics.records import Floats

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
    cuts = np.maximum(raw[:, :1], _LOG_TINY)
    # A chain that stays put repeats a draw, and ties with the cut shorten the tail.
    lengths = (raw > cuts).sum(axis=1)
    smoothed, shapes = raw.copy(), np.full(len(raw), np.inf)
    for length in np.unique(lengths[lengths >= _SHORTEST_TAIL]).tolist():
        rows = np.flatnonzero(lengths == length)
        floor = np.exp(cuts[rows])
        k, sigma = _fit_pareto(np.exp(raw[rows, -length:]) - floor)
        quantiles = sigma * np.expm1(-k * np.log1p(-(np.arange(length) + 0.5) / length)) / k
        fitted = np.isfinite(k) & (sigma > 0)
        smoothed[rows, -length:] = np.where(
            fitted, np.minimum(np.log(quantiles + floor), 0.0), raw[rows, -length:]
        )
        shapes[rows] = np.where(fitted, k, np.inf)[:, 0]
    return smoothed, shapes


def _fit_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """Columns of the generalised Pareto's k and sigma, for ascending rows (Zhang and Stephens, 2009)."""
    length = excess.shape[1]
    points = 30 + math.isqrt(length)
    steps = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    grid = 1 / excess[:, -1:] + steps / (3 * excess[:, int(length / 4 + 0.5) - 1, None])

    def shape_at(theta: Floats) -> Floats:
        terms = excess * -theta[:, None]
        means: Floats = np.log1p(terms, out=terms).mean(axis=1)
        return means

    shapes = np.stack([shape_at(theta) for theta in grid.T], axis=1)
    profile = length * (np.log(-grid / shapes) - shapes - 1)
    theta = (grid * np.exp(profile - _log_sum(profile)[:, None])).sum(axis=1)
    k = shape_at(theta)
    return ((length * k + _PRIOR_WEIGHT / 2) / (length + _PRIOR_WEIGHT))[:, None], (-k / theta)[:, None]
