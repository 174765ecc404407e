"""Operations on large matrices, rewritten as "routine" nodes, which call BLAS and LAPACK.

Those take one chain at a time. So a graph gets routines only if it gains by being one-chain code throughout.
That follows from its shapes, and then a chain's bits depend on no count of lanes.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from hastings_sampler import graph
from hastings_sampler.codegen import lapack
from hastings_sampler.codegen.lapack import Routine
from hastings_sampler.codegen.unrolling import LEAST_SPREAD
from hastings_sampler.graph import Node, Shape
from hastings_sampler.graph.arrays import REDUCTIONS, slice_ranges
from hastings_sampler.graph.node import make
from hastings_sampler.graph.symmetry import is_surely_symmetric
from hastings_sampler.graph.traverse import own_work, total_over

# A routine that reads nothing from its own buffer starts it with this.
_UNREAD = graph.constant(0.0)
# For each operation, the shortest side at which a routine beats lanes that are full of chains.
_LARGE = {
    **dict.fromkeys(("matmul", "matrix_exp", "solve", "det", "logdet", "log_abs_det"), 16),
    **dict.fromkeys(("cholesky", "cholesky_cotangent", "solve_lower"), 32),
    **dict.fromkeys(("thin_q", "eigen", "svd"), 18),
}
# And that at which it beats one-chain code.
_LARGE_ALONE = 8
# The time that one-chain code loses, for each unit that the lanes would take: on long rows, and on the rest.
_SPREAD_LOSS, _SCALAR_LOSS = 0.25, 5


def _side(node: Node) -> int:
    if node.op in ("matmul", "solve_lower") and node.ndim < 2:
        return 0
    return min(length for arg in node.args if arg.ndim == 2 for length in arg.shape)


def _is_large(node: Node) -> bool:
    return node.op in _LARGE and _side(node) >= _LARGE[node.op]


def _gain(node: Node) -> float:
    if _is_large(node):
        # A routine that is barely large enough saves little.
        return own_work(node) * (1 - 0.75 * _LARGE[node.op] / _side(node))
    rows = node.args[0] if node.op in REDUCTIONS or node.op in _LARGE else node
    spread = (0, *rows.shape)[-1] >= LEAST_SPREAD and node.op not in ("scatter", "call")
    return -own_work(node) * (_SPREAD_LOSS if spread else _SCALAR_LOSS)


def gains_by_routines(outputs: Sequence[Node]) -> bool:
    return any(map(_is_large, graph.ordered(outputs))) and total_over(outputs, _gain) > 0


def has_routines(nodes: Iterable[Node]) -> bool:
    return any(node.op == "routine" for node in nodes)


def _routine(routine: Routine, shape: Shape, *operands: Node) -> Node:
    return make("routine", operands, routine, shape, "real")


def turned(matrix: Node) -> Node | None:
    """The transpose, if that is what lies by rows in memory."""
    if matrix.op == "transpose":
        return matrix.args[0]
    if matrix.op == "where" and matrix.ndim == 2 and not (matrix.args[0].shape or matrix.args[2].shape):
        inner = turned(matrix.args[1])
        return None if inner is None else graph.where(matrix.args[0], inner, matrix.args[2])
    return None


def _stored(matrix: Node) -> tuple[Node, bool]:
    """The matrix or its transpose, whichever is sooner read, and whether it is the second."""
    flipped = False
    while (other := turned(matrix)) is not None:
        matrix, flipped = other, not flipped
    return matrix, flipped


def _product(a: Node, b: Node) -> Node:
    (left, left_flipped), (right, right_flipped) = _stored(a), _stored(b)
    shape = a.shape[0], b.shape[1]
    if left is right and left_flipped != right_flipped:
        return _routine(Routine(lapack.gram, (left_flipped,)), shape, _UNREAD, left)
    return _routine(Routine(lapack.product, (left_flipped, right_flipped)), shape, _UNREAD, left, right)


def _cholesky(a: Node) -> Node:
    upper = a if is_surely_symmetric(a) else a.T
    return _routine(Routine(lapack.cholesky, triangle="upper"), a.shape, upper).T


def _cholesky_cotangent(cotangent: Node, factor: Node) -> Node:
    routine = Routine(lapack.cholesky_cotangent, triangle="lower")
    return graph.lower_triangle(_routine(routine, factor.shape, cotangent, factor.T), 0.5)


def _is_reversal(node: Node) -> bool:
    whole = node.op == "slice" and node.shape == node.args[0].shape
    return whole and all(step == -1 for _, step in node.attr)


def _solve_triangle(a: Node, b: Node, *, lower: bool) -> Node:
    (matrix, flipped), (sides, by_columns) = _stored(a), _stored(b)
    routine = Routine(lapack.solve_triangle, (lower, flipped, by_columns))
    solved = _routine(routine, sides.shape, sides, matrix)
    return solved.T if by_columns else solved


def _solve_lower(a: Node, b: Node) -> Node:
    if _is_reversal(a):
        return _solve_triangle(a.args[0], b[::-1], lower=False)[::-1]
    return _solve_triangle(a, b, lower=True)


def _lu(a: Node) -> Node:
    """One node for a matrix and its transpose, so that a gradient factors nothing again."""
    return _routine(Routine(lapack.lu), (a.shape[0] + 1, a.shape[0]), _stored(a)[0])


def _solve(a: Node, b: Node) -> Node:
    if b.value is not None and b.shape == a.shape and np.array_equal(b.value, np.eye(a.shape[0])):
        inverse = _routine(Routine(lapack.invert), _lu(a).shape, _lu(a))[:-1]
        return inverse.T if _stored(a)[1] else inverse
    sides = b.T if b.ndim == 2 else b[None]
    solved = _routine(Routine(lapack.solve_lu, (_stored(a)[1],)), sides.shape, sides, _lu(a))
    return graph.reshape(solved.T, b.shape)


def _pivots(a: Node) -> Node:
    """Their product is the determinant."""
    table, rows = _lu(a), graph.arange(a.shape[0])
    swapped_with = (graph.reinterpret(table[-1][rows >> 1]) >> (32 * (rows & 1))) & 0xFFFFFFFF
    return graph.where(graph.equal(swapped_with, rows + 1), 1.0, -1.0) * table[rows, rows]


def _log_abs_det(a: Node) -> Node:
    return graph.sum(graph.log(abs(_pivots(a))))


def _logdet(a: Node) -> Node:
    signs = graph.where(_pivots(a) < 0.0, -1.0, _pivots(a) > 0.0)
    return graph.where(graph.prod(signs) < 0.0, np.nan, _log_abs_det(a))


def _thin_q(a: Node) -> Node:
    height, width = a.shape
    table = _routine(Routine(lapack.qr), (width + 1, height), a.T)
    return (table[:width] * graph.where(table[width, :width] < 0.0, -1.0, 1.0)[:, None]).T


def _spectrum(write: Callable[..., None], rows: int, a: Node) -> tuple[Node, Node]:
    """A decomposition's table, and 1 or else NaN. LAPACK may hang or print if it is given an infinity."""
    finite = graph.all_true(graph.is_finite(a))
    table = _routine(Routine(write, (True,)), (rows, a.shape[1]), graph.where(finite, a, 0.0))
    return table, graph.where(finite, 1.0, np.nan)


