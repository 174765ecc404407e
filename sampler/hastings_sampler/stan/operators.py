"""Stan's operators, other than the logical ones, which guard their operands."""

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.language.functions import COMPARISONS
from hastings_sampler.stan.signatures import Builder, Call, Table, language, same_size

TABLE = Table()
_T = "T:vector|row_vector|matrix"
_INTS, _REALS = "int, int -> int", "real, real -> real"
_SCALED = f"{_REALS}; {_T}, real -> T; real, {_T} -> T"


def _elementwise(names: str, signatures: str, build: Builder) -> None:
    def checked(a: Node, b: Node) -> Node:
        same_size(a, b)
        return graph.convert(build(a, b), "real")

    TABLE.add(names, signatures, checked)


_elementwise("+", f"{_INTS}; {_SCALED}; {_T}, T -> T", graph.add)
_elementwise("-", f"{_INTS}; {_SCALED}; {_T}, T -> T", graph.subtract)
_elementwise("*", f"{_INTS}; {_SCALED}", graph.multiply)
_elementwise(".*", f"{_INTS}; {_SCALED}; {_T}, T -> T", graph.multiply)
_elementwise("/", _SCALED, graph.divide)
_elementwise("./", f"{_SCALED}; {_T}, T -> T", graph.divide)
_elementwise("^", _REALS, graph.power)
TABLE.elementwise(".^", graph.power, 2)
for _name, _comparison in COMPARISONS.items():
    _elementwise(_name, "real, real -> int", _comparison.build)

TABLE.add("'", "vector -> row_vector; row_vector -> vector", lambda x: x)
TABLE.add("'", "matrix -> matrix", graph.transpose)


def _quotient(call: Call, a: Node, b: Node) -> Node:
    """Rounded towards zero."""
    call.site.insist(~graph.equal(b, 0.0), "an integer is divided by zero")
    return graph.trunc(a / b)


TABLE.add("/ ./ %/%", _INTS, _quotient, call=True)
TABLE.add("%", _INTS, lambda call, a, b: a - b * _quotient(call, a, b), call=True)


def divided_by_matrix(call: Call, b: Node, a: Node) -> Node:
    return language("solve")(call, a.T, b.T).T


_PRODUCTS = "row_vector, vector -> real; matrix, T:vector|matrix -> T; row_vector, matrix -> row_vector"
TABLE.share("*", _PRODUCTS, "@")
TABLE.share("*", "vector, row_vector -> matrix", "outer")
TABLE.share("\\", "matrix, T:vector|matrix -> T", "solve")
TABLE.add("/", "T:row_vector|matrix, matrix -> T", divided_by_matrix, call=True)
