"""Operations that move, pick and combine an array's elements. Shapes that don't fit raise ValueError."""

import builtins
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hastings_sampler.graph.elementwise import broadcast_shape, common_kind, convert, where
from hastings_sampler.graph.node import Array, Node, Operand, as_node, make

Axes = int | Sequence[int] | None


def arange(length: int) -> Node:
    return make("arange", (), None, (length,), "integer")


def zeros(shape: Sequence[int]) -> Node:
    return broadcast(0.0, shape)


def broadcast(operand: Operand, shape: Sequence[int]) -> Node:
    node, shape = as_node(operand), tuple(shape)
    if node.shape == shape:
        return node
    if np.broadcast_shapes(node.shape, shape) != shape:
        raise ValueError(f"shape {node.shape} can't be broadcast to {shape}")
    return make("broadcast", node.args if node.op == "broadcast" else (node,), None, shape, node.kind)


def reshape(operand: Operand, shape: Sequence[int]) -> Node:
    node, shape = as_node(operand), tuple(shape)
    if math.prod(shape) != node.size:
        raise ValueError(f"shape {node.shape} can't be reshaped to {shape}")
    if node.op == "reshape":
        node = node.args[0]
    if node.op == "broadcast" and not node.args[0].shape:
        return broadcast(node.args[0], shape)
    return node if node.shape == shape else make("reshape", (node,), None, shape, node.kind)


def flatten(operand: Operand) -> Node:
    node = as_node(operand)
    return reshape(node, (node.size,))


def transpose(operand: Operand, axes: Sequence[int] | None = None) -> Node:
    node = as_node(operand)
    order = tuple(reversed(range(node.ndim)) if axes is None else axes)
    if node.op == "transpose":
        node, order = node.args[0], tuple(node.attr[axis] for axis in order)
    if order == tuple(range(node.ndim)):
        return node
    return make("transpose", (node,), order, tuple(node.shape[axis] for axis in order), node.kind)


def concatenate(operands: Sequence[Operand]) -> Node:
    """Joins arrays along their first axis."""
    nodes = [as_node(operand) for operand in operands]
    if len({node.shape[1:] for node in nodes}) != 1 or not all(node.shape for node in nodes):
        raise ValueError(f"shapes {[node.shape for node in nodes]} can't be joined")
    kind = common_kind(nodes)
    pieces = tuple(convert(node, kind) for node in nodes if node.shape[0]) or (nodes[0],)
    if len(pieces) == 1:
        return pieces[0]
    length = builtins.sum(piece.shape[0] for piece in pieces)
    return make("concatenate", pieces, None, (length, *pieces[0].shape[1:]), kind)


def stack(operands: Sequence[Operand]) -> Node:
    return concatenate([as_node(operand)[None] for operand in operands])


def take_slices(node: Node, ranges: Sequence[range]) -> Node:
    """The elements at a range of positions, all in bounds, along each axis."""
    shape = tuple(len(positions) for positions in ranges)
    if shape == node.shape and all(positions.step == 1 for positions in ranges):
        return node
    if node.op == "broadcast" and not node.args[0].shape:
        return broadcast(node.args[0], shape)
    if node.op == "slice" and ranges[0].step == node.attr[0][1] == -1:
        both = zip(slice_ranges(node), ranges, strict=True)
        return take_slices(node.args[0], [a[b.start :: b.step][: len(b)] for a, b in both])
    if node.op == "concatenate" and ranges[0].step == 1:
        start, stop = ranges[0].start, ranges[0].stop
        for piece in node.args:
            if start >= 0 and stop <= piece.shape[0]:
                return take_slices(piece, [range(start, stop), *ranges[1:]])
            start, stop = start - piece.shape[0], stop - piece.shape[0]
    return make("slice", (node,), tuple((r.start, r.step) for r in ranges), shape, node.kind)


def slice_ranges(node: Node) -> list[range]:
    """The positions that a "slice" node takes along each axis."""
    steps = zip(node.attr, node.shape, strict=True)
    return [range(start, start + step * length, step) for (start, step), length in steps]


def grid(ranges: Sequence[range]) -> list[Node]:
    """The positions along each axis, shaped to broadcast against each other."""
    return [
        reshape(arange(len(r)) * r.step + r.start, (len(r),) + (1,) * (len(ranges) - 1 - axis))
        for axis, r in enumerate(ranges)
    ]


def _indices(node: Node, indices: Sequence[Operand]) -> tuple[tuple[Node, ...], tuple[int, ...]]:
    positions = tuple(convert(position, "integer") for position in indices)
    if len(positions) > node.ndim or 0 in node.shape[: len(positions)]:
        raise ValueError(f"shape {node.shape} can't take {len(positions)} indices")
    return positions, broadcast_shape(positions) + node.shape[len(positions) :]