def _eigen(a: Node) -> Node:
    table, valid = _spectrum(lapack.eigen, a.shape[0] + 1, a)
    return graph.concatenate([table[-1:] * valid, (table[:-1] * valid).T])


def _svd(a: Node) -> Node:
    height, width = a.shape
    table, valid = _spectrum(lapack.svd, 2 * height + width + 1, a)
    parts = table[-1:], table[2 * height : -1].T, table[height : 2 * height]
    return graph.concatenate([part * valid for part in parts])


_REWRITES: dict[str, Callable[..., Node]] = {
    "matmul": _product,
    "cholesky": _cholesky,
    "cholesky_cotangent": _cholesky_cotangent,
    "solve_lower": _solve_lower,
    "solve": _solve,
    "det": lambda a: graph.prod(_pivots(a)),
    "logdet": _logdet,
    "log_abs_det": _log_abs_det,
    "thin_q": _thin_q,
    "eigen": _eigen,
    "svd": _svd,
}


def with_routines(node: Node) -> Node | None:
    """None for an operation that is better written out."""
    if node.op not in _REWRITES:
        return None
    side = node.shape[0] if node.op == "solve_lower" else _side(node)
    return _REWRITES[node.op](*node.args) if side >= _LARGE_ALONE else None


def without_unread_vectors(outputs: Sequence[Node]) -> list[Node]:
    """Eigenvalues and singular values, which are a table's last row, are far sooner found alone."""
    firsts: dict[Node, float] = defaultdict(lambda: math.inf)
    for node in graph.ordered(outputs):
        for arg in node.args:
            if arg.op == "routine" and arg.attr.write in (lapack.eigen, lapack.svd):
                firsts[arg] = min(firsts[arg], min(slice_ranges(node)[0]) if node.op == "slice" else 0)
    for table in [table for table, first in firsts.items() if first == table.shape[0] - 1][::-1]:
        alone = _routine(table.attr._replace(flags=(False,)), table.shape, *table.args)
        outputs = graph.substitute(outputs, {table: alone})
    return list(outputs)
