"""Constants, and functions of numbers. Where Stan throws on a value, these give NaN."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.graph.functions.hypergeometric import hypergeometric, hypergeometric_2f1
from hastings_sampler.language.functions import FUNCTIONS
from hastings_sampler.stan import operators
from hastings_sampler.stan.functions.table import ROW, TABLE
from hastings_sampler.stan.signatures import Call, language, same_size

_CONSTANTS = {
    "pi": math.pi,
    "e": math.e,
    "sqrt2": math.sqrt(2),
    "log2": math.log(2),
    "log10": math.log(10),
    "not_a_number": math.nan,
    "positive_infinity": math.inf,
    "negative_infinity": -math.inf,
    "machine_precision": 2.0**-52,
}
_OPERATORS = """
    add + subtract - multiply * divide / elt_multiply .* elt_divide ./ modulus % transpose '
    mdivide_left \\ logical_eq == logical_neq != logical_lt < logical_lte <= logical_gt > logical_gte >=
""".split()  # noqa: SIM905
# By their number of arguments: Stan's names, each with the language's after a colon if that differs.
_SHARED = {
    1: """
        exp expm1 log log1p log2 log10 sqrt cbrt floor ceil round trunc fabs:abs
        sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc
        lgamma tgamma digamma trigamma lambert_w0 lambert_wm1 logit inv_logit inv_cloglog log1m_exp
        log1p_exp:softplus inv_Phi:normal_quantile std_normal_qf:normal_quantile
        std_normal_log_qf:normal_log_quantile
    """,
    2: """
        atan2 hypot fmod lbeta lchoose binomial_coefficient_log:lchoose log_diff_exp log_sum_exp:logaddexp
        bessel_first_kind:bessel_j bessel_second_kind:bessel_y modified_bessel_first_kind:bessel_i
        modified_bessel_second_kind:bessel_k log_modified_bessel_first_kind:log_bessel_i
        gamma_p gamma_q owens_t
    """,
    3: "inc_beta inv_inc_beta",
}
_MOST_INT = 2**31 - 1


def _only_if(holds: Node, value: Node) -> Node:
    return graph.where(holds, value, np.nan)


def _ignoring_nan(choose: Callable[[Node, Node], Node], a: Node, b: Node) -> Node:
    return graph.where(graph.is_nan(a), b, graph.where(graph.is_nan(b), a, choose(a, b)))


def _multiply_log(a: Node, b: Node) -> Node:
    return graph.where(graph.equal(a, 0.0) & graph.equal(b, 0.0), 0.0, a * graph.log(b))


def _choose(n: Node, k: Node) -> Node:
    value = graph.where(k > n, 0.0, graph.round(graph.exp(graph.lchoose(n, k))))
    return _only_if((n >= 0) & (k >= 0) & (value <= _MOST_INT), value)


def _rising(x: Node, n: Node) -> Node:
    return _only_if(n >= 0, graph.rising_factorial(x, n))


def _lmgamma(call: Call, k: Node, x: Node) -> Node:
    same_size(k, x)
    return language("lmgamma")(call, k, x)


_OF_ONE: dict[str, Callable[[Node], Node]] = {
    "square": lambda x: x * x,
    "inv": lambda x: 1 / x,
    "inv_sqrt": lambda x: 1 / graph.sqrt(x),
    "inv_square": lambda x: 1 / (x * x),
    "exp2": lambda x: graph.power(2.0, x),
    "log1m": lambda x: graph.log1p(-x),
    "log_inv_logit": lambda x: -graph.softplus(-x),
    "log1m_inv_logit": lambda x: -graph.softplus(x),
    "Phi": graph.normal_cdf,
    "Phi_approx": lambda x: graph.inv_logit(x * (0.07056 * x * x + 1.5976)),
    "inv_erfc": lambda x: graph.normal_quantile(0.5 * x) * -math.sqrt(0.5),
    "step": lambda x: ~(x < 0.0),
}
_OF_TWO: dict[str, Callable[[Node, Node], Node]] = {
    "pow": graph.power,
    "fmin": partial(_ignoring_nan, graph.minimum),
    "fmax": partial(_ignoring_nan, graph.maximum),
    "fdim": lambda a, b: graph.maximum(a - b, 0.0),
    "ldexp": lambda x, n: x * graph.power(2.0, n),
    "lmultiply multiply_log": _multiply_log,
    "beta": lambda a, b: graph.exp(graph.lbeta(a, b)),
    "log_inv_logit_diff": lambda a, b: graph.log1m_exp(b - a) - graph.softplus(-a) - graph.softplus(b),
    "binary_log_loss": lambda y, p: -graph.where(y, graph.log(p), graph.log1p(-p)),
    "log_rising_factorial": lambda x, n: _only_if(x > 0, graph.log_rising(x, n)),
    "log_falling_factorial": lambda x, n: _only_if(x > 0, graph.log_rising(x - n + 1, n)),
}

for _name, _value in _CONSTANTS.items():
    TABLE.add(_name, "-> real", partial(graph.constant, _value))
for _name, _operator in zip(_OPERATORS[::2], _OPERATORS[1::2], strict=True):
    TABLE.overloads[_name] = operators.TABLE.overloads[_operator]
for _arity, _entries in _SHARED.items():
    for _name, _, _own in (entry.partition(":") for entry in _entries.split()):
        TABLE.elementwise(_name, FUNCTIONS[_own or _name].build, _arity)
for _name, _unary in _OF_ONE.items():
    TABLE.elementwise(_name, _unary)
for _name, _binary in _OF_TWO.items():
    TABLE.elementwise(_name, _binary, 2)

TABLE.elementwise("abs", graph.absolute, whole=None)
TABLE.elementwise("minus", graph.negative, whole=None)
TABLE.elementwise("plus", lambda x: x, whole=None)
TABLE.elementwise("choose", _choose, 2, whole=True)
TABLE.elementwise("to_int", lambda x: _only_if(abs(x) <= _MOST_INT, graph.trunc(x)), whole=True)
TABLE.elementwise("rising_factorial", _rising, 2, whole=None)
TABLE.elementwise("falling_factorial", lambda x, n: _rising(x - n + 1, n), 2, whole=None)
TABLE.elementwise("fma", lambda a, b, c: a * b + c, 3)
# Its types are those of `lbeta`, but its work must be checked against the limits.
TABLE.overloads["lmgamma"] = [replace(TABLE.overloads["lbeta"][0], build=_lmgamma, call=True)]

_add = partial(TABLE.add, elementwise=True)
_add("min", "int, int -> int; real, real -> real", graph.minimum)
_add("max", "int, int -> int; real, real -> real", graph.maximum)
_add("int_step", "real -> int", lambda x: x > 0.0)
_add("is_nan", "real -> int", graph.is_nan)
_add("is_inf", "real -> int", lambda x: graph.equal(abs(x), np.inf))
_add("logical_negation", "real -> int", lambda x: graph.equal(x, 0.0))
_add("logical_and", "real, real -> int", lambda a, b: ~(graph.equal(a, 0.0) | graph.equal(b, 0.0)))
_add("logical_or", "real, real -> int", lambda a, b: ~(graph.equal(a, 0.0) & graph.equal(b, 0.0)))
_add("if_else", "int, real, real -> real", graph.where)
_add("log_mix", "real, real, real -> real", FUNCTIONS["log_mix"].build)


@TABLE.define("log_mix", f"{ROW}, {ROW}|vector[]|row_vector[] -> real")
def _log_mix(shares: Node, logs: Node) -> Node:
    """An array of vectors holds several observations, and gives the sum for them all."""
    same_size(shares, graph.zeros(logs.shape[-1:]))
    return graph.sum(graph.logsumexp(_only_if(shares <= 1, graph.log(shares)) + logs, -1))


TABLE.add("hypergeometric_1F0", "real, real -> real", lambda a, z: _only_if(abs(z) < 1, (1 - z) ** -a))
TABLE.add("hypergeometric_2F1", "real, real, real, real -> real", hypergeometric_2f1)
TABLE.add("hypergeometric_pFq", f"{ROW}, {ROW}, real -> real", hypergeometric)


@TABLE.define("hypergeometric_3F2", f"{ROW}, {ROW}, real -> real")
def _hypergeometric_3f2(a: Node, b: Node, z: Node) -> Node:
    if (a.size, b.size) != (3, 2):
        raise ValueError(f"This takes 3 upper parameters and 2 lower ones, not {a.size:,} and {b.size:,}.")
    return hypergeometric(a, b, z)
