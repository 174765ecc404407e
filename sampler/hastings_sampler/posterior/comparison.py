"""Ranks models of the same observations by their expected log predictive density."""

import math
from collections.abc import Mapping
from itertools import combinations

import numpy as np

from hastings_sampler.diagnostics.records import Finding, Floats
from hastings_sampler.errors import SpecError, refuse
from hastings_sampler.posterior.records import Comparison, Loo, Ranked

_SAME_ROWS = "Leave the same rows out of both, by naming the same columns in `drop_missing`"
_MASS_AND_DENSITY = Finding(
    code="mass_and_density",
    message="Some of these models give the outcome a probability, and others a density. Their elpds can be "
    "compared only if each density changes little over one unit, as it does for large counts.",
)


class DifferentObservationsError(SpecError):
    """Models of different data, whose elpds say nothing of which is better."""


def total_se(pointwise: Floats) -> float:
    return math.sqrt(len(pointwise) * pointwise.var())


def rank(loos: Mapping[str, Loo]) -> Comparison:
    if len(loos) < 2:
        raise refuse(("jobs",), "A comparison takes at least two different fits.")
    findings = _require_same_observations(loos)
    names = sorted(loos, key=lambda name: -loos[name]["elpd"])
    pointwise = np.array([loos[name]["pointwise"] for name in names])
    models = []
    for name, own, weight in zip(names, pointwise, _stacking_weights(pointwise).tolist(), strict=True):
        loo = loos[name]
        ranked = Ranked(
            name=name,
            elpd=loo["elpd"],
            se=loo["se"],
            p=loo["p"],
            difference=loo["elpd"] - loos[names[0]]["elpd"],
            difference_se=total_se(own - pointwise[0]),
            weight=weight,
            high_k=loo["observations"] - loo["k_counts"]["good"],
        )
        models.append(ranked)
        findings += [
            Finding(code=each["code"], message=f"{name}: {each['message']}") for each in loo["findings"]
        ]
    return Comparison(observations=pointwise.shape[1], models=models, findings=findings)


def _require_same_observations(loos: Mapping[str, Loo]) -> list[Finding]:
    for first, second in combinations(loos, 2):
        if why := _difference(loos[first], loos[second]):
            message = f"{first} and {second} were not fitted to the same observations: {why}."
            raise DifferentObservationsError(*refuse(("jobs",), message).problems)
    message = "doesn't show which data its `log_lik` is of, so only their number could be checked."
    unknown = [name for name, loo in loos.items() if loo["fingerprint"] is None]
    findings = [Finding(code="observations_unknown", message=f"{name} {message}") for name in unknown]
    measures = {loo["traits"].get("measure") for loo in loos.values()} - {None}
    return findings + [_MASS_AND_DENSITY] * (len(measures) > 1)


def _difference(one: Loo, other: Loo) -> str | None:
    counts = one["observations"], other["observations"]
    if counts[0] != counts[1]:
        return f"one has {counts[0]:,} and the other {counts[1]:,}. {_SAME_ROWS}"
    traits = [key for key, value in one["traits"].items() if other["traits"].get(key, value) != value]
    if any(key.startswith("rows") for key in traits):
        return f"they leave out different rows. {_SAME_ROWS}"
    if len({one["fingerprint"], other["fingerprint"]} - {None}) > 1:
        return "their values or their order differ. An outcome and its log are different observations"
    return "they are censored differently" if "censoring" in traits else None


def _stacking_weights(pointwise: Floats) -> Floats:
    """The mixture of the models that predicts best (Yao, Vehtari, Simpson and Gelman, 2018)."""
    from scipy.optimize import minimize

    densities, count = np.exp(pointwise - pointwise.max(axis=0)), len(pointwise)

    # With the total as a penalty, the least loss has weights that sum to 1.
    def loss(weights: Floats) -> tuple[float, Floats]:
        mixed = weights @ densities
        return weights.sum() - np.log(mixed).mean(), 1 - (densities / mixed).mean(axis=1)

    bounds = [(1e-12, None)] * count
    best = minimize(loss, np.full(count, 1 / count), jac=True, bounds=bounds, tol=1e-14, method="L-BFGS-B").x
    weights: Floats = np.round(best / best.sum(), 9)
    return weights
