"""Maps from rows of free coordinates onto constrained matrices, which are held as (matrix, row, column).

A symmetric or triangular matrix has the measure of the elements of its lower triangle that are free to vary.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.bijections import (
    Bijection,
    SumToZero,
    lengths_after,
    mercator,
    partial_correlations,
    running_sum,
    side_by_side,
    total,
)
from hastings_sampler.graph import Array, Node, Operand


def each_matrix(function: Callable[[Node], Node], matrices: Node) -> Node:
    """A function that keeps a matrix's shape, applied along any leading axes."""
    shape = matrices.shape[-2:]
    if matrices.size == math.prod(shape):
        return graph.reshape(function(graph.reshape(matrices, shape)), matrices.shape)
    stack = graph.reshape(matrices, (math.prod(matrices.shape[:-2]), *shape))
    if stack.value is not None and stack.size and function(stack[0]).value is not None:
        found = graph.evaluate({"y": function(graph.placeholder("matrix", shape))}, {"matrix": stack.value})
        return graph.data(found["y"].reshape(matrices.shape))
    _, rows = graph.scan(stack.shape[0], {}, lambda number, _: ({}, {"y": function(stack[number])}))
    return graph.reshape(rows["y"], matrices.shape)


def _flat(matrices: Node) -> Node:
    return graph.reshape(matrices, (*matrices.shape[:-2], math.prod(matrices.shape[-2:])))


def diagonals(matrices: Node) -> Node:
    columns = matrices.shape[-1]
    return _flat(matrices)[..., : columns**2 : columns + 1]


def transposed(matrices: Node) -> Node:
    return graph.transpose(matrices, (*range(matrices.ndim - 2), matrices.ndim - 1, matrices.ndim - 2))


def _rows(matrices: Node) -> Node:
    return graph.reshape(matrices, (matrices.shape[0] * matrices.shape[1], matrices.shape[2]))


def _picked(matrices: Node, mask: Array) -> Node:
    return _flat(matrices)[:, np.flatnonzero(mask)] if mask.any() else graph.zeros((matrices.shape[0], 0))


def _spread(rows: Node, mask: Array) -> Node:
    """Matrices that hold each row's elements where the mask is true, and zero elsewhere."""
    padded = side_by_side(graph.zeros((rows.shape[0], 1)), rows)
    return padded[:, np.cumsum(mask).reshape(mask.shape) * mask]


