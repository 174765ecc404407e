"""The types of variable. Each is one class, with all that the rest of the sampler needs to know of it."""

import math
from typing import ClassVar, Literal

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density import bijections, matrices
from hastings_sampler.density.bijections import Bijection
from hastings_sampler.density.matrices import diagonals, each_matrix, transposed
from hastings_sampler.graph import Array, Node, Shape

VariableType = Literal[
    "real",
    "integer",
    "ordered",
    "positive_ordered",
    "simplex",
    "angle",
    "permutation",
    "unit_vector",
    "sum_to_zero_vector",
    "sum_to_zero_matrix",
    "row_stochastic_matrix",
    "column_stochastic_matrix",
    "corr_matrix",
    "cov_matrix",
    "cholesky_factor_corr",
    "cholesky_factor_cov",
]
# How far an equation may be from holding: room for rounding, in a start that was typed too.
TOLERANCE = 1e-8
_MATRIX = (-2, -1)


def slack_from(bound: Node, x: Node) -> Node:
    """The distance of x from a bound that it is measured from, as a share of its size.

    It is small too where x is within the bound's rounding error of zero, and so has lost its digits.
    """
    share = graph.minimum((abs(x - bound) - 1e-280) / abs(x), 128 * abs(x / bound))
    return graph.where(graph.is_finite(bound), share, np.inf)


class Constraint:
    """Real numbers, unless a subclass says otherwise. An "event" is one number, vector or matrix."""

    # Completes "it must be ...".
    words: ClassVar[str] = ""
    axes: ClassVar[int] = 0
    discrete: ClassVar[bool] = False
    periodic: ClassVar[bool] = False
    takes_bounds: ClassVar[bool] = True
    # A lower bound that goes without saying.
    least: ClassVar[float] = -math.inf
    # Whether its form alone bounds its values.
    compact: ClassVar[bool] = False
    # Whether its values form a subspace, so that its map is linear.
    linear: ClassVar[bool] = False
    # Those among the elements of a continuous type. Completes "keep ...".
    equations: ClassVar[str] = ""

    def fault(self, event: Shape) -> str:
        """What is wrong with this shape, to complete "it ..."."""
        return ""

    def holds(self, x: Node, closed: bool = False) -> Node:
        """For each event, apart from any bounds. If `closed`, an element may be 0 that is else positive."""
        return graph.constant(True)

    def bijection(self, event: Shape, lower: Node | None, upper: Node | None) -> Bijection:
        """Onto a stack of events, given bounds that broadcast to it."""
        return bijections.between(lower, upper)

    def independent(self, event: Shape) -> Array:
        """Elements that decide the rest: as many as there are free coordinates."""
        return np.ones(event, bool)

    def constants(self, event: Shape) -> Array:
        """The value of each element that has only one, and NaN for the others."""
        return np.full(event, np.nan)

    def positive(self, event: Shape) -> Array | bool:
        """The elements that may creep up to 0 from above."""
        return False

    def slack(self, x: Node) -> Node | None:
        """How far each element is from breaking an inequality with the others, as a share of its size."""
        return None


class Integer(Constraint):
    words = "a whole number"
    discrete = True


class Angle(Constraint):
    periodic = compact = True
    takes_bounds = False

    def bijection(self, event: Shape, lower: Node | None, upper: Node | None) -> Bijection:
        return bijections.Circle()


class Ordered(Constraint):
    words = "increasing"
    axes = 1

    def holds(self, x: Node, closed: bool = False) -> Node:
        return graph.all_true(x[..., :-1] < x[..., 1:], -1)

    def bijection(self, event: Shape, lower: Node | None, upper: Node | None) -> Bijection:
        """It keeps the first value's lower bound and the last one's upper. Rejection keeps any others."""
        lower = lower[:, :1] if lower is not None and lower.shape else lower
        upper = upper[:, -1:] if upper is not None and upper.shape else upper
        if upper is None or bijections.may_be_infinite(upper):
            return bijections.Increasing(bijections.between(lower, None))
        if lower is None or bijections.may_be_infinite(lower):
            return bijections.Mirrored(bijections.Increasing(bijections.HalfLine(-upper, 1.0)))
        return bijections.IncreasingBetween(lower, upper)

    def slack(self, x: Node) -> Node | None:
        return graph.concatenate([graph.broadcast(np.inf, x.T[:1].shape), slack_from(x.T[:-1], x.T[1:])]).T


class PositiveOrdered(Ordered):
    least = 0.0


