"""Loops that carry values, loops that each lane leaves on its own, and calls out of a kernel.

A body is traced once. Whatever in it depends on neither the index nor a carried value is computed before
the loop. A carried value keeps the shape and kind that it starts with.
"""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from hastings_sampler.graph.arrays import broadcast, gather
from hastings_sampler.graph.elementwise import common_kind, convert, where
from hastings_sampler.graph.loop_nodes import Loop, bound, lineage, loop_node, result, writes
from hastings_sampler.graph.node import OPEN, Array, Node, Operand, as_node, constant, make
from hastings_sampler.graph.traverse import ordered, rebuild, rewrite, substitute

Values = dict[str, Node]

_numbers = itertools.count()
# An array this small is as quickly chosen whole as written under a mask.
_FEW_ELEMENTS = 8


def _next_value(carried: Node, value: Operand) -> Node:
    if common_kind([carried, as_node(value)]) != carried.kind:
        raise TypeError(f"a carried {carried.kind} value can't become {as_node(value).kind}")
    return broadcast(convert(value, carried.kind), carried.shape)


def _in_place(carried: Collection[Node], choice: Node) -> Node:
    """A choice between two versions of a carried array, as the writes of each in turn under a mask."""
    if choice.op != "where" or choice.args[0].shape or choice.size <= _FEW_ELEMENTS:
        return choice
    condition, a, b = choice.args
    earlier = {version for version, _ in lineage(a)}
    shared = next((version for version, _ in lineage(b) if version in earlier), None)
    if shared is None or earlier.isdisjoint(carried):
        return choice
    first = masked(condition, {"": a}, {"": shared})[""]
    return masked(~condition, {"": substitute([b], {shared: first})[0]}, {"": first})[""]


def trace(
    count: int | Node,
    start: Mapping[str, Operand],
    body: Callable[[Node, Values], tuple[Mapping[str, Operand], Mapping[str, Operand], Operand]],
    typical: float | None,
    uniform: Collection[str] = (),
) -> tuple[Values, Values]:
    """`scan`, whose body also gives a condition: the loop ends, before its body, where no lane meets it."""
    number, iterations = next(_numbers), convert(count, "integer")
    if iterations.varying or iterations.shape:
        raise TypeError("a loop's count must be one number for all lanes")
    length = OPEN if iterations.value is None else max(int(iterations.value), 0)
    starts = {name: as_node(value) for name, value in start.items()}
    carried = {
        name: bound(number, node.shape, node.kind, varying=name not in uniform)
        for name, node in starts.items()
    }
    index = bound(number, (), "integer", varying=False)
    after, stacked, condition = body(index, dict(carried))
    nexts = [_next_value(node, after[name]) for name, node in carried.items()]
    rows = {name: as_node(value) for name, value in stacked.items()}
    if any(
        x.size > _FEW_ELEMENTS and writes(x, y) is None for x, y in zip(carried.values(), nexts, strict=True)
    ):
        ends = rewrite([*nexts, *rows.values()], partial(_in_place, carried.values()), since=index)
        nexts, rows = ends[: len(nexts)], dict(zip(rows, ends[len(nexts) :], strict=True))
    loop = Loop(number, index, tuple(carried.values()), max(length, 1) if typical is None else typical)
    node = loop_node(loop, (iterations, *starts.values(), *nexts, *rows.values(), as_node(condition)))
    forms = [(value.shape, value.kind) for value in starts.values()]
    forms += [((length, *row.shape), row.kind) for row in rows.values()]
    results = [result(node, position, *form) for position, form in enumerate(forms)]
    return dict(zip(starts, results, strict=False)), dict(zip(rows, results[len(starts) :], strict=True))


