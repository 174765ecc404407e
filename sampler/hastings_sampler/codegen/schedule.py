"""Decides which arrays of one region are stored, and which are computed together in one loop nest.

Work is put in levels, each as early as its operands allow. The work of a level that runs over the same
number of rows shares a nest, so a likelihood and its gradient take one sweep over the data. An array is
stored only if it is read other than row by row, or by two nests and is dear to compute. A scatter or a loop
changes an array in place if all else that reads the array can be done first.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hastings_sampler.caching import cached_property
from hastings_sampler.graph import Node
from hastings_sampler.graph.arrays import REDUCTIONS
from hastings_sampler.graph.elementwise import ELEMENTWISE
from hastings_sampler.graph.in_place import overwritten, users_among, writes_last
from hastings_sampler.graph.traverse import VIEWS, Regions

_LEAVES = frozenset({"constant", "data", "input", "bound", "arange"})
# These fill their buffers by themselves, from operands that are complete.
_WHOLE = frozenset({"loop", "call", "routine", "note", "history", "recall"})
# Longer chains of unstored arrays are cut, since writing one out recurses.
_LONGEST_CHAIN = 40
# Arrays this small stay in the cache. Larger ones are computed again, if that takes so little work.
_FEW_ELEMENTS, _CHEAP_WORK = 256, 3
_CHEAP = frozenset({"where", "convert", "gather"})


class Sink(NamedTuple):
    """Where a nest's values go: `source` is stored as `node`, is one of its pieces, or is reduced into it."""

    node: Node
    source: Node
    part: int = 0


@dataclass
class Level:
    """Done in this order."""

    scalars: list[Node] = field(default_factory=list)
    # For a scatter or a loop, the operands whose buffers it takes over.
    taken: dict[Node, list[Node]] = field(default_factory=dict)
    nests: dict[int, list[Sink]] = field(default_factory=lambda: defaultdict(list))
    whole: list[Node] = field(default_factory=list)


def is_view(node: Node) -> bool:
    if node.op == "gather":
        return not any(index.shape or index.varying for index in node.args[1:])
    return node.op in VIEWS


def reduces_rows(node: Node) -> bool:
    return node.op in REDUCTIONS and node.attr[0] == 0


def _row_by_row(node: Node, position: int) -> bool:
    """Whether row i of the node needs only row i of this arg."""
    arg = node.args[position]
    if not (arg.shape and node.shape and arg.shape[0] == node.shape[0]):
        return False
    match node.op:
        case "reshape":
            return True
        case "transpose":
            return bool(node.attr[0] == 0)
        case "slice":
            return bool(node.attr[0] == (0, 1))
        case "gather":
            return position > 0 and arg.ndim == max(index.ndim for index in node.args[1:])
    return node.op in REDUCTIONS or arg.ndim == node.ndim


def _is_cheap(node: Node) -> bool:
    """Whether computing a large array again beats storing it. At most one operand is then stored instead."""
    cost = ELEMENTWISE[node.op].cost if node.op in ELEMENTWISE else 1 if node.op in _CHEAP else math.inf
    large = {arg for arg in node.args if arg.size >= node.size and arg.value is None}
    return node.size > _FEW_ELEMENTS and cost <= _CHEAP_WORK and len(large) <= 1


