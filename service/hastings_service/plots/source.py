"""The draws that a plot is made from, and how to read a fair part of them when there are too many."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hastings_service.plots.replies import Basis

Array = NDArray[np.float64]

# Neighbouring values are stored together, so a subset is a few stretches, of chains and of draws.
STRETCHES = 8
# Up to this many chains a subset has every one, since a single chain may be the one that went astray.
FAIR_CHAINS = 64


@dataclass(frozen=True)
class Outlines:
    """Outlines made beforehand: the least, the greatest and the sum of each run of `width` draws."""

    width: int
    # Takes chains, a range of runs and a column, and gives (3, chain, run).
    read: Callable[[Sequence[int], range, int], Array]


@dataclass(frozen=True)
class Source:
    columns: Sequence[str]
    discrete: Sequence[bool]
    chains: int
    draws: int
    # Takes chains, a range of draws and columns, and gives (chain, draw, column).
    read: Callable[[Sequence[int], range, Sequence[int]], Array]
    outlines: Outlines | None = None

    @classmethod
    def of_array(cls, samples: Array, columns: Sequence[str], discrete: Sequence[bool]) -> "Source":
        """`samples` is (chain, draw, column)."""

        def read(chains: Sequence[int], draws: range, columns: Sequence[int]) -> Array:
            return samples[:, draws.start : draws.stop, list(columns)][list(chains)]

        return cls(columns, discrete, samples.shape[0], samples.shape[1], read)

    def basis(self, chains: int, draws: int) -> Basis:
        subset = chains * draws < self.chains * self.draws
        return Basis(
            chains=chains, draws=draws, total_chains=self.chains, total_draws=self.draws, subset=subset
        )

    def read_fairly(self, chains: Sequence[int] | None, columns: Sequence[int], most: int) -> Array:
        """(chain, draw, column): every draw, or about `most` from all over the chains and their length."""
        chains = some_of(chains or range(self.chains), max(FAIR_CHAINS, most // max(self.draws, 1)))
        parts = [self.read(chains, draws, columns) for draws in stretches(self.draws, most // len(chains))]
        return np.concatenate(parts, axis=1)


def stretches(total: int, wanted: int) -> list[range]:
    """Evenly spaced stretches of range(total), the first at its start and the last at its end."""
    if total <= wanted:
        return [range(total)]
    count = min(STRETCHES, wanted)
    length = wanted // count
    starts = (number * (total - length) // max(count - 1, 1) for number in range(count))
    return [range(start, start + length) for start in starts]


def some_of(chains: Sequence[int], most: int) -> list[int]:
    return [chains[place] for stretch in stretches(len(chains), most) for place in stretch]
