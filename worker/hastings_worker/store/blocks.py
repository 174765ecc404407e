"""How one slice's draws lie in a blob, and which of its bytes a reader needs.

A block is little-endian float64 in C order, with draws as its last axis. Its first axis is the shorter of
chains and columns, so that one chain of every column and one column of every chain are both few byte ranges.

A block of OUTLINE_DRAWS draws or more is followed by its outline, from which a long trace can be plotted
without reading it. That has the same first two axes, and along the last the minimum, maximum and sum of the
block's part of each run in turn. Run r is the job's draws from r * OUTLINE_DRAWS.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hastings_worker.store.blobs import Span, spans

Array = NDArray[np.float64]

OUTLINE_DRAWS = 256
OUTLINE_FUNCTIONS = (np.fmin, np.fmax, np.add)

# Asking Redis for one more range takes as long as reading this many more values.
_VALUES_PER_REQUEST = 1024
# A copy that changes the order of axes goes this many draws at a time, to stay within the cache.
_DRAWS_PER_COPY = 512
_LEAST_VALUES_PER_COPY = 16_384
# NumPy's inner loop follows the target's memory, which is slow where that is a row this short.
_FEW_COLUMNS = 6


def chains_come_first(chains: int, columns: int) -> bool:
    return chains <= columns


def in_block_order(values: Array, chains_first: bool) -> Array:
    """A view of (chain, draw, column) values with the axes of a block."""
    return values.transpose(0, 2, 1) if chains_first else values.transpose(2, 0, 1)


def copy_by_parts(target: Array, source: Array) -> None:
    outer, inner, draws = source.shape
    for axis in (0, 1):
        if target.strides[axis] == target.itemsize and 1 < source.shape[axis] <= _FEW_COLUMNS:
            for line, values in zip(target.swapaxes(0, axis), source.swapaxes(0, axis), strict=True):
                line[...] = values
            return
    step = max(_DRAWS_PER_COPY, _LEAST_VALUES_PER_COPY // (outer * inner))
    for start in range(0, draws, step):
        target[:, :, start : start + step] = source[:, :, start : start + step]


def runs_of(draws: range) -> range:
    """Those that hold any of these draws."""
    return range(draws.start // OUTLINE_DRAWS, (draws.stop - 1) // OUTLINE_DRAWS + 1)


def outline_of(values: Array, draws: range) -> Array:
    """As (first axis, second axis, run, 3), for values of these draws that have the axes of a block."""
    runs = runs_of(draws)
    cuts = np.maximum(np.arange(runs.start, runs.stop) * OUTLINE_DRAWS - draws.start, 0)
    with np.errstate(all="ignore"):
        return np.stack([function.reduceat(values, cuts, axis=2) for function in OUTLINE_FUNCTIONS], axis=3)


def encode_block(values: Array, first_draw: int | None) -> memoryview:
    """`values` is (chain, draw, column), with any strides. Without `first_draw`, it gets no outline."""
    source = in_block_order(values, chains_come_first(values.shape[0], values.shape[2]))
    draws = range(0) if first_draw is None else range(first_draw, first_draw + source.shape[2])
    runs = len(runs_of(draws)) if len(draws) >= OUTLINE_DRAWS else 0
    data = np.empty(source.size + source.shape[0] * source.shape[1] * runs * 3, "<f8")
    block = data[: source.size].reshape(source.shape)
    copy_by_parts(block, source)
    if runs:
        data[source.size :] = outline_of(block, draws).ravel()
    return data.data.cast("B")


def parse_entry(entry: str) -> tuple[range, str]:
    """A block's draws and its blob, from its entry in the index."""
    first, count, blob = entry.split()
    return range(int(first), int(first) + int(count)), blob


def join_blocks(blobs: Sequence[bytes], draws: Sequence[range], *, outlined: bool) -> memoryview:
    """One block from several of a shard, whose draws follow one another."""
    outline = 3 * len(runs_of(draws[0])) if outlined and len(draws[0]) >= OUTLINE_DRAWS else 0
    lines = len(blobs[0]) // (8 * (len(draws[0]) + outline))
    parts = [
        np.frombuffer(blob, "<f8", lines * len(held)).reshape(lines, -1)
        for blob, held in zip(blobs, draws, strict=True)
    ]
    return encode_block(np.hstack(parts).T[np.newaxis], draws[0].start if outlined else None)


