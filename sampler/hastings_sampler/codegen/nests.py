"""The code for one loop nest: every array and reduction that a level computes over the same rows."""

from collections import defaultdict
from collections.abc import Sequence

from hastings_sampler.codegen.builder import Value
from hastings_sampler.codegen.elements import Accumulator, Elements, Position
from hastings_sampler.codegen.memory import Buffer
from hastings_sampler.codegen.schedule import Sink, is_filled, reduces_rows
from hastings_sampler.graph import Node, Shape


def copy(elements: Elements, source: Node, buffer: Buffer) -> None:
    """Writes a node whose operands can be read at will."""
    if source.op == "concatenate" and source not in elements.buffers:
        for part, piece in enumerate(source.args):
            copy(elements, piece, _piece(elements, buffer, source, part))
        return
    for position in elements.positions(source.shape, elements.weight(source) + 1, spread=True):
        flat = elements.memory.ravel(position, source.shape)
        elements.memory.store(buffer, flat, elements.at(source, position))


def change(elements: Elements, scatter: Node, buffer: Buffer, position: Position) -> None:
    """Applies one of a scatter's values to the buffer that holds its base."""
    base, values, *indices = scatter.args
    value = elements.at(values, position)
    flat = elements.memory.ravel(elements.picked(base, indices, position), base.shape)
    if scatter.attr:
        value = elements.apply("add", [elements.memory.load(buffer, flat, changing=True), value], base.kind)
    elements.memory.store(buffer, flat, value)


def _piece(elements: Elements, buffer: Buffer, joined: Node, part: int) -> Buffer:
    first = sum(piece.shape[0] for piece in joined.args[:part])
    return elements.memory.rows(buffer, elements.memory.size(first), joined.args[part].shape)


def _is_change(sink: Sink) -> bool:
    return sink.node.op == "scatter" and sink.part == 1


class Nest:
    def __init__(
        self, elements: Elements, length: int, sinks: Sequence[Sink], filling: dict[Node, Buffer]
    ) -> None:
        """`filling` holds the buffers of nodes that have been begun, in this level or an earlier one."""
        self.elements, self.length, self.sinks, self.filling = elements, length, sinks, filling
        flat = all(sink.source.ndim == 1 and not _is_change(sink) for sink in sinks)
        self.spread = flat and elements.spreads(length)
        self.totals: dict[Node, Accumulator] = {}

    def write(self) -> None:
        elements = self.elements
        by_shape: dict[Shape, list[Sink]] = defaultdict(list)
        for sink in self.sinks:
            self._open(sink)
            by_shape[sink.source.shape[1:]].append(sink)
        works = {
            shape: sum(elements.weight(s.source) + 1 for s in sinks) for shape, sinks in by_shape.items()
        }
        work = sum(works[shape] * (1 + sum(shape)) for shape in by_shape)
        for row in elements.passes(self.length, work, spread=self.spread):
            for shape, sinks in by_shape.items():
                stores = not any(reduces_rows(sink.node) or _is_change(sink) for sink in sinks)
                for rest in elements.positions(shape, works[shape], spread=stores):
                    for sink in sinks:
                        self._feed(sink, (row, *rest)[: sink.source.ndim])
        self._close()

    def _open(self, sink: Sink) -> None:
        elements, node = self.elements, sink.node
        if reduces_rows(node):
            self.totals[node] = Accumulator(
                elements, node.op, node.shape, elements.is_wide(node) or self.spread
            )
        elif node not in self.filling:
            self.filling[node] = elements.memory.allocate(node.shape, node.kind, elements.is_wide(node))
            if node.op == "scatter" and is_filled(node.args[0]):
                copy(elements, node.args[0], self.filling[node])

    def _feed(self, sink: Sink, position: Position) -> None:
        elements, (node, source, part) = self.elements, sink
        if reduces_rows(node):
            kept = tuple(index for axis, index in enumerate(position) if axis not in node.attr)
            self.totals[node].include(kept, source, position)
        elif _is_change(sink):
            change(elements, node, self.filling[node], position)
        else:
            buffer = self.filling[node]
            buffer = _piece(elements, buffer, node, part) if node.op == "concatenate" else buffer
            value: Value = elements.at(source, position)
            elements.memory.store(buffer, elements.memory.ravel(position, source.shape), value)

    def _close(self) -> None:
        for node, total in self.totals.items():
            if node.shape:
                self.filling[node] = total.buffer
            else:
                self.elements.values[node] = total.result(across=self.spread)
