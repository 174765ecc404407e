"""Stan's distributions of one number, and the regressions on them."""

import math
from collections.abc import Callable
from typing import cast

from hastings_sampler import graph
from hastings_sampler.distributions import Distribution
from hastings_sampler.distributions.wiener import MOST_TERMS, Wiener
from hastings_sampler.graph import Node
from hastings_sampler.stan.distributions.families import (
    FAMILIES,
    TABLE,
    Family,
    Make,
    add_density,
    add_tails,
    add_with_draws,
    ours,
    ours_as,
)
from hastings_sampler.stan.signatures import Call, same_size

_ROWS = "matrix|row_vector"


def _univariate(name: str, kinds: str, make: Make | None = None, first: int = 0) -> None:
    """`kinds` has an r or an i for the value and for each parameter, all of which are vectorised."""

    def checked(*parameters: Node) -> Distribution:
        same_size(*parameters)
        return (make or ours_as(name))(*parameters)

    value, *parameters = ("reals" if kind == "r" else "ints" for kind in kinds)
    signature, draws = ", ".join([value, *parameters]), f"{', '.join(parameters)} -> draws({value[:-1]})"
    add_tails(name, signature, add_with_draws(name, signature, draws, checked, first))


_univariate("std_normal", "r", ours_as("normal"))
_univariate("normal", "rrr")
_univariate("student_t", "rrrr")
_univariate("cauchy", "rrr")
_univariate("double_exponential", "rrr", ours_as("laplace"))
_univariate("logistic", "rrr")
_univariate("gumbel", "rrr")
_univariate("skew_normal", "rrrr")
_univariate("skew_double_exponential", "rrrr", ours_as("skew_laplace"))
_univariate("exp_mod_normal", "rrrr")
_univariate("lognormal", "rrr")
_univariate("chi_square", "rr", ours_as("chi_squared"))
_univariate("inv_chi_square", "rr", lambda nu: ours("inverse_gamma", 0.5 * nu, 0.5))
_univariate(
    "scaled_inv_chi_square",
    "rrr",
    lambda nu, s: ours("scaled_inverse_chi_squared", df=nu, variance=s * abs(s)),
)
_univariate("exponential", "rr", ours_as("exponential", "rate"))
_univariate("gamma", "rrr", ours_as("gamma", "shape rate"))
_univariate("inv_gamma", "rrr", ours_as("inverse_gamma"))
_univariate("weibull", "rrr")
_univariate("rayleigh", "rr", lambda sigma: ours("weibull", 2.0, math.sqrt(2) * sigma))
_univariate("frechet", "rrr")
_univariate("loglogistic", "rrr", ours_as("loglogistic", "scale shape"))
_univariate("pareto", "rrr", ours_as("pareto", "scale shape"))
_univariate("pareto_type_2", "rrrr", ours_as("lomax", "loc scale shape"))
_univariate("uniform", "rrr")
_univariate("beta", "rrr")
_univariate("beta_proportion", "rrr", lambda mu, kappa: ours("beta", mu * kappa, (1 - mu) * kappa))
_univariate("von_mises", "rrr")

_univariate("bernoulli", "ir")
_univariate("bernoulli_logit", "ir", ours_as("bernoulli", "logit"))
_univariate("binomial", "iir")
_univariate("binomial_logit", "iir", ours_as("binomial", "n logit"))
_univariate("beta_binomial", "iirr")
_univariate("hypergeometric", "iiii")
_univariate("discrete_range", "iii", ours_as("discrete_uniform"))
_univariate("poisson", "ir")
_univariate("poisson_log", "ir", lambda alpha: ours("poisson", graph.exp(alpha)))
_univariate(
    "neg_binomial", "irr", lambda alpha, beta: ours("negative_binomial", mean=alpha / beta, size=alpha)
)
_univariate("neg_binomial_2", "irr", ours_as("negative_binomial", "mean size"))
_univariate(
    "neg_binomial_2_log", "irr", lambda eta, phi: ours("negative_binomial", mean=graph.exp(eta), size=phi)
)
_univariate("beta_neg_binomial", "irrr", ours_as("beta_negative_binomial"))
_univariate("yule_simon", "ir", lambda alpha: ours("beta_negative_binomial", 1.0, alpha, 1.0), first=1)

