"""Products, factorisations and solves. A matrix that is singular or indefinite gives NaN or infinity."""

import contextlib
import math
from collections.abc import Callable

import numpy as np

from hastings_sampler.graph import arrays
from hastings_sampler.graph.composite import Composite
from hastings_sampler.graph.node import Array, Node, Shape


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


def _square(a: Shape) -> Shape:
    if len(a) != 2 or a[0] != a[1]:
        raise ValueError(f"shape {a} is not that of a square matrix")
    return a


def _solution_shape(a: Shape, b: Shape) -> Shape:
    return _product_shape(_square(a), b)


def _each_lane(function: Callable[..., Array]) -> Callable[..., Array]:
    """A NumPy routine, lane by lane, with NaN where it refuses. The result has its last operand's shape."""

    def apply(*operands: Array) -> Array:
        result = np.full((max(map(len, operands)), *operands[-1].shape[1:]), np.nan)
        for lane in range(len(result)):
            with contextlib.suppress(np.linalg.LinAlgError):
                result[lane] = function(*(operand[lane % len(operand)] for operand in operands))
        return result

    return apply


def _logdet_numpy(a: Array) -> Array:
    sign, magnitude = np.linalg.slogdet(a)
    return np.where(sign < 0, np.nan, magnitude)


matmul = Composite(
    "matmul",
    _product_shape,
    _product_numpy,
    lambda a, b: math.prod(a + b[1:]),
    _product,
    _product_pullback,
)
# Along the first axis.
cumsum = Composite("cumsum", lambda a: a, lambda a: np.cumsum(a, 1), math.prod)
# The lower factor. It reads only the lower triangle.
cholesky = Composite("cholesky", _square, _each_lane(np.linalg.cholesky), lambda a: a[0] ** 3 / 3)
# solve_lower(L, b) is L^-1 b, for a vector or a matrix b. It reads only the lower triangle.
solve_lower = Composite(
    "solve_lower",
    _solution_shape,
    _each_lane(lambda a, b: np.linalg.solve(np.tril(a), b)),
    lambda a, b: a[0] * math.prod(b),
)
solve = Composite(
    "solve", _solution_shape, _each_lane(np.linalg.solve), lambda a, b: a[0] ** 3 + a[0] * math.prod(b)
)
# The log of the determinant: NaN where that is negative.
logdet = Composite("logdet", lambda a: _square(a)[2:], _logdet_numpy, lambda a: a[0] ** 3)


def diagonal(matrix: Node) -> Node:
    return arrays.flatten(matrix)[:: _square(matrix.shape)[0] + 1]
