"""The functions that are indexing or repetition. As syntax, their lengths may change with a loop's index."""

from collections.abc import Callable, Sequence

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.language.site import Site
from hastings_sampler.language.source import Span
from hastings_sampler.language.syntax import Apply, Expression, Filled, Number, Slice
from hastings_sampler.stan.context import joined, pick
from hastings_sampler.stan.functions.table import TABLE, VECTORS
from hastings_sampler.stan.types import VECTOR, Type

# From the call's span, the arguments' types, and then the arguments.
Translation = Callable[..., Expression]
SYNTAX: dict[str, Translation] = {}


def _add(names: str, signatures: str, translation: Translation) -> None:
    TABLE.add(names, signatures, translation)
    SYNTAX.update(dict.fromkeys(names.split(), translation))


def _last_place(site: Site, start: Node, count: Node) -> Node:
    site.insist(count >= 0, "the number of elements is negative")
    return start + count - 1


def _run(start: Expression, count: Expression) -> Slice:
    return Slice(count.span, 0, start, Apply(count.span, 0, _last_place, (start, count)), None)


def _tail(span: Span, types: Sequence[Type], x: Expression, count: Expression) -> Expression:
    after = Apply(span, 0, lambda site, x: graph.data(x.shape[0] + 1.0), (x,))
    return pick(span, x, _run(joined(after, ("-", count)), count))


def _repeated(span: Span, types: Sequence[Type], x: Expression, *lengths: Expression) -> Expression:
    return Filled(span, 0, lengths, x)


def _rep_matrix(span: Span, types: Sequence[Type], x: Expression, *lengths: Expression) -> Expression:
    rows = Filled(span, 0, lengths, x)
    return Apply(span, 0, lambda site, rows: rows.T, (rows,)) if types[0] == VECTOR else rows


def _filled_with(value: float) -> Translation:
    return lambda span, types, length: Filled(span, 0, (length,), Number(span, 0, value))


_SEQUENCE, _PLACE = f"T:{VECTORS}|any[]", "matrix, int, int"
_add("head", f"{_SEQUENCE}, int -> T", lambda at, _, x, n: pick(at, x, _run(Number(at, 0, 1.0), n)))
_add("tail", f"{_SEQUENCE}, int -> T", _tail)
_add("segment", f"{_SEQUENCE}, int, int -> T", lambda at, _, x, i, n: pick(at, x, _run(i, n)))
_add("row", "matrix, int -> row_vector", lambda at, _, x, i: pick(at, x, i))
_add("col", "matrix, int -> vector", lambda at, _, x, j: pick(at, x, Slice(at, 0, None, None, None), j))
_add("sub_row", f"{_PLACE}, int -> row_vector", lambda at, _, x, i, j, n: pick(at, x, i, _run(j, n)))
_add("sub_col", f"{_PLACE}, int -> vector", lambda at, _, x, i, j, n: pick(at, x, _run(i, n), j))
_add(
    "block",
    f"{_PLACE}, int, int -> matrix",
    lambda at, _, x, i, j, m, n: pick(at, x, _run(i, m), _run(j, n)),
)

_add("rep_vector", "real, int -> vector", _repeated)
_add("rep_row_vector", "real, int -> row_vector", _repeated)
_add("rep_array", "T, int -> T[]; T, int, int -> T[,]; T, int, int, int -> T[,,]", _repeated)
_add("rep_matrix", f"real, int, int -> matrix; {VECTORS}, int -> matrix", _rep_matrix)

# The endings of the names that make a sequence, and the type of each.
KINDS = {"array": "real[]", "int_array": "int[]", "vector": "vector", "row_vector": "row_vector"}
for _ending, _type in KINDS.items():
    _add(f"zeros_{_ending}", f"int -> {_type}", _filled_with(0.0))
    _add(f"ones_{_ending}", f"int -> {_type}", _filled_with(1.0))
