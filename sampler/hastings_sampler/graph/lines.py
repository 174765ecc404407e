"""Reads a node as a straight line in one of the nodes that it is made from."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from hastings_sampler.graph.node import Node, constant

_DEEPEST = 6


class Line(NamedTuple):
    """`slope * base + offset`. Those two may hold the base too, which is for the caller to check."""

    base: Node
    slope: Node
    offset: Node

    @property
    def root(self) -> Node:
        return -self.offset / self.slope


def lines(node: Node, is_base: Callable[[Node], bool], depth: int = _DEEPEST) -> Iterator[Line]:
    """A reading for each base that sums and products lead to, from left to right."""
    if is_base(node):
        yield Line(node, constant(1.0), constant(0.0))
    elif depth and node.op in ("add", "subtract", "multiply", "divide", "negative", "broadcast"):
        for side, arg in enumerate(node.args[: 1 if node.op == "divide" else 2]):
            if arg.value is None:
                yield from (_through(node, side, line) for line in lines(arg, is_base, depth - 1))


def _through(node: Node, side: int, line: Line) -> Line:
    base, slope, offset = line
    other = node.args[side - 1]
    match node.op:
        case "add":
            return Line(base, slope, offset + other)
        case "subtract":
            return Line(base, -slope, other - offset) if side else Line(base, slope, offset - other)
        case "negative":
            return Line(base, -slope, -offset)
        case "multiply" | "divide":
            factor = other if node.op == "multiply" else 1 / other
            return Line(base, slope * factor, offset if offset is constant(0.0) else offset * factor)
    return line
