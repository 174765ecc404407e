"""What a function is, and the checks of arguments that functions share."""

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


def known_length(value: Node, what: str = "The length") -> int:
    known_integer(value, what)
    return known_shape(value, what)[0]


def valid(holds: Node, value: Node, rule: str) -> Node:
    """The value, or NaN unless every element holds. If data alone break the rule, it is refused."""
    if holds.value is not None and not holds.value.all():
        raise ValueError(rule)
    return graph.where(graph.all_true(holds), value, np.nan)


def is_whole_between(x: Node, least: float, most: float) -> Node:
    return (x >= least) & (x <= most) & graph.is_whole(x)


def no_larger(*values: Node) -> Shape:
    """For a function that makes nothing larger than its arguments, which needn't broadcast."""
    return ()


@dataclass(frozen=True)
class Function:
    build: Callable[..., Node]
    # With defaults, as `mean=0`. `axis` is an option, given only by name.
    parameters: str = "x"
    # The shape of the largest array that `build` makes, and its work, which are checked before it runs.
    largest: Callable[..., Shape] = common_shape
    work: Callable[..., float] = lambda *arguments: 0
    linear: bool = False
    # Whether `build` takes a Random before its arguments.
    draws: bool = False
