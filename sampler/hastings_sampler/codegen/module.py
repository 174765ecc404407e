"""A whole LLVM module: the kernel's entry, which runs a graph on each block of lanes, and its functions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from hastings_sampler.codegen.builder import Builder, Value, depth_of
from hastings_sampler.codegen.elements import Elements
from hastings_sampler.codegen.lowering import expansion, lower
from hastings_sampler.codegen.machine import ENTRY
from hastings_sampler.codegen.memory import Buffer, Slot
from hastings_sampler.codegen.nests import copy
from hastings_sampler.codegen.parallel import with_helpers
from hastings_sampler.codegen.regions import RegionWriter
from hastings_sampler.codegen.routines import has_routines
from hastings_sampler.graph import Node, ordered
from hastings_sampler.graph.elementwise import ELEMENTWISE
from hastings_sampler.graph.node import OPEN

# Compile time follows the work inlined. Calls in the deepest loops get this much, and the rest stay calls.
_INLINED_WORK = 700
_ALWAYS_INLINED = 8


class _Functions:
    """The expanded functions that some code calls, with the declarations that they need."""

    def __init__(self) -> None:
        self.texts: dict[str, None] = {}
        # Each call's depth and work, by the attribute group that will say whether it is inlined.
        self.calls: dict[str, tuple[int, int]] = {}

    def call(self, builder: Builder, op: str, args: Sequence[Value]) -> Value:
        args = builder.alike(args)
        kind, wide, depth = args[0].kind, args[0].wide, depth_of(args)
        name, texts = _function(op, kind, len(args), builder.width if wide else 1, builder.vector)
        self.texts.update(dict.fromkeys(texts))
        text = f"call {builder.type(kind, wide)} @{name}({', '.join(map(builder.typed, args))})"
        known = builder.frames[depth].known
        if text not in known:
            known[text] = builder.pure(
                f"{text} {self._attribute(op, depth, builder.cold)}", kind, wide, depth
            )
        return known[text]

    def _attribute(self, op: str, depth: int, cold: bool) -> str:
        if cold and ELEMENTWISE[op].cost > _ALWAYS_INLINED:
            return "noinline"
        group = f"#{len(self.calls)}"
        self.calls[group] = depth, ELEMENTWISE[op].cost
        return group

    def attributes(self) -> list[str]:
        lines, spent = [], 0
        for group, (_, work) in sorted(self.calls.items(), key=lambda call: -call[1][0]):
            spent += work
            inlined = spent <= _INLINED_WORK or work <= _ALWAYS_INLINED
            lines.append(f"attributes {group} = {{ {'alwaysinline' if inlined else 'noinline'} }}")
        return lines


class _InnerFunctions(_Functions):
    def _attribute(self, op: str, depth: int, cold: bool) -> str:
        return "alwaysinline" if depth == 0 else "noinline"


@cache
def _function(op: str, kind: str, arity: int, width: int, vector: int) -> tuple[str, tuple[str, ...]]:
    """The name of an operation's function for this many lanes, and all the text that it needs."""
    parameters, result = expansion(op, kind, arity, vector)
    builder, functions = Builder(width, vector), _InnerFunctions()
    elements = Elements(builder, functions, single=width == 1)
    # A function has no table.
    elements.memory.written = math.inf
    values = [Value(f"%x{number}", kind, width > 1) for number in range(arity)]
    elements.values.update(zip(parameters, values, strict=True))
    writer = RegionWriter(elements)
    writer.write(writer.regions.top([result]), [result])
    builder.emit(f"ret {builder.typed(builder.alike([elements.at(result), *values])[0])}")
    name = f"hastings.{op}.{kind}.{width}"
    signature = f"internal {builder.type(kind, width > 1)} @{name}({', '.join(map(builder.typed, values))})"
    return name, (
        *functions.texts,
        *builder.declarations,
        builder.function(signature + " memory(none) willreturn"),
    )


@dataclass(frozen=True)
class Module:
    text: str
    slots: tuple[Slot, ...]
    # The lanes of its vectors.
    width: int


def write_module(outputs: Mapping[str, Node], lanes: int, vector: int) -> Module:
    """`outputs` have been lowered. With one lane, loops over arrays fill two registers instead."""
    by_chain = has_routines(ordered(outputs.values()))
    lanes, alone = (1, False) if by_chain else (lanes, lanes == 1)
    builder, functions = Builder(2 * vector if lanes == 1 else lanes, vector), _Functions()
    elements = Elements(builder, functions, single=lanes == 1)
    memory, writer = elements.memory, RegionWriter(elements)
    all_lanes, count = (1, 1) if alone else (memory.slot(Slot("lanes")), memory.slot(Slot("count")))
    with builder.loop(count, lanes) as (first_lane, _):
        elements.top = builder.depth
        memory.leave_if_stopped()

        def outside(node: Node, slot: Slot, varying: bool) -> Buffer:
            address = memory.offset(memory.slot(slot), first_lane if varying else 0)
            wide = varying and lanes > 1
            return Buffer(address, node.shape, node.kind, wide, all_lanes if varying else 1, int(varying))

        for node in ordered(outputs.values()):
            if node.op in ("data", "input"):
                elements.buffers[node] = outside(node, Slot("array", node), node.varying)
        results = [(node, outside(node, Slot("output", name), True)) for name, node in outputs.items()]
        writer.given = {(node.args[0], node.attr): buffer for node, buffer in results if OPEN in node.shape}
        writer.write(writer.regions.top(outputs.values()), outputs.values())
        for node, buffer in results:
            if OPEN not in node.shape:
                copy(elements, node, buffer)
    builder.emit("ret void")
    texts = {**functions.texts, **builder.declarations}
    helped = with_helpers(memory, ENTRY, "lead") if Slot("board") in memory.slots else []
    main = builder.function(f"void @{'lead' if helped else ENTRY}(ptr %table)")
    text = "\n".join([*texts, main, *helped, *functions.attributes()])
    return Module(text, tuple(memory.slots), builder.width)


def scratch_bytes(outputs: Mapping[str, Node], lanes: int) -> int:
    """The memory that a kernel would need for the arrays that it stores, and for tapes as they start out."""
    slots = write_module(lower(outputs, single=lanes == 1), lanes, 2).slots
    cells = rows = 0
    for slot in slots:
        match slot:
            case Slot("scratch", int(count)):
                cells += count
            case Slot("room", int(count)):
                rows = count
            case Slot("tape", int(count)):
                cells += rows * count
    return 8 * cells
