"""A reduction in progress. Terms are always taken in order, so jamming never changes how a sum rounds."""

from collections.abc import Callable, Sequence

from hastings_sampler.codegen.builder import Index, Value, as_value, literal, unjammed
from hastings_sampler.codegen.memory import Buffer
from hastings_sampler.codegen.unrolling import Unroller
from hastings_sampler.graph import Node, Shape
from hastings_sampler.graph.arrays import REDUCTIONS

# Writes an elementwise operation, by its name.
Apply = Callable[[str, Sequence[Value]], Value]

_COMBINE = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum", "sum_log": "multiply"}
# The factors that a product takes before it moves into the sum of logs, well short of overflow.
_FACTORS = 64


def joining(node: Node) -> str:
    """The operation that makes one result of those for two sets of terms."""
    return "add" if node.op in ("sum_log", "scatter") else _COMBINE[node.op]


class Accumulator:
    """A reduction node's whole value, of `shape`, or one element of it in each of `copies` iterations."""

    def __init__(
        self, unroller: Unroller, apply: Apply, node: Node, shape: Shape, *, wide: bool, copies: int = 1
    ) -> None:
        self._unroller, self._memory, self._apply, self.node = unroller, unroller.memory, apply, node
        takes_logs = node.op == "sum_log"
        self.buffer = self._filled(shape, wide, copies, 1.0 if takes_logs else REDUCTIONS[node.op][1])
        self._logs = self._filled((), wide, 1, 0.0) if takes_logs else None

    def _filled(self, shape: Shape, wide: bool, copies: int, start: float) -> Buffer:
        memory = self._memory
        buffer = memory.allocate(shape, "real", wide, copies=copies)
        for position in self._unroller.positions(shape, 1):
            memory.store(buffer, memory.ravel(position, shape), literal(start, "real"))
        return buffer

    def include(self, position: tuple[Index, ...], terms: Sequence[Value]) -> None:
        """Takes in the operand's element at a position or, for a sum, that element's two factors."""
        (source,) = self.node.args
        kept = [index for axis, index in enumerate(position) if axis not in self.node.attr]
        flat = self._memory.ravel(kept, self.buffer.shape) if self.buffer.shape else 0
        op = "multiply_add" if len(terms) == 2 else _COMBINE[self.node.op]
        row = as_value(position[self.node.attr[0]])
        self._update(flat, op, [each[1:] for each in unjammed([row, *terms])] if row.parts else [terms])
        if self._logs and source.size > _FACTORS:
            self._take_log(self._logs, (row.parts or [row])[-1])

    def _update(self, flat: Index, op: str, rows: Sequence[Sequence[Value]]) -> None:
        memory = self._memory
        after = before = memory.load(self.buffer, flat, changing=True)
        for terms in rows:
            after = self._apply(op, [*terms, after])
        if memory.mask and self.buffer.wide:
            after = self._apply("where", [memory.mask, after, before])
        memory.store(self.buffer, flat, after)

    def _take_log(self, logs: Buffer, row: Value) -> None:
        builder, memory = self._memory.builder, self._memory
        last = (_FACTORS - 1) * (builder.width if row.wide else 1)
        place = builder.binary("and", row if row.first is None else row.first, last)
        with builder.only_if(builder.binary("icmp eq", place, last, "boolean"), 1 / 16):
            memory.store(logs, 0, self._value())
            memory.store(self.buffer, 0, literal(1.0, "real"))

    def _value(self) -> Value:
        memory = self._memory
        value = memory.load(self.buffer, 0, changing=True)
        if self._logs is None:
            return value
        return self._apply("add", [memory.load(self._logs, 0, changing=True), self._apply("log", [value])])

    def result(self, *, across: bool) -> Value:
        """A scalar's value, combined `across` the lanes if they held its terms."""
        builder, value = self._memory.builder, self._value()
        if not across:
            return value
        op, width = joining(self.node), builder.width
        for shift in (width >> halving for halving in range(1, width.bit_length())):
            order = ", ".join(f"i32 {lane ^ shift}" for lane in range(width))
            text = f"shufflevector {builder.typed(value)}, {builder.typed(value)}, <{width} x i32> <{order}>"
            value = self._apply(op, [value, builder.assign(text, "real", True)])
        return builder.assign(f"extractelement {builder.typed(value)}, i64 0", "real", False)
