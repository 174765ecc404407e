"""Finds the elements of arrays that nothing reads, such as the padding of ragged rows."""

from collections.abc import Sequence

import numpy as np

from hastings_sampler.graph.elementwise import ELEMENTWISE
from hastings_sampler.graph.node import Array, Node, data
from hastings_sampler.graph.traverse import VIEWS, Regions, rebuild


def _read_by(node: Node, position: int, operand: Node, wanted: Array | None) -> Array | None:
    """The operand's elements that the wanted ones of a node need. None stands for all."""
    if node.op == "where" and position and (taken := node.args[0].value) is not None:
        wanted = np.broadcast_to(taken == (position == 1), node.shape) & (True if wanted is None else wanted)
    moves = node.op in (*VIEWS, "gather") and all(index.value is not None for index in node.args[1:])
    if operand.kind != "real" or not (moves or node.op in ELEMENTWISE or node.op == "where"):
        return None
    if wanted is None and node.op not in ("slice", "gather"):
        return None
    places = np.arange(operand.size).reshape(operand.shape)
    sources = rebuild(node, [data(places), *node.args[1:]]).value if moves else places
    read = np.zeros(operand.size, bool)
    read[np.broadcast_to(np.asarray(sources, int), node.shape)[... if wanted is None else wanted]] = True
    return None if read.all() else read.reshape(operand.shape)


def partly_read(outputs: Sequence[Node], regions: Regions) -> dict[Node, Array]:
    """For those arrays outside loops that have unread elements, which ones are read."""
    read: dict[Node, Array | None] = dict.fromkeys(outputs)
    for node in reversed(regions.top(outputs)):
        for position, operand in enumerate(regions.operands(node)):
            if operand.shape and operand.value is None and (before := read.get(operand, False)) is not None:
                more = _read_by(node, position, operand, read.get(node))
                read[operand] = None if more is None else more | before
    return {node: mask for node, mask in read.items() if mask is not None}
