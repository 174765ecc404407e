"""Autocorrelation, and the effective sample size that follows from it.

The estimator is that of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), "Rank-normalization, folding,
and localization", in the form that ArviZ gives it. Series are (series, chain, draw).
"""

import math

import numpy as np

from hastings_sampler.diagnostics.records import Flags, Floats

# Most series lose their memory within a few lags, which cost less as matrix products than an FFT of them all.
FIRST_LAGS, MOST_DIRECT_LAGS = 16, 256
# Series are taken in blocks of about this many values, whose working arrays stay in the cache.
BLOCK_VALUES = 1 << 18
TILE = 16
# In shorter halves Geyer's sequence has no terms, and would claim more effective draws than draws.
SHORTEST_HALF = 5


def autocorrelation(draws: Floats, lags: int) -> Floats:
    """(lag, column) from (chain, draw, column), about each chain's own mean and pooled over the chains."""
    lags = min(lags, draws.shape[1])
    if lags == 0:
        return np.empty((0, draws.shape[2]))
    with np.errstate(all="ignore"):
        series = np.ascontiguousarray((draws - draws[:, :1]).transpose(2, 0, 1))
        series = series / magnitude(np.abs(series).max(axis=(1, 2)))[:, None, None]
        products = _lagged_products(series - series.mean(axis=2, keepdims=True), lags)
        products[products[:, 0] == 0, 0] = 1
        return (products / products[:, :1]).T


def magnitude(largest: Floats) -> Floats:
    """A power of two near `largest`. Dividing by it is exact, and keeps squares within a float's range."""
    return np.ldexp(0.5, np.frexp(largest)[1])


def split(series: Floats) -> Floats:
    """Each chain as two consecutive ones, leaving out the middle draw of an odd number."""
    count, chains, draws = series.shape
    if draws % 2:
        series = np.delete(series, draws // 2, axis=2)
    return series.reshape(count, 2 * chains, draws // 2)


def centre(series: Floats) -> tuple[Floats, Floats]:
    """Subtracts each chain's mean in place. Gives those means, and the mean variance within a chain."""
    _, chains, draws = series.shape
    means = series.sum(axis=2) / draws
    series -= means[:, :, None]
    return means, np.vecdot(series, series).sum(axis=1) / (chains * max(draws - 1, 1))


def variance(rows: Floats) -> Floats:
    """The sample variance along the last axis: `np.var` without its overhead and its warnings."""
    count = rows.shape[-1]
    deviations = rows - rows.sum(axis=-1, keepdims=True) / count
    squares: Floats = np.vecdot(deviations, deviations)
    squares /= count - 1
    return squares


def effective_size(centred: Floats, means: Floats, within: Floats, lags: int = FIRST_LAGS) -> Floats:
    """The ESS of each series of split chains, from what `centre` made of them. A constant has its size."""
    _, halves, draws = centred.shape
    size = halves * draws
    total = within * ((draws - 1) / draws) + variance(means)
    if draws < SHORTEST_HALF:
        # Independent chains give independent means, however short they are.
        time = np.maximum(2 * draws * variance((means[:, ::2] + means[:, 1::2]) / 2) / total, 1)
    else:
        time = _integrated_time(centred, within, total, lags)
    return size_from(time, total, size)


def size_from(time: Floats, total: Floats, size: int) -> Floats:
    """The ESS of `size` draws with this autocorrelation time and variance."""
    return np.where(total == 0, size, size / np.maximum(time, 1 / math.log10(max(size, 10))))


def _integrated_time(centred: Floats, within: Floats, total: Floats, lags: int) -> Floats:
    _, halves, draws = centred.shape
    all_lags = 2 * ((draws - 1) // 2)
    times = np.empty(len(centred))
    pending = np.arange(len(centred))
    lags = min(lags, all_lags)
    while True:
        covariances = _lagged_products(centred, lags) / (halves * draws)
        correlations = 1 - (within[pending, None] - covariances) / total[pending, None]
        times[pending], unfinished = geyer_sum(correlations)
        if lags == all_lags or not unfinished.any():
            return times
        if not unfinished.all():
            pending, centred = pending[unfinished], centred[unfinished]
        lags = min(all_lags, _more_lags(lags, correlations[unfinished, -1].max(), halves * draws))


def _more_lags(lags: int, last: float, size: int) -> int:
    """Half as far again as a steady decay through the correlation `last` would take to sink into noise."""
    noise = size**-0.5
    growth = 1.5 * math.log(noise) / math.log(min(max(last, noise), 0.999))
    return 2 * math.ceil(lags * max(growth, 2.5) / 2)


def geyer_sum(correlations: Floats) -> tuple[Floats, Flags]:
    """Sums pairs of lags while they are positive, never letting them rise. Also says where lags ran out."""
    correlations[:, 0] = 1
    pairs = correlations[:, ::2] + correlations[:, 1::2]
    envelope = np.minimum.accumulate(pairs, axis=1)
    kept = envelope[:, :-1] > 0
    stop = np.arange(len(pairs)), kept.sum(axis=1)
    last_even = correlations[:, ::2][stop]
    last_even = np.where(pairs[stop] >= 0, last_even, np.maximum(last_even, 0))
    return 2 * (envelope[:, :-1] * kept).sum(axis=1) - 1 + last_even, envelope[:, -1] > 0


def _lagged_products(centred: Floats, lags: int) -> Floats:
    """(series, lag): the sum over chains and draws of x[t] x[t + lag]."""
    method = _by_matrix_products if lags <= MOST_DIRECT_LAGS else _by_transform
    width = max(1, BLOCK_VALUES // centred[0].size)
    return np.concatenate([method(centred[at : at + width], lags) for at in range(0, len(centred), width)])


def _by_transform(centred: Floats, lags: int) -> Floats:
    length = _fast_length(centred.shape[2] + lags)
    spectrum = np.fft.rfft(centred, length).view(np.float64)
    squares = np.einsum("ijk,ijk->ik", spectrum, spectrum)
    return np.fft.irfft(squares[:, ::2] + squares[:, 1::2], length)[:, :lags]


def _by_matrix_products(centred: Floats, lags: int) -> Floats:
    """Lays a series' chains end to end, with zeros between them, and cuts that line into rows of `TILE`.

    The products of each row with those that follow it hold every lag, along their diagonals.
    """
    count, chains, draws = centred.shape
    reach = -(-(lags - 1) // TILE)
    line = np.empty((count, chains, -(-draws // TILE) + reach, TILE))
    padded = line.reshape(count, chains, -1)
    padded[:, :, :draws], padded[:, :, draws:] = centred, 0
    rows = line.reshape(count, -1, TILE)
    used = rows.shape[1] - reach
    products = np.concatenate([rows[:, :used].mT @ rows[:, k : k + used] for k in range(reach + 1)], axis=2)
    series, row, item = products.strides
    diagonals = np.ndarray((count, TILE, lags), float, products, 0, (series, row + item, item))
    sums: Floats = diagonals.sum(axis=1)
    return sums


def _fast_length(least: int) -> int:
    return min(odd << (-(-least // odd) - 1).bit_length() for odd in (1, 3, 5, 9, 15))
