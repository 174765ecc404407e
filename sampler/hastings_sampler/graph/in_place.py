"""Arranges a graph so that reading or writing a few elements of an array costs only those elements."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from hastings_sampler.graph import arrays
from hastings_sampler.graph.elementwise import broadcast_shape, convert, floor, maximum, minimum
from hastings_sampler.graph.loop_nodes import is_carried_result
from hastings_sampler.graph.node import Node, Shape, constant

_READS = frozenset({"gather", "slice", "transpose", "reshape"})
# Reading from an array this small is never worth rearranging.
_FEW_ELEMENTS = 16


def _is_version(node: Node) -> bool:
    return bool(node.shape) and (node.op in ("scatter", "bound") or is_carried_result(node))


def overwritten(node: Node) -> list[Node]:
    """The operands that a scatter or a loop could change in place, were nothing to read them afterwards."""
    if node.op == "loop":
        return [start for start in node.attr.split(node)[1] if _is_version(start)]
    return [node.args[0]] if node.op == "scatter" and _is_version(node.args[0]) else []


def users_among(nodes: Iterable[Node], operands: Callable[[Node], Sequence[Node]]) -> dict[Node, list[Node]]:
    """With a user once for each time that it uses the node."""
    users: dict[Node, list[Node]] = defaultdict(list)
    for node in nodes:
        for operand in operands(node):
            users[operand].append(node)
    return users


def writes_last(nodes: Sequence[Node], operands: Callable[[Node], Sequence[Node]]) -> Sequence[Node]:
    """The nodes, still after their operands, with an array's readers before its writer where they can be."""
    writers = {
        node: bases for node in nodes if node.op in ("scatter", "loop") and (bases := overwritten(node))
    }
    if not writers:
        return nodes
    users, numbers = users_among(nodes, operands), {node: number for number, node in enumerate(nodes)}
    waiting = {node: sum(operand in numbers for operand in operands(node)) for node in nodes}
    unread = {base: len(users[base]) for bases in writers.values() for base in bases}
    ready = [numbers[node] for node in nodes if not waiting[node]]
    held: list[Node] = []
    order: list[Node] = []
    while ready or held:
        if not ready:
            node = next((each for each in held if all(unread[x] == 1 for x in writers[each])), held[0])
            held.remove(node)
        elif (node := nodes[heapq.heappop(ready)]) in writers:
            held.append(node)
            continue
        order.append(node)
        for operand in operands(node):
            if operand in unread:
                unread[operand] -= 1
        for user in users[node]:
            waiting[user] -= 1
            if not waiting[user]:
                heapq.heappush(ready, numbers[user])
    return order


def direct_read(node: Node, inside: Callable[[Node], bool]) -> Node:
    """A few elements that are read through views in a loop, as one gather from the array itself.

    The cotangent of each view would be as large as the view. A row that an outer loop takes is left to it.
    """
    if node.op not in ("gather", "slice"):
        return node
    views, array = [node], node.args[0]
    while array.op in _READS and inside(array) and (array.loops == node.loops or _is_most(array)):
        views.append(array)
        array = array.args[0]
    costly = array.size if _is_version(array) and (views[1:] or node.op == "slice") else 0
    if max([costly, *(view.size for view in views)]) <= max(2 * node.size, _FEW_ELEMENTS):
        return node
    positions = arrays.grid([range(length) for length in node.shape])
    for view in views:
        positions = _behind(view, positions)
    return arrays.gather(array, *(arrays.broadcast(each, node.shape) for each in positions))


def _is_most(view: Node) -> bool:
    return view.op != "gather" and view.size * _FEW_ELEMENTS >= view.args[0].size


def _behind(view: Node, positions: list[Node]) -> list[Node]:
    """Along each axis of a view's operand, where the view's elements at these positions come from."""
    array, *indices = view.args
    match view.op:
        case "transpose":
            return [positions[view.attr.index(axis)] for axis in range(view.ndim)]
        case "slice":
            return [each * step + start for each, (start, step) in zip(positions, view.attr, strict=True)]
        case "reshape":
            return _unravelled(positions, view.shape, array.shape)
    shape = broadcast_shape(indices)
    picked = [
        arrays.gather(arrays.broadcast(x, shape), *positions[: len(shape)]) if x.shape else x for x in indices
    ]
    ends = zip(picked, array.shape, strict=False)
    return [minimum(maximum(index, 0), length - 1) for index, length in ends] + positions[len(shape) :]


def _unravelled(positions: list[Node], shape: Shape, to: Shape) -> list[Node]:
    if [length for length in shape if length > 1] == [length for length in to if length > 1]:
        kept = (each for each, length in zip(positions, shape, strict=True) if length > 1)
        return [next(kept) if length > 1 else constant(0) for length in to]
    flat = sum((each * math.prod(shape[axis:]) for axis, each in enumerate(positions, 1)), constant(0))
    rows = [convert(floor(flat / math.prod(to[axis:])), "integer") for axis in range(len(to) + 1)]
    return [rows[axis + 1] - rows[axis] * length for axis, length in enumerate(to)]
