"""The square root of a covariance matrix, which turns white noise into correlated noise and back."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.density.constraints import CONSTRAINTS
from hastings_sampler.graph import Node
from hastings_sampler.graph.symmetry import is_surely_symmetric

# How far a correlation may differ from its mirror image: room for rounding.
_ASYMMETRY = 1e-8


def is_symmetric(matrix: Node) -> Node:
    if matrix.value is None and is_surely_symmetric(matrix):
        return graph.constant(True)
    spread = graph.sqrt(abs(graph.diagonal(matrix)))
    return graph.all_true(abs(matrix - matrix.T) <= _ASYMMETRY * spread[:, None] * spread)


def is_factor(matrix: Node) -> Node:
    if matrix.op == "cholesky":
        return graph.constant(True)
    return CONSTRAINTS["cholesky_factor_cov"].holds(matrix)


def unguarded(root: Node) -> tuple[Node, Node]:
    """A factor that is NaN unless some conditions hold, as the bare factor and whether they do."""
    holds = graph.constant(True)
    while root.op == "where" and not root.args[0].shape and root.args[2] is graph.constant(np.nan):
        holds, root = holds & root.args[0], graph.broadcast(root.args[1], root.shape)
    return root, holds


@dataclass(frozen=True, eq=False)
class Factor:
    """A lower triangular matrix or, as a vector or a scalar, a diagonal one. It acts on a last axis."""

    root: Node

    @classmethod
    def of(cls, covariance: Node) -> Self:
        """A known matrix that is not a covariance raises ValueError, whose message completes "it ..."."""
        known = covariance.value
        if known is None:
            return cls(graph.cholesky(covariance))
        if not is_symmetric(covariance).value:
            raise ValueError("must be symmetric")
        diagonal = np.count_nonzero(known) == np.count_nonzero(known.diagonal())
        factor = cls(graph.sqrt(graph.diagonal(covariance)) if diagonal else graph.cholesky(covariance))
        if not graph.is_finite(factor.log_determinant).value:
            raise ValueError("must be positive definite: some direction has a variance of 0 or less")
        return factor

    @classmethod
    def given(cls, root: Node) -> Self:
        """From a Cholesky factor. A known matrix that is not one raises ValueError, as in `of`."""
        if root.value is not None and not is_factor(root).value:
            raise ValueError("must be lower triangular, with a positive diagonal")
        return cls(root)

    @property
    def matrix(self) -> Node:
        return self.root if self.root.ndim == 2 else graph.diagonal_matrix(self.root)

    @cached_property
    def log_determinant(self) -> Node:
        return graph.sum(graph.log(graph.diagonal(self.root) if self.root.ndim == 2 else self.root))

    def color(self, white: Node) -> Node:
        return _lower_times(self.root, white) if self.root.ndim == 2 else self.root * white

    def whiten(self, colored: Node) -> Node:
        if self.root.ndim < 2:
            return colored * (1 / self.root)
        if self.root.value is not None:
            return _lower_times(self._inverse, colored)
        rows = _rows(colored)
        return graph.reshape(
            graph.solve_lower(self.root, rows if rows.ndim == 1 else rows.T).T, colored.shape
        )

    @cached_property
    def _inverse(self) -> Node:
        inverse = graph.solve_lower(self.root, np.eye(self.root.shape[0]))
        return graph.data(np.tril(np.asarray(inverse.value)))


class PrecisionFactor(Factor):
    """Its `root` is that of the covariance's inverse."""

    @cached_property
    def log_determinant(self) -> Node:
        return -Factor(self.root).log_determinant

    def color(self, white: Node) -> Node:
        return graph.reshape(graph.solve_upper(self.matrix.T, _rows(white).T).T, white.shape)

    def whiten(self, colored: Node) -> Node:
        if self.root.ndim < 2:
            return colored * self.root
        return graph.reshape(_rows(colored) @ self.root, colored.shape)


def _rows(vectors: Node) -> Node:
    length = vectors.shape[-1]
    return vectors if vectors.ndim <= 2 else graph.reshape(vectors, (vectors.size // length, length))


def _lower_times(lower: Node, vectors: Node) -> Node:
    """For one long vector, in bands of rows that skip most of the zeros."""
    if vectors.ndim > 1:
        return graph.reshape(_rows(vectors) @ lower.T, vectors.shape)
    length = vectors.size
    band = max(8, -(-length // 4))
    ends = [(start, min(start + band, length)) for start in range(0, length, band)]
    return graph.concatenate([lower[start:stop, :stop] @ vectors[:stop] for start, stop in ends])
