"""Finds the bounds that a density has without declaring them, as in `(x > 0) * x^-0.9` or `log(1 - p)`.

Mass can pile up against such an edge, where only a transform can follow it. An edge is taken only where the
graph proves that every point beyond it is rejected. The same reasoning finds the equations that must hold.
"""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.graph.elementwise import is_constant, is_converted_condition
from hastings_sampler.graph.lines import lines

# The closed interval that all of the elements of an input or an equation lie in. None is no point.
Box = dict[Node, tuple[float, float]] | None
# What is supposed of every element of a node: "possible" is over -inf, and "defined" is not NaN.
Claim = Literal["possible", "defined", "true", "false"]

_ANYWHERE = -math.inf, math.inf
# These pass on an operand's NaN, and the first its -inf too.
_KEEP_LOW, _KEEP_NAN = {"add", "sum", "broadcast"}, {"multiply", "divide", "negative", "absolute", "exp"}
# The least operand of each.
_DOMAINS = {"log": 0.0, "sqrt": 0.0, "log1p": -1.0, "logit": 0.0}
_DEEPEST = 100


def _both(boxes: Iterable[Box]) -> Box:
    met: dict[Node, tuple[float, float]] = {}
    for box in boxes:
        if box is None:
            return None
        for node, (lower, upper) in box.items():
            before = met.get(node, _ANYWHERE)
            met[node] = max(lower, before[0]), min(upper, before[1])
    return met


def _either(first: Box, second: Box) -> Box:
    if first is None or second is None:
        return second if first is None else first
    return {n: (min(a[0], b[0]), max(a[1], b[1])) for n, a in first.items() if (b := second.get(n))}


def _at_least(node: Node, least: Node | float, *, side: int = 1) -> Box:
    """Where a node is no less than a known value or, on the other `side`, no more."""
    if node.op == "where" and node.args[0] is graph.is_finite(node.args[1]):
        node = node.args[1]
    for base, slope, offset in lines(node, lambda each: each.op == "input"):
        root = ((least - offset) / slope).value
        if root is not None and slope.value is not None and np.isfinite(root).all():
            if (side * slope.value > 0).all():
                return {base: (float(root.min()) + 0.0, math.inf)}
            if (side * slope.value < 0).all():
                return {base: (-math.inf, float(root.max()) + 0.0)}
    return {}


def _compared(node: Node, holds: bool) -> Box:
    """A line in finite inputs is never NaN, so a comparison with one that fails holds the other way round."""
    small, large = node.args
    if not holds and is_constant(small, -math.inf) and large.op == "log" and large.args[0].op == "absolute":
        return _both(_at_least(large.args[0].args[0], 0.0, side=side) for side in (1, -1))
    if small.value is not None:
        return _at_least(large, small, side=1 if holds else -1)
    return _at_least(small, large, side=-1 if holds else 1) if large.value is not None else {}


class _Reasoning:
    def __init__(self) -> None:
        self._known: dict[tuple[Node, Claim], Box] = {}
        self._depth = 0

    def given(self, node: Node, claim: Claim) -> Box:
        if (node, claim) not in self._known:
            self._depth += 1
            self._known[node, claim] = self._infer(node, claim) if self._depth < _DEEPEST else {}
            self._depth -= 1
        return self._known[node, claim]

    def _infer(self, node: Node, claim: Claim) -> Box:
        if node.value is not None:
            rejected = np.isnan(node.value) | (node.value == -np.inf) & (claim == "possible")
            return None if node.kind == "real" and node.size and rejected.all() else {}
        if node.op == "where" and claim in ("possible", "defined"):
            condition, taken, other = node.args
            return _either(
                _both([self.given(condition, "true"), self.given(taken, claim)]),
                _both([self.given(condition, "false"), self.given(other, claim)]),
            )
        if claim in ("true", "false"):
            return self._of_condition(node, claim == "true")
        return self._of_number(node, claim)

    def _of_number(self, node: Node, claim: Claim) -> Box:
        if node.op in _DOMAINS:
            return _both([_at_least(node.args[0], _DOMAINS[node.op]), self.given(node.args[0], "defined")])
        if node.op == "real_power" and node.args[1].value is not None and (node.args[1].value % 1 > 0).all():
            return _at_least(node.args[0], 0.0)
        if node.op in _KEEP_LOW or (node.op == "reshape" and node.size == 1):
            return _both(self.given(term, claim) for arg in node.args for term in _terms(arg))
        if node.op == "subtract":
            return _both([self.given(node.args[0], claim), self.given(node.args[1], "defined")])
        return _both(self.given(arg, "defined") for arg in node.args if node.op in _KEEP_NAN)

    def _of_condition(self, node: Node, holds: bool) -> Box:
        claim: Claim = "true" if holds else "false"
        if node.op == "invert":
            return self.given(node.args[0], "false" if holds else "true")
        if node.op in ("bitwise_and", "bitwise_or"):
            boxes = [self.given(arg, claim) for arg in node.args]
            return _both(boxes) if holds == (node.op == "bitwise_and") else _either(*boxes)
        if node.op == "less" and not holds and is_constant(node.args[0], 0) and is_count(node.args[1]):
            return _both(self.given(term.args[0], "false") for term in _terms(node.args[1]))
        # That a value is whole is no equation.
        if node.op == "equal" and holds and node.args[0] is not graph.floor(node.args[1]):
            return {node: (1, 1)}
        return _compared(node, holds) if node.op in ("less", "less_equal") else {}


def _terms(node: Node) -> list[Node]:
    """What it adds up, however long the chain of sums."""
    parts = graph.ordered([node], lambda each: each.args if each.op in ("add", "sum") else ())
    return [part for part in parts if part.op not in ("add", "sum")]


def is_count(node: Node) -> bool:
    """Whether it adds up conditions, and so is 0 only if all are false."""
    return all(map(is_converted_condition, _terms(node)))


class Implied(NamedTuple):
    # For inputs that have them.
    bounds: dict[Node, tuple[float, float]]
    # The differences that must be 0.
    equations: list[Node]


@np.errstate(all="ignore")
def implied_by(log_density: Node) -> Implied:
    """What holds wherever the log density is neither -inf nor NaN."""
    box = _Reasoning().given(log_density, "possible") or {}
    sides = [node.args for node in box if node.op == "equal"]
    return Implied(box, [graph.convert(left, "real") - right for left, right in sides])
