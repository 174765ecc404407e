"""Work on a fit that fills a table, a few rows at a time. A worker stores the table as a job's draws."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hastings_sampler.graph import Array


class Computation(ABC):
    """Making one raises SpecError if the fit doesn't serve it."""

    columns: Sequence[str]
    discrete: Sequence[bool] = ()
    chains: int
    # The rows of each chain.
    length: int
    # What its job shows, and all that a reader needs beside the table.
    settings: dict[str, Any]

    @abstractmethod
    def steps(self, chains: range, first: int, state: bytes = b"") -> Iterator[Array]:
        """The rows from `first` on, as (chain, row, column). Each step is short, and may give no rows."""

    def state(self) -> bytes:
        """What the latest step leaves for the next, beyond its rows."""
        return b""

    def table(self) -> Array:
        table, done = np.empty((self.chains, self.length, len(self.columns))), 0
        for rows in self.steps(range(self.chains), 0):
            table[:, done : done + rows.shape[1]] = rows
            done += rows.shape[1]
        return table
