"""Products, linear algebra, covariance functions, hidden Markov models and sparse matrices."""

from collections.abc import Callable
from functools import partial

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.language.functions import FUNCTIONS
from hastings_sampler.language.functions.base import is_whole_between, known_length, valid
from hastings_sampler.language.functions.matrices import if_symmetric, square
from hastings_sampler.stan.functions.arrays import as_matrix
from hastings_sampler.stan.functions.table import TABLE, VECTORS
from hastings_sampler.stan.operators import divided_by_matrix
from hastings_sampler.stan.signatures import Call, language, same_size

_add, _product = partial(TABLE.add, call=True), language("@")
_ONE, _TWO = "matrix -> matrix", "matrix, matrix -> matrix"


def _dot(a: Node, b: Node) -> Node:
    same_size(a, b)
    return a @ b


def _dots(axis: int, call: Call, *both: Node) -> Node:
    same_size(*both)
    return graph.sum(as_matrix(call.types[0], both[0] * both[-1]), axis)


TABLE.add("dot_product", f"{VECTORS}, {VECTORS} -> real; real[], real[] -> real", _dot)
TABLE.add("dot_self", f"{VECTORS} -> real", lambda x: graph.sum(x * x))
for _axis, (_name, _type) in enumerate({"columns": "row_vector", "rows": "vector"}.items()):
    _add(f"{_name}_dot_product", f"T:{VECTORS}|matrix, T -> {_type}", partial(_dots, _axis))
    _add(f"{_name}_dot_self", f"{VECTORS}|matrix -> {_type}", partial(_dots, _axis))


def _fitted(diagonal: Node, length: int) -> Node:
    if diagonal.shape and diagonal.size != length:
        raise ValueError(f"The diagonal has {diagonal.size:,} elements, and the matrix needs {length:,}.")
    return diagonal


def _tcrossprod(call: Call, a: Node) -> Node:
    return _product(call, a, a.T)


def _quad_form(call: Call, a: Node, b: Node) -> Node:
    return _product(call, b.T, _product(call, square(a), b))


def _quad_form_sym(call: Call, a: Node, b: Node) -> Node:
    form = _quad_form(call, a, b)
    return if_symmetric(a, 0.5 * (form + form.T))


def _trace_of_product(a: Node, b: Node) -> Node:
    if a.shape != b.T.shape:
        raise ValueError(f"The product of sizes {list(a.shape)} and {list(b.shape)} is not a square matrix.")
    return graph.sum(a * b.T)


def _trace_quad_form(call: Call, a: Node, b: Node) -> Node:
    return graph.sum(b * _product(call, square(a), b))


def _trace_gen_quad_form(call: Call, d: Node, a: Node, b: Node) -> Node:
    return graph.sum(_product(call, b, square(d).T) * _product(call, square(a), b))


@TABLE.define("add_diag", f"matrix, real|{VECTORS} -> matrix")
def _add_diag(a: Node, extra: Node) -> Node:
    rows, columns = a.shape
    if _fitted(extra, min(a.shape)).shape:
        extra = graph.concatenate([extra, graph.zeros((columns - extra.size,))])
    return a + graph.where(graph.equal(graph.arange(rows)[:, None], graph.arange(columns)), extra, 0.0)


@TABLE.define("symmetrize_from_lower_tri", _ONE)
def _symmetrize(a: Node) -> Node:
    places = graph.arange(square(a).shape[0])
    return graph.where(places[:, None] >= places, a, a.T)


TABLE.add("diagonal", "matrix -> vector", graph.diagonal)
TABLE.add(
    "diag_pre_multiply", f"{VECTORS}, matrix -> matrix", lambda v, a: _fitted(v, a.shape[0])[:, None] * a
)
TABLE.add("diag_post_multiply", f"matrix, {VECTORS} -> matrix", lambda a, v: a * _fitted(v, a.shape[1]))
TABLE.add(
    "quad_form_diag",
    f"matrix, {VECTORS} -> matrix",
    lambda a, v: square(a) * (_fitted(v, a.shape[0])[:, None] * v),
)
TABLE.add("trace_dot", "matrix, matrix -> real", _trace_of_product)
_add("tcrossprod", _ONE, _tcrossprod)
_add("crossprod", _ONE, lambda call, a: _tcrossprod(call, a.T))
_add("multiply_lower_tri_self_transpose", _ONE, lambda call, a: _tcrossprod(call, graph.lower_triangle(a)))
_add("quad_form", f"{_TWO}; matrix, vector -> real", _quad_form)
_add("quad_form_sym", f"{_TWO}; matrix, vector -> real", _quad_form_sym)
_add("trace_quad_form", "matrix, matrix|vector -> real", _trace_quad_form)
_add("trace_gen_quad_form", "matrix, matrix, matrix -> real", _trace_gen_quad_form)
TABLE.share("diag_matrix", "vector -> matrix", "diag")
TABLE.share("trace", "matrix -> real")
_add(
    "identity_matrix",
    "int -> matrix",
    lambda call, n: language("eye")(call, graph.data(float(known_length(n)))),
)

