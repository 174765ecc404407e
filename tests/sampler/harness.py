"""The one statistical test of draws, for every distribution and every proposal.

The error of an estimate is read from how independent chains disagree, so no estimate of ESS is trusted.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

import hastings_sampler

CHAINS = 64
PROBABILITIES = np.array([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98])
# In standard errors: a sound sampler goes past this at one point in a million.
_MOST_ERRORS = 5.5
# A test whose standard error is larger than this could miss a real fault, and so fails.
_LARGEST_ERROR = 0.01
_MOST_CORRELATION = 0.2


def assert_follows(values, reference, label="x"):
    """Compares (chain, draw) with anything that has scipy.stats's `cdf` and `ppf`. One chain is cut up."""
    values = values.reshape(CHAINS, -1) if len(values) == 1 else values
    points = np.unique(reference.ppf(PROBABILITIES))
    expected = reference.cdf(points)
    shares = (values[..., None] <= points).mean(axis=1)
    independent = np.sqrt(np.clip(expected * (1 - expected), 1e-24, None) / values.size)
    errors = np.maximum(shares.std(axis=0, ddof=1) / np.sqrt(len(values)), independent / 2)
    scores = (shares.mean(axis=0) - expected) / errors
    assert not np.isnan(values).any(), f"{label} has NaN"
    assert np.abs(scores).max() < _MOST_ERRORS, f"{label} is biased: {scores.round(1)} errors at {points}"
    assert errors.max() < _LARGEST_ERROR, f"{label} mixes too slowly to judge: errors of {errors}"


def assert_chains_independent(values):
    """Chains that share their noise step the same way at the same time."""
    if len(values) > 1:
        correlations = np.corrcoef(np.sign(np.diff(values, axis=1))) - np.eye(len(values))
        assert np.abs(correlations).max() < _MOST_CORRELATION, "the chains move together"


@dataclass(frozen=True)
class Case:
    target: dict[str, Any]
    # Each is a column's number or a function of the samples, with its exact distribution.
    answers: Sequence[tuple[int | Callable, Any]]


def check(case, proposal, **spec):
    """Samples the case, judges the draws, and gives the result."""
    defaults = {"chains": CHAINS, "draws": 2000, "seed": 1}
    result = hastings_sampler.sample({"target": case.target, "proposal": proposal, **defaults, **spec})
    for number, (pick, reference) in enumerate(case.answers):
        values = pick(result.samples) if callable(pick) else result.samples[..., pick]
        assert_follows(values, reference, f"answer {number}")
        assert_chains_independent(values)
    return result


class Tabulated:
    """The distribution with this unnormalised density, by the trapezoid rule."""

    def __init__(self, density, low, high):
        self.grid = np.linspace(low, high, 200_001)
        heights = density(self.grid)
        areas = np.concatenate([[0], np.cumsum(heights[1:] + heights[:-1])])
        self.shares = areas / areas[-1]

    def cdf(self, x):
        return np.interp(x, self.grid, self.shares)

    def ppf(self, q):
        return np.interp(q, self.shares, self.grid)


def named(name, **params):
    return {"name": name, "params": params}


def weighted(weights):
    """The distribution on 0, 1, ... with these weights."""
    return stats.rv_discrete(values=(range(len(weights)), np.divide(weights, np.sum(weights))))


def on_circle(loc, kappa):
    return Tabulated(lambda x: np.exp(kappa * (np.cos(x - loc) - 1)), -np.pi, np.pi)


SKEWED = Case(named("gamma", shape=2.5, rate=2), [(0, stats.gamma(2.5, scale=0.5))])
BOUNDED = Case(named("beta", a=[1.5, 6], b=[4, 1.2]), [(0, stats.beta(1.5, 4)), (1, stats.beta(6, 1.2))])
CORRELATED = Case(
    named("multivariate_normal", mean=[3, -1], covariance=[[4, 1.6], [1.6, 1]]),
    [
        (0, stats.norm(3, 2)),
        (1, stats.norm(-1, 1)),
        (lambda x: x[..., 0] - 2 * x[..., 1], stats.norm(5, 1.6**0.5)),
    ],
)
# Widths of 1e-4, 1 and 1e5, far from the origin, with a correlation of 0.999 between the outer two.
BADLY_SCALED = Case(
    named("multivariate_normal", mean=[7, 0, -2e6], covariance=[[1e-8, 0, 9.99], [0, 1, 0], [9.99, 0, 1e10]]),
    [
        (0, stats.norm(7, 1e-4)),
        (1, stats.norm()),
        (lambda x: (x[..., 0] - 7) * 1e4 - (x[..., 2] + 2e6) / 1e5, stats.norm(0, 0.002**0.5)),
    ],
)
ACROSS_THE_CUT = Case(named("von_mises", loc=2.9, kappa=3), [(0, on_circle(2.9, 3))])
NEARLY_FLAT_CIRCLE = Case(named("von_mises", loc=1, kappa=0.05), [(0, on_circle(1, 0.05))])
COUNTS = Case(named("poisson", rate=[3, 25]), [(0, stats.poisson(3)), (1, stats.poisson(25))])
SIMPLEX = Case(named("dirichlet", alpha=[2, 3, 6]), [(0, stats.beta(2, 9)), (2, stats.beta(6, 5))])
