"""Loops seen as slots that carry or stack a value, so that slots can take the place of others."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache

from hastings_sampler.graph.arrays import broadcast
from hastings_sampler.graph.loop_nodes import bound, course, loop_node, result
from hastings_sampler.graph.node import Node, constant
from hastings_sampler.graph.traverse import ordered, rebuild


class Slots:
    """Loops that keep journals for a gradient are left closed."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        # For each carried value, its start and next value in each loop that binds it.
        self.feeds: defaultdict[Node, dict[Node, tuple[Node, Node]]] = defaultdict(dict)
        self._carried: dict[Node, list[Node]] = {}
        self._added: dict[Node, tuple[Node, bool]] = {}
        for loop in (node for node in nodes if node.op == "loop" and not node.attr.journals):
            self._carried[loop] = []
            for position in range(len(loop.attr.carried)):
                self.feed(loop, *course(loop, position))

    def feed(self, loop: Node, carried: Node, start: Node, following: Node) -> None:
        self.feeds[carried][loop] = broadcast(start, carried.shape), broadcast(following, carried.shape)
        self._carried[loop].append(carried)

    @staticmethod
    def twin(carried: Node) -> Node:
        """Another real value for the same loop to carry, once it is fed."""
        return bound(min(carried.loops), carried.shape, "real", varying=carried.varying)

    def is_slot(self, node: Node) -> bool:
        return node in self._added or (
            node.op == "result" and node.args[0] in self._carried and node.attr >= 0
        )

    def inside(self, slot: Node) -> tuple[Node, bool]:
        """The carried value or the row that a loop's result comes from, and whether it is a row."""
        if slot in self._added:
            return self._added[slot]
        loop = slot.args[0]
        carried = loop.attr.carried
        return (*carried, *loop.attr.split(loop)[3])[slot.attr], slot.attr >= len(carried)

    def beside(self, slot: Node, value: Node) -> Node:
        """A result like this one, from another value inside its loop."""
        if value.value is not None and not value.shape:
            return value
        inner, stacked = self.inside(slot)
        node = Node("result", slot.args, None, slot.shape, value.kind)
        self._added[node] = broadcast(value, inner.shape), stacked
        return node

    def total(self, loop: Node, value: Node) -> Node:
        """A new result: the sum over a loop's iterations of a scalar inside it."""
        running = bound(loop.attr.number, (), "real", varying=True)
        self.feed(loop, running, constant(0.0), running + value)
        node = Node("result", (loop,), None, (), "real")
        self._added[node] = running, False
        return node

    def sources(self, node: Node) -> Sequence[Node]:
        """The values that a node's comes from, from one iteration to the next too."""
        if self.is_slot(node):
            return [self.inside(node)[0]]
        return [x for pair in self.feeds[node].values() for x in pair] if node in self.feeds else node.args

    def rebuilt(self, outputs: Sequence[Node], replacement: Callable[[Node], Node]) -> list[Node]:
        """With each node replaced, as are those in its replacement, and with only the slots that are used."""
        replacement = cache(replacement)
        carried, rows = self._used(outputs, replacement)

        def args(node: Node) -> Sequence[Node]:
            if node not in carried:
                return node.args if replacement(node) is node else [replacement(node)]
            pairs = [self.feeds[x][node] for x in carried[node]]
            return [node.args[0], *(a for a, _ in pairs), *(b for _, b in pairs), *rows[node], node.args[-1]]

        new: dict[Node, Node] = {}
        for node in ordered(outputs, args):
            given = tuple(new[arg] for arg in args(node))
            if replacement(node) is not node:
                new[node] = broadcast(given[0], node.shape)
            elif node in carried:
                same = carried[node] == node.attr.carried
                new[node] = loop_node(node.attr if same else replace(node.attr, carried=carried[node]), given)
            elif self.is_slot(node):
                (inner, stacked), kept = self.inside(node), carried[node.args[0]]
                position = len(kept) + rows[node.args[0]].index(inner) if stacked else kept.index(inner)
                new[node] = result(given[0], position, node.shape, node.kind)
            else:
                new[node] = rebuild(node, given)
        return [new[output] for output in outputs]

    def _used(
        self, outputs: Sequence[Node], replacement: Callable[[Node], Node]
    ) -> tuple[dict[Node, tuple[Node, ...]], dict[Node, list[Node]]]:
        """For each loop, the carried values and the rows that the outputs need."""

        def needs(node: Node) -> Sequence[Node]:
            if replacement(node) is not node:
                return [replacement(node)]
            if node in self._carried:
                return node.args[0], node.args[-1]
            return [*node.args, *self.sources(node)] if self.is_slot(node) else self.sources(node)

        live = dict.fromkeys(ordered(outputs, needs))
        rows: dict[Node, list[Node]] = {loop: [] for loop in self._carried}
        for node in filter(self.is_slot, live):
            if self.inside(node)[1]:
                rows[node.args[0]].append(self.inside(node)[0])
        return {loop: tuple(x for x in values if x in live) for loop, values in self._carried.items()}, rows
