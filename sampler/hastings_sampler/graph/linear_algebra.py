"""Products, factorisations and solves. A matrix that is singular or indefinite gives NaN or infinity."""

import contextlib
import math
from collections.abc import Callable

import numpy as np

from hastings_sampler.graph import arrays
from hastings_sampler.graph.composite import Composite
from hastings_sampler.graph.elementwise import convert, equal, sqrt, where
from hastings_sampler.graph.exponential import log
from hastings_sampler.graph.gradient import value_and_gradient
from hastings_sampler.graph.loops import Values, repeat, scan
from hastings_sampler.graph.node import Array, Node, Shape, data
from hastings_sampler.pausing import reserve


def _product_shape(a: Shape, b: Shape) -> Shape:
    if not (1 <= len(a) <= 2 and 1 <= len(b) <= 2 and a[-1] == b[0]):
        raise ValueError(f"shapes {a} and {b} can't be multiplied as matrices")
    return a[:-1] + b[1:]


def _product_numpy(a: Array, b: Array) -> Array:
    product = (a if a.ndim == 3 else a[:, None]) @ (b if b.ndim == 3 else b[..., None])
    return product.reshape(len(product), *a.shape[1:-1], *b.shape[2:])


def _product(a: Node, b: Node) -> Node:
    return arrays.sum(arrays.reshape(a, a.shape + (1,) * (b.ndim - 1)) * b, a.ndim - 1)


def _product_pullback(cotangent: Node, product: Node, a: Node, b: Node) -> tuple[Node, Node]:
    if b.ndim == 1:
        return (cotangent * b, cotangent * a) if a.ndim == 1 else (cotangent[:, None] * b, cotangent @ a)
    if a.ndim == 1:
        return b @ cotangent, a[:, None] * cotangent
    return cotangent @ b.T, a.T @ cotangent


def square_shape(a: Shape) -> Shape:
    if len(a) != 2 or a[0] != a[1]:
        raise ValueError(f"shape {a} is not that of a square matrix")
    return a


def _solution_shape(a: Shape, b: Shape) -> Shape:
    return _product_shape(square_shape(a), b)


def each_lane(
    function: Callable[..., Array], shape: Callable[[Shape], Shape] = tuple
) -> Callable[..., Array]:
    """A NumPy routine, lane by lane, with NaN where it refuses. `shape` is from its last operand's."""

    def apply(*operands: Array) -> Array:
        result = np.full((max(map(len, operands)), *shape(operands[-1].shape[1:])), np.nan)
        for lane in range(len(result)):
            with contextlib.suppress(np.linalg.LinAlgError, ValueError):
                result[lane] = function(*(operand[lane % len(operand)] for operand in operands))
        return result

    return apply


def _logdet_numpy(a: Array) -> Array:
    sign, magnitude = np.linalg.slogdet(a)
    return np.where(sign < 0, np.nan, magnitude)


def _cumsum(a: Node) -> Node:
    def add_row(index: Node, carried: Values) -> tuple[Values, Values]:
        running = {"sum": carried["sum"] + a[index]}
        return running, running

    return scan(a.shape[0], {"sum": arrays.zeros(a.shape[1:])}, add_row)[1]["sum"]


def _less_terms(start: Node, count: Node, term: Callable[[Node], Node], typical: float) -> Node:
    """`start` minus the first `count` terms."""
    return repeat(count, {"rest": start}, lambda k, c: {"rest": c["rest"] - term(k)}, typical=typical)["rest"]


def _fill_rows(shape: Shape, row: Callable[[Node, Node], Node]) -> Node:
    """The array whose row i is `row(i, the array so far)`."""

    def fill(index: Node, carried: Values) -> Values:
        return {"rows": arrays.scatter(carried["rows"], [index], row(index, carried["rows"]))}

    return repeat(shape[0], {"rows": arrays.zeros(shape)}, fill)["rows"]


def _cholesky(a: Node) -> Node:
    size = a.shape[0]

    def column(j: Node, columns: Node) -> Node:
        rest = _less_terms(a.T[j], j, lambda k: columns[k] * columns[k, j], size / 2)
        return where(arrays.arange(size) >= j, rest * (1 / sqrt(rest[j])), 0.0)

    return _fill_rows(a.shape, column).T


def _is_wide(b: Node) -> bool:
    """Whether there are so many right sides that one product with the inverse beats solving for them."""
    return b.ndim == 2 and b.shape[1] > 8 * b.shape[0]