_LEFT, _RIGHT = "matrix, T:vector|matrix -> T", "T:row_vector|matrix, matrix -> T"
_cholesky, _exp = language("cholesky"), language("matrix_exp")


def _lower_inverse(call: Call, factor: Node) -> Node:
    return language("solve_lower")(call, factor, graph.identity(factor.shape[0]))


def _chol2inv(call: Call, factor: Node) -> Node:
    lower = graph.equal(square(factor), graph.lower_triangle(factor))
    return valid(
        lower, _tcrossprod(call, _lower_inverse(call, factor).T), "The matrix must be lower triangular."
    )


def _right_tri_low(call: Call, b: Node, a: Node) -> Node:
    """With rows and columns reversed, the transpose of a lower triangle is a lower triangle."""
    return language("solve_lower")(call, a.T[::-1, ::-1], b.T[::-1])[::-1].T


TABLE.share("cholesky_decompose", _ONE, "cholesky")
TABLE.share("inverse matrix_exp", _ONE)
TABLE.share("generalized_inverse", _ONE, "pseudo_inverse")
TABLE.share("determinant", "matrix -> real", "det")
TABLE.share("log_determinant", "matrix -> real", "log_abs_det")
TABLE.share("matrix_power", "matrix, int -> matrix")
TABLE.share("mdivide_left_tri_low", _LEFT, "solve_lower")
TABLE.share("mdivide_left_spd", _LEFT, "solve_definite")
_add("mdivide_right", _RIGHT, divided_by_matrix)
_add("mdivide_right_spd", _RIGHT, lambda call, b, a: language("solve_definite")(call, a, b.T).T)
_add("mdivide_right_tri_low", _RIGHT, _right_tri_low)
_add("chol2inv", _ONE, _chol2inv)
_add("inverse_spd", _ONE, lambda call, a: _tcrossprod(call, _lower_inverse(call, _cholesky(call, a)).T))
_add(
    "log_determinant_spd",
    "matrix -> real",
    lambda call, a: 2 * graph.sum(graph.log(graph.diagonal(_cholesky(call, a)))),
)
_add("matrix_exp_multiply", _TWO, lambda call, a, b: _product(call, _exp(call, a), b))
_add("scale_matrix_exp_multiply", f"real, {_TWO}", lambda call, t, a, b: _product(call, _exp(call, t * a), b))


def _complete_qr(position: int, call: Call, a: Node) -> Node:
    call.allow((a.shape[0],) * 2, 2 * a.size * a.shape[0])
    return graph.qr(a, complete=True)[position] if a.size else language("qr_q")(call, a)


def _decomposition(name: str, parts: dict[str, Callable[..., Node]]) -> None:
    """Each part by its own name, and all together as a tuple."""
    types = ["vector" if "values" in each else "matrix" for each in parts]
    for (each, build), kind in zip(parts.items(), types, strict=True):
        _add(each, f"matrix -> {kind}", build)
    signature = f"matrix -> tuple({', '.join(types)})"
    _add(name, signature, lambda call, a: tuple(build(call, a) for build in parts.values()))


_decomposition("qr", {"qr_Q": partial(_complete_qr, 0), "qr_R": partial(_complete_qr, 1)})
_decomposition("qr_thin", {"qr_thin_Q": language("qr_q"), "qr_thin_R": language("qr_r")})
_decomposition("svd", {name: language(name.lower()) for name in ("svd_U", "singular_values", "svd_V")})
_decomposition(
    "eigendecompose_sym", {f"{name}_sym": language(name) for name in ("eigenvectors", "eigenvalues")}
)