class _Schedule:
    def __init__(
        self, nodes: Sequence[Node], needed: set[Node], regions: Regions, owned: Collection[Node]
    ) -> None:
        self.nodes, self.needed, self.regions, self.owned = nodes, needed, regions, owned
        self.levels: dict[int, Level] = defaultdict(Level)
        # The first level in which a node can be computed, and the first in which it can be read at will.
        self.ready: dict[Node, int] = {}
        self.complete: dict[Node, int] = {}
        self.sinks: dict[Node, list[tuple[int, Sink]]] = {}
        # The levels whose nests compute a node, and the nodes that must be readable at will.
        self.users: dict[Node, set[int]] = defaultdict(set)
        self.readable: set[Node] = set()
        # The views that are stored, since they outlast what they show, and in which levels.
        self.copied: dict[Node, int] = {}
        chains: dict[Node, int] = {}
        for node in nodes:
            chains[node] = 1 + max([chains.get(arg, 0) for arg in node.args if arg.shape], default=0)
            if chains[node] > _LONGEST_CHAIN:
                chains[node] = 0
                self.readable.add(node)
            self.place(node)

    @cached_property
    def readers(self) -> dict[Node, list[Node]]:
        return users_among(self.nodes, self.regions.operands)

    def row_level(self, node: Node) -> int:
        """The first level whose nests can have the node row by row."""
        return (self.complete if node in self.readable else self.ready).get(node, 0)

    def after(self, nodes: Iterable[Node]) -> int:
        return max([self.complete.get(node, 0) for node in nodes], default=0)

    def place(self, node: Node) -> None:
        if node.op in _LEAVES:
            return
        if node.op in _WHOLE:
            free = self.free_levels(node)
            level = max([self.after(self.regions.operands(node)), *free.values()])
            self.levels[level].taken[node] = list(free)
            self.levels[level].whole.append(node)
            self.ready[node] = self.complete[node] = level + 1
        elif node.op == "result":
            self.ready[node] = self.complete[node] = self.after(node.args)
        elif sinks := self.own_sinks(node):
            self.sinks[node] = sinks
            self.ready[node] = self.complete[node] = max(level for level, _ in sinks) + 1
        else:
            args = enumerate(node.args)
            level = max(self.row_level(a) if _row_by_row(node, i) else self.after([a]) for i, a in args)
            self.ready[node] = level
            self.complete[node] = self.after(node.args) if is_view(node) else level + bool(node.shape)
            if not node.shape:
                self.levels[level].scalars.append(node)

    def own_sinks(self, node: Node) -> list[tuple[int, Sink]]:
        """For an operation that always has a buffer, what fills it and in which levels."""
        if reduces_rows(node) or node.op == "concatenate":
            return [(self.row_level(arg), Sink(node, arg, part)) for part, arg in enumerate(node.args)]
        if node.op != "scatter":
            return []
        base, values, *indices = node.args
        if free := self.free_levels(node):
            level = max(free[base], self.row_level(values), self.after(indices))
            self.levels[level].taken[node] = [base]
            return [(level, Sink(node, values, 1))]
        first = self.row_level(base)
        # The base is copied in one level and changed in a later one, unless it is one number throughout.
        second = max(first + (not is_filled(base)), self.row_level(values), self.after(indices))
        changes = [(second, Sink(node, values, 1))]
        return changes if is_filled(base) else [(first, Sink(node, base)), *changes]

    def free_levels(self, writer: Node) -> dict[Node, int]:
        """The arrays that a writer can change in place, each with the first level in which it can."""
        return {
            array: self.last_read(array, writer)
            for array in overwritten(writer)
            if (array in self.complete or array in self.owned) and array not in self.needed
            if [reader for reader in self.readers[array] if reader not in self.complete] == [writer]
        }

    def last_read(self, array: Node, writer: Node) -> int:
        """The level by which all is read from an array. What is made of it and needed later is stored."""
        level, pending = (
            self.after([array]),
            [reader for reader in self.readers[array] if reader is not writer],
        )
        seen = set(pending)
        while pending:
            node = pending.pop()
            if node.shape and node not in self.sinks and node.op not in _WHOLE and node not in self.copied:
                if node in self.needed or not all(reader in self.complete for reader in self.readers[node]):
                    self.store(node)
                else:
                    pending += [reader for reader in self.readers[node] if reader not in seen]
                    seen.update(self.readers[node])
            level = max(level, self.complete[node])
        return level

    def store(self, node: Node) -> None:
        self.readable.add(node)
        if is_view(node):
            self.copied[node] = self.complete[node]
            self.ready[node] = self.complete[node] = self.complete[node] + 1

    def assign(self, node: Node) -> None:
        """Settles a node, once all that use it are settled."""
        if node.op == "routine":
            # It computes its first operand as it copies that, in a nest that is in no level.
            self.users[node.args[0]].add(-node.serial)
            self.readable.update(node.args[1:])
        elif node.op in _WHOLE:
            self.readable.update(self.regions.operands(node))
        elif node in self.sinks:
            self.readable.update(node.args[2:] if node.op == "scatter" else ())
            for level, sink in self.sinks[node]:
                self.levels[level].nests[(*sink.source.shape, 1)[0]].append(sink)
                self.users[sink.source].add(level)
        elif node.op not in _LEAVES and node.op != "result":
            self.assign_inline(node)

    def assign_inline(self, node: Node) -> None:
        levels, whole = self.users[node], node in self.readable
        if node in self.copied:
            self.levels[self.copied[node]].nests[node.shape[0]].append(Sink(node, node))
        elif node.shape and not is_view(node) and (whole or (len(levels) > 1 and not _is_cheap(node))):
            level = self.ready[node]
            self.levels[level].nests[node.shape[0]].append(Sink(node, node))
            levels, whole = {level}, False
        for position, arg in enumerate(node.args):
            if _row_by_row(node, position) and not whole:
                self.users[arg] |= levels
            else:
                self.readable.add(arg)


def is_filled(node: Node) -> bool:
    return node.op == "broadcast" and node.args[0].op == "constant"


def schedule(
    nodes: Sequence[Node], needed: Iterable[Node], regions: Regions, owned: Collection[Node]
) -> list[Level]:
    """The levels after which every needed node can be read at will. Nodes not listed already can.

    Of the arrays that were there before, only those that are `owned` may be changed in place.
    """
    nodes = writes_last(nodes, regions.operands)
    plan = _Schedule(nodes, set(needed), regions, owned)
    plan.readable.update(plan.needed)
    for node in reversed(nodes):
        plan.assign(node)
    return [plan.levels[level] for level in sorted(plan.levels)]
