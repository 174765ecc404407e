"""Cotangents in a form that keeps gradient graphs small, and keeps NaN out of them.

Scalar factors stay apart from arrays, so a row pays for none of them. Conditions stay apart from both, so
that whatever the untaken side of a `where` multiplies in is dropped, and not multiplied by zero.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

from hastings_sampler.graph import arrays
from hastings_sampler.graph.elementwise import add, bitwise_and, equal, is_constant, where
from hastings_sampler.graph.node import ONE, ZERO, Node, Operand, Shape, as_node

# Slices that overlap more than this, on average, are scattered and not cut at each other's ends.
_MOST_CUTS = 4


def nonzero(node: Node) -> Node:
    return ~equal(node, 0.0)


def _product(a: Node, b: Node) -> Node:
    return a if b is ONE and a.kind == "real" else b if a is ONE and b.kind == "real" else a * b


def split_factor(node: Node) -> tuple[Node, Node]:
    """A scalar, and an array or 1, whose product broadcasts to the node."""
    scale = ONE
    while node.shape:
        if node.op == "broadcast":
            node = node.args[0]
        elif node.op == "negative":
            scale, node = -scale, node.args[0]
        elif node.op == "multiply" and not all(arg.shape for arg in node.args):
            factor, node = sorted(node.args, key=lambda arg: arg.ndim)
            scale = _product(scale, factor)
        else:
            return scale, node
    return _product(scale, node), ONE


class Cotangent(NamedTuple):
    """`scale * value` where all the conditions hold, and 0 elsewhere. All broadcast to its node's shape.

    With `ranges` or `indices` it belongs to that slice or gather of its node, and `value` has their shape.
    """

    value: Node = ONE
    scale: Node = ONE
    conditions: tuple[Node, ...] = ()
    ranges: tuple[range, ...] = ()
    indices: tuple[Node, ...] = ()

    @property
    def placed(self) -> bool:
        return bool(self.ranges or self.indices)

    def given(self, *conditions: Node) -> "Cotangent":
        new = [c for c in conditions if c.value is None or not c.value.all()]
        return self._replace(conditions=tuple(dict.fromkeys([*self.conditions, *new])))

    def without(self, conditions: Sequence[Node]) -> "Cotangent":
        return self._replace(conditions=tuple(c for c in self.conditions if c not in conditions))

    def times(self, partial: Operand) -> "Cotangent":
        factor = as_node(partial)
        if factor.kind == "boolean":
            return self.given(factor)
        scale, value = split_factor(factor)
        return Cotangent(_product(self.value, value), _product(self.scale, scale), *self[2:])

    def whole(self) -> Node:
        return _masked(self.scale * self.value, self.conditions)

    def through(self, linear: Callable[[Node], Node], shape: Shape) -> "Cotangent":
        """After a linear function of an array of this shape."""
        inner = [condition for condition in self.conditions if condition.shape]
        value = linear(arrays.broadcast(_masked(self.value, inner), shape))
        mapped = self.without(inner)._replace(value=value)
        return mapped.given(nonzero(value)) if inner else mapped

    def summed(self, shape: Shape, to: Shape) -> "Cotangent":
        """For an operand of shape `to` that was broadcast to `shape`."""
        if shape == to:
            return self
        padded = (1,) * (len(shape) - len(to)) + to
        axes = [axis for axis, length in enumerate(padded) if length != shape[axis]]
        total = self.through(lambda value: arrays.reshape(arrays.sum(value, axes), to), shape)
        return total if to else total._replace(value=ONE).times(total.value)


def guarded(value: Node) -> Cotangent:
    """For a value whose zeros may stand for elements that are never used."""
    return Cotangent().times(value).given(nonzero(value))


def _masked(value: Node, conditions: Sequence[Node]) -> Node:
    needed = [condition for condition in conditions if condition is not nonzero(value)]
    return where(reduce(bitwise_and, sorted(needed, key=lambda c: c.ndim)), value, 0.0) if needed else value


def shared_conditions(parts: Sequence[Cotangent], *, scalar: bool) -> list[Node]:
    candidates = [c for c in parts[0].conditions if not (scalar and c.shape)]
    return [c for c in candidates if all(c in part.conditions for part in parts)]


def _like_terms(parts: Iterable[Cotangent]) -> list[Cotangent]:
    scales: dict[Cotangent, Node] = {}
    for part in parts:
        key = part._replace(scale=ONE)
        scales[key] = scales[key] + part.scale if key in scales else part.scale
    return [key._replace(scale=scale) for key, scale in scales.items()]


def total(contributions: Sequence[Cotangent], shape: Shape) -> Cotangent:
    """The sum of all that a node's users give it."""
    parts = _like_terms(contributions) if len(contributions) > 1 else contributions
    if len(parts) == 1 and not parts[0].placed:
        return parts[0]
    shared = shared_conditions(parts, scalar=any(part.placed for part in parts))
    parts = [part.without(shared) for part in parts]
    scale = parts[0].scale if shape and len({part.scale for part in parts}) == 1 else ONE
    if scale is not ONE:
        parts = [part._replace(scale=ONE) for part in parts]
    value = _added(parts, shape)
    always_used = any(not part.conditions and not part.placed for part in parts)
    return (Cotangent().times(value) if always_used else guarded(value)).times(scale).given(*shared)


def _added(parts: Sequence[Cotangent], shape: Shape) -> Node:
    runs: dict[int, list[Cotangent]] = {}
    others = []
    for part in parts:
        cut = [axis for axis, positions in enumerate(part.ranges) if positions != range(shape[axis])]
        if len(cut) == 1 and (part.ranges[cut[0]].step == 1 or len(part.ranges[cut[0]]) == 1):
            runs.setdefault(cut[0], []).append(part)
        else:
            others.append(part)
    for axis, group in runs.items():
        joined = _joined(group, shape, axis)
        others += group if joined is None else [Cotangent(joined)]
    return add_to(ZERO, others, shape)


def _joined(runs: Sequence[Cotangent], shape: Shape, axis: int) -> Node | None:
    """The sum of slices along one axis as one concatenation, with no padding of each to the full size."""
    order = list(range(len(shape)))
    order[0], order[axis] = axis, 0
    spans = [(run.ranges[axis][0], run.ranges[axis][-1] + 1) for run in runs]
    ends = sorted({0, shape[axis], *(end for span in spans for end in span)})
    number = {end: position for position, end in enumerate(ends)}
    if sum(number[stop] - number[start] for start, stop in spans) > _MOST_CUTS * len(runs):
        return None
    rest = tuple(shape[each] for each in order[1:])
    pieces = [arrays.zeros((stop - start, *rest)) for start, stop in pairwise(ends)]
    for run, (start, stop) in zip(runs, spans, strict=True):
        value = arrays.transpose(run.whole(), order)
        for piece in range(number[start], number[stop]):
            pieces[piece] += value[ends[piece] - start : ends[piece + 1] - start]
    return arrays.transpose(arrays.concatenate(pieces), order)


def add_to(base: Node, parts: Sequence[Cotangent], shape: Shape) -> Node:
    """`base` plus the parts. Placed ones are scattered, which is in place on a loop's carried array."""
    dense = [part.whole() for part in parts if not part.placed]
    base = reduce(add, dense) if dense and is_constant(base, 0) else reduce(add, dense, base)
    for part in parts:
        if part.placed:
            indices = part.indices or arrays.grid(part.ranges)
            base = arrays.scatter(arrays.broadcast(base, shape), indices, part.whole(), add=True)
    return base
