"""Owen's T(h, a), the integral of exp(-h^2 (1 + x^2) / 2) / (2 pi (1 + x^2)) over x from 0 to a."""

import math

import numpy as np

from hastings_sampler.graph.elementwise import Elementwise, equal, minimum, where
from hastings_sampler.graph.functions.logistic import exp_of_negative
from hastings_sampler.graph.functions.normal import erf, normal_cdf
from hastings_sampler.graph.functions.pieces import times_sign
from hastings_sampler.graph.node import Array, Node, constant, data


def _integrand(h: Node, x: Node) -> Node:
    return exp_of_negative(-0.5 * h * h * (1.0 + x * x)) / (2 * math.pi * (1.0 + x * x))


def _integral(h: Node, a: Node) -> Node:
    """For a <= 1, by the positive half of a Gauss-Legendre rule, up to where the integrand is negligible."""
    points, weights = np.polynomial.legendre.leggauss(40)
    end = minimum(a, 8.5 / h)
    terms = (float(w) * _integrand(h, float(x) * end) for x, w in zip(points[20:], weights[20:], strict=True))
    return where(h > 40.0, 0.0 * a, end * sum(terms, constant(0.0)))


def _derivative(t: Node, h: Node, a: Node) -> tuple[Node, Node]:
    by_h = exp_of_negative(-0.5 * h * h) * erf(a * h * math.sqrt(0.5)) * -((8 * math.pi) ** -0.5)
    return by_h, _integrand(h, a)


def _owens_t(h: Node, a: Node) -> Node:
    """Past a = 1 it is reflected, onto T(a h, 1 / a)."""
    wide, far = abs(a) > 1.0, where(equal(h, 0.0), 0.0, abs(a * h))
    part = _integral(where(wide, far, abs(h)), where(wide, 1.0 / abs(a), abs(a)))
    first, second = normal_cdf(-abs(h)), normal_cdf(-far)
    return times_sign(where(wide, 0.5 * (first + second) - first * second - part, part), a)


def _on_arrays(h: Array, a: Array) -> Array:
    """SciPy's version loses its digits where h is large and a is tiny."""
    return np.asarray(_owens_t(data(h), data(a)).value)


owens_t = Elementwise("owens_t", _on_arrays, _derivative, _owens_t, cost=900)
