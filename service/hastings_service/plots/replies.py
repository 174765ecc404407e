"""What each plot gives. A number that is not finite is NaN or infinite here, and null in JSON."""

from typing_extensions import TypedDict

Numbers = list[float | None]


class Basis(TypedDict):
    """What a plot rests on: `draws` draws of each of `chains` chains. `subset` says that the job has more."""

    chains: int
    draws: int
    total_chains: int
    total_draws: int
    subset: bool


class Curve(TypedDict):
    """The target's own density, normalised over its whole support. For integers, their probabilities."""

    x: list[float]
    density: Numbers


class Histogram(TypedDict):
    """A bin holds its lower edge, and the last its upper edge too. Integers have edges halfway between them.

    `density` is a bin's share of the finite draws over its width, so the draws `below` and `above` the bins
    count. `no_curve` says why a one-dimensional target has no `curve`.
    """

    column: str
    discrete: bool
    edges: list[float]
    counts: list[int]
    density: Numbers
    below: int
    above: int
    not_finite: int
    curve: Curve | None
    no_curve: str | None
    basis: Basis


class Trace(TypedDict):
    """`low` and `high` are [chain][point]: the extremes of the draws from one of `draws` to the next.

    A point stands for at most `width` draws. With a `width` of 1 both are the draws themselves.
    """

    column: str
    chains: list[int]
    draws: list[int]
    width: int
    low: list[Numbers]
    high: list[Numbers]
    basis: Basis


class RunningMean(TypedDict):
    """`means` is [chain][point]: the mean of the chain's first `counts[point]` draws."""

    column: str
    chains: list[int]
    counts: list[int]
    means: list[Numbers]
    basis: Basis


class Autocorrelation(TypedDict):
    """From lag 0, about each chain's own mean and pooled over the chains. Null if no chain ever moves."""

    column: str
    correlations: Numbers
    basis: Basis


class Pairs(TypedDict):
    """`values` is [column][point]. A column's entry in `ranges` is an axis that heavy tails don't stretch."""

    columns: list[str]
    values: list[Numbers]
    ranges: list[list[float] | None]
    basis: Basis