_CHANCES = "ints, real[]|real[,]|vectors|row_vectors"
add_tails(
    "poisson_binomial",
    _CHANCES,
    add_with_draws(
        "poisson_binomial", _CHANCES, "real[]|vector|row_vector -> int", ours_as("poisson_binomial")
    ),
)
add_with_draws("categorical", "ints, vector", "vector -> int", ours_as("categorical"), first=1)
add_with_draws("categorical_logit", "ints, vector", "vector -> int", ours_as("categorical", "logit"), first=1)
for _name in ("ordered_logistic", "ordered_probit"):
    add_with_draws(_name, "ints, real|vector, vectors", "real, vector -> int", ours_as(_name), first=1)


def _product(x: Node, beta: Node) -> Node:
    if x.shape[-1] != beta.shape[0]:
        raise ValueError(
            f"There are {x.shape[-1]} columns of predictors, but coefficients for {beta.shape[0]}."
        )
    return x @ beta if x.size and beta.size else graph.zeros(x.shape[:-1] + beta.shape[1:])


def _glm(name: str, signature: str, family: str, trials: int = 0) -> Family:
    """`family`, with alpha + x beta as its first real parameter, which has `trials` others before it."""

    def make(*parameters: Node) -> Distribution:
        x, alpha, beta, *rest = parameters[trials:]
        same_size(alpha, product := _product(x, beta))
        return FAMILIES[family].make(*parameters[:trials], alpha + product, *rest)

    return add_density(name, signature.format(f"{_ROWS}, real|vector, vector"), make)


def _categorical_glm(x: Node, alpha: Node, beta: Node) -> Distribution:
    same_size(alpha, graph.zeros(beta.shape[1:]))
    return ours("categorical", logit=alpha + _product(x, beta))


_glm("normal_id_glm", "real|vector, {}, real|vector", "normal")
_glm("poisson_log_glm", "ints, {}", "poisson_log")
_glm("neg_binomial_2_log_glm", "ints, {}, real|vector", "neg_binomial_2_log")
_glm("binomial_logit_glm", "ints, ints, {}", "binomial_logit", trials=1)
TABLE.add(
    "bernoulli_logit_glm_rng",
    f"{_ROWS}, vector, vector -> int[]",
    _glm("bernoulli_logit_glm", "ints, {}", "bernoulli_logit").draw,
    call=True,
)
add_density("categorical_logit_glm", f"ints, {_ROWS}, vector, matrix", _categorical_glm, first=1)
add_density(
    "ordered_logistic_glm",
    f"ints, {_ROWS}, vector, vector",
    lambda x, beta, cutpoints: ours("ordered_logistic", _product(x, beta), cutpoints),
    first=1,
)


def _wiener(y: Node, *parameters: Node) -> tuple[Wiener, Node]:
    """Stan's is the part of ours at the upper boundary, which is at a positive time."""
    same_size(y, *parameters)
    return cast(Wiener, ours("wiener", *parameters[:4])), graph.maximum(y, 0.0)


def _of_reals(*counts: int) -> str:
    return "; ".join(f"{', '.join(['reals'] * count)} -> real" for count in counts)


# An argument after 1 or 3 of the variabilities is Stan's tolerance for derivatives. Ours need none.
@TABLE.define("wiener_lpdf", _of_reals(5, 6, 7, 8, 9), call=True)
def _wiener_density(call: Call, *arguments: Node) -> Node:
    (bound, time), varying, zero = _wiener(*arguments), arguments[5:], graph.constant(0.0)
    if not varying:
        return graph.sum(bound.log_density(time))
    call.allow((*same_size(*arguments), MOST_TERMS if varying[2:] else 1))
    return graph.sum(
        bound.log_varying_density(time, *(varying[:3] if varying[2:] else (varying[0], zero, zero)))
    )


def _wiener_tail(side: int) -> Callable[..., Node]:
    def build(*arguments: Node) -> Node:
        bound, time = _wiener(*arguments)
        return graph.sum(bound.exit_tails(time)[side])

    return build


TABLE.add("wiener_lcdf_unnorm", _of_reals(5, 6), _wiener_tail(0))
TABLE.add("wiener_lccdf_unnorm", _of_reals(5, 6), _wiener_tail(1))


def _t_quantile(p: Node, *parameters: Node) -> Node:
    return ours("student_t", *parameters).inverse_cdf(p)


TABLE.elementwise("student_t_qf", _t_quantile, 4)
