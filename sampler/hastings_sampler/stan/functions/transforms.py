"""Stan's maps from free values onto constrained numbers and vectors, as functions.

A program that calls one has a density over the free values, so each must be just the map that Stan uses.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.bijections import (
    Bijection,
    HalfLine,
    Identity,
    Increasing,
    PartlyBounded,
    running_sum,
    side_by_side,
    total,
)
from hastings_sampler.graph import Array, Node, Operand
from hastings_sampler.language.functions.base import valid
from hastings_sampler.stan.functions.table import TABLE
from hastings_sampler.stan.signatures import Call, same_size
from hastings_sampler.stan.types import Type


@dataclass(frozen=True)
class _Affine(Bijection):
    offset: Node
    multiplier: Node

    def forward(self, free: Node) -> tuple[Node, Operand]:
        return self.offset + self.multiplier * free, total(graph.log(self.multiplier), free)

    def inverse(self, value: Node) -> Node:
        return (value - self.offset) / self.multiplier


class _Helmert(Bijection):
    """Coordinate k is the contrast of the first k elements with the next."""

    @staticmethod
    def _counts(length: int) -> tuple[Array, Array]:
        counts = np.arange(1.0, length + 1)
        return counts, 1 / np.sqrt(counts * (counts + 1))

    def forward(self, free: Node) -> tuple[Node, Operand]:
        (counts, scales), edge = self._counts(free.shape[1]), graph.zeros((free.shape[0], 1))
        later = running_sum((free * scales)[:, ::-1])[:, ::-1]
        return side_by_side(later, edge) - side_by_side(edge, free * (scales * counts)), 0.0

    def inverse(self, value: Node) -> Node:
        counts, scales = self._counts(value.shape[1] - 1)
        return (running_sum(value[:, :-1]) - value[:, 1:] * counts) * scales


class _LogRatios(_Helmert):
    def forward(self, free: Node) -> tuple[Node, Operand]:
        logs = graph.log_softmax(super().forward(free)[0])
        return graph.exp(logs), graph.sum(logs) + 0.5 * logs.shape[0] * math.log(logs.shape[1])

    def inverse(self, value: Node) -> Node:
        return super().inverse(graph.log(value))


class _Direction(Identity):
    """No bijection: a normal factor stands for the Jacobian, and keeps the free length from drifting."""

    def forward(self, free: Node) -> tuple[Node, Operand]:
        return free / graph.sqrt(graph.sum(free * free, 1))[:, None], -0.5 * graph.sum(free * free)


Apply = Callable[..., tuple[Node, Operand]]


def _add(name: str, signature: str, forward: Apply, inverse: Apply, **options: object) -> None:
    def with_jacobian(call: Call, *values: Node) -> Node:
        value, log_jacobian = forward(*values)
        call.jacobian(graph.as_node(log_jacobian))
        return value

    TABLE.add(f"{name}_constrain", signature, lambda *values: forward(*values)[0], **options)
    TABLE.add(f"{name}_jacobian", signature, with_jacobian, call=True, **options)
    TABLE.add(f"{name}_unconstrain", signature, lambda *values: inverse(*values)[0], **options)


def _of_numbers(
    name: str, count: int, make: Callable[..., Bijection], rule: Callable[..., Node], why: str
) -> None:
    def checked(x: Node, bounds: tuple[Node, ...]) -> Node:
        if same_size(x, *bounds) != x.shape:
            raise ValueError("One number can't have an array of bounds or scales.")
        return valid(rule(*bounds), x, why)

    def forward(x: Node, *bounds: Node) -> tuple[Node, Operand]:
        return make(*bounds).forward(checked(x, bounds)) if x.size else (x, 0.0)

    def inverse(x: Node, *bounds: Node) -> tuple[Node, Operand]:
        return make(*bounds).inverse(checked(x, bounds)), 0.0

    _add(name, f"T{', any' * count} -> real(T)", forward, inverse)


def _of_vectors(name: str, bijection: Bijection) -> None:
    def by_rows(apply: Apply) -> Apply:
        def build(x: Node) -> tuple[Node, Operand]:
            rows, log_jacobian = apply(graph.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1])))
            return graph.reshape(rows, (*x.shape[:-1], rows.shape[1])), log_jacobian

        return build

    def rule(types: list[Type]) -> Type | None:
        return types[0] if types[0].base == "vector" else None

    _add(
        name,
        "any -> vector",
        by_rows(bijection.forward),
        by_rows(lambda x: (bijection.inverse(x), 0.0)),
        rule=rule,
    )


_NEVER = graph.constant(np.inf)
_ORDER = "A lower bound must be less than the upper one."
_of_numbers("lower_bound", 1, lambda low: PartlyBounded(low, _NEVER), lambda low: low < np.inf, _ORDER)
_of_numbers("upper_bound", 1, lambda high: PartlyBounded(-_NEVER, high), lambda high: high > -np.inf, _ORDER)
_of_numbers("lower_upper_bound", 2, PartlyBounded, graph.less, _ORDER)
_of_numbers("offset_multiplier", 2, _Affine, lambda _, scale: scale > 0, "A multiplier must be positive.")
_of_vectors("ordered", Increasing(Identity()))
_of_vectors("positive_ordered", Increasing(HalfLine(graph.constant(0.0), 1.0)))
_of_vectors("sum_to_zero", _Helmert())
_of_vectors("simplex", _LogRatios())
_of_vectors("unit_vector", _Direction())