def scan(
    count: int | Node,
    start: Mapping[str, Operand],
    body: Callable[[Node, Values], tuple[Mapping[str, Operand], Mapping[str, Operand]]],
    *,
    typical: float | None = None,
    uniform: Collection[str] = (),
) -> tuple[Values, Values]:
    """Runs `body(index, carried) -> (carried, rows)`; gives the last carried values and the rows stacked.

    `count` is the same in every lane. If it isn't known, `typical` stands for it when work is counted, and a
    stack's first axis is OPEN: such a stack can only be an output, from a count that is an input.
    The carried values named in `uniform` are the same in every lane too, so they can count inner loops.
    """
    if (known := convert(count, "integer").value) is not None and known.shape == () and known == 1:
        starts = {name: as_node(value) for name, value in start.items()}
        after, rows = body(constant(0), dict(starts))
        ends = {name: _next_value(value, after[name]) for name, value in starts.items()}
        return ends, {name: as_node(row)[None] for name, row in rows.items()}
    return trace(count, start, lambda index, carried: (*body(index, carried), True), typical, uniform)


def repeat(
    count: int | Node,
    start: Mapping[str, Operand],
    body: Callable[[Node, Values], Mapping[str, Operand]],
    *,
    typical: float | None = None,
    uniform: Collection[str] = (),
) -> Values:
    """`scan` with nothing to stack."""
    return scan(count, start, lambda index, now: (body(index, now), {}), typical=typical, uniform=uniform)[0]


def masked(condition: Node, after: Mapping[str, Operand], before: Mapping[str, Operand]) -> Values:
    """`where(condition, after[name], before[name])` for each name, at the cost of the elements written.

    Where scatters lead from one to the other, they write back the old elements in the lanes left out. A name
    that `before` lacks keeps its value only where the condition holds.
    """
    values = {name: as_node(value) for name, value in after.items()}
    written = {
        name: scatters
        for name, old in before.items()
        if isinstance(old, Node) and old.size > _FEW_ELEMENTS and condition.value is None
        if not condition.shape and (scatters := writes(old, values[name]))
    }
    if scatters := {scatter: 1.0 for each in written.values() for scatter in each}:
        oldest = min(scatter.serial for scatter in scatters)
        new = {old: old for old in before.values() if isinstance(old, Node)}
        for node in ordered(values.values(), lambda x: () if x.serial < oldest or x in new else x.args):
            if node.serial >= oldest and node not in new:
                args = [new.get(arg, arg) for arg in node.args]
                if node in scatters:
                    args[1] = where(condition, args[1], False if node.attr else gather(args[0], *args[2:]))
                new[node] = rebuild(node, args)
        values = {name: new.get(value, value) for name, value in values.items()}
    return values | {n: where(condition, values[n], old) for n, old in before.items() if n not in written}


def while_loop(
    condition: Callable[[Values], Node],
    start: Mapping[str, Operand],
    body: Callable[[Node, Values], Mapping[str, Operand]],
    *,
    limit: int,
    typical: float = 2,
    uniform: Collection[str] = (),
) -> Values:
    """Runs `body(index, carried)` in each lane while `condition(carried)` holds there, up to `limit`."""

    def iteration(index: Node, carried: Values) -> tuple[Mapping[str, Operand], Values, Node]:
        active, after = convert(condition(dict(carried)), "boolean"), body(index, dict(carried))
        after = {name: _next_value(value, after[name]) for name, value in carried.items()}
        # A condition that is the same in all lanes now may come to vary by a substitution.
        return after if uniform and not active.varying else masked(active, after, carried), {}, active

    return trace(limit, start, iteration, typical, uniform)[0]


def when(
    condition: Node,
    values: Mapping[str, Operand],
    body: Callable[[Values], Mapping[str, Operand]],
    *,
    typical: float = 0.5,
    uniform: Collection[str] = (),
) -> Values:
    """`body(values)` in the lanes where `condition` holds, and `values` in the others.

    The body is skipped if no lane needs it, but only the part of it that depends on `values`.
    """
    if not condition.varying:
        return repeat(condition, values, lambda _, given: body(given), typical=typical, uniform=uniform)
    return while_loop(
        lambda _: condition, values, lambda _, given: body(given), limit=1, typical=typical, uniform=uniform
    )


def call(
    function: Callable[..., Array], operands: Sequence[Operand], shape: Sequence[int], *, cost: int = 200
) -> Node:
    """A real value from a Python function, which gets and gives arrays whose first axis is the lanes.

    An operand that is the same in all lanes may come with one lane. The arrays are only lent to it.
    """
    return make("call", tuple(map(as_node, operands)), (function, cost), tuple(shape), "real")
