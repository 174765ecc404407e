"""Finds the bounds that a density has without declaring them, as in `(x > 0) * x^-0.9` or `log(1 - p)`.

Mass can pile up against such an edge, where only a transform can follow it. An edge is taken only where the
graph proves that every point beyond it is rejected.
"""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.graph.elementwise import is_constant
from hastings_sampler.graph.lines import lines

# The closed interval that all of an input's elements lie in, if anything is known of it. None is no point.
Box = dict[Node, tuple[float, float]] | None
# What is supposed of every element of a node: "possible" is over -inf, and "defined" is not NaN.
Claim = Literal["possible", "defined", "zero", "true", "false"]

_ANYWHERE = -math.inf, math.inf
_PASS_NAN = {"add", "subtract", "multiply", "divide", "negative", "absolute", "exp", "sum", "broadcast"}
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
        return self._of_count(node) if claim == "zero" else self._of_number(node, claim)

    def _of_number(self, node: Node, claim: Claim) -> Box:
        if node.op in _DOMAINS:
            return _both([_at_least(node.args[0], _DOMAINS[node.op]), self.given(node.args[0], "defined")])
        if node.op == "real_power" and node.args[1].value is not None and (node.args[1].value % 1 > 0).all():
            return _at_least(node.args[0], 0.0)
        if node.op not in _PASS_NAN and not (node.op == "reshape" and node.size == 1):
            return {}
        keeps_sign = {"add": node.args, "subtract": node.args[:1]}.get(node.op, ())
        keeps_sign = node.args if node.op in ("sum", "broadcast", "reshape") else keeps_sign
        return _both(self.given(arg, claim if arg in keeps_sign else "defined") for arg in node.args)

    def _of_condition(self, node: Node, holds: bool) -> Box:
        claim: Claim = "true" if holds else "false"
        if node.op == "invert":
            return self.given(node.args[0], "false" if holds else "true")
        if node.op in ("bitwise_and", "bitwise_or"):
            boxes = [self.given(arg, claim) for arg in node.args]
            return _both(boxes) if holds == (node.op == "bitwise_and") else _either(*boxes)
        if node.op == "less" and not holds and is_constant(node.args[0], 0) and _is_count(node.args[1]):
            return self.given(node.args[1], "zero")
        return _compared(node, holds) if node.op in ("less", "less_equal") else {}

    def _of_count(self, node: Node) -> Box:
        return _both(self.given(arg, "false" if node.op == "convert" else "zero") for arg in node.args)


def _is_count(node: Node) -> bool:
    """Whether it adds up conditions, and so is 0 only if all are false."""
    parts = graph.ordered([node], lambda each: each.args if each.op in ("add", "sum") else ())
    return all(n.op in ("add", "sum") or (n.op == "convert" and n.args[0].kind == "boolean") for n in parts)


@np.errstate(all="ignore")
def find_edges(log_density: Node) -> dict[Node, tuple[float, float]]:
    """For inputs that have them, the bounds outside which the log density is -inf or NaN."""
    return _Reasoning().given(log_density, "possible") or {}
