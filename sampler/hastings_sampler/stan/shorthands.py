"""Functions that stand for an indexing or a filling, so that their sizes may change with a loop's index.

Their builders take the call's span and our tree's expressions, and give an expression.
"""

from hastings_sampler import graph
from hastings_sampler.language.source import Span
from hastings_sampler.language.syntax import Apply, Expression, Filled, Index, Slice
from hastings_sampler.stan.context import joined, number
from hastings_sampler.stan.signatures import Table

TABLE = Table()
_SEQUENCE = "T:vector|row_vector|any[]"


def length(x: Expression) -> Expression:
    return Apply(x.span, 0, lambda site, value: graph.data(float(value.shape[0])), (x,))


def pick(span: Span, x: Expression, *parts: Expression) -> Expression:
    return Index(span, 0, x, parts, from_one=True)


def _run(start: Expression, count: Expression) -> Expression:
    return Slice(count.span, 0, start, joined(start, ("+", count), ("-", 1)), None)


def _repeated(span: Span, x: Expression, *lengths: Expression) -> Expression:
    return Filled(span, 0, lengths, x)


TABLE.add("segment", f"{_SEQUENCE}, int, int -> T", lambda at, x, i, n: pick(at, x, _run(i, n)))
TABLE.add(
    "head", f"{_SEQUENCE}, int -> T", lambda at, x, n: pick(at, x, Slice(at, 0, number(at, 1), n, None))
)
TABLE.add(
    "tail",
    f"{_SEQUENCE}, int -> T",
    lambda at, x, n: pick(at, x, Slice(at, 0, joined(length(x), ("-", n), ("+", 1)), None, None)),
)
TABLE.add("row", "matrix, int -> row_vector", pick)
TABLE.add("col", "matrix, int -> vector", lambda at, x, j: pick(at, x, Slice(at, 0, None, None, None), j))
TABLE.add("sub_col", "matrix, int, int, int -> vector", lambda at, x, i, j, n: pick(at, x, _run(i, n), j))
TABLE.add("sub_row", "matrix, int, int, int -> row_vector", lambda at, x, i, j, n: pick(at, x, i, _run(j, n)))
TABLE.add(
    "block",
    "matrix, int, int, int, int -> matrix",
    lambda at, x, i, j, m, n: pick(at, x, _run(i, m), _run(j, n)),
)
TABLE.add("rep_vector", "real, int -> vector", _repeated)
TABLE.add("rep_row_vector", "real, int -> row_vector", _repeated)
TABLE.add("rep_array", "T, int -> T[]; T, int, int -> T[,]; T, int, int, int -> T[,,]", _repeated)
TABLE.add("rep_matrix", "real, int, int -> matrix; row_vector, int -> matrix", _repeated)
TABLE.add(
    "rep_matrix",
    "vector, int -> matrix",
    lambda at, x, n: Apply(at, 0, lambda site, rows: rows.T, (_repeated(at, x, n),)),
)
