"""Sizes, reductions, conversions, joining and sorting. Stan reads and fills a matrix column by column."""

from collections.abc import Callable

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.language.functions import FUNCTIONS, known_integer
from hastings_sampler.language.functions.base import is_whole_between, known_length, valid
from hastings_sampler.stan.functions.slices import KINDS
from hastings_sampler.stan.functions.table import ROW, TABLE, VECTORS
from hastings_sampler.stan.signatures import Call, language, same_size
from hastings_sampler.stan.types import INT, MATRIX, REAL, ROW_VECTOR, VECTOR, Type

_ANY_MATRIX, _REALS = f"{VECTORS}|matrix", f"{ROW}|matrix"
_SORTABLE = f"int[]|{ROW}"


def as_matrix(kind: Type, x: Node) -> Node:
    return x[:, None] if kind == VECTOR else x[None] if kind == ROW_VECTOR else x


def _size(name: str, signature: str, measure: Callable[[Type, Node], int | tuple[int, ...]]) -> None:
    TABLE.add(
        name, signature, lambda call, x: graph.data(np.array(measure(call.types[0], x), float)), call=True
    )


_size("rows", f"{_ANY_MATRIX} -> int", lambda kind, x: as_matrix(kind, x).shape[0])
_size("cols", f"{_ANY_MATRIX} -> int", lambda kind, x: as_matrix(kind, x).shape[1])
_size("num_elements", "any -> int", lambda kind, x: x.size)
_size("size", "any -> int", lambda kind, x: x.shape[0] if kind.dims else x.size)
_size(
    "dims",
    "any -> int[]",
    lambda kind, x: x.shape[: kind.dims] + as_matrix(kind.element, graph.zeros(x.shape[kind.dims :])).shape,
)


def _not_empty(x: Node) -> Node:
    if not x.size:
        raise ValueError("This needs at least one element.")
    return x


def _variance(x: Node) -> Node:
    """0 for one element. That is told by value, as a length may change with a loop's index."""
    variance = FUNCTIONS["variance"].build(_not_empty(x))
    return graph.where(graph.is_nan(variance) & graph.is_finite(graph.sum(x)), 0.0, variance)


def _squared_distance(a: Node, b: Node) -> Node:
    same_size(a, b)
    return graph.sum((a - b) * (a - b))


TABLE.share("sum prod", f"int[] -> int; {_REALS} -> real")
TABLE.share("min max", f"{_REALS} -> real")
TABLE.share("log_sum_exp", f"{_REALS} -> real", "logsumexp")
TABLE.share("norm2", f"{ROW} -> real", "norm")
TABLE.share("quantile", f"{ROW}, real -> real; {ROW}, real[] -> real[]")
TABLE.share("cumulative_sum", f"T:{_SORTABLE} -> T", "cumsum")
TABLE.share("softmax log_softmax", f"T:{VECTORS} -> T")
TABLE.add("min", "int[] -> int", lambda x: graph.min(_not_empty(x)))
TABLE.add("max", "int[] -> int", lambda x: graph.max(_not_empty(x)))
TABLE.add("mean", f"{_REALS} -> real", lambda x: FUNCTIONS["mean"].build(_not_empty(x)))
TABLE.add("variance", f"{_REALS} -> real", _variance)
TABLE.add("sd", f"{_REALS} -> real", lambda x: graph.sqrt(_variance(x)))
TABLE.add("norm1", f"{ROW} -> real", lambda x: graph.sum(abs(x)))
TABLE.add("squared_distance", f"real, real -> real; {VECTORS}, {VECTORS} -> real", _squared_distance)
TABLE.add("distance", f"{VECTORS}, {VECTORS} -> real", lambda a, b: graph.sqrt(_squared_distance(a, b)))


def _to_array_1d(call: Call, x: Node) -> Node:
    """An array's elements come with the last index changing fastest."""
    return graph.flatten(x.T if call.types[0] == MATRIX else x)


TABLE.add("to_vector", f"{_REALS} -> vector", lambda x: graph.flatten(x.T))
TABLE.add("to_row_vector", f"{_REALS} -> row_vector", lambda x: graph.flatten(x.T))
TABLE.add("to_array_2d", "matrix -> real[,]", lambda x: x)
TABLE.add(
    "to_array_1d",
    f"{_ANY_MATRIX}|any[] -> real[]",
    _to_array_1d,
    call=True,
    rule=lambda types: (INT if types[0].base == "int" else REAL).array(),
)
TABLE.add(
    "to_matrix",
    f"{_ANY_MATRIX}|real[,]|row_vector[] -> matrix",
    lambda call, x: as_matrix(call.types[0], x),
    call=True,
)


