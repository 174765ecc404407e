"""The outcome's distributions and links. Their text is in the language, with names in braces."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from hastings_sampler.graph import Array

Kind = Literal["real", "positive", "unit", "count", "binary", "trials", "ordered", "factor"]


class Link(NamedTuple):
    inverse: str
    function: Callable[[float], float]


LINKS = {
    "identity": Link("{eta}", float),
    "log": Link("exp({eta})", np.log),
    "inverse": Link("(1 / {eta})", np.reciprocal),
    "logit": Link("inv_logit({eta})", lambda p: np.log(p / (1 - p))),
    "probit": Link("normal_cdf({eta})", NormalDist().inv_cdf),
    "cloglog": Link("inv_cloglog({eta})", lambda p: np.log(-np.log1p(-p))),
}


def shown(value: float) -> str:
    """To all the digits that a weak prior's scale needs."""
    return f"{value:.4g}"


class Auxiliary(NamedTuple):
    """A family's parameter other than its mean, such as `sigma`."""

    # From the outcomes and their spread, on the scale on which the family's noise is added.
    prior: Callable[[Array, float], str]
    lower: int = 0
    upper: int | None = None


def _near(guess: Callable[[Array], float]) -> Auxiliary:
    """Within a factor of 50 or so of what the outcomes suggest without predictors."""
    return Auxiliary(lambda y, spread: f"lognormal({shown(np.log(guess(y)))}, 2)")


_SIGMA = {"sigma": Auxiliary(lambda y, spread: f"exponential(scale={shown(spread)})")}
_NU = {"nu": Auxiliary(lambda y, spread: "gamma(2, rate=0.1)", lower=1)}
_SIZE = {"shape": Auxiliary(lambda y, spread: "lognormal(1, 2)")}
_ZI = {"zi": Auxiliary(lambda y, spread: "beta(1, 1)", upper=1)}
_CHANCES = ("logit", "probit", "cloglog")


@dataclass(frozen=True)
class Family:
    description: str
    outcome: Kind
    # The first is the default.
    links: tuple[str, ...]
    # `mu` is the inverse link of `eta`.
    distribution: str
    parameters: Mapping[str, Auxiliary] = field(default_factory=dict)
    mean: str = "{mu}"
    # The distribution under those links for which it is written another way.
    by_link: Mapping[str, str] = field(default_factory=dict)
    # Whether the linear predictor is that of log(y).
    logged: bool = False

    @property
    def censoring(self) -> bool:
        return self.outcome in ("real", "positive", "unit")


_NEGATIVE_BINOMIAL = "negative_binomial(mean={mu}, size={shape})"
FAMILIES = {
    "gaussian": Family("Measurements", "real", ("identity", "log"), "normal({mu}, {sigma})", _SIGMA),
    "student": Family(
        "Measurements with outliers",
        "real",
        ("identity", "log"),
        "student_t({nu}, {mu}, {sigma})",
        _SIGMA | _NU,
    ),
    "bernoulli": Family(
        "One of two outcomes",
        "binary",
        _CHANCES,
        "bernoulli({mu})",
        by_link={"logit": "bernoulli(logit={eta})"},
    ),
    "binomial": Family(
        "Successes out of a number of trials",
        "trials",
        _CHANCES,
        "binomial({trials}, {mu})",
        mean="{trials} * {mu}",
        by_link={"logit": "binomial({trials}, logit={eta})"},
    ),
    "poisson": Family("Counts", "count", ("log", "identity"), "poisson({mu})"),
    "negative_binomial": Family("Counts that vary more widely", "count", ("log",), _NEGATIVE_BINOMIAL, _SIZE),
    "zero_inflated_poisson": Family(
        "Counts with extra zeros", "count", ("log",), "poisson({mu})", _ZI, "(1 - {zi}) * {mu}"
    ),
    "zero_inflated_negative_binomial": Family(
        "Counts that vary more widely, with extra zeros",
        "count",
        ("log",),
        _NEGATIVE_BINOMIAL,
        _SIZE | _ZI,
        "(1 - {zi}) * {mu}",
    ),
    "gamma": Family(
        "Positive amounts",
        "positive",
        ("log", "identity", "inverse"),
        "gamma({shape}, scale={mu} / {shape})",
        {"shape": _near(lambda y: 1 / np.var(y / y.mean()))},
    ),
    "lognormal": Family(
        "Positive amounts whose logs are normal",
        "positive",
        ("identity",),
        "lognormal({mu}, {sigma})",
        _SIGMA,
        "exp({mu} + {sigma}^2 / 2)",
        logged=True,
    ),
    "weibull": Family(
        "Times until an event",
        "positive",
        ("log",),
        "weibull({shape}, exp({eta} - lgamma(1 + 1 / {shape})))",
        {"shape": _near(lambda y: 1.28 / np.log(y).std())},
    ),
    "beta": Family(
        "Proportions between 0 and 1",
        "unit",
        _CHANCES,
        "beta({mu} * {phi}, (1 - {mu}) * {phi})",
        {"phi": _near(lambda y: y.mean() * (1 - y.mean()) / y.var())},
    ),
    "ordinal": Family(
        "Ordered categories",
        "ordered",
        ("logit", "probit"),
        "ordered_logistic({eta}, {cutpoints})",
        by_link={"probit": "ordered_probit({eta}, {cutpoints})"},
    ),
    "categorical": Family("Categories without an order", "factor", ("logit",), "categorical(logit={eta})"),
}
