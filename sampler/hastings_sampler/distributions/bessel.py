"""The modified Bessel function in the densities of the von Mises and the noncentral chi-squared."""

from functools import cache

from numpy.polynomial import Polynomial

from hastings_sampler import graph
from hastings_sampler.distributions.logs import LOG_ROOT_TWO_PI, factorial_remainder
from hastings_sampler.graph import Node
from hastings_sampler.graph.exponential import polynomial
from hastings_sampler.graph.functions.iterated import iterated

# The power series serves where hypot(order, z) is less than this, and Debye's expansion elsewhere.
# With these numbers of terms, both are within about 1e-12.
_SWITCH, _SERIES_TERMS, _DEBYE_TERMS = 30.0, 42, 8


@iterated(cost=600)
def log_scaled_bessel(b: Node, z: Node) -> Node:
    """log(Gamma(b) (z/2)^(1 - b) I_(b-1)(z) exp(-z)) for b > 0 and z >= 0. It is 0 at z = 0."""
    near = (b - 1) * (b - 1) + z * z < _SWITCH**2
    # Each side gets a harmless argument where it isn't used, so that the gradient stays finite.
    return graph.where(near, _series(b, graph.where(near, z, 0.0)), _debye(b, graph.where(near, _SWITCH, z)))


def _series(b: Node, z: Node) -> Node:
    quarter_square, total = 0.25 * z * z, graph.constant(1.0)
    for k in range(_SERIES_TERMS, 0, -1):
        total = graph.multiply_add(total, quarter_square * (1 / (k * (b + (k - 1)))), 1.0)
    return graph.log(total) - z


@cache
def _debye_polynomials() -> list[list[float]]:
    """U_k(p) / p^k as coefficients in p^2, by the recurrence of DLMF 10.41.9."""
    p, current, rows = Polynomial([0, 1]), Polynomial([1]), []
    for k in range(_DEBYE_TERMS + 1):
        rows.append(current.coef[k::2].tolist())
        current = p**2 * (1 - p**2) * current.deriv() / 2 + ((1 - 5 * p**2) * current).integ() / 8
    return rows


def _debye(b: Node, z: Node) -> Node:
    """DLMF 10.41.3, arranged so that nothing large cancels."""
    order = b - 1
    radius = graph.sqrt(order * order + z * z)
    inverse, total = 1 / radius, graph.constant(0.0)
    for coefficients in reversed(_debye_polynomials()):
        total = total * inverse + polynomial((order * inverse) ** 2, coefficients)
    share = z / (radius + order)
    exponent = -order * (graph.log1p((z * share - 2) / (2 * b)) + share * (1 + order / (radius + z)))
    return exponent + graph.log(total * graph.sqrt(inverse)) + (factorial_remainder(b) - 1 - LOG_ROOT_TWO_PI)
