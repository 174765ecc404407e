"""The range in which to show some draws."""

import numpy as np

from hastings_service.plots.source import Array

# How far the range goes on past the last place where draws are dense, in interquartile ranges.
MARGIN = 2
# Half of the draws look like one spike when they lie within this share of the range.
SPIKE = 1 / 80


def finite_in_order(values: Array) -> Array:
    return np.sort(values[np.isfinite(values)])


def readable_range(ordered: Array, discrete: bool) -> tuple[float, float]:
    """All of the draws but their thin tails. A distant mode is dense, so it stays in."""
    percentiles = ordered[np.linspace(0, len(ordered) - 1, 101).round().astype(int)]
    with np.errstate(over="ignore"):
        low, high = _dense_range(percentiles, least_spread=float(discrete))
    return float(ordered[ordered.searchsorted(low)]), float(ordered[ordered.searchsorted(high, "right") - 1])


def _dense_range(percentiles: Array, least_spread: float) -> tuple[float, float]:
    """Draws are dense where one in a hundred of them lies within an interquartile range."""
    spread = max(percentiles[75] - percentiles[25], least_spread)
    if spread == 0:
        return percentiles[0], percentiles[-1]
    dense = np.flatnonzero(np.diff(percentiles) <= spread)
    low, high = percentiles[dense[0]] - MARGIN * spread, percentiles[dense[-1] + 1] + MARGIN * spread
    if min(percentiles[50:] - percentiles[:51]) < SPIKE * (high - low):
        # The bulk has no shape to show even so, and the 90% interval says more.
        return min(low, percentiles[5]), max(high, percentiles[95])
    return low, high
