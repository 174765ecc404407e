"""Functions that make, rearrange and summarise arrays."""

import math
from collections.abc import Callable

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node, Shape
from hastings_sampler.language.functions.base import (
    Function,
    is_whole_between,
    known_integer,
    known_length,
    known_shape,
    no_larger,
    valid,
)
from hastings_sampler.pausing import reserve


def _count(x: Node, axis: int | None) -> int:
    return x.size if axis is None else x.shape[axis]


def _mean(x: Node, axis: int | None = None) -> Node:
    return graph.sum(x, axis) / graph.data(float(_count(x, axis)))


def _variance(x: Node, axis: int | None = None) -> Node:
    """Of a sample, so the divisor is n - 1."""
    gaps = x - (_mean(x) if axis is None else _mean(x, axis)[*(slice(None),) * axis, None])
    return graph.sum(gaps * gaps, axis) / graph.data(float(max(_count(x, axis) - 1, 0)))


def _swapped(x: Node, first: int, second: int) -> Node:
    order = list(range(x.ndim))
    order[first], order[second] = order[second], order[first]
    return graph.transpose(x, order)


def _along(build: Callable[[Node], Node], own: int) -> Callable[..., Node]:
    """From a function along its `own` axis, one along any axis, or else of all the elements in a row."""

    def along(x: Node, axis: int | None = None) -> Node:
        return build(graph.flatten(x)) if axis is None else _swapped(build(_swapped(x, own, axis)), own, axis)

    return along


def _shares(build: Callable[[Node, int], Node]) -> Function:
    def shares(x: Node, axis: int | None = None) -> Node:
        return graph.reshape(build(graph.flatten(x), 0), x.shape) if axis is None else build(x, axis)

    return Function(shares, "x, axis")


def _sorting(x: Node, *others: Node) -> float:
    return 8 * x.size * math.log2(x.size + 1)


def _quantile(x: Node, p: Node) -> Node:
    """Linear between neighbours: Hyndman and Fan's type 7."""
    if not x.size:
        raise ValueError("An empty array has no quantiles.")
    ordered, place = graph.sort(graph.flatten(x)), p * graph.data(x.size - 1.0)
    below, above, share = ordered[graph.floor(place)], ordered[graph.ceil(place)], place - graph.floor(place)
    value = graph.where(share > 0, (1 - share) * below + share * above, below)
    value = graph.where(graph.any_true(graph.is_nan(x)), np.nan, value)
    return valid((p >= 0) & (p <= 1), value, "A quantile's probability must be from 0 to 1.")


def _group_sum(x: Node, group: Node, n: Node) -> Node:
    if group.ndim != 1 or x.shape[:1] != group.shape:
        raise ValueError(f"Shape {list(x.shape)} needs one group for each row, not {list(group.shape)}.")
    sums = graph.zeros(_group_shape(x, group, n))
    added = graph.scatter(sums, [group], x, add=True) if sums.size else sums
    rule = f"Each group must be a whole number from 0 to {sums.shape[0] - 1}."
    return valid(is_whole_between(group, 0, sums.shape[0] - 1), added, rule)


def _group_shape(x: Node, group: Node, n: Node) -> Shape:
    return (known_length(n, "The number of groups"), *x.shape[1:])


def _reshape(x: Node, shape: Node) -> Node:
    lengths = known_shape(shape, "A length")
    if math.prod(lengths) != x.size:
        raise ValueError(f"{x.size:,} elements don't fill the shape {list(lengths)}.")
    return graph.reshape(x, lengths)


def _concatenate(x: Node, y: Node, axis: int = 0) -> Node:
    """One with an axis fewer than the other is a single row or column."""
    axes = max(x.ndim, y.ndim, 1)
    a, b = (each[*(slice(None),) * axis, None] if axis <= each.ndim < axes else each for each in (x, y))
    if a.ndim != b.ndim or _swapped(a, 0, axis).shape[1:] != _swapped(b, 0, axis).shape[1:]:
        raise ValueError(f"The sizes {list(x.shape)} and {list(y.shape)} don't fit together to be joined.")
    return _swapped(graph.concatenate([_swapped(a, 0, axis), _swapped(b, 0, axis)]), 0, axis)


def _linspace(start: Node, stop: Node, n: Node) -> Node:
    if start.shape or stop.shape:
        raise ValueError("Each end must be one number.")
    count = known_length(n)
    steps = graph.arange(count)
    return graph.where(steps < count - 1, start + steps * ((stop - start) / max(count - 1, 1)), stop)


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
    reserve(8 * len(numbers))
    return graph.data(np.arange(numbers.start, numbers.stop, numbers.step, dtype=float))


def _filled(value: float) -> Function:
    def shape(n: Node) -> Shape:
        return known_shape(n, "The length")

    return Function(lambda n: graph.broadcast(value, shape(n)), "n", shape)


ARRAY_FUNCTIONS: dict[str, Function] = {
    "logsumexp": Function(graph.logsumexp, "x, axis"),
    "sum": Function(graph.sum, "x, axis", linear=True),
    "prod": Function(graph.prod, "x, axis"),
    "mean": Function(_mean, "x, axis", linear=True),
    "min": Function(graph.min, "x, axis"),
    "max": Function(graph.max, "x, axis"),
    "variance": Function(_variance, "x, axis"),
    "sd": Function(lambda x, axis=None: graph.sqrt(_variance(x, axis)), "x, axis"),
    "norm": Function(lambda x, axis=None: graph.sqrt(graph.sum(x * x, axis)), "x, axis"),
    "softmax": _shares(graph.softmax),
    "log_softmax": _shares(graph.log_softmax),
    "cumsum": Function(_along(graph.cumsum, 0), "x, axis", linear=True),
    "sort": Function(_along(graph.sort, -1), "x, axis", work=_sorting),
    "argsort": Function(
        _along(lambda x: graph.convert(graph.argsort(x), "real"), -1), "x, axis", work=_sorting
    ),
    "quantile": Function(_quantile, "x, p", no_larger, _sorting),
    "group_sum": Function(_group_sum, "x, group, n", _group_shape, linear=True),
    "shape": Function(lambda x: graph.data(np.array(x.shape, float))),
    "flatten": Function(graph.flatten, linear=True),
    "reshape": Function(_reshape, "x, shape", lambda x, shape: known_shape(shape, "A length"), linear=True),
    "concatenate": Function(_concatenate, "x, y, axis", lambda x, y: (x.size + y.size,), linear=True),
    "linspace": Function(_linspace, "start, stop, n", lambda start, stop, n: (known_length(n),), linear=True),
    "len": Function(_length),
    "arange": Function(_arange, "start, stop=, step=", lambda *bounds: (len(_range(*bounds)),)),
    "zeros": _filled(0.0),
    "ones": _filled(1.0),
}
