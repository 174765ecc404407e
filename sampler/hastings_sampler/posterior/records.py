"""What cross-validation, predictive checks and predictions give back."""

from typing import Any

from typing_extensions import TypedDict

from hastings_sampler.diagnostics.records import Finding


class ParetoCounts(TypedDict):
    """Observations whose k is at most the threshold, above that, and above 1."""

    good: int
    bad: int
    very_bad: int


class Influential(TypedDict):
    observation: str
    # As its table numbers it, counting the rows that were left out.
    row: int | None
    pareto_k: float | None
    elpd: float


class Loo(TypedDict):
    """PSIS-LOO. `pareto_k` and `pointwise`, the elpd, have an entry for each observation.

    In JSON an infinite k is null. `draws` counts those of all chains.
    """

    elpd: float
    se: float
    p: float
    observations: int
    draws: int
    k_threshold: float
    k_counts: ParetoCounts
    worst: list[Influential]
    findings: list[Finding]
    # Of the observed values, or None if the model doesn't show which they are.
    fingerprint: str | None
    # What else is known of them: their rows, their censoring, and whether they have a mass or a density.
    traits: dict[str, str]
    pareto_k: list[float]
    pointwise: list[float]


class Ranked(TypedDict):
    """`difference` is from the best elpd, `weight` is by stacking, and `high_k` counts doubtful rows."""

    name: str
    elpd: float
    se: float
    p: float
    difference: float
    difference_se: float
    weight: float
    high_k: int


class Comparison(TypedDict):
    """The best model comes first."""

    observations: int
    models: list[Ranked]
    findings: list[Finding]


class Statistic(TypedDict):
    """The replicates' median and central 90%, and the share `p` of them above the data's. Ties count half."""

    observed: float
    lower: float
    median: float
    upper: float
    p: float


class CheckedOutcome(TypedDict):
    """Shares of the values between `edges`: the data's, the replicates' median and central 90%, and some
    replicates' own. `outside` is the replicates' mean share beyond the edges."""

    name: str
    observations: int
    levels: list[str]
    discrete: bool
    edges: list[float]
    observed: list[float]
    lower: list[float]
    median: list[float]
    upper: list[float]
    examples: list[list[float]]
    outside: float
    statistics: dict[str, Statistic]


class PredictiveCheck(TypedDict):
    prior: bool
    replicates: int
    outcomes: list[CheckedOutcome]
    findings: list[Finding]


class Predictions(TypedDict):
    """`rows` is [row][column]: a new row's own cells, then its predictions."""

    columns: list[str]
    interval: float
    offset: int
    next_offset: int
    complete: bool
    rows: list[list[Any]]
