"""What the writers read: some draws, wherever they are kept."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Labels = Sequence[int | str] | NDArray[np.int64]
Chunk = bytes | memoryview

PIECE_VALUES = 1 << 20


@dataclass(frozen=True)
class Variable:
    """An array in a file that has groups of them."""

    name: str
    # Its values in C order, in arrays of bounded size.
    pieces: Callable[[], Iterable[Floats]]
    axes: Mapping[str, Labels] = field(default_factory=dict)
    type: str = "f8"
    # Whether the chain and the draw come before its own axes.
    drawn: bool = True
    # What its numbers stand for, if they are text's.
    levels: Sequence[str] = ()


@dataclass(frozen=True)
class Draws:
    columns: Sequence[str]
    chains: Sequence[int]
    draws: range
    # Takes positions in `columns`. Gives arrays (chain, draw, column) of bounded size
    # that, one after another, make up the whole array of those columns in C order.
    pieces: Callable[[Sequence[int]], Iterable[Floats]]
    # The same draws' sample statistics, for a format that has a place for them.
    statistics: "Draws | None" = None
    # All the job's columns, if these are some of them.
    among: Sequence[str] = ()
    # More arrays, by their group in ArviZ.
    groups: Mapping[str, Sequence[Variable]] = field(default_factory=dict)

    @classmethod
    def in_memory(cls, columns: Sequence[str], samples: Floats, statistics: "Draws | None" = None) -> Self:
        def pieces(positions: Sequence[int]) -> Iterator[Floats]:
            step = max(1, PIECE_VALUES // len(positions))
            for chain in samples:
                for start in range(0, len(chain), step):
                    yield chain[np.newaxis, start : start + step].take(positions, axis=2)

        return cls(columns, range(samples.shape[0]), range(samples.shape[1]), pieces, statistics)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.chains), len(self.draws), len(self.columns)

    def all_pieces(self) -> Iterable[Floats]:
        return self.pieces(range(len(self.columns))) if all(self.shape) else ()


def as_chunk(values: NDArray[np.generic]) -> memoryview:
    """An array's bytes in C order, copied only if they aren't so already."""
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8).data


def distinct_names(names: Iterable[str], taken: Iterable[str]) -> list[str]:
    """The names, with `_` added to any that is taken or repeated: a variable may well be called `draw`."""
    seen = set(taken)
    distinct = []
    for name in names:
        while name in seen:
            name += "_"
        seen.add(name)
        distinct.append(name)
    return distinct
