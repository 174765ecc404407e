"""Distributions of correlation and covariance matrices, and of their Cholesky factors, in the last two axes.

A density is of the elements of the lower triangle that are free to vary.
"""

import math
from abc import abstractmethod
from typing import ClassVar

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.constraints import CONSTRAINTS, VariableType
from hastings_sampler.density.matrices import diagonals, each_matrix
from hastings_sampler.distributions import variates
from hastings_sampler.distributions.base import Distribution, along
from hastings_sampler.distributions.multivariate import Covarying
from hastings_sampler.distributions.parameters import POSITIVE, REAL, SIZE, Parameter, ParameterError
from hastings_sampler.graph import Node, Random, Shape, Values
from hastings_sampler.graph.linear_algebra import lower_triangle


class _Matrices(Distribution):
    """Written in terms of the Cholesky factor, which is the value itself if the variable's type says so."""

    multivariate = True

    def __init__(self, arguments: Values) -> None:
        super().__init__(arguments)
        if self.batch:
            raise ParameterError(f"{self.name} takes one value for each parameter, and not an array of them.")
        self._factored = self.variable_type.startswith("cholesky")
        self._unit = CONSTRAINTS[self.variable_type].compact

    @abstractmethod
    def _of_factor(self, factor: Node, log_determinant: Node) -> Node:
        """The log density of the matrix, given its factor and the log of that's determinant."""

    @abstractmethod
    def _draw_factor(self, random: Random, size: Shape) -> Node: ...

    def _outside(self, x: Node) -> Node:
        return ~CONSTRAINTS[self.variable_type].holds(x) & ~graph.any_true(graph.is_nan(x), (-2, -1))

    def _log_density(self, x: Node) -> Node:
        factor, size = x if self._factored else each_matrix(graph.cholesky, x), self.event[0]
        logs = graph.log(diagonals(factor))
        density = self._of_factor(factor, graph.sum(logs, -1))
        if not self._factored:
            return density
        jacobian = graph.sum(logs * (size - self._unit - np.arange(size, dtype=float)), -1)
        return density + jacobian + (0.0 if self._unit else graph.data(size * math.log(2)))

    def _draw(self, random: Random, size: Shape) -> Node:
        factor = self._draw_factor(random, size)
        if self._factored:
            return factor
        product = each_matrix(lambda each: each @ each.T, factor)
        return graph.where(np.eye(self.event[0], dtype=bool), 1.0, product) if self._unit else product

    def _bartlett(self, random: Random, df: Node, size: Shape) -> Node:
        """Triangles of normals, whose diagonals are the roots of chi-squared draws with this vector of df."""
        length = self.event[0]
        squares = graph.maximum(2 * variates.standard_gamma(random, 0.5 * df, (*size, length)), 1e-300)
        diagonal = graph.where(np.eye(length, dtype=bool), along(graph.sqrt(squares)), 0.0)
        return graph.where(np.tri(length, k=-1, dtype=bool), random.normal(size + self.event), diagonal)


class LKJ(_Matrices):
    """proportional to det(x)^(eta - 1), for a correlation matrix x"""

    name = "lkj"
    example: ClassVar = {"rows": 3, "eta": 2}
    variable_type: ClassVar[VariableType] = "corr_matrix"
    rows = Parameter(SIZE)
    eta = Parameter(POSITIVE)

    def _event(self) -> Shape:
        return (self._known_size("rows"),) * 2

    def _of_factor(self, factor: Node, log_determinant: Node) -> Node:
        halves = 0.5 * np.arange(1, self.event[0])
        constant = graph.sum(
            graph.log_rising(self.eta + (halves[::-1] - 0.5), halves) - halves * math.log(math.pi)
        )
        return 2 * (self.eta - 1) * log_determinant + constant

    def _draw_factor(self, random: Random, size: Shape) -> Node:
        """The onion method (Lewandowski, Kurowicka and Joe, 2009)."""
        triangle = self._bartlett(random, 2 * self.eta + np.arange(self.event[0] - 1.0, -1, -1), size)
        return triangle / along(graph.sqrt(graph.sum(triangle * triangle, -1)))


class LKJCholesky(LKJ):
    """the Cholesky factor of an lkj(rows, eta)"""

    name = "lkj_cholesky"
    variable_type = "cholesky_factor_corr"


class Wishart(_Matrices, Covarying):
    """proportional to det(x)^((df - rows - 1) / 2) exp(-trace(inverse(scale_matrix) x) / 2)"""

    name = "wishart"
    example: ClassVar = {"df": 6.5, "scale_matrix": [[2, 1.2], [1.2, 1]]}
    variable_type: ClassVar[VariableType] = "cov_matrix"
    df = Parameter(POSITIVE)
    scale_matrix = Parameter(REAL, form=1, axes=2)
    cholesky = Parameter(REAL, named_only=True, form=2, axes=2)

    def __init__(self, arguments: Values) -> None:
        super().__init__(arguments)
        message = (
            f"In {self.name}, 'df' must be greater than {self.event[0] - 1}, the matrix's rows less one."
        )
        self._require(self.df > self._dimensions - 1, message, "df")
        self._steps = graph.data(np.arange(self.event[0], dtype=float))

    def _log_constant(self) -> Node:
        gammas = graph.lgamma(0.5 * (self.df - self._steps)) + self._steps * (0.5 * math.log(math.pi))
        return graph.sum(gammas) + self.df * self._dimensions * (0.5 * math.log(2))

    def _of_factor(self, factor: Node, log_determinant: Node) -> Node:
        white = each_matrix(lambda each: self._factor.whiten(each.T), factor)
        power = (self.df - self._dimensions - 1) * log_determinant - self.df * self._factor.log_determinant
        return power - 0.5 * graph.sum(white * white, (-2, -1)) - self._log_constant()

    def _draw_factor(self, random: Random, size: Shape) -> Node:
        triangle = self._bartlett(random, self.df - self._steps, size)
        return each_matrix(lambda each: self._factor.matrix @ each, triangle)


class InverseWishart(Wishart):
    """the inverse of a wishart(df, inverse(scale_matrix))"""

    name = "inverse_wishart"
    example: ClassVar = {"df": 9.5, "scale_matrix": [[2, 1.2], [1.2, 1]]}

    def _of_factor(self, factor: Node, log_determinant: Node) -> Node:
        white = each_matrix(lambda each: graph.solve_lower(each, self._factor.matrix), factor)
        power = self.df * self._factor.log_determinant - (self.df + self._dimensions + 1) * log_determinant
        return power - 0.5 * graph.sum(white * white, (-2, -1)) - self._log_constant()

    def _draw_factor(self, random: Random, size: Shape) -> Node:
        triangle = self._bartlett(random, self.df - self._steps[::-1], size)
        root = self._factor.matrix
        return each_matrix(lambda each: lower_triangle(graph.solve_upper(each.T, root.T).T), triangle)


class WishartCholesky(Wishart):
    """the Cholesky factor of a wishart(df, scale_matrix)"""

    name = "wishart_cholesky"
    variable_type = "cholesky_factor_cov"


class InverseWishartCholesky(InverseWishart):
    """the Cholesky factor of an inverse_wishart(df, scale_matrix)"""

    name = "inverse_wishart_cholesky"
    variable_type = "cholesky_factor_cov"
