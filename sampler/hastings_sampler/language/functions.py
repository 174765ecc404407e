"""The language's functions. A new one is a definition over graph values and a line in a table below.

A definition raises ValueError, with a sentence for the user, if its arguments don't fit.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node, Shape


def common_shape(*values: Node) -> Shape:
    try:
        return np.broadcast_shapes(*(value.shape for value in values))
    except ValueError:
        shapes = " and ".join(str(list(value.shape)) for value in values if value.shape)
        raise ValueError(
            f"The shapes {shapes} don't fit together: from the right, lengths must be equal or 1."
        ) from None


def known_integer(value: Node, what: str) -> int:
    if value.value is None:
        raise ValueError(f"{what} must be known from the data: it can't change with a variable or a loop.")
    if value.shape:
        raise ValueError(f"{what} must be one number, not an array of shape {list(value.shape)}.")
    if not (float(value.value).is_integer() and abs(float(value.value)) < 2**53):
        raise ValueError(f"{what} must be a whole number, not {float(value.value):g}.")
    return int(value.value)


def known_shape(value: Node, what: str) -> Shape:
    """From `n` or `[rows, columns]`."""
    lengths = [
        known_integer(each, what) for each in (value if value.ndim == 1 and value.size < 20 else [value])
    ]
    if any(length < 0 for length in lengths):
        raise ValueError(f"{what} can't be negative.")
    return tuple(lengths)


@dataclass(frozen=True)
class Function:
    build: Callable[..., Node]
    # With defaults, as `mean=0`. `axis` is an option, given only by name.
    parameters: str = "x"
    # The shape of the largest array that `build` makes, and its work, which are checked before it runs.
    largest: Callable[..., Shape] = common_shape
    work: Callable[..., float] = lambda *arguments: 0
    linear: bool = False


def _mean(x: Node, axis: int | None = None) -> Node:
    return graph.sum(x, axis) / graph.data(float(x.size if axis is None else x.shape[axis]))


def _cumsum(x: Node, axis: int | None = None) -> Node:
    if axis is None:
        return graph.cumsum(graph.flatten(x))
    order = list(range(x.ndim))
    order[0], order[axis] = order[axis], order[0]
    return graph.transpose(graph.cumsum(graph.transpose(x, order)), order)


def _length(x: Node) -> Node:
    if not x.shape:
        raise ValueError("`len` takes an array, and this is one number.")
    return graph.data(float(x.shape[0]))


def _range(start: Node, stop: Node | None = None, step: Node | None = None) -> range:
    bounds = [
        known_integer(each, "An argument of `arange`") for each in (start, stop, step) if each is not None
    ]
    if bounds[2:] == [0]:
        raise ValueError("The step can't be 0.")
    return range(*bounds)


def _arange(*bounds: Node) -> Node:
    numbers = _range(*bounds)
    return graph.data(np.arange(numbers.start, numbers.stop, numbers.step, dtype=float))


def _filled(value: float) -> Function:
    def shape(n: Node) -> Shape:
        return known_shape(n, "The length")

    return Function(lambda n: graph.broadcast(value, shape(n)), "n", shape)


def _square_of(n: Node) -> Shape:
    return (max(known_integer(n, "The size"), 0),) * 2


def _diag(x: Node) -> Node:
    if x.ndim == 1:
        return graph.where(graph.data(np.eye(x.size, dtype=bool)), x, 0.0)
    return graph.diagonal(_square(x, "`diag` takes a vector or a square matrix"))


def _square(matrix: Node, rule: str) -> Node:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(f"{rule}, not shape {list(matrix.shape)}.")
    return matrix


def _solve(matrix: Node, b: Node) -> Node:
    _square(matrix, "`solve` takes a square matrix")
    if not 1 <= b.ndim <= 2 or b.shape[0] != matrix.shape[0]:
        raise ValueError(f"A matrix of shape {list(matrix.shape)} can't be solved for shape {list(b.shape)}.")
    return graph.solve(matrix, b)


def _logdet(matrix: Node) -> Node:
    return graph.logdet(_square(matrix, "`logdet` takes a square matrix"))


def _product_shape(a: Node, b: Node) -> Shape:
    if not (1 <= a.ndim <= 2 and 1 <= b.ndim <= 2 and a.shape[-1] == b.shape[0]):
        raise ValueError(
            f"`@` can't multiply shapes {list(a.shape)} and {list(b.shape)}: it takes vectors and matrices, "
            "and the last length on the left must be the first on the right."
        )
    return a.shape[:-1] + b.shape[1:]


def _of_standard_score(function: Callable[[Node], Node]) -> Function:
    def build(x: Node, mean: Node, sd: Node) -> Node:
        if sd.value is not None and not (sd.value > 0).all():
            raise ValueError("`sd` must be positive.")
        return function((x - mean) * graph.where(sd > 0, 1 / sd, np.nan))

    return Function(build, "x, mean=0, sd=1")


def _factoring(matrix: Node, b: Node | None = None) -> float:
    return float(matrix.size**0.5 * (matrix.size + (0 if b is None else b.size)))


ELEMENTWISE_FUNCTIONS: dict[str, Function] = {
    "exp": Function(graph.exp),
    "log": Function(graph.log),
    "log1p": Function(graph.log1p),
    "expm1": Function(graph.expm1),
    "log10": Function(graph.log10),
    "sqrt": Function(graph.sqrt),
    "abs": Function(graph.absolute),
    "floor": Function(graph.floor),
    "sin": Function(graph.sin),
    "cos": Function(graph.cos),
    "tan": Function(graph.tan),
    "atan": Function(graph.atan),
    "atan2": Function(graph.atan2, "y, x"),
    "tanh": Function(graph.tanh),
    "erf": Function(graph.erf),
    "lgamma": Function(graph.lgamma),
    "logit": Function(graph.logit),
    "inv_logit": Function(graph.inv_logit),
    "softplus": Function(graph.softplus),
    "logaddexp": Function(graph.logaddexp, "a, b"),
    "minimum": Function(graph.minimum, "a, b"),
    "maximum": Function(graph.maximum, "a, b"),
    "where": Function(graph.where, "condition, a, b"),
    "normal_cdf": _of_standard_score(graph.normal_cdf),
    "normal_logcdf": _of_standard_score(graph.normal_logcdf),
}
FUNCTIONS: dict[str, Function] = ELEMENTWISE_FUNCTIONS | {
    "logsumexp": Function(graph.logsumexp, "x, axis"),
    "sum": Function(graph.sum, "x, axis", linear=True),
    "prod": Function(graph.prod, "x, axis"),
    "mean": Function(_mean, "x, axis", linear=True),
    "min": Function(graph.min, "x, axis"),
    "max": Function(graph.max, "x, axis"),
    "cumsum": Function(_cumsum, "x, axis", linear=True),
    "len": Function(_length),
    "arange": Function(_arange, "start, stop=, step=", lambda *bounds: (len(_range(*bounds)),)),
    "zeros": _filled(0.0),
    "ones": _filled(1.0),
    "eye": Function(lambda n: graph.data(np.eye(_square_of(n)[0])), "n", _square_of),
    "diag": Function(_diag, "x", lambda x: x.shape * 2 if x.ndim == 1 else (), linear=True),
    "outer": Function(
        lambda a, b: graph.flatten(a)[:, None] * graph.flatten(b), "a, b", lambda a, b: (a.size, b.size)
    ),
    "transpose": Function(graph.transpose, linear=True),
    "solve": Function(_solve, "A, b", lambda a, b: (), _factoring),
    "logdet": Function(_logdet, "A", work=_factoring),
}

OPERATORS: dict[str, Function] = {
    "+": Function(graph.add),
    "-": Function(graph.subtract),
    "*": Function(graph.multiply),
    "/": Function(graph.divide),
    "^": Function(graph.power),
    "@": Function(
        graph.matmul, largest=_product_shape, work=lambda a, b: a.size * np.prod(b.shape[1:], dtype=float)
    ),
}
COMPARISONS: dict[str, Function] = {
    "<": Function(graph.less),
    "<=": Function(graph.less_equal),
    ">": Function(lambda a, b: a > b),
    ">=": Function(lambda a, b: a >= b),
    "==": Function(graph.equal),
    "!=": Function(lambda a, b: ~graph.equal(a, b)),
}
