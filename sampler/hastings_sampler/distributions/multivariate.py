"""Distributions of vectors, which lie along the last axis."""

from typing import ClassVar

from hastings_sampler import graph
from hastings_sampler.density.constraints import TOLERANCE
from hastings_sampler.distributions import variates
from hastings_sampler.distributions.base import Distribution, along
from hastings_sampler.distributions.factor import Factor, PrecisionFactor, is_factor, is_symmetric, unguarded
from hastings_sampler.distributions.logs import (
    LOG_ROOT_TWO_PI,
    by_size,
    factorial_remainder,
    log_power,
    saddle_poisson,
    surely,
)
from hastings_sampler.distributions.parameters import POSITIVE, REAL, Parameter, ParameterError
from hastings_sampler.distributions.real_line import log_t_density
from hastings_sampler.graph import Node, Random, Shape, Values


class Covarying(Distribution):
    """A distribution whose last parameter is a covariance matrix, its inverse or its Cholesky factor."""

    multivariate = True

    def __init__(self, arguments: Values) -> None:
        *_, (self._matrix_name, self._matrix) = arguments.items()
        super().__init__(arguments)
        is_root, kind = (
            self._matrix_name == "cholesky",
            PrecisionFactor if "precision" in arguments else Factor,
        )
        matrix, holds = unguarded(self._matrix)
        try:
            self._factor = kind.given(matrix) if is_root else kind.of(matrix)
        except ValueError as error:
            raise self._refusal(str(error)) from None
        self._valid.append(holds & (is_factor(matrix) if is_root else is_symmetric(matrix)))
        self._dimensions = graph.data(float(self.event[0]))

    def _refusal(self, reason: str) -> ParameterError:
        return ParameterError(
            f"The parameter '{self._matrix_name}' of {self.name} {reason}.", self._matrix_name
        )

    def _event(self) -> Shape:
        shape = self._matrix.shape
        if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
            raise self._refusal(f"must be a square matrix, but has shape {list(shape)}")
        return shape


class Elliptical(Covarying):
    """A distribution of vectors whose last parameter but one is its center."""

    @property
    def _center(self) -> Node:
        return list(self.arguments.values())[-2]

    def _event(self) -> Shape:
        shape = super()._event()
        if self._center.shape and self._center.shape[-1] != shape[0]:
            length = self._center.shape[-1]
            raise self._refusal(f"has shape {list(shape)}, which doesn't fit a vector of length {length}")
        return shape[:1]

    def _squared_distance(self, x: Node) -> Node:
        z = self._factor.whiten(x - self._center)
        return graph.sum(z * z, -1)

    def _noise(self, random: Random, size: Shape) -> Node:
        return self._factor.color(random.normal(size + self.event))


class MultivariateNormal(Elliptical):
    """proportional to exp(-(x - mean)' inverse(covariance) (x - mean) / 2)"""

    name = "multivariate_normal"
    example: ClassVar = {"mean": [1, -2], "covariance": [[2, 1.2], [1.2, 1]]}
    mean = Parameter(REAL, axes=1)
    covariance = Parameter(REAL, form=1, axes=2)
    cholesky = Parameter(REAL, named_only=True, form=2, axes=2)
    precision = Parameter(REAL, named_only=True, form=3, axes=2)

    def _log_density(self, x: Node) -> Node:
        constant = self._factor.log_determinant + self._dimensions * LOG_ROOT_TWO_PI
        return -0.5 * self._squared_distance(x) - constant

    def _draw(self, random: Random, size: Shape) -> Node:
        return self.mean + self._noise(random, size)


class MultivariateT(Elliptical):
    """proportional to (1 + (x - loc)' inverse(scale_matrix) (x - loc) / df)^(-(df + len(x)) / 2)"""

    name = "multivariate_t"
    example: ClassVar = {"df": 7, "loc": [1, -2], "scale_matrix": [[2, 1.2], [1.2, 1]]}
    df = Parameter(POSITIVE)
    loc = Parameter(REAL, axes=1)
    scale_matrix = Parameter(REAL, form=1, axes=2)
    cholesky = Parameter(REAL, named_only=True, form=2, axes=2)

    def _log_density(self, x: Node) -> Node:
        return (
            log_t_density(self._squared_distance(x), self.df, self._dimensions) - self._factor.log_determinant
        )

    def _draw(self, random: Random, size: Shape) -> Node:
        spread = graph.sqrt(variates.chi_squared_ratio(random, self.df, size))
        return self.loc + along(spread) * self._noise(random, size)


class Dirichlet(Distribution):
    """proportional to prod(x^(alpha - 1)), for x >= 0 with sum(x) = 1"""

    name = "dirichlet"
    example: ClassVar = {"alpha": [2, 3.3, 5]}
    multivariate = True
    variable_type = "simplex"
    alpha = Parameter(POSITIVE, axes=1)

    def _event(self) -> Shape:
        return (self._length("alpha", "numbers"),)

    def _outside(self, x: Node) -> Node:
        return graph.any_true(x < 0, -1) | (abs(graph.sum(x, -1) - 1) > TOLERANCE)

    def _log_density(self, x: Node) -> Node:
        alpha, total = self.alpha, graph.sum(self.alpha, -1)
        constant = graph.lgamma(total) - graph.sum(graph.lgamma(alpha), -1)
        textbook = graph.sum(log_power(x, alpha - 1), -1) + constant

        def saddle() -> Node:
            parts = saddle_poisson(alpha, along(total) * x) + graph.log(alpha) - graph.log(x)
            density = graph.sum(parts, -1) + (factorial_remainder(total) - graph.log(total))
            return graph.where(graph.all_true(x > 0, -1), density, textbook)

        return by_size(x, [total], textbook, saddle)

    def _draw(self, random: Random, size: Shape) -> Node:
        if surely(self.alpha >= 1):
            weights = variates.standard_gamma(random, self.alpha, size + self.event)
            return weights * along(1 / graph.sum(weights, -1))
        logs = variates.log_standard_gamma(random, self.alpha, size + self.event)
        weights = graph.exp(logs - along(graph.max(logs, -1)))
        return graph.maximum(weights * along(1 / graph.sum(weights, -1)), variates.SMALLEST)
