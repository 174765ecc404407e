"""The gamma function, its log, and the derivatives of that.

`lgamma` and `digamma` take one log. Each is a ratio of polynomials below 8, with one step of the recurrence
below 1, and the asymptotic series from 8. Negative arguments are reflected, off the usual path.
"""

import math

import numpy as np

from hastings_sampler.graph.elementwise import (
    Elementwise,
    equal,
    floor,
    function,
    is_whole,
    multiply_add,
    reinterpret,
    where,
)
from hastings_sampler.graph.exponential import exp, log, polynomial
from hastings_sampler.graph.functions import coefficients
from hastings_sampler.graph.functions.pieces import nearest_whole, rarely, special
from hastings_sampler.graph.functions.trigonometry import sine_and_cosine
from hastings_sampler.graph.node import Array, Node

_ASYMPTOTIC = 8.0
# Nearer to 0 than this, the pole there is all that shows.
_NEAR_POLE = 2.0**-60
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


def _half_angle(magnitude: Node) -> tuple[Node, Node]:
    """The sine and cosine of half of pi times the distance from the nearest whole number."""
    return sine_and_cosine((magnitude - nearest_whole(magnitude)) * (math.pi / 2))


def _reflect_lgamma(mirrored: Node, magnitude: Node) -> Node:
    sine, cosine = _half_angle(magnitude)
    product = abs(sine * cosine) * magnitude
    return where(product > 0.0, -log(product * (2 / math.pi)) - mirrored, np.inf)


def _lgamma_scipy(x: Array) -> Array:
    return special("gammaln")(np.where(x == -np.inf, np.inf, x))


def _lgamma_derivative(y: Node, x: Node) -> tuple[Node]:
    return (digamma(x),)


@function(_lgamma_scipy, _lgamma_derivative, cost=84)
def lgamma(x: Node) -> Node:
    size = abs(x)
    large, below_one, logarithm = size >= _ASYMPTOTIC, size < 1.0, log(size)
    u = where(below_one, size, size - 1.0)
    top = u * (u - 1.0) * polynomial(u, coefficients.LGAMMA_TOP)
    ratio = where(large, 1.0, top) / where(large, size, polynomial(u, coefficients.LGAMMA_BOTTOM))
    series = multiply_add(ratio, polynomial(ratio * ratio, coefficients.STIRLING), 0.4189385332046728)
    small = ratio - where(below_one, logarithm, 0.0)
    value = where(large, multiply_add(size - 0.5, logarithm - 1.0, series), small)
    return rarely(x < -_NEAR_POLE, value, size, _reflect_lgamma)


def _reflect_digamma(mirrored: Node, magnitude: Node) -> Node:
    sine, cosine = _half_angle(magnitude)
    cotangent = where(equal(sine, 0.0), np.nan, (cosine - sine) * (cosine + sine) / (2.0 * sine * cosine))
    return where(magnitude < _NEAR_POLE, -mirrored, mirrored + 1.0 / magnitude + math.pi * cotangent)


def _digamma_derivative(y: Node, x: Node) -> tuple[Node]:
    return (trigamma(x),)


@function(special("digamma"), _digamma_derivative, cost=88)
def digamma(x: Node) -> Node:
    size = abs(x)
    below_one, inverse = size < 1.0, 1.0 / size
    u = where(below_one, size, size - 1.0)
    root, root_low = coefficients.DIGAMMA_ROOT
    ratio = polynomial(u, coefficients.DIGAMMA_TOP) / polynomial(u, coefficients.DIGAMMA_BOTTOM)
    small = multiply_add((u - (root - 1)) - root_low, ratio, where(below_one, -inverse, 0.0))
    series = multiply_add(inverse, polynomial(inverse * inverse, coefficients.DIGAMMA_TAIL), 0.5)
    value = where(size >= _ASYMPTOTIC, multiply_add(-inverse, series, log(size)), small)
    return rarely(reinterpret(x) < 0, value, size, _reflect_digamma)


def _reflect_trigamma(mirrored: Node, magnitude: Node) -> Node:
    sine, cosine = _half_angle(magnitude)
    return (math.pi / 2 / (sine * cosine)) ** 2 - (mirrored - 1.0 / (magnitude * magnitude))


def _trigamma_scipy(x: Array) -> Array:
    """SciPy takes time in the size of a negative argument, so that is reflected."""
    mirrored = special("polygamma")(1, np.where(x < 0, 1 - x, x))
    return np.where(x < 0, (np.pi / np.sin(np.pi * (x - np.rint(x)))) ** 2 - mirrored, mirrored)


@function(_trigamma_scipy, lambda y, x: (polygamma(2, x),), cost=130)
def trigamma(x: Node) -> Node:
    """Ten steps of the recurrence, and then the asymptotic series."""
    inverse = 1.0 / (abs(x) + 10.0)
    value = inverse + inverse * inverse * (0.5 + inverse * polynomial(inverse * inverse, _BERNOULLI))
    for step in reversed(range(10)):
        value += (abs(x) + step) ** -2
    return rarely(x < -_NEAR_POLE, value, abs(x), _reflect_trigamma)


# Only a third derivative of lgamma needs it, so kernels call out for it.
polygamma: Elementwise = Elementwise(
    "polygamma", special("polygamma"), lambda y, order, x: (0, polygamma(order + 1, x)), cost=400
)


@function(special("gamma"), lambda y, x: (y * digamma(x),), cost=120)
def tgamma(x: Node) -> Node:
    magnitude, whole = exp(lgamma(x)), is_whole(x)
    odd = (x - 2.0 * floor(0.5 * x) > 1.0) | (x > -1.0)
    signed = where((reinterpret(x) < 0) & odd, -magnitude, magnitude)
    return where(whole & (x < 0.0), np.nan, where(whole & (x > 0.0), nearest_whole(magnitude), signed))
