"""The statistics of one column that is too long to hold, in one pass over its draws and bounded memory.

A pilot sample fixes the normal scores and the cuts of the tails. The pass sums each series over batches of
draws. Batch means have the same mean as the draws, so their Monte Carlo error gives the ESS of all the draws.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hastings_sampler.diagnostics.agreement import judge_agreement
from hastings_sampler.diagnostics.columns import (
    HIGH_TAIL,
    LEVELS,
    LOW_TAIL,
    QUANTILES,
    SCORES,
    VALUES,
    quantiles,
)
from hastings_sampler.diagnostics.correlation import centre, effective_size, magnitude, split, variance
from hastings_sampler.diagnostics.ranks import normal_score
from hastings_sampler.diagnostics.records import Floats, Integers, Reader, Statistics
from hastings_sampler.diagnostics.rounding import share_at_bounds
from hastings_sampler.diagnostics.tails import heavy_tail_shape

PILOT_WINDOWS = 16
# The size of the pilot, and of the evenly thinned sample that the pass keeps.
SAMPLE_VALUES = 1 << 16
# Batches over all chains. Past `MANY_CHAINS`, the chains' own means give the error, and a batch is a half.
BATCHES = 1 << 14
MANY_CHAINS = 512
# The values summed at a time, so that they stay in the cache.
TILE_VALUES = 1 << 15
# A bucket is the first 16 bits of a float32: its sign, its exponent and 7 binary digits.
SIGN = 1 << 15


@dataclass
class Stream:
    """A pass in progress. Every field is an array, so that it can be saved as it is."""

    # The pilot's quantiles at `LEVELS`, and how many draws so far are at or below each.
    cuts: Floats
    counts: Floats
    # Values are summed as distances from the pilot's median, in this unit.
    unit: Floats
    # (series, bucket): the folded and the plain normal scores.
    tables: Floats
    # The first draw of each batch, then the number of draws.
    edges: Integers
    # (series, chain, batch), and the sums of squares of the series before `LOW_TAIL`.
    sums: Floats
    squares: Floats
    # (chain, draw), evenly thinned.
    sample: Floats
    # The largest value so far. A NaN stays in it.
    largest: Floats

    @classmethod
    def begin(cls, read: Reader, column: int, chains: int, draws: int) -> Self:
        pilot = np.sort(_read_pilot(read, column, chains, draws))
        cuts = np.nan_to_num(quantiles(pilot[None])[0][0], posinf=0, neginf=0)
        unit = magnitude(np.abs(pilot[np.isfinite(pilot)]).max(initial=0, keepdims=True))
        batches = 2 if chains > MANY_CHAINS else 2 * min(BATCHES // (2 * chains), draws // 2)
        return cls(
            cuts=cuts,
            counts=np.zeros(len(LEVELS)),
            unit=unit,
            tables=_score_tables(_buckets(pilot / unit - cuts[2] / unit)),
            edges=np.arange(batches + 1) * draws // batches,
            sums=np.zeros((5, chains, batches)),
            squares=np.zeros(LOW_TAIL),
            sample=np.zeros((chains, min(draws, max(1, SAMPLE_VALUES // chains)))),
            largest=np.full(1, -np.inf),
        )

    def add(self, values: Floats, start: int) -> None:
        """Takes in (chain, draw), from draw `start` on."""
        chains, draws = values.shape
        kept = (2 * np.arange(self.sample.shape[1]) + 1) * self.edges[-1] // (2 * self.sample.shape[1])
        first, last = kept.searchsorted([start, start + draws])
        self.sample[:, first:last] = values[:, kept[first:last] - start]
        height = max(1, TILE_VALUES // draws)
        for chain in range(0, chains, height):
            for draw in range(0, draws, TILE_VALUES):
                tile = np.ascontiguousarray(values[chain : chain + height, draw : draw + TILE_VALUES])
                self._add_tile(tile, chain, start + draw)

    def _add_tile(self, tile: Floats, chain: int, start: int) -> None:
        first = self.edges.searchsorted(start, side="right") - 1
        last = self.edges.searchsorted(start + tile.shape[1])
        starts = np.maximum(self.edges[first:last] - start, 0)
        sums = self.sums[:, chain : chain + len(tile), first:last]
        distances = tile / self.unit
        distances -= self.cuts[2] / self.unit
        buckets = _buckets(distances)
        for index, series in enumerate(
            [*(table.take(buckets, mode="wrap") for table in self.tables), distances]
        ):
            sums[index] += np.add.reduceat(series, starts, axis=1)
            self.squares[index] += np.vdot(series, series)
        below = [tile <= cut for cut in self.cuts]
        self.counts += [np.count_nonzero(flags) for flags in below]
        sums[LOW_TAIL] += np.add.reduceat(below[0], starts, axis=1, dtype=np.int32)
        sums[HIGH_TAIL] += np.add.reduceat(below[-1], starts, axis=1, dtype=np.int32)
        self.largest = np.maximum(self.largest, tile.max())

    def finish(self, best: float, columns: int, bounds: Floats) -> Floats:
        """(statistic, 1) in the order of `Statistics`, in a job of `columns` columns."""
        size = len(self.sample) * int(self.edges[-1])
        totals = self.sums.sum(axis=(1, 2))
        # An indicator is its own square.
        squares = np.concatenate([self.squares, totals[LOW_TAIL:]])
        variances = np.maximum(squares - totals * (totals / size), 0) / (size - 1)
        ess, rhat, disagrees = self._mixing(variances, columns)
        ascending = np.sort(self.sample.reshape(1, -1))
        sd, tail = np.sqrt(variances[VALUES]) * self.unit, ess[LOW_TAIL:].min(keepdims=True)
        statistics = Statistics(
            mean=self.cuts[2] + totals[VALUES] / size * self.unit,
            sd=sd,
            **dict(zip(QUANTILES, self._quantiles(ascending[0], size)[:, None], strict=True)),
            mcse_mean=sd / np.sqrt(ess[VALUES]),
            ess_bulk=ess[SCORES, None],
            ess_tail=tail,
            rhat=rhat,
            disagrees=disagrees,
            tail_shape=heavy_tail_shape(ascending, np.minimum(ess[SCORES], tail), columns),
            at_bounds=share_at_bounds(ascending, bounds),
            best=np.array([best]),
        )
        return np.where(np.isnan(self.largest), np.nan, np.array(statistics))

    def _mixing(self, variances: Floats, columns: int) -> tuple[Floats, Floats, Floats]:
        """The ESS of each series, whose draws have these variances; R-hat; and whether chains disagree."""
        draws = int(self.edges[-1])
        size = len(self.sample) * draws
        halves = split(self.sums / np.diff(self.edges))
        batch_variances = variance(halves.reshape(5, -1))
        means, within = centre(halves)
        ess = effective_size(halves, means, within) * variances / batch_variances
        ess = np.where(variances == 0, size, np.minimum(ess, size * np.log10(size)))
        within_draws = (variances * (1 - 1 / size) - means.var(axis=1)) / (1 - 2 / draws)
        # That difference is rounding error where no chain moves.
        within_draws[within_draws < 1e-9 * variances] = 0
        rhat, disagrees = judge_agreement(
            means[:VALUES, None], within_draws[:VALUES, None], draws // 2, columns
        )
        return ess, rhat, disagrees.astype(float)

    def _quantiles(self, ascending: Floats, size: int) -> Floats:
        """The level of each cut is known exactly, so the sample only bridges the gap to the quantile."""
        gaps = (LEVELS - self.counts / size) * len(ascending)
        places = ascending.searchsorted(self.cuts, side="right") + np.floor(gaps).astype(np.intp)
        levels: Floats = ascending.take(places, mode="clip")
        return levels


def _read_pilot(read: Reader, column: int, chains: int, draws: int) -> Floats:
    windows = max(1, min(PILOT_WINDOWS, SAMPLE_VALUES // chains))
    width = max(1, min(draws // windows, SAMPLE_VALUES // (chains * windows)))
    starts = ((2 * window + 1) * (draws - width) // (2 * windows) for window in range(windows))
    return np.concatenate([read(range(column, column + 1), range(at, at + width)).ravel() for at in starts])


def _buckets(distances: Floats) -> Integers:
    return (distances.astype(np.float32).view(np.uint32) >> 16).astype(np.intp)


def _score_tables(buckets: Integers) -> Floats:
    """The folded and the plain normal score of every bucket, by its mean rank among these."""
    positive, negative = np.bincount(buckets, minlength=2 * SIGN).reshape(2, SIGN)

    def scores(counts: Integers) -> Floats:
        return normal_score(counts.cumsum() - (counts - 1) / 2, len(buckets))

    folded, plain = scores(positive + negative), scores(np.concatenate([negative[::-1], positive]))
    return np.array([np.tile(folded, 2), np.concatenate([plain[SIGN:], plain[:SIGN][::-1]])])
