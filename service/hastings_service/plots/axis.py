"""The range in which to show some draws."""

import numpy as np

from hastings_service.plots.source import Array

# How far the range goes on past the last place where draws are dense, in interquartile ranges.
MARGIN = 2


def finite_in_order(values: Array) -> Array:
    return np.sort(values[np.isfinite(values)])


def readable_range(ordered: Array, discrete: bool) -> tuple[float, float]:
    """All of the draws but their thin tails. A distant mode is dense, so it stays in.

    Draws are dense where one in a hundred of them lies within an interquartile range.
    """
    percentiles = ordered[np.linspace(0, len(ordered) - 1, 101).round().astype(int)]
    with np.errstate(over="ignore"):
        spread = max(percentiles[75] - percentiles[25], float(discrete))
        if spread == 0:
            return float(ordered[0]), float(ordered[-1])
        dense = np.flatnonzero(np.diff(percentiles) <= spread)
        low, high = percentiles[dense[0]] - MARGIN * spread, percentiles[dense[-1] + 1] + MARGIN * spread
    return float(ordered[ordered.searchsorted(low)]), float(ordered[ordered.searchsorted(high, "right") - 1])
