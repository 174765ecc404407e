"""What the expansions of several functions share. None needs `floor` or a conversion, which can be slow."""

from collections.abc import Callable

import numpy as np

from hastings_sampler.graph.elementwise import reinterpret, where
from hastings_sampler.graph.loops import when
from hastings_sampler.graph.node import Array, Node, Operand

SIGN_BIT = -(2**63)


def special(name: str) -> Callable[..., Array]:
    """A function of scipy.special, which is slow to import and so is imported on first use."""

    def apply(*operands: Array) -> Array:
        import scipy.special

        return np.asarray(getattr(scipy.special, name)(*operands))

    return apply


def at_most(x: Node, bound: Operand) -> Node:
    """NaN stays NaN, here and in `at_least`."""
    return where(x > bound, bound, x)


def at_least(x: Node, bound: Operand) -> Node:
    return where(x < bound, bound, x)


def times_sign(value: Node, of: Node) -> Node:
    return reinterpret(reinterpret(value) ^ (reinterpret(of) & SIGN_BIT))


def leading_bits(x: Node) -> Node:
    """x cut to 26 bits. A product of two of these is exact, with a fused multiply-add or without."""
    return reinterpret(reinterpret(x) & -(2**27))


def nearest_whole(magnitude: Node) -> Node:
    return where(magnitude < 2.0**52, (magnitude + 2.0**52) - 2.0**52, magnitude)


def rarely(condition: Node, usual: Node, x: Node, mend: Callable[[Node, Node], Node]) -> Node:
    """`mend(usual, x)` where the condition holds. It costs nothing while no lane needs it."""
    values = {"y": usual, "x": x}
    return when(condition, values, lambda given: {**given, "y": mend(given["y"], given["x"])})["y"]
