"""Whether chains agree: split R-hat, and whether chance explains a high one.

Sound chains of n draws with autocorrelation time t have R-hat² near 1 + 2(t - 1)/n, give or take. So a fixed
limit alone would fail every run with enough columns, and every run with many short chains.
"""

import numpy as np

from hastings_sampler.diagnostics.correlation import variance
from hastings_sampler.diagnostics.records import Flags, Floats

RHAT_LIMIT = 1.01
ENOUGH_ESS = 400
# How often each test may fail a sound run, over all of its columns.
FALSE_ALARMS = 0.005
# Neighbouring halves of a short sound chain are a little alike: this allows a correlation of 0.2.
LIKENESS = 1.5


def judge_agreement(means: Floats, within: Floats, draws: int, columns: int) -> tuple[Floats, Flags]:
    """Each column's R-hat, and whether its chains disagree, in a job of `columns` columns.

    `means` is (score, column, half chain) and `within` is (score, column), for the plain and the folded
    scores. A half has `draws` draws.
    """
    if draws < 2:
        return np.full(means.shape[1], np.nan), np.zeros(means.shape[1], dtype=bool)
    between = variance(means)
    # A chain that never moves has only rounding error for its variance.
    within = np.where(within < 1e-20 * between, 0, within)
    rhats = np.sqrt(between / within + (draws - 1) / draws)
    high = rhats > RHAT_LIMIT
    if high.any():
        high &= _beyond_chance(means, within, rhats, FALSE_ALARMS / (2 * columns))
    rhat = np.fmax(rhats[0], rhats[1])
    return np.where(np.isnan(rhat), 1, rhat), high[0] | high[1]


def _beyond_chance(means: Floats, within: Floats, rhats: Floats, level: float) -> Flags:
    """Whether R-hat is too high for `ENOUGH_ESS` draws, or the chains stay apart, or they drift together."""
    from scipy.special import chdtri, fdtri

    chains = means.shape[2] // 2
    too_high: Flags = rhats**2 - 1 > chdtri(2 * chains - 1, level) / ENOUGH_ESS
    if chains == 1:
        return too_high
    first, second = means[:, :, ::2], means[:, :, 1::2]
    # Twice a chain's mean and the change between its halves vary alike, unless chains keep their places.
    spread, noise = variance(first + second), variance(second - first)
    apart = spread > LIKENESS * fdtri(chains - 1, chains - 1, 1 - level) * noise
    apart &= (spread - noise) / 4 > (RHAT_LIMIT**2 - 1) * within
    drifting = (second - first).sum(axis=2) ** 2 / chains > fdtri(1, chains - 1, 1 - level) * noise
    beyond: Flags = too_high | apart | drifting
    return beyond
