"""Sums, and sums of squares, of a vector that is affine in data, at no cost for each row.

Rows are measured from a reference row, which is computed just as it was written. So data near 1e9 with a
spread of 1e-3 keep their digits, as they would not in sums of raw moments. Where the vector gathers from
tables, as in `alpha[group] + beta[group] * x`, each group of rows has its own reference and slopes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from hastings_sampler.graph import arrays
from hastings_sampler.graph.elementwise import add, is_finite, where
from hastings_sampler.graph.node import ONE, Array, Node, constant, data
from hastings_sampler.graph.simplify.rows import RowWise, group_rows, heaviest_rows, is_finite_data
from hastings_sampler.pausing import reserve

# The factorisation takes time in the rows times the square of the columns.
_MOST_COLUMNS = 128
_MOST_CELLS = 2**26
_BLOCK_ROWS = 4096


@dataclass(frozen=True)
class _Term:
    """`coefficient @ columns`, or `coefficient[index]` times any one column, or with neither a scalar."""

    coefficient: Node
    columns: Array | None = None
    index: Array | None = None


class _NotAffineError(Exception):
    pass


def _scaled(terms: Sequence[_Term], scale: Node) -> list[_Term]:
    return [replace(term, coefficient=scale * term.coefficient) for term in terms]


def _mapped(terms: Sequence[_Term], length: int, change: Callable[[Array], Array]) -> list[_Term]:
    """With each term written out in columns, and those changed."""
    ones = np.ones((1, length))
    return [replace(term, columns=change(ones if term.columns is None else term.columns)) for term in terms]


def _masked(terms: Sequence[_Term], mask: Array) -> list[_Term]:
    """A coefficient that the mask hides in every row may be NaN, which a product with 0 would let out."""
    kept = _mapped(terms, len(mask), lambda columns: np.where(mask, columns, 0.0))
    for term in kept:
        assert term.columns is not None
        shown = term.columns.any(1) if term.index is None else np.bincount(term.index, term.columns[0] != 0)
        if not (shown.all() or is_finite_data(term.coefficient)):
            raise _NotAffineError
    return kept


def _check_size(columns: int, length: int) -> None:
    if columns > _MOST_COLUMNS or columns * length > _MOST_CELLS:
        raise _NotAffineError


def _terms(node: Node, operands: Sequence[list[_Term]]) -> list[_Term]:
    """A vector's terms, given those of its operands."""
    first, length = node.args[0], node.size
    match node.op:
        case "broadcast":
            return operands[0]
        case "add":
            return operands[0] + operands[1]
        case "subtract" | "negative":
            return (operands[0] if node.op == "subtract" else []) + _scaled(operands[-1], constant(-1.0))
        case "multiply":
            for factor, terms in zip(node.args, operands[::-1], strict=True):
                if factor.size == 1:
                    return _scaled(terms, arrays.reshape(factor, ()))
                if factor.value is not None:
                    return _mapped(terms, length, factor.value.__mul__)
        case "where" if first.value is not None and first.shape == node.shape:
            return _masked(operands[1], first.value) + _masked(operands[2], ~first.value)
        case "matmul" if first.value is not None:
            return [_Term(node.args[1], first.value.T)]
        case "gather" if first.ndim == 1 and (index := node.args[1].value) is not None:
            used, index = np.unique(np.clip(index, 0, first.size - 1), return_inverse=True)
            return [_Term(first if len(used) == first.size else first[used], index=index)]
    raise _NotAffineError


def _all_terms(rows: RowWise) -> list[_Term]:
    found: dict[Node, list[_Term]] = {}
    for node in rows.operands:
        if node.ndim != 1:
            found[node] = []
        elif node.value is not None:
            found[node] = [_Term(ONE, node.value[None].astype(float))]
        elif node.kind == "real":
            found[node] = _terms(node, [found.get(arg, [_Term(arg)]) for arg in node.args])
            widths = [len(term.columns) for term in found[node] if term.columns is not None]
            _check_size(max(sum(widths), len(found[node])), node.size)
        else:
            raise _NotAffineError
    return found[node]


def sum_of_multiples(coefficients: Node, columns: Array) -> Node:
    """sum(coefficients @ columns). An infinite coefficient of a column with both signs still gives NaN."""
    reserve(columns.nbytes)
    total = arrays.sum(coefficients * data(np.ascontiguousarray(columns).sum(1)))
    mixed = (columns > 0).any(1) & (columns < 0).any(1)
    return total + arrays.sum(0.0 * coefficients) if mixed.all() else total


