"""Reading a job's draws: any chains, draws and columns, without fetching the rest.

Column number `len(job.columns)` is the log density. Draws are only ever appended, so reads need no lock.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from hastings_worker.errors import NotFoundError
from hastings_worker.store.blocks import (
    Array,
    Axis,
    BlockRead,
    chains_come_first,
    copy_in_runs,
    in_block_order,
)
from hastings_worker.store.connection import Connection
from hastings_worker.store.records import Layout

PIECE_VALUES = 2 << 20
_BYTES_PER_TRIP = 4 << 20
_SPANS_PER_TRIP = 2000


@dataclass(frozen=True)
class Piece:
    chains: Sequence[int]
    draws: range
    # (chain, draw, column), in C order.
    values: Array


def _distinct(numbers: Sequence[int], size: int) -> tuple[NDArray[np.int64], NDArray[np.intp] | None]:
    """The numbers in increasing order without repeats and, if that changed them, how to get them back."""
    given = (
        np.arange(numbers.start, numbers.stop, numbers.step)
        if isinstance(numbers, range)
        else np.array(numbers)
    )
    distinct, places = (
        (given, None) if (given[1:] > given[:-1]).all() else np.unique(given, return_inverse=True)
    )
    if distinct[0] < 0 or distinct[-1] >= size:
        raise IndexError(f"A chain or column is outside range({size}).")
    return distinct, places


class Draws:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def read(
        self,
        job: Layout,
        draws: range,
        *,
        chains: Sequence[int] | None = None,
        columns: Sequence[int] | None = None,
        burn_in: bool = False,
    ) -> Array:
        """An array (chain, draw, column) in which each column is contiguous. By default it has every chain,
        and the job's own columns."""
        chains, columns = self._or_all(job, chains, columns)
        values = np.empty((len(columns), len(chains), len(draws))).transpose(1, 2, 0)
        self._fill(values, job, draws, chains, columns, burn_in)
        return values

    def stream(
        self,
        job: Layout,
        draws: range,
        *,
        chains: Sequence[int] | None = None,
        columns: Sequence[int] | None = None,
        burn_in: bool = False,
    ) -> Iterator[Piece]:
        """The same values in pieces of bounded size, whose bytes in turn are the whole array in C order."""
        chains, columns = self._or_all(job, chains, columns)
        if not (draws and columns):
            return
        draws_per_piece = max(1, PIECE_VALUES // len(columns))
        chains_per_piece = max(1, draws_per_piece // len(draws))
        for first_chain in range(0, len(chains), chains_per_piece):
            some_chains = chains[first_chain : first_chain + chains_per_piece]
            for first_draw in range(0, len(draws), draws_per_piece):
                some_draws = draws[first_draw : first_draw + draws_per_piece]
                values = np.empty((len(some_chains), len(some_draws), len(columns)))
                self._fill(values, job, some_draws, some_chains, columns, burn_in)
                yield Piece(some_chains, some_draws, values)

    @staticmethod
    def _or_all(
        job: Layout, chains: Sequence[int] | None, columns: Sequence[int] | None
    ) -> tuple[Sequence[int], Sequence[int]]:
        return (
            range(job.chains) if chains is None else chains,
            range(len(job.columns)) if columns is None else columns,
        )

    def _fill(
        self,
        values: Array,
        job: Layout,
        draws: range,
        chains: Sequence[int],
        columns: Sequence[int],
        burn_in: bool,
    ) -> None:
        if values.size == 0:
            return
        distinct_chains, chain_places = _distinct(chains, job.chains)
        distinct_columns, column_places = _distinct(columns, len(job.columns) + 1)
        if chain_places is None and column_places is None:
            self._fetch(self._plan(values, job, draws, distinct_chains, distinct_columns, burn_in))
            return
        ordered = np.empty((len(distinct_chains), len(draws), len(distinct_columns)))
        self._fetch(self._plan(ordered, job, draws, distinct_chains, distinct_columns, burn_in))
        if chain_places is not None:
            ordered = ordered[chain_places]
        values[...] = ordered if column_places is None else ordered[:, :, column_places]

    def _plan(
        self,
        values: Array,
        job: Layout,
        draws: range,
        chains: NDArray[np.int64],
        columns: NDArray[np.int64],
        burn_in: bool,
    ) -> Iterator[tuple[BlockRead, Array]]:
        """Each block to read, and the part of `values` that it fills."""
        first_chains = np.cumsum((0, *job.shards))
        places = np.searchsorted(chains, first_chains).tolist()
        shards = [shard for shard in range(len(job.shards)) if places[shard] < places[shard + 1]]
        phase = "burn_in" if burn_in else "draws"
        found = self._connection.call(
            "read", "find_blocks", id=job.id, phase=phase, shards=shards, start=draws.start, stop=draws.stop
        )
        column_axis = Axis.of(len(job.columns) + 1, columns)
        for shard, entries in zip(shards, found, strict=True):
            rows = slice(places[shard], places[shard + 1])
            chain_axis = Axis.of(job.shards[shard], chains[rows] - first_chains[shard])
            chains_first = chains_come_first(chain_axis.size, column_axis.size)
            outer, inner = (chain_axis, column_axis) if chains_first else (column_axis, chain_axis)
            target, reached = in_block_order(values[rows], chains_first), draws.start
            for entry in entries:
                read = BlockRead(entry, outer, inner, draws)
                reached = read.draws.stop
                yield read, target[:, :, read.draws.start - draws.start : reached - draws.start]
            if reached != draws.stop:
                raise NotFoundError("The job has been deleted, or doesn't have these draws.")

    def _fetch(self, reads: Iterator[tuple[BlockRead, Array]]) -> None:
        trip: list[tuple[BlockRead, Array]] = []
        size = requests = 0
        for read, target in reads:
            trip.append((read, target))
            size, requests = size + read.bytes, requests + len(read.spans)
            if size >= _BYTES_PER_TRIP or requests >= _SPANS_PER_TRIP:
                self._make_trip(trip)
                trip, size, requests = [], 0, 0
        self._make_trip(trip)

    def _make_trip(self, trip: list[tuple[BlockRead, Array]]) -> None:
        parts = iter(self._connection.fetch([span for read, _ in trip for span in read.spans]))
        for read, target in trip:
            copy_in_runs(target, read.decode(list(islice(parts, len(read.spans)))))