@dataclass(frozen=True)
class EachRow(Bijection):
    """A map of vectors that adds an element, on the `count` rows of each matrix."""

    vector: Bijection
    count: int

    def forward(self, free: Node) -> tuple[Node, Operand]:
        stack = graph.reshape(free, (free.shape[0], self.count, free.shape[1] // self.count))
        rows, log_jacobian = self.vector.forward(_rows(stack))
        return graph.reshape(rows, (free.shape[0], self.count, rows.shape[1])), log_jacobian

    def inverse(self, value: Node) -> Node:
        free = self.vector.inverse(_rows(value))
        return graph.reshape(free, (value.shape[0], self.count * free.shape[1]))


@dataclass(frozen=True)
class Transposed(Bijection):
    original: Bijection

    def forward(self, free: Node) -> tuple[Node, Operand]:
        value, log_jacobian = self.original.forward(free)
        return transposed(value), log_jacobian

    def inverse(self, value: Node) -> Node:
        return self.original.inverse(transposed(value))


@dataclass(frozen=True)
class ZeroMargins(Bijection):
    """Columns that sum to zero are combined into rows that do."""

    rows: int
    columns: int

    def forward(self, free: Node) -> tuple[Node, Operand]:
        columns, _ = EachRow(SumToZero(), self.columns - 1).forward(free)
        return EachRow(SumToZero(), self.rows).forward(_flat(transposed(columns)))

    def inverse(self, value: Node) -> Node:
        free = EachRow(SumToZero(), self.rows).inverse(value)
        columns = transposed(graph.reshape(free, (value.shape[0], self.rows, self.columns - 1)))
        return EachRow(SumToZero(), self.columns - 1).inverse(columns)

    def logarithmic(self, length: int) -> bool:
        return False


@dataclass(frozen=True)
class CorrelationFactor(Bijection):
    """Canonical partial correlations (Lewandowski, Kurowicka and Joe, 2009), each the tanh of a coordinate.

    The coordinates are scaled to have a spread near 1 under LKJ(1), so that starts are far from singular.
    """

    size: int

    @property
    def _below(self) -> Array:
        return np.tri(self.size, k=-1, dtype=bool)

    @property
    def _scales(self) -> Array:
        return np.asarray((self.size - 1.0 - np.nonzero(self._below)[1]) ** -0.5)

    def with_logs(self, free: Node) -> tuple[Node, Node, Node]:
        """`forward`, and the logs of the factors' diagonals."""
        below = self._below
        shares, log_left = partial_correlations(free * self._scales)
        left = _spread(log_left, np.roll(below, 1, axis=1))
        logs = graph.reshape(running_sum(_rows(left)), left.shape)
        factor = (_spread(shares, below) + np.eye(self.size)) * graph.exp(logs)
        rows, columns = np.nonzero(below)
        return factor, graph.sum(log_left * (1.0 + rows - columns) + np.log(self._scales)), diagonals(logs)

    def forward(self, free: Node) -> tuple[Node, Operand]:
        return self.with_logs(free)[:2]

    def inverse(self, value: Node) -> Node:
        angles = mercator(_rows(value)[:, :-1], lengths_after(_rows(value)))
        matrices = graph.reshape(angles, (value.shape[0], self.size, self.size - 1))
        return _picked(matrices, self._below[:, :-1]) / self._scales


@dataclass(frozen=True)
class Correlation(Bijection):
    size: int

    def forward(self, free: Node) -> tuple[Node, Operand]:
        factor, log_jacobian, logs = CorrelationFactor(self.size).with_logs(free)
        product = each_matrix(lambda each: each @ each.T, factor)
        matrix = graph.where(np.eye(self.size, dtype=bool), 1.0, product)
        return matrix, log_jacobian + graph.sum(logs * np.arange(self.size - 1.0, -1, -1))

    def inverse(self, value: Node) -> Node:
        return CorrelationFactor(self.size).inverse(each_matrix(graph.cholesky, value))


@dataclass(frozen=True)
class Covariance(Bijection):
    """The logs of the sds, and then the correlations, so that no coordinate's scale depends on the units."""

    size: int

    def forward(self, free: Node) -> tuple[Node, Operand]:
        logs, rest = free[:, : self.size], free[:, self.size :]
        matrix, log_jacobian = Correlation(self.size).forward(rest) if rest.size else (1.0, 0.0)
        sds = graph.exp(logs)
        stretch = graph.sum((self.size + 1) * logs + math.log(2))
        return sds[:, :, None] * sds[:, None] * matrix, stretch + log_jacobian

    def inverse(self, value: Node) -> Node:
        logs = 0.5 * graph.log(diagonals(value))
        return side_by_side(logs, Correlation(self.size).inverse(value)) if self.size > 1 else logs


@dataclass(frozen=True)
class CovarianceFactor(Bijection):
    """The logs of the diagonal, and then what is below it, scaled so that starts are far from singular."""

    rows: int
    columns: int

    @property
    def _below(self) -> Array:
        return np.tri(self.rows, self.columns, -1, dtype=bool)

    def forward(self, free: Node) -> tuple[Node, Operand]:
        logs, rest, scale = free[:, : self.columns], free[:, self.columns :], graph.constant(1 / self.columns)
        diagonal = graph.exp(logs)[:, None] * np.eye(self.rows, self.columns)
        return diagonal + _spread(rest * scale, self._below), graph.sum(logs) + total(graph.log(scale), rest)

    def inverse(self, value: Node) -> Node:
        return side_by_side(graph.log(diagonals(value)), _picked(value, self._below) * self.columns)

    def logarithmic(self, length: int) -> Array:
        return np.arange(length) < self.columns
