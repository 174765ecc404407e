"""Bessel functions of whole orders, for which kernels call out to SciPy. Any other order gives NaN."""

import numpy as np

from hastings_sampler.graph.elementwise import Elementwise
from hastings_sampler.graph.functions.pieces import special
from hastings_sampler.graph.node import Array, Node


def _bessel(name: str, in_scipy: str, below: float, above: float) -> Elementwise:
    """The derivative is `below` times the function of the order below, plus `above` times that above."""

    def numpy(order: Array, x: Array) -> Array:
        return special(in_scipy)(np.where(order % 1 == 0, order, np.nan), x)

    def derivative(y: Node, order: Node, x: Node) -> tuple[float, Node]:
        return 0, below * operation(order - 1, x) + above * operation(order + 1, x)

    operation = Elementwise(name, numpy, derivative, cost=400)
    return operation


bessel_j = _bessel("bessel_j", "jv", 0.5, -0.5)
bessel_y = _bessel("bessel_y", "yv", 0.5, -0.5)
bessel_k = _bessel("bessel_k", "kv", -0.5, -0.5)