class Affine:
    """A vector whose row i is its group's reference row plus `slopes @ (columns[:, i] - the reference's)`.

    The first columns have a slope for each group, and the rest one for all.
    """

    def __init__(self, rows: RowWise, terms: Sequence[_Term], groups: Array) -> None:
        self._rows, self._terms, self._groups = rows, terms, groups
        self._group_slopes: list[Node] = []
        self._columns: list[Array] = []
        # Any one row of each group.
        members, shared = np.empty(groups.max() + 1, int), []
        members[groups] = np.arange(len(groups))
        for term in sorted(terms, key=lambda term: term.index is None):
            if term.columns is None:
                continue
            if term.index is None:
                shared.append(arrays.flatten(term.coefficient))
            elif (term.columns[0] == term.columns[0, members][groups]).all():
                continue
            else:
                self._group_slopes.append(term.coefficient[term.index[members]])
            self._columns += list(term.columns)
        self._slopes = arrays.concatenate(shared or [arrays.zeros((0,))])

    @classmethod
    def of(cls, vector: Node) -> "Affine | None":
        """None if the vector is not affine, or has too few rows for that to help."""
        rows = RowWise.of(vector) if vector.ndim == 1 else None
        if rows is None:
            return None
        try:
            terms = _all_terms(rows)
        except _NotAffineError:
            return None
        indices = [term.index for term in terms if term.index is not None]
        groups = group_rows(indices, vector.size, vector.size // 3)
        if groups is None or not all(
            term.columns is None or np.isfinite(term.columns).all() for term in terms
        ):
            return None
        affine = cls(rows, terms, groups)
        roots = (groups.max() + 1) * (1 + len(affine._group_slopes)) + affine._slopes.size
        return affine if 2 * roots <= vector.size else None

    def _by_group(self, values: Array) -> Array:
        return np.bincount(self._groups, values) if self._groups.any() else values.sum(keepdims=True)

    def _offsets(self, references: Array) -> Iterator[Array]:
        return (column - column[references][self._groups] for column in self._columns)

    def _times_slopes(self, table: Array) -> Node:
        """For a table (group, column), the sum over columns. One that has fewer holds the last columns."""
        own = table.shape[1] - self._slopes.size
        slopes = self._group_slopes[len(self._group_slopes) - own :]
        parts = [slope * data(column) for slope, column in zip(slopes, table.T, strict=False)]
        return reduce(add, parts + ([data(table[:, own:]) @ self._slopes] if self._slopes.size else []))

    def _plain_sum(self, term: _Term, weights: Array) -> Node:
        columns = weights[None] if term.columns is None else term.columns * weights
        if term.index is not None:
            signed = [np.bincount(term.index, side(columns[0], 0)) for side in (np.maximum, np.minimum)]
            columns = np.stack(signed, 1)
        return sum_of_multiples(term.coefficient, columns)

    def sum(self, weights: Array) -> Node:
        plain = reduce(add, [self._plain_sum(term, weights) for term in self._terms])
        if len(self._terms) == 1:
            return plain
        references = heaviest_rows(self._groups, weights)
        moments = (offsets * weights for offsets in self._offsets(references))
        groups = self._rows.take(references) * data(self._by_group(weights))
        for slopes in self._group_slopes:
            groups += slopes * data(self._by_group(next(moments)))
        centred = arrays.sum(groups) + arrays.sum(self._slopes * data([each.sum() for each in moments]))
        # An infinite coefficient, such as the log of a zero rate, would make the centred sum NaN.
        return where(is_finite(centred), centred, plain)

    def roots(self, scales: Array) -> list[Node]:
        """Short vectors whose squares add up to those of `scales * vector`: between groups, then within."""
        references = heaviest_rows(self._groups, scales)
        heaviest = np.where(scales[references] > 0, scales[references], 1.0)
        weights = (scales / heaviest[self._groups]) ** 2
        totals = self._by_group(weights)
        means, within = [], []
        for offsets in self._offsets(references):
            means.append(self._by_group(offsets * weights) / np.maximum(totals, 1.0))
            within.append((offsets - means[-1][self._groups]) * scales)
        between = self._rows.take(references)
        between = between + self._times_slopes(np.stack(means, 1)) if means else between
        roots = [between * data(heaviest * np.sqrt(totals))]
        roots += [self._times_slopes(self._eliminate(within)) for _ in self._group_slopes]
        return [*roots, data(triangular_factor(within)) @ self._slopes] if within else roots

    def _eliminate(self, columns: list[Array]) -> Array:
        """A step of Gram-Schmidt in every group, which removes the first column. Gives their rows of R."""
        first, norms = columns.pop(0), np.zeros(self._groups.max() + 1)
        np.hypot.at(norms, self._groups, first)
        unit, row = first / np.where(norms > 0, norms, 1.0)[self._groups], [norms]
        for column in columns:
            row.append(self._by_group(unit * column))
            column -= row[-1][self._groups] * unit
        return np.stack(row, 1)


def triangular_factor(columns: Sequence[Array]) -> Array:
    """R of a QR factorisation, by modified Gram-Schmidt, which gives as good an R as Householder's method.

    LAPACK's last digits can depend on its number of threads, and the draws must not.
    """
    sizes = np.array([abs(column).max() or 1.0 for column in columns])
    factor = np.zeros((len(columns), len(columns)))
    for start in range(0, len(columns[0]), _BLOCK_ROWS):
        block = np.stack([column[start : start + _BLOCK_ROWS] for column in columns]) / sizes[:, None]
        rest, factor = np.hstack([factor.T, block]), np.zeros_like(factor)
        for number, column in enumerate(rest):
            factor[number, number] = norm = np.sqrt((column * column).sum())
            if norm > 0:
                unit, later = column / norm, rest[number + 1 :]
                factor[number, number + 1 :] = (later * unit).sum(1)
                later -= factor[number, number + 1 :, None] * unit
    return np.asarray(factor * sizes)
