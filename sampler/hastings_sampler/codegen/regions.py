"""The code for a region of a graph: its levels in order, with the loops and calls among them."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial

from hastings_sampler.codegen.builder import Value, as_value, literal
from hastings_sampler.codegen.elements import Elements
from hastings_sampler.codegen.journals import JournalWriter
from hastings_sampler.codegen.memory import Buffer, Room, Slot
from hastings_sampler.codegen.nests import Nest, copy, parted
from hastings_sampler.codegen.operands import write_routine
from hastings_sampler.codegen.pieces import write_nest
from hastings_sampler.codegen.schedule import is_view, schedule
from hastings_sampler.graph import Node
from hastings_sampler.graph.elementwise import ELEMENTWISE, is_converted_condition
from hastings_sampler.graph.loop_nodes import TRIPS
from hastings_sampler.graph.node import OPEN, constant
from hastings_sampler.graph.traverse import Regions, ordered

# A loop with fewer typical iterations hardly ever runs.
_COLD = 0.01


def _is_map(loop: Node, width: int) -> bool:
    """Whether a loop carries nothing and gives one number an iteration, so that the lanes can take them."""
    count, starts, _, rows, condition = loop.attr.split(loop)
    if starts or count.op != "constant" or int(count.attr) % width or condition.value is None:
        return False
    inner = ordered(rows, lambda node: node.args if node.loops else ())
    return not any(row.shape for row in rows) and not any(_is_uniform(n, loop) for n in inner if n.loops)


def _is_uniform(node: Node, loop: Node) -> bool:
    """Whether a node can't take a different iteration of the loop in each lane."""
    if node.op == "loop":
        return loop.attr.number in node.args[0].loops or not all(each.varying for each in node.attr.carried)
    return node.op in ("call", "routine", "recall") or (
        node.op == "result" and (node.attr < 0 or OPEN in node.shape)
    )