def _solve_lower(a: Node, b: Node) -> Node:
    if _is_wide(b):
        return (b.T @ solve_lower(a, np.eye(b.shape[0])).T).T

    def unknown(i: Node, x: Node) -> Node:
        return _less_terms(b[i], i, lambda k: a[i, k] * x[k], a.shape[0] / 2) * (1 / a[i, i])

    return _fill_rows(b.shape, unknown)


def solve_upper(a: Node, b: Node) -> Node:
    """It reads only the upper triangle."""
    return solve_lower(a[::-1, ::-1], b[::-1])[::-1]


def _eliminate(matrix: Node) -> tuple[Node, Node]:
    """Gaussian elimination, each lane with its own pivots: the upper triangle, and the permutation's sign."""
    size = matrix.shape[0]
    rows = arrays.arange(size)

    def clear_column(j: Node, carried: Values) -> Values:
        before = carried["matrix"]
        sizes = where(rows >= j, abs(before.T[j]), -1.0)
        pivot = convert(arrays.min(where(sizes < arrays.max(sizes), np.inf, rows)), "integer")
        top = before[pivot]
        swapped = where(equal(rows, pivot)[:, None], before[j], before)
        factors = swapped.T[j] * where(equal(top[j], 0.0), 0.0, 1 / top[j])
        below = where((rows > j)[:, None], swapped - factors[:, None] * top, before)
        sign = where(equal(pivot, j), carried["sign"], -carried["sign"])
        return {"matrix": where(equal(rows, j)[:, None], top, below), "sign": sign}

    after = repeat(size - 1, {"matrix": matrix, "sign": 1.0}, clear_column)
    return after["matrix"], after["sign"]


def _columns(b: Node) -> Node:
    return b if b.ndim == 2 else b[:, None]


def _solve(a: Node, b: Node) -> Node:
    if _is_wide(b):
        return (b.T @ inverse(a).T).T
    upper, _ = _eliminate(arrays.concatenate([a.T, _columns(b).T]).T)
    return arrays.reshape(solve_upper(upper[:, : a.shape[0]], upper[:, a.shape[0] :]), b.shape)


def _logdet(a: Node) -> Node:
    upper, sign = _eliminate(a)
    pivots = diagonal(upper)
    signs = where(pivots < 0.0, -1.0, pivots > 0.0)
    return where(sign * arrays.prod(signs) < 0.0, np.nan, arrays.sum(log(abs(pivots))))


def _det(a: Node) -> Node:
    upper, sign = _eliminate(a)
    return sign * arrays.prod(diagonal(upper))


def lower_triangle(matrix: Node, on_diagonal: float = 1.0) -> Node:
    rows, columns = arrays.arange(matrix.shape[0])[:, None], arrays.arange(matrix.shape[1])
    if on_diagonal == 1:
        return where(rows >= columns, matrix, 0.0)
    return where(rows > columns, matrix, where(equal(rows, columns), on_diagonal * matrix, 0.0))


def _through_factor(cotangent: Node, factor: Node) -> Node:
    """Murray, "Differentiation of the Cholesky decomposition" (2016)."""
    inner = lower_triangle(factor.T @ lower_triangle(cotangent), 0.5)
    whole = solve_upper(factor.T, solve_upper(factor.T, inner).T)
    return lower_triangle(whole + whole.T, 0.5)


def _through_columns(cotangent: Node, factor: Node) -> Node:
    """The same in a quarter of the work, from the symmetric S with tril(S @ factor) = tril(cotangent)."""
    size = factor.shape[0]
    rows = arrays.arange(size)

    def fill(done: Node, carried: Values) -> Values:
        j, later = size - 1 - done, carried["S"]
        column, scale = factor.T[j], 1 / factor[j, j]
        below = _less_terms(cotangent.T[j], done, lambda k: later[j + 1 + k] * column[j + 1 + k], size / 2)
        below = below * scale
        corner = (cotangent[j, j] - arrays.sum(where(rows > j, below * column, 0.0))) * scale
        row = where(rows > j, below, where(equal(rows, j), corner, 0.0))
        return {"S": arrays.scatter(arrays.scatter(later, [j], row), [rows, j], row)}

    return lower_triangle(repeat(size, {"S": arrays.zeros(factor.shape)}, fill)["S"], 0.5)