class _LastIsDecided(Constraint):
    """A vector with one equation."""

    axes = 1
    takes_bounds = False
    shortest: ClassVar[int] = 1

    def fault(self, event: Shape) -> str:
        return f"needs a length of at least {self.shortest}" * (event[-1] < self.shortest)

    def independent(self, event: Shape) -> Array:
        return np.broadcast_to(np.arange(event[-1]) < event[-1] - 1, event)


class Permutation(_LastIsDecided):
    words = "a permutation of 0, 1, 2, ..."
    discrete = compact = True
    shortest = 2

    def holds(self, x: Node, closed: bool = False) -> Node:
        count, length = math.prod(x.shape[:-1]), x.shape[-1]
        rows = graph.reshape(x, (count, length))
        in_range = (rows >= 0) & (rows < length)
        seen = graph.scatter(
            graph.zeros(rows.shape), [graph.arange(count)[:, None], rows], in_range, add=True
        )
        return graph.reshape(graph.all_true(graph.equal(seen, 1), 1), x.shape[:-1])


def _is_one(x: Node) -> Node:
    return abs(x - 1) <= TOLERANCE


class Simplex(_LastIsDecided):
    words, equations = "positive, with a sum of 1", "its sum at 1"
    compact = True

    def holds(self, x: Node, closed: bool = False) -> Node:
        return graph.all_true(x >= 0 if closed else x > 0, -1) & _is_one(graph.sum(x, -1))

    def bijection(self, event: Shape, lower: Node | None, upper: Node | None) -> Bijection:
        return bijections.Simplex()

    def constants(self, event: Shape) -> Array:
        return np.full(event, 1.0 if event[-1] == 1 else np.nan)

    def positive(self, event: Shape) -> bool:
        return True


class RowStochastic(Simplex):
    words, equations = "positive, with rows that sum to 1", "the sums of its rows at 1"
    axes = 2

    def holds(self, x: Node, closed: bool = False) -> Node:
        return graph.all_true(super().holds(x, closed), -1)

    def bijection(self, event: Shape, lower: Node | None, upper: Node | None) -> Bijection:
        return matrices.EachRow(bijections.Simplex(), event[0])


class ColumnStochastic(RowStochastic):
    words, equations = "positive, with columns that sum to 1", "the sums of its columns at 1"

    def fault(self, event: Shape) -> str:
        return "needs at least one row" * (not event[0])

    def holds(self, x: Node, closed: bool = False) -> Node:
        return super().holds(transposed(x), closed)

    def bijection(self, event: Shape, lower: Node | None, upper: Node | None) -> Bijection:
        return matrices.Transposed(super().bijection(event[::-1], lower, upper))

    def independent(self, event: Shape) -> Array:
        return super().independent(event[::-1]).T

    def constants(self, event: Shape) -> Array:
        return super().constants(event[::-1]).T


class UnitVector(_LastIsDecided):
    words, equations = "of length 1", "its length at 1"
    compact = True
    shortest = 2

    def holds(self, x: Node, closed: bool = False) -> Node:
        return _is_one(graph.sum(x * x, -1))

    def bijection(self, event: Shape, lower: Node | None, upper: Node | None) -> Bijection:
        return bijections.Sphere()


class SumToZero(_LastIsDecided):
    words, equations = "a vector that sums to 0", "its sum at 0"
    linear = True

    def holds(self, x: Node, closed: bool = False) -> Node:
        """Rounding grows with the elements, so the room for it does too."""
        return abs(graph.sum(x, -1)) <= TOLERANCE + 1e-12 * graph.sum(abs(x), -1)

    def bijection(self, event: Shape, lower: Node | None, upper: Node | None) -> Bijection:
        return bijections.SumToZero()

    def constants(self, event: Shape) -> Array:
        return np.full(event, 0.0 if 1 in event else np.nan)


class ZeroMargins(SumToZero):
    words, equations = "a matrix whose rows and columns sum to 0", "the sums of its rows and columns at 0"
    axes = 2

    def fault(self, event: Shape) -> str:
        return "needs at least one row and one column" * (0 in event)

    def holds(self, x: Node, closed: bool = False) -> Node:
        return graph.all_true(super().holds(x), -1) & graph.all_true(super().holds(transposed(x)), -1)

    def bijection(self, event: Shape, lower: Node | None, upper: Node | None) -> Bijection:
        return matrices.ZeroMargins(*event)

    def independent(self, event: Shape) -> Array:
        return np.asarray(super().independent(event) & super().independent(event[::-1]).T)


