"""Leaves out of a loop's array work the elements that data rule out: untaken branches, and padding."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Array, Node
from hastings_sampler.graph.arrays import REDUCTIONS, reduce, slice_ranges, take_slices
from hastings_sampler.graph.elementwise import ELEMENTWISE, is_constant
from hastings_sampler.language import access

# Branches within branches are told apart down to this depth.
DEEPEST = 8
# A node, and for each of its leading axes the number of the array of places to take, or None for place 0.
Wanted = tuple[Node, tuple[int | None, ...]]


def total(node: Node, given: Collection[Node], depth: int = DEEPEST) -> Node:
    """The sum of a node's elements. The `given` nodes, from before the loop, are left as they are."""
    while node.op in ("sum", "reshape", "transpose") and node not in given:
        node = node.args[0]
    if not _has_branches(node, given, depth):
        return graph.sum(node)
    if node.op != "where":
        a, b = (total(graph.broadcast(arg, node.shape), given, depth - 1) for arg in node.args)
        return a + b if node.op == "add" else a - b
    (known, rest), (a, b) = _known_part(node.args[0]), node.args[1:]
    known = np.reshape(known, (1,) * (node.ndim - known.ndim) + known.shape)
    axes = max((axis + 1 for axis, length in enumerate(known.shape) if length > 1), default=1)
    holds = np.broadcast_to(known.reshape(known.shape[:axes]), node.shape[:axes])
    value = graph.constant(0.0)
    for side, places in ((graph.where(rest, a, b), holds), (b, ~holds)):
        if places.any() and not is_constant(side, 0):
            part = taken(graph.broadcast(side, node.shape), places.nonzero(), given)
            value += total(part, given, depth - 1)
    return value


def _known_part(condition: Node) -> tuple[Array, Node]:
    """A condition as known values and a node, both of which must hold."""
    if condition.value is not None:
        return condition.value, graph.constant(True)
    for known, rest in (condition.args, condition.args[::-1]) if condition.op == "bitwise_and" else ():
        if known.value is not None:
            return known.value, rest
    return np.array(True), condition


def _has_branches(node: Node, given: Collection[Node], depth: int) -> bool:
    if node in given or not depth:
        return False
    if node.op == "where":
        return _known_part(node.args[0])[0].ndim > 0
    passes = node.op in ("add", "subtract", "sum", "reshape", "transpose")
    return passes and any(_has_branches(arg, given, depth - 1) for arg in node.args)


def taken(node: Node, places: Sequence[Array], given: Collection[Node]) -> Node:
    """`node[places]`, for known places along its leading axes, without computing the rest of it."""
    return _Taking(places, given).of(node)


class _Taking:
    def __init__(self, places: Sequence[Array], given: Collection[Node]) -> None:
        self.places, self.count, self.given = places, len(places[0]), given

    def of(self, node: Node) -> Node:
        end: Wanted = node, tuple(range(len(self.places)))
        done: dict[Wanted, Node] = {}
        waiting = [end]
        while waiting:
            operands = self._operands(*waiting[-1])
            if missing := [each for each in operands or () if each not in done]:
                waiting += missing
            elif (wanted := waiting.pop()) not in done:
                args = [done[each] for each in operands or ()]
                done[wanted] = self._gathered(*wanted) if operands is None else self._rebuilt(*wanted, args)
        return self._spread(done[end], *end)

    def _spread(self, rows: Node, node: Node, axes: Sequence[int | None]) -> Node:
        return graph.broadcast(rows, (self.count, *node.shape[len(axes) :]))

    def _gathered(self, node: Node, axes: Sequence[int | None]) -> Node:
        """With a first axis for the places, unless it is the same at all."""
        if all(axis is None for axis in axes):
            return node[(0,) * len(axes)]
        return access.picked(node, *(graph.data(0 if axis is None else self.places[axis]) for axis in axes))

    def _operands(self, node: Node, axes: tuple[int | None, ...]) -> list[Wanted] | None:
        """What to take instead, where that is less work."""
        lead = len(axes)
        if node.value is not None or node in self.given or math.prod(node.shape[:lead]) <= 1:
            return None
        if node.op == "broadcast":
            return [_aligned(node.args[0], node.ndim, axes)]
        if node.op == "transpose" and node.attr[lead:] == tuple(range(lead, node.ndim)):
            return [(node.args[0], tuple(axes[node.attr.index(axis)] for axis in range(lead)))]
        if node.op == "reshape" and (before := _regrouped(node, axes)) is not None:
            return [(node.args[0], before)]
        if math.prod(node.shape[:lead]) <= self.count:
            return None
        if node.op in ELEMENTWISE or node.op in ("where", "convert"):
            return [_aligned(arg, node.ndim, axes) for arg in node.args]
        if node.op == "gather" and (picks := node.ndim - node.args[0].ndim + len(node.args) - 1) >= lead:
            return [_aligned(index, picks, axes) for index in node.args[1:]]
        return [(node.args[0], axes)] if _keeps_leading_axes(node, lead) else None

    def _rebuilt(self, node: Node, axes: tuple[int | None, ...], args: list[Node]) -> Node:
        lead, rest = len(axes), node.shape[len(axes) :]
        if node.op in ELEMENTWISE or node.op == "where":
            return self._spread(ELEMENTWISE.get(node.op, graph.where)(*args), node, axes)
        match node.op:
            case "broadcast" | "transpose":
                return self._spread(args[0], node, axes)
            case "convert":
                return graph.convert(args[0], node.kind)
            case "reshape":
                return graph.reshape(args[0], (self.count, *rest))
            case "gather":
                return self._spread(access.picked(node.args[0], *args), node, axes)
            case "matmul":
                return args[0] @ node.args[1]
            case "slice":
                return take_slices(args[0], [range(self.count), *slice_ranges(node)[lead:]])
        return reduce(node.op, args[0], [axis - lead + 1 for axis in node.attr])


def _keeps_leading_axes(node: Node, lead: int) -> bool:
    """Whether an operation works on each place along its first operand's leading axes alone."""
    if node.op == "slice":
        return node.shape[:lead] == node.args[0].shape[:lead] and set(node.attr[:lead]) == {(0, 1)}
    if node.op == "matmul":
        return node.args[0].ndim - 1 == lead
    return node.op in REDUCTIONS and min(node.attr) >= lead


def _aligned(arg: Node, ndim: int, axes: tuple[int | None, ...]) -> Wanted:
    """An operand that broadcasts to `ndim` axes, of which the leading ones are taken."""
    own = axes[ndim - arg.ndim :]
    return arg, tuple(None if length == 1 else axis for axis, length in zip(own, arg.shape, strict=False))


def _regrouped(node: Node, axes: tuple[int | None, ...]) -> tuple[int | None, ...] | None:
    """The same places in what was reshaped, if its leading axes differ only by some of length 1."""
    wanted = [(axis, length) for axis, length in zip(axes, node.shape, strict=False) if length > 1]
    before: list[int | None] = []
    for length in node.args[0].shape:
        if wanted and length > 1 and length != wanted[0][1]:
            return None
        if wanted:
            before.append(wanted.pop(0)[0] if length > 1 else None)
    return None if wanted else tuple(before)
