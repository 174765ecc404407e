"""Stan's distributions, each as one of ours with Stan's parameters, and with Stan's vectorisation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

from hastings_sampler import graph
from hastings_sampler.distributions import DISTRIBUTIONS, Distribution, ParameterError
from hastings_sampler.distributions.base import along
from hastings_sampler.distributions.logs import surely
from hastings_sampler.distributions.truncation import Truncated
from hastings_sampler.distributions.wiener import MOST_TERMS, Wiener
from hastings_sampler.graph import Node, Operand, Shape
from hastings_sampler.stan.signatures import Call, Table, same_size

TABLE = Table()
Make = Callable[..., Distribution]

_VECTORS = "vectors|row_vectors"
_ROWS = "matrix|row_vector"
# A value outside the support is an error in Stan, but for these, which give it a density of 0.
_LENIENT = (
    "uniform",
    "pareto",
    "weibull",
    "inv_gamma",
    "inv_chi_square",
    "scaled_inv_chi_square",
    "beta_binomial",
    "discrete_range",
)


def _ours(name: str, *positional: Operand, **named: Operand) -> Distribution:
    try:
        return DISTRIBUTIONS[name].bind(positional, named)
    except ParameterError as error:
        raise ParameterError(error.from_one) from None


def _as(name: str, parameters: str = "") -> Make:
    """Ours, whose parameters Stan gives in this order, or in the same order."""
    if not parameters:
        return lambda *values: _ours(name, *values)
    return lambda *values: _ours(name, **dict(zip(parameters.split(), values, strict=True)))


@dataclass(frozen=True)
class _Family:
    make: Make
    # The number that Stan gives to our outcome 0.
    first: int = 0

    def outcome(self, y: Node) -> Node:
        return y - self.first

    def bind(self, y: Node, *parameters: Node) -> Distribution:
        """The value and the parameters may each be one, or an array. Arrays must have the same size."""
        bound = self.make(*parameters)
        given = [each for each in bound.parameters() if each.name in bound.arguments]
        batches = [bound.arguments[each.name].shape[: -each.axes or None] for each in given]
        same_size(*map(graph.zeros, [y.shape[: y.ndim - len(bound.event)], *batches]))
        return bound

    def log_density(self, y: Node, *parameters: Node, insist: Callable[[Node], None] | None = None) -> Node:
        """`insist` is given whether a value that no parameter moves is within the support."""
        if not y.size and (y.ndim > 1 or any(each.shape == (0, 0) for each in parameters)):
            return graph.constant(0.0)
        bound, x = self.bind(y, *parameters), self.outcome(y)
        if insist and not y.varying:
            # The ends are let through: Stan gives most of them a density of 0.
            inside = bound.contains(x) | (
                False if bound.discrete or bound.multivariate else graph.equal(x, 0)
            )
            if not inside.varying and not surely(inside):
                insist(inside)
        return graph.sum(bound.log_density(x))

    def tail(self, method: str, total: Callable[[Node], Node]) -> Callable[..., Node]:
        def build(call: Call, y: Node, *parameters: Node) -> Node:
            bound = self.bind(y, *parameters)
            call.allow(bound.workspace(y.shape))
            return total(getattr(bound, method)(self.outcome(y)))

        return build

    def draw(self, call: Call, *parameters: Node) -> Node:
        bound = self.bind(graph.constant(0.0), *parameters)
        call.allow(bound.shape)
        return bound.draw(call.random) + self.first


_FAMILIES: dict[str, _Family] = {}


def _density(name: str, signature: str, make: Make, first: int = 0) -> _Family:
    """The signature's first parameter is the value."""
    family = _FAMILIES[name] = _Family(make, first)
    suffix = "lpmf" if signature.startswith("int") else "lpdf"

    def build(call: Call, *arguments: Node) -> Node:
        insist = partial(call.site.insist, reason=f"this has a value that `{name}` can't give")
        return family.log_density(*arguments, insist=None if name in _LENIENT else insist)

    TABLE.add(f"{name}_{suffix}", f"{signature} -> real", build, call=True, family=None if first else make)
    return family


