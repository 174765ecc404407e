"""The code for one element of a node, with a row for each operation that isn't stored."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from hastings_sampler.codegen.accumulator import Accumulator
from hastings_sampler.codegen.builder import (
    Builder,
    Index,
    Value,
    as_value,
    depth_of,
    jam,
    literal,
    unjammed,
)
from hastings_sampler.codegen.instructions import PRIMITIVES, instruction
from hastings_sampler.codegen.lowering import expansion
from hastings_sampler.codegen.memory import Buffer, Memory
from hastings_sampler.codegen.unrolling import MOST_JAMMED_WORK, Position, Unroller, is_unrolled, written_work
from hastings_sampler.graph import Node, Shape, ordered
from hastings_sampler.graph.arrays import REDUCTIONS
from hastings_sampler.graph.elementwise import ELEMENTWISE
from hastings_sampler.graph.node import OPEN

# An element with this much work is sooner stored and loaded than computed again.
_DEAR_WORK = 8
# Data of this many elements don't stay in a core's own cache. They are fetched at least so many ahead.
_UNCACHED, _AHEAD = 1 << 16, 2048


class Functions(Protocol):
    def call(self, builder: Builder, op: str, args: Sequence[Value]) -> Value: ...


def broadcast_position(position: Sequence[Index], shape: Shape) -> Position:
    """Where an operand of this shape is read, for a position in the result."""
    if not shape:
        return ()
    own = position[len(position) - len(shape) :]
    return tuple(0 if length == 1 else index for index, length in zip(own, shape, strict=True))


class Elements:
    """With `single`, there is one chain, and the lanes take the elements of its arrays instead."""

    def __init__(self, builder: Builder, functions: Functions, *, single: bool) -> None:
        self.builder = builder
        self.memory = Memory(builder)
        self.unroller = Unroller(builder, self.memory, single=single)
        self.functions = functions
        self._mapped: int | None = None
        self.buffers: dict[Node, Buffer] = {}
        self.values: dict[Node, Value] = {}
        # The nodes with several users, and by their addresses the rows of them that reductions have kept.
        self.shared: set[Node] = set()
        self._rows: dict[Value, Buffer] = {}
        # The depth of the top region, and of the body of each open loop by its number.
        self.top = 0
        # The rows of the open nest, if they are jammed.
        self.jam: Value | None = None
        self.depths: dict[int, int] = {}

    def is_wide(self, node: Node) -> bool:
        return not self.single and (node.varying or self._mapped in node.loops)

    @property
    def single(self) -> bool:
        return self.unroller.single

    @contextmanager
    def iterations_as_chains(self, loop: int) -> Iterator[None]:
        """Meanwhile, a single chain's lanes hold the iterations of this loop, as if each were a chain."""
        self._mapped, self.unroller.single = loop, False
        yield
        self._mapped, self.unroller.single = None, True

    def apply(self, op: str, args: Sequence[Value], kind: str = "real") -> Value:
        if op in PRIMITIVES:
            return instruction(self.builder, op, args, kind)
        if not any(arg.parts for arg in args):
            return self.functions.call(self.builder, op, args)
        parameters, result = expansion(op, args[0].kind, len(args), self.builder.vector)
        nodes = ordered([result])
        if any(node.op == "loop" for node in nodes):
            return jam([self.apply(op, parts, kind) for parts in unjammed(args)])
        # Written out here, the iterations' instructions alternate, where calls would follow one another.
        values = dict(zip(parameters, args, strict=True))
        for node in nodes:
            if node.op != "input":
                operands = [values[arg] for arg in node.args]
                values[node] = self.apply(node.op, operands, node.kind) if operands else self.at(node)
        return values[result]

    def at(self, node: Node, position: Position = ()) -> Value:
        if node in self.values:
            return self.values[node]
        if node.op == "constant":
            assert node.value is not None
            return literal(node.value.item(), node.kind)
        if node in self.buffers:
            return self._load(node, position)
        outermost = max([self.top, *[self.depths[number] for number in node.loops]])
        if position and node in self.shared:
            row = self.builder.frames[max(depth_of(position[:-1]), outermost)].known.get(
                (node, position[:-1])
            )
            if row is not None:
                return self.memory.load(self._rows[row], position[-1])
        depth = max(depth_of(position), outermost)
        known = self.builder.frames[depth].known
        if (value := known.get((node, position))) is None:
            rule = _RULES.get(node.op, Elements._elementwise)
            if depth == self.builder.depth:
                value = rule(self, node, position)
            else:
                with self.builder.outside(depth):
                    value = rule(self, node, position)
            known[node, position] = value
        return value

    def _load(self, node: Node, position: Position) -> Value:
        jammed = node.op == "data" and 1 <= node.ndim <= 2 and position[0] is self.jam
        if jammed and node.size >= _UNCACHED:
            self._fetch_ahead(node, position)
        # A jam's rows of a table outnumber the registers, so they are sooner loaded again than kept.
        again = jammed and node in self.shared and depth_of(position) == self.builder.depth
        return self.memory.load(self.buffers[node], self.memory.ravel(position, node.shape), changing=again)

    def _fetch_ahead(self, table: Node, position: Position) -> None:
        """A jam reads across several rows at once, which the machine's own prefetching can't follow.

        So the reading of each column fetches its share of a later jam.
        """
        builder, size, rows = self.builder, self.memory.size, as_value(position[0]).parts
        width, column = (table.shape[1], position[1]) if table.ndim == 2 else (1, 0)
        first = builder.add(builder.multiply(rows[0], size(width)), size(max(_AHEAD, 2 * len(rows) * width)))
        self.memory.prefetch(self.buffers[table], builder.add(first, builder.multiply(column, len(rows))))

    def weight(self, *nodes: Node) -> int:
        """Roughly, the instructions that one element of each adds to the code."""
        stack = [x for x in dict.fromkeys(nodes) if x.shape and x not in self.buffers and x.op != "arange"]
        seen = set(stack)
        total = sum(bool(node.shape) and node not in seen for node in nodes)
        while stack and total <= MOST_JAMMED_WORK:
            each = stack.pop()
            if each.op in REDUCTIONS:
                total += written_work(each.args[0].size // each.size, self.weight(each.args[0]))
                continue
            total += ELEMENTWISE[each.op].cost if each.op in ELEMENTWISE else 1
            inline = {a for a in each.args if a.size >= each.size > 1 and a not in self.buffers} - seen
            seen |= inline
            stack += inline
        return total

    def picked(self, base: Node, indices: Sequence[Node], position: Position) -> Position:
        """The position in `base` that a gather reads, or a scatter writes. It is always within bounds."""
        leading = len(position) - (base.ndim - len(indices))
        clamped = []
        for index, length in zip(indices, base.shape, strict=False):
            value = self.at(index, broadcast_position(position[:leading], index.shape))
            if length == OPEN:
                # Only a gradient reads a tape, and only the rows that were written.
                clamped.append(value)
                continue
            last = as_value(self.builder.add(self.memory.size(length), -1))
            value = self.apply("at_least", [value, as_value(0)], "integer")
            clamped.append(self.apply("at_most", [value, last], "integer"))
        return (*clamped, *position[leading:])

    def operands(self, node: Node, position: Position) -> list[Value]:
        return [self.at(arg, broadcast_position(position, arg.shape)) for arg in node.args]

    def accumulate(self, total: Accumulator, position: Position) -> None:
        """Gives a reduction its operand's element at a position."""
        (source,) = total.node.args
        fused = total.node.op == "sum" and source.op == "multiply" and source not in self.buffers
        total.include(position, self.operands(source, position) if fused else [self.at(source, position)])

    def _elementwise(self, node: Node, position: Position) -> Value:
        args = self.operands(node, position)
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
        indices = [as_value(index) for index in position]
        spread = self.unroller.spreads(shape[-1])
        wide = self.is_wide(node) or spread or any(index.wide for index in indices)
        copies, work = len(unjammed([as_value(0), *indices])), self.weight(arg)
        total = Accumulator(self.unroller, self.apply, node, (), wide=wide, copies=copies)
        # As with the terms of a softmax, other loops over this row would compute its elements again.
        keeps = arg in self.shared and node.attr == (node.ndim,) and work >= _DEAR_WORK
        keeps = keeps and not (spread or is_unrolled(shape[0], work + 1))
        row = self.memory.allocate(shape, "real", wide, copies=copies) if keeps else None
        for inner in self.unroller.positions(shape, work + 1, independent=spread):
            kept, summed = iter(position), iter(inner)
            at = tuple(next(summed if axis in node.attr else kept) for axis in range(arg.ndim))
            self.accumulate(total, at)
            if row:
                self.memory.store(row, inner[0], self.at(arg, at))
        if row:
            self._rows[row.address], self.builder.frames[-1].known[arg, position] = row, row.address
        return total.result(across=spread)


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
