"""The code for the journals that loops keep for a gradient, and for reading them: see graph/journals.py."""

from dataclasses import dataclass

from hastings_sampler.codegen.builder import Value, as_value
from hastings_sampler.codegen.elements import Elements
from hastings_sampler.codegen.memory import Buffer, Room
from hastings_sampler.codegen.nests import copy
from hastings_sampler.graph import Node, ordered
from hastings_sampler.graph.elementwise import broadcast_shape
from hastings_sampler.graph.loop_nodes import TRIPS

# Roughly, the instructions that move one element.
_MOVE_WORK = 8


@dataclass(frozen=True)
class _Journal:
    room: Room
    # Each element that was replaced, and its place in the flattened array.
    elements: Buffer
    places: Buffer


@dataclass(frozen=True)
class _History:
    journal: _Journal
    array: Buffer
    version: Buffer


class JournalWriter:
    def __init__(self, elements: Elements) -> None:
        self.elements, self.memory, self.builder = elements, elements.memory, elements.builder
        self._journals: dict[Node, _Journal] = {}
        self._histories: dict[Node, _History] = {}

    def begin(self, loop: Node) -> None:
        for journal in loop.attr.journals:
            inside = ordered(loop.args, lambda node: () if node.loops <= loop.loops else node.args)
            notes = [node for node in inside if node.op == "note" and node.args[0] is journal]
            apart = any(self.elements.is_wide(index) for note in notes for index in note.args[3:])
            room = self.memory.room(journal.attr)
            self._journals[journal] = _Journal(
                room,
                self.memory.tape((), journal.kind, self.elements.is_wide(journal)),
                self.memory.tape((), "integer", apart),
            )

    def end(self, result: Node) -> None:
        self._journals[result] = self._journals[result.args[0].attr.journals[TRIPS - 1 - result.attr]]

    def note(self, node: Node) -> None:
        elements, memory, builder = self.elements, self.memory, self.builder
        journal, first, (array, *indices) = (
            self._journals[node.args[0]],
            elements.at(node.args[1]),
            node.args[2:],
        )
        elements.values[node] = as_value(builder.add(first, memory.size(node.attr)))
        memory.reserve(journal.room, elements.values[node])
        shape = broadcast_shape(indices) + array.shape[len(indices) :]
        for position in elements.unroller.positions(shape, _MOVE_WORK):
            picked = elements.picked(array, indices, position)
            entry = builder.add(first, memory.ravel(position, shape))
            memory.store(journal.elements, entry, elements.at(array, picked))
            memory.store(journal.places, entry, as_value(memory.ravel(picked, array.shape)))

    def history(self, node: Node) -> None:
        elements, memory = self.elements, self.memory
        journal, array, version = node.args
        buffers = [
            memory.allocate(each.shape, each.kind, elements.is_wide(each)) for each in (array, version)
        ]
        for each, buffer in zip((array, version), buffers, strict=True):
            copy(elements, each, buffer)
        self._histories[node] = _History(self._journals[journal], *buffers)

    def recall(self, node: Node) -> None:
        elements, memory = self.elements, self.memory
        array, version, *indices = node.args
        history = self._histories[array]
        self._seek(history, elements.at(version))
        buffer = memory.allocate(node.shape, node.kind, elements.is_wide(node))
        for position in elements.unroller.positions(node.shape, _MOVE_WORK):
            flat = memory.ravel(elements.picked(array, indices, position), array.shape)
            value = memory.load(history.array, flat, changing=True)
            memory.store(buffer, memory.ravel(position, node.shape), value)
        elements.buffers[node] = buffer

    def _seek(self, history: _History, version: Value) -> None:
        """Exchanging an entry's element with the array's undoes a write, and then does it again."""
        memory, builder, apply = self.memory, self.builder, self.elements.apply
        now = memory.load(history.version, 0, changing=True)
        memory.store(history.version, 0, version)
        back = builder.binary("icmp slt", version, now, "boolean")
        with builder.loop(apply("absolute", [builder.binary("sub", version, now)], "integer")) as (step, _):
            offset = apply("where", [back, builder.binary("sub", -1, step), step], "integer")
            entry = builder.add(now, offset)
            place = memory.load(history.journal.places, entry, changing=True)
            noted = memory.load(history.journal.elements, entry, changing=True)
            memory.store(history.journal.elements, entry, memory.load(history.array, place, changing=True))
            memory.store(history.array, place, noted)
