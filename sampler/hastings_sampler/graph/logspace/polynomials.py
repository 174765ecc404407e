"""Polynomials in tails, whose like terms cancel before any rounding."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from hastings_sampler.graph import arrays
from hastings_sampler.graph.elementwise import is_constant, where
from hastings_sampler.graph.logspace.scaled import Scaled, snapped_sum
from hastings_sampler.graph.node import ONE, ZERO, Node, Shape

# For each product of tails, by their numbers, its coefficient: a round number, or one that is known.
Polynomial = dict[tuple[int, ...], Node]


class Tails:
    """Numbers the tails, and does arithmetic on polynomials in them."""

    def __init__(self) -> None:
        self._numbers: dict[Scaled, int] = {}
        self._tails: list[Scaled] = []

    def of(self, base: Node, tail: Scaled) -> Polynomial:
        if tail not in self._numbers:
            self._numbers[tail] = len(self._tails)
            self._tails.append(tail)
        return _collected([((), base), ((self._numbers[tail],), ONE)])

    @staticmethod
    def add(a: Polynomial, b: Polynomial, *, subtract: bool = False) -> Polynomial:
        return _collected([*a.items(), *((key, -c if subtract else c) for key, c in b.items())])

    @staticmethod
    def multiply(a: Polynomial, b: Polynomial) -> Polynomial:
        return _collected([(tuple(sorted(i + j)), c * d) for i, c in a.items() for j, d in b.items()])

    def sum(self, terms: Polynomial, shape: Shape, axes: Sequence[int]) -> Polynomial:
        base = arrays.sum(arrays.broadcast(terms.get((), ZERO), shape), axes)
        groups = self._groups({key: c for key, c in terms.items() if key})
        return reduce(self.add, [self.of(ZERO, group.total(shape, axes)) for group in groups], {(): base})

    def total(self, terms: Polynomial) -> Scaled:
        """The plain terms come last, as they may have cancelled to nothing."""
        groups = sorted(self._groups(terms), key=lambda group: group.is_plain)
        return reduce(lambda a, b: a.plus(b, snapped_sum), groups) if groups else Scaled.of(ZERO)

    def value(self, terms: Polynomial) -> Node:
        return reduce(Node.__add__, [group.value() for group in self._groups(terms)], ZERO)

    def _groups(self, terms: Polynomial) -> list[Scaled]:
        """The sums of the terms that have one exponent."""
        groups: defaultdict[Node, list[Scaled]] = defaultdict(list)
        for key, coefficient in terms.items():
            term = reduce(Scaled.__mul__, [self._tails[number] for number in key], Scaled())
            term = replace(term, factor=coefficient * term.factor, degree=term.degree or 1)
            groups[term.exponent].append(term)
        return [reduce(_like_sum, group) for group in groups.values()]


def _like_sum(a: Scaled, b: Scaled) -> Scaled:
    factor = snapped_sum(*(where(each.live, each.factor, 0.0) for each in (a, b)))
    return Scaled(factor, a.exponent, a.live | b.live, max(a.degree, b.degree))


def _collected(terms: Sequence[tuple[tuple[int, ...], Node]]) -> Polynomial:
    sums: Polynomial = {}
    for key, coefficient in terms:
        sums[key] = snapped_sum(sums[key], coefficient) if key in sums else coefficient
    return {key: coefficient for key, coefficient in sums.items() if not is_constant(coefficient, 0)}
