"""The effective sample size of series of flags, whose first lagged products are counts of bits."""

import numpy as np

from hastings_sampler.diagnostics.correlation import centre, effective_size, geyer_sum, size_from, variance
from hastings_sampler.diagnostics.records import Flags, Floats

# A word holds this many bytes of flags, and the `LAGS` flags that follow them.
BYTES = 5
LAGS = 64 - 8 * BYTES


def worth_counting(flags: Flags) -> bool:
    """Few flags, or short chains of them, cost less as floats among other series."""
    return flags.shape[-1] >= 4 * LAGS and flags.size >= 1 << 15


def indicator_size(flags: Flags) -> Floats:
    """As `effective_size` gives it, for (series, half chain, draw)."""
    _, halves, draws = flags.shape
    covariances, means = _covariances(flags)
    within, total = covariances[:, :1] * (draws / (draws - 1)), covariances[:, 0] + variance(means)
    times, pending = geyer_sum(1 - (within - covariances) / total[:, None])
    sizes = size_from(times, total, halves * draws)
    if pending.any():
        series = flags[pending].astype(float)
        sizes[pending] = effective_size(series, *centre(series), lags=3 * LAGS)
    return sizes


def _covariances(flags: Flags) -> tuple[Floats, Floats]:
    """(series, lag) about each half's own mean, and those means."""
    count, halves, draws = flags.shape
    packed, width = np.packbits(flags, axis=2, bitorder="little"), -(-draws // (8 * BYTES))
    line = np.zeros((count, halves, width * BYTES + LAGS // 8), np.uint8)
    line[:, :, : packed.shape[2]] = packed
    words = np.ndarray((count, halves, width), "<u8", line, 0, (*line.strides[:2], BYTES)).copy()
    own, lags = words & np.uint64((1 << 8 * BYTES) - 1), np.arange(LAGS)
    pairs = words.reshape(count, 1, -1) >> lags.astype(np.uint64)[:, None]
    pairs &= own.reshape(count, 1, -1)
    products = np.bitwise_count(pairs).sum(axis=2, dtype=np.uint32)
    means = np.bitwise_count(own).sum(axis=2) / draws
    # Centring takes less from a lag for the flags at either end that have no partner.
    ends = flags[:, :, : LAGS - 1].astype(float) + flags[:, :, :-LAGS:-1]
    covariances = products - (draws + lags) * np.vecdot(means, means)[:, None]
    covariances[:, 1:] += (means[:, None] @ ends)[:, 0].cumsum(axis=1)
    return covariances / (halves * draws), means