class RegionWriter:
    def __init__(self, elements: Elements) -> None:
        self.elements = elements
        self.regions = Regions()
        # Buffers that a loop's result must use, by the loop's node and the result's number.
        self.given: dict[tuple[Node, int], Buffer] = {}
        self._journals = journals = JournalWriter(elements)
        self._whole: dict[str, Callable[[Node], None]] = {
            "call": self._call,
            "routine": partial(write_routine, elements),
            "note": journals.note,
            "history": journals.history,
            "recall": journals.recall,
        }

    def write(self, nodes: Sequence[Node], needed: Iterable[Node], owned: Collection[Node] = ()) -> None:
        """Afterwards, each needed node can be read at will, and those that are `owned` may be lost."""
        elements = self.elements
        filling: dict[Node, Buffer] = {}
        results = defaultdict(list)
        for node in nodes:
            if node.op == "result":
                results[node.args[0]].append(node)
        uses = Counter(arg for node in nodes for arg in set(node.args) if arg.ndim > 1)
        elements.shared.update(node for node, count in uses.items() if count > 1)
        for level in schedule(nodes, needed, self.regions, owned):
            for node in level.scalars:
                elements.values[node] = elements.at(node)
            filling |= {x: self._holding(x.args[0], x, taken=True) for x in level.taken if x.op == "scatter"}
            for length, sinks in level.nests.items():
                for part in parted(elements, sinks):
                    write_nest(Nest(elements, length, part, filling))
                elements.buffers.update(filling)
            for node in level.whole:
                if node.op == "loop":
                    self._loop(node, results[node], level.taken[node])
                else:
                    self._whole[node.op](node)

    def _holding(self, start: Node, form: Node, *, taken: bool) -> Buffer:
        """A buffer for values like `form`, with `start` in it."""
        elements, wide = self.elements, self.elements.is_wide(form)
        if taken and elements.buffers[start].wide == wide:
            return elements.memory.renamed(elements.buffers[start])
        buffer = elements.memory.allocate(form.shape, form.kind, wide)
        copy(elements, start, buffer)
        return buffer

    def _call(self, node: Node) -> None:
        """The function finds its operands, and leaves its result, in the scratch slots before its own."""
        elements, memory = self.elements, self.elements.memory
        buffers = [
            memory.allocate(n.shape, n.kind, not elements.single, shared=True) for n in (*node.args, node)
        ]
        function = memory.slot(Slot("call", node))
        for arg, buffer in zip(node.args, buffers, strict=False):
            copy(elements, arg, buffer)
        elements.builder.emit(f"call void {function.text}()")
        elements.buffers[node] = buffers[-1]

    def _buffers(
        self, node: Node, results: Sequence[Node], taken: Sequence[Node]
    ) -> tuple[dict[int, Buffer], Room | None]:
        """Those of a loop's results, by their numbers, and the room in stacks of unknown length."""
        elements, memory, room = self.elements, self.elements.memory, None
        starts = zip(node.attr.split(node)[1], node.attr.carried, strict=True)
        buffers = dict(enumerate(self._holding(start, x, taken=start in taken) for start, x in starts))
        for each in results:
            if (node, each.attr) in self.given:
                buffers[each.attr] = self.given.pop((node, each.attr))
            elif each.attr == TRIPS:
                buffers[TRIPS] = self._holding(constant(0), each, taken=False)
            elif OPEN in each.shape:
                room = room or memory.room(node.attr.typical)
                buffers[each.attr] = memory.tape(each.shape[1:], each.kind, elements.is_wide(each))
            elif each.attr >= len(node.attr.carried):
                buffers[each.attr] = memory.allocate(each.shape, each.kind, elements.is_wide(each))
        return buffers, room

    def _loop(self, node: Node, results: Sequence[Node], taken: Sequence[Node]) -> None:
        elements, memory, builder = self.elements, self.elements.memory, self.elements.builder
        count, (buffers, room) = node.args[0], self._buffers(node, results, taken)
        iteration = _Iteration(self, node, buffers, room)
        self._journals.begin(node)
        stop = memory.size(int(count.attr)) if count.op == "constant" else elements.at(count)
        outer = dict(elements.buffers), dict(elements.values), builder.cold
        builder.cold |= node.attr.typical < _COLD
        if elements.single and _is_map(node, builder.width):
            once = builder.only_if(literal(True, "boolean"), 1) if stop == builder.width else None
            with (
                elements.iterations_as_chains(node.attr.number),
                once or builder.loop(stop, builder.width) as (first, end),
            ):
                iteration.write(as_value(builder.add(builder.lane_numbers(), first)), end)
        else:
            conditional = is_converted_condition(count)
            due = builder.only_if(elements.at(count.args[0]), node.attr.typical) if conditional else None
            with due or builder.loop(stop) as (index, end):
                if not conditional and memory.written < math.inf:
                    memory.leave_if_stopped()
                iteration.write(index, end)
        elements.buffers, elements.values, builder.cold = outer
        for result in results:
            if result.attr < TRIPS:
                self._journals.end(result)
            else:
                elements.buffers[result] = replace(buffers[result.attr], depth=elements.builder.depth)


