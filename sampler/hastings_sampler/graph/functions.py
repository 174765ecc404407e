"""Elementary and special functions beyond `exp` and `log`."""

from collections.abc import Callable

import numpy as np

from hastings_sampler.graph.elementwise import Elementwise
from hastings_sampler.graph.node import Array, Node, Operand, as_node


def special(name: str) -> Callable[..., Array]:
    """A function of scipy.special, which is slow to import and so is imported on first use."""

    def apply(*operands: Array) -> Array:
        import scipy.special

        return np.asarray(getattr(scipy.special, name)(*operands))

    return apply


log1p = Elementwise("log1p", np.log1p, cost=40)
expm1 = Elementwise("expm1", np.expm1, cost=30)
log10 = Elementwise("log10", np.log10, cost=36)
sin = Elementwise("sin", np.sin, cost=40)
cos = Elementwise("cos", np.cos, cost=40)
tan = Elementwise("tan", np.tan, cost=50)
atan = Elementwise("atan", np.arctan, cost=40)
atan2 = Elementwise("atan2", np.arctan2, cost=50)
tanh = Elementwise("tanh", np.tanh, cost=40)
erf = Elementwise("erf", special("erf"), cost=60)
lgamma = Elementwise("lgamma", special("gammaln"), cost=120)
digamma = Elementwise("digamma", special("digamma"), cost=120)
normal_cdf = Elementwise("normal_cdf", special("ndtr"), cost=80)
normal_logcdf = Elementwise("normal_logcdf", special("log_ndtr"), cost=120)
logit = Elementwise("logit", special("logit"), cost=50)
inv_logit = Elementwise("inv_logit", special("expit"), cost=36)
softplus = Elementwise("softplus", lambda x: np.logaddexp(0, x), cost=64)
logaddexp = Elementwise("logaddexp", np.logaddexp, cost=66)
real_power = Elementwise("real_power", np.power, cost=90)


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
