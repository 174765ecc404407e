"""The code for a region of a graph: its levels in order, with the loops and calls among them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from hastings_sampler.codegen.builder import Value, as_value, literal
from hastings_sampler.codegen.elements import Elements
from hastings_sampler.codegen.memory import Buffer, Slot
from hastings_sampler.codegen.nests import Nest, change, copy
from hastings_sampler.codegen.schedule import is_view, schedule
from hastings_sampler.graph import Node
from hastings_sampler.graph.elementwise import ELEMENTWISE, is_converted_condition
from hastings_sampler.graph.traverse import Regions, ordered


def _is_map(loop: Node, width: int) -> bool:
    """Whether a loop carries nothing and gives one number an iteration, so that the lanes can take them."""
    count, starts, _, rows, condition = loop.attr.split(loop)
    if starts or count.op != "constant" or int(count.attr) % width or condition.value is None:
        return False
    inner = ordered(rows, lambda node: node.args if node.loops else ())
    by_lane = [
        n
        for n in inner
        if n.loops and (n.op == "call" or (n.op == "loop" and loop.attr.number in n.args[0].loops))
    ]
    return not by_lane and not any(row.shape for row in rows)


class RegionWriter:
    def __init__(self, elements: Elements) -> None:
        self.elements = elements
        self.regions = Regions()
        # Buffers that a loop's result must use, by the loop's node and the result's number.
        self.given: dict[tuple[Node, int], Buffer] = {}

    def write(self, nodes: Sequence[Node], needed: Iterable[Node]) -> None:
        """Afterwards, each needed node can be read at will."""
        elements = self.elements
        filling: dict[Node, Buffer] = {}
        for level in schedule(nodes, needed, self.regions):
            for node in level.scalars:
                elements.values[node] = elements.at(node)
            for length, sinks in level.nests.items():
                Nest(elements, length, sinks, filling).write()
                elements.buffers.update(filling)
            for node in level.whole:
                if node.op == "call":
                    self._call(node)
                else:
                    self._loop(node, [each for each in nodes if each.op == "result" and each.args[0] is node])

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

    def _loop(self, node: Node, results: Sequence[Node]) -> None:
        elements, memory, builder = self.elements, self.elements.memory, self.elements.builder
        count, starts, _, _, _ = node.attr.split(node)
        forms = dict(enumerate(node.attr.carried)) | {result.attr: result for result in results}
        buffers = {
            number: self.given.pop((node, number))
            if (node, number) in self.given
            else memory.allocate(form.shape, form.kind, not elements.single)
            for number, form in forms.items()
        }
        for number, start in enumerate(starts):
            if elements.buffers.get(start) is not buffers[number]:
                copy(elements, start, buffers[number])
        stop = memory.size(int(count.attr)) if count.op == "constant" else elements.at(count)
        outer = dict(elements.buffers), dict(elements.values)
        if elements.single and _is_map(node, builder.width):
            once = builder.only_if(literal(True, "boolean"), 1) if stop == builder.width else None
            with (
                elements.iterations_as_chains(node.attr.number),
                once or builder.loop(stop, builder.width) as (first, end),
            ):
                _Iteration(self, node, buffers).write(
                    as_value(builder.add(builder.lane_numbers(), first)), end
                )
        else:
            conditional = is_converted_condition(count)
            due = builder.only_if(elements.at(count.args[0]), node.attr.typical) if conditional else None
            with due or builder.loop(stop) as (index, end):
                _Iteration(self, node, buffers).write(index, end)
        elements.buffers, elements.values = outer
        for result in results:
            elements.buffers[result] = replace(buffers[result.attr], depth=elements.builder.depth)


class _Iteration:
    """Writes a loop's condition, the rest of its body, its stacked rows, then its carried values."""

    def __init__(self, writer: RegionWriter, node: Node, buffers: dict[int, Buffer]) -> None:
        self.writer, self.elements, self.loop, self.buffers = writer, writer.elements, node.attr, buffers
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
            self._lend(carried, self.nexts[number])
        needed = [part for row in self.rows.values() for part in self._parts(row)]
        needed += [
            part for pair in zip(self.loop.carried, self.nexts, strict=True) for part in self._reads(*pair)
        ]
        first = self._within([self.condition], set())
        rest = self._within(needed, set(first))
        self.writer.write(
            first, [*needed, *(arg for each in rest for arg in self.writer.regions.operands(each))]
        )
        if self.condition.value is None or not self.condition.value:
            builder.leave_unless(builder.any_lane(elements.at(self.condition)), end)
        self.writer.write(rest, needed)
        for number, row in self.rows.items():
            if row.shape:
                copy(elements, row, elements.memory.rows(self.buffers[number], index, row.shape))
            else:
                elements.memory.store(self.buffers[number], index, elements.at(row))
        self._carry()

    def _alone(self, node: Node) -> bool:
        return self.uses[node] == 1 and self.loop.number in node.loops

    def _lend(self, carried: Node, following: Node) -> None:
        """An inner loop works in a carried value's buffer, if only it reads that and it gives the next."""
        if following.op == "result" and self._alone(carried):
            inner, number = following.args[0], following.attr
            if number < len(inner.attr.carried) and inner.args[1 + number] is carried:
                self.writer.given[inner, number] = self.elements.buffers[carried]

    def _parts(self, row: Node) -> Sequence[Node]:
        return row.args if row.op == "concatenate" and self._alone(row) else [row]

    def _changes(self, carried: Node, following: Node) -> list[Node]:
        """The scatters, in order, that lead from a carried array to its next value, if nothing else does."""
        chain = []
        while following.op == "scatter" and self._alone(following):
            chain.append(following)
            following = following.args[0]
        return chain[::-1] if following is carried else []

    def _reads(self, carried: Node, following: Node) -> Sequence[Node]:
        """What must be readable for a next value to be written straight into its carried buffer."""
        if changes := self._changes(carried, following):
            return [arg for each in changes for arg in each.args[1:]]
        direct = following.op == "where" or following.op in ELEMENTWISE
        return following.args if direct and following.shape and self._alone(following) else [following]

    def _carry(self) -> None:
        elements = self.elements
        moving = {
            carried: following
            for carried, following in zip(self.loop.carried, self.nexts, strict=True)
            if self._address(following) != elements.buffers[carried].address or is_view(following)
        }
        buffers = {carried: elements.buffers[carried] for carried in moving}
        self._set_aside(moving)
        for carried, following in moving.items():
            if changes := self._changes(carried, following):
                for each in changes:
                    for position in elements.unroller.positions(each.args[1].shape, 8):
                        change(elements, each, buffers[carried], position)
            else:
                copy(elements, following, buffers[carried])

    def _set_aside(self, moving: dict[Node, Node]) -> None:
        """Saves whatever would be read from a carried buffer after that has been overwritten."""
        elements = self.elements
        overwritten = {elements.buffers[carried].address for carried in moving}
        aside: dict[Node, Buffer] = {}
        for carried, following in moving.items():
            in_step = not self._changes(carried, following)
            for read in self._reads(carried, following):
                if not read.shape:
                    elements.values[read] = elements.at(read)
                elif self._address(read) in overwritten and not (read is carried and in_step):
                    aside[read] = elements.memory.allocate(read.shape, read.kind, not elements.single)
                    copy(elements, read, aside[read])
        elements.buffers.update(aside)

    def _address(self, node: Node) -> Value | None:
        """The buffer that a node is, or is a view of."""
        while node not in self.elements.buffers and is_view(node):
            node = node.args[0]
        return self.elements.buffers[node].address if node in self.elements.buffers else None
