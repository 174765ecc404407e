"""A loop's body over all its iterations. Recurrences become graph loops, and all the rest array work."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from functools import partial
from itertools import filterfalse

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Array, Node, Values
from hastings_sampler.graph.elementwise import ELEMENTWISE, is_constant
from hastings_sampler.graph.traverse import VIEWS, rebuild
from hastings_sampler.language import access
from hastings_sampler.language.loops import compaction
from hastings_sampler.language.loops.batching import Batch, summed
from hastings_sampler.language.loops.dataflow import BEFORE
from hastings_sampler.language.loops.dependences import Dependences
from hastings_sampler.language.scope import Scope
from hastings_sampler.language.source import Span

# The values that a plain recurrence may stack. More would not stay in the cache.
_MOST_STACKED = 1 << 17
_JOINS = VIEWS | {"concatenate"}
_MOVES = VIEWS | {"where", "convert", "gather"}


class TooLargeError(Exception):
    """As array work, the loop would take too much memory."""


def replayed(
    dependences: Dependences,
    ends: Sequence[Node],
    given: Mapping[Node, Node],
    outside: Callable[[Node], Node | None],
) -> list[Node]:
    """One iteration in a graph loop. `outside` gives the nodes that it needn't compute itself."""
    new = dict(given)

    def operands(node: Node) -> Sequence[Node]:
        if node not in new and (found := outside(node) if dependences.changes(node) else node) is not None:
            new[node] = found
        return () if node in new else dependences.operands(node)

    for node in graph.ordered(ends, operands):
        if node in new:
            continue
        if node in dependences.same:
            new[node] = new[dependences.same[node]]
        elif node.op == "loop":
            changed = {each: new[each] for each in dependences.operands(node)}
            (new[node],) = graph.substitute([node], changed)
        elif node.op == "read":
            new[node] = graph.gather(graph.flatten(node.args[0]), new[node.args[1]])
        else:
            new[node] = rebuild(node, [new[arg] for arg in node.args])
    return [new[end] for end in ends]


