"""How heavy a tail is. With a Pareto shape of k, only the moments below 1/k exist."""

import numpy as np

from hastings_sampler.diagnostics.records import Floats

# The sd ends at a shape of 0.5. Estimates are noisy, and low where a walk has not gone all the way out.
HEAVY = 0.37
# A small far mode also fits a large shape, but then the outer fifth of the tail ends sharply.
OUTER_SHARE = 0.2
OUTER_HEAVY = -0.05
# A tail is fitted at these evenly spaced depths, so that the cost doesn't grow with the draws.
POINTS = 128
DEPTHS = np.concatenate([[1], (np.arange(POINTS, 0, -1) - 0.5) / POINTS])
# The outermost excess over the middle one is 8 in an exponential tail, and 26 at a shape of 0.4.
WORTH_FITTING = 11


def pareto_shape(excesses: Floats) -> Floats:
    """The generalised Pareto shape of each ascending row of excesses over a threshold, or NaN if too tied.

    This is the empirical Bayes estimate of Zhang and Stephens (2009).
    """
    count = excesses.shape[-1]
    grid = 30 + int(count**0.5)
    with np.errstate(all="ignore"):
        scaled = excesses / excesses[..., int(count / 4 + 0.5) - 1, None]
        rates = (1 - np.sqrt(grid / (np.arange(grid) + 0.5))) / 3 + 1 / scaled[..., -1:]
        shapes = np.log(1 - rates[..., None] * scaled[..., None, :]).mean(axis=-1)
        likelihoods = count * (np.log(-rates / shapes) - shapes - 1)
        weights = np.exp(likelihoods - likelihoods.max(axis=-1, keepdims=True))
        rate = (rates * weights).sum(axis=-1, keepdims=True) / weights.sum(axis=-1, keepdims=True)
        shape: Floats = np.log1p(-rate * scaled).mean(axis=-1)
    return shape


def heavy_tail_shape(ascending: Floats, ess: Floats, columns: int) -> Floats:
    """The shape of each sorted row's heavier tail if that is heavy, else 0, in a job of `columns` columns."""
    ess = np.fmax(np.fmin(ess, ascending.shape[1]), 1)
    share = np.minimum(0.2, 8 / np.sqrt(ess))
    excesses = _excesses(ascending, share)
    suspect = excesses[:, :, -1] > WORTH_FITTING * excesses[:, :, POINTS // 2]
    if not suspect.any():
        return np.zeros(len(ascending))
    shapes = np.zeros(suspect.shape)
    shapes[suspect] = pareto_shape(excesses[suspect])
    # An exponential tail's estimate is 0, with a standard error of one over the root of its effective draws.
    chance = np.sqrt((6 + 2 * np.log(columns)) / (share * ess))
    heavy = shapes > np.maximum(HEAVY, chance)
    if heavy.any():
        heavy[heavy] = pareto_shape(_excesses(ascending, share * OUTER_SHARE)[heavy]) > OUTER_HEAVY
    heavier: Floats = np.where(heavy, shapes, 0).max(axis=0)
    return heavier


def _excesses(ascending: Floats, share: Floats) -> Floats:
    """(side, row, point): how far the outer `share` of each row lies past where that share begins."""
    count, size = ascending.shape
    depths = (share[:, None] * size * DEPTHS).astype(np.intp)
    starts = np.arange(count)[:, None] * size
    points = ascending.take([starts + depths, starts + (size - 1) - depths])
    return np.abs(points[:, :, 1:] - points[:, :, :1])
