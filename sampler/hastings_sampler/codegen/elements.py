"""The code for one element of a node, with a row for each operation that isn't stored."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from hastings_sampler.codegen.builder import Builder, Index, Value, as_value, depth_of, literal
from hastings_sampler.codegen.instructions import INSTRUCTIONS, instruction
from hastings_sampler.codegen.memory import Buffer, Memory
from hastings_sampler.graph import Node, Shape
from hastings_sampler.graph.arrays import REDUCTIONS
from hastings_sampler.graph.elementwise import ELEMENTWISE

Position = tuple[Index, ...]

# A loop is written out in full if it has so few passes and so little work in all.
_UNROLLED_PASSES, _UNROLLED_WORK = 16, 64
# A single chain gives a loop's elements to the lanes if it has this many.
_SPREAD_PASSES = 4
_COMBINE = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum", "sum_log": "multiply"}


class Functions(Protocol):
    def call(self, builder: Builder, op: str, args: Sequence[Value]) -> Value: ...


def broadcast_position(position: Sequence[Index], shape: Shape) -> Position:
    """Where an operand of this shape is read, for a position in the result."""
    own = position[len(position) - len(shape) :]
    return tuple(0 if length == 1 else index for index, length in zip(own, shape, strict=True))


class Elements:
    """With `single`, there is one chain, and the lanes take the elements of its arrays instead."""

    def __init__(self, builder: Builder, functions: Functions, *, single: bool) -> None:
        self.builder = builder
        self.memory = Memory(builder)
        self.functions = functions
        self.single = single
        self.buffers: dict[Node, Buffer] = {}
        self.values: dict[Node, Value] = {}
        # The depth of the top region, and of the body of each open loop by its number.
        self.top = 0
        self.depths: dict[int, int] = {}

    def is_wide(self, node: Node) -> bool:
        return node.varying and not self.single

    def apply(self, op: str, args: Sequence[Value], kind: str = "real") -> Value:
        if op in INSTRUCTIONS:
            return instruction(self.builder, op, args, kind)
        return self.functions.call(self.builder, op, args)

    def at(self, node: Node, position: Position = ()) -> Value:
        if node in self.values:
            return self.values[node]
        if node.op == "constant":
            assert node.value is not None
            return literal(node.value.item(), node.kind)
        if node in self.buffers:
            return self.memory.load(self.buffers[node], self.memory.ravel(position, node.shape))
        depth = max(depth_of(position), self.top, *[self.depths[number] for number in node.loops])
        known = self.builder.scopes[depth].known
        if (node, position) not in known:
            with self.builder.outside(depth):
                known[node, position] = _RULES.get(node.op, Elements._elementwise)(self, node, position)
        return known[node, position]

    def weight(self, node: Node) -> int:
        """Roughly, the instructions that one element adds to the code."""
        if node in self.buffers or not node.shape or node.op == "arange":
            return 1 if node.shape else 0
        seen, total, stack = {node}, 0, [node]
        while stack and total <= _UNROLLED_WORK:
            each = stack.pop()
            if each.op in REDUCTIONS:
                total += min(each.args[0].size // each.size, _UNROLLED_PASSES) * self.weight(each.args[0])
                continue
            total += ELEMENTWISE[each.op].cost if each.op in ELEMENTWISE else 1
            inline = {a for a in each.args if a.size >= each.size > 1 and a not in self.buffers} - seen
            seen |= inline
            stack += inline
        return total

    def spreads(self, length: int) -> bool:
        return self.single and self.memory.mask is None and length >= _SPREAD_PASSES

    def passes(self, length: int, work: int, *, spread: bool = False) -> Iterator[Index]:
        """The index of each pass of a loop, whose body is what the caller writes for it."""
        builder, stop = self.builder, self.memory.size(length)
        step = builder.width if spread else 1
        count = -(-length // step)
        if count == 1 or (count <= _UNROLLED_PASSES and count * work <= _UNROLLED_WORK and stop == length):
            for first in range(0, length, step):
                yield from self._lanes_from(first, stop) if spread else [first]
            return
        with builder.loop(stop, step) as (index, _):
            yield from self._lanes_from(index, stop) if spread else [index]

    def _lanes_from(self, first: Index, stop: Index) -> Iterator[Index]:
        index = self.builder.add(self.builder.lane_numbers(), first)
        self.memory.mask = self.builder.binary("icmp slt", index, stop, "boolean")
        yield index
        self.memory.mask = None

    def positions(self, shape: Shape, work: int, *, spread: bool = False) -> Iterator[Position]:
        """Every position in a shape. Only its last axis is ever spread over the lanes."""
        if not shape:
            yield ()
            return
        inner = work * min(math.prod(shape[1:]), _UNROLLED_WORK)
        for index in self.passes(
            shape[0], inner, spread=spread and len(shape) == 1 and self.spreads(shape[0])
        ):
            for rest in self.positions(shape[1:], work, spread=spread):
                yield (index, *rest)

    def picked(self, base: Node, indices: Sequence[Node], position: Position) -> Position:
        """The position in `base` that a gather reads, or a scatter writes. It is always within bounds."""
        leading = len(position) - (base.ndim - len(indices))
        clamped = []
        for index, length in zip(indices, base.shape, strict=False):
            value = self.at(index, broadcast_position(position[:leading], index.shape))
            for name, bound in (("smax", 0), ("smin", self.builder.add(self.memory.size(length), -1))):
                pair = self.builder.alike([value, as_value(bound)])
                text = self.builder.call(name, self.builder.type("integer", value.wide), pair)
                value = self.builder.pure(text, "integer", value.wide, value.depth)
            clamped.append(value)
        return (*clamped, *position[leading:])

    def _elementwise(self, node: Node, position: Position) -> Value:
        args = [self.at(arg, broadcast_position(position, arg.shape)) for arg in node.args]
        return args[0] if node.op == "broadcast" else self.apply(node.op, args, node.kind)

    def _transpose(self, node: Node, position: Position) -> Value:
        return self.at(node.args[0], tuple(position[node.attr.index(axis)] for axis in range(node.ndim)))

    def _slice(self, node: Node, position: Position) -> Value:
        builder, size = self.builder, self.memory.size
        steps = zip(position, node.attr, strict=True)
        moved = (
            builder.add(builder.multiply(index, size(step)), size(start)) for index, (start, step) in steps
        )
        return self.at(node.args[0], tuple(moved))

    def _reshape(self, node: Node, position: Position) -> Value:
        (arg,) = node.args
        if arg in self.buffers:
            return self.memory.load(self.buffers[arg], self.memory.ravel(position, node.shape))
        given = [(index, length) for index, length in zip(position, node.shape, strict=True) if length > 1]
        lengths = [length for length in arg.shape if length > 1]
        found: list[Index] = []
        while given and given[0][1] == lengths[0]:
            found.append(given.pop(0)[0])
            lengths.pop(0)
        flat = self.memory.ravel([index for index, _ in given], tuple(length for _, length in given))
        indices = iter(found + self._unravel(flat, lengths))
        return self.at(arg, tuple(next(indices) if length > 1 else 0 for length in arg.shape))

    def _unravel(self, flat: Index, lengths: Sequence[int]) -> list[Index]:
        if len(lengths) <= 1:
            return [flat]
        last = self.memory.size(lengths[-1])
        rest, index = (self.builder.binary(name, flat, last) for name in ("udiv", "urem"))
        return [*self._unravel(rest, lengths[:-1]), index]

    def _reduce(self, node: Node, position: Position) -> Value:
        (arg,) = node.args
        shape = tuple(arg.shape[axis] for axis in node.attr)
        spread = not any(as_value(index).wide for index in position) and self.spreads(shape[-1] // 4)
        wide = self.is_wide(node) or spread or any(as_value(index).wide for index in position)
        total = Accumulator(self, node.op, (), wide)
        for inner in self.positions(shape, self.weight(arg) + 1, spread=spread):
            kept, summed = iter(position), iter(inner)
            total.include((), arg, tuple(next(summed if a in node.attr else kept) for a in range(arg.ndim)))
        return total.result(across=spread)


class Accumulator:
    """A reduction in progress."""

    def __init__(self, elements: Elements, op: str, shape: Shape, wide: bool) -> None:
        self.elements, self.op = elements, op
        memory = elements.memory
        self.buffer = memory.allocate(shape, "real", wide)
        start = 1.0 if op == "sum_log" else REDUCTIONS[op][1]
        for position in elements.positions(shape, 1):
            memory.store(self.buffer, memory.ravel(position, shape), literal(start, "real"))
        self._logs = Accumulator(elements, "sum", (), wide) if op == "sum_log" else None

    def include(self, into: Position, source: Node, position: Position) -> None:
        elements, memory = self.elements, self.elements.memory
        fused = self.op == "sum" and source.op == "multiply" and source not in elements.buffers
        terms = [elements.at(a, broadcast_position(position, a.shape)) for a in source.args if fused]
        terms = terms or [elements.at(source, position)]
        self._update(
            memory.ravel(into, self.buffer.shape), "multiply_add" if fused else _COMBINE[self.op], terms
        )
        if self._logs and depth_of(position):
            self._take_log(self._logs, as_value(position[0]))

    def _update(self, flat: Index, op: str, terms: Sequence[Value]) -> None:
        elements, memory = self.elements, self.elements.memory
        before = memory.load(self.buffer, flat, changing=True)
        after = elements.apply(op, [*terms, before])
        if memory.mask and self.buffer.wide:
            after = elements.apply("where", [memory.mask, after, before])
        memory.store(self.buffer, flat, after)

    def _take_log(self, logs: "Accumulator", index: Value) -> None:
        """Every 64 passes the product moves into the sum of logs, before it can overflow."""
        builder, memory = self.elements.builder, self.elements.memory
        step = builder.width if index.wide else 1
        first = index if index.first is None else index.first
        due = builder.binary("icmp eq", builder.binary("and", first, 63 * step), 63 * step, "boolean")
        with builder.only_if(due):
            memory.store(logs.buffer, 0, self._total(logs))
            memory.store(self.buffer, 0, literal(1.0, "real"))

    def _total(self, logs: "Accumulator") -> Value:
        product, total = (self.elements.memory.load(each.buffer, 0, changing=True) for each in (self, logs))
        return self.elements.apply("add", [total, self.elements.apply("log", [product])])

    def result(self, *, across: bool) -> Value:
        """A scalar's value, combined `across` the lanes if they held its elements."""
        builder = self.elements.builder
        value = (
            self._total(self._logs)
            if self._logs
            else self.elements.memory.load(self.buffer, 0, changing=True)
        )
        if not across:
            return value
        parts = [
            builder.assign(f"extractelement {builder.typed(value)}, i64 {lane}", "real", False)
            for lane in range(builder.width)
        ]
        while len(parts) > 1:
            parts = [*parts[2:], self.elements.apply("add" if self._logs else _COMBINE[self.op], parts[:2])]
        return parts[0]


_RULES: dict[str, Callable[[Elements, Node, Position], Value]] = {
    "arange": lambda elements, node, position: as_value(position[0]),
    "gather": lambda elements, node, at: elements.at(
        node.args[0], elements.picked(node.args[0], node.args[1:], at)
    ),
    "transpose": Elements._transpose,
    "slice": Elements._slice,
    "reshape": Elements._reshape,
    **dict.fromkeys(REDUCTIONS, Elements._reduce),
}