def _with_draws(name: str, signature: str, draws: str, make: Make, first: int = 0) -> _Family:
    family = _density(name, signature, make, first)
    TABLE.add(f"{name}_rng", draws, family.draw, call=True)
    return family


def _add_tails(name: str, signature: str, family: _Family) -> None:
    TABLE.add(f"{name}_lcdf", f"{signature} -> real", family.tail("log_cdf", graph.sum), call=True)
    TABLE.add(f"{name}_lccdf", f"{signature} -> real", family.tail("log_ccdf", graph.sum), call=True)
    TABLE.add(f"{name}_cdf", f"{signature} -> real", family.tail("cdf", graph.prod), call=True)


def _univariate(name: str, kinds: str, make: Make | None = None, first: int = 0) -> None:
    """`kinds` has an r or an i for the value and for each parameter, all of which are vectorised."""

    def checked(*parameters: Node) -> Distribution:
        same_size(*parameters)
        return (make or _as(name))(*parameters)

    value, *parameters = ("reals" if kind == "r" else "ints" for kind in kinds)
    signature, draws = ", ".join([value, *parameters]), f"{', '.join(parameters)} -> draws({value[:-1]})"
    _add_tails(name, signature, _with_draws(name, signature, draws, checked, first))


def truncated_lpdf(
    name: str,
    arguments: Sequence[Node],
    lower: Node | None,
    upper: Node | None,
    allow: Callable[[Shape], None] = lambda shape: None,
) -> Node:
    """The whole of `y ~ name(...) T[lower, upper]`, where y is the first argument."""
    if name not in _FAMILIES:
        raise ValueError(f"`{name}` has no CDF, so it can't be truncated.")
    family, y = _FAMILIES[name], arguments[0]
    bounds = (None if end is None else family.outcome(end) for end in (lower, upper))
    bound = family.bind(*arguments)
    allow(bound.workspace(()))
    return graph.sum(Truncated(bound, *bounds).log_density(family.outcome(y)))


_univariate("std_normal", "r", _as("normal"))
_univariate("normal", "rrr")
_univariate("student_t", "rrrr")
_univariate("cauchy", "rrr")
_univariate("double_exponential", "rrr", _as("laplace"))
_univariate("logistic", "rrr")
_univariate("gumbel", "rrr")
_univariate("skew_normal", "rrrr")
_univariate("skew_double_exponential", "rrrr", _as("skew_laplace"))
_univariate("exp_mod_normal", "rrrr")
_univariate("lognormal", "rrr")
_univariate("chi_square", "rr", _as("chi_squared"))
_univariate("inv_chi_square", "rr", lambda nu: _ours("inverse_gamma", 0.5 * nu, 0.5))
_univariate(
    "scaled_inv_chi_square",
    "rrr",
    lambda nu, s: _ours("scaled_inverse_chi_squared", df=nu, variance=s * abs(s)),
)
_univariate("exponential", "rr", _as("exponential", "rate"))
_univariate("gamma", "rrr", _as("gamma", "shape rate"))
_univariate("inv_gamma", "rrr", _as("inverse_gamma"))
_univariate("weibull", "rrr")
_univariate("rayleigh", "rr", lambda sigma: _ours("weibull", 2.0, math.sqrt(2) * sigma))
_univariate("frechet", "rrr")
_univariate("loglogistic", "rrr", _as("loglogistic", "scale shape"))
_univariate("pareto", "rrr", _as("pareto", "scale shape"))
_univariate("pareto_type_2", "rrrr", _as("lomax", "loc scale shape"))
_univariate("uniform", "rrr")
_univariate("beta", "rrr")
_univariate("beta_proportion", "rrr", lambda mu, kappa: _ours("beta", mu * kappa, (1 - mu) * kappa))
_univariate("von_mises", "rrr")

