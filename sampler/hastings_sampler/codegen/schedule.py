"""Decides which arrays of one region are stored, and which are computed together in one loop nest.

Work is put in levels, each as early as its operands allow. The work of a level that runs over the same
number of rows shares a nest, so a likelihood and its gradient take one sweep over the data. An array is
stored only if it is read other than row by row, or by two nests.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hastings_sampler.graph import Node
from hastings_sampler.graph.arrays import REDUCTIONS
from hastings_sampler.graph.traverse import VIEWS, Regions

_LEAVES = frozenset({"constant", "data", "input", "bound", "arange"})
# These fill their buffers by themselves, from operands that are complete.
_WHOLE = frozenset({"loop", "call"})
# Longer chains of unstored arrays are cut, since writing one out recurses.
_LONGEST_CHAIN = 40


class Sink(NamedTuple):
    """Where a nest's values go: `source` is stored as `node`, is one of its pieces, or is reduced into it."""

    node: Node
    source: Node
    part: int = 0


@dataclass
class Level:
    """Done in this order."""

    scalars: list[Node] = field(default_factory=list)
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


class _Schedule:
    def __init__(self, nodes: Sequence[Node], regions: Regions) -> None:
        self.regions = regions
        self.levels: dict[int, Level] = defaultdict(Level)
        # The first level in which a node can be computed, and the first in which it can be read at will.
        self.ready: dict[Node, int] = {}
        self.complete: dict[Node, int] = {}
        self.sinks: dict[Node, list[tuple[int, Sink]]] = {}
        # The levels whose nests compute a node, and the nodes that must be readable at will.
        self.users: dict[Node, set[int]] = defaultdict(set)
        self.readable: set[Node] = set()
        chains: dict[Node, int] = {}
        for node in nodes:
            chains[node] = 1 + max([chains.get(arg, 0) for arg in node.args if arg.shape], default=0)
            if chains[node] > _LONGEST_CHAIN:
                chains[node] = 0
                self.readable.add(node)
            self.place(node)

    def row_level(self, node: Node) -> int:
        """The first level whose nests can have the node row by row."""
        return (self.complete if node in self.readable else self.ready).get(node, 0)

    def after(self, nodes: Iterable[Node]) -> int:
        return max([self.complete.get(node, 0) for node in nodes], default=0)

    def place(self, node: Node) -> None:
        if node.op in _LEAVES:
            return
        if node.op in _WHOLE:
            level = self.after(self.regions.operands(node))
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
        first = self.row_level(base)
        # The base is copied in one level and changed in a later one, unless it is one number throughout.
        second = max(first + (not is_filled(base)), self.row_level(values), self.after(indices))
        changes = [(second, Sink(node, values, 1))]
        return changes if is_filled(base) else [(first, Sink(node, base)), *changes]

    def assign(self, node: Node) -> None:
        """Settles a node, once all that use it are settled."""
        if node.op in _WHOLE:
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
        if node.shape and not is_view(node) and (whole or len(levels) > 1):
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


def schedule(nodes: Sequence[Node], needed: Iterable[Node], regions: Regions) -> list[Level]:
    """The levels after which every needed node can be read at will. Nodes not listed already can."""
    plan = _Schedule(nodes, regions)
    plan.readable.update(needed)
    for node in reversed(nodes):
        plan.assign(node)
    return [plan.levels[level] for level in sorted(plan.levels)]
