"""How a gradient gets back the earlier versions of an array that a loop changes in place.

The loop notes the elements that each write replaces in a journal, which its inner loops share. A version is
the count of elements noted so far. The way back undoes writes, or does them again, to reach the one it needs.

    note(journal, version, array, *indices)    the next version, after noting `array[indices]`
    history(journal, last array, last version)
    recall(history, version, *indices)         `array[indices]` as it was then
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache

from hastings_sampler.graph.elementwise import broadcast_shape
from hastings_sampler.graph.loop_nodes import (
    TRIPS,
    bound,
    carrying,
    course,
    loop_node,
    result,
    writes,
)
from hastings_sampler.graph.node import Node, constant, make
from hastings_sampler.graph.traverse import redirect

# An array is taped whole if it is this small, or an iteration writes this share of it.
_FEW_ELEMENTS, _LARGE_SHARE = 16, 1 / 4


def _courses(loop: Node) -> list[tuple[Node, Node, Node]]:
    return [course(loop, position) for position in range(len(loop.attr.carried))]


def carrying_its_own(loop: Node) -> Node:
    """Loops that substitution made from one share their carried values, and so their versions."""
    number = loop.attr.number
    own = {each: bound(number, each.shape, each.kind, varying=each.varying) for each in loop.attr.carried}
    args = redirect(loop.args, lambda node: own.get(node, node), lambda node: number in node.loops)
    return loop_node(replace(loop.attr, carried=tuple(own.values())), tuple(args))


def _counting(loop: Node, position: int, start: Node, journal: Node, twins: dict[Node, Node]) -> Node:
    """The loop carrying the version of the array at a position too. Inner ones that do so join `twins`."""
    before, _, after = course(loop, position)
    steps = []
    while after is not before:
        steps.append(after)
        after = after.args[0] if after.op == "scatter" else course(after.args[0], after.attr)[1]
    first = version = bound(loop.attr.number, (), "integer", varying=False)
    for step in reversed(steps):
        if step.op == "scatter":
            array, values, *indices = step.args
            version = make("note", (journal, version, array, *indices), values.size, (), "integer")
        else:
            inner = step.args[0]
            twins[inner] = _counting(inner, step.attr, version, journal, twins)
            version = result(twins[inner], len(inner.attr.carried))
    return carrying(loop, [*_courses(loop), (first, start, version)])


def _versions(loop: Node, position: int, counter: int) -> Iterator[tuple[Node, Node]]:
    """Each version of a carried array in the loop and those within it, with its number."""
    (before, _, array), version = course(loop, position), course(loop, counter)[2]
    while True:
        yield array, version
        if array is before:
            return
        if array.op == "scatter":
            array, version = array.args[0], version.args[1]
        else:
            inner = array.args[0]
            yield from _versions(inner, array.attr, version.attr)
            array, version = course(inner, array.attr)[1], course(inner, version.attr)[1]


@dataclass(frozen=True)
class Journal:
    """The positions, among a loop's carried values, of an array and of its version."""

    position: int
    counter: int
    number: int
    # For the history, until the way back is put in a loop of its own.
    stand_in: Node

    def history(self, loop: Node) -> Node:
        array = loop.attr.carried[self.position]
        ends = result(loop, self.position, array.shape, array.kind), result(loop, self.counter)
        return make("history", (result(loop, TRIPS - 1 - self.number), *ends), None, array.shape, array.kind)


def _noted(loop: Node, position: int) -> int | None:
    """The elements that an array's journal will typically hold. None if it is better taped whole."""
    array, _, after = course(loop, position)
    if array.size <= _FEW_ELEMENTS or not (scatters := writes(array, after)):
        return None
    written = sum(scatter.args[1].size * times for scatter, times in scatters.items())
    return math.ceil(written * loop.attr.typical) if written < _LARGE_SHARE * array.size else None


class Past:
    """Reads the versions of the arrays that the loops being differentiated keep journals of."""

    def __init__(self, versions: dict[Node, tuple[Node, Node]], histories: Collection[Node] = ()) -> None:
        # For an array, the stand-in for its history and its version. Only those of `histories` count here.
        self._versions, self.histories = versions, histories
        self._without_arrays = cache(self._drop_arrays)

    def _holds(self, array: Node) -> bool:
        return array in self._versions and self._versions[array][0] in self.histories

    def within(self, loop: Node) -> tuple[Node, list[Journal], "Past"]:
        """The loop keeping the journals that those around it don't, these, and the past inside it."""
        journals: list[Journal] = []
        for position, array in enumerate(loop.attr.carried):
            if not self._holds(array) and (noted := _noted(loop, position)) is not None:
                number, varying = loop.attr.number, array.varying
                stand_in = bound(number, array.shape, array.kind, varying=varying)
                journals.append(Journal(position, len(loop.attr.carried), len(loop.attr.journals), stand_in))
                loop = _keeping(loop, position, bound(number, (), array.kind, varying=varying, attr=noted))
                self._versions[array] = stand_in, loop.attr.carried[-1]
        past = Past(self._versions, {*self.histories, *(each.stand_in for each in journals)})
        for position, array in enumerate(loop.attr.carried):
            if journals and past._holds(array):
                history, version = self._versions[array]
                found = _versions(loop, position, loop.attr.carried.index(version))
                self._versions.update({each: (history, number) for each, number in found})
        return loop, journals, past

    def source(self, node: Node) -> Node:
        """What gives a node's value on the way back, where nothing is written again."""
        if self._holds(node):
            return _recall(*self._versions[node])
        if node.op == "gather" and self._holds(node.args[0]):
            return _recall(*self._versions[node.args[0]], *node.args[1:])
        if node.op == "note" and self._holds(node.args[2]):
            return node.args[1] + int(node.attr)
        return self._without_arrays(node) if node.op == "loop" else node

    def _drop_arrays(self, loop: Node) -> Node:
        if not any(map(self._holds, loop.attr.carried)):
            return loop
        courses = _courses(loop)
        for position, (array, _, _) in enumerate(courses):
            if self._holds(array):
                nothing = bound(loop.attr.number, (), "integer", varying=False)
                courses[position] = nothing, constant(0), nothing
        return carrying(loop, courses)


def _keeping(loop: Node, position: int, journal: Node) -> Node:
    twins: dict[Node, Node] = {}
    counting = _counting(loop, position, constant(0), journal, twins)
    args = redirect(
        counting.args, lambda node: twins.get(node, node), lambda node: not node.loops <= loop.loops
    )
    return loop_node(replace(counting.attr, journals=(*loop.attr.journals, journal)), tuple(args))


def _recall(history: Node, version: Node, *indices: Node) -> Node:
    shape = broadcast_shape(indices) + history.shape[len(indices) :]
    return make("recall", (history, version, *indices), None, shape, history.kind)
