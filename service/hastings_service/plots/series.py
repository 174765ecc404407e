"""Plots along the chains. Both take in every draw of the chains that they show."""

from collections.abc import Sequence

import numpy as np

from hastings_service.plots.replies import RunningMean, Trace
from hastings_service.plots.source import Array, Source, some_of

POINTS = 400
CHAINS = 8

_REDUCTIONS = (np.fmin, np.fmax, np.add)


def trace(
    source: Source,
    column: int,
    *,
    chains: Sequence[int] | None = None,
    points: int = POINTS,
    offset: int = 0,
    limit: int | None = None,
) -> Trace:
    chains = chains or some_of(range(source.chains), CHAINS)
    draws = range(min(offset, source.draws), source.draws)[:limit]
    starts, width, (low, high, _) = _outline(source, column, chains, draws, points)
    return Trace(
        column=source.columns[column],
        chains=list(chains),
        draws=starts,
        width=width,
        low=low.tolist(),
        high=high.tolist(),
        basis=source.basis(len(chains), len(draws)),
    )


def running_mean(
    source: Source, column: int, *, chains: Sequence[int] | None = None, points: int = POINTS
) -> RunningMean:
    chains = chains or some_of(range(source.chains), CHAINS)
    starts, width, (_, _, sums) = _outline(source, column, chains, range(source.draws), points)
    counts = [min(start + width, source.draws) for start in starts]
    with np.errstate(all="ignore"):
        means = sums.cumsum(axis=1) / counts
    return RunningMean(
        column=source.columns[column],
        chains=list(chains),
        counts=counts,
        means=means.tolist(),
        basis=source.basis(len(chains), source.draws),
    )


def _outline(
    source: Source, column: int, chains: Sequence[int], draws: range, points: int
) -> tuple[list[int], int, Array]:
    """Cuts the draws into at most `points` runs: their starts, their width, and (reduction, chain, run)."""
    width = max(1, -(-len(draws) // points))
    stored = source.outlines
    if stored is None or width < stored.width // 2:
        return [*draws[::width]], width, _outline_by_reading(source, column, chains, draws, width)
    # Stored runs begin at multiples of their width, so the draws before and after them are read.
    runs = range(-(-draws.start // stored.width), draws.stop // stored.width)
    head, tail = range(draws.start, runs.start * stored.width), range(runs.stop * stored.width, draws.stop)
    parts = [
        _outline_by_reading(source, column, chains, head, stored.width),
        stored.read(chains, runs, column),
        _outline_by_reading(source, column, chains, tail, stored.width),
    ]
    starts = [*head[:1], *range(head.stop, draws.stop, stored.width)]
    together = -(-len(starts) // points)
    return starts[::together], together * stored.width, _reduce(np.concatenate(parts, axis=2), together)


def _outline_by_reading(
    source: Source, column: int, chains: Sequence[int], draws: range, width: int
) -> Array:
    values = source.read(chains, draws, [column])[:, :, 0]
    return _reduce([values] * len(_REDUCTIONS), width)


def _reduce(layers: Sequence[Array] | Array, width: int) -> Array:
    starts = np.arange(0, layers[0].shape[1], width)
    with np.errstate(all="ignore"):
        return np.stack(
            [way.reduceat(layer, starts, axis=1) for way, layer in zip(_REDUCTIONS, layers, strict=True)]
        )
