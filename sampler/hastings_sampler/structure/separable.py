"""Splits a density among the elements of a vector that are independent given the rest, as labels are."""

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.edges import is_count
from hastings_sampler.graph import Array, Node
from hastings_sampler.graph.elementwise import ELEMENTWISE, is_constant
from hastings_sampler.graph.simplify.rows import row_operands


class _EntangledError(Exception):
    pass


def _is_rejection(node: Node) -> bool:
    return node.value is not None and not (node.value > -np.inf).any()


class _Split:
    def __init__(self, vector: Node) -> None:
        self._vector = vector
        # For an array, the one element that each of its rows reads. For a scalar, each element's part of it.
        self._owners: dict[Node, Array] = {vector: np.arange(vector.size)}
        self.parts: dict[Node, Node] = {}

    def take(self, node: Node) -> None:
        if not any(arg in self._owners or arg in self.parts for arg in node.args):
            return
        if node.loops or node.op in ("loop", "call"):
            raise _EntangledError
        if node.shape:
            self._owners[node] = self._owner(node)
        else:
            self.parts[node] = graph.broadcast(self._part(node), self._vector.shape)

    def _owner(self, node: Node) -> Array:
        first, *indices = node.args
        if first is self._vector and node.op == "gather" and node.ndim == 1 and indices[0].value is not None:
            return np.asarray(np.clip(indices[0].value, 0, first.size - 1))
        read = [arg for arg in node.args if arg in self._owners or arg in self.parts]
        along = row_operands(node) or []
        if not set(read) <= set(along) or (node.op == "gather" and first in read):
            raise _EntangledError
        if any(not np.array_equal(self._owners[arg], self._owners[read[0]]) for arg in read):
            raise _EntangledError
        return self._owners[read[0]]

    def _part(self, node: Node) -> Node:
        """Terms that don't read the vector are left out."""
        first, parts = node.args[0], [self.parts.get(arg, graph.constant(0.0)) for arg in node.args]
        if node.op == "sum":
            rows, owners = graph.sum(first, range(1, first.ndim)), self._owners[first]
            in_order = np.array_equal(owners, self._owners[self._vector])
            return (
                rows if in_order else graph.scatter(graph.zeros(self._vector.shape), [owners], rows, add=True)
            )
        if node.op in ("add", "subtract", "negative"):
            return ELEMENTWISE[node.op](*parts)
        if node.op == "multiply" and not all(arg in self.parts for arg in node.args):
            return graph.multiply(*(self.parts.get(arg, arg) for arg in node.args))
        if node.op == "divide" and node.args[1] not in self.parts:
            return parts[0] / node.args[1]
        if node.op == "where" and first not in self.parts:
            return graph.where(first, *parts[1:])
        if node.op == "where" and first.op == "less" and _is_rejection(node.args[1]):
            return graph.where(parts[0], node.args[1], parts[2])
        if node.op == "less" and is_constant(first, 0) and is_count(node.args[1]):
            return parts[1] > 0
        raise _EntangledError


def split_among(log_density: Node, vector: Node) -> Node | None:
    """A vector whose element i changes as the log density does with `vector[i]`, and with no other."""
    split = _Split(vector)
    try:
        for node in graph.ordered([log_density]):
            split.take(node)
    except _EntangledError:
        return None
    return split.parts.get(log_density)
