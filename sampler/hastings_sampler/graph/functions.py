"""Elementary and special functions beyond `exp` and `log`."""

from collections.abc import Callable

import numpy as np

from hastings_sampler.graph.elementwise import Elementwise
from hastings_sampler.graph.exponential import exp, log
from hastings_sampler.graph.node import Array, Node, Operand, as_node


def special(name: str) -> Callable[..., Array]:
    """A function of scipy.special, which is slow to import and so is imported on first use."""

    def apply(*operands: Array) -> Array:
        import scipy.special

        return np.asarray(getattr(scipy.special, name)(*operands))

    return apply


log1p = Elementwise("log1p", np.log1p, lambda y, x: (1 / (1 + x),), cost=40)
expm1 = Elementwise("expm1", np.expm1, lambda y, x: (y + 1,), cost=30)
log10 = Elementwise("log10", np.log10, lambda y, x: (0.4342944819032518 / x,), cost=36)
sin = Elementwise("sin", np.sin, lambda y, x: (cos(x),), cost=40)
cos = Elementwise("cos", np.cos, lambda y, x: (-sin(x),), cost=40)
tan = Elementwise("tan", np.tan, lambda y, x: (1 + y * y,), cost=50)
atan = Elementwise("atan", np.arctan, lambda y, x: (1 / (1 + x * x),), cost=40)
atan2 = Elementwise("atan2", np.arctan2, lambda y, a, b: (b / (a * a + b * b), -a / (a * a + b * b)), cost=50)
tanh = Elementwise("tanh", np.tanh, lambda y, x: (1 - y * y,), cost=40)
erf = Elementwise("erf", special("erf"), lambda y, x: (1.1283791670955126 * exp(-x * x),), cost=60)
lgamma = Elementwise("lgamma", special("gammaln"), lambda y, x: (digamma(x),), cost=120)
digamma = Elementwise("digamma", special("digamma"), cost=120)
normal_cdf = Elementwise("normal_cdf", special("ndtr"), lambda y, x: (0.3989422804014327 * exp(-0.5 * x * x),), cost=80)
normal_logcdf = Elementwise("normal_logcdf", special("log_ndtr"), lambda y, x: (0.3989422804014327 * exp(-0.5 * x * x - y),), cost=120)
logit = Elementwise("logit", special("logit"), lambda y, x: (1 / (x * (1 - x)),), cost=50)
inv_logit = Elementwise("inv_logit", special("expit"), lambda y, x: (y * inv_logit(-x),), cost=36)
softplus = Elementwise("softplus", lambda x: np.logaddexp(0, x), lambda y, x: (inv_logit(x),), cost=64)
logaddexp = Elementwise("logaddexp", np.logaddexp, lambda y, a, b: (inv_logit(a - b), inv_logit(b - a)), cost=66)
real_power = Elementwise("real_power", np.power, lambda y, a, b: (b * real_power(a, b - 1), y * log(a)), cost=90)


def power(base: Operand, exponent: Operand) -> Node:
    base, exponent = as_node(base), as_node(exponent)
    if exponent.op == "constant" and exponent.value == 2:
        return 1.0 * base * base
    return real_power(base, exponent)


def logsumexp(operand: Operand, axis: int | None = None) -> Node:
    from hastings_sampler import graph

    x = as_node(operand)
    largest = graph.max(x, axis)
    shift = graph.where(graph.is_finite(largest), largest, 0.0)
    spread = shift if axis is None else shift[(slice(None),) * (axis % x.ndim) + (None,)]
    return graph.log(graph.sum(graph.exp(x - spread), axis)) + shift
