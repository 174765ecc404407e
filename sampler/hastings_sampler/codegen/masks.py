"""Triangles and diagonals as comparisons of indices, where arrays would cost a pass over memory each."""

import numpy as np

from hastings_sampler import graph
from hastings_sampler.codegen.schedule import is_filled
from hastings_sampler.graph import Node


def _compared(op: str, size: int) -> Node:
    """Whether `op` holds of an element's column and its row. Plain nodes, as others would become data."""
    places = graph.arange(size)
    rows = Node("reshape", (places,), None, (size, 1), "integer")
    return Node(op, (places, rows), None, (size, size), "boolean")


def _is_diagonal_of_zeros(flat: Node, size: int) -> bool:
    if (
        flat.op != "scatter"
        or flat.ndim != 1
        or not is_filled(flat.args[0])
        or flat.args[0].args[0].value != 0
    ):
        return False
    return flat.args[2].value is not None and np.array_equal(flat.args[2].value, np.arange(size) * (size + 1))


def with_indices(node: Node) -> Node:
    if node.ndim != 2 or node.shape[0] != node.shape[1]:
        return node
    size = node.shape[0]
    if node.op == "reshape" and _is_diagonal_of_zeros(node.args[0], size):
        return graph.where(_compared("equal", size), node.args[0].args[1], graph.convert(0, node.kind))
    if node.op == "data" and node.value is not None:
        places = np.arange(size)
        for op in ("less", "less_equal", "equal"):
            if all(np.array_equal(row, getattr(np, op)(places, n)) for n, row in enumerate(node.value)):
                return graph.convert(_compared(op, size), node.kind)
    return node
