"""A square matrix's exponential and its whole powers."""

import math
from collections.abc import Callable

import numpy as np

from hastings_sampler.graph import arrays
from hastings_sampler.graph.composite import Composite
from hastings_sampler.graph.elementwise import convert, floor, is_whole, reinterpret, where
from hastings_sampler.graph.functions.powers import log2
from hastings_sampler.graph.linear_algebra import each_lane, identity, square_shape
from hastings_sampler.graph.loops import Values, repeat, while_loop
from hastings_sampler.graph.node import Array, Node, data

# Up to this norm, Taylor's series to the 15th power is exact in floating point.
_REACH = 0.68
# The coefficients in blocks of four, highest block first.
_TAYLOR = np.array([1 / math.factorial(k) for k in range(16)]).reshape(4, 4)[::-1]


def _series_and_squares(x: Node, one: Node, norm: Node, times: Callable[[Node, Node], Node]) -> Node:
    """exp(x) by scaling and squaring, with Paterson and Stockmeyer's scheme for the series."""
    squarings = where(norm > _REACH, floor(log2(norm * (2 / _REACH))), 0.0)
    scale = reinterpret((1023 - convert(squarings, "integer")) << 52)
    first = x * where(norm < 1e300, scale, np.nan)
    second = times(first, first)
    third, fourth = times(second, first), times(second, second)

    def block(weights: Node) -> Node:
        return weights[0] * one + weights[1] * first + weights[2] * second + weights[3] * third

    def add_block(k: Node, carried: Values) -> Values:
        return {"value": times(carried["value"], fourth) + block(data(_TAYLOR)[k + 1])}

    def square(index: Node, carried: Values) -> Values:
        return {"value": times(carried["value"], carried["value"]), "left": carried["left"] - 1}

    start = repeat(3, {"value": block(data(_TAYLOR[0]))}, add_block)
    start["left"] = where(norm < 1e300, squarings, 0.0)
    return while_loop(lambda c: c["left"] > 0.0, start, square, limit=1000, typical=4)["value"]


def _norm(a: Node) -> Node:
    return arrays.max(arrays.sum(abs(a), 1))


def _exp(a: Node) -> Node:
    return _series_and_squares(a, identity(a.shape[0]), _norm(a), lambda x, y: x @ y)


def _exp_slope(a: Node, direction: Node) -> Node:
    """The same steps on pairs of a value and its derivative, one over the other."""
    size = a.shape[0]

    def times(x: Node, y: Node) -> Node:
        return arrays.concatenate([x[:size] @ y[:size], x[:size] @ y[size:] + x[size:] @ y[:size]])

    one = arrays.concatenate([identity(size), arrays.zeros(a.shape)])
    return _series_and_squares(arrays.concatenate([a, direction]), one, _norm(a), times)[size:]


def _exp_scipy(a: Array) -> Array:
    import scipy.linalg

    return np.asarray(scipy.linalg.expm(np.asarray_chkfinite(a)))


matrix_exp = Composite(
    "matrix_exp",
    square_shape,
    each_lane(_exp_scipy),
    lambda a: 10 * a[0] ** 3 + 30 * a[0] ** 2,
    _exp,
    lambda cotangent, result, a: (_exp_slope(a.T, cotangent),),
)


def matrix_power(a: Node, exponent: Node) -> Node:
    """By repeated squaring. An exponent that isn't a whole number from 0 to 2^31 - 1 gives NaN."""
    valid = is_whole(exponent) & (exponent >= 0) & (exponent < 2.0**31)
    bits, result = convert(where(valid, exponent, 0), "integer"), identity(square_shape(a.shape)[0])
    if bits.value is not None:
        for position, bit in enumerate(f"{int(bits.value):b}".lstrip("0")):
            result = a if not position else result @ result @ a if bit == "1" else result @ result
        return where(valid, result, np.nan)

    def take_bit(k: Node, carried: Values) -> Values:
        squared = carried["power"] @ carried["power"]
        return {"power": where((bits >> (30 - k)) & 1, squared @ a, squared)}

    return where(valid, repeat(31, {"power": result}, take_bit)["power"], np.nan)
