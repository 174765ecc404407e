"""Circular functions and their inverses."""

import math

import numpy as np

from hastings_sampler.graph.elementwise import (
    convert,
    equal,
    function,
    multiply_add,
    reinterpret,
    sqrt,
    where,
)
from hastings_sampler.graph.exponential import ROUNDER, polynomial
from hastings_sampler.graph.functions.coefficients import ATAN, COSINE, HALF_PI, SINE, TWO_OVER_PI
from hastings_sampler.graph.functions.pieces import rarely, times_sign
from hastings_sampler.graph.loops import Values, repeat
from hastings_sampler.graph.node import Array, Node, as_node

# Below this, a count of quarter turns has 20 bits, so its products with the parts of HALF_PI are exact.
_FAR = 2.0**20
_LIMB = 2**32 - 1


def sine_and_cosine(r: Node) -> tuple[Node, Node]:
    """For |r| <= pi / 4."""
    z = r * r
    return multiply_add(r * z, polynomial(z, SINE), r), multiply_add(z, polynomial(z, COSINE), 1.0)


def _turned_sine(r: Node, quarters: Node) -> Node:
    """sin(r + quarters pi / 2), from the two lowest bits of `quarters`."""
    sine, cosine = sine_and_cosine(r)
    return times_sign(where(equal(quarters & 1, 0), sine, cosine), reinterpret(quarters << 62))


def _near_sine(x: Node, quarters: int) -> Node:
    """By Cody and Waite's reduction."""
    shifted = multiply_add(x, 2 / math.pi, ROUNDER)
    r = x
    for part in HALF_PI:
        r = multiply_add(shifted - ROUNDER, -part, r)
    return _turned_sine(r, reinterpret(shifted) + quarters)


def _limb_of_two_over_pi(number: Node) -> Node:
    word = as_node(0)
    for position, bits in enumerate(TWO_OVER_PI):
        word = where(equal(number >> 1, position), bits, word)
    return where(equal(number & 1, 0), word >> 32, word & _LIMB)


def _quarter_turns(magnitude: Node) -> tuple[Node, Node]:
    """Payne and Hanek's reduction: (2 magnitude / pi) mod 4, as two words with the point after two bits.

    It is long multiplication of the mantissa by the 192 bits of 2 / pi that matter, lowest limb first.
    """
    bits = reinterpret(magnitude)
    mantissa, first_bit = (bits & (2**52 - 1)) | 2**52, (bits >> 52) - 1013

    def multiply_limb(index: Node, carried: Values) -> Values:
        aligned = _limb_of_two_over_pi((first_bit >> 5) + 6 - index)
        limb = (((aligned << 32) | carried["aligned"]) << (first_bit & 31)) >> 32
        product = (mantissa & _LIMB) * limb + (carried["carry"] & _LIMB)
        return {
            "aligned": aligned,
            "carry": (product >> 32) + (carried["carry"] >> 32) + (mantissa >> 32) * limb,
            "high": (carried["high"] >> 32) | (product << 32),
            "low": (carried["low"] >> 32) | (carried["high"] << 32),
        }

    after = repeat(7, dict.fromkeys(("aligned", "carry", "high", "low"), 0), multiply_limb)
    return after["high"], after["low"]


def _sine_or_cosine(x: Array, quarters: Array) -> Array:
    return np.where(quarters, np.cos(x), np.sin(x))


@function(_sine_or_cosine, None, cost=400)
def far_sine(x: Node, quarters: Node) -> Node:
    """sin(x + quarters pi / 2), for 0 or 1 quarters and a finite x of any size from _FAR."""
    high, low = _quarter_turns(abs(x))
    fraction = convert((high << 2) | (low >> 62), "real") + convert((low << 2) >> 1, "real") * 2.0**-63
    turns = ((high + 2**61) >> 62) + convert(quarters, "integer")
    value = _turned_sine(fraction * (math.pi * 2.0**-65), turns)
    return where(equal(quarters, 0.0), times_sign(value, x), value)