class _Triangle(Constraint):
    """A matrix that its lower triangle decides."""

    axes = 2
    takes_bounds = False

    def fault(self, event: Shape) -> str:
        return "must be square" * (event[0] != event[1])

    def independent(self, event: Shape) -> Array:
        """The compact ones are correlations, whose diagonal follows from the rest."""
        return np.tri(event[0], event[1], -self.compact, dtype=bool)

    def positive(self, event: Shape) -> Array:
        return np.eye(event[0], event[1], dtype=bool)


class Covariance(_Triangle):
    words, equations = "symmetric and positive definite", "it symmetric"

    def holds(self, x: Node, closed: bool = False) -> Node:
        spread = graph.sqrt(abs(diagonals(x)))[..., None]
        symmetric = abs(x - transposed(x)) <= TOLERANCE * graph.maximum(spread * transposed(spread), 1.0)
        pivots = diagonals(each_matrix(graph.cholesky, x))
        return graph.all_true(symmetric, _MATRIX) & graph.all_true(pivots > 0, -1)

    def bijection(self, event: Shape, lower: Node | None, upper: Node | None) -> Bijection:
        return matrices.Covariance(event[0])

    def slack(self, x: Node) -> Node | None:
        """Of each variance, the share that the earlier rows leave unexplained, against those rows."""
        pivots = diagonals(each_matrix(graph.cholesky, x))
        shares = (pivots * pivots / diagonals(x))[..., None]
        return graph.where(np.eye(x.shape[-1], k=-1, dtype=bool), shares, np.inf)


class Correlation(Covariance):
    words = "symmetric and positive definite, with 1 on its diagonal"
    equations = "it symmetric, with 1 on its diagonal"
    compact = True

    def holds(self, x: Node, closed: bool = False) -> Node:
        return super().holds(x) & graph.all_true(_is_one(diagonals(x)), -1)

    def bijection(self, event: Shape, lower: Node | None, upper: Node | None) -> Bijection:
        return matrices.Correlation(event[0])

    def constants(self, event: Shape) -> Array:
        return np.where(self.positive(event), 1.0, np.nan)


class CovarianceFactor(_Triangle):
    words, equations = "lower triangular, with a positive diagonal", "it lower triangular"

    def fault(self, event: Shape) -> str:
        return "needs at least as many rows as columns" * (event[0] < event[1])

    def holds(self, x: Node, closed: bool = False) -> Node:
        triangular = graph.equal(x, 0.0) | np.tri(x.shape[-2], x.shape[-1], dtype=bool)
        return graph.all_true(triangular, _MATRIX) & graph.all_true(diagonals(x) > 0, -1)

    def bijection(self, event: Shape, lower: Node | None, upper: Node | None) -> Bijection:
        return matrices.CovarianceFactor(*event)

    def constants(self, event: Shape) -> Array:
        return np.where(np.tri(event[0], event[1], dtype=bool), np.nan, 0.0)


class CorrelationFactor(CovarianceFactor):
    words = "lower triangular, with a positive diagonal and rows of length 1"
    equations = "it lower triangular, with rows of length 1"
    compact = True
    fault = _Triangle.fault

    def holds(self, x: Node, closed: bool = False) -> Node:
        return super().holds(x) & graph.all_true(_is_one(graph.sum(x * x, -1)), -1)

    def bijection(self, event: Shape, lower: Node | None, upper: Node | None) -> Bijection:
        return matrices.CorrelationFactor(event[0])

    def constants(self, event: Shape) -> Array:
        constants = super().constants(event)
        constants[:1, :1] = 1.0
        return constants


CONSTRAINTS: dict[VariableType, Constraint] = {
    "real": Constraint(),
    "integer": Integer(),
    "ordered": Ordered(),
    "positive_ordered": PositiveOrdered(),
    "simplex": Simplex(),
    "angle": Angle(),
    "permutation": Permutation(),
    "unit_vector": UnitVector(),
    "sum_to_zero_vector": SumToZero(),
    "sum_to_zero_matrix": ZeroMargins(),
    "row_stochastic_matrix": RowStochastic(),
    "column_stochastic_matrix": ColumnStochastic(),
    "corr_matrix": Correlation(),
    "cov_matrix": Covariance(),
    "cholesky_factor_corr": CorrelationFactor(),
    "cholesky_factor_cov": CovarianceFactor(),
}