@dataclass(frozen=True)
class Axis:
    """The positions wanted along one axis of a block, in increasing order."""

    size: int
    wanted: Sequence[int]
    # `wanted` as stretches of neighbours.
    stretches: Sequence[range]

    @classmethod
    def of(cls, size: int, wanted: NDArray[np.int64]) -> "Axis":
        positions: list[int] = wanted.tolist()
        if positions[-1] - positions[0] == len(positions) - 1:
            return cls(size, positions, [range(positions[0], positions[-1] + 1)])
        stretches = np.split(wanted, np.flatnonzero(np.diff(wanted) > 1) + 1)
        return cls(size, positions, [range(stretch[0], stretch[-1] + 1) for stretch in stretches])


class Read:
    """The cheapest way to get part of an array that lies `offset` values into a blob: whole rows of its first
    axis, whole lines of its last, or exactly what is wanted."""

    def __init__(self, blob: str, offset: int, outer: Axis, inner: Axis, line: int, within: range) -> None:
        self._outer, self._inner, self._line, self._within = outer, inner, line, within
        rows, lines = len(outer.wanted), len(inner.wanted)
        ways = [
            (len(outer.stretches), inner.size, line, self._whole_rows),
            (rows * len(inner.stretches), lines, line, self._whole_lines),
            (rows * lines, lines, len(within), self._parts_of_lines),
        ]
        _, height, width, ranges = min(
            ways, key=lambda way: way[0] * _VALUES_PER_REQUEST + rows * way[1] * way[2]
        )
        self._shape = rows, height, width
        self.bytes = 8 * rows * height * width
        self.spans: list[Span] = [
            span
            for start, length in ranges()
            for span in spans(blob, 8 * (offset + start), 8 * (offset + start + length))
        ]

    def _whole_rows(self) -> Iterator[tuple[int, int]]:
        row = self._inner.size * self._line
        return ((stretch.start * row, len(stretch) * row) for stretch in self._outer.stretches)

    def _whole_lines(self) -> Iterator[tuple[int, int]]:
        for row in self._outer.wanted:
            for stretch in self._inner.stretches:
                yield (row * self._inner.size + stretch.start) * self._line, len(stretch) * self._line

    def _parts_of_lines(self) -> Iterator[tuple[int, int]]:
        for row in self._outer.wanted:
            for line in self._inner.wanted:
                yield (row * self._inner.size + line) * self._line + self._within.start, len(self._within)

    def decode(self, data: memoryview) -> Array:
        """The wanted values, from the bytes of `spans`."""
        values = np.frombuffer(data, "<f8").reshape(self._shape)
        if self._shape[2] > len(self._within):
            values = values[:, :, self._within.start : self._within.stop]
        if self._shape[1] > len(self._inner.wanted):
            values = values[:, self._inner.wanted]
        return values


@dataclass(frozen=True)
class Block:
    """A stored block, and what a reader wants of it."""

    blob: str
    draws: range
    wanted: range
    outer: Axis
    inner: Axis
    chains_first: bool
    # Where its wanted chains are among all that the reader wants.
    rows: slice

    @property
    def has_outline(self) -> bool:
        return len(self.draws) >= OUTLINE_DRAWS

    def read_values(self) -> Read:
        within = range(self.wanted.start - self.draws.start, self.wanted.stop - self.draws.start)
        return Read(self.blob, 0, self.outer, self.inner, len(self.draws), within)

    def read_outline(self) -> Read:
        """Its outline if it has one, else the values to make one from."""
        if not self.has_outline:
            return self.read_values()
        runs, wanted = runs_of(self.draws), runs_of(self.wanted)
        within = range(3 * (wanted.start - runs.start), 3 * (wanted.stop - runs.start))
        offset = self.outer.size * self.inner.size * len(self.draws)
        return Read(self.blob, offset, self.outer, self.inner, 3 * len(runs), within)
