"""Stan's operators, other than the logical ones, which guard their operands."""

import math

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.language.functions import COMPARISONS
from hastings_sampler.stan.signatures import Builder, Call, Table, same_size

TABLE = Table()
_T = "T:vector|row_vector|matrix"
_INTS, _REALS = "int, int -> int", "real, real -> real"
_SCALED = f"{_REALS}; {_T}, real -> T; real, {_T} -> T"


def _elementwise(names: str, signatures: str, build: Builder) -> None:
    def checked(a: Node, b: Node) -> Node:
        same_size(a, b)
        return graph.convert(build(a, b), "real")

    TABLE.add(names, signatures, checked, elementwise=True)


_elementwise("+", f"{_INTS}; {_SCALED}; {_T}, T -> T", graph.add)
_elementwise("-", f"{_INTS}; {_SCALED}; {_T}, T -> T", graph.subtract)
_elementwise("*", f"{_INTS}; {_SCALED}", graph.multiply)
_elementwise(".*", f"{_INTS}; {_SCALED}; {_T}, T -> T", graph.multiply)
_elementwise("/", f"{_REALS}; {_T}, real -> T", graph.divide)
_elementwise("./", f"{_SCALED}; {_T}, T -> T", graph.divide)
_elementwise("^", _REALS, graph.power)
TABLE.elementwise(".^", graph.power, 2)
for _name, _comparison in COMPARISONS.items():
    _elementwise(_name, "real, real -> int", _comparison.build)

TABLE.add("'", "vector -> row_vector; row_vector -> vector", lambda x: x, elementwise=True)
TABLE.add("'", "matrix -> matrix", graph.transpose)


@TABLE.define("/ ./ %/%", _INTS, call=True, elementwise=True)
def _quotient(call: Call, a: Node, b: Node) -> Node:
    """Rounded towards zero."""
    call.require(~graph.equal(b, 0.0), "an integer is divided by zero")
    ratio = a / b
    return graph.where(ratio < 0, 0.0 - graph.floor(-ratio), graph.floor(ratio))


@TABLE.define("%", _INTS, call=True, elementwise=True)
def _remainder(call: Call, a: Node, b: Node) -> Node:
    return a - b * _quotient(call, a, b)


@TABLE.define("*", "vector, row_vector -> matrix", call=True)
def _outer_product(call: Call, a: Node, b: Node) -> Node:
    call.allow(a.shape + b.shape)
    return a[:, None] * b


@TABLE.define(
    "*",
    "row_vector, vector -> real; matrix, vector -> vector; row_vector, matrix -> row_vector; "
    "matrix, matrix -> matrix",
    call=True,
)
def _product(call: Call, a: Node, b: Node) -> Node:
    if a.shape[-1] != b.shape[0]:
        raise ValueError(
            f"The sizes {list(a.shape)} and {list(b.shape)} can't be multiplied: "
            "the columns on the left must be as many as the rows on the right."
        )
    shape = a.shape[:-1] + b.shape[1:]
    call.allow(shape, a.size * math.prod(b.shape[1:]))
    return a @ b if a.size and b.size else graph.zeros(shape)


@TABLE.define("\\", "matrix, T:vector|matrix -> T", call=True)
def _left_division(call: Call, a: Node, b: Node) -> Node:
    if a.shape != (b.shape[0],) * 2:
        raise ValueError(f"This needs a square divisor of size {b.shape[0]}, not {list(a.shape)}.")
    call.allow(b.shape, b.shape[0] * (a.size + b.size))
    return graph.solve(a, b) if b.size else b


@TABLE.define("/", "T:row_vector|matrix, matrix -> T", call=True)
def _right_division(call: Call, b: Node, a: Node) -> Node:
    return graph.transpose(_left_division(call, a.T, b.T))
