"""Rank normalisation: each draw becomes the normal score of its rank, with ties sharing their mean rank."""

import threading

import numpy as np
from cachetools import LRUCache, cached

from hastings_sampler.diagnostics.records import Floats, Integers


def normal_score(rank: Floats, size: int) -> Floats:
    """Blom's approximation to the expected normal order statistic, for ranks from 1."""
    from scipy.special import ndtri

    scores: Floats = ndtri((rank - 3 / 8) / (size + 1 / 4))
    return scores


@cached(LRUCache(40 << 20, lambda table: table.nbytes), lock=threading.Lock())
def _score_table(size: int) -> Floats:
    """Entry i + j is the score of a tie that fills the sorted places from i up to, but not including, j."""
    lower = normal_score(np.arange(1, size + 1) / 2, size)
    return np.concatenate([lower, [0], -lower[::-1]])


def rank_normalise(rows: Floats, scores: Floats) -> Floats:
    """Writes the scores of each row of (column, value) into `scores`, and gives the rows sorted."""
    count, size = rows.shape
    offsets = np.arange(count)[:, None] * size
    order = _rough_order(rows)
    order += offsets
    ascending = rows.take(order)
    for row in np.flatnonzero((ascending[:, 1:] < ascending[:, :-1]).any(axis=1)):
        mended = ascending[row].argsort(kind="stable")
        order[row], ascending[row] = order[row].take(mended), ascending[row].take(mended)
    # Unlike reshaping, this can never give a copy.
    table, flat = _score_table(size), np.frombuffer(scores.data)
    flat[order] = table[1::2]
    same = np.zeros(rows.shape, dtype=bool)
    np.equal(ascending[:, 1:], ascending[:, :-1], out=same[:, :-1])
    if len(tied := same.ravel().nonzero()[0]):
        edges = np.ones(len(tied) + 1, dtype=bool)
        np.not_equal(tied[1:], tied[:-1] + 1, out=edges[1:-1])
        bounds = edges.nonzero()[0]
        first, counts = tied.take(bounds[:-1]), bounds[1:] - bounds[:-1]
        shared = table.take(2 * (first - first // size * size) + counts + 1)
        flat[order.take(tied)], flat[order.take(first + counts)] = shared.repeat(counts), shared
    return ascending


def fold(rows: Floats, ascending: Floats) -> Floats:
    """The distances from the median, for rows of even length."""
    middle = rows.shape[1] // 2
    distances: Floats = rows - (ascending[:, middle - 1 : middle + 1] / 2).sum(axis=1, keepdims=True)
    np.abs(distances, out=distances)
    # An infinite draw is at no distance from an infinite median.
    distances[np.isnan(distances)] = 0
    return distances


def _rough_order(rows: Floats) -> Integers:
    """`argsort`, but for values that differ only in their last bits, at a third of its cost.

    Those bits are given over to each value's place, which a plain sort then carries along.
    """
    bits, size = rows.view(np.int64), rows.shape[1]
    last = (1 << size.bit_length()) - 1
    # With all but their sign flipped, negative floats also compare as integers do.
    keys = bits >> 63
    keys &= (1 << 63) - 1
    keys ^= bits
    keys &= ~last
    keys |= np.arange(size)
    keys.sort(axis=1)
    keys &= last
    return keys
