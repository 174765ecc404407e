"""The two real branches of Lambert's W, which solves w exp(w) = x."""

import math
from collections.abc import Callable

import numpy as np

from hastings_sampler.graph.elementwise import equal, function, sqrt, where
from hastings_sampler.graph.exponential import exp, log, polynomial
from hastings_sampler.graph.functions.logistic import log1p
from hastings_sampler.graph.functions.pieces import special
from hastings_sampler.graph.loops import Values, repeat
from hastings_sampler.graph.node import Array, Node

_BRANCH_POINT = -1 / math.e
# W in powers of p = +-sqrt(2 (e x + 1)): Corless et al., "On the Lambert W function" (1996), 4.22.
_SERIES = (-1, 1, -1 / 3, 11 / 72, -43 / 540, 769 / 17280)


def _scipy(branch: int) -> Callable[[Array], Array]:
    def apply(x: Array) -> Array:
        inside = (x > _BRANCH_POINT) & ((x <= 0) | (branch == 0))
        w = special("lambertw")(np.where(x == 0, 0.0, x), branch, 1e-15).real
        return np.where(inside, w, np.where(x == _BRANCH_POINT, -1.0, np.nan))

    return apply


def _solve(x: Node, sign: float, guess: Node) -> Node:
    """Newton's method on w + log(w / x) = 0, from the series near the branch point and else from a guess."""
    p = sign * sqrt(2 * math.e * (x - _BRANCH_POINT))
    start = where(x < -0.25, polynomial(p, _SERIES), guess)

    def improve(index: Node, carried: Values) -> Values:
        w = carried["w"]
        log_ratio = log(x / w) if sign > 0 else log(-x) - log(-w)
        return {"w": w + (log_ratio - w) * (w / (1.0 + w))}

    exact = (abs(p) < 4e-3) | equal(x, 0.0)
    return where(exact, start, repeat(5, {"w": start}, improve)["w"])


def _derivative(w: Node, x: Node) -> tuple[Node]:
    return (1 / (x + exp(w)),)


@function(_scipy(0), _derivative, cost=400)
def lambert_w0(x: Node) -> Node:
    """The branch from -1 upwards, for x >= -1/e."""
    rough = log1p(x)
    return where(x < np.inf, _solve(x, 1.0, rough * (1.0 - log1p(rough) / (2.0 + rough))), x)


@function(_scipy(-1), _derivative, cost=500)
def lambert_wm1(x: Node) -> Node:
    """The branch from -1 downwards, for -1/e <= x <= 0."""
    rough = log(-x)
    return _solve(x, -1.0, rough - log(1.0 - rough))
