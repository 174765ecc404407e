"""What one iteration of a loop needs of the earlier ones, and so which of its nodes form recurrences."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.graph.traverse import Regions
from hastings_sampler.language import access
from hastings_sampler.language.iterations import Iterations
from hastings_sampler.language.loops.dataflow import Dataflow, Sources, listed
from hastings_sampler.language.scope import stand_in

# The operands through which a running total may pass.
_TERMS = {"add": slice(2), "subtract": slice(1), "where": slice(1, 3)}
# An array with more elements, of which an iteration may change any, is carried as it is.
_MOST_COPIED = 64
_LONGEST_DELAY = 4
# These may give a later state of an array that they read.
_STATES = ("scatter", "reshape", "result", "where")


@dataclass(frozen=True)
class Body:
    """One iteration, as a graph over a counter and stand-ins that were all made after the counter."""

    counter: Node
    # By stand-in, or by tracked array: its value before the loop, and after an iteration.
    starts: dict[Node, Node]
    nexts: dict[Node, Node]
    # What else is wanted of it.
    outputs: Sequence[Node]


@dataclass
class Filling:
    """A tracked array. It is only added to, or its dataflow is known, or else it is carried whole."""

    versions: list[Node]
    addends: list[Node] | None = None
    flow: Dataflow | None = None
    whole: Node | None = None
    # The nodes that read it, a version being a read of all its elements.
    reads: list[Node] = field(default_factory=list)

    @property
    def values(self) -> list[Node]:
        return [write.args[1] for write in self.versions[1:]]

    @property
    def positions(self) -> list[Node]:
        return [write.args[2] for write in self.versions[1:]]

    def version(self, read: Node) -> int:
        return self.versions.index(read.args[0] if read.op == "read" else read)


def addend(before: Node, after: Node) -> Node | None:
    """What is added to a running total, if `after` is `before` plus or minus other terms."""
    # For each sum on the way, the one that it goes on from, and what it adds to that.
    steps: dict[Node, tuple[Node, Node]] = {}

    def terms(node: Node) -> Sequence[Node]:
        return () if node is before else node.args[_TERMS.get(node.op, slice(0))]

    def path(node: Node) -> dict[Node, Node]:
        """What has been added since each earlier sum."""
        since = {node: graph.constant(0.0)}
        while node in steps:
            base, added = steps[node]
            node, since[base] = base, added + since[node]
        return since

    for node in graph.ordered([after], terms):
        sums = [each for each in terms(node) if each is before or each in steps]
        if node.op == "where" and len(sums) == 2:
            a, b = map(path, sums)
            base = next(each for each in a if each in b)
            steps[node] = base, graph.where(node.args[0], a[base], b[base])
        elif node.op != "where" and sums:
            other = node.args[1 if sums[0] is node.args[0] else 0]
            steps[node] = sums[0], other if node.op == "add" else -other
    return path(after).get(before)


class Dependences:
    """A *link* is a node whose value comes from earlier iterations: a carried value, or a read."""

    def __init__(self, body: Body, levels: tuple[Iterations, Iterations] | None) -> None:
        """`levels` are the iterations outside the loop and in it. With None, all is carried as it stands."""
        self.body, self.counter, self._regions = body, body.counter, Regions()
        self._changes: dict[Node, bool] = {}
        # For each link, the nodes of earlier iterations that it comes from.
        self.links: dict[Node, list[Node]] = {}
        # Each link is a carried value with its start and next value, a running total, or a read.
        self.carried: dict[Node, tuple[Node, Node]] = {}
        self.addends: dict[Node, Node] = {}
        self.reads: dict[Node, tuple[Filling, Sources]] = {}
        # Reads that are only another name for a node of the same iteration.
        self.same: dict[Node, Node] = {}
        # Carried arrays that must stay in their loop, with all that reads them.
        self._memories: list[Node] = []
        self.fillings = {
            x: Filling(access.versions(after)) for x, after in body.nexts.items() if access.is_tracked(x)
        }
        for each in [each for each in body.nexts if each not in self.fillings]:
            self._carry(each, body.starts[each], body.nexts[each])
        self._find_reads(sums=levels is not None)
        for array, filling in self.fillings.items():
            if filling.addends is None and not (levels and self._follow(filling, *levels)):
                filling.whole = self._whole(body.starts[array], filling)
        for each, (_, after) in list(self.carried.items()) if levels else ():
            added = None if each in self._memories else addend(each, after)
            if added is not None and each not in graph.ordered([added], self.sources):
                self.addends[each] = graph.broadcast(added, each.shape)
                self.links[each] = [self.addends[each]]

    def operands(self, node: Node) -> Sequence[Node]:
        """Within one iteration."""
        if node in self.same:
            return [self.same[node]]
        return () if node in self.links or node.serial < self.counter.serial else self._regions.operands(node)

    def is_own(self, node: Node) -> bool:
        """Whether the loop gives this node its value, and its operation doesn't."""
        return node is self.counter or node in self.links or node in self.same

    def sources(self, node: Node) -> Sequence[Node]:
        """In any iteration."""
        return self.links.get(node) or self.operands(node)

    def changing(self, ends: Iterable[Node], done: Callable[[Node], bool] = lambda node: False) -> list[Node]:
        """The nodes up to these ends that differ between iterations, in order."""
        nodes = graph.ordered(ends, lambda node: () if done(node) else self.operands(node))
        for node in nodes:
            if node not in self._changes:
                own = self.is_own(node) or done(node)
                self._changes[node] = own or any(self._changes[each] for each in self.operands(node))
        return [node for node in nodes if self._changes[node]]

    def changes(self, node: Node) -> bool:
        return self._changes[node] if node in self._changes else bool(self.changing([node]))

    def ends(self) -> list[Node]:
        """All that is wanted of an iteration from outside the loop."""
        ends = list(self.body.outputs)
        for filling in self.fillings.values():
            if filling.whole is None:
                ends += [
                    *filling.positions,
                    *(filling.values if filling.addends is None else filling.addends),
                ]
        return ends

    def _carry(self, link: Node, start: Node, after: Node) -> None:
        self.carried[link], self.links[link] = (start, after), [after]

    def _find_reads(self, *, sums: bool) -> None:
        owners = {version: filling for filling in self.fillings.values() for version in filling.versions}
        for filling in self.fillings.values() if sums else ():
            found = [_added_by(write) for write in filling.versions[1:]]
            added = [each for each in found if each is not None]
            filling.addends = added if len(added) == len(found) else None

        def operands(node: Node) -> Sequence[Node]:
            if node.op == "read" and node.args[0] in owners:
                return node.args[1:]
            return () if node in owners else self.sources(node)

        def reads() -> Iterable[tuple[Node, Filling]]:
            for node in graph.ordered([*self.ends(), *self.carried], operands):
                if filling := owners.get(node.args[0] if node.op == "read" else node):
                    yield node, filling

        found_reads = list(reads())
        if read_sums := [filling for _, filling in found_reads if filling.addends is not None]:
            for filling in read_sums:
                filling.addends = None
            found_reads = list(reads())
        for node, filling in found_reads:
            filling.reads.append(node)

    def _follow(self, filling: Filling, outer: Iterations, inner: Iterations) -> bool:
        """Finds the source of each read, if the positions can be foreseen."""
        array = filling.versions[0]
        if len(filling.versions) == 1 or any(write.attr.adds for write in filling.versions[1:]):
            return False
        positions = [
            read.args[1] if read.op == "read" else access.everywhere(array) for read in filling.reads
        ]
        if array.size > _MOST_COPIED and any(each.size == array.size for each in filling.positions):
            return False
        if (found := listed(outer, inner, array.size, filling.positions, positions)) is None:
            return False
        filling.flow = found[0]
        for read, table in zip(filling.reads, found[1], strict=True):
            sources = filling.flow.sources(table, filling.version(read))
            if not sources.writes:
                start = self.body.starts[array]
                self.same[read] = access.read(start, read.args[1]) if read.op == "read" else start
            elif (pattern := sources.pattern(0)) is not None:
                self.same[read] = _elements(filling.values[sources.writes[0]], pattern, read)
            else:
                self.reads[read], self.links[read] = (
                    (filling, sources),
                    [filling.values[n] for n in sources.writes],
                )
        return True

    def _whole(self, start: Node, filling: Filling) -> Node:
        states = [stand_in("array", (start.size,))]
        for write in filling.versions[1:]:
            states.append(access.written(states[-1], write.args[2], write.args[1], write.attr))
        for read in filling.reads:
            state = states[filling.version(read)]
            self.same[read] = (
                graph.gather(state, read.args[1]) if read.op == "read" else graph.reshape(state, read.shape)
            )
        self._carry(states[0], graph.flatten(start), states[-1])
        self._memories.append(states[0])
        return states[0]

    def recurrences(self) -> list[list[Node]]:
        """The nodes of each, in order. A read in one is first made a matter of carried values."""
        while True:
            groups = self._cycles()
            recurring = [node for group in groups for node in group if node in self.reads]
            if not recurring:
                return groups
            for filling in self.fillings.values():
                own = [read for read in recurring if read in self.reads and self.reads[read][0] is filling]
                if far := [read for read in own if not self._delay(read)]:
                    self._remember(filling, far)

    def _delay(self, read: Node) -> bool:
        """If a read sees what was written a few iterations ago, hands that along a row of carried values."""
        filling, sources = self.reads[read]
        lag = int(sources.lag[sources.write >= 0].max())
        if filling.flow is None or lag > _LONGEST_DELAY or (pattern := sources.pattern(lag)) is None:
            return False
        row = [read, *(stand_in("delayed", read.shape) for _ in range(1, lag))]
        row.append(_elements(filling.values[sources.writes[0]], pattern, read))
        for number, (link, after) in enumerate(pairwise(row)):
            first = filling.flow.table(sources.positions[:, number], read.shape)
            self._carry(link, access.read(self.body.starts[filling.versions[0]], first), after)
        del self.reads[read]
        return True

    def _remember(self, filling: Filling, reads: Sequence[Node]) -> None:
        """Carries the elements that these reads see, and changes them in place."""
        flow, sources = filling.flow, [self.reads.pop(read)[1] for read in reads]
        assert flow is not None
        start, read_slots, write_slots = flow.renumbered(sources)
        states, needed = [stand_in("memory", start.shape[1:])], {n for each in sources for n in each.writes}

        def now(slots: graph.Array, like: Node) -> Node:
            return graph.gather(flow.table(slots, (flow.grid[-1], *like.shape)), self.counter)

        for number, (values, slots) in enumerate(zip(filling.values, write_slots, strict=True)):
            states.append(
                graph.scatter(states[-1], [now(slots, values)], values) if number in needed else states[-1]
            )
        for read, slots in zip(reads, read_slots, strict=True):
            self.same[read] = graph.gather(states[filling.version(read)], now(slots, read))
            del self.links[read]
        first = access.read(self.body.starts[filling.versions[0]], flow.table(start, start.shape[1:]))
        self._carry(states[0], first, states[-1])
        self._memories.append(states[0])

    def nodes(self) -> list[Node]:
        return self.changing(
            [*self.ends(), *self.links, *(each for ends in self.links.values() for each in ends)]
        )

    def _cycles(self) -> list[list[Node]]:
        """Sets of links are bits of an integer."""
        nodes, bits = self.nodes(), {link: 1 << number for number, link in enumerate(self.links)}
        under: dict[Node, int] = {}
        for node in nodes:
            under[node] = bits.get(node, 0)
            for operand in self.operands(node):
                under[node] |= under.get(operand, 0)
        ends = {
            link: [*sources, *(self._users(link, nodes) if link in self._memories else ())]
            for link, sources in self.links.items()
        }
        reach = dict.fromkeys(bits, 0)
        for link in bits:
            for each in ends[link]:
                reach[link] |= under.get(each, 0)
        for middle, bit in bits.items():
            reach = {link: found | reach[middle] if found & bit else found for link, found in reach.items()}
        groups: dict[int, list[Node]] = {}
        for link, bit in bits.items():
            if reach[link] & bit:
                groups.setdefault(reach[link], []).append(link)
        members = []
        for links in groups.values():
            own = sum(bits[link] for link in links)
            inside = {
                x
                for x in self.changing([*links, *(x for link in links for x in ends[link])])
                if under[x] & own
            }
            members.append([x for x in nodes if x in inside or (x.op == "result" and x.args[0] in inside)])
        return members

    def _users(self, memory: Node, nodes: Sequence[Node]) -> list[Node]:
        """The nodes that read a carried array, in any of its states."""
        states, users = {memory}, []
        for node in nodes:
            if not states.isdisjoint(self.operands(node)):
                users.append(node)
                if node.op == "loop" or (
                    node.size == memory.size and (node in self.same or node.op in _STATES)
                ):
                    states.add(node)
        return users


def _added_by(write: Node) -> Node | None:
    array, values, positions = write.args
    added = values if write.attr.adds else addend(access.read(array, positions), values)
    return None if added is None else graph.broadcast(added, positions.shape)


def _elements(values: Node, pattern: graph.Array, like: Node) -> Node:
    return access.picked(graph.flatten(values), graph.data(pattern.reshape(like.shape)))