def _through_factor_pullback(outer: Node, result: Node, cotangent: Node, factor: Node) -> tuple[Node, Node]:
    return (
        value_and_gradient(lambda x: arrays.sum(outer * _through_factor(x, factor)), cotangent)[1],
        value_and_gradient(lambda x: arrays.sum(outer * _through_factor(cotangent, x)), factor)[1],
    )


def _through_factor_numpy(cotangent: Array, factor: Array) -> Array:
    inner = np.tril(factor.T @ np.tril(cotangent))
    whole = np.linalg.solve(factor.T, np.linalg.solve(factor.T, inner + np.tril(inner, -1).T).T)
    return np.asarray(np.tril(whole) - np.diag(np.diag(whole)) / 2)


def _negative_outer(a: Node, b: Node) -> Node:
    return (-a)[:, None] * b if b.ndim == 1 else -a @ b.T


def _solve_lower_pullback(cotangent: Node, x: Node, a: Node, b: Node) -> tuple[Node, Node]:
    back = solve_upper(a.T, cotangent)
    return lower_triangle(_negative_outer(back, x)), back


def _solve_pullback(cotangent: Node, x: Node, a: Node, b: Node) -> tuple[Node, Node]:
    back = solve(a.T, cotangent)
    return _negative_outer(back, x), back


matmul = Composite(
    "matmul",
    _product_shape,
    _product_numpy,
    lambda a, b: math.prod(a + b[1:]),
    _product,
    _product_pullback,
)
# Along the first axis.
cumsum: Composite = Composite(
    "cumsum",
    lambda a: a,
    lambda a: np.cumsum(a, 1),
    math.prod,
    _cumsum,
    lambda cotangent, sums, a: (cumsum(cotangent[::-1])[::-1],),
)
# The lower factor. It reads only the lower triangle.
cholesky = Composite(
    "cholesky",
    square_shape,
    each_lane(np.linalg.cholesky),
    lambda a: a[0] ** 3 / 2,
    _cholesky,
    lambda cotangent, factor, a: (_cholesky_cotangent(cotangent, factor),),
)
_cholesky_cotangent: Composite = Composite(
    "cholesky_cotangent",
    lambda cotangent, factor: factor,
    each_lane(_through_factor_numpy),
    lambda cotangent, factor: factor[0] ** 3 / 2,
    _through_columns,
    _through_factor_pullback,
)
# solve_lower(L, b) is L^-1 b, for a vector or a matrix b. It reads only the lower triangle.
solve_lower = Composite(
    "solve_lower",
    _solution_shape,
    each_lane(lambda a, b: np.linalg.solve(np.tril(a), b)),
    lambda a, b: a[0] * math.prod(b),
    _solve_lower,
    _solve_lower_pullback,
)
solve = Composite(
    "solve",
    _solution_shape,
    each_lane(np.linalg.solve),
    lambda a, b: a[0] ** 3 + a[0] * math.prod(b),
    _solve,
    _solve_pullback,
)
# The log of the determinant: NaN where that is negative.
logdet = Composite(
    "logdet",
    lambda a: square_shape(a)[2:],
    _logdet_numpy,
    lambda a: a[0] ** 3,
    _logdet,
    lambda cotangent, result, a: (cotangent * inverse(a.T),),
)
log_abs_det = Composite(
    "log_abs_det",
    logdet.shape,
    lambda a: np.linalg.slogdet(a)[1],
    logdet.cost,
    lambda a: arrays.sum(log(abs(diagonal(_eliminate(a)[0])))),
    logdet.pullback,
)
det = Composite(
    "det",
    logdet.shape,
    np.linalg.det,
    logdet.cost,
    _det,
    lambda cotangent, result, a: (cotangent * result * inverse(a.T),),
)


def diagonal(matrix: Node) -> Node:
    return arrays.flatten(matrix)[:: matrix.shape[1] + 1][: min(matrix.shape)]


def diagonal_matrix(vector: Node) -> Node:
    return where(np.eye(vector.size, dtype=bool), vector, 0.0)


def identity(size: int) -> Node:
    reserve(8 * size**2)
    return data(np.eye(size))


def inverse(a: Node) -> Node:
    return solve(a, identity(a.shape[0]))


def solve_cholesky(factor: Node, b: Node) -> Node:
    """(L L')^-1 b."""
    return solve_upper(factor.T, solve_lower(factor, b))
