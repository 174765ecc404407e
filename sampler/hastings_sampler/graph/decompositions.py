"""The QR, singular value and symmetric eigenvalue decompositions.

A vector's sign is free. Here the first of its elements that isn't nearly 0 is positive.
"""

import numpy as np

from hastings_sampler.graph import arrays
from hastings_sampler.graph.composite import Composite
from hastings_sampler.graph.elementwise import convert, equal, sqrt, where
from hastings_sampler.graph.linear_algebra import (
    diagonal_matrix,
    each_lane,
    identity,
    lower_triangle,
    solve_upper,
    square_shape,
)
from hastings_sampler.graph.loops import Values, repeat, scan, while_loop
from hastings_sampler.graph.node import Array, Node, constant, data
from hastings_sampler.graph.sorting import argsort

# Jacobi's method converges quadratically, so after a sweep whose cosines were all this small it is done.
_ORTHOGONAL = 1e-14
_MOST_SWEEPS, _USUAL_SWEEPS = 60, 8


def _inverse_or_zero(x: Node, values: Node) -> Node:
    """0 where x is lost in the rounding of the largest of the values, as its inverse would be noise."""
    return where(abs(x) <= 1e-13 * arrays.max(abs(values)), 0.0, 1 / x)


def _reflected(rows: Node, normal: Node) -> Node:
    return rows - (rows @ normal)[:, None] * normal


def _householder(a: Node, columns: int) -> Node:
    """The first columns of Q, for a matrix that isn't wide. The reflections are LAPACK's."""
    height, width = a.shape
    places = arrays.arange(height)

    def clear_column(k: Node, carried: Values) -> tuple[Values, Values]:
        pivot, below = carried["rows"][k, k], where(places > k, carried["rows"][k], 0.0)
        rest = arrays.sum(below * below)
        top = pivot + where(pivot < 0.0, -1.0, 1.0) * sqrt(pivot * pivot + rest)
        normal = where(equal(places, k), top, below) * where(rest > 0.0, sqrt(2 / (top * top + rest)), 0.0)
        sign = where((pivot < 0.0) ^ (rest > 0.0), -1.0, 1.0)
        return {"rows": _reflected(carried["rows"], normal)}, {"normal": normal, "sign": sign}

    steps = scan(width, {"rows": a.T}, clear_column)[1]
    signs = arrays.concatenate([steps["sign"], arrays.broadcast(1.0, (columns - width,))])
    start = {"rows": where(equal(places[:columns, None], places), signs[:, None], 0.0)}
    normals = steps["normal"][::-1]
    return repeat(width, start, lambda k, c: {"rows": _reflected(c["rows"], normals[k])})["rows"].T


def _q_numpy(a: Array, *, complete: bool = False) -> Array:
    q, r = np.linalg.qr(a, "complete" if complete else "reduced")
    q[:, : a.shape[1]] *= np.where(np.diagonal(r) < 0, -1, 1)
    return q


def _q_pullback(cotangent: Node, q: Node, a: Node) -> tuple[Node]:
    """Seeger et al., "Auto-differentiating linear algebra" (2017)."""
    inner = lower_triangle(cotangent.T @ q, 0.5)
    return (solve_upper(q.T @ a, (cotangent - q @ (inner + inner.T)).T).T,)


_thin_q = Composite(
    "thin_q",
    lambda a: a,
    each_lane(_q_numpy),
    lambda a: 4 * a[0] * a[1] ** 2,
    lambda a: _householder(a, a.shape[1]),
    _q_pullback,
)


def qr(a: Node, *, complete: bool = False) -> tuple[Node, Node]:
    """Q and R, whose diagonal isn't negative. Q is square if `complete`, and else no wider than `a`."""
    height, width = a.shape
    if not complete or height <= width:
        q = _thin_q(a[:, :height])
    else:
        q = _householder(a, height) if a.value is None else data(_q_numpy(a.value, complete=True))
    return q, lower_triangle(a.T @ q).T


def _orthogonalised(rows: Node, length: int) -> Node:
    """The rows, rotated in pairs until their first `length` elements are orthogonal: Hestenes (1958).

    The pairs are those of a round-robin tournament, so each round rotates all the rows at once.
    """
    count, half = rows.shape[0], (rows.shape[0] + 1) // 2
    ring = [*range(1, half), *reversed(range(half, 2 * half))]
    seats = np.arange(2 * half)
    seats[ring] = np.roll(ring, 1)

    def play_round(index: Node, carried: Values) -> Values:
        top, bottom = carried["rows"][:half], carried["rows"][half:]
        x, y = top[:, :length], bottom[:, :length]
        xx, yy, xy = arrays.sum(x * x, 1), arrays.sum(y * y, 1), arrays.sum(x * y, 1)
        gap, skew = 0.5 * (yy - xx), xy * xy > _ORTHOGONAL**2 * xx * yy + 1e-280
        radius = sqrt(gap * gap + xy * xy)
        tangent = where(xy * xy > 1e-300, xy / where(gap < 0.0, gap - radius, gap + radius), 0.0)
        cosine = 1 / sqrt(1.0 + tangent * tangent)
        c, s = cosine[:, None], (cosine * tangent)[:, None]
        rotated = arrays.concatenate([c * top - s * bottom, s * top + c * bottom])
        return {"rows": rotated[seats], "skew": carried["skew"] | arrays.any_true(skew)}

    def sweep(index: Node, carried: Values) -> Values:
        return repeat(2 * half - 1, {"rows": carried["rows"], "skew": False}, play_round)

    padded = arrays.concatenate([rows, arrays.zeros((count % 2, rows.shape[1]))])
    start = {"rows": padded, "skew": constant(True)}
    after = while_loop(lambda c: c["skew"], start, sweep, limit=_MOST_SWEEPS, typical=_USUAL_SWEEPS)
    return where(after["skew"], np.nan, after["rows"][:count])