class Sweep:
    def __init__(self, scope: Scope, span: Span, dependences: Dependences, count: int) -> None:
        self.scope, self.span, self.dependences, self.count = scope, span, dependences, count
        self.stacks: dict[Node, Node] = {}
        # The carried values after the last iteration.
        self._finals: dict[Node, Node] = {}
        self._groups = {node: group for group in dependences.recurrences() for node in group}
        self._users: dict[Node, list[Node | None]] = {end: [None] for end in dependences.ends()}
        for node in dependences.nodes():
            for operand in dependences.sources(node):
                self._users.setdefault(operand, []).append(node)
        # What the body reads from before the loop, and what views of that are views of.
        before = [*dependences.body.starts.values(), *filterfalse(dependences.changes, self._users)]
        self._given = set(graph.ordered(before, lambda node: node.args if node.op in _JOINS else ()))
        self._taken: dict[tuple[Node, bytes], Node] = {}
        # If this is over only some iterations: the sweep that it is part of, and which of its iterations.
        self._part: tuple[Sweep, Node] | None = None

    def total(self, node: Node, depth: int = compaction.DEEPEST) -> Node:
        """A node's sum over the iterations. A branch that data choose is computed only where it is taken."""
        if node.shape:
            return summed(self.stack(node), 0)
        depth = 0 if node in self._groups else depth
        if depth and node.op == "add" and any(arg.op == "where" for arg in node.args):
            return self.total(node.args[0], depth - 1) + self.total(node.args[1], depth - 1)
        splits = depth and node.op == "where" and not node.args[0].varying
        if not splits or (holds := self.stack(node.args[0]).value) is None:
            return compaction.total(self.stack(node), self._given)
        sides = [
            (side, rows) for side, rows in zip(node.args[1:], (holds, ~holds), strict=True) if rows.any()
        ]
        parts = (self._on(rows).total(side, depth - 1) for side, rows in sides if not is_constant(side, 0))
        return sum(parts, graph.constant(0.0))

    def taken(self, stack: Node, inside: Array) -> Node:
        """`stack[inside]`, without computing the rest. Asked for twice, it is one node."""
        if (key := (stack, inside.tobytes())) not in self._taken:
            self._taken[key] = compaction.taken(stack, inside.nonzero(), self._given)
        return self._taken[key]

    def _on(self, rows: Array) -> "Sweep":
        if rows.all():
            return self
        part = copy(self)
        part.count, part.stacks, part._part = int(rows.sum()), {}, (self, graph.data(np.flatnonzero(rows)))
        return part

    def stack(self, node: Node) -> Node:
        """A node's values on all the iterations, along a new first axis."""
        dependences = self.dependences
        if node not in self.stacks:
            for each in dependences.changing([node], lambda x: x in self.stacks or x in self._groups):
                if each not in self.stacks:
                    self._find(each)
        self._allow(node)
        return Batch(self.count, self.stacks).spread(node)

    def final(self, carried: Node) -> Node:
        """A carried value after the last iteration."""
        if carried in self._groups and carried not in self._finals:
            self._in_turn(self._groups[carried])
        if carried in self._finals:
            return self._finals[carried]
        return self.at(self.dependences.carried[carried][1], self.count - 1)

    def at(self, node: Node, number: int | Node) -> Node:
        """A node's value on one iteration."""
        counter = self.dependences.counter
        if any(self.dependences.is_own(x) and x is not counter for x in self.dependences.changing([node])):
            return self.stack(node)[number]
        return graph.substitute([node], {counter: graph.convert(number, "real")})[0]

    def _allow(self, node: Node) -> None:
        if self.count * node.size > self.scope.budget.limits.max_elements:
            raise TooLargeError

    def _find(self, node: Node) -> None:
        if self._part and (
            node in self._groups or node in self.dependences.links or node is self.dependences.counter
        ):
            self.stacks[node] = access.picked(self._part[0].stack(node), self._part[1])
        elif node in self._groups:
            self._in_turn(self._groups[node], node)
        elif node.op == "result":
            self._find_results(node)
        elif node.op != "loop":
            self._allow(node)
            if not node.varying and node.op not in VIEWS and node.op != "gather":
                if self.count * node.size > self.scope.budget.room / 2:
                    raise TooLargeError
                self.scope.budget.store(self.span, self.count * node.size)
            stack = (
                self._linked(node)
                if self.dependences.is_own(node)
                else Batch(self.count, self.stacks).of(node)
            )
            if stack is None:
                self._in_turn([node], node)
            else:
                self.stacks[node] = graph.broadcast(stack, (self.count, *node.shape))

    def _find_results(self, result: Node) -> None:
        """Of a graph loop in the body. Its runs go side by side if they can, to hide their latency."""
        loop = result.args[0]
        results = list(dict.fromkeys([result, *(x for x in self._users.get(loop, ()) if x is not None)]))
        for each in results:
            self._allow(each)
        if (stacks := Batch(self.count, self.stacks).of_loop(loop)) is None:
            self._in_turn([loop, *results], result)
        else:
            settled = self.scope.settled(self.span, [stacks[each.attr] for each in results])
            self.stacks |= dict(zip(results, settled, strict=True))

    def _linked(self, node: Node) -> Node:
        dependences = self.dependences
        if node is dependences.counter:
            return graph.data(np.arange(float(self.count)))
        if node in dependences.same:
            return self.stack(dependences.same[node])
        if node in dependences.reads:
            return self._read(node)
        start, after = dependences.carried[node]
        if node in dependences.addends:
            return graph.cumsum(graph.concatenate([start[None], self.stack(dependences.addends[node])[:-1]]))
        return graph.concatenate([start[None], self.stack(after)[:-1]])

    def _read(self, node: Node) -> Node:
        filling, sources = self.dependences.reads[node]
        flow, shape = filling.flow, (self.count, *node.shape)
        assert flow is not None
        stack = None
        if (before := sources.write == BEFORE).any():
            positions = flow.table(np.where(before, sources.positions, -1), shape)
            stack = access.read(self.dependences.body.starts[filling.versions[0]], positions)
        for number in sources.writes:
            values, own = filling.values[number], sources.write == number
            places = (np.arange(self.count)[:, None] - sources.lag) * values.size + sources.element
            part = access.picked(
                graph.flatten(self.stack(values)), flow.table(np.where(own, places, 0), shape)
            )
            stack = part if stack is None else graph.where(flow.table(own, shape), part, stack)
        assert stack is not None
        return stack

    def _in_turn(self, group: Sequence[Node], wanted: Node | None = None) -> None:
        """A graph loop over these nodes, which stacks those that are needed outside it."""
        dependences, members = self.dependences, set(group)
        carried = {str(n): node for n, node in enumerate(group) if node in dependences.carried}
        rows = [x for x in group if x is wanted or not members.issuperset(self._users.get(x, ()))]
        rows = [row for row in rows if row.op != "loop"]
        self._allow_stacks(rows, carried.values())

        def body(number: Node, values: Values) -> tuple[Values, Values]:
            given = {node: values[name] for name, node in carried.items()}
            if not self._part:
                given[dependences.counter] = graph.convert(number, "real")
            ends = [*(dependences.carried[node][1] for node in carried.values()), *rows]
            found = replayed(dependences, ends, given, partial(self._outside, members, number))
            stacked = {str(place): row for place, row in enumerate(found[len(carried) :])}
            return dict(zip(carried, found, strict=False)), stacked

        start = {name: dependences.carried[node][0] for name, node in carried.items()}
        finals, stacks = graph.scan(self.count, start, body)
        results = self.scope.settled(self.span, [*finals.values(), *stacks.values()])
        self._finals |= dict(zip(carried.values(), results, strict=False))
        self.stacks |= dict(zip(rows, results[len(carried) :], strict=True))

    def _outside(self, members: Collection[Node], number: Node, node: Node) -> Node | None:
        """A node's value from array work before a graph loop. What is cheap to compute stays inside."""
        cheap = node.op in _MOVES or (node.op in ELEMENTWISE and ELEMENTWISE[node.op].cost == 1)
        linked = node in self.dependences.links or node in self._groups
        return (
            None if node in members or (cheap and node.varying and not linked) else self.stack(node)[number]
        )

    def _allow_stacks(self, rows: Sequence[Node], carried: Collection[Node]) -> None:
        """Unless arrays are filled anyway, or data decide them, stacks must be small enough to pay."""
        for row in rows:
            self._allow(row)
        if self.dependences.fillings or self.count * sum(row.size for row in rows) <= _MOST_STACKED:
            return
        for node in graph.ordered(end for each in carried for end in self.dependences.carried[each]):
            if node.op == "input" and node.varying and node not in self.dependences.links:
                raise TooLargeError
