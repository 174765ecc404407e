"""Functions of matrices. One that needs a symmetric or positive definite matrix gives NaN for any other."""

import math
from collections.abc import Callable

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node, Shape
from hastings_sampler.graph.symmetry import is_surely_symmetric
from hastings_sampler.language.functions.base import (
    Function,
    is_whole_between,
    known_integer,
    no_larger,
    valid,
)

# How far an element may be from its mirror image: as a share of its size, or of 1 if that is more.
_ASYMMETRY = 1e-8


def matrix(a: Node) -> Node:
    if a.ndim != 2:
        raise ValueError(f"This takes a matrix, not shape {list(a.shape)}.")
    return a


def square(a: Node) -> Node:
    if a.ndim != 2 or a.shape[0] != a.shape[1]:
        raise ValueError(f"This takes a square matrix, not shape {list(a.shape)}.")
    return a


def if_symmetric(a: Node, value: Node) -> Node:
    if a.value is None and is_surely_symmetric(a):
        return value
    apart = abs(square(a) - a.T) > _ASYMMETRY * graph.maximum(abs(a), 1.0)
    return valid(~apart, value, "The matrix must be symmetric.")


def _cholesky(a: Node) -> Node:
    """A failure at any pivot reaches the last."""
    factor = graph.cholesky(square(a))
    return valid(
        graph.flatten(factor)[-1:] > 0, if_symmetric(a, factor), "The matrix must be positive definite."
    )


def _factoring(a: Node, b: Node | None = None) -> float:
    return float(min(a.shape, default=1) * (a.size + (0 if b is None else b.size)))


def _solving(solve: Callable[[Node, Node], Node]) -> Function:
    def build(a: Node, b: Node) -> Node:
        if not 1 <= b.ndim <= 2 or b.shape[0] != square(a).shape[0]:
            raise ValueError(f"A matrix of shape {list(a.shape)} can't be solved for shape {list(b.shape)}.")
        return solve(a, b)

    return Function(build, "A, b", no_larger, _factoring)


def _of_square(build: Callable[[Node], Node], passes: int = 1) -> Function:
    return Function(lambda a: build(square(a)), "A", work=lambda a: passes * _factoring(a))


def _part(decompose: Callable[[Node], tuple[Node, ...]], position: int, passes: int) -> Function:
    def build(a: Node) -> Node:
        if not matrix(a).size:
            raise ValueError("An empty matrix can't be decomposed.")
        return decompose(a)[position]

    return Function(build, "A", work=lambda a: passes * _factoring(a))


def _eigen(a: Node) -> tuple[Node, ...]:
    return tuple(if_symmetric(a, part) for part in graph.eigh(square(a)))


def _pseudo_inverse(a: Node) -> Node:
    """Singular values that are lost in the rounding of the largest count as 0."""
    if not matrix(a).size:
        return a.T
    u, values, v = graph.svd(a)
    return (v * graph.where(values <= values[0] * (max(a.shape) * 2.0**-52), 0.0, 1 / values)) @ u.T


def _matrix_power(a: Node, n: Node) -> Node:
    if n.shape:
        raise ValueError("The power must be one number.")
    rule = "The power must be a whole number from 0 to 2^31 - 1."
    return valid(is_whole_between(n, 0, 2**31 - 1), graph.matrix_power(square(a), n), rule)


def _powering(a: Node, n: Node) -> float:
    return 2 * _factoring(a) * (31 if n.value is None else math.log2(np.fmax(n.value, 2).max(initial=2)))


def _square_of(n: Node) -> Shape:
    return (max(known_integer(n, "The size"), 0),) * 2


def _diag(x: Node) -> Node:
    if x.ndim != 1 and (x.ndim != 2 or x.shape[0] != x.shape[1]):
        raise ValueError(f"`diag` takes a vector or a square matrix, not shape {list(x.shape)}.")
    return graph.diagonal_matrix(x) if x.ndim == 1 else graph.diagonal(x)


def _product_shape(a: Node, b: Node) -> Shape:
    if not (1 <= a.ndim <= 2 and 1 <= b.ndim <= 2 and a.shape[-1] == b.shape[0]):
        raise ValueError(
            f"Shapes {list(a.shape)} and {list(b.shape)} have no matrix product: it takes vectors and "
            "matrices, and the last length on the left must be the first on the right."
        )
    return a.shape[:-1] + b.shape[1:]


PRODUCT = Function(
    graph.matmul, largest=_product_shape, work=lambda a, b: a.size * float(math.prod(b.shape[1:]))
)
MATRIX_FUNCTIONS: dict[str, Function] = {
    "eye": Function(lambda n: graph.identity(_square_of(n)[0]), "n", _square_of),
    "diag": Function(_diag, "x", lambda x: x.shape * 2 if x.ndim == 1 else (), linear=True),
    "outer": Function(
        lambda a, b: graph.flatten(a)[:, None] * graph.flatten(b), "a, b", lambda a, b: (a.size, b.size)
    ),
    "transpose": Function(graph.transpose, linear=True),
    "trace": Function(lambda a: graph.sum(graph.diagonal(matrix(a))), "A", linear=True),
    "lower_triangle": Function(lambda a: graph.lower_triangle(matrix(a)), "A", linear=True),
    "solve": _solving(graph.solve),
    "solve_lower": _solving(graph.solve_lower),
    "solve_definite": _solving(lambda a, b: graph.solve_cholesky(_cholesky(a), b)),
    "cholesky": _of_square(_cholesky),
    "inverse": _of_square(graph.inverse, 2),
    "det": _of_square(graph.det),
    "logdet": _of_square(graph.logdet),
    "log_abs_det": _of_square(graph.log_abs_det),
    "matrix_exp": _of_square(graph.matrix_exp, 10),
    "matrix_power": Function(_matrix_power, "A, n", no_larger, _powering),
    "pseudo_inverse": Function(_pseudo_inverse, "A", work=lambda a: 10 * _factoring(a)),
    "eigenvalues": _part(_eigen, 0, 2),
    "eigenvectors": _part(_eigen, 1, 2),
    "qr_q": _part(graph.qr, 0, 2),
    "qr_r": _part(graph.qr, 1, 2),
    "svd_u": _part(graph.svd, 0, 3),
    "singular_values": _part(graph.svd, 1, 3),
    "svd_v": _part(graph.svd, 2, 3),
}
