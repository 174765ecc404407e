"""What a check is given and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypedDict

from hastings_sampler.rounds import Until

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Integers = NDArray[np.intp]

# Takes ascending columns and a range of draws, and gives (chain, draw, column) with any strides.
# The column after the job's last is the log density.
Reader = Callable[[Sequence[int], range], Floats]


def read_from(array: Floats, columns: Sequence[int], draws: range) -> Floats:
    """As a `Reader` of draws that are in memory."""
    some = slice(columns.start, columns.stop) if isinstance(columns, range) else columns
    return array[:, draws.start : draws.stop, some]


@dataclass(frozen=True)
class Evidence:
    """What the engine knows of a run, beside its draws."""

    columns: Sequence[str]
    discrete: Sequence[bool]
    # How many of the leading columns are variables. The rest are derived.
    variables: int
    chains: int
    draws: int
    # After burn-in: each chain's acceptance rate, the steps of one chain, and the divergences of all.
    acceptance_rates: Sequence[float | None] = ()
    steps: int = 0
    divergences: int = 0
    # Works out whether each column is bounded.
    bounded: Callable[[], Flags | bool] = lambda: False
    # (2, variable column): the lower and upper bounds that real values may creep up to.
    bounds: Floats | None = None
    # For the leading columns, the share of draws within rounding of a constraint that involves other columns.
    at_constraints: Callable[[], Floats] = lambda: np.zeros(0)
    # For each variable column, whether its type allows it only one value.
    fixed: Sequence[bool] | bool = False
    proposal: str = "auto"
    random_walk: bool = False
    tuned: bool = False
    tempered: bool = False
    # The variables that are sampled in non-centred form.
    non_centred: Sequence[str] = ()
    nan_densities: int = 0
    identical_starts: bool = False
    modes: int = 1
    # Of an independence proposal: see `probe_proposal`.
    weight_shape: float | None = None
    truncation: str | None = None
    until: Until | None = None
    # Takes a range of draws, and gives a bound on their log densities for less than reading them costs.
    ceiling: Callable[[range], float] | None = None

    def bounds_of(self, columns: range) -> Floats:
        """(2, column), infinite where a column has none."""
        bounds = np.repeat([[-np.inf], [np.inf]], len(columns), axis=1)
        if self.bounds is not None:
            known = self.bounds[:, columns.start : columns.stop]
            bounds[:, : known.shape[1]] = known
        return bounds


class ColumnSummary(TypedDict):
    """A value is null where it is not finite, or the draws are too few to give it."""

    mean: float | None
    sd: float | None
    q05: float | None
    q25: float | None
    q50: float | None
    q75: float | None
    q95: float | None
    mcse_mean: float | None
    ess_bulk: float | None
    ess_tail: float | None
    rhat: float | None


class Finding(TypedDict):
    code: str
    message: str


class Best(TypedDict):
    """The draw of highest density."""

    log_density: float | None
    values: dict[str, float | None]


class Summary(TypedDict):
    """`ess` is the smallest bulk or tail ESS of any column, `rhat` the largest, `draws` those of a chain."""

    columns: dict[str, ColumnSummary]
    passed: bool
    findings: list[Finding]
    best: Best | None
    ess: float | None
    rhat: float | None
    draws: int


class Statistics(NamedTuple):
    """What is measured of some columns: an entry for each in every field, NaN where there is no answer.

    The fields of `ColumnSummary` come first, in its order.
    """

    mean: Floats
    sd: Floats
    q05: Floats
    q25: Floats
    q50: Floats
    q75: Floats
    q95: Floats
    mcse_mean: Floats
    ess_bulk: Floats
    ess_tail: Floats
    rhat: Floats
    # 1 where R-hat is higher than chance explains, else 0.
    disagrees: Floats
    # The Pareto shape of a tail that is heavy, else 0.
    tail_shape: Floats
    # The share of draws within rounding of a bound.
    at_bounds: Floats
    # The column's value in the best draw.
    best: Floats
