"""The exact statistics of columns whose draws fit in memory, for many columns at once."""

from collections.abc import Callable

import numpy as np

from hastings_sampler.diagnostics.agreement import judge_agreement
from hastings_sampler.diagnostics.correlation import centre, effective_size, magnitude, split
from hastings_sampler.diagnostics.indicators import indicator_size, worth_counting
from hastings_sampler.diagnostics.ranks import fold, rank_normalise
from hastings_sampler.diagnostics.records import Flags, Floats, Integers, Statistics
from hastings_sampler.diagnostics.rounding import share_at_bounds
from hastings_sampler.diagnostics.tails import heavy_tail_shape
from hastings_sampler.threads import share

QUANTILES = {"q05": 0.05, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q95": 0.95}
LEVELS = np.array(list(QUANTILES.values()))
# Columns are taken in blocks of about this many values, whose working arrays stay in the cache.
BLOCK_VALUES, UNRANKED_BLOCK_VALUES = 1 << 16, 1 << 17
# Fewer values than this aren't worth other threads.
SHARED_VALUES = 1 << 17
# Columns are compared whole only if this many draws at either end are the same.
GLIMPSE = 16
# Every statistic of mixing comes from these series. All but the first need an ESS.
FOLDED, SCORES, VALUES, LOW_TAIL, HIGH_TAIL = range(5)


def bulk_ess(draws: Floats) -> Floats:
    """The rank-normalised ESS of each column of (chain, draw, column)."""

    def scores(rows: Floats) -> Floats:
        rank_normalise(rows, found := np.empty(rows.shape))
        return found

    return _column_ess(draws, scores)


def mean_ess(draws: Floats) -> Floats:
    """The ESS for the mean of each column of (chain, draw, column). It costs less than `bulk_ess`."""
    return _column_ess(
        draws, lambda rows: (rows - rows[:, :1]) / magnitude(np.abs(rows).max(axis=1))[:, None]
    )


def measure(
    draws: Floats, best: tuple[int, int], columns: int, bounds: Floats, *, ranked: bool = True
) -> Floats:
    """(statistic, column) in the order of `Statistics`, for some of a job's `columns` columns.

    Unless `ranked`, the values stand in for their ranks in the bulk ESS and R-hat, where their tails allow.
    """

    def compute(block: Floats, some: Integers) -> Floats:
        found = _measure_block(block, best, columns, bounds[:, some], ranked)
        table = np.array(found)
        if not ranked and (wild := (found.tail_shape > 0) | ~np.isfinite(found.sd)).any():
            table[:, wild] = _measure_block(block[wild], best, columns, bounds[:, some[wild]], True)
        return table

    distinct, places = _distinct(draws, bounds)
    return _by_blocks(draws, distinct, compute, BLOCK_VALUES if ranked else UNRANKED_BLOCK_VALUES)[:, places]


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


def _distinct(draws: Floats, bounds: Floats) -> tuple[Integers, Integers]:
    """The columns that equal no earlier one, and each column's place among them."""
    own = np.arange(draws.shape[2])
    glimpses, seen = np.vstack([bounds, draws[0, :GLIMPSE], draws[-1, -GLIMPSE:]]).T, dict[bytes, int]()
    first = np.array([seen.setdefault(glimpse.tobytes(), column) for column, glimpse in enumerate(glimpses)])
    if len(seen) == len(own):
        return own, own
    first = np.where((draws[:, :, first] == draws).all(axis=(0, 1)), first, own)
    distinct = own[first == own]
    return distinct, distinct.searchsorted(first)


def _by_blocks(
    draws: Floats, columns: Integers, compute: Callable[[Floats, Integers], Floats], values: int
) -> Floats:
    """Joins the results for blocks of (column, chain, draw). A column that holds a NaN has only NaNs."""
    width = max(1, values // (draws.shape[0] * draws.shape[1]))

    def of_block(start: int) -> Floats:
        some = columns[start : start + width]
        together = some[-1] - some[0] < len(some)
        block = draws.transpose(2, 0, 1)[slice(some[0], some[-1] + 1) if together else some]
        block = np.ascontiguousarray(block, dtype=float)
        undefined = np.isnan(block).any(axis=(1, 2))
        return np.where(undefined, np.nan, compute(block, some))

    starts = range(0, len(columns), width)
    with np.errstate(all="ignore"):
        results = share(of_block, starts) if draws.size >= SHARED_VALUES else list(map(of_block, starts))
    return np.concatenate(results, axis=-1)


def _column_ess(draws: Floats, transform: Callable[[Floats], Floats]) -> Floats:
    def compute(block: Floats, _: Integers) -> Floats:
        halves = split(block)
        series = transform(halves.reshape(len(block), -1)).reshape(halves.shape)
        return effective_size(series, *centre(series))

    _, length, columns = draws.shape
    return (
        _by_blocks(draws, np.arange(columns), compute, BLOCK_VALUES)
        if length >= 2
        else np.full(columns, np.nan)
    )


def _measure_block(
    block: Floats, best: tuple[int, int], columns: int, bounds: Floats, ranked: bool
) -> Statistics:
    count, chains, draws = block.shape
    rows, halved = block.reshape(count, -1), split(block).reshape(count, -1)
    series = np.empty((LOW_TAIL if ranked else 1, *halved.shape))
    if ranked and draws > 1:
        ascending = rank_normalise(halved, series[SCORES])
        rank_normalise(fold(halved, ascending), series[FOLDED])
    if draws % 2 or not ranked:
        ascending = np.sort(rows)
    levels, cuts = quantiles(ascending)
    unit = magnitude(np.maximum(-ascending[:, 0], ascending[:, -1]))
    origin = levels[:, 2] / unit
    values = np.divide(rows, unit[:, None], out=None if draws % 2 else series[-1])
    values -= origin[:, None]
    # The median is within one sd of the mean, so little cancels.
    size, total = rows.shape[1], values.sum(axis=1)
    mean = (origin + total / size) * unit
    sd = np.sqrt((np.vecdot(values, values) - total * (total / size)) / (size - 1)) * unit
    if draws % 2:
        series[-1] = split(values.reshape(block.shape)).reshape(count, -1)
    shape, tails = (count, 2 * chains, draws // 2), halved <= cuts.T[[0, -1], :, None]
    ess, rhat, disagrees = _mixing(series.reshape(len(series), *shape), tails.reshape(2, *shape), columns)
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


def _mixing(series: Floats, tails: Flags, columns: int) -> tuple[Floats, Floats, Floats]:
    """The ESS of each series from `SCORES` on, as (series, column); R-hat; and whether chains disagree.

    The values may come alone, and then stand for both kinds of scores.
    """
    kinds, count, halves, draws = series.shape
    scores, first = ([FOLDED, SCORES], count) if kinds > 1 else ([0, 0], 0)
    if draws == 0:
        return np.full((4, count), halves / 2), np.full(count, np.nan), np.zeros(count)
    counted = worth_counting(tails)
    series = (series if counted else np.concatenate([series, tails.astype(float)])).reshape(-1, halves, draws)
    means, within = centre(series)
    ess = effective_size(series[first:], means[first:], within[first:])
    rhat, disagrees = judge_agreement(
        means.reshape(-1, count, halves)[scores], within.reshape(-1, count)[scores], draws, columns
    )
    if counted:
        ess = np.append(ess, indicator_size(tails.reshape(-1, halves, draws)))
    return ess.reshape(-1, count)[[0, -3, -2, -1]], rhat, disagrees.astype(float)
