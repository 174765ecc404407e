"""Reverse-mode differentiation. A loop tapes its carried values, and a second loop runs back over them."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from hastings_sampler.graph import arrays
from hastings_sampler.graph.cotangents import Cotangent, add_to, guarded, shared_conditions, total
from hastings_sampler.graph.elementwise import is_constant, is_converted_condition
from hastings_sampler.graph.in_place import direct_read, writes_last
from hastings_sampler.graph.journals import Journal, Past, carrying_its_own
from hastings_sampler.graph.loop_nodes import TRIPS, bound, loop_node, result
from hastings_sampler.graph.loops import Values, scan, trace
from hastings_sampler.graph.node import OPEN, Node, collector_paused, constant, placeholder
from hastings_sampler.graph.pullbacks import NotDifferentiableError, pullback_of
from hastings_sampler.graph.traverse import Regions, ordered, rebuild, redirect, substitute

Parts = defaultdict[Node, list[Cotangent]]
Contributions = list[tuple[Node, Cotangent]]

# Building on one of these may build on its operand instead, as when a reshape is reshaped.
_SEEN_THROUGH = frozenset({"reshape", "transpose", "broadcast", "concatenate", "negative"})
# The rows of a Jacobian are written out up to this many, which saves the work on its zeros.
_WRITTEN_ROWS = 16
_points = itertools.count()


def gradient(scalar: Node, wrt: Sequence[Node]) -> list[Node]:
    """The scalar's derivative by each of `wrt`, which count as independent of each other."""
    return _differentiate(scalar, wrt)[1:]


@collector_paused()
def value_and_gradient(function: Callable[[Node], Node], point: Node) -> tuple[Node, Node]:
    """`function(point)` and its gradient, which share their loops. The point may be any real node."""
    variable = placeholder(f"point {next(_points)}", point.shape)
    value, slope = substitute(_differentiate(function(variable), [variable]), {variable: point})
    return value, slope


def jacobian(function: Callable[[Node], Node], point: Node) -> tuple[Node, Node]:
    """`function(point)` and each of its elements' gradient. Arrays are taped whole, which allows another."""
    variable = placeholder(f"point {next(_points)}", point.shape)
    value = function(variable)
    flat = arrays.flatten(value)

    def row(number: int | Node) -> Node:
        return _differentiate(flat[number], [variable], journals=False)[1]

    if 0 < value.size <= _WRITTEN_ROWS:
        rows = arrays.stack([row(number) for number in range(value.size)])
    else:
        rows = scan(value.size, {}, lambda number, _: ({}, {"row": row(number)}))[1]["row"]
    value, rows = substitute([value, arrays.reshape(rows, value.shape + point.shape)], {variable: point})
    return value, rows


@collector_paused()
def _differentiate(scalar: Node, wrt: Sequence[Node], *, journals: bool = True) -> list[Node]:
    if scalar.shape:
        raise ValueError(f"only a scalar has a gradient, not shape {scalar.shape}")
    sweep, variables = _Sweep(_Activity(), Past({}) if journals else None, frozenset()), set(wrt)
    oldest = min([node.serial if node.op == "input" else 0 for node in wrt], default=0)
    nodes = ordered(
        [scalar], lambda x: () if x in variables or x.serial < oldest else sweep.regions.operands(x)
    )
    for node in wrt:
        if node.value is not None or (node.op in _SEEN_THROUGH and not set(node.args).isdisjoint(nodes)):
            raise ValueError(f"the uses of {node} can't be told apart: use value_and_gradient")
    nodes = [node for node in nodes if node not in variables and node.serial >= oldest]
    active = sweep.activity.among(nodes, {node for node in wrt if node.kind == "real"})
    parts = sweep.backwards(nodes, active, [(scalar, Cotangent())])
    outputs = [scalar, *(_whole(parts[node], node) for node in wrt)]
    # So that only one of a loop and its taped twin runs.
    return redirect(outputs, sweep.source, lambda node: node.serial >= oldest) if sweep.taped else outputs


def _whole(parts: Sequence[Cotangent], node: Node) -> Node:
    return arrays.broadcast(total(parts, node.shape).whole() if parts else 0.0, node.shape)


def _accumulated(parts: Sequence[Cotangent], node: Node) -> Node:
    """The sum in the order given, so that the elements of later parts are added to the first in place."""
    return arrays.broadcast(add_to(constant(0.0), parts, node.shape), node.shape)


