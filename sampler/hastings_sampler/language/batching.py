"""A graph over one value of a loop's index, rebuilt for all its values at once along a new first axis."""

from collections.abc import Mapping, Sequence

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Array, Node
from hastings_sampler.graph.arrays import REDUCTIONS, reduce, slice_ranges, take_slices
from hastings_sampler.graph.elementwise import ELEMENTWISE
from hastings_sampler.language.scope import BuildBudget
from hastings_sampler.language.source import Span

_MOVES = ("where", "convert", "broadcast", "reshape", "transpose", "slice", "concatenate", "gather")
_SUPPORTED = (*_MOVES, "matmul", "cumsum", "solve_lower", "sum", "prod", "max", "min")


class Batch:
    def __init__(self, index: Node, numbers: Array, stacked: Mapping[Node, Node] = {}) -> None:
        """`stacked` has the nodes whose values on every iteration are at hand already."""
        self.count = len(numbers)
        self.batched = {index: graph.data(numbers), **stacked}

    def of(self, outputs: Sequence[Node], budget: BuildBudget, span: Span) -> list[Node] | None:
        """None if an operation has no batched form, or the arrays would be past the limits."""
        changing: dict[Node, None] = {}
        for node in graph.ordered(outputs, lambda node: () if node in self.batched else node.args):
            if node not in self.batched and any(arg in changing or arg in self.batched for arg in node.args):
                changing[node] = None
        stored = self.count * sum(node.size for node in changing if not node.varying and node.op != "gather")
        largest = self.count * max((node.size for node in (*changing, *outputs)), default=0)
        if stored > budget.room / 2 or largest > budget.limits.max_elements:
            return None
        for node in changing:
            if node.op not in ELEMENTWISE and node.op not in _SUPPORTED:
                return None
            if node.op == "solve_lower" and (node.args[0] in changing | self.batched or node.ndim > 1):
                return None
        budget.store(span, stored)
        for node in changing:
            self.batched[node] = self._rebuilt(node)
        return [self._spread(output) for output in outputs]

    def _spread(self, node: Node) -> Node:
        return graph.broadcast(self.batched.get(node, node), (self.count, *node.shape))

    def _aligned(self, node: Node, axes: int) -> Node:
        """Ready to broadcast against batched values that have this many axes of their own."""
        if node not in self.batched:
            return node
        return graph.reshape(self.batched[node], (self.count, *(1,) * (axes - node.ndim), *node.shape))

    def _rebuilt(self, node: Node) -> Node:
        if node.op in ELEMENTWISE or node.op == "where":
            operation = ELEMENTWISE.get(node.op, graph.where)
            return operation(*(self._aligned(arg, node.ndim) for arg in node.args))
        if node.op in REDUCTIONS:
            return reduce(node.op, self.batched[node.args[0]], [axis + 1 for axis in node.attr])
        match node.op:
            case "concatenate":
                return _swapped(graph.concatenate([_swapped(self._spread(arg)) for arg in node.args]))
            case "gather":
                return self._gather(node)
            case "matmul":
                return self._product(*node.args)
            case "solve_lower":
                return graph.solve_lower(node.args[0], self.batched[node.args[1]].T).T
        return self._moved(node, self.batched[node.args[0]])

    def _moved(self, node: Node, x: Node) -> Node:
        match node.op:
            case "convert":
                return graph.convert(x, node.kind)
            case "broadcast":
                return graph.broadcast(self._aligned(node.args[0], node.ndim), (self.count, *node.shape))
            case "reshape":
                return graph.reshape(x, (self.count, *node.shape))
            case "transpose":
                return graph.transpose(x, (0, *(axis + 1 for axis in node.attr)))
            case "slice":
                return take_slices(x, [range(self.count), *slice_ranges(node)])
        return _swapped(graph.cumsum(_swapped(x)))

    def _gather(self, node: Node) -> Node:
        array, *positions = node.args
        axes = max(position.ndim for position in positions)
        indices = [self._aligned(position, axes) for position in positions]
        if array in self.batched:
            own = graph.reshape(graph.arange(self.count), (self.count, *(1,) * axes))
            return graph.gather(self.batched[array], own, *indices)
        known = indices[0].value
        if len(indices) == 1 and not axes and known is not None:
            first, last = int(known[0]), int(known[-1])
            if first >= 0 and last < array.shape[0] and np.all(np.diff(known) == 1):
                return array[first : last + 1]
        return graph.gather(array, *indices)

    def _product(self, a: Node, b: Node) -> Node:
        if a.ndim == 1 and b not in self.batched:
            return self.batched[a] @ b
        if b.ndim == 1 and a not in self.batched:
            return self.batched[b] @ a.T
        left = graph.reshape(self._spread(a), (self.count, *a.shape, *(1,) * (b.ndim - 1)))
        return graph.sum(left * self._aligned(b, left.ndim - 1), a.ndim)


def _swapped(x: Node) -> Node:
    return graph.transpose(x, (1, 0, *range(2, x.ndim)))
