"""The posteriors of effective.py, with made-up data: each as a spec, and once for both PyMC and NumPyro."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from benchmarks.step_targets import written


class Modeller(Protocol):
    """What the two libraries have in common. Their distributions share names and orders of arguments."""

    # pytensor.tensor or jax.numpy.
    xp: Any

    def draw(self, name: str, distribution: str, *arguments: Any, size: int | None = None) -> Any: ...
    def ordered_normal(self, name: str, sd: float, size: int) -> Any: ...
    def add(self, terms: Any) -> None:
        """Adds their sum to the log density. Likelihoods go this way, so that peers compute no constants."""


@dataclass(frozen=True)
class Posterior:
    spec: dict[str, Any]
    model: Callable[[Modeller], None]

    @property
    def variables(self) -> list[str]:
        return [variable["name"] for variable in self.spec["variables"]]


def add_normal(m: Modeller, residuals: Any, sd: Any, count: int) -> None:
    m.add(-(residuals**2).sum() / (2 * sd**2) - count * m.xp.log(sd))


def warm_up() -> Posterior:
    def model(m: Modeller) -> None:
        m.draw("x", "Laplace", 0.0, 1.0, size=3)

    return Posterior(written([{"name": "x", "shape": [3]}], ["x ~ laplace(0, 1)"]), model)


def gamma() -> Posterior:
    def model(m: Modeller) -> None:
        m.draw("x", "Gamma", 2.43, 1.0)

    return Posterior(written([{"name": "x", "lower": 0}], ["x ~ gamma(2.43, rate=1)"]), model)


def linear(design: np.ndarray, y: np.ndarray, prior_sd: float) -> Posterior:
    def model(m: Modeller) -> None:
        b = m.draw("b", "Normal", 0.0, prior_sd, size=design.shape[1])
        add_normal(m, y - m.xp.dot(design, b), m.draw("sigma", "HalfCauchy", 2.5), len(y))

    variables = [{"name": "b", "shape": [design.shape[1]]}, {"name": "sigma", "lower": 0}]
    text = [f"b ~ normal(0, {prior_sd}); sigma ~ half_cauchy(2.5)", "y ~ normal(X @ b, sigma)"]
    return Posterior(written(variables, text, X=design, y=y), model)


def interaction() -> Posterior:
    """Predictors that are not centred, so that the coefficients are strongly correlated."""
    rng = np.random.default_rng(1)
    treated, score = rng.binomial(1, 0.7, 400), rng.normal(100, 15, 400)
    design = np.column_stack([np.ones(400), treated, score, treated * score])
    return linear(design, rng.normal(design @ [-10, 40, 1, -0.4], 15), 100.0)


def autoregression() -> Posterior:
    y = np.random.default_rng(1).normal(0, 0.2, 205)
    for index in range(5, len(y)):
        y[index] += y[index - 5 : index] @ [-0.25, 0, 0.1, 0.4, 0.6]
    lagged = np.lib.stride_tricks.sliding_window_view(y[:-1], 5)
    return linear(np.column_stack([np.ones(200), lagged]), y[5:], 10.0)


def schools() -> Posterior:
    rng = np.random.default_rng(1)
    se = rng.uniform(9, 18, 8)
    y = rng.normal(rng.normal(6, 5, 8), se)

    def model(m: Modeller) -> None:
        mu, tau = m.draw("mu", "Normal", 0.0, 5.0), m.draw("tau", "HalfCauchy", 5.0)
        m.add(-(((y - mu - tau * m.draw("eta", "Normal", 0.0, 1.0, size=8)) / se) ** 2) / 2)

    variables = [{"name": "mu"}, {"name": "tau", "lower": 0}, {"name": "eta", "shape": [8]}]
    text = ["mu ~ normal(0, 5); tau ~ half_cauchy(5); eta ~ normal(0, 1)", "y ~ normal(mu + tau * eta, se)"]
    return Posterior(written(variables, text, y=y, se=se), model)


def mixture() -> Posterior:
    rng = np.random.default_rng(1)
    y = rng.normal(np.where(rng.random(1000) < 0.6, -2.5, 2.5))

    def model(m: Modeller) -> None:
        mu, sd = m.ordered_normal("mu", 2.0, 2), m.draw("sd", "HalfNormal", 2.0, size=2)
        w = m.draw("w", "Beta", 5.0, 5.0)
        first = m.xp.log(w / sd[0]) - 0.5 / sd[0] ** 2 * (y - mu[0]) ** 2
        m.add(m.xp.logaddexp(first, m.xp.log((1 - w) / sd[1]) - 0.5 / sd[1] ** 2 * (y - mu[1]) ** 2))

    variables = [
        {"name": "mu", "shape": [2], "type": "ordered"},
        {"name": "sd", "shape": [2], "lower": 0},
        {"name": "w", "lower": 0, "upper": 1},
    ]
    text = [
        "mu ~ normal(0, 2); sd ~ half_normal(2); w ~ beta(5, 5)",
        "first = log(w) + normal_logpdf(y, mu[0], sd[0])",
        "target += logaddexp(first, log1p(-w) + normal_logpdf(y, mu[1], sd[1]))",
    ]
    return Posterior(written(variables, text, y=y), model)


def generalised(rows: int, size: int, logistic: bool) -> Posterior:
    rng = np.random.default_rng(1)
    design = np.column_stack([np.ones(rows), rng.normal(0.5, 1, (rows, size - 1))])
    rates = np.exp(design @ rng.normal(0, 0.3, size))
    y = rng.binomial(1, rates / (1 + rates)) if logistic else rng.poisson(rates)

    def model(m: Modeller) -> None:
        b = m.draw("b", "Normal", 0.0, 5.0, size=size)
        rates = m.xp.exp(m.xp.dot(design, b))
        m.add(m.xp.dot(y @ design, b) - (m.xp.log1p(rates) if logistic else rates).sum())

    text = ["b ~ normal(0, 5)", "y ~ bernoulli(logit=X @ b)" if logistic else "y ~ poisson(exp(X @ b))"]
    return Posterior(written([{"name": "b", "shape": [size]}], text, X=design, y=y), model)


def varying_intercepts() -> Posterior:
    rng = np.random.default_rng(1)
    group, z = rng.integers(46, size=600), rng.normal(size=600)
    y = rng.normal(rng.normal(1, 0.8, 46)[group] + z / 2)

    def model(m: Modeller) -> None:
        mu, b = m.draw("mu", "Normal", 0.0, 5.0), m.draw("b", "Normal", 0.0, 5.0)
        a = m.draw("a", "Normal", mu, m.draw("tau", "HalfNormal", 2.0), size=46)
        add_normal(m, y - a[group] - b * z, m.draw("sigma", "HalfNormal", 2.0), len(y))

    scales = [{"name": "tau", "lower": 0}, {"name": "sigma", "lower": 0}]
    variables = [{"name": "mu"}, {"name": "b"}, *scales, {"name": "a", "shape": [46]}]
    text = [
        "mu ~ normal(0, 5); b ~ normal(0, 5); tau ~ half_normal(2); sigma ~ half_normal(2)",
        "a ~ normal(mu, tau); y ~ normal(a[group] + b * z, sigma)",
    ]
    return Posterior(written(variables, text, group=group, z=z, y=y), model)


def latent_counts() -> Posterior:
    """Counts whose log rate is a random walk, so that neighbours are correlated and nothing is Gaussian."""
    rng = np.random.default_rng(1)
    y = rng.poisson(np.exp(1.5 + rng.normal(0, 0.2, 100).cumsum()))

    def model(m: Modeller) -> None:
        level = m.draw("level", "Normal", 0.0, 5.0, size=100)
        m.add((y * level - m.xp.exp(level)).sum() - 12.5 * ((level[1:] - level[:-1]) ** 2).sum())

    text = ["level ~ normal(0, 5); level[1:100] ~ normal(level[0:99], 0.2)", "y ~ poisson(exp(level))"]
    return Posterior(written([{"name": "level", "shape": [100]}], text, y=y), model)


POSTERIORS: dict[str, Callable[[], Posterior]] = {
    "gamma 1-D": gamma,
    "interaction 5-D": interaction,
    "mixture 5-D": mixture,
    "logistic 3000 x 5": lambda: generalised(3000, 5, logistic=True),
    "poisson 2000 x 6": lambda: generalised(2000, 6, logistic=False),
    "autoregression 7-D": autoregression,
    "schools 10-D": schools,
    "varying intercepts 50-D": varying_intercepts,
    "latent counts 100-D": latent_counts,
}
