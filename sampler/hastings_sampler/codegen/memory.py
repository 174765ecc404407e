"""Where a kernel's arrays live, and how it reads and writes them.

An array that varies by lane has its lanes side by side, so one element is one vector. Booleans are stored as
integers. A kernel's one argument is a table of 64-bit slots, which holds addresses and large sizes.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from hastings_sampler.caching import cached_property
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
from hastings_sampler.codegen.instructions import instruction
from hastings_sampler.graph import Shape
from hastings_sampler.graph.node import OPEN

# Sizes up to this are written into the code. Larger ones come from the table, so one kernel serves them all.
WRITTEN_SIZE = 64
_STACK_BYTES = 256 << 10
_SPARE_ROWS = 16


class Slot(NamedTuple):
    """What the caller puts in one slot. A "scratch" slot's `subject` is its count of 8-byte cells.

    A "room" slot has the rows that fit in the tapes which follow it, and its subject is a guess at those.
    A "tape" slot's is the cells in one row. A call runs "count" of the "lanes" that its arrays have.
    For "board" and "serves", see parallel.py. "stop" has the address of a flag that ends the call.
    """

    role: Literal[
        "lanes", "count", "size", "scratch", "array", "output", "call", "room", "tape", "board", "serves",
        "stop",
    ]  # fmt: skip
    subject: Hashable = None


class Room(NamedTuple):
    slot: int
    rows: Value


@dataclass(frozen=True)
class Buffer:
    address: Value
    shape: Shape
    kind: str
    wide: bool
    # Cells from one element to the next.
    stride: Index
    # The depth of the frame throughout which its contents stay as they are.
    depth: int
    # Where it was first allocated, if it has been renamed.
    origin: Value | None = None

    @property
    def home(self) -> Value:
        return self.origin or self.address


class Memory:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.slots: list[Slot] = []
        # Which lanes are in range, inside a loop that gives its elements to the lanes.
        self.mask: Value | None = None
        # Larger sizes come from the table.
        self.written: float = WRITTEN_SIZE
        self._sizes: dict[int, Value] = {}
        self._stack_bytes = 0

    def slot(self, slot: Slot) -> Value:
        """Scratch comes from the table of the thread that allocates it."""
        self.slots.append(slot)
        kind = "integer" if slot.role in ("lanes", "count", "size", "room") else "pointer"
        depth = self.builder.floor if slot.role == "scratch" else 0
        address = self.offset(Value("%table", "pointer", False, depth), len(self.slots) - 1)
        return self.builder.pure(
            f"load {self.builder.type(kind, False)}, ptr {address.text}", kind, False, depth
        )

    @cached_property
    def board(self) -> Value:
        self.slots.append(Slot("serves"))
        return self.slot(Slot("board"))

    def size(self, size: int) -> Index:
        if abs(size) <= self.written:
            return size
        if size not in self._sizes:
            self._sizes[size] = self.slot(Slot("size", size))
        return self._sizes[size]

    def allocate(
        self, shape: Shape, kind: str, wide: bool, *, shared: bool = False, copies: int = 1
    ) -> Buffer:
        """On the stack, where LLVM may keep it in registers, unless large or `shared` with Python.

        Each of the iterations that are taken together may have a copy.
        """
        if copies > 1:
            buffers = [self.allocate(shape, kind, wide) for _ in range(copies)]
            return replace(buffers[0], address=jam([each.address for each in buffers]))
        stride, count = self.builder.width if wide else 1, math.prod(shape)
        if (count > 1 and (count > WRITTEN_SIZE or self._stack_bytes > _STACK_BYTES)) or shared:
            address = self.slot(Slot("scratch", count * stride))
        else:
            self._stack_bytes += 8 * count * stride
            address = self.builder.allocate(f"[{count} x {self.builder.type(_stored(kind), wide)}]")
        return Buffer(address, shape, kind, wide, stride, self.builder.depth)

    def renamed(self, buffer: Buffer) -> Buffer:
        """The same memory for new contents, so that no load of the old ones is taken for theirs."""
        address = self.builder.assign(f"getelementptr i8, ptr {buffer.address.text}, i64 0", "pointer", False)
        return replace(buffer, address=address, depth=self.builder.depth, origin=buffer.home)

    def room(self, typical: float) -> Room:
        return Room(len(self.slots), self.slot(Slot("room", 2 * math.ceil(typical) + _SPARE_ROWS)))

    def tape(self, row: Shape, kind: str, wide: bool) -> Buffer:
        """As many rows as the last `room` has."""
        stride = self.builder.width if wide else 1
        address = self.slot(Slot("tape", math.prod(row) * stride))
        return Buffer(address, (OPEN, *row), kind, wide, stride, self.builder.depth)

    def reserve(self, room: Room, rows: Value) -> None:
        """If the rows don't fit, the kernel stops, and leaves minus their number for its caller."""
        builder = self.builder
        with builder.only_if(builder.binary("icmp sgt", rows, room.rows, "boolean"), 0):
            address = self.offset(Value("%table", "pointer"), room.slot)
            builder.emit(f"store {builder.typed(builder.binary('sub', 0, rows))}, ptr {address.text}")
            builder.emit(f"ret void\n{builder.name()}:")

    @cached_property
    def _stop(self) -> Value:
        return self.slot(Slot("stop"))

    def leave_if_stopped(self) -> None:
        """Another thread sets the flag, and nobody reads the outputs then."""
        builder = self.builder
        flag = builder.assign(f"load volatile i64, ptr {self._stop.text}", "integer", False)
        with builder.only_if(builder.binary("icmp ne", flag, 0, "boolean"), 0):
            builder.emit(f"ret void\n{builder.name()}:")

    def offset(self, address: Value, cells: Index) -> Value:
        if cells == 0:
            return address
        count = as_value(cells)
        text = f"getelementptr double, ptr {address.text}, {self.builder.typed(count)}"
        return self.builder.pure(text, "pointer", count.wide, depth_of([address, count]))

    def ravel(self, index: Sequence[Index], shape: Shape) -> Index:
        flat: Index = 0
        for axis, position in enumerate(index):
            flat = self.builder.add(
                self.builder.multiply(flat, self.size(shape[axis])) if axis else 0, position
            )
        return flat

    def rows(self, buffer: Buffer, first: Index, shape: Shape) -> Buffer:
        """The part of a buffer that starts at a row, seen with another shape."""
        cells = self.builder.multiply(first, self.size(math.prod(buffer.shape[1:])))
        address = self.offset(buffer.address, self.builder.multiply(cells, buffer.stride))
        return replace(buffer, address=address, shape=shape)

    def _locate(self, buffer: Buffer, flat: Index) -> tuple[str, list[Value]]:
        """How to reach an element ("plain", "run" or "apart"), and the address and mask to do it with."""
        builder, position = self.builder, as_value(flat)
        if not position.wide:
            return "plain", [self.offset(buffer.address, builder.multiply(flat, buffer.stride))]
        mask = self.mask or builder.widen(literal(True, "boolean"))
        if position.first is not None and buffer.stride == 1:
            return "run", [self.offset(buffer.address, position.first), mask]
        cells = builder.multiply(flat, buffer.stride)
        cells = builder.add(cells, builder.lane_numbers()) if buffer.wide else cells
        return "apart", [self.offset(buffer.address, cells), mask]

    def load(self, buffer: Buffer, flat: Index, *, changing: bool = False) -> Value:
        """One element. Unless the buffer is `changing`, the load is shared and hoisted."""
        if buffer.address.parts or as_value(flat).parts:
            places = unjammed([buffer.address, as_value(flat)])
            return jam([self.load(replace(buffer, address=a), at, changing=changing) for a, at in places])
        builder, kind = self.builder, _stored(buffer.kind)
        way, args = self._locate(buffer, flat)
        wide = buffer.wide or way != "plain"
        if way == "plain":
            text = f"load {builder.type(kind, wide)}, ptr {args[0].text}, align 8"
        else:
            name = "masked.load" if way == "run" else "masked.gather"
            text = builder.call(name, builder.type(kind, wide), [*args, builder.widen(literal(0, kind))])
        if changing:
            value = builder.assign(text, kind, wide)
        else:
            value = builder.pure(text, kind, wide, max(buffer.depth, depth_of(args)))
        return builder.binary("icmp ne", value, 0, "boolean") if buffer.kind == "boolean" else value

    def prefetch(self, buffer: Buffer, flat: Index) -> None:
        """It may lie past the end."""
        builder, address = self.builder, self.offset(buffer.address, flat)
        text = f"call void @llvm.prefetch.p0(ptr {address.text}, i32 0, i32 3, i32 1)"
        if text not in builder.frames[-1].known:
            builder.frames[-1].known[text] = address
            builder.declarations["declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"] = None
            builder.emit(text)

    def store(self, buffer: Buffer, flat: Index, value: Value) -> None:
        if buffer.address.parts or as_value(flat).parts:
            for address, at, part in unjammed([buffer.address, as_value(flat), value]):
                self.store(replace(buffer, address=address), at, part)
            return
        builder = self.builder
        way, args = self._locate(buffer, flat)
        if buffer.kind == "boolean":
            value = instruction(builder, "convert", [value], "integer")
        if buffer.wide or way != "plain":
            value = builder.widen(value)
        if way == "plain":
            builder.emit(f"store {builder.typed(value)}, ptr {args[0].text}, align 8")
        else:
            builder.emit(
                builder.call("masked.store" if way == "run" else "masked.scatter", "void", [value, *args])
            )


def _stored(kind: str) -> str:
    return "integer" if kind == "boolean" else kind
