"""The sum of all of an array's elements, with as little as possible left to do for each.

A sum is distributed over its terms only where each then has a closed form, or is a square, a logarithm or a
guarded density. Other terms stay together as written: they may cancel within a row, as those of a
Poisson with large counts do.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from hastings_sampler.graph import arrays
from hastings_sampler.graph.cotangents import split_factor
from hastings_sampler.graph.elementwise import add, bitwise_and, equal, is_constant, where
from hastings_sampler.graph.node import ONE, ZERO, Array, Node, Shape, constant, data
from hastings_sampler.graph.simplify.affine import Affine, sum_of_multiples
from hastings_sampler.graph.simplify.logs import FACTORED
from hastings_sampler.graph.simplify.rows import RowWise, group_rows, heaviest_rows, is_finite_data

# After this many terms the rest are left as they are, which bounds both time and recursion.
_MOST_VISITS = 120
# Fewer elements than the first aren't worth a product of logs, nor fewer rows than the second a regrouping.
_FEW_LOGS, _FEW_ROWS = 8, 64
# A sum's rounding error is under 1e-16 of its size times the root of its length, so this keeps it to 1e-7.
_MOST_CANCELLED = 1e9


def is_moderate(node: Node) -> bool:
    """Whether a factor is known to leave a rounding error negligible."""
    return node.value is not None and bool(np.all(abs(node.value) <= 1000))


def _is_rejection(node: Node) -> bool:
    return node.value is not None and node.size == 1 and not np.isfinite(node.value).any()


def _minus(a: Node, b: Node) -> Node:
    return -b if a is ZERO and b is not ZERO else a - b


def _conjuncts(condition: Node) -> list[Node]:
    found: list[Node] = []
    pending = [(condition, True)]
    while pending:
        node, holds = pending.pop()
        if node.op == "invert":
            pending.append((node.args[0], not holds))
        elif (
            node.shape and node.op == ("bitwise_and" if holds else "bitwise_or") and len(found) < _MOST_VISITS
        ):
            pending += [(arg, holds) for arg in node.args]
        else:
            found.append(node if holds else ~node)
    return found


def _factors(node: Node) -> tuple[Node, Node, Node]:
    """A scalar, a known array, and what they multiply."""
    scale, weight = ONE, ONE
    while True:
        factor, node = split_factor(node)
        scale *= factor
        known = [arg for arg in node.args if node.op == "multiply" and is_finite_data(arg)]
        if not known:
            return scale, weight, node
        weight, node = weight * known[0], node.args[node.args[0] is known[0]]


class _Place(NamedTuple):
    """What a term is multiplied by in each row, and whether an absolute error in it stays that small."""

    weight: Node
    additive: bool


class _Split(NamedTuple):
    """The weighted sum of an array is `done` plus the weighted sum of `rest`."""

    done: Node
    rest: Node = ZERO


class Summation:
    """Sums over one shape, to which its arrays broadcast."""

    def __init__(self, shape: Shape, visits: Iterator[int] | None = None) -> None:
        self.shape = shape
        self._visits = visits or itertools.count()
        self._closed: dict[tuple[Node, _Place], _Split | None] = {}

    def total(self, array: Node, weight: Node = ONE, *, additive: bool) -> Node:
        place = _Place(weight, additive)
        done, rest = self._split(array, place, self._closed_form)
        if rest is ZERO:
            return done
        if (merged := self._merged(array, place)) is not None:
            return merged
        if not self._cancels_little(array, rest, place):
            done, rest = self._split(array, place, self._own_sum)
        return done if rest is ZERO else done + self._row_by_row(rest, weight)

    def _cancels_little(self, array: Node, rest: Node, place: _Place) -> bool:
        """Whether all that is left is a rate, such as Poisson's, to set against small counts."""
        scale, weight, core = _factors(rest)
        if not (core.op == "exp" and place.additive and is_moderate(scale * weight * place.weight)):
            return False
        rows = RowWise.of(array) if array.shape == self.shape == (array.size,) else None
        most = _MOST_CANCELLED / math.sqrt(array.size)
        return rows is not None and all(abs(column).sum() <= most for column in rows.columns())

    def _row_by_row(self, array: Node, weight: Node) -> Node:
        scale, core = split_factor(array)
        return scale * arrays.sum(arrays.broadcast(weight * core, self.shape))

    def _weights(self, weight: Node) -> Array:
        assert weight.value is not None
        return np.broadcast_to(weight.value, self.shape)

    def _split(self, array: Node, place: _Place, take: Callable[[Node, _Place], _Split | None]) -> _Split:
        """Offers `take` the array and then, if it declines, each of the array's terms."""
        if next(self._visits) > _MOST_VISITS:
            return _Split(ZERO, array)
        scale, weight, core = _factors(array) if array.shape else (ONE, ONE, array)
        if core is not array and is_finite_data(core):
            scale, weight, core = ONE, weight * core, scale
        if core is not array:
            inner = _Place(place.weight * weight, place.additive and is_moderate(scale * weight))
            done, rest = self._split(core, inner, take) if is_finite_data(inner.weight) else (ZERO, core)
            if rest is core:
                return _Split(ZERO, array)
            return _Split(scale * done, rest if rest is ZERO else scale * (weight * rest))
        if (taken := take(array, place)) is not None:
            return taken
        if not array.shape or array.op not in ("add", "subtract"):
            return _Split(ZERO, array)
        first, second = (self._split(arg, place, take) for arg in array.args)
        combine = Node.__add__ if array.op == "add" else _minus
        return _Split(combine(first.done, second.done), combine(first.rest, second.rest))

    def _closed_form(self, array: Node, place: _Place) -> _Split | None:
        weights = self._weights(place.weight)
        if not array.shape:
            return _Split(sum_of_multiples(array, weights.reshape(1, -1)))
        if array.value is not None:
            return _Split(data((weights * array.value).sum()))
        if array.shape == self.shape and (affine := Affine.of(array)):
            return _Split(affine.sum(weights))
        return self._self_contained(array, place)

    def _own_sum(self, array: Node, place: _Place) -> _Split | None:
        if not array.shape:
            is_check = array.op == "where" and is_constant(array.args[1], 0) and _is_rejection(array.args[2])
            return self._closed_form(array, place) if is_check else None
        if (
            array.op not in FACTORED
            or not place.additive
            or array.shape != self.shape
            or array.size < _FEW_LOGS
        ):
            return self._self_contained(array, place)
        if not np.isin(self._weights(place.weight), (0, 1)).all():
            return None
        part, factor = FACTORED[array.op](*array.args)
        return _Split(arrays.sum_log(where(place.weight, factor, 1.0)), part)

    def _self_contained(self, array: Node, place: _Place) -> _Split | None:
        if (array, place) not in self._closed:
            rule = {"multiply": self._squares, "where": self._branches}.get(array.op)
            total = rule(array, place) if rule else None
            self._closed[array, place] = None if total is None else _Split(total)
        return self._closed[array, place]

    def _squares(self, product: Node, place: _Place) -> Node | None:
        (scale, weight, root), (other_scale, other_weight, other) = map(_factors, product.args)
        if root is not other:
            return None
        weights = [self._weights(each) for each in (place.weight, weight, other_weight)]
        signs, scales = np.prod(np.sign(weights), 0), np.prod(np.sqrt(np.abs(weights)), 0)
        one_sign = signs.min() * signs.max() >= 0 and np.isfinite(scales).all()
        affine = Affine.of(root) if one_sign and root.shape == self.shape else None
        if affine is None:
            merged = self._merged(product, place)
            return self._row_by_row(product, place.weight) if merged is None else merged
        total = reduce(add, [arrays.sum((scale * v) * (other_scale * v)) for v in affine.roots(scales)])
        return -total if signs.min() < 0 else total

    def _branches(self, choice: Node, place: _Place) -> Node | None:
        condition, a, b = choice.args
        if not condition.shape:
            return where(
                condition, *(self.total(side, place.weight, additive=place.additive) for side in (a, b))
            )
        if _is_rejection(a) or _is_rejection(b):
            return (
                self._guarded(~condition, b, a, place)
                if _is_rejection(a)
                else self._guarded(condition, a, b, place)
            )
        return self._partitioned(condition, a, b, place)

    def _guarded(self, condition: Node, array: Node, rejection: Node, place: _Place) -> Node:
        """One row that is rejected decides the sum, so the others needn't know of it."""
        conjuncts = _conjuncts(condition)
        total = self.total(array, place.weight, additive=place.additive)
        if rows := [each for each in conjuncts if each.shape]:
            penalties = where(reduce(bitwise_and, rows), 0.0, rejection)
            penalty = self._row_by_row(penalties, place.weight)
            total = where(equal(penalty, 0.0), total, penalty)
        holds = reduce(bitwise_and, [each for each in conjuncts if not each.shape], constant(True))
        return where(holds, total, self._row_by_row(rejection, place.weight))

    def _partitioned(self, condition: Node, a: Node, b: Node, place: _Place) -> Node | None:
        """Where data choose between two costly sides, as in censoring, each side gets only its own rows."""
        if condition.value is None or not condition.shape == a.shape == b.shape == self.shape:
            return None
        sides = [
            RowWise.of(side)
            for side in (a, b)
            if side.ndim == 1 and side.size > _FEW_ROWS and side.value is None
        ]
        if len(sides) < 2 or None in sides:
            return None
        weights = self._weights(place.weight)
        chosen = np.flatnonzero(condition.value), np.flatnonzero(~condition.value)
        totals = [
            self._over(side, rows, ONE if place.weight is ONE else data(weights[rows]), place)
            for side, rows in zip(sides, chosen, strict=True)
            if side
        ]
        return totals[0] + totals[1]

    def _merged(self, array: Node, place: _Place) -> Node | None:
        """Rows with the same data are computed once, with their weights added."""
        length = self.shape[0]
        rows = RowWise.of(array) if array.shape == (length,) == self.shape and length > _FEW_ROWS else None
        groups = group_rows(rows.columns(), length, length // 4) if rows else None
        if rows is None or groups is None:
            return None
        weights = self._weights(place.weight)
        return self._over(rows, heaviest_rows(groups, weights), data(np.bincount(groups, weights)), place)

    def _over(self, rows: RowWise, chosen: Array, weight: Node, place: _Place) -> Node:
        return Summation((len(chosen),), self._visits).total(
            rows.take(chosen), weight, additive=place.additive
        )