class _Iteration:
    """Writes a loop's condition, the rest of its body, its stacked rows, then its carried values."""

    def __init__(
        self, writer: RegionWriter, node: Node, buffers: dict[int, Buffer], room: Room | None
    ) -> None:
        self.writer, self.elements, self.loop = writer, writer.elements, node.attr
        self.buffers, self.room = buffers, room
        _, _, self.nexts, rows, self.condition = self.loop.split(node)
        self.rows = {number: row for number, row in enumerate(rows, len(self.nexts)) if number in buffers}
        self.body = writer.regions.body(node)
        ends = [*self.nexts, *self.rows.values(), self.condition]
        self.uses = Counter([*ends, *(arg for each in self.body for arg in writer.regions.operands(each))])

    def _within(self, ends: Iterable[Node], done: set[Node]) -> list[Node]:
        inside = set(self.body) - done
        found = ordered(ends, lambda node: self.writer.regions.operands(node) if node in inside else ())
        return [node for node in found if node in inside]

    def write(self, index: Value, end: str) -> None:
        elements, builder = self.elements, self.elements.builder
        elements.depths[self.loop.number], elements.values[self.loop.index] = builder.depth, index
        for number, carried in enumerate(self.loop.carried):
            elements.buffers[carried] = replace(self.buffers[number], depth=builder.depth)
        # A tape takes a carried value first, which leaves the body free to change that in place.
        taped = {number: row for number, row in self.rows.items() if row.op == "bound"}
        rows = {number: row for number, row in self.rows.items() if number not in taped}
        needed = [part for row in rows.values() for part in self._parts(row)]
        needed += [part for following in self.nexts for part in self._reads(following)]
        first = self._within([self.condition], set())
        rest = self._within(needed, set(first))
        self.writer.write(
            first, [*needed, *(arg for each in rest for arg in self.writer.regions.operands(each))]
        )
        if self.condition.value is None or not self.condition.value:
            builder.leave_unless(builder.any_lane(elements.at(self.condition)), end)
        self._count(index)
        self._stack(taped, index)
        views = [node for node in first if node.shape and is_view(node) and node not in elements.buffers]
        self.writer.write(views + rest, needed, set(self.loop.carried))
        self._stack(rows, index)
        self._carry()

    def _count(self, index: Value) -> None:
        memory = self.elements.memory
        if self.room:
            memory.reserve(self.room, as_value(memory.builder.add(index, 1)))
        if TRIPS in self.buffers:
            memory.store(self.buffers[TRIPS], 0, as_value(memory.builder.add(index, 1)))

    def _stack(self, rows: dict[int, Node], index: Value) -> None:
        elements = self.elements
        for number, row in rows.items():
            if row.shape:
                copy(elements, row, elements.memory.rows(self.buffers[number], index, row.shape))
            else:
                elements.memory.store(self.buffers[number], index, elements.at(row))

    def _alone(self, node: Node) -> bool:
        return self.uses[node] == 1 and self.loop.number in node.loops

    def _parts(self, row: Node) -> Sequence[Node]:
        return row.args if row.op == "concatenate" and self._alone(row) else [row]

    def _reads(self, following: Node) -> Sequence[Node]:
        """What must be readable for a next value to be written straight into its carried buffer."""
        direct = following.op == "where" or following.op in ELEMENTWISE
        return following.args if direct and following.shape and self._alone(following) else [following]

    def _carry(self) -> None:
        elements = self.elements
        moving = {
            carried: following
            for carried, following in zip(self.loop.carried, self.nexts, strict=True)
            if self._address(following) != elements.buffers[carried].home or is_view(following)
        }
        buffers = {carried: elements.buffers[carried] for carried in moving}
        self._set_aside(moving)
        for carried, following in moving.items():
            copy(elements, following, buffers[carried])

    def _set_aside(self, moving: dict[Node, Node]) -> None:
        """Saves whatever would be read from a carried buffer after that has been overwritten."""
        elements = self.elements
        overwritten = {elements.buffers[carried].home for carried in moving}
        aside: dict[Node, Buffer] = {}
        for carried, following in moving.items():
            for read in self._reads(following):
                if not read.shape:
                    elements.values[read] = elements.at(read)
                elif self._address(read) in overwritten and read is not carried:
                    aside[read] = elements.memory.allocate(read.shape, read.kind, elements.is_wide(read))
                    copy(elements, read, aside[read])
        elements.buffers.update(aside)

    def _address(self, node: Node) -> Value | None:
        """The buffer that a node is, or is a view of."""
        while node not in self.elements.buffers and is_view(node):
            node = node.args[0]
        return self.elements.buffers[node].home if node in self.elements.buffers else None
