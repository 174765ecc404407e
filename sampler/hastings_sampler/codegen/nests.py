"""The code for one loop nest: every array and reduction that a level computes over the same rows."""

from collections import defaultdict
from collections.abc import Sequence

from hastings_sampler.codegen.accumulator import Accumulator
from hastings_sampler.codegen.builder import Index, Value, as_value, unjammed
from hastings_sampler.codegen.elements import Elements
from hastings_sampler.codegen.memory import Buffer
from hastings_sampler.codegen.schedule import Sink, is_filled, reduces_rows
from hastings_sampler.codegen.unrolling import Position, written_work
from hastings_sampler.graph import Node, Shape, ordered
from hastings_sampler.graph.arrays import REDUCTIONS

_MOST_SINKS, _LONG_ROW = 32, 64


def copy(elements: Elements, source: Node, buffer: Buffer) -> None:
    """Writes a node whose operands can be read at will."""
    if source.op == "concatenate" and source not in elements.buffers:
        for part, piece in enumerate(source.args):
            copy(elements, piece, _piece(elements, buffer, source, part))
        return
    for position in elements.unroller.positions(source.shape, elements.weight(source) + 1, independent=True):
        flat = elements.memory.ravel(position, source.shape)
        elements.memory.store(buffer, flat, elements.at(source, position))


def _change(elements: Elements, scatter: Node, buffer: Buffer, position: Position) -> None:
    """Applies one of a scatter's values to the buffer that holds its base."""
    base, values, *indices = scatter.args
    value = elements.at(values, position)
    flat = elements.memory.ravel(elements.picked(base, indices, position), base.shape)
    for at, part, *_ in unjammed([as_value(flat), value, *map(as_value, position)]):
        before = [elements.memory.load(buffer, at, changing=True)] if scatter.attr else []
        elements.memory.store(
            buffer, at, elements.apply("add", [*before, part], base.kind) if before else part
        )


def _piece(elements: Elements, buffer: Buffer, joined: Node, part: int) -> Buffer:
    first = sum(piece.shape[0] for piece in joined.args[:part])
    return elements.memory.rows(buffer, elements.memory.size(first), joined.args[part].shape)


def is_change(sink: Sink) -> bool:
    return sink.node.op == "scatter" and sink.part == 1


def _keeps_order(sink: Sink) -> bool:
    """Whether each element still gets its terms in the same order when rows are jammed."""
    if reduces_rows(sink.node):
        return len(sink.node.attr) == 1
    return not is_change(sink) or all(index.ndim <= 1 for index in sink.node.args[2:])


def _suits_lanes(sink: Sink) -> bool:
    """Whether the terms along its last axis go to neighbouring elements, or all to one number."""
    if reduces_rows(sink.node):
        return not sink.node.shape or sink.source.ndim - 1 not in sink.node.attr
    return not is_change(sink)


def _sums_long_rows(elements: Elements, sinks: Sequence[Sink]) -> bool:
    """Whether a single chain's lanes had better run along rows that lie in one piece than across them."""
    nodes = ordered(
        [sink.source for sink in sinks], lambda x: () if x in elements.buffers else x.args * bool(x.shape)
    )
    inline = [node for node in nodes if node not in elements.buffers]
    long = any(x.op in REDUCTIONS and x.attr == (1,) and x.args[0].shape[1] >= _LONG_ROW for x in inline)
    return long and not any(node.op == "transpose" for node in inline)


def parted(elements: Elements, sinks: Sequence[Sink]) -> list[Sequence[Sink]]:
    """Many sinks as several nests that share no work. LLVM's time grows faster than the length of a body."""
    if len(sinks) <= _MOST_SINKS:
        return [sinks]
    leaders, first_users = list(range(len(sinks))), dict[Node, int]()

    def leader(number: int) -> int:
        while leaders[number] != number:
            leaders[number] = leaders[leaders[number]]
            number = leaders[number]
        return number

    for number, sink in enumerate(sinks):
        pending = [sink.source]
        while pending:
            if (node := pending.pop()) in first_users:
                leaders[leader(number)] = leader(first_users[node])
            elif node.shape and node.value is None and node not in elements.buffers:
                first_users[node] = number
                pending += node.args
    groups: dict[int, list[Sink]] = defaultdict(list)
    for number, sink in enumerate(sinks):
        groups[leader(number)].append(sink)
    nests: list[list[Sink]] = [[]]
    for group in groups.values():
        if nests[-1] and len(nests[-1]) + len(group) > _MOST_SINKS:
            nests.append([])
        nests[-1] += group
    return [*nests]


