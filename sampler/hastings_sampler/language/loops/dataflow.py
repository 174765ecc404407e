"""Which write each read of a tracked array sees, found exactly by listing the elements of every iteration."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Array, Node
from hastings_sampler.language.iterations import FORESEEN_ELEMENTS, Iterations
from hastings_sampler.pausing import reserve

# In place of a write's number: the element is as it was before the loop, or there is no element.
BEFORE, NOWHERE = -1, -2


@dataclass(frozen=True)
class Sources:
    """Of one read. Like all tables here, each is (iteration of the outer loops, iteration, element)."""

    positions: Array
    # The number of the write, how many iterations ago it was made, and which of its values it is.
    write: Array
    lag: Array
    element: Array

    @property
    def writes(self) -> list[int]:
        return np.flatnonzero(np.bincount(self.write.ravel() - NOWHERE)[-NOWHERE:]).tolist()

    def pattern(self, lag: int) -> Array | None:
        """The elements of one write that is always `lag` iterations ago, if the read sees only those."""
        write, element = self.write[:, lag:], self.element[:, lag:]
        some = write != NOWHERE
        if len(self.writes) != 1 or (self.write[:, :lag] >= 0).any():
            return None
        pattern: Array = np.where(some, element, 0).max((0, 1), initial=0)
        return (
            pattern
            if (~some | (write >= 0) & (self.lag[:, lag:] == lag) & (element == pattern)).all()
            else None
        )


class Dataflow:
    def __init__(self, outer: Iterations, grid: tuple[int, ...], size: int, writes: Sequence[Array]) -> None:
        self.outer, self.grid, self.size, self.writes = outer, grid, size, writes
        self.starts = np.cumsum([0, *(each.shape[2] for each in writes)])
        self.width = int(self.starts[-1])
        self.span = grid[-1] * self.width + 1
        # Each question about the flow takes several arrays of this size.
        reserve(4 * sum(each.nbytes for each in writes))
        positions = np.concatenate(writes, 2)
        # Each value written, as its cell and then its turn, in one number.
        self.events = np.sort(self._stamps(positions, np.arange(self.width))[positions >= 0])

    def _cells(self, positions: Array) -> Array:
        cells: Array = positions + self.size * np.arange(len(positions))[:, None, None]
        return cells

    def _stamps(self, positions: Array, columns: Array | int) -> Array:
        stamps: Array = self._cells(positions) * self.span + (
            np.arange(self.grid[-1])[:, None] * self.width + columns
        )
        return stamps

    def sources(self, positions: Array, version: int) -> Sources:
        """For a read that follows this many of an iteration's writes."""
        events = np.append(-1, self.events)
        cell, turn = np.divmod(
            events[np.searchsorted(self.events, self._stamps(positions, self.starts[version]))], self.span
        )
        iteration, column = np.divmod(turn, self.width)
        number = np.searchsorted(self.starts, column, "right") - 1
        write = np.where(positions < 0, NOWHERE, np.where(cell == self._cells(positions), number, BEFORE))
        return Sources(
            positions, write, np.arange(self.grid[-1])[:, None] - iteration, column - self.starts[number]
        )

    def lasting(self) -> list[Array]:
        """Each write's positions, with -1 where a later value replaces it."""
        cell, turn = np.divmod(self.events, self.span)
        last = cell != np.append(cell[1:], -1)
        positions = np.full((math.prod(self.grid[:-1]), self.span - 1), -1)
        positions[cell[last] // self.size, turn[last]] = cell[last] % self.size
        return np.split(positions.reshape(len(positions), -1, self.width), self.starts[1:-1], 2)

    def renumbered(self, reads: Sequence[Sources]) -> tuple[Array, list[Array], list[Array]]:
        """Slots for just the elements that some reads see, and a last one for all others.

        Gives the position that each slot starts from, and the slots of the reads and of the writes.
        """
        cells = np.unique(np.concatenate([self._cells(x.positions)[x.positions >= 0] for x in reads]))
        firsts = np.searchsorted(cells, self.size * np.arange(math.prod(self.grid[:-1]) + 1))
        spare = int(np.diff(firsts).max())

        def slots(positions: Array) -> Array:
            found = np.searchsorted(cells, self._cells(positions)).clip(0, len(cells) - 1)
            kept = (positions >= 0) & (cells[found] == self._cells(positions))
            return np.where(kept, found - firsts[:-1, None, None], spare)

        read, start = [slots(x.positions) for x in reads], np.full((len(firsts) - 1, spare + 1), -1)
        for each, own in zip(reads, read, strict=True):
            early = each.write == BEFORE
            start[np.nonzero(early)[0], own[early]] = each.positions[early]
        return start, read, [slots(each) for each in self.writes]

    def table(self, values: Array, shape: Sequence[int]) -> Node:
        """For one iteration of the outer loops, in this shape."""
        kind = bool if values.dtype == bool else float
        return self.outer.table(values.astype(kind, copy=False).reshape((*self.grid[:-1], *shape)))


def listed(
    outer: Iterations, inner: Iterations, size: int, writes: Sequence[Node], reads: Sequence[Node]
) -> tuple[Dataflow, list[Array]] | None:
    """From the positions of the writes and reads, if they can be foreseen. Gives the reads' tables too."""
    nodes, depth = [*writes, *reads], len(inner.lengths)
    if (
        any(node.varying for node in nodes)
        or inner.lengths[-1] * sum(x.size for x in nodes) > FORESEEN_ELEMENTS
    ):
        return None
    grids = [grid for node in nodes if (grid := inner.grid(node)) is not None]
    if len(grids) < len(nodes):
        return None
    shape = (*np.broadcast_shapes(*(grid.shape[: depth - 1] for grid in grids)), inner.lengths[-1])
    listing = math.prod(shape) * sum(node.size for node in nodes)
    if listing > FORESEEN_ELEMENTS or listing * size >= 2**62:
        return None
    live, tables = outer.live_on(shape[:-1]).reshape(-1, 1, 1), []
    for node, grid in zip(nodes, grids, strict=True):
        table = np.broadcast_to(grid, shape + node.shape).reshape(len(live), shape[-1], node.size)
        tables.append(np.where(live & (table >= 0) & (table < size), table, -1).astype(np.int64))
    return Dataflow(outer, shape, size, tables[: len(writes)]), tables[len(writes) :]


def all_differ(iterations: Iterations, positions: Node) -> bool:
    seen = iterations.foresee(graph.flatten(positions))
    if seen is None:
        return positions.size == 1
    seen = np.sort(seen)
    return not ((seen[:, 1:] == seen[:, :-1]) & (seen[:, 1:] >= 0)).any()