class _Activity:
    """Finds the active nodes: those that are real and move with the variables."""

    def __init__(self) -> None:
        self.regions = Regions()
        self._bodies: dict[tuple[Node, frozenset[Node]], set[Node]] = {}

    def among(self, nodes: Sequence[Node], sources: set[Node]) -> set[Node]:
        found = set(sources)
        inside: dict[Node, set[Node]] = {}
        for node in nodes:
            if node.op == "loop":
                inside[node] = self.inside(node, found)
            elif node.op == "result":
                loop = node.args[0]
                ends = (*loop.attr.carried, *loop.attr.split(loop)[3])
                if node.attr >= 0 and ends[node.attr] in inside.get(loop, ()):
                    found.add(node)
            elif not found.isdisjoint(node.args) and pullback_of(node) is not None:
                found.add(node)
        return found

    def inside(self, loop: Node, outside: set[Node]) -> set[Node]:
        """Those of a loop's body and those that it reads, on any iteration."""
        _, starts, nexts, _, _ = loop.attr.split(loop)
        sources = outside.intersection(self.regions.captured(loop))
        sources.update(v for v, start in zip(loop.attr.carried, starts, strict=True) if start in outside)
        key = loop, frozenset(sources)
        while sources and key not in self._bodies:
            active = self.among(self.regions.body(loop), sources)
            reached = {v for v, after in zip(loop.attr.carried, nexts, strict=True) if after in active}
            if reached <= sources:
                self._bodies[key] = active
            sources |= reached
        return self._bodies.get(key, sources)


class _Sweep:
    """The way back over one region, within the loops whose numbers are `enclosing`."""

    def __init__(self, activity: _Activity, past: Past | None, enclosing: frozenset[int]) -> None:
        self.activity, self.regions, self.past, self.enclosing = activity, activity.regions, past, enclosing
        # For a loop, the same loop keeping what the way back needs.
        self.taped: dict[Node, Node] = {}

    def source(self, node: Node) -> Node:
        node = self.taped.get(node, node)
        return self.past.source(node) if self.past else node

    def backwards(
        self, nodes: Sequence[Node], active: set[Node], seeds: Iterable[tuple[Node, Cotangent]]
    ) -> Parts:
        """Gives what reaches the region's bound values and the nodes that it reads."""
        parts: Parts = defaultdict(list)
        results: defaultdict[Node, dict[int, Cotangent]] = defaultdict(dict)

        def give(contributions: Iterable[tuple[Node, Cotangent]]) -> None:
            for node, part in contributions:
                if node in active:
                    parts[node].append(part)

        give(seeds)
        for node in reversed(writes_last(nodes, self.regions.operands) if self.enclosing else nodes):
            if node in results:
                give(_ReverseLoop(self, node, active).contributions(results.pop(node), parts))
            elif node not in parts:
                continue
            elif node.op == "result":
                results[node.args[0]][node.attr] = total(parts.pop(node), node.shape)
            elif pullback := pullback_of(node):
                cotangent = total(parts.pop(node), node.shape)
                give((arg, pullback(node, cotangent, n)) for n, arg in enumerate(node.args) if arg in active)
        return parts


