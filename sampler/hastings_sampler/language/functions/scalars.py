"""Functions of numbers, which act on each element of an array."""

import math
from functools import partial

import numpy as np

from hastings_sampler import graph
from hastings_sampler.distributions.bessel import log_scaled_bessel
from hastings_sampler.distributions.incomplete import beta_tails, gamma_tails
from hastings_sampler.distributions.logs import log_power
from hastings_sampler.graph import Node
from hastings_sampler.graph.elementwise import Elementwise
from hastings_sampler.graph.functions.pieces import special
from hastings_sampler.graph.logspace.probability import probability
from hastings_sampler.language.functions.base import Function, common_shape, is_whole_between, known_length


def _log_mix(share: Node, a: Node, b: Node) -> Node:
    return graph.logaddexp(graph.log(share) + a, graph.log1p(-share) + b)


def _lmgamma(k: Node, x: Node) -> Node:
    """The log of the multivariate gamma function of dimension k."""
    steps = graph.arange(_lmgamma_shape(k, x)[-1])
    terms = graph.lgamma(x[..., None] - 0.5 * steps)
    kept = graph.where(steps < k[..., None], terms, 0.0)
    value = k * (k - 1) * (math.log(math.pi) / 4) + graph.sum(kept, -1)
    return graph.where(is_whole_between(k, 0, np.inf), value, np.nan)


def _lmgamma_shape(k: Node, x: Node) -> tuple[int, ...]:
    return (*common_shape(k, x), known_length(graph.maximum(graph.max(k), 0.0), "The dimension"))


def _log_bessel_i(order: Node, x: Node) -> Node:
    """For a real order from -1, and x >= 0."""
    order = graph.where(graph.equal(order, -1.0), 1.0, order)
    value = log_scaled_bessel(order + 1, x) + x + log_power(0.5 * x, order) - graph.lgamma(order + 1)
    return graph.where((order > -1) & ((x > 0) | (order >= 0) & (x >= 0)), value, np.nan)


def _bessel_i(order: Node, x: Node) -> Node:
    sign = graph.where((x < 0) & ~graph.is_whole(0.5 * order), -1.0, 1.0)
    value = sign * graph.exp(_log_bessel_i(abs(order), abs(x)))
    return graph.where(graph.is_whole(order), value, np.nan)


def _incomplete_gamma(a: Node, x: Node, *, upper: bool) -> Node:
    inside = (a > 0) & (x >= 0)
    tails = gamma_tails(a, x)
    return graph.where(inside, probability(*(tails.mirrored if upper else tails)), np.nan)


def _inc_beta(a: Node, b: Node, x: Node) -> Node:
    inside = (a > 0) & (b > 0) & (x >= 0) & (x <= 1)
    return graph.where(inside, probability(*beta_tails(a, b, graph.logit(x))), np.nan)


_beta_quantile = Elementwise("beta_quantile", special("betaincinv"), cost=4000)


def _inv_inc_beta(a: Node, b: Node, p: Node) -> Node:
    """SciPy finds it, and a step of Newton's method on the log odds gives it a gradient."""
    found = _beta_quantile(a, b, p)
    u = graph.logit(found)
    lower, upper = beta_tails(a, b, u)
    log_slope = -a * graph.softplus(-u) - b * graph.softplus(u) - graph.lbeta(a, b) - lower - upper
    x = graph.inv_logit(u - (lower - upper - graph.logit(p)) * graph.stop_gradient(graph.exp(-log_slope)))
    return graph.where(graph.is_finite(u), x, found)


_OF_ONE = """
    exp log log1p expm1 log2 log10 sqrt cbrt floor ceil round trunc is_nan
    sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
    erf erfc normal_quantile normal_log_quantile lgamma tgamma digamma trigamma lambert_w0 lambert_wm1
    logit inv_logit softplus log1m_exp
"""
_OF_TWO = {
    "a, b": "logaddexp log_diff_exp minimum maximum fmod hypot lbeta",
    "y, x": "atan2",
    "h, a": "owens_t",
    "n, k": "lchoose",
    "x, n": "log_rising rising_factorial",
    "order, x": "bessel_j bessel_y bessel_k",
}
ELEMENTWISE_FUNCTIONS: dict[str, Function] = {
    **{name: Function(getattr(graph, name)) for name in _OF_ONE.split()},
    **{name: Function(getattr(graph, name), each) for each in _OF_TWO for name in _OF_TWO[each].split()},
    "abs": Function(graph.absolute),
    "cloglog": Function(lambda p: graph.log(-graph.log1p(-p))),
    "inv_cloglog": Function(lambda x: -graph.expm1(-graph.exp(x))),
    "log_mix": Function(_log_mix, "share, a, b"),
    "lmgamma": Function(_lmgamma, "k, x", _lmgamma_shape),
    "gamma_p": Function(partial(_incomplete_gamma, upper=False), "a, x"),
    "gamma_q": Function(partial(_incomplete_gamma, upper=True), "a, x"),
    "inc_beta": Function(_inc_beta, "a, b, x"),
    "inv_inc_beta": Function(_inv_inc_beta, "a, b, p"),
    "bessel_i": Function(_bessel_i, "order, x"),
    "log_bessel_i": Function(_log_bessel_i, "order, x"),
    "where": Function(graph.where, "condition, a, b"),
}