def _covariance(names: str, scales: str, build: Callable[..., Node]) -> None:
    """Stan's second set of points follows the first, and ours comes last."""
    points = "T:real[]|vector[]|row_vector[]"
    _add(names, f"{points}, {scales} -> matrix", build)
    _add(
        names, f"{points}, T, {scales} -> matrix", lambda call, x, other, *rest: build(call, x, *rest, other)
    )


def _dot_product_cov(call: Call, x: Node, sd: Node, other: Node | None = None) -> Node:
    a, b = (each if each.ndim == 2 else each[:, None] for each in (x, x if other is None else other))
    return valid(sd >= 0, sd * sd, "The standard deviation can't be negative.") + _product(call, a, b.T)


for _name in ("exp_quad", "exponential", "matern32", "matern52"):
    _covariance(f"gp_{_name}_cov", "real, real|real[]", language(f"{_name}_cov"))
_covariance("cov_exp_quad", "real, real", language("exp_quad_cov"))
_covariance("gp_periodic_cov", "real, real, real", language("periodic_cov"))
_covariance("gp_dot_prod_cov", "real", _dot_product_cov)


def _markov(name: str, result: str, own: str, convert: Callable[[Node], Node]) -> None:
    """Stan has a column for each observation, where we have a row."""
    _add(
        name,
        f"matrix, matrix, vector -> {result}",
        lambda call, a, *rest: convert(language(own)(call, a.T, *rest)),
    )


_markov("hmm_marginal", "real", "hmm_marginal", lambda marginal: marginal)
_markov("hmm_hidden_state_prob", "matrix", "hmm_state_probabilities", graph.transpose)
_markov("hmm_latent_rng", "int[]", "hmm_states_rng", lambda states: states + 1)


def _sparse(rows: Node, columns: Node, w: Node, v: Node, u: Node) -> tuple[Node, Node]:
    """The row of each stored value, and the values, which are NaN if the arrays describe no matrix."""
    height, width = known_length(rows, "The number of rows"), known_length(columns, "The number of columns")
    if u.size != height + 1 or v.size != w.size:
        raise ValueError(
            f"{height:,} rows and {w.size:,} values need {height + 1:,} row starts and {w.size:,} columns, "
            f"not {u.size:,} and {v.size:,}."
        )
    rising = graph.all_true(u[1:] >= u[:-1]) & graph.equal(u[0], 1.0) & graph.equal(u[-1], w.size + 1.0)
    w = valid(rising, w, f"The row starts must rise from 1 to {w.size + 1:,}.")
    w = valid(is_whole_between(v, 1, width), w, f"Each column must be from 1 to {width:,}.")
    return graph.cumsum(graph.scatter(graph.zeros((w.size + 1,)), [u[1:] - 1], 1.0, add=True))[:-1], w


_SPARSE = "int, int, vector, int[], int[]"


@TABLE.define("csr_matrix_times_vector", f"{_SPARSE}, vector -> vector")
def _sparse_product(rows: Node, columns: Node, w: Node, v: Node, u: Node, b: Node) -> Node:
    row, w = _sparse(rows, columns, w, v, u)
    if b.size != known_length(columns):
        raise ValueError(f"The matrix has {known_length(columns):,} columns, and the vector {b.size:,} rows.")
    return FUNCTIONS["group_sum"].build(w * b[v - 1] if w.size else w, row, rows)


@TABLE.define("csr_to_dense_matrix", f"{_SPARSE} -> matrix", call=True)
def _dense(call: Call, rows: Node, columns: Node, w: Node, v: Node, u: Node) -> Node:
    (row, w), shape = _sparse(rows, columns, w, v, u), (known_length(rows), known_length(columns))
    call.allow(shape)
    return graph.scatter(graph.zeros(shape), [row, v - 1], w) if w.size else graph.zeros(shape)


@TABLE.define("csr_extract", "matrix -> tuple(vector, int[], int[])")
def _extract(a: Node) -> tuple[Node, ...]:
    if a.value is None:
        raise ValueError("The matrix must be known from the data, as its zeros decide the result's size.")
    rows, columns = np.nonzero(a.value)
    starts = np.searchsorted(rows, np.arange(a.shape[0] + 1))
    return tuple(map(graph.data, (a.value[rows, columns], columns + 1.0, starts + 1.0)))


TABLE.add("csr_extract_w", "matrix -> vector", lambda a: _extract(a)[0])
TABLE.add("csr_extract_v", "matrix -> int[]", lambda a: _extract(a)[1])
TABLE.add("csr_extract_u", "matrix -> int[]", lambda a: _extract(a)[2])
