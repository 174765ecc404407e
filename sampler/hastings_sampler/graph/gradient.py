"""Reverse-mode differentiation. A loop stores its carried values, and a second loop runs back over them."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from hastings_sampler.graph import arrays
from hastings_sampler.graph.cotangents import Cotangent, add_to, guarded, shared_conditions, total
from hastings_sampler.graph.elementwise import broadcast_shape, is_constant, is_converted_condition
from hastings_sampler.graph.loops import Values, loop_node, scan
from hastings_sampler.graph.node import Node, make, placeholder
from hastings_sampler.graph.pullbacks import NotDifferentiableError, pullback_of
from hastings_sampler.graph.traverse import Regions, ordered, rebuild, substitute

Parts = defaultdict[Node, list[Cotangent]]

# Building on one of these may build on its operand instead, as when a reshape is reshaped.
_SEEN_THROUGH = frozenset({"reshape", "transpose", "broadcast", "concatenate", "negative"})
_points = itertools.count()


def gradient(scalar: Node, wrt: Sequence[Node]) -> list[Node]:
    """The scalar's derivative by each of `wrt`, which count as independent of each other."""
    return _differentiate(scalar, wrt)[1:]


def value_and_gradient(function: Callable[[Node], Node], point: Node) -> tuple[Node, Node]:
    """`function(point)` and its gradient, which share their loops. The point may be any real node."""
    variable = placeholder(f"point {next(_points)}", point.shape)
    value, slope = substitute(_differentiate(function(variable), [variable]), {variable: point})
    return value, slope


def _differentiate(scalar: Node, wrt: Sequence[Node]) -> list[Node]:
    if scalar.shape:
        raise ValueError(f"only a scalar has a gradient, not shape {scalar.shape}")
    sweep, variables = _Sweep(), set(wrt)
    nodes = ordered([scalar], lambda node: () if node in variables else sweep.regions.operands(node))
    for node in wrt:
        if node.value is not None or (node.op in _SEEN_THROUGH and not set(node.args).isdisjoint(nodes)):
            raise ValueError(f"the uses of {node} can't be told apart: use value_and_gradient")
    nodes = [node for node in nodes if node not in variables]
    active = sweep.active(nodes, {node for node in wrt if node.kind == "real"})
    parts = sweep.backwards(nodes, active, [(scalar, Cotangent())])
    return sweep.sharing_loops([scalar, *(_whole(parts[node], node) for node in wrt)])


def _whole(parts: Sequence[Cotangent], node: Node) -> Node:
    return arrays.broadcast(total(parts, node.shape).whole() if parts else 0.0, node.shape)


class _Sweep:
    """One differentiation. A node is active if it is real and moves with the variables."""

    def __init__(self) -> None:
        self.regions = Regions()
        # For a loop, the same loop with its carried values stacked too.
        self.taped: dict[Node, Node] = {}

    def active(self, nodes: Sequence[Node], sources: set[Node]) -> set[Node]:
        found = set(sources)
        for node in nodes:
            if node.op == "result":
                moves = node.kind == "real" and node.args[0] in found
            elif node.op == "loop":
                moves = not found.isdisjoint(self.regions.operands(node))
            else:
                moves = not found.isdisjoint(node.args) and pullback_of(node) is not None
            if moves:
                found.add(node)
        return found

    def backwards(
        self, nodes: Sequence[Node], active: set[Node], seeds: Iterable[tuple[Node, Cotangent]]
    ) -> Parts:
        """Runs over one region. Gives what reaches the region's bound values and the nodes that it reads."""
        parts: Parts = defaultdict(list)
        results: defaultdict[Node, dict[int, Cotangent]] = defaultdict(dict)

        def give(contributions: Iterable[tuple[Node, Cotangent]]) -> None:
            for node, part in contributions:
                if node in active:
                    parts[node].append(part)

        give(seeds)
        for node in reversed(nodes):
            if node in results:
                give(_ReverseLoop(self, node, active, results.pop(node)).contributions())
            elif node in parts and node.op == "result":
                results[node.args[0]][node.attr] = total(parts.pop(node), node.shape)
            elif node in parts and (pullback := pullback_of(node)):
                cotangent = total(parts.pop(node), node.shape)
                give((arg, pullback(node, cotangent, n)) for n, arg in enumerate(node.args) if arg in active)
        return parts

    def sharing_loops(self, outputs: Sequence[Node]) -> list[Node]:
        """The outputs with each loop replaced by its taped twin, so that only one of the two runs."""
        if not self.taped:
            return list(outputs)
        new: dict[Node, Node] = {}
        for node in ordered(outputs, lambda node: self.taped.get(node, node).args):
            source = self.taped.get(node, node)
            new[node] = rebuild(source, [new[arg] for arg in source.args])
        return [new[output] for output in outputs]


