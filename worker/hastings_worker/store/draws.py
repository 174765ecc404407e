"""Reading a job's draws: any chains, draws and columns, without fetching the rest.

Column number `len(job.columns)` is the log density, and `STATISTICS` follow it. Those lie in blocks of their
own, and are NaN for draws that have none. Draws are only ever appended, so reads need no lock.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from hastings_sampler.rounds import STATISTICS
from hastings_worker.errors import BlobGoneError, NotFoundError
from hastings_worker.store import blocks
from hastings_worker.store.blobs import TRIP_BYTES
from hastings_worker.store.blocks import OUTLINE_DRAWS, Array, Axis, Block, Read
from hastings_worker.store.connection import Connection
from hastings_worker.store.reading import BlobReader
from hastings_worker.store.records import Layout

PIECE_VALUES = 2 << 20
_SPANS_PER_TRIP = 2000

Numbers = NDArray[np.int64]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Piece:
    chains: Sequence[int]
    draws: range
    # (chain, draw, column), in C order.
    values: Array


def _distinct(numbers: Sequence[int], size: int) -> tuple[Numbers, Numbers | None]:
    """The numbers in increasing order without repeats and, if that changed them, how to get them back."""
    distinct, places = np.array(numbers), None
    if (distinct[1:] <= distinct[:-1]).any():
        distinct, places = np.unique(distinct, return_inverse=True)
    if distinct[0] < 0 or distinct[-1] >= size:
        raise IndexError(f"A chain or column is outside range({size}).")
    return distinct, places


def _or_all(numbers: Sequence[int] | None, size: int) -> Sequence[int]:
    return range(size) if numbers is None else numbers


def _finding_again(read: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Blocks may be joined between their being found and fetched. That happens to each only once."""

    @wraps(read)
    def retrying(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        gone = set[str]()
        while True:
            try:
                return read(*args, **kwargs)
            except BlobGoneError as error:
                if gone & error.blobs:
                    raise
                gone |= error.blobs

    return retrying


class Draws:
    def __init__(self, connection: Connection, blobs: BlobReader) -> None:
        self._blobs = blobs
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
        chains, columns = _or_all(chains, job.chains), _or_all(columns, len(job.columns))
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
        chains, columns = _or_all(chains, job.chains), _or_all(columns, len(job.columns))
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

    @_finding_again
    def outline(
        self,
        job: Layout,
        runs: range,
        *,
        column: int,
        chains: Sequence[int] | None = None,
        burn_in: bool = False,
    ) -> Array:
        """The minimum, maximum and sum of whole runs of OUTLINE_DRAWS draws, as (3, chain, run). The minimum
        and maximum pass over NaN."""
        distinct, places = _distinct(_or_all(chains, job.chains), job.chains)
        outline = np.full((3, len(distinct), len(runs)), np.nan)
        outline[2] = 0
        draws = range(runs.start * OUTLINE_DRAWS, runs.stop * OUTLINE_DRAWS)
        columns = _distinct([column], len(job.columns) + 1)[0]
        found = self._find(job, draws, distinct, columns, "burn_in" if burn_in else "draws")
        for block, values in self._fetch(found, Block.read_outline):
            met = blocks.runs_of(block.wanted)
            part = values if block.has_outline else blocks.outline_of(values, block.wanted)
            targets = outline[:, block.rows, met.start - runs.start : met.stop - runs.start]
            sources = part.reshape(-1, len(met), 3).transpose(2, 0, 1)
            with np.errstate(all="ignore"):
                for function, target, source in zip(blocks.OUTLINE_FUNCTIONS, targets, sources, strict=True):
                    function(target, source, out=target)
        return outline if places is None else outline[:, places]

    def ceiling(self, job: Layout, stored: int, draws: range) -> float:
        """No log density of these draws is higher. `stored` is how many the job has."""
        runs = blocks.runs_of(draws)
        if len(draws) < OUTLINE_DRAWS or runs.stop * OUTLINE_DRAWS > stored:
            return np.inf
        return float(self.outline(job, runs, column=len(job.columns))[1].max())

    @_finding_again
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
        stored = len(job.columns) + 1
        distinct_chains, chain_places = _distinct(chains, job.chains)
        distinct_columns, column_places = _distinct(columns, stored + (not burn_in) * len(STATISTICS))
        in_order = chain_places is None and column_places is None
        ordered = values if in_order else np.empty((len(distinct_chains), len(draws), len(distinct_columns)))
        own = distinct_columns.searchsorted(stored)
        ordered[:, :, own:] = np.nan
        for phase, numbers, room in (
            ("burn_in" if burn_in else "draws", distinct_columns[:own], ordered[:, :, :own]),
            ("statistics", distinct_columns[own:] - stored, ordered[:, :, own:]),
        ):
            if len(numbers):
                self._copy(room, self._find(job, draws, distinct_chains, numbers, phase), draws.start)
        if not in_order:
            ordered = ordered if chain_places is None else ordered[chain_places]
            values[...] = ordered if column_places is None else ordered[:, :, column_places]

    def _copy(self, room: Array, found: Iterator[Block], first: int) -> None:
        for block, part in self._fetch(found, Block.read_values):
            target = room[block.rows, block.wanted.start - first : block.wanted.stop - first]
            blocks.copy_by_parts(blocks.in_block_order(target, block.chains_first), part)

    def _find(
        self, job: Layout, draws: range, chains: Numbers, columns: Numbers, phase: str
    ) -> Iterator[Block]:
        first_chains = np.cumsum((0, *job.shards))
        places = np.searchsorted(chains, first_chains).tolist()
        shards = [shard for shard in range(len(job.shards)) if draws and places[shard] < places[shard + 1]]
        found = self._connection.call(
            "read", "find_blocks", id=job.id, phase=phase, shards=shards, start=draws.start, stop=draws.stop
        )
        column_axis = Axis.of(len(STATISTICS) if phase == "statistics" else len(job.columns) + 1, columns)
        for shard, entries in zip(shards, found, strict=True):
            rows, reached = slice(places[shard], places[shard + 1]), draws.start
            chain_axis = Axis.of(job.shards[shard], chains[rows] - first_chains[shard])
            chains_first = blocks.chains_come_first(chain_axis.size, column_axis.size)
            outer, inner = (chain_axis, column_axis) if chains_first else (column_axis, chain_axis)
            for held, blob in map(blocks.parse_entry, map(bytes.decode, entries)):
                if wanted := range(max(held.start, draws.start), reached := min(held.stop, draws.stop)):
                    yield Block(blob, held, wanted, outer, inner, chains_first, rows)
            if reached != draws.stop and phase != "statistics":
                raise NotFoundError("The job has been deleted, or doesn't have these draws.")

    def _fetch(self, found: Iterator[Block], plan: Callable[[Block], Read]) -> Iterator[tuple[Block, Array]]:
        """What `plan` asks of each block, in round trips of bounded size."""
        trip: list[tuple[Block, Read]] = []
        size = requests = 0
        for block in found:
            trip.append((block, read := plan(block)))
            size, requests = size + read.bytes, requests + len(read.spans)
            if size >= TRIP_BYTES or requests >= _SPANS_PER_TRIP:
                yield from self._make_trip(trip)
                trip, size, requests = [], 0, 0
        yield from self._make_trip(trip)

    def _make_trip(self, trip: list[tuple[Block, Read]]) -> Iterator[tuple[Block, Array]]:
        data, start = self._blobs.fetch([span for _, read in trip for span in read.spans]), 0
        for block, read in trip:
            yield block, read.decode(data[start : (start := start + read.bytes)])
