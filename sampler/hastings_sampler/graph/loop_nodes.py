"""What a "loop" node holds, and how the writes that lead from one version of an array to another are read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from hastings_sampler.graph.node import Kind, Node, Shape, make

# The number of the result that counts the iterations which were made. Journals count down from the next.
TRIPS = -1


@dataclass(frozen=True, eq=False)
class Loop:
    """What a "loop" node binds.

    The node's args are the count, the carried values at the start, those after an iteration, the values to
    stack, and last whether to make an iteration: the loop ends early when that is false in every lane. Its
    "result" nodes number the final carried values and then the stacks.
    """

    number: int
    index: Node
    carried: tuple[Node, ...]
    # The iterations to expect, for counting work and for a first guess at the length of tapes.
    typical: float
    # Each is empty as the loop begins: see journals.py.
    journals: tuple[Node, ...] = ()

    def split(self, node: Node) -> tuple[Node, tuple[Node, ...], tuple[Node, ...], tuple[Node, ...], Node]:
        """A loop node's count, starts, nexts, values to stack, and condition."""
        args, size = node.args, len(self.carried)
        return args[0], args[1 : 1 + size], args[1 + size : 1 + 2 * size], args[1 + 2 * size : -1], args[-1]

    def varies(self, node: Node, position: int) -> bool:
        """Whether lanes can differ in one of a loop node's results."""
        if position < 0:
            return position != TRIPS and self.journals[TRIPS - 1 - position].varying
        if position < len(self.carried):
            return self.carried[position].varying
        row = node.args[1 + len(self.carried) + position]
        return row.varying or row not in self.carried


def bound(number: int, shape: Shape, kind: Kind, *, varying: bool, attr: int | None = None) -> Node:
    """A value that the loop of this number gives its body."""
    node = Node("bound", (), attr, shape, kind)
    node.varying, node.loops = varying, frozenset([number])
    return node


def loop_node(loop: Loop, args: tuple[Node, ...]) -> Node:
    for position, carried in enumerate(loop.carried, 1):
        if not carried.varying and (args[position].varying or args[position + len(loop.carried)].varying):
            raise TypeError("a uniform carried value must be the same in all lanes")
    node = make("loop", args, loop, (), "real")
    node.varying, node.loops = True, node.loops - {loop.number}
    return node


def result(loop: Node, position: int, shape: Shape = (), kind: Kind = "integer") -> Node:
    return make("result", (loop,), position, shape, kind)


def course(loop: Node, position: int) -> tuple[Node, Node, Node]:
    """A carried value, its start and its next value."""
    size = len(loop.attr.carried)
    return loop.attr.carried[position], loop.args[1 + position], loop.args[1 + size + position]


def carrying(loop: Node, courses: Sequence[tuple[Node, Node, Node]]) -> Node:
    """The same loop with these carried values."""
    count, _, _, rows, condition = loop.attr.split(loop)
    carried, starts, nexts = zip(*courses, strict=True)
    return loop_node(replace(loop.attr, carried=carried), (count, *starts, *nexts, *rows, condition))


def is_carried_result(node: Node) -> bool:
    return node.op == "result" and 0 <= node.attr < len(node.args[0].attr.carried)


def lineage(array: Node) -> Iterator[tuple[Node, dict[Node, float]]]:
    """An array and its earlier versions, latest first, each with the scatters that lead from it to the next.

    Those in inner loops that carry the array count, and each comes with how often it typically runs.
    """
    yield array, {}
    while True:
        if array.op == "scatter":
            scatters, array = {array: 1.0}, array.args[0]
        elif is_carried_result(array):
            loop = array.args[0]
            carried, array, following = course(loop, array.attr)
            if (inner := writes(carried, following)) is None:
                return
            scatters = {scatter: times * loop.attr.typical for scatter, times in inner.items()}
        else:
            return
        yield array, scatters


def writes(before: Node, after: Node) -> dict[Node, float] | None:
    """The scatters that lead from an array to a later version. None if anything else leads there."""
    found: dict[Node, float] = {}
    for version, scatters in lineage(after):
        found |= scatters
        if version is before:
            return found
    return None
