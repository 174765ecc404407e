"""How draws depend on earlier draws, and columns on each other."""

import math
from collections.abc import Sequence

import numpy as np

from hastings_sampler import diagnostics
from hastings_service.plots.axis import finite_in_order, readable_range
from hastings_service.plots.replies import Autocorrelation, Pairs
from hastings_service.plots.source import FAIR_CHAINS, Array, Source, some_of

LAGS = 50
PAIR_POINTS = 2000
PAIR_COLUMNS = 4

_MOST_CORRELATED = 1 << 18
_MOST_PAIRED = 1 << 17
# Chains are left out before one is cut shorter than this many times the lags: short runs bias the estimate.
_LENGTHS_PER_LAG = 200


def autocorrelation(
    source: Source, column: int, *, chains: Sequence[int] | None = None, lags: int = LAGS
) -> Autocorrelation:
    """Up to lag `lags`. Of a long job it takes the latest draws, since they must follow one another."""
    length = max(1, min(source.draws, max(_LENGTHS_PER_LAG * lags, _MOST_CORRELATED // FAIR_CHAINS)))
    chains = some_of(chains or range(source.chains), max(1, _MOST_CORRELATED // length))
    draws = range(source.draws)[-(_MOST_CORRELATED // len(chains)) :]
    values = source.read(chains, draws, [column])
    correlations = diagnostics.autocorrelation(values, lags + 1)[:, 0]
    if (values == values[:, :1]).all():
        correlations = np.full_like(correlations, np.nan)
    return Autocorrelation(
        column=source.columns[column],
        correlations=correlations.tolist(),
        basis=source.basis(len(chains), len(draws)),
    )


def pairs(
    source: Source, columns: Sequence[int], *, chains: Sequence[int] | None = None, points: int = PAIR_POINTS
) -> Pairs:
    """At most `points` whole draws, evenly spaced."""
    chains = some_of(chains or range(source.chains), points)
    values = source.read_fairly(chains, columns, max(points, _MOST_PAIRED // len(columns)))
    step = max(1, math.ceil(values.shape[1] / (points // len(values))))
    values = values[:, step // 2 :: step]
    by_column = values.reshape(-1, len(columns)).T
    return Pairs(
        columns=[source.columns[column] for column in columns],
        values=[row.tolist() for row in by_column],
        ranges=[_range(row, source.discrete[column]) for row, column in zip(by_column, columns, strict=True)],
        basis=source.basis(*values.shape[:2]),
    )


def _range(values: Array, discrete: bool) -> list[float] | None:
    ordered = finite_in_order(values)
    return list(readable_range(ordered, discrete)) if len(ordered) else None
