"""A reduction in progress. Terms are always taken in order, so bundling never changes how a sum rounds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from hastings_sampler.codegen.builder import Index, Value, as_value, bundle, literal, unbundled
from hastings_sampler.codegen.memory import Buffer
from hastings_sampler.graph import Node, Shape
from hastings_sampler.graph.arrays import REDUCTIONS

if TYPE_CHECKING:
    from hastings_sampler.codegen.elements import Elements

_COMBINE = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum", "sum_log": "multiply"}
# The factors that a product takes before it moves into the sum of logs, well short of overflow.
_FACTORS = 64


class Accumulator:
    """For a reduction node: its whole value, of `shape`, or one element of it for each of `copies` passes."""

    def __init__(
        self, elements: "Elements", node: Node, shape: Shape, *, wide: bool, copies: int = 1
    ) -> None:
        self._elements, self._node = elements, node
        takes_logs = node.op == "sum_log"
        self.buffer = self._filled(shape, wide, copies, 1.0 if takes_logs else REDUCTIONS[node.op][1])
        self._logs = self._filled((), wide, 1, 0.0) if takes_logs else None

    def _filled(self, shape: Shape, wide: bool, copies: int, start: float) -> Buffer:
        memory = self._elements.memory
        buffers = [memory.allocate(shape, "real", wide) for _ in range(copies)]
        buffer = replace(buffers[0], address=bundle([each.address for each in buffers]))
        for position in self._elements.passes.positions(shape, 1):
            memory.store(buffer, memory.ravel(position, shape), literal(start, "real"))
        return buffer

    def include(self, position: tuple[Index, ...]) -> None:
        """Takes in the operand's element at a position."""
        elements, (source,) = self._elements, self._node.args
        kept = [index for axis, index in enumerate(position) if axis not in self._node.attr]
        flat = elements.memory.ravel(kept, self.buffer.shape) if self.buffer.shape else 0
        if self._node.op == "sum" and source.op == "multiply" and source not in elements.buffers:
            op, terms = "multiply_add", elements.operands(source, position)
        else:
            op, terms = _COMBINE[self._node.op], [elements.at(source, position)]
        row = as_value(position[self._node.attr[0]])
        for _, *parts in unbundled([row, *terms]) if row.parts else [[row, *terms]]:
            self._update(flat, op, parts)
        if self._logs and source.size > _FACTORS:
            self._take_log(self._logs, (row.parts or [row])[-1])

    def _update(self, flat: Index, op: str, terms: Sequence[Value]) -> None:
        elements, memory = self._elements, self._elements.memory
        before = memory.load(self.buffer, flat, changing=True)
        after = elements.apply(op, [*terms, before])
        if memory.mask and self.buffer.wide:
            after = elements.apply("where", [memory.mask, after, before])
        memory.store(self.buffer, flat, after)

    def _take_log(self, logs: Buffer, row: Value) -> None:
        builder, memory = self._elements.builder, self._elements.memory
        last = (_FACTORS - 1) * (builder.width if row.wide else 1)
        place = builder.binary("and", row if row.first is None else row.first, last)
        with builder.only_if(builder.binary("icmp eq", place, last, "boolean"), 1 / 16):
            memory.store(logs, 0, self._value())
            memory.store(self.buffer, 0, literal(1.0, "real"))

    def _value(self) -> Value:
        elements, memory = self._elements, self._elements.memory
        value = memory.load(self.buffer, 0, changing=True)
        if self._logs is None:
            return value
        return elements.apply(
            "add", [memory.load(self._logs, 0, changing=True), elements.apply("log", [value])]
        )

    def result(self, *, across: bool) -> Value:
        """A scalar's value, combined `across` the lanes if they held its terms."""
        builder, value = self._elements.builder, self._value()
        if not across:
            return value
        op, width = "add" if self._logs else _COMBINE[self._node.op], builder.width
        for shift in (width >> halving for halving in range(1, width.bit_length())):
            order = ", ".join(f"i32 {lane ^ shift}" for lane in range(width))
            text = f"shufflevector {builder.typed(value)}, {builder.typed(value)}, <{width} x i32> <{order}>"
            value = self._elements.apply(op, [value, builder.assign(text, "real", True)])
        return builder.assign(f"extractelement {builder.typed(value)}, i64 0", "real", False)