class _ReverseLoop:
    """The pullback of one loop, given the cotangents of its results by their positions.

    One iteration is differentiated in the loop's own terms, with an adjoint standing for the cotangent of
    each carried value. That is then replayed, last iteration first, in the body of a new loop.
    """

    def __init__(self, sweep: _Sweep, node: Node, active: set[Node], results: dict[int, Cotangent]) -> None:
        self.sweep, self.node, self.loop = sweep, node, node.attr
        self.count, self.starts, self.nexts, self.rows, condition = self.loop.split(node)
        self.iterations = None if self.count.value is None else max(int(self.count.value), 0)
        # `when` makes a loop of one iteration at most, and that needs nothing stored.
        self.single = self.iterations == 1 or is_converted_condition(self.count)
        if not self.single and (self.iterations is None or not is_constant(condition, True)):
            raise NotDifferentiableError("a loop whose number of iterations isn't known has no derivative")
        self.shared = shared_conditions(list(results.values()), scalar=True)
        self.results = {position: part.without(self.shared).whole() for position, part in results.items()}
        self.active = self._active_inside(active)
        self.adjoints = {value: self._bound(value) for value in self.loop.carried if value in self.active}

    def _bound(self, like: Node) -> Node:
        """A stand-in for a value that the reverse loop will carry."""
        node = Node("bound", (), None, like.shape, "real")
        node.varying, node.loops = True, self.loop.index.loops
        return node

    def _active_inside(self, outside: set[Node]) -> set[Node]:
        sources = outside.intersection(self.sweep.regions.captured(self.node))
        sources.update(v for v, start in zip(self.loop.carried, self.starts, strict=True) if start in outside)
        while True:
            active = self.sweep.active(self.sweep.regions.body(self.node), sources)
            reached = {v for v, after in zip(self.loop.carried, self.nexts, strict=True) if after in active}
            if reached <= sources:
                return active
            sources |= reached

    def _one_iteration(self) -> Parts:
        carried = zip(self.loop.carried, self.nexts, strict=True)
        seeds = [(after, guarded(self.adjoints[value])) for value, after in carried if value in self.adjoints]
        for position, row in enumerate(self.rows, len(self.nexts)):
            if position in self.results:
                stack = arrays.broadcast(self.results[position], (self.iterations or 0, *row.shape))
                seeds.append((row, guarded(stack[self.loop.index])))
        return self.sweep.backwards(self.sweep.regions.body(self.node), self.active, seeds)

    def contributions(self) -> list[tuple[Node, Cotangent]]:
        carried = list(enumerate(self.loop.carried))
        last = {
            v: arrays.broadcast(self.results.get(n, 0.0), v.shape) for n, v in carried if v in self.adjoints
        }
        first, captured = (last, []) if self.iterations == 0 else self._run(last)
        starts = [(self.starts[n], guarded(first[value])) for n, value in carried if value in first]
        return [(node, part.given(*self.shared)) for node, part in starts + captured]

    def _run(self, last: dict[Node, Node]) -> tuple[dict[Node, Node], list[tuple[Node, Cotangent]]]:
        """The cotangents of the carried values before the first iteration, and of what the body reads."""
        parts = self._one_iteration()
        # Each bound value of the reverse loop, with its start and its next value.
        state = {twin: (last[v], _whole(parts.pop(v, []), v)) for v, twin in self.adjoints.items()}
        sums: dict[Node, Node] = {}
        stacked: list[tuple[Node, Cotangent]] = []
        for node, given in parts.items():
            if self._touches_little(node, given):
                stacked += [(node, part) for part in given]
            else:
                sums[node] = running = self._bound(node)
                state[running] = arrays.zeros(node.shape), add_to(running, given, node.shape)
        rows = [row for _, part in stacked for row in _gathered_rows(part)]
        finals, stacks = self._replay(state, rows)
        captured = [(node, guarded(finals[running])) for node, running in sums.items()]
        for node, part in stacked:
            value, *indices = itertools.islice(stacks, 1 + len(part.indices))
            captured.append((node, Cotangent(value, indices=tuple(indices))))
        return {value: finals[twin] for value, twin in self.adjoints.items()}, captured

    def _touches_little(self, node: Node, parts: Sequence[Cotangent]) -> bool:
        """Whether the loop gathers less than the node holds, as an inner loop may, many times over.

        An accumulator of the node's size would then cost more than the loop, so the parts are stacked.
        """
        if self.iterations is None or not all(part.indices for part in parts):
            return False
        return self.iterations * sum(part.value.size for part in parts) < node.size / 2

    def _replay(
        self, state: Mapping[Node, tuple[Node, Node]], rows: Sequence[Node]
    ) -> tuple[dict[Node, Node], Iterator[Node]]:
        # The adjoint of a running total never changes, so it needn't be carried.
        fixed = {bound: start for bound, (start, after) in state.items() if after is bound}
        names = {bound: str(n) for n, bound in enumerate(state) if bound not in fixed}
        ends = [*(state[bound][1] for bound in names), *rows]
        inside = [node for node in ordered(ends, self._inner_args) if self.loop.number in node.loops]

        def body(index: Node, carried: Values) -> tuple[Values, Values]:
            forward = self.count - 1 - index
            new = {self.loop.index: forward, **fixed, **self._stored(set(inside), forward)}
            new.update({bound: carried[name] for bound, name in names.items()})
            for node in inside:
                if node not in new:
                    new[node] = rebuild(node, [new.get(arg, arg) for arg in node.args])
            values = [new.get(end, end) for end in ends]
            stacked = {str(n): row for n, row in enumerate(values[len(names) :])}
            return dict(zip(names.values(), values, strict=False)), stacked

        start = {name: state[bound][0] for bound, name in names.items()}
        finals, stacks = scan(self.count, start, body, typical=self.loop.typical)
        return fixed | {bound: finals[name] for bound, name in names.items()}, iter(stacks.values())

    def _inner_args(self, node: Node) -> Sequence[Node]:
        return node.args if self.loop.number in node.loops else ()

    def _stored(self, needed: set[Node], index: Node) -> dict[Node, Node]:
        """The carried values that are needed, as they were before iteration `index`."""
        if self.single:
            return dict(zip(self.loop.carried, self.starts, strict=True))
        values = [value for value in self.loop.carried if value in needed]
        taped = loop_node(self.loop, (*self.node.args[:-1], *values, self.node.args[-1]))
        self.sweep.taped[self.node] = taped
        return {
            value: make("result", (taped,), position, (self.iterations or 0, *value.shape), value.kind)[index]
            for position, value in enumerate(values, len(self.nexts) + len(self.rows))
        }


def _gathered_rows(part: Cotangent) -> list[Node]:
    shape = broadcast_shape(part.indices)
    return [part.whole(), *(arrays.broadcast(index, shape) for index in part.indices)]
