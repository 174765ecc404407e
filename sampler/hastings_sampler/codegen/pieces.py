"""Cuts a long loop nest into pieces of rows, which threads can share.

Each piece has totals of its own, which are then joined in order. The cuts follow from the graph's shapes
alone, so the bits are the same on any number of cores.
"""

from dataclasses import replace

from hastings_sampler.codegen.accumulator import joining
from hastings_sampler.codegen.builder import Value, as_value
from hastings_sampler.codegen.memory import Buffer, Slot
from hastings_sampler.codegen.nests import Nest, copy, is_change
from hastings_sampler.codegen.parallel import pieces
from hastings_sampler.codegen.schedule import reduces_rows
from hastings_sampler.graph import Node, broadcast, constant
from hastings_sampler.graph.traverse import ordered, own_work

# In one lane's additions: the least work of a piece, and that which pays for an element of a piece's totals,
# as those come from another core's cache.
_PIECE_WORK, _TOTAL_WORK = 16_000, 150
_MOST_PIECES = 256
# A piece's rows fill the widest vectors and jams.
_ROWS = 16


def _totals(nest: Nest) -> list[Node]:
    return [sink.node for sink in nest.sinks if reduces_rows(sink.node) or is_change(sink)]


def count_pieces(nest: Nest) -> int:
    """A power of two, so that they go round evenly."""
    elements, totals = nest.elements, _totals(nest)
    overwrites = any(node.op == "scatter" and not (node.attr and node.kind == "real") for node in totals)
    if nest.length <= elements.memory.written or elements.builder.cold or overwrites:
        return 1

    def is_inline(node: Node) -> bool:
        return bool(node.shape) and node not in elements.buffers

    nodes = ordered([sink.source for sink in nest.sinks], lambda node: node.args if is_inline(node) else ())
    work = sum(map(own_work, filter(is_inline, nodes))) + sum(sink.source.size for sink in nest.sinks)
    most = work / max(_PIECE_WORK, _TOTAL_WORK * sum(node.size for node in totals))
    return 1 << max(int(min(most, nest.length / _ROWS, _MOST_PIECES)).bit_length() - 1, 0)


def write_nest(nest: Nest) -> None:
    if (count := count_pieces(nest)) == 1:
        nest.write()
        return
    elements, memory, builder = nest.elements, nest.elements.memory, nest.elements.builder
    rows = _ROWS * -(-nest.length // (count * _ROWS))
    count = -(-nest.length // rows)
    number, size = (memory.slot(Slot("size", each)) for each in (count, rows))
    for sink in nest.sinks:
        if not reduces_rows(sink.node):
            nest.open(sink)
    # A line of the cache holds one piece's totals at most.
    partial = {
        node: memory.allocate((count, max(node.size, 8)), "real", elements.is_wide(node), shared=True)
        for node in _totals(nest)
    }
    with pieces(memory, number) as piece:
        first = builder.multiply(piece, size)
        left = builder.binary("sub", memory.size(nest.length), first)
        own = {node: memory.rows(buffer, piece, node.shape) for node, buffer in partial.items()}
        _write_piece(nest, own, as_value(first), elements.apply("at_most", [left, size], "integer"))
    for node, buffer in partial.items():
        _join(nest, node, buffer, number)


def _write_piece(nest: Nest, totals: dict[Node, Buffer], first: Value, count: Value) -> None:
    elements, memory = nest.elements, nest.elements.memory
    scatters = {node: buffer for node, buffer in totals.items() if node.op == "scatter"}
    for node, buffer in scatters.items():
        copy(elements, broadcast(constant(0.0), node.shape), buffer)
    piece = Nest(elements, nest.length, nest.sinks, nest.filling | scatters)
    piece.write(first, count)
    for node in piece.totals:
        if node.shape:
            for (flat,) in elements.unroller.positions((node.size,), 2, independent=True):
                memory.store(totals[node], flat, memory.load(piece.filling[node], flat, changing=True))
        else:
            memory.store(totals[node], 0, elements.values.pop(node))


def _join(nest: Nest, node: Node, partial: Buffer, count: Value) -> None:
    """A scatter's pieces are added to its base. A reduction's are joined in the first one's place."""
    elements, memory, builder = nest.elements, nest.elements.memory, nest.elements.builder
    skipped = int(node.op != "scatter")
    whole = memory.renamed(replace(partial, shape=node.shape)) if skipped else nest.filling[node]
    with builder.loop(builder.add(count, -skipped)) as (piece, _):
        part = memory.rows(partial, builder.add(piece, skipped), node.shape)
        for (flat,) in elements.unroller.positions((node.size,), 3, independent=True):
            both = [memory.load(buffer, flat, changing=True) for buffer in (whole, part)]
            memory.store(whole, flat, elements.apply(joining(node), both))
    if node.shape:
        nest.filling[node] = whole
    else:
        elements.values[node] = memory.load(whole, 0, changing=True)
