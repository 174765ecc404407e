"""Expressions that are computed row by row from data: taking some of their rows, and finding equal ones."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hastings_sampler.graph.arrays import REDUCTIONS
from hastings_sampler.graph.elementwise import ELEMENTWISE
from hastings_sampler.graph.node import Array, Node, data, make
from hastings_sampler.graph.traverse import ordered
from hastings_sampler.pausing import pause, reserve

# Larger expressions are left as they are, so that many sums over one can't take quadratic time.
_MOST_NODES = 500


def is_finite_data(node: Node) -> bool:
    return node.value is not None and bool(np.isfinite(node.value).all())


def row_operands(node: Node) -> list[Node] | None:
    """The operands whose row i makes the node's row i; the rest serve all rows. None if rows are mixed."""
    first, rows = node.args[0] if node.args else node, node.shape[:1]
    if node.op in ELEMENTWISE or node.op in ("where", "convert", "broadcast"):
        return [arg for arg in node.args if arg.ndim == node.ndim and arg.shape[:1] == rows]
    if node.op == "gather":
        along = [index for index in node.args[1:] if index.shape]
        return along if along and all(index.shape == rows for index in along) else None
    keeps_rows = (
        node.op == "reshape"
        or (node.op == "matmul" and first.ndim == 2 and first is not node.args[1])
        or (node.op == "slice" and node.attr[0] == (0, 1))
        or (node.op in REDUCTIONS and 0 not in node.attr)
    )
    return [first] if keeps_rows and first.shape[:1] == rows else None


@dataclass(frozen=True)
class RowWise:
    """The nodes, in order, whose rows make an array's rows, each with the operands that it reads so."""

    operands: dict[Node, list[Node]]

    @classmethod
    def of(cls, array: Node) -> "RowWise | None":
        """None unless the rows differ by data alone."""
        found: dict[Node, list[Node] | None] = {}

        def children(node: Node) -> list[Node]:
            too_many = len(found) > _MOST_NODES
            found[node] = None if too_many else [] if node.value is not None else row_operands(node)
            return found[node] or []

        nodes = ordered([array], children)
        return None if None in found.values() else cls({node: found[node] or [] for node in nodes})

    def columns(self) -> list[Array]:
        known = [node.value for node in self.operands if node.value is not None]
        return [column for value in known for column in value.reshape(len(value), -1).T]

    def take(self, rows: Array) -> Node:
        new: dict[Node, Node] = {}
        for node, along in self.operands.items():
            if node.value is not None:
                new[node] = data(node.value[rows])
            else:
                args = tuple(new[arg] if arg in along else arg for arg in node.args)
                new[node] = make(node.op, args, node.attr, (len(rows), *node.shape[1:]), node.kind)
        return new[node]


def group_rows(columns: Iterable[Array], length: int, most: int) -> Array | None:
    """A number for each row, from 0, equal for rows that are equal. None if more than `most` are needed."""
    groups = np.zeros(length, np.int64)
    for column in columns:
        bits = column.view(np.int64) if column.dtype == np.float64 else column
        pause()
        reserve(4 * bits.nbytes)
        # A plain sort costs far less than the codes do.
        if np.count_nonzero(np.diff(np.sort(bits))) >= most:
            return None
        values, codes = np.unique(bits, return_inverse=True)
        cells, groups = np.unique(groups * len(values) + codes, return_inverse=True)
        if len(cells) > most:
            return None
    return groups


def heaviest_rows(groups: Array, weights: Array) -> Array:
    """A row of each group, and one with its greatest weight."""
    greatest = np.zeros(groups.max() + 1)
    np.maximum.at(greatest, groups, abs(weights))
    candidates = np.flatnonzero(abs(weights) == greatest[groups])
    return np.asarray(candidates[np.unique(groups[candidates], return_index=True)[1]])
