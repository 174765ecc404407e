"""Keeps the digits of a value that is an anchor plus a far smaller deviation, where a formula takes the
anchor away again: `(location + scale * z - location) / scale` is computed as z, whatever the scale.

The two parts are carried separately through all that is linear in them. Where what became of the anchor is
no more than its own rounding error, it is taken for 0. So no result is less accurate than as it was written.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

import numpy as np

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.graph import Array, Node
from hastings_sampler.graph.elementwise import is_constant
from hastings_sampler.graph.traverse import VIEWS, rebuild

_ROUNDING = 2 * float(np.finfo(float).eps)
_PICKS = VIEWS | {"gather"}
# Each element of the result is an element of a real operand, or a sum of them.
_SELECTIONS = _PICKS | {"concatenate", "where", "scatter"}


def snapped(difference: Node, size: Node) -> Node:
    """0 where it is within the rounding error of terms whose magnitudes add up to `size`."""
    return graph.where(abs(difference) < _ROUNDING * size, 0.0, difference)


@dataclass(frozen=True, eq=False)
class Anchored:
    """A variable, or a function of it, in two parts. Of two in one sum, that of higher rank is kept apart."""

    anchor: Node
    deviation: Node
    rank: int

    @cached_property
    def nodes(self) -> set[Node]:
        return set(graph.ordered([self.anchor]))

    @cached_property
    def numbers(self) -> Array:
        """The magnitudes that the anchor is made from."""
        known = [node.value for node in self.nodes if node.size <= self.anchor.size]
        return np.concatenate([[], *(abs(value).ravel() for value in known if value is not None)])


@dataclass(frozen=True)
class _Parts:
    origin: Anchored
    base: Node
    deviation: Node
    size: Node
    # Whether a term has been added that may cancel the anchor.
    cancels: bool = False
    # The function of the node that these are the parts of, if not of the node itself.
    link: str = ""


class _Carrier:
    def __init__(self, anchored: Mapping[Node, Anchored]) -> None:
        self._parts: dict[Node, _Parts] = {}
        for node, each in anchored.items():
            variable, link = (node.args[0], node.op) if node.args else (node, "")
            self._parts[variable] = _Parts(each, each.anchor, each.deviation, abs(each.anchor), link=link)
        # The inputs that each node reads, as bits.
        self._reads: dict[Node, int] = {}
        self._deviations: set[Node] = set()
        self.new: dict[Node, Node] = {}

    def _inputs(self, node: Node) -> int:
        for each in graph.ordered([node], lambda each: () if each in self._reads else each.args):
            own = 1 << len(self._reads) if each.op == "input" and each.varying else 0
            self._reads.setdefault(each, reduce(or_, (self._reads[arg] for arg in each.args), own))
        return self._reads[node]

    def take(self, node: Node) -> None:
        result = rebuild(node, [self.new[arg] for arg in node.args])
        # What has more elements than the variable is a likelihood, and is left for `simplify`.
        carried = [
            arg
            for arg in node.args
            if arg in self._parts and node.size <= self._parts[arg].origin.anchor.size
        ]
        if carried and node.kind == "real":
            source = max(carried, key=lambda arg: (self._parts[arg].origin.rank, arg.size))
            parts = self._through(node, source, self._parts[source])
            if parts and is_constant(parts.base, 0):
                self._deviations.add(parts.deviation)
                result = graph.broadcast(parts.deviation, node.shape)
            elif parts:
                self._parts[node] = parts
                result = snapped(parts.base, parts.size) + parts.deviation if parts.cancels else result
        self.new[node] = _reduced(result) if self._deviations.intersection(result.args) else result

    def _through(self, node: Node, source: Node, parts: _Parts) -> _Parts | None:
        if parts.link and node.op not in _PICKS:
            return replace(parts, link="") if node.op == parts.link else None
        if node.op in _SELECTIONS:
            return self._selected(node, parts)
        if node.op == "negative":
            return replace(parts, base=-parts.base, deviation=-parts.deviation)
        side = node.args.index(source)
        if node.op in ("add", "subtract"):
            return self._added(node, side, parts)
        if parts.cancels or (node.op, side) not in (("multiply", 0), ("multiply", 1), ("divide", 0)):
            return None
        base, deviation, size = (
            rebuild(node, [part if at == side else self.new[arg] for at, arg in enumerate(node.args)])
            for part in (parts.base, parts.deviation, parts.size)
        )
        return _Parts(parts.origin, base, _reduced(deviation), abs(size))

    def _selected(self, node: Node, parts: _Parts) -> _Parts | None:
        columns = []
        for arg in node.args:
            own, value = self._parts.get(arg), self.new[arg]
            if own and (own.origin, own.cancels, own.link) == (parts.origin, False, parts.link):
                columns.append((own.base, own.deviation, own.size))
            else:
                columns.append(
                    (value, graph.zeros(arg.shape), abs(value)) if arg.kind == "real" else (value,) * 3
                )
        base, deviation, size = (rebuild(node, args) for args in zip(*columns, strict=True))
        return None if parts.cancels else replace(parts, base=base, deviation=deviation, size=size)

    def _added(self, node: Node, side: int, parts: _Parts) -> _Parts:
        other, subtracts = node.args[1 - side], node.op == "subtract"
        cancels = parts.cancels or self._may_cancel(other, parts.origin)
        # What the anchor is made from must be rounded just as it is there.
        other = other if other in parts.origin.nodes else self.new[other]
        base = rebuild(node, [other, parts.base] if side else [parts.base, other])
        if subtracts and parts.base is graph.broadcast(other, node.shape):
            base = graph.zeros(node.shape)
        deviation = graph.broadcast(-parts.deviation if subtracts and side else parts.deviation, node.shape)
        return _Parts(parts.origin, base, deviation, parts.size + abs(other), cancels)

    def _may_cancel(self, term: Node, origin: Anchored) -> bool:
        sources = self._inputs(origin.anchor)
        if term.varying or not sources:
            return not self._inputs(term) & ~sources
        return term.value is not None and bool(np.isin(abs(term.value), origin.numbers).any())


def _reduced(node: Node) -> Node:
    """`scale * z / scale` as z, whose gradient can't overflow."""
    if node.op not in ("multiply", "divide") or node.args[0].op != "multiply":
        return node
    (scale, z), factor = node.args[0].args, node.args[1]
    return graph.broadcast(z, node.shape) if factor is (scale if node.op == "divide" else 1 / scale) else node


@np.errstate(all="ignore")
def without_cancellation(formula: Node, anchored: Mapping[Node, Anchored]) -> Node:
    """The keys are variables' inputs, or elementwise functions of them."""
    carrier = _Carrier(anchored)
    for node in graph.ordered([formula]):
        carrier.take(node)
    return carrier.new[formula]
