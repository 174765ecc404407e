"""The records that pass between the sampler and whatever drives it: a worker, or `sample()`.

A job is a sequence of rounds that its spec alone fixes. A sampling round takes every shard to one count of
draws, and a checking round summarises those draws. Either is done in slices, each short and resumable.
Every record but `Slice` holds only JSON values.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

# What a transition may tell of the step that made a draw, by ArviZ's names, in their stored order.
STATISTICS = ("diverging", "energy", "tree_depth", "n_steps", "step_size", "acceptance_rate")


@dataclass(frozen=True)
class Until:
    ess: float = 2000
    rhat: float = 1.01
    max_seconds: float = 600

    def shortfall(self, ess: float, rhat: float) -> float:
        """By what factor draws with this ESS and R-hat seem too few: at most 1 if they will do."""
        return max(self.ess / ess, (rhat - 1) / (self.rhat - 1))


# What ends a job: a count of draws for each chain, or a precision.
Goal = int | Until


@dataclass(frozen=True)
class Round:
    kind: Literal["sample", "check"]
    # Draws that every chain has when the round ends. A sampling round of 0 draws is burn-in alone.
    draws: int
    # None until burn-in has shown what it should be.
    thin: int | None


@dataclass(frozen=True)
class Ending:
    """The job is over: it succeeded if `code` is None."""

    code: str | None = None
    message: str = ""


@dataclass(frozen=True)
class ShardReport:
    """Where a shard stands. Counts are totals since the job began, and the lists have an entry a chain."""

    steps: int
    # The steps that burn-in took, or None while it lasts.
    burn_in: int | None
    draws: int
    accepted: list[float]
    accepted_in_burn_in: list[float]
    nan_densities: int = 0
    divergences: int = 0
    # What tuning chose, as the job shows it. Empty for a proposal that runs as written.
    tuned: dict[str, Any] = field(default_factory=dict)
    # The thinning that burn-in suggests, and the number of modes it found.
    thin: int = 1
    modes: int = 1


@dataclass(frozen=True)
class Slice:
    """What one slice of a shard adds. The arrays are (chain, draw, column), with any strides.

    Their last column, after the job's own, is the log density.
    """

    checkpoint: bytes
    report: ShardReport
    draws: NDArray[np.float64]
    # Every burn-in step of this slice under `keep_burn_in`; otherwise it has no draws.
    burn_in_draws: NDArray[np.float64]
    # Whether the shard has finished the round.
    done: bool
    # (chain, draw) for each of `STATISTICS` that the shard's transition gives.
    statistics: dict[str, NDArray[np.float64]] = field(default_factory=dict)


class StaleCheckpointError(Exception):
    """The checkpoint comes from another version of the engine."""
