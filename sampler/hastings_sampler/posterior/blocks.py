"""A graph that computes a block of an array's elements, and not the rest.

The choice of elements is pushed down through all that works element by element, or only moves elements, until
it reaches data. What it can't pass, such as a recurrence, is computed whole and then picked from.
"""

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Array, Node
from hastings_sampler.graph.arrays import REDUCTIONS, reduce
from hastings_sampler.graph.elementwise import ELEMENTWISE
from hastings_sampler.graph.node import make
from hastings_sampler.graph.traverse import VIEWS, rebuild

# Below this size an array is quicker to compute whole.
_SMALL = 64
# Bounds on the depth of recursion, and on the elements of all the tables of positions.
_MOST_NODES, _MOST_POSITIONS = 250, 1 << 25


def block_of(array: Node, places: Node) -> Node:
    """The elements at these flat positions, an integer vector that only the kernel knows."""
    return _Picker(places).taken(array, np.arange(array.size))


def _numbered(node: Node, first: int = 0) -> Array:
    return np.arange(first, first + node.size).reshape(node.shape)


def _moved(node: Node) -> int:
    """How many of its first operands a node only moves elements from, by positions that are known."""
    moved = {"gather": 1, "scatter": 2 * (not node.attr), "concatenate": len(node.args)}.get(node.op, 0)
    moved = 1 if node.op in VIEWS else moved
    return moved * all(index.value is not None for index in node.args[moved:])


class _Picker:
    """A table has a row for each element of the whole array: the flat positions in a node that it needs."""

    def __init__(self, places: Node) -> None:
        self._places, self._nodes, self._positions = places, 0, 0
        # Each table is kept, so that its id stays its own.
        self._done: dict[tuple[Node, int], tuple[Node, Array]] = {}

    def taken(self, node: Node, table: Array) -> Node:
        key = node, id(table)
        if key not in self._done:
            self._nodes += 1
            self._done[key] = self._taken(node, table), table
        return self._done[key][0]

    def _rows(self, values: Array) -> Node:
        self._positions += values.size
        return graph.gather(graph.data(values), self._places)

    def _taken(self, node: Node, table: Array) -> Node:
        if node.size == 1:
            return graph.broadcast(graph.reshape(node, ()), self._places.shape + table.shape[1:])
        if node.value is not None:
            return self._rows(node.value.ravel()[table])
        if node.size > _SMALL and self._nodes < _MOST_NODES and self._positions < _MOST_POSITIONS:
            if node.op in ELEMENTWISE or node.op in ("where", "convert"):
                return self._elementwise(node, table)
            if moved := _moved(node):
                return self._from_sources(node, node.args[:moved], table)
            if node.op == "matmul" and [arg.ndim for arg in node.args] == [2, 1] and table.ndim == 1:
                return self._product(node.args[0], node.args[1], table)
            if node.op in REDUCTIONS and table.size * node.args[0].size // node.size < _MOST_POSITIONS:
                ends = range(-len(node.attr), 0)
                terms = np.moveaxis(_numbered(node.args[0]), node.attr, ends).reshape(node.size, -1)
                return reduce(node.op, self.taken(node.args[0], terms[table]), -1)
        return graph.gather(graph.flatten(node), self._rows(table))

    def _elementwise(self, node: Node, table: Array) -> Node:
        def operand(arg: Node) -> Node:
            if not arg.shape:
                return arg
            if arg.shape == node.shape:
                return self.taken(arg, table)
            return self.taken(arg, np.broadcast_to(_numbered(arg), node.shape).ravel()[table])

        operands = [operand(arg) for arg in node.args]
        return graph.convert(operands[0], node.kind) if node.op == "convert" else rebuild(node, operands)

    def _product(self, matrix: Node, vector: Node, table: Array) -> Node:
        if matrix.value is not None:
            return graph.gather(matrix, self._rows(table)) @ vector
        return self.taken(matrix, _numbered(matrix)[table]) @ vector

    def _from_sources(self, node: Node, sources: tuple[Node, ...], table: Array) -> Node:
        """Doing the same to the sources' positions shows where each element comes from."""
        firsts = np.cumsum([0, *(source.size for source in sources)]).tolist()
        numbers = [graph.data(_numbered(*each)) for each in zip(sources, firsts, strict=False)]
        traced = make(node.op, (*numbers, *node.args[len(sources) :]), node.attr, node.shape, "integer")
        origins, picked = np.ravel(np.asarray(traced.value))[table], None
        for source, first in zip(sources, firsts, strict=False):
            if (own := (origins >= first) & (origins < first + source.size)).any():
                part = self.taken(source, np.where(own, origins - first, 0))
                picked = part if picked is None else graph.where(self._rows(own), part, picked)
        assert picked is not None
        return picked