_univariate("bernoulli", "ir")
_univariate("bernoulli_logit", "ir", _as("bernoulli", "logit"))
_univariate("binomial", "iir")
_univariate("binomial_logit", "iir", _as("binomial", "n logit"))
_univariate("beta_binomial", "iirr")
_univariate("hypergeometric", "iiii")
_univariate("discrete_range", "iii", _as("discrete_uniform"))
_univariate("poisson", "ir")
_univariate("poisson_log", "ir", lambda alpha: _ours("poisson", graph.exp(alpha)))
_univariate(
    "neg_binomial", "irr", lambda alpha, beta: _ours("negative_binomial", mean=alpha / beta, size=alpha)
)
_univariate("neg_binomial_2", "irr", _as("negative_binomial", "mean size"))
_univariate(
    "neg_binomial_2_log", "irr", lambda eta, phi: _ours("negative_binomial", mean=graph.exp(eta), size=phi)
)
_univariate("beta_neg_binomial", "irrr", _as("beta_negative_binomial"))
_univariate("yule_simon", "ir", lambda alpha: _ours("beta_negative_binomial", 1.0, alpha, 1.0), first=1)

_CHANCES = "ints, real[]|real[,]|vectors|row_vectors"
_add_tails(
    "poisson_binomial",
    _CHANCES,
    _with_draws("poisson_binomial", _CHANCES, "real[]|vector|row_vector -> int", _as("poisson_binomial")),
)
_with_draws("categorical", "ints, vector", "vector -> int", _as("categorical"), first=1)
_with_draws("categorical_logit", "ints, vector", "vector -> int", _as("categorical", "logit"), first=1)
for _name in ("ordered_logistic", "ordered_probit"):
    _with_draws(_name, "ints, real|vector, vectors", "real, vector -> int", _as(_name), first=1)


def _product(x: Node, beta: Node) -> Node:
    if x.shape[-1] != beta.shape[0]:
        raise ValueError(
            f"There are {x.shape[-1]} columns of predictors, but coefficients for {beta.shape[0]}."
        )
    return x @ beta if x.size and beta.size else graph.zeros(x.shape[:-1] + beta.shape[1:])


def _glm(name: str, signature: str, family: str, trials: int = 0) -> _Family:
    """`family`, with alpha + x beta as its first real parameter. That has `trials` others before it."""

    def make(*parameters: Node) -> Distribution:
        x, alpha, beta, *rest = parameters[trials:]
        same_size(alpha, product := _product(x, beta))
        return _FAMILIES[family].make(*parameters[:trials], alpha + product, *rest)

    return _density(name, signature.format(f"{_ROWS}, real|vector, vector"), make)


def _categorical_glm(x: Node, alpha: Node, beta: Node) -> Distribution:
    same_size(alpha, graph.zeros(beta.shape[1:]))
    return _ours("categorical", logit=alpha + _product(x, beta))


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
_density("categorical_logit_glm", f"ints, {_ROWS}, vector, matrix", _categorical_glm, first=1)
_density(
    "ordered_logistic_glm",
    f"ints, {_ROWS}, vector, vector",
    lambda x, beta, cutpoints: _ours("ordered_logistic", _product(x, beta), cutpoints),
    first=1,
)


def _counts(name: str, make: Make) -> None:
    """Stan's density takes the total from the counts, and its draws take it last."""
    family = _Family(make)
    TABLE.add(f"{name}_lpmf", "int[], vector -> real", lambda y, p: family.log_density(y, graph.sum(y), p))
    TABLE.add(f"{name}_rng", "vector, int -> int[]", lambda call, p, n: family.draw(call, n, p), call=True)


_counts("multinomial", _as("multinomial"))
_counts("multinomial_logit", _as("multinomial", "n logit"))
_counts("dirichlet_multinomial", _as("dirichlet_multinomial"))
_with_draws("dirichlet", f"{_VECTORS}, {_VECTORS}", "vector -> vector", _as("dirichlet"))