def gather(operand: Operand, *indices: Operand) -> Node:
    """`x[i, j, ...]` on the leading axes. An index out of range, or negative, is moved to the nearest end."""
    node = as_node(operand)
    positions, shape = _indices(node, indices)
    return make("gather", (node, *positions), None, shape, node.kind)


def scatter(base: Operand, indices: Sequence[Operand], values: Operand, *, add: bool = False) -> Node:
    """`base` with the elements that `gather` would pick replaced by `values`, or increased by them.

    It takes time in the number of values alone where it gives a loop's carried array its next value.
    """
    node = as_node(base)
    positions, shape = _indices(node, indices)
    values = broadcast(convert(values, node.kind), shape)
    return make("scatter", (node, values, *positions), add, node.shape, node.kind) if values.size else node


def index(node: Node, key: Any) -> Node:
    """NumPy's indexing, by integers, slices, None, `...` and integer nodes or arrays: see `gather`."""
    parts = list(key) if isinstance(key, tuple) else [key]
    missing = node.ndim - builtins.sum(part is not None and part is not ... for part in parts)
    if missing < 0:
        raise ValueError(f"shape {node.shape} can't take {node.ndim - missing} indices")
    at = next((number for number, part in enumerate(parts) if part is ...), len(parts))
    parts[at : at + 1] = [slice(None)] * missing
    lengths = iter(node.shape)
    ranges: list[range] = []
    kept: list[int] = []
    picks: dict[int, Operand] = {}
    for part in parts:
        if part is None:
            kept.append(1)
        elif isinstance(part, int | np.integer):
            position = range(next(lengths))[part]
            ranges.append(range(position, position + 1))
        else:
            if not isinstance(part, slice):
                picks[len(kept)], part = part, slice(None)
            ranges.append(range(next(lengths))[part])
            kept.append(len(ranges[-1]))
    node = reshape(take_slices(node, ranges), kept)
    return _pick(node, picks) if picks else node


def _pick(node: Node, picks: dict[int, Operand]) -> Node:
    axes = list(picks)
    others = [axis for axis in range(node.ndim) if axis not in picks]
    picked = gather(transpose(node, axes + others), *picks.values())
    if axes[-1] - axes[0] >= len(axes):
        return picked
    # Indices that stand side by side leave their axes where they stood.
    new, order = picked.ndim - len(others), list(range(picked.ndim))
    return transpose(picked, order[new : new + axes[0]] + order[:new] + order[new + axes[0] :])


# Each reduction's NumPy version, and its value for no elements.
REDUCTIONS: dict[str, tuple[Callable[..., Array], float]] = {
    "sum": (np.sum, 0.0),
    "prod": (np.prod, 1.0),
    "max": (lambda x, axis: np.max(x, axis, initial=-np.inf), -np.inf),
    "min": (lambda x, axis: np.min(x, axis, initial=np.inf), np.inf),
    "sum_log": (lambda x, axis: np.sum(np.log(x), axis), 0.0),
}


def reduce(op: str, operand: Operand, axis: Axes) -> Node:
    """Every reduction is real, whatever it is given."""
    node = convert(operand, "real")
    given = range(node.ndim) if axis is None else [axis] if isinstance(axis, int) else axis
    axes = tuple(sorted({range(node.ndim)[each] for each in given}))
    shape = tuple(length for each, length in enumerate(node.shape) if each not in axes)
    if op != "sum_log" and node.size == math.prod(shape):
        return reshape(node, shape)
    return make(op, (node,), axes, shape, "real")


def sum(operand: Operand, axis: Axes = None) -> Node:
    return reduce("sum", operand, axis)


def prod(operand: Operand, axis: Axes = None) -> Node:
    return reduce("prod", operand, axis)


def max(operand: Operand, axis: Axes = None) -> Node:
    return reduce("max", operand, axis)


def min(operand: Operand, axis: Axes = None) -> Node:
    return reduce("min", operand, axis)


def sum_log(operand: Operand) -> Node:
    """The sum of the logs of values that each lie in [1/256, 256] or are NaN: one log for 64 of them."""
    return reduce("sum_log", flatten(operand), None)


def any_true(condition: Operand, axis: Axes = None) -> Node:
    node = convert(condition, "boolean")
    return sum(where(node, 1.0, 0.0), axis) > 0 if node.shape else node


def all_true(condition: Operand, axis: Axes = None) -> Node:
    return ~any_true(~convert(condition, "boolean"), axis)