def _is_far(x: Node) -> Node:
    return (abs(x) >= _FAR) & (abs(x) < np.inf)


def _sin_derivative(y: Node, x: Node) -> tuple[Node]:
    return (cos(x),)


@function(np.sin, _sin_derivative, cost=32)
def sin(x: Node) -> Node:
    return rarely(_is_far(x), _near_sine(x, 0), x, lambda _, x: far_sine(x, 0.0))


@function(np.cos, lambda y, x: (-sin(x),), cost=32)
def cos(x: Node) -> Node:
    return rarely(_is_far(x), _near_sine(x, 1), x, lambda _, x: far_sine(x, 1.0))


@function(np.tan, lambda y, x: (1 + y * y,), cost=46)
def tan(x: Node) -> Node:
    near = _near_sine(x, 0) / _near_sine(x, 1)
    return rarely(_is_far(x), near, x, lambda _, x: far_sine(x, 0.0) / far_sine(x, 1.0))


def _angle(rise: Node, run: Node, backwards: Node) -> Node:
    """The angle in [0, pi] of a direction, as a count of eighth turns plus or minus atan(t), |t| <= 1/2."""
    steep = rise > run
    less, more = where(steep, run, rise), where(steep, rise, run)
    diagonal = (less + less > more) | equal(less, np.inf)
    half = where(more > 1.0, 0.5, 1.0)
    t = where(diagonal, (less - more) * half, less) / where(diagonal, less * half + more * half, more)
    t = where(equal(less, more), 0.0, t)
    eighths = where(diagonal, 1.0, 0.0)
    eighths = where(steep, 2.0 - eighths, eighths)
    eighths, t = where(backwards, 4.0 - eighths, eighths), where(steep ^ backwards, -t, t)
    rest = multiply_add(t * (t * t), polynomial(t * t, ATAN), eighths * (sum(HALF_PI[1:]) / 2))
    return multiply_add(eighths, HALF_PI[0] / 2, t + rest)


@function(np.arctan, lambda y, x: (1 / (1 + x * x),), cost=46)
def atan(x: Node) -> Node:
    return times_sign(_angle(abs(x), as_node(1.0), as_node(False)), x)


def _atan2_derivative(angle: Node, y: Node, x: Node) -> tuple[Node, Node]:
    inverse = 1 / (x * x + y * y)
    return x * inverse, -(y * inverse)


@function(np.arctan2, _atan2_derivative, cost=54)
def atan2(y: Node, x: Node) -> Node:
    return times_sign(_angle(abs(y), abs(x), reinterpret(x) < 0), y)


def _cosine_from_sine(x: Node) -> Node:
    return sqrt((1.0 - x) * (1.0 + x))


@function(np.arcsin, lambda y, x: (1 / _cosine_from_sine(x),), cost=70)
def asin(x: Node) -> Node:
    return atan2(x, _cosine_from_sine(x))


@function(np.arccos, lambda y, x: (-1 / _cosine_from_sine(x),), cost=70)
def acos(x: Node) -> Node:
    return atan2(_cosine_from_sine(x), x)


def _hypot_derivative(length: Node, x: Node, y: Node) -> tuple[Node, Node]:
    """0 at the origin, as with `sqrt`."""
    divisor = where(equal(length, 0.0), 1.0, length)
    return x / divisor, y / divisor


@function(np.hypot, _hypot_derivative, cost=28)
def hypot(x: Node, y: Node) -> Node:
    size = abs(x) + abs(y)
    scale = where(size > 1e150, 2.0**-600, where(size < 1e-150, 2.0**600, 1.0))
    length = sqrt((scale * x) * (scale * x) + (scale * y) * (scale * y)) / scale
    return where(equal(abs(x), np.inf) | equal(abs(y), np.inf), np.inf, length)