@TABLE.define("to_matrix", f"{_REALS}, int, int -> matrix; {_REALS}, int, int, int -> matrix")
def _to_matrix(x: Node, rows: Node, columns: Node, by_columns: Node | None = None) -> Node:
    height, width = known_length(rows, "The number of rows"), known_length(columns, "The number of columns")
    if height * width != x.size:
        raise ValueError(f"{x.size:,} elements don't fill {height:,} rows and {width:,} columns.")
    if by_columns is None or known_integer(by_columns, "The order"):
        return graph.reshape(x.T, (width, height)).T
    return graph.reshape(x.T, (height, width))


_concatenate = language("concatenate")


@TABLE.define("append_array", "T:any[], T -> T", call=True)
def _append_array(call: Call, a: Node, b: Node) -> Node:
    return _concatenate(call, a, b) if a.shape[0] and b.shape[0] else a if a.shape[0] else b


def _appending(name: str, along: Type, across: Type, turn: Callable[[Node], Node]) -> None:
    def join(call: Call, a: Node, b: Node) -> Node:
        a, b = (turn(as_matrix(kind, x)) for kind, x in zip(call.types, (a, b), strict=True))
        if a.shape[1] != b.shape[1]:
            what = "columns" if along == VECTOR else "rows"
            raise ValueError(f"These have {a.shape[1]:,} and {b.shape[1]:,} {what}, which must be as many.")
        return turn(_concatenate(call, a, b))

    TABLE.share(name, f"{along}|real, {along} -> {along}; {along}, real -> {along}", "concatenate")
    TABLE.add(name, f"matrix|{across}, matrix|{across} -> matrix", join, call=True)


_appending("append_row", VECTOR, ROW_VECTOR, lambda x: x)
_appending("append_col", ROW_VECTOR, VECTOR, graph.transpose)


def _places(call: Call, length: Node) -> Node:
    call.allow((known_length(length),))
    return graph.arange(known_length(length))


def _one_hot(call: Call, length: Node, place: Node) -> Node:
    places = _places(call, length)
    rule = f"The place of the 1 must be from 1 to {places.size:,}."
    return valid(is_whole_between(place, 1, places.size), graph.equal(places, place - 1), rule)


def _in_order(low: Node, high: Node, value: Node) -> Node:
    return valid(graph.is_finite(high - low) & (low <= high), value, "The ends must be finite, and in order.")


def _linspaced(call: Call, length: Node, low: Node, high: Node) -> Node:
    return _in_order(low, high, language("linspace")(call, low, high, length))


@TABLE.define("linspaced_int_array", "int, int, int -> int[]", call=True)
def _linspaced_ints(call: Call, length: Node, low: Node, high: Node) -> Node:
    """Even whole steps that stay within the ends, or else each number as often as the others."""
    places, reach = _places(call, length), high - low
    repeated = graph.floor(places / graph.ceil(length / (reach + 1)))
    steps = graph.where(reach + 1 < length, repeated, places * graph.floor(reach / (length - 1)))
    return _in_order(low, high, low + (steps if places.size != 1 else reach[None]))


for _ending, _type in KINDS.items():
    TABLE.add(f"one_hot_{_ending}", f"int, int -> {_type}", _one_hot, call=True)
    if _ending != "int_array":
        TABLE.add(f"linspaced_{_ending}", f"int, real, real -> {_type}", _linspaced, call=True)
TABLE.add(
    "uniform_simplex",
    "int -> vector",
    lambda call, n: graph.broadcast(1 / n, _not_empty(_places(call, n)).shape),
    call=True,
)


def _sorting(name: str, result: str, build: Callable[[Call, Node], Node]) -> None:
    def checked(call: Call, x: Node) -> Node:
        return valid(~graph.is_nan(x), build(call, x), "NaN can't be sorted.")

    TABLE.add(name, f"T:{_SORTABLE} -> {result}", checked, call=True)


_sorting("sort_asc", "T", language("sort"))
_sorting("sort_desc", "T", lambda call, x: language("sort")(call, x)[::-1])
_sorting("sort_indices_asc", "int[]", lambda call, x: language("argsort")(call, x) + 1)
_sorting("sort_indices_desc", "int[]", lambda call, x: language("argsort")(call, -x) + 1)
TABLE.add("reverse", f"T:{VECTORS}|any[] -> T", lambda x: x[::-1])


@TABLE.define("rank", f"{_SORTABLE}, int -> int")
def _rank(x: Node, place: Node) -> Node:
    less = graph.sum(x < _not_empty(x)[place - 1])
    return valid(is_whole_between(place, 1, x.size), less, f"The index must be from 1 to {x.size:,}.")
