"""What the forms of nodes share: each is built once, and passes through moves and loops part by part."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar

from hastings_sampler.graph import arrays
from hastings_sampler.graph.logspace.polynomials import Tails
from hastings_sampler.graph.logspace.risks import (
    Risks,
    moved_operands,
)
from hastings_sampler.graph.logspace.scaled import (
    either,
)
from hastings_sampler.graph.node import Node
from hastings_sampler.graph.slots import Slots
from hastings_sampler.graph.traverse import rebuild

T = TypeVar("T")
M = TypeVar("M", bound="Memo")

_DEEPEST = 40


class _TooDeepError(Exception):
    """Carries a call that is to be made first, from the top of the stack."""


def memoised(form: Callable[[M, Node], T]) -> Callable[[M, Node], T]:
    """Remembers a form, which is given the node's meaning. Graphs may be far deeper than Python's stack."""

    @wraps(form)
    def remembered(self: M, node: Node) -> T:
        key = form.__name__, self.risks.meaning(node)
        waiting = [] if key in self.found else [(form, key)]
        depth = self.depth
        if waiting and depth > _DEEPEST:
            raise _TooDeepError(form, key)
        while waiting:
            try:
                self.depth = depth + 1
                self.found[waiting[-1][1]] = waiting[-1][0](self, waiting[-1][1][1])
                waiting.pop()
            except _TooDeepError as deeper:
                if depth:
                    raise
                waiting.append(deeper.args)
            finally:
                self.depth = depth
        result: T = self.found[key]
        return result

    return remembered


class Memo:
    """Forms are built over the graph's own nodes, whose logs are yet to be replaced, and new loop slots."""

    def __init__(self, slots: Slots) -> None:
        self.slots, self.risks, self.tails = slots, Risks(slots), Tails()
        self.found: dict[tuple[str, Node], Any] = {}
        self.depth = 0
        # The logs that a form reads plainly, and the carried values whose new slots are yet to be fed.
        self.logs: set[Node] = set()
        self._unfed: list[tuple[Node, Callable[[Node], Sequence[Node]], Sequence[Node]]] = []

    def has(self, form: str, node: Node) -> bool:
        return (form, self.risks.meaning(node)) in self.found

    def reached(self, node: Node) -> bool:
        return any(self.has(form, node) for form in ("scaled", "split", "polynomial"))

    def feed_loops(self) -> None:
        while self._unfed:
            carried, parts, twins = self._unfed.pop()
            for loop, (start, following) in self.slots.feeds[carried].items():
                for twin, first, after in zip(twins, parts(start), parts(following), strict=True):
                    self.slots.feed(loop, twin, first, after)

    def _looped(self, x: Node, parts: Callable[[Node], Sequence[Node]], count: int) -> Sequence[Node]:
        """Slots for the parts of a carried value, or of a loop's result."""
        if x.op == "result":
            return [self.slots.beside(x, part) for part in parts(self.slots.inside(x)[0])]
        twins = [self.slots.twin(x) for _ in range(count)]
        self._unfed.append((x, parts, twins))
        return twins


def mover(x: Node) -> Callable[[Sequence[Node]], Node]:
    """What picks the same elements as this node does, from other arrays."""
    if x.op == "where":
        return lambda parts: either(x.args[0], *parts)
    shapes = [operand.shape for operand in moved_operands(x)]
    return lambda parts: _moved(x, list(map(arrays.broadcast, parts, shapes)))


def _moved(x: Node, operands: Sequence[Node]) -> Node:
    if x.op == "concatenate":
        return arrays.concatenate(operands)
    if x.op == "gather":
        return arrays.gather(operands[0], *x.args[1:])
    if x.op == "scatter":
        return arrays.scatter(operands[0], x.args[2:], operands[1])
    return arrays.transpose(operands[0], x.attr) if x.op == "transpose" else rebuild(x, operands)