def _scale_of(a: Node) -> Node:
    """What brings the elements within 1, or else is NaN."""
    largest = arrays.max(abs(a))
    return 1 / where(equal(largest, 0.0), 1.0, largest) + 0.0 * arrays.sum(a)


def _eigen(a: Node) -> Node:
    """Shifted to be well positive, the matrix has its eigenvectors for singular vectors."""
    scaled = a * _scale_of(a)
    shift = 2 * sqrt(arrays.sum(scaled * scaled)) + 1e-3
    rows = _orthogonalised(scaled + shift * identity(a.shape[0]), a.shape[0])
    vectors = rows * (1 / sqrt(arrays.sum(rows * rows, 1)))[:, None]
    values = arrays.sum((vectors @ a) * vectors, 1)
    order = argsort(values)
    return arrays.concatenate([values[order][None], vectors[order].T])


def _eigen_pullback(cotangent: Node, result: Node, a: Node) -> tuple[Node]:
    values, vectors = result[0], result[1:]
    turning = (vectors.T @ cotangent[1:]) * _inverse_or_zero(values - values[:, None], values)
    # The skew part is vast between close values and has no effect, but its rounding would have.
    return (vectors @ (0.5 * (turning + turning.T) + diagonal_matrix(cotangent[0])) @ vectors.T,)


# The eigenvalues as a first row, over the eigenvectors.
_eigen_table = Composite(
    "eigen",
    lambda a: (square_shape(a)[0] + 1, a[0]),
    each_lane(lambda a: np.vstack(np.linalg.eigh(np.asarray_chkfinite(a))), lambda a: (a[0] + 1, a[0])),
    lambda a: 6 * _USUAL_SWEEPS * a[0] ** 3,
    _eigen,
    _eigen_pullback,
)


def _signs(vectors: Node) -> Node:
    places = convert(arrays.arange(vectors.shape[0]), "real")[:, None]
    positive, negative = (arrays.min(where(x > 1e-8, places, np.inf), 0) for x in (vectors, -vectors))
    return where(negative < positive, -1.0, 1.0)


def eigh(a: Node) -> tuple[Node, Node]:
    """The rising eigenvalues of the mean of a matrix and its transpose, and the eigenvectors as columns."""
    table = _eigen_table(0.5 * (a + a.T))
    return table[0], table[1:] * _signs(table[1:])


def _svd(a: Node) -> Node:
    height, width = a.shape
    scale = _scale_of(a)
    rows = _orthogonalised(arrays.concatenate([a * scale, identity(width)]).T, height)
    lengths = sqrt(arrays.sum(rows[:, :height] * rows[:, :height], 1))
    order = argsort(-lengths)
    columns = rows[order].T
    # A column of length 0 has no direction of its own, and gets one from the QR decomposition.
    return arrays.concatenate([(lengths[order] / scale)[None], columns[height:], _thin_q(columns[:height])])


def _svd_numpy(a: Array) -> Array:
    u, values, vt = np.linalg.svd(np.asarray_chkfinite(a), full_matrices=False)
    return np.vstack([values, vt.T, u])


def _svd_parts(table: Node) -> tuple[Node, Node, Node]:
    return table[1 + table.shape[1] :], table[0], table[1 : 1 + table.shape[1]]


def _svd_pullback(cotangent: Node, result: Node, a: Node) -> tuple[Node]:
    """Townsend, "Differentiating the singular value decomposition" (2016)."""
    (u, values, v), (by_u, by_values, by_v) = _svd_parts(result), _svd_parts(cotangent)
    left, right = u.T @ by_u, v.T @ by_v
    turning = (left - left.T) * values + values[:, None] * (right - right.T)
    by_gap, by_sum = (_inverse_or_zero(values + side * values[:, None], values) for side in (-1, 1))
    outside = (by_u - u @ left) * _inverse_or_zero(values, values)
    return ((u @ (turning * by_gap * by_sum + diagonal_matrix(by_values)) + outside) @ v.T,)


# For a matrix that isn't wide: the singular values as a first row, over V, over U.
_svd_table = Composite(
    "svd",
    lambda a: (1 + a[1] + a[0], a[1]),
    each_lane(_svd_numpy, lambda a: (1 + a[1] + a[0], a[1])),
    lambda a: 6 * _USUAL_SWEEPS * (a[0] + a[1]) * a[1] ** 2,
    _svd,
    _svd_pullback,
)


def svd(a: Node) -> tuple[Node, Node, Node]:
    """The thin U, the falling singular values, and V, with a = U diag(values) V'."""
    wide = a.shape[0] < a.shape[1]
    u, values, v = _svd_parts(_svd_table(a.T if wide else a))
    u, v = (v, u) if wide else (u, v)
    return u * _signs(v), values, v * _signs(v)
