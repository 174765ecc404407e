"""A column's histogram."""

import math
from collections.abc import Sequence

import numpy as np

from hastings_service.plots.axis import finite_in_order, readable_range
from hastings_service.plots.density import Density, NoCurveError, true_curve
from hastings_service.plots.replies import Histogram
from hastings_service.plots.source import Array, Source

MOST_VALUES = 1 << 19
# The bounds on the number of bins, where the caller leaves it open.
FEWEST_BINS, MOST_BINS = 10, 80


def histogram(
    source: Source,
    column: int,
    *,
    chains: Sequence[int] | None = None,
    bins: int | None = None,
    density: Density | None = None,
) -> Histogram:
    """`density` is the column's true distribution, where that is known."""
    values = source.read_fairly(chains, [column], MOST_VALUES)
    ordered, discrete = finite_in_order(values), source.discrete[column]
    edges = _edges(ordered, discrete, bins) if len(ordered) else np.empty(0)
    places = np.concatenate([ordered.searchsorted(edges[:-1]), ordered.searchsorted(edges[-1:], "right")])
    counts = np.diff(places)
    with np.errstate(over="ignore"):
        heights = counts / len(ordered) / np.diff(edges)
    reply = Histogram(
        column=source.columns[column],
        discrete=discrete,
        edges=edges.tolist(),
        counts=counts.tolist(),
        density=heights.tolist(),
        below=int(places[:1].sum()),
        above=len(ordered) - int(places[-1:].sum()),
        not_finite=values.size - len(ordered),
        curve=None,
        no_curve=None,
        basis=source.basis(*values.shape[:2]),
    )
    if density is not None and len(ordered):
        try:
            reply["curve"] = true_curve(density, ordered, edges[0], edges[-1])
        except NoCurveError as error:
            reply["no_curve"] = str(error)
    return reply


def _edges(ordered: Array, discrete: bool, bins: int | None) -> Array:
    low, high = readable_range(ordered, discrete)
    # Past this, no float lies halfway between two integers.
    if discrete and max(-low, high) < 2**51:
        width = math.ceil((high - low + 1) / (bins or MOST_BINS))
        return low - 0.5 + width * np.arange(math.ceil((high - low + 1) / width) + 1, dtype=np.float64)
    if low == high:
        room, largest = max(0.5, abs(low) * 1e-6), np.finfo(float).max
        return np.clip([low - room, high + room], -largest, largest)
    # Rice's rule.
    bins = bins or min(max(round(2 * len(ordered) ** (1 / 3)), FEWEST_BINS), MOST_BINS)
    # Weighted, since the width of the range may overflow.
    shares = np.linspace(0, 1, bins + 1)
    return np.unique(np.clip(low * (1 - shares) + high * shares, low, high))
