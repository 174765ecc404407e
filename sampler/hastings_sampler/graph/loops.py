"""Loops that carry values, loops that each lane leaves on its own, and calls out of a kernel.

A body is traced once. Whatever in it depends on neither the index nor a carried value is computed before
the loop. A carried value keeps the shape and kind that it starts with.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from hastings_sampler.graph.arrays import broadcast
from hastings_sampler.graph.elementwise import common_kind, convert, where
from hastings_sampler.graph.node import OPEN, Array, Kind, Node, Operand, Shape, as_node, make

Values = dict[str, Node]

_numbers = itertools.count()


@dataclass(frozen=True, eq=False)
class Loop:
    """What a "loop" node binds.

    The node's args are the count, the carried values at the start, those after an iteration, the values to
    stack, and last whether to make an iteration: the loop ends early when that is false in every lane. Its
    "result" nodes number the final carried values and then the stacks.
    """

    number: int
    index: Node
    carried: tuple[Node, ...]
    # The iterations to expect, for counting work.
    typical: float

    def split(self, node: Node) -> tuple[Node, tuple[Node, ...], tuple[Node, ...], tuple[Node, ...], Node]:
        """A loop node's count, starts, nexts, values to stack, and condition."""
        args, size = node.args, len(self.carried)
        return args[0], args[1 : 1 + size], args[1 + size : 1 + 2 * size], args[1 + 2 * size : -1], args[-1]


def _bound(number: int, shape: Shape, kind: Kind, *, varying: bool) -> Node:
    node = Node("bound", (), None, shape, kind)
    node.varying, node.loops = varying, frozenset([number])
    return node


def loop_node(loop: Loop, args: tuple[Node, ...]) -> Node:
    node = make("loop", args, loop, (), "real")
    node.varying, node.loops = True, node.loops - {loop.number}
    return node


def _next_value(carried: Node, value: Operand) -> Node:
    if common_kind([carried, as_node(value)]) != carried.kind:
        raise TypeError(f"a carried {carried.kind} value can't become {as_node(value).kind}")
    return broadcast(convert(value, carried.kind), carried.shape)


def _trace(
    count: int | Node,
    start: Mapping[str, Operand],
    body: Callable[[Node, Values], tuple[Mapping[str, Operand], Mapping[str, Operand], Operand]],
    typical: float | None,
) -> tuple[Values, Values]:
    number, iterations = next(_numbers), convert(count, "integer")
    if iterations.varying or iterations.shape:
        raise TypeError("a loop's count must be one number for all lanes")
    length = OPEN if iterations.value is None else max(int(iterations.value), 0)
    starts = {name: as_node(value) for name, value in start.items()}
    carried = {name: _bound(number, node.shape, node.kind, varying=True) for name, node in starts.items()}
    index = _bound(number, (), "integer", varying=False)
    after, stacked, condition = body(index, dict(carried))
    nexts = [_next_value(node, after[name]) for name, node in carried.items()]
    rows = {name: as_node(value) for name, value in stacked.items()}
    loop = Loop(number, index, tuple(carried.values()), max(length, 1) if typical is None else typical)
    node = loop_node(loop, (iterations, *starts.values(), *nexts, *rows.values(), as_node(condition)))
    forms = [(value.shape, value.kind) for value in starts.values()]
    forms += [((length, *row.shape), row.kind) for row in rows.values()]
    results = [make("result", (node,), position, *form) for position, form in enumerate(forms)]
    return dict(zip(starts, results, strict=False)), dict(zip(rows, results[len(starts) :], strict=True))


def scan(
    count: int | Node,
    start: Mapping[str, Operand],
    body: Callable[[Node, Values], tuple[Mapping[str, Operand], Mapping[str, Operand]]],
    *,
    typical: float | None = None,
) -> tuple[Values, Values]:
    """Runs `body(index, carried) -> (carried, rows)`; gives the last carried values and the rows stacked.

    `count` is the same in every lane. If it isn't known, `typical` stands for it when work is counted, and a
    stack's first axis is OPEN: such a stack can only be an output, from a count that is an input.
    """
    return _trace(count, start, lambda index, carried: (*body(index, carried), True), typical)


def repeat(
    count: int | Node,
    start: Mapping[str, Operand],
    body: Callable[[Node, Values], Mapping[str, Operand]],
    *,
    typical: float | None = None,
) -> Values:
    """`scan` with nothing to stack."""
    return scan(count, start, lambda index, carried: (body(index, carried), {}), typical=typical)[0]


def while_loop(
    condition: Callable[[Values], Node],
    start: Mapping[str, Operand],
    body: Callable[[Node, Values], Mapping[str, Operand]],
    *,
    limit: int,
    typical: float = 2,
) -> Values:
    """Runs `body(index, carried)` in each lane while `condition(carried)` holds there, up to `limit`."""

    def masked(index: Node, carried: Values) -> tuple[Values, Values, Node]:
        active, after = condition(dict(carried)), body(index, dict(carried))
        return {name: where(active, after[name], value) for name, value in carried.items()}, {}, active

    return _trace(limit, start, masked, typical)[0]


def when(
    condition: Node,
    values: Mapping[str, Operand],
    body: Callable[[Values], Mapping[str, Operand]],
    *,
    typical: float = 0.5,
) -> Values:
    """`body(values)` in the lanes where `condition` holds, and `values` in the others.

    The body is skipped if no lane needs it, but only the part of it that depends on `values`.
    """
    if condition.varying:
        return while_loop(lambda _: condition, values, lambda _, given: body(given), limit=1, typical=typical)
    return repeat(condition, values, lambda _, given: body(given), typical=typical)


def call(
    function: Callable[..., Array], operands: Sequence[Operand], shape: Sequence[int], *, cost: int = 200
) -> Node:
    """A real value from a Python function, which gets and gives arrays whose first axis is the lanes.

    An operand that is the same in all lanes may come with one lane. The arrays are only lent to it.
    """
    return make("call", tuple(map(as_node, operands)), (function, cost), tuple(shape), "real")
