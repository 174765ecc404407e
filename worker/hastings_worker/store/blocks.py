"""How one slice's draws lie in a blob, and which of its bytes a reader needs.

A block is little-endian float64 in C order, with draws as its last axis. Its first axis is the shorter of
chains and columns, so that one chain of every column and one column of every chain are both few byte ranges.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hastings_worker.store.blobs import Span, spans

Array = NDArray[np.float64]

# Asking Redis for one more range takes as long as reading this many more values.
_VALUES_PER_REQUEST = 1024
# A copy that changes the order of axes goes this many draws at a time, to stay within the cache.
_DRAWS_PER_COPY = 512
_LEAST_VALUES_PER_COPY = 16_384


def chains_come_first(chains: int, columns: int) -> bool:
    return chains <= columns


def in_block_order(values: Array, chains_first: bool) -> Array:
    """A view of (chain, draw, column) values with the axes of a block."""
    return values.transpose(0, 2, 1) if chains_first else values.transpose(2, 0, 1)


def copy_in_runs(target: Array, source: Array) -> None:
    outer, inner, draws = source.shape
    step = max(_DRAWS_PER_COPY, _LEAST_VALUES_PER_COPY // (outer * inner))
    for start in range(0, draws, step):
        target[:, :, start : start + step] = source[:, :, start : start + step]


def encode_block(values: Array) -> memoryview:
    """`values` is (chain, draw, column), with any strides."""
    source = in_block_order(values, chains_come_first(values.shape[0], values.shape[2]))
    block = np.empty(source.shape, "<f8")
    copy_in_runs(block, source)
    return block.data.cast("B")


@dataclass(frozen=True)
class Axis:
    """The positions wanted along one axis of a block, in increasing order."""

    size: int
    wanted: Sequence[int]
    # `wanted` as stretches of neighbours.
    runs: Sequence[range]

    @classmethod
    def of(cls, size: int, wanted: NDArray[np.int64]) -> "Axis":
        positions: list[int] = wanted.tolist()
        if positions[-1] - positions[0] == len(positions) - 1:
            return cls(size, positions, [range(positions[0], positions[-1] + 1)])
        stretches = np.split(wanted, np.flatnonzero(np.diff(wanted) > 1) + 1)
        return cls(size, positions, [range(stretch[0], stretch[-1] + 1) for stretch in stretches])


class BlockRead:
    """The cheapest way to get some of a block: whole rows of the first axis, whole runs of draws, or exactly
    what is wanted."""

    def __init__(self, entry: bytes, outer: Axis, inner: Axis, draws: range) -> None:
        first, count, self._reference = entry.decode().split()
        start, self._count = int(first), int(count)
        self._outer, self._inner = outer, inner
        # The job's draws that this block gives, and where they are in it.
        self.draws = range(max(start, draws.start), min(start + self._count, draws.stop))
        self._within = range(self.draws.start - start, self.draws.stop - start)

        rows, lines = len(outer.wanted), len(outer.wanted) * len(inner.wanted)
        ways = [
            (len(outer.runs), (rows, inner.size, self._count), self._whole_rows),
            (rows * len(inner.runs), (rows, len(inner.wanted), self._count), self._whole_lines),
            (lines, (rows, len(inner.wanted), len(self._within)), self._parts_of_lines),
        ]
        _, self._shape, ranges = min(
            ways, key=lambda way: way[0] * _VALUES_PER_REQUEST + rows * way[1][1] * way[1][2]
        )
        self.spans: list[Span] = [
            span
            for start, length in ranges()
            for span in spans(self._reference, 8 * start, 8 * (start + length))
        ]
        self.bytes = 8 * rows * self._shape[1] * self._shape[2]

    def _whole_rows(self) -> Iterator[tuple[int, int]]:
        row = self._inner.size * self._count
        return ((run.start * row, len(run) * row) for run in self._outer.runs)

    def _whole_lines(self) -> Iterator[tuple[int, int]]:
        for row in self._outer.wanted:
            for run in self._inner.runs:
                yield (row * self._inner.size + run.start) * self._count, len(run) * self._count

    def _parts_of_lines(self) -> Iterator[tuple[int, int]]:
        for row in self._outer.wanted:
            for line in self._inner.wanted:
                yield (row * self._inner.size + line) * self._count + self._within.start, len(self._within)

    def decode(self, parts: Sequence[bytes]) -> Array:
        """The wanted values, with the block's axes, from the bytes of `spans`."""
        values = np.frombuffer(b"".join(parts), "<f8").reshape(self._shape)
        if self._shape[2] > len(self._within):
            values = values[:, :, self._within.start : self._within.stop]
        if self._shape[1] > len(self._inner.wanted):
            values = values[:, self._inner.wanted]
        return values
