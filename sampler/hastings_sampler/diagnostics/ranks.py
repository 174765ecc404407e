"""Rank normalisation: each draw becomes the normal score of its rank, with ties sharing their mean rank."""

import functools

import numpy as np

from hastings_sampler.diagnostics.records import Floats, Integers


def normal_score(rank: Floats, size: int) -> Floats:
    """Blom's approximation to the expected normal order statistic, for ranks from 1."""
    from scipy.special import ndtri

    scores: Floats = ndtri((rank - 3 / 8) / (size + 1 / 4))
    return scores


@functools.lru_cache(maxsize=4)
def _score_table(size: int) -> Floats:
    """Entry i + j is the score of a tie that fills the sorted places from i up to, but not including, j."""
    lower = normal_score(np.arange(1, size + 1) / 2, size)
    return np.concatenate([lower, [0], -lower[::-1]])


class Ranking:
    """One sort of each row of (column, value), which gives both its scores and its folded scores.

    A rejected step repeats every column, so only the first of each run of repeats is sorted.
    """

    def __init__(self, rows: Floats) -> None:
        count, self._size = rows.shape
        edges = np.ones(self._size + 1, dtype=bool)
        (rows[:, 1:] != rows[:, :-1]).any(axis=0, out=edges[1:-1])
        starts = edges.nonzero()[0]
        self._repeats = starts[1:] - starts[:-1]
        firsts = rows.take(starts[:-1], axis=1)
        order = firsts.argsort(axis=1)
        self._weights = self._repeats.take(order)
        self._through = self._weights.cumsum(axis=1)
        self._offsets = np.arange(count)[:, None] * len(self._repeats)
        self._order = order + self._offsets
        self._sorted = firsts.take(self._order)

    def scores(self) -> Floats:
        return self._spread(self._sorted, self._weights, self._through, self._order)

    def folded_scores(self) -> Floats:
        """The scores of the distances from the median, for rows of even length."""
        lower = (self._through < self._size // 2).sum(axis=1, keepdims=True) + self._offsets
        upper = lower + (self._through.take(lower) == self._size // 2)
        median = self._sorted.take(lower) / 2 + self._sorted.take(upper) / 2
        # fmax puts an infinite draw at no distance from an infinite median.
        distances = np.fmax(np.abs(self._sorted - median), 0)
        # They fall and then rise, so a stable sort has only two runs to merge.
        order = distances.argsort(axis=1, kind="stable") + self._offsets
        weights = self._weights.take(order)
        return self._spread(distances.take(order), weights, weights.cumsum(axis=1), self._order.take(order))

    def _spread(self, ascending: Floats, weights: Integers, through: Integers, order: Integers) -> Floats:
        """Scores sorted runs, which end at the places `through`, and puts them back in the draws' order."""
        places = 2 * through - weights
        tied = np.zeros(ascending.shape, dtype=bool)
        np.equal(ascending[:, 1:], ascending[:, :-1], out=tied[:, :-1])
        _share_places(places.ravel(), weights.ravel(), through.ravel(), tied.ravel().nonzero()[0])
        scores = np.empty(ascending.shape)
        scores.ravel()[order] = _score_table(self._size).take(places)
        return scores if len(self._repeats) == self._size else scores.repeat(self._repeats, axis=1)


def _share_places(places: Integers, weights: Integers, through: Integers, tied: Integers) -> None:
    """Gives all the runs of a tie the same place. The runs at `tied` equal those that follow them."""
    if len(tied) == 0:
        return
    edges = np.ones(len(tied) + 1, dtype=bool)
    np.not_equal(tied[1:], tied[:-1] + 1, out=edges[1:-1])
    bounds = edges.nonzero()[0]
    first, last = tied[bounds[:-1]], tied[bounds[1:] - 1] + 1
    shared = through[first] - weights[first] + through[last]
    places[tied] = shared.repeat(bounds[1:] - bounds[:-1])
    places[last] = shared
