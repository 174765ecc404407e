"""Rounding to whole numbers, and the remainder of a division."""

import numpy as np

from hastings_sampler.graph.elementwise import convert, floor, function, reinterpret, where
from hastings_sampler.graph.functions.pieces import at_least, leading_bits, times_sign
from hastings_sampler.graph.loops import Values, while_loop
from hastings_sampler.graph.node import Node, Operand


def ceil(x: Operand) -> Node:
    return 0.0 - floor(-convert(x, "real"))


def trunc(operand: Operand) -> Node:
    x = convert(operand, "real")
    return where(x < 0.0, ceil(x), floor(x))


def round(operand: Operand) -> Node:
    """A half goes away from zero, as in C."""
    x = convert(operand, "real")
    below = floor(abs(x))
    magnitude = below + (abs(x) - below >= 0.5)
    return where(x < 0.0, 0.0 - magnitude, magnitude)


@function(np.fmod, lambda r, x, y: (1, -round((x - r) / y)), cost=40)
def fmod(x: Node, y: Node) -> Node:
    """With the sign of x. Long division by 24 bits at a time is exact. A quotient past 1e440 gives NaN."""

    def divide(index: Node, carried: Values) -> Values:
        rest = carried["rest"]
        places = (reinterpret(rest) >> 52) - (reinterpret(abs(y)) >> 52) - 23
        divisor = reinterpret(reinterpret(abs(y)) + (at_least(places, 0) << 52))
        digit, high = floor(rest / divisor), leading_bits(divisor)
        rest = (rest - digit * high) - digit * (divisor - high)
        return {"rest": where(rest < 0.0, rest + divisor, rest)}

    start = {"rest": where((abs(x) < np.inf) & (abs(y) > 0.0), abs(x), np.nan)}
    rest = while_loop(lambda c: c["rest"] >= abs(y), start, divide, limit=64)["rest"]
    return where(rest < abs(y), times_sign(rest, x), np.nan)
