"""The exact statistics of columns whose draws fit in memory, for many columns at once."""

from collections.abc import Callable

import numpy as np

from hastings_sampler.diagnostics.agreement import judge_agreement
from hastings_sampler.diagnostics.correlation import centre, effective_size, magnitude, split, variance
from hastings_sampler.diagnostics.ranks import Ranking
from hastings_sampler.diagnostics.records import Floats, Statistics
from hastings_sampler.diagnostics.rounding import share_at_bounds
from hastings_sampler.diagnostics.tails import heavy_tail_shape

QUANTILES = {"q05": 0.05, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q95": 0.95}
LEVELS = np.array(list(QUANTILES.values()))
# Columns are taken in blocks of about this many values, whose working arrays stay in the cache.
BLOCK_VALUES = 1 << 15
# Every statistic of mixing comes from these series. All but the first need an ESS.
FOLDED, SCORES, VALUES, LOW_TAIL, HIGH_TAIL = range(5)


def bulk_ess(draws: Floats) -> Floats:
    """The rank-normalised ESS of each column of (chain, draw, column)."""
    return _column_ess(draws, lambda rows: Ranking(rows).scores())


def mean_ess(draws: Floats) -> Floats:
    """The ESS for the mean of each column of (chain, draw, column). It costs less than `bulk_ess`."""
    return _column_ess(
        draws, lambda rows: (rows - rows[:, :1]) / magnitude(np.abs(rows).max(axis=1))[:, None]
    )


def measure(draws: Floats, best: tuple[int, int], columns: int, bounds: Floats) -> Floats:
    """(statistic, column) in the order of `Statistics`, for some of a job's `columns` columns."""
    return _by_blocks(
        draws, lambda block, place: np.array(_measure_block(block, best, columns, bounds[:, place]))
    )


def quantiles(ascending: Floats) -> tuple[Floats, Floats]:
    """(row, level): the quantiles, and the same unclipped, which can round to just outside a tie.

    ArviZ cuts its tails at the latter. Either side of a tie makes a sound cut.
    """
    size = ascending.shape[1]
    places = size * LEVELS + (1 - LEVELS)
    whole = places.astype(np.intp)
    below, above = ascending.take(whole - 1, axis=1), ascending.take(whole, axis=1, mode="clip")
    cuts = (1 - (places - whole)) * below + (places - whole) * above
    return np.fmin(np.fmax(cuts, below), above), cuts


def _by_blocks(draws: Floats, compute: Callable[[Floats, slice], Floats]) -> Floats:
    """Joins the results for blocks of (column, chain, draw). A column that holds a NaN has only NaNs."""
    chains, length, columns = draws.shape
    width = max(1, BLOCK_VALUES // (chains * length))
    results = []
    with np.errstate(all="ignore"):
        for start in range(0, columns, width):
            place = slice(start, start + width)
            block = np.ascontiguousarray(draws[:, :, place].transpose(2, 0, 1), dtype=float)
            undefined = np.isnan(block).any(axis=(1, 2))
            results.append(np.where(undefined, np.nan, compute(block, place)))
    return np.concatenate(results, axis=-1)


def _column_ess(draws: Floats, transform: Callable[[Floats], Floats]) -> Floats:
    def compute(block: Floats, _: slice) -> Floats:
        halves = split(block)
        series = transform(halves.reshape(len(block), -1)).reshape(halves.shape)
        return effective_size(series, *centre(series))

    return _by_blocks(draws, compute) if draws.shape[1] >= 2 else np.full(draws.shape[2], np.nan)


def _measure_block(block: Floats, best: tuple[int, int], columns: int, bounds: Floats) -> Statistics:
    ascending = np.sort(block.reshape(len(block), -1), axis=1)
    levels, cuts = quantiles(ascending)
    unit = magnitude(np.maximum(-ascending[:, 0], ascending[:, -1]))
    origin = levels[:, 2] / unit
    values = block / unit[:, None, None] - origin[:, None, None]
    rows = values.reshape(ascending.shape)
    mean, sd = (origin + rows.sum(axis=1) / block[0].size) * unit, np.sqrt(variance(rows)) * unit
    ess, rhat, disagrees = _mixing(block, values, cuts, columns)
    bulk, for_mean, tail = ess[0], ess[1], np.minimum(ess[2], ess[3])
    return Statistics(
        mean=mean,
        sd=sd,
        **dict(zip(QUANTILES, levels.T, strict=True)),
        mcse_mean=sd / np.sqrt(for_mean),
        ess_bulk=bulk,
        ess_tail=tail,
        rhat=rhat,
        disagrees=disagrees,
        tail_shape=heavy_tail_shape(ascending, np.minimum(bulk, tail), columns),
        at_bounds=share_at_bounds(ascending, bounds),
        best=block[:, best[0], best[1]],
    )


def _mixing(block: Floats, values: Floats, cuts: Floats, columns: int) -> tuple[Floats, Floats, Floats]:
    """The ESS of each series from `SCORES` on, as (series, column); R-hat; and whether chains disagree."""
    count, chains, draws = block.shape
    if draws == 1:
        return np.full((4, count), float(chains)), np.full(count, np.nan), np.zeros(count)
    rows = split(block).reshape(count, -1)
    ranking = Ranking(rows)
    series = np.empty((5, *rows.shape))
    series[FOLDED] = ranking.folded_scores()
    series[SCORES] = ranking.scores()
    series[VALUES] = split(values).reshape(rows.shape)
    series[LOW_TAIL] = rows <= cuts[:, :1]
    series[HIGH_TAIL] = rows <= cuts[:, -1:]
    halves = series.reshape(5 * count, 2 * chains, draws // 2)
    means, within = centre(halves)
    ess = effective_size(halves[count:], means[count:], within[count:])
    rhat, disagrees = judge_agreement(
        means.reshape(5, count, -1)[:VALUES], within.reshape(5, count)[:VALUES], draws // 2, columns
    )
    return ess.reshape(4, count), rhat, disagrees.astype(float)
