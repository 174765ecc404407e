"""The mean of a distribution, where it has a closed form. It is NaN where there is no finite one."""

from collections.abc import Callable, Mapping

import numpy as np

from hastings_sampler import graph
from hastings_sampler.distributions import Distribution
from hastings_sampler.distributions.base import along
from hastings_sampler.distributions.truncation import Truncated
from hastings_sampler.graph import Node

Arguments = Mapping[str, Node]


def _if(holds: Node, mean: Node) -> Node:
    return graph.where(holds, mean, np.nan)


def _chance(a: Arguments) -> Node:
    return a["p"] if "p" in a else graph.inv_logit(a["logit"])


def _chances(a: Arguments) -> Node:
    return a["p"] if "p" in a else graph.softmax(a["logit"], -1)


def _scale(a: Arguments) -> Node:
    return a["scale"] if "scale" in a else 1 / a["rate"]


def _shares(alpha: Node) -> Node:
    return alpha / along(graph.sum(alpha, -1))


_MEANS: dict[str, Callable[[Arguments], Node]] = {
    **dict.fromkeys(("normal", "negative_binomial", "multivariate_normal"), lambda a: a["mean"]),
    **dict.fromkeys(("laplace", "logistic"), lambda a: a["loc"]),
    **dict.fromkeys(("uniform", "discrete_uniform"), lambda a: (a["low"] + a["high"]) / 2),
    "student_t": lambda a: _if(a["df"] > 1, a["loc"]),
    "multivariate_t": lambda a: _if(along(a["df"]) > 1, a["loc"]),
    "gumbel": lambda a: a["loc"] + np.euler_gamma * a["scale"],
    "skew_normal": lambda a: (
        a["loc"] + a["scale"] * np.sqrt(2 / np.pi) * a["slant"] / graph.hypot(a["slant"], 1.0)
    ),
    "exp_mod_normal": lambda a: a["loc"] + 1 / a["rate"],
    "half_normal": lambda a: a["sd"] * np.sqrt(2 / np.pi),
    "exponential": _scale,
    "gamma": lambda a: a["shape"] * _scale(a),
    "chi_squared": lambda a: a["df"] + a["ncp"],
    "inverse_gamma": lambda a: _if(a["shape"] > 1, a["scale"] / (a["shape"] - 1)),
    "weibull": lambda a: a["scale"] * graph.tgamma(1 + 1 / a["shape"]),
    "lognormal": lambda a: graph.exp(a["meanlog"] + a["sdlog"] * a["sdlog"] / 2),
    "loglogistic": lambda a: _if(
        a["shape"] > 1, a["scale"] * np.pi / a["shape"] / graph.sin(np.pi / a["shape"])
    ),
    "pareto": lambda a: _if(a["shape"] > 1, a["scale"] * a["shape"] / (a["shape"] - 1)),
    "beta": lambda a: a["a"] / (a["a"] + a["b"]),
    "bernoulli": _chance,
    "binomial": lambda a: a["n"] * _chance(a),
    "geometric": lambda a: (1 - a["p"]) / a["p"],
    "poisson": lambda a: a["rate"],
    "beta_binomial": lambda a: a["n"] * a["a"] / (a["a"] + a["b"]),
    "multinomial": lambda a: along(a["n"]) * _chances(a),
    "dirichlet": lambda a: _shares(a["alpha"]),
    "dirichlet_multinomial": lambda a: along(a["n"]) * _shares(a["alpha"]),
}


def mean_of(distribution: Distribution) -> Node | None:
    known = distribution.name in _MEANS and not isinstance(distribution, Truncated)
    return _MEANS[distribution.name](distribution.arguments) if known else None