class Nest:
    def __init__(
        self, elements: Elements, length: int, sinks: Sequence[Sink], filling: dict[Node, Buffer]
    ) -> None:
        """`filling` holds the buffers of nodes that have been begun, in this level or an earlier one."""
        self.elements, self.length, self.sinks, self.filling = elements, length, sinks, filling
        flat = all(sink.source.ndim == 1 and not is_change(sink) for sink in sinks)
        self.spread = flat and elements.unroller.spreads(length) and not _sums_long_rows(elements, sinks)
        self.independent = self.spread if elements.single else all(map(_keeps_order, sinks))
        self.totals: dict[Node, Accumulator] = {}
        self.by_shape: dict[Shape, list[Sink]] = defaultdict(list)
        for sink in sinks:
            self.by_shape[sink.source.shape[1:]].append(sink)

    def _spreads_within(self, shape: Shape) -> bool:
        """Whether a single chain's lanes take the last axis of the rows of this shape."""
        long = bool(shape) and self.elements.unroller.spreads(shape[-1])
        return long and all(map(_suits_lanes, self.by_shape[shape]))

    def _is_across(self, total: Node) -> bool:
        """Whether the lanes hold the terms of one number."""
        return self.spread or (not total.shape and self._spreads_within(total.args[0].shape[1:]))

    def write(self, first: Index = 0, count: Value | None = None) -> None:
        """For all rows, or for `count` of them."""
        elements, by_shape = self.elements, self.by_shape
        for sink in self.sinks:
            self.open(sink)
        works = {
            shape: elements.weight(*(sink.source for sink in sinks)) + len(sinks)
            for shape, sinks in by_shape.items()
        }
        work = sum(work + written_work(sum(shape), work) for shape, work in works.items())
        for offset in elements.unroller.over(self.length, work, independent=self.independent, count=count):
            row = elements.builder.add(offset, first)
            elements.jam = row if isinstance(row, Value) and row.parts else None
            for shape, sinks in by_shape.items():
                stores = not any(reduces_rows(sink.node) or is_change(sink) for sink in sinks)
                independent = stores or self._spreads_within(shape)
                for rest in elements.unroller.positions(shape, works[shape], independent=independent):
                    for sink in sinks:
                        self._feed(sink, (row, *rest)[: sink.source.ndim])
        self._close()

    def open(self, sink: Sink) -> None:
        elements, node = self.elements, sink.node
        if reduces_rows(node):
            self.totals[node] = Accumulator(
                elements.unroller,
                elements.apply,
                node,
                node.shape,
                wide=elements.is_wide(node) or self._is_across(node),
            )
        elif node not in self.filling:
            self.filling[node] = elements.memory.allocate(node.shape, node.kind, elements.is_wide(node))
            if node.op == "scatter" and is_filled(node.args[0]):
                copy(elements, node.args[0], self.filling[node])

    def _feed(self, sink: Sink, position: Position) -> None:
        elements, (node, source, part) = self.elements, sink
        if reduces_rows(node):
            elements.accumulate(self.totals[node], position)
        elif is_change(sink):
            _change(elements, node, self.filling[node], position)
        else:
            buffer = self.filling[node]
            buffer = _piece(elements, buffer, node, part) if node.op == "concatenate" else buffer
            value = elements.at(source, position)
            elements.memory.store(buffer, elements.memory.ravel(position, source.shape), value)

    def _close(self) -> None:
        for node, total in self.totals.items():
            if node.shape:
                self.filling[node] = total.buffer
            else:
                self.elements.values[node] = total.result(across=self._is_across(node))
