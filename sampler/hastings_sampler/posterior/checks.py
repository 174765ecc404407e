"""Predictive checks: how data that the model replicates compare with the data that were seen."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from hastings_sampler.caching import cached_property
from hastings_sampler.diagnostics import Finding
from hastings_sampler.graph import Array
from hastings_sampler.observations import Observed
from hastings_sampler.posterior.computation import Computation
from hastings_sampler.posterior.derivation import DOUBTFUL_FIT
from hastings_sampler.posterior.fit import Evaluation, Fit, flat
from hastings_sampler.posterior.records import CheckedOutcome, PredictiveCheck, Statistic

_STATISTICS = ("mean", "sd", "min", "max", "zeros")
_REPLICATES, _CHAINS, _EXAMPLES, _BINS = 1000, 8, 20, 40
_BAND = (0.05, 0.5, 0.95)
_SURPRISING = 0.005


def prior_spec(spec: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """The job that draws the prior of this one's target, well enough for a check."""
    own = {name: spec[name] for name in ("target", "derived") if spec.get(name)}
    return own | {
        "prior_only": True,
        "seed": seed,
        "keep": [],
        "until": {"ess": 500, "rhat": 1.02, "max_seconds": 120},
    }


class Replication(Computation):
    """A row for each replicate, with each outcome's statistics and then its shares in the bins."""

    def __init__(self, fit: Fit) -> None:
        self._fit, self._observed = fit, fit.replicates
        self.chains = min(fit.stored.chains, _CHAINS)
        self.length = min(fit.stored.draws, _REPLICATES // self.chains)
        outcomes = [_described(each) for each in self._observed]
        self.settings = {"outcomes": outcomes, "prior": fit.prior_only}
        self.columns = [f"value[{at}]" for at in range(sum(len(each["measured"]) for each in outcomes))]

    @cached_property
    def _evaluation(self) -> Evaluation:
        return Evaluation(self._fit, flat([each.node for each in self._observed]))

    def steps(self, chains: range, first: int, state: bytes = b"") -> Iterator[Array]:
        ends, limits = np.cumsum([each.node.size for each in self._observed]), [*map(_limits, self._observed)]
        for row in range(first, self.length):
            draw = row * self._fit.stored.draws // self.length
            values = np.split(self._evaluation(chains, range(draw, draw + 1))[:, 0], ends[:-1], axis=1)
            parts = zip(values, limits, self.settings["outcomes"], strict=True)
            yield np.hstack([_measured(np.clip(x, *cut), own["edges"]) for x, cut, own in parts])[:, None]


def _limits(observed: Observed) -> tuple[Array | float, Array | float]:
    """Where each row's replicates are censored, from below and from above."""
    if (sides := observed.censored) is None or observed.values is None:
        return -np.inf, np.inf
    return -_censoring_times(-observed.values, sides < 0), _censoring_times(observed.values, sides > 0)


def _censoring_times(values: Array, censored: Array) -> Array:
    """A censored row has its own. Any other draws one past its value, from their Kaplan-Meier estimate.

    This is the conditional bootstrap of Davison and Hinkley (1997).
    """
    order, times = np.lexsort((censored, values)), np.empty(len(values))
    with np.errstate(divide="ignore"):
        hazard = -np.log1p(-(censored[order] / np.arange(len(values), 0, -1))).cumsum()
    later = hazard.searchsorted(hazard + np.random.default_rng(0).exponential(size=len(values)))
    times[order] = np.append(values[order], np.inf)[later]
    return np.where(censored, values, times)


def _described(observed: Observed) -> dict[str, Any]:
    assert observed.values is not None
    values = observed.values.ravel()
    discrete = bool((values == np.round(values)).all())
    edges = _edges(values, discrete, len(observed.levels))
    return {
        "name": observed.name,
        "observations": values.size,
        "levels": list(observed.levels),
        "discrete": discrete,
        "censored": observed.censored is not None,
        "edges": edges,
        "measured": _measured(values[None], edges)[0].tolist(),
    }


def _edges(values: Array, discrete: bool, levels: int) -> list[float]:
    """With room on either side, unless the data may end there."""
    low, high = (0, levels - 1) if levels else (values.min(), values.max())
    if not (levels or (discrete and (low, high) == (0, 1))):
        room = (high - low or max(abs(low), 1.0)) / 4
        low, high = max(low - room, 0) if low >= 0 else low - room, high + room
    bins = int(np.clip(2 * np.sqrt(values.size), 12, _BINS))
    if not discrete:
        return list(np.linspace(low, high, bins + 1).tolist())
    width = 1 if levels or high - low < _BINS else np.ceil((high - low + 1) / bins)
    return list(
        (np.floor(low) - 0.5 + width * np.arange(np.ceil((high - np.floor(low) + 1) / width) + 1)).tolist()
    )


def _measured(values: Array, edges: list[float]) -> Array:
    with np.errstate(all="ignore"):
        statistics = [values.mean(1), values.std(1), values.min(1), values.max(1), (values == 0).mean(1)]
    shares = np.array([np.histogram(row, edges)[0] for row in values]) / values.shape[1]
    return np.column_stack([*statistics, shares])


def _statistic(observed: float, replicated: Array, rounding: float) -> Statistic:
    replicated = np.nan_to_num(replicated, nan=np.finfo(float).max)
    lower, median, upper = np.quantile(replicated, _BAND, method="nearest").tolist()
    tied = np.abs(replicated - observed) <= rounding
    p = float(np.where(tied, 0.5, replicated > observed).mean())
    return Statistic(observed=observed, lower=lower, median=median, upper=upper, p=p)


def _checked(outcome: Mapping[str, Any], table: Array) -> CheckedOutcome:
    count, measured = len(_STATISTICS), outcome["measured"]
    shares, shown = (
        table[:, count:],
        _STATISTICS if outcome["discrete"] or measured[count - 1] else _STATISTICS[:-1],
    )
    lower, median, upper = np.quantile(shares, _BAND, axis=0).tolist()
    rounding = 1e-14 * np.abs(outcome["edges"]).max()
    return CheckedOutcome(
        name=outcome["name"],
        observations=outcome["observations"],
        levels=outcome["levels"],
        discrete=outcome["discrete"],
        edges=outcome["edges"],
        observed=measured[count:],
        lower=lower,
        median=median,
        upper=upper,
        examples=shares[:: max(len(shares) // _EXAMPLES, 1)][:_EXAMPLES].tolist(),
        outside=max(float(1 - shares.sum(axis=1).mean()), 0.0),
        # The numbers of three or more levels are no amounts.
        statistics={
            name: _statistic(measured[at], table[:, at], 0 if name == "zeros" else rounding)
            for at, name in enumerate(shown)
            if len(outcome["levels"]) < 3
        },
    )


def _findings(
    outcome: Mapping[str, Any], table: Array, checked: CheckedOutcome, *, prior: bool
) -> Iterator[Finding]:
    name, statistics = outcome["name"], checked["statistics"]
    if outcome["censored"]:
        message = f"{name} is shown as it was recorded, and its replicates are censored in the same way."
        yield Finding(code="censored", message=message)
    if count := np.isnan(table[:, _STATISTICS.index("min")]).sum():
        message = f"{count:,} replicates of {name} have values that are not numbers. They count as too large."
        yield Finding(code="undefined_replicates", message=message)
    if not prior and (
        missed := [key for key, each in statistics.items() if min(each["p"], 1 - each["p"]) < _SURPRISING]
    ):
        message = f"Hardly any replicates are like {name} in these statistics: {', '.join(missed)}."
        yield Finding(code="misfit", message=message)


def report(table: Array, settings: Mapping[str, Any], *, trusted: bool) -> PredictiveCheck:
    """From the table, as (chain, replicate, column)."""
    described, rows = settings["outcomes"], table.reshape(-1, table.shape[2])
    parts = np.split(rows, np.cumsum([len(each["measured"]) for each in described])[:-1], axis=1)
    outcomes = [_checked(*each) for each in zip(described, parts, strict=True)]
    findings = [
        x
        for each in zip(described, parts, outcomes, strict=True)
        for x in _findings(*each, prior=settings["prior"])
    ]
    return PredictiveCheck(
        prior=settings["prior"],
        replicates=len(rows),
        outcomes=outcomes,
        findings=[DOUBTFUL_FIT] * (not trusted) + findings,
    )
