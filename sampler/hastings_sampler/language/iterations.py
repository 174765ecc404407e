"""The iterations of the enclosing loops, on which whatever data and loop indices decide is computed ahead."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Array, Node
from hastings_sampler.pausing import reserve

# Elements, over all iterations of its loops, up to which an expression of loop indices is computed ahead.
FORESEEN_ELEMENTS = 20_000_000
# Padding is wasteful where it makes lengths this many times longer on average, and this many in all.
_MOST_PADDING, _FEW = 8, 1_000_000


@dataclass(frozen=True)
class Iterations:
    """A grid with an axis for each loop, whose counter runs from 0. One that varies in length is padded."""

    counters: tuple[Node, ...] = ()
    lengths: tuple[int, ...] = ()
    # Where on the grid the text being lowered is reached, so far as data decide that. It is somewhere.
    live: Node = field(default_factory=lambda: graph.constant(True))
    # Whether there is also a loop around it whose count only the kernel knows.
    open: bool = False
    _grids: dict[Node, Array | None] = field(default_factory=dict)

    @property
    def count(self) -> int:
        """How many are live."""
        live = self.grid(self.live)
        return round(math.prod(self.lengths) * (1 if live is None else float(live.mean())))

    def within(self, counter: Node, length: int) -> "Iterations":
        return Iterations((*self.counters, counter), (*self.lengths, length), self.live, self.open)

    def where(self, condition: Node) -> "Iterations":
        """Those on which a condition holds, if that can be foreseen."""
        live = None if condition.shape or condition.varying else self.grid(self.live & condition)
        return self if live is None or not live.any() else replace(self, live=self.live & condition)

    def grid(self, node: Node) -> Array | None:
        """A node's values, after an axis for each loop, which has length 1 if the node ignores that loop."""
        if node.value is not None:
            return node.value.reshape((1,) * len(self.counters) + node.shape)
        if node.varying or node.loops:
            return None
        if node not in self._grids:
            self._grids[node] = self._evaluated(node)
        return self._grids[node]

    def _evaluated(self, node: Node) -> Array | None:
        nodes = [each for each in graph.ordered([node]) if each.value is None]
        used = {each for each in nodes if each.op == "input"}
        shape = self._spanned(used)
        if (
            not used <= set(self.counters)
            or max(x.size for x in nodes) * math.prod(shape) > FORESEEN_ELEMENTS
        ):
            return None
        reserve(8 * (len(used) + 1) * math.prod(shape))
        lanes = {counter: graph.placeholder(counter.attr[0]) for counter in used}
        numbers = zip(self.counters, np.indices(shape, float, sparse=True), strict=True)
        inputs = {k.attr[0]: np.broadcast_to(each, shape).ravel() for k, each in numbers if k in used}
        values = graph.evaluate({"value": graph.substitute([node], lanes)[0]}, inputs)["value"]
        return values.reshape(shape + node.shape)

    def _spanned(self, used: Collection[Node]) -> tuple[int, ...]:
        return tuple(n if k in used else 1 for k, n in zip(self.counters, self.lengths, strict=True))

    def live_on(self, shape: Sequence[int]) -> Array:
        """On a grid of this shape, whether any iteration that a cell stands for is live."""
        live = self.grid(self.live)
        assert live is not None
        ignored = tuple(axis for axis, length in enumerate(shape) if length == 1)
        return np.broadcast_to(live.any(ignored, keepdims=True), shape)

    def foresee(self, node: Node) -> Array | None:
        """A node's values on the live iterations, along a new first axis, if data and indices decide them."""
        if (values := self.grid(node)) is None:
            return None
        live = self.live_on(values.shape[: len(self.counters)])
        return values.reshape(live.size, *node.shape) if live.all() else values[live]

    def steady(self, node: Node) -> Node:
        """The node, made known if it is the same on all live iterations."""
        values = None if node.value is not None else self.foresee(node)
        return node if values is None or (values != values[0]).any() else graph.data(values[0])

    def buckets(self, length: Node) -> Node | None:
        """If it would be wasteful to pad a length to its greatest, a number that like lengths share."""
        seen = self.foresee(length)
        if seen is None or seen.max() <= max(_MOST_PADDING * (seen.mean() + 1), _FEW / self.count):
            return None
        return graph.floor(graph.log(length + 1.0) / math.log(_MOST_PADDING))

    def table(self, values: Array) -> Node:
        """The inverse of `grid`."""
        used: list[Node] = []
        for counter in self.counters:
            first = values.take([0], len(used))
            if values.shape[len(used)] == 1 or (values == first).all():
                values = first.squeeze(len(used))
            else:
                used.append(counter)
        return graph.gather(graph.data(values), *used) if used else graph.data(values)

    def decide(self, nodes: Sequence[Node]) -> bool:
        """Whether data and these loops' indices decide the nodes, if only by way of graph loops."""
        waiting, seen = list(nodes), set(nodes)
        while waiting:
            node = waiting.pop()
            if node.op == "call" or (node.op == "input" and node not in self.counters):
                return False
            waiting += [arg for arg in node.args if arg not in seen]
            seen.update(node.args)
        return not any(node.loops for node in nodes)

    def unfolded(self, nodes: Sequence[Node]) -> tuple[list[Node], tuple[int, ...]]:
        """Graph loops that give the nodes on the part of the grid that they span, and that part's shape."""
        used = set(graph.ordered(nodes)).intersection(self.counters)
        for counter, length in zip(self.counters[::-1], self.lengths[::-1], strict=True):
            if counter in used:
                nodes = _mapped(nodes, counter, length)
        return list(nodes), self._spanned(used)


def _mapped(nodes: Sequence[Node], counter: Node, length: int) -> list[Node]:
    def body(number: Node, _: graph.Values) -> tuple[graph.Values, graph.Values]:
        rows = graph.substitute(nodes, {counter: graph.convert(number, "real")})
        return {}, {str(place): row for place, row in enumerate(rows)}

    return list(graph.scan(length, {}, body)[1].values())
