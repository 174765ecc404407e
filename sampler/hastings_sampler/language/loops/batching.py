"""One operation of a loop's body, rebuilt for all the iterations at once along a new first axis."""

from collections.abc import Mapping

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node, Values
from hastings_sampler.graph.arrays import REDUCTIONS, reduce, slice_ranges, take_slices
from hastings_sampler.graph.composite import COMPOSITES
from hastings_sampler.graph.elementwise import ELEMENTWISE
from hastings_sampler.graph.traverse import Regions
from hastings_sampler.language import access

# Longer arrays give the processor enough to do at once as they are.
_FEW_ELEMENTS = 16


class Batch:
    def __init__(self, count: int, stacks: Mapping[Node, Node]) -> None:
        """`stacks` has each node that changes, with its values on all the iterations."""
        self.count, self.stacks = count, stacks

    def of(self, node: Node) -> Node | None:
        """None if the operation has no batched form."""
        if node.op in ELEMENTWISE or node.op == "where":
            operation = ELEMENTWISE.get(node.op, graph.where)
            return operation(*(self._aligned(arg, node.ndim) for arg in node.args))
        match node.op:
            case "concatenate":
                return _swapped(graph.concatenate([_swapped(self.spread(arg)) for arg in node.args]))
            case "gather":
                return self._gather(node)
            case "scatter":
                return self._scatter(node)
            case "read":
                return access.read(node.args[0], self.stacks[node.args[1]])
            case "matmul":
                return self._product(*node.args)
            case "solve_lower" if node.args[0] not in self.stacks and node.ndim == 1:
                return graph.solve_lower(node.args[0], self.stacks[node.args[1]].T).T
        return self._of_one(node, self.stacks[node.args[0]]) if len(node.args) == 1 else None

    def of_loop(self, loop: Node) -> list[Node] | None:
        """The results of a graph loop, if it is a recurrence of known length over a few numbers."""
        count, starts, nexts, rows, condition = loop.attr.split(loop)
        if not starts or count.value is None or condition.value is None:
            return None
        nodes = Regions().body(loop)
        if any(node.op == "loop" or node.size > _FEW_ELEMENTS for node in nodes):
            return None

        def body(number: Node, values: Values) -> tuple[Values, Values]:
            stacks = {**self.stacks, **dict(zip(loop.attr.carried, values.values(), strict=True))}
            batch = Batch(self.count, stacks)
            for node in nodes:
                if any(arg in stacks for arg in node.args):
                    if (stack := batch.of(node)) is None:
                        raise NotImplementedError
                    stacks[node] = graph.broadcast(stack, (self.count, *node.shape))
            ends = graph.substitute([*map(batch.spread, (*nexts, *rows))], {loop.attr.index: number})
            return dict(zip(values, ends, strict=False)), {
                str(n): x for n, x in enumerate(ends[len(nexts) :])
            }

        try:
            finals, stacked = graph.scan(count, {str(n): self.spread(x) for n, x in enumerate(starts)}, body)
        except NotImplementedError:
            return None
        return [*finals.values(), *map(_swapped, stacked.values())]

    def spread(self, node: Node) -> Node:
        return graph.broadcast(self.stacks.get(node, node), (self.count, *node.shape))

    def _aligned(self, node: Node, axes: int) -> Node:
        """Ready to broadcast against batched values that have this many axes of their own."""
        if node not in self.stacks:
            return node
        return graph.reshape(self.stacks[node], (self.count, *(1,) * (axes - node.ndim), *node.shape))

    def _of_one(self, node: Node, x: Node) -> Node | None:
        match node.op:
            case "convert":
                return graph.convert(x, node.kind)
            case "reinterpret":
                return graph.reinterpret(x)
            case "broadcast":
                return graph.broadcast(self._aligned(node.args[0], node.ndim), (self.count, *node.shape))
            case "reshape":
                return graph.reshape(x, (self.count, *node.shape))
            case "transpose":
                return graph.transpose(x, (0, *(axis + 1 for axis in node.attr)))
            case "slice":
                return take_slices(x, [range(self.count), *slice_ranges(node)])
            case "cumsum":
                return _swapped(graph.cumsum(_swapped(x)))
            case "argsort":
                return COMPOSITES["argsort"](x)
            case "sum" if len(node.attr) == 1:
                return summed(x, node.attr[0] + 1)
        return reduce(node.op, x, [axis + 1 for axis in node.attr]) if node.op in REDUCTIONS else None

    def _indices(self, positions: tuple[Node, ...], *, own: bool) -> list[Node]:
        """With `own`, first an index that gives each iteration its own row."""
        axes = max(position.ndim for position in positions)
        rows = graph.reshape(graph.arange(self.count), (self.count, *(1,) * axes))
        return [rows] * own + [self._aligned(position, axes) for position in positions]

    def _gather(self, node: Node) -> Node:
        array, first = node.args[:2]
        if len(node.args) == 2 and first not in self.stacks and first.value is None and not first.shape:
            return graph.gather(_swapped(self.stacks[array]), first)
        return access.picked(
            self.stacks.get(array, array), *self._indices(node.args[1:], own=array in self.stacks)
        )

    def _scatter(self, node: Node) -> Node:
        base, values = map(self.spread, node.args[:2])
        return graph.scatter(base, self._indices(node.args[2:], own=True), values, add=node.attr)

    def _product(self, a: Node, b: Node) -> Node:
        if a.ndim == 1 and b not in self.stacks:
            return self.stacks[a] @ b
        if b.ndim == 1 and a not in self.stacks:
            return self.stacks[b] @ a.T
        left = graph.reshape(self.spread(a), (self.count, *a.shape, *(1,) * (b.ndim - 1)))
        return graph.sum(left * self._aligned(b, left.ndim - 1), a.ndim)


def summed(x: Node, axis: int) -> Node:
    """A sum of data times a vector becomes a matrix product, which `simplify` sees through."""
    for matrix, vector in (x.args, x.args[::-1]) if x.op == "multiply" and x.ndim == 2 else ():
        along = vector.shape in ([(x.shape[0], 1)], [(1, x.shape[1]), x.shape[1:]])[axis]
        if along and matrix.shape == x.shape and matrix.value is not None:
            rows = matrix if axis else graph.data(np.ascontiguousarray(matrix.value.T))
            return rows @ graph.flatten(vector)
    return graph.sum(x, axis)


def _swapped(x: Node) -> Node:
    return graph.transpose(x, (1, 0, *range(2, x.ndim)))