def _elliptical(name: str, before: str, make: Make) -> None:
    draws = f"{before}vector|row_vector, matrix -> vector; {before}vector[]|row_vector[], matrix -> vector[]"
    _with_draws(name, f"{_VECTORS}, {before}{_VECTORS}, matrix", draws, make)


_elliptical("multi_normal", "", _as("multivariate_normal"))
_elliptical("multi_normal_cholesky", "", _as("multivariate_normal", "mean cholesky"))
_elliptical("multi_normal_prec", "", _as("multivariate_normal", "mean precision"))
_elliptical("multi_student_t", "real, ", _as("multivariate_t"))
_elliptical("multi_student_t_cholesky", "real, ", _as("multivariate_t", "df loc cholesky"))
for _name, _make in {
    "wishart": _as("wishart"),
    "wishart_cholesky": _as("wishart_cholesky", "df cholesky"),
    "inv_wishart": _as("inverse_wishart"),
    "inv_wishart_cholesky": _as("inverse_wishart_cholesky", "df cholesky"),
}.items():
    _with_draws(_name, "matrix, real, matrix", "real, matrix -> matrix", _make)


def _lkj(name: str, ours: str) -> None:
    family = _Family(_as(ours))

    def log_density(y: Node, eta: Node) -> Node:
        return family.log_density(y, graph.data(float(y.shape[0])), eta)

    TABLE.add(f"{name}_lpdf", "matrix, real -> real", log_density)
    TABLE.add(f"{name}_rng", "int, real -> matrix", family.draw, call=True)


_lkj("lkj_corr", "lkj")
_lkj("lkj_corr_cholesky", "lkj_cholesky")


@TABLE.define("lkj_cov_lpdf", "matrix, vector, vector, real -> real; matrix, real, real, real -> real")
def _lkj_cov(y: Node, mu: Node, sigma: Node, eta: Node) -> Node:
    sds = graph.sqrt(graph.diagonal(y))
    correlations = _ours("lkj", float(y.shape[0]), eta).log_density(y / (along(sds) * sds))
    return correlations + _FAMILIES["lognormal"].log_density(sds, mu, sigma)


def _gp(form: str) -> Callable[[Node, Node, Node], Node]:
    def log_density(y: Node, matrix: Node, weights: Node) -> Node:
        same_size(weights, graph.zeros(y.shape[:1]))
        rows = _FAMILIES[form].log_density(y * along(graph.sqrt(weights)), graph.zeros(y.shape[1:]), matrix)
        return rows + graph.sum(graph.log(weights)) * graph.data(0.5 * y.shape[1])

    return log_density


TABLE.add("multi_gp_lpdf", "matrix, matrix, vector -> real", _gp("multi_normal"))
TABLE.add("multi_gp_cholesky_lpdf", "matrix, matrix, vector -> real", _gp("multi_normal_cholesky"))


@TABLE.define(
    "gaussian_dlm_obs_lpdf", "matrix, matrix, matrix, matrix|vector, matrix, vector, matrix -> real"
)
def _gaussian_dlm(y: Node, design: Node, transition: Node, noise: Node, *rest: Node) -> Node:
    noise = noise if noise.ndim == 2 else graph.diagonal_matrix(noise)
    steps = graph.data(float(y.shape[1]))
    return _Family(_as("gaussian_dlm")).log_density(y.T, steps, design.T, transition, noise, *rest)


def _wiener(y: Node, *parameters: Node) -> tuple[Wiener, Node]:
    """Stan's is the part of ours at the upper boundary, which is at a positive time."""
    same_size(y, *parameters)
    return cast(Wiener, _ours("wiener", *parameters[:4])), graph.maximum(y, 0.0)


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
    return _ours("student_t", *parameters).inverse_cdf(p)


TABLE.elementwise("student_t_qf", _t_quantile, 4)
