"""A target's variables: their shapes, columns, and the constraints outside which the density is zero."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node, Shape

VariableType = Literal["real", "integer", "ordered", "simplex", "angle", "permutation"]
# How far from 1 a simplex may sum: room for rounding, in a start that was typed too.
SIMPLEX_TOLERANCE = 1e-8


def column_names(name: str, shape: Shape) -> list[str]:
    return [f"{name}[{','.join(map(str, position))}]" for position in np.ndindex(shape)] if shape else [name]


@dataclass(frozen=True)
class Variable:
    """Ordered vectors, simplexes and permutations are constrained along their last axis.

    Every value is held as a real, whatever its type.
    """

    name: str
    shape: Shape = ()
    type: VariableType = "real"
    lower: float = -math.inf
    upper: float = math.inf

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def discrete(self) -> bool:
        return self.type in ("integer", "permutation")

    def wrap(self, value: Node) -> Node:
        """An angle brought into [-pi, pi). Other values are left as they are."""
        if self.type != "angle":
            return value
        wrapped = value - 2 * math.pi * graph.floor(value / (2 * math.pi) + 0.5)
        return graph.where((wrapped < -math.pi) | (wrapped >= math.pi), -math.pi, wrapped)

    def contains(self, value: Node) -> Node:
        """Whether the whole value meets the constraints. NaN and infinity never do."""
        if self.type == "real" and self.upper == -self.lower == math.inf:
            # Zero times a value is NaN unless that is finite.
            return graph.equal(graph.sum(0.0 * value), 0.0)
        lower, upper = graph.data(self.lower), graph.data(self.upper)
        if self.discrete:
            whole = graph.equal(graph.floor(value), value) & (abs(value) <= 2.0**53)
            inside = whole & (value >= lower) & (value <= upper)
        else:
            inside = (value > lower) & (value < upper)
        if self.type not in ("ordered", "simplex", "permutation"):
            return graph.all_true(inside)
        rows = graph.reshape(value, (self.size // self.shape[-1], self.shape[-1]))
        return graph.all_true(inside) & graph.all_true(self._in_order(rows))

    def _in_order(self, rows: Node) -> Node:
        if self.type == "ordered":
            return rows[:, :-1] < rows[:, 1:]
        if self.type == "simplex":
            return graph.all_true(rows > 0, 1) & (abs(graph.sum(rows, 1) - 1) <= SIMPLEX_TOLERANCE)
        count, length = rows.shape
        in_range = (rows >= 0) & (rows < length)
        seen = graph.scatter(
            graph.zeros(rows.shape), [graph.arange(count)[:, None], rows], in_range, add=True
        )
        return graph.equal(seen, 1)