class _ReverseLoop:
    """The pullback of one loop.

    One iteration is differentiated in the loop's own terms, with an adjoint standing for the cotangent of
    each carried value. That is then replayed, last iteration first, in the body of a new loop. Inner loops
    run again in the replay, so a tape holds one run of its loop at a time.
    """

    def __init__(self, outer: _Sweep, node: Node, active: set[Node]) -> None:
        if node.attr.journals:
            raise NotDifferentiableError("a loop that fills an array has one derivative")
        self.outer, self.plain, self.around = outer, node, outer.enclosing | node.loops
        count = node.args[0]
        self.iterations = None if count.value is None else max(int(count.value), 0)
        # `when` makes a loop of one iteration at most, and that needs no tape.
        self.single = self.iterations == 1 or is_converted_condition(count)
        if not outer.enclosing:
            node = rebuild(node, redirect(node.args, partial(self._prepared, set()), self._inside))
        self.node, self.journals, past = (
            (node, list[Journal](), outer.past)
            if self.single or outer.past is None
            else outer.past.within(node)
        )
        self.loop, self.sweep = self.node.attr, _Sweep(outer.activity, past, self.around | {node.attr.number})
        self.count, self.starts, self.nexts, self.rows, self.condition = self.loop.split(self.node)
        self.body = outer.regions.body(self.node)
        self.read = [each for each in outer.regions.captured(self.node) if each in active]
        self.active = outer.activity.inside(self.node, active)

    def _inside(self, node: Node) -> bool:
        return not node.loops <= self.around

    def _prepared(self, numbers: set[int], node: Node) -> Node:
        if node.op != "loop":
            return direct_read(node, self._inside)
        is_copy = node.attr.number in numbers
        numbers.add(node.attr.number)
        return carrying_its_own(node) if is_copy else node

    def _bound(self, like: Node) -> Node:
        """A stand-in for a value that the reverse loop will carry."""
        return bound(self.loop.number, like.shape, "real", varying=True)

    def contributions(self, cotangents: dict[int, Cotangent], outside: Parts) -> Contributions:
        """From the cotangents of the results by their positions. An inner loop adds to the sums `outside`."""
        shared = [] if self.outer.enclosing else shared_conditions(list(cotangents.values()), scalar=True)
        results = {position: part.without(shared).whole() for position, part in cotangents.items()}
        carried = [(n, value) for n, value in enumerate(self.loop.carried) if value in self.active]
        if self.iterations == 0:
            return [(self.starts[n], cotangents[n]) for n, _ in carried if n in cotangents]
        stand_ins = {node: self._bound(node) for node in [*(value for _, value in carried), *self.read]}
        parts = self._one_iteration(stand_ins, results)
        # Each carried value of the reverse loop, with its start and its next value.
        state = {
            stand_ins[value]: (
                arrays.broadcast(results.get(n, 0.0), value.shape),
                _whole(parts[value], value),
            )
            for n, value in carried
        }
        sums = {node: _accumulated(parts[node], node) for node in self.read}
        sums = {node: after for node, after in sums.items() if after is not stand_ins[node]}
        for node, after in sums.items():
            so_far = outside.pop(node, []) if self.outer.enclosing and node.shape else []
            state[stand_ins[node]] = _accumulated(so_far, node), after
        finals = self._replay(state)
        given = [*((self.starts[n], value) for n, value in carried), *((node, node) for node in sums)]
        return [(node, guarded(finals[stand_ins[value]]).given(*shared)) for node, value in given]

    def _one_iteration(self, stand_ins: Mapping[Node, Node], results: Mapping[int, Node]) -> Parts:
        ends = [*zip(self.loop.carried, self.nexts, strict=True)]
        seeds = [(node, guarded(stand_ins[node])) for node in self.read]
        seeds += [(after, guarded(stand_ins[value])) for value, after in ends if value in stand_ins]
        for position, row in enumerate(self.rows, len(self.plain.attr.carried)):
            if position in results:
                stack = arrays.broadcast(results[position], (self.iterations or 0, *row.shape))
                seeds.append((row, guarded(stack[self.loop.index])))
        return self.sweep.backwards(self.body, self.active, seeds)

    def _replay(self, state: Mapping[Node, tuple[Node, Node]]) -> dict[Node, Node]:
        # The adjoint of a running total never changes, so it needn't be carried.
        fixed = {value: start for value, (start, after) in state.items() if after is value}
        moving = {value: ends for value, ends in state.items() if value not in fixed}
        if not moving:
            return fixed
        ends = [*(after for _, after in moving.values()), self.condition if self.single else constant(True)]
        if self.sweep.taped or (self.sweep.past and self.sweep.past.histories):
            ends = redirect(ends, self.sweep.source, self._inside)
        number = self.loop.number
        nodes = ordered(ends, lambda node: node.args if number in node.loops else ())
        inside = {node: None for node in nodes if number in node.loops}
        count, tapes, given = self._forward(inside)
        start = {value: first for value, (first, _) in moving.items()}
        if self.single and not (self.iterations and is_constant(self.condition, True)):
            # What depends on a carried value stays in the loop, and so is skipped with it.
            start, given = start | given, {}
        names = {value: str(n) for n, value in enumerate(start)}

        def body(index: Node, carried: Values) -> tuple[Values, Values, Node]:
            forward = count - 1 - index
            new = {self.loop.index: forward, **fixed, **given}
            new |= {value: arrays.gather(tape, forward) for value, tape in tapes.items()}
            new |= {value: carried[name] for value, name in names.items()}
            for node in inside:
                if node not in new:
                    new[node] = rebuild(node, [new.get(arg, arg) for arg in node.args])
            *nexts, condition = (new.get(end, end) for end in ends)
            return carried | dict(zip(names.values(), nexts, strict=False)), {}, condition

        uniform = [name for value, name in names.items() if not value.varying]
        finals = trace(count, {names[x]: start[x] for x in names}, body, self.loop.typical, uniform)[0]
        return fixed | {value: finals[names[value]] for value in moving}

    def _forward(self, needed: Mapping[Node, None]) -> tuple[Node, dict[Node, Node], dict[Node, Node]]:
        """The iterations made, the tapes of the carried values that are needed, and what needs no tape."""
        courses = [
            each for each in zip(self.loop.carried, self.starts, self.nexts, strict=True) if each[0] in needed
        ]
        given = {value: start for value, start, after in courses if self.single or after is value}
        if self.single:
            return self.count, {}, given
        values = [value for value, _, _ in courses if value not in given]
        journals = [journal for journal in self.journals if journal.stand_in in needed]
        counters = {self.loop.carried[journal.counter] for journal in self.journals}
        loop = self.node if journals or not counters.isdisjoint(values) else self.plain
        loop = self.outer.taped[self.plain] = loop_node(loop.attr, (*loop.args[:-1], *values, loop.args[-1]))
        ends_early = not is_constant(self.condition, True)
        length = OPEN if ends_early or self.iterations is None else self.iterations
        tapes = {
            value: result(loop, position, (length, *value.shape), value.kind)
            for position, value in enumerate(values, len(loop.attr.carried) + len(self.rows))
        }
        given |= {journal.stand_in: journal.history(loop) for journal in journals}
        return result(loop, TRIPS) if ends_early else self.count, tapes, given
