"""Rewrites a graph's logs, so that what is under them keeps its digits."""

import math
from collections.abc import Sequence

import numpy as np

from hastings_sampler.graph.arrays import broadcast
from hastings_sampler.graph.elementwise import ELEMENTWISE, is_constant, is_finite, minimum, where
from hastings_sampler.graph.exponential import exp, horner
from hastings_sampler.graph.functions.logistic import log1p
from hastings_sampler.graph.functions.normal import normal_log_quantile
from hastings_sampler.graph.logspace.risks import (
    FAINT,
    FRAGILE,
    LARGE,
    NEAR,
    POWERS,
    SHIFTED,
    SMALL,
    excess,
    summands,
)
from hastings_sampler.graph.logspace.scaled import Scaled, by_sign
from hastings_sampler.graph.logspace.splits import Forms
from hastings_sampler.graph.node import Node
from hastings_sampler.graph.slots import Slots
from hastings_sampler.graph.traverse import VIEWS, ordered

LOGS = ("log", "log1p", "log10", "log2", "logit", "log1m_exp", "normal_quantile")
COMPARISONS = ("less", "equal")
_PER_NAT = {"log": 1.0, "log10": 1 / math.log(10), "log2": 1 / math.log(2)}
# Within this of 0, log1p is its series.
_TINY, _LOG1P = 2.0**-16, (1, -1 / 2, 1 / 3, -1 / 4)


def stabilised(outputs: Sequence[Node]) -> list[Node]:
    """The same values, right where a probability under a log would round to 0 or 1, or a product overflow."""
    rewriter = Rewriter(outputs)
    return rewriter.rebuilt(outputs) if rewriter.changes() else list(outputs)


def log_magnitude(x: Node) -> tuple[Node, Node]:
    """The log of each element's magnitude, and whether the element is negative."""
    rewriter = Rewriter([x])
    number = rewriter.forms.scaled(x)
    size = number.log(of_magnitude=True)
    # A plain factor that overflowed is not truly infinite.
    if number.degree and number.factor.value is None and number.factor.op in ("add", "subtract"):
        finite = where(is_finite(number.factor), number.factor, np.nan)
        size = Scaled(finite, number.exponent, number.live, 1).log(of_magnitude=True)
    rewriter.changes()
    size, negative = rewriter.rebuilt([size, number.is_negative()])
    return broadcast(size, x.shape), negative


class Rewriter:
    def __init__(self, outputs: Sequence[Node]) -> None:
        nodes = ordered(outputs)
        self.slots = Slots(nodes)
        self.forms = Forms(self.slots)
        self.risks = self.forms.risks
        self.logs = dict.fromkeys(node for node in nodes if node.op in LOGS)
        self.quotients = dict.fromkeys(node for node in nodes if node.op == "divide")
        self.comparisons = {node for node in nodes if node.op in COMPARISONS}
        # What is needed as a plain number has overflowed for good.
        self.plain = {
            arg
            for node in nodes
            if node.kind == "real" and node.op not in (*LOGS, "where")
            for arg in node.args
        }

    def changes(self) -> list[Node]:
        """The logs and quotients to replace. What they need decides which other nodes are replaced too."""
        return [node for node in (*self.logs, *self.quotients) if self.replacement(node) is not node]

    def rebuilt(self, outputs: Sequence[Node]) -> list[Node]:
        self.forms.feed_loops()
        return self.slots.rebuilt(outputs, self.replacement)

    def replacement(self, node: Node) -> Node:
        found = None
        if node in self.logs or node in self.forms.logs:
            found = self._log(node) if node.op in LOGS else None
        elif node in self.comparisons:
            found = self.comparison(node)
        elif node.op in ("add", "subtract", "divide", "inv_logit", "normal_cdf", "prod", *POWERS):
            found = self._value(node)
        self.forms.feed_loops()
        return node if found is None else found

    def _is_fragile(self, log: Node) -> bool:
        (x,) = log.args
        spared = (x.args[1] if x.op == "where" else x) in self.plain and log not in self.forms.logs
        risk = self.risks(x)
        return bool(risk & (SMALL | FAINT | (0 if spared and not risk & SHIFTED else LARGE)))

    def _log(self, node: Node) -> Node | None:
        (x,), forms = node.args, self.forms
        match node.op:
            case "log1p" if self.risks(x) & (LARGE | FAINT) and x.op != "multiply":
                return self._log1p(x)
            case "log1p" if self.risks.cancels(1.0 + x):
                return self._log1p(x)
            case "logit" if self.risks(x) & (FRAGILE | NEAR):
                return forms.log(x) - forms.log(1.0 - x)
            case "normal_quantile" if self.risks(x) & (FRAGILE | NEAR):
                log_p, log_q = forms.log(x), forms.log(1.0 - x)
                return where(log_p < log_q, 1.0, -1.0) * normal_log_quantile(minimum(log_p, log_q))
            case "log1m_exp" if self.risks(x) & SMALL:
                return self._log1p(-exp(x))
            case "log" | "log10" | "log2" if self._is_fragile(node) and forms.scaled(x).factor is not x:
                return forms.log(x) * _PER_NAT[node.op]
        return self.free_replacement(node)

    def free_replacement(self, node: Node) -> Node:
        """log(1 - p) is log1p(-p) at next to no cost. A square, as in a t density, can do without."""
        y = excess(node.args[0]) if node.op == "log" else None
        if y is None or self.risks(node.args[0]) & (FRAGILE | NEAR):
            return node
        core = y.args[0] if y.op == "multiply" and y.args[1].value is not None else y
        if core.op == "multiply" and core.args[0] is core.args[1]:
            return node
        return log1p(y)

    def _log1p(self, x: Node) -> Node:
        total, number = self.forms.log(1.0 + x), self.forms.scaled(1.0 + x)
        if total.op == "softplus" or not number.degree:
            return total
        (factor, exponent), tiny = number.parts(), _TINY - abs(x)
        return Scaled(
            by_sign(tiny, 1.0, factor), by_sign(tiny, x * horner(x, _LOG1P), exponent), degree=1
        ).log()

    def comparison(self, node: Node, *, always: bool = False) -> Node | None:
        """Guards such as `p > 0` and `p == 1` must agree with the logs that they guard."""
        for side, x in enumerate(node.args):
            other = node.args[1 - side]
            if is_constant(other, 0) and (always or self.forms.has("scaled", x)) and self.risks(x) & FRAGILE:
                gap = self.forms.scaled(x).sign()
            elif is_constant(other, 1) and (always or self._is_expanded(x)) and self.risks(x) & NEAR:
                gap = self.forms.scaled(x - 1.0).sign()
            else:
                continue
            return ELEMENTWISE[node.op](*((0.0, gap) if side else (gap, 0.0)))
        return None

    def _is_expanded(self, x: Node) -> bool:
        return self.forms.has("split", x) or self.forms.has("polynomial", x)

    def _value(self, x: Node) -> Node | None:
        """A plain value comes from the careful one where that is at hand, or 0 / 0 would threaten it."""
        forms = self.forms
        if x.op == "divide" and forms.has("scaled", x) and forms.scaled(x).factor is x:
            return None
        if self._is_expanded(x) and self.risks(x) & NEAR:
            return forms.tails.value(forms.polynomial(x))
        if x not in self.quotients:
            return None
        top, bottom = x.args
        while bottom.op in VIEWS:
            bottom = bottom.args[0]
        share = top in summands(bottom) or (bottom.op == "sum" and bottom.args[0] is top)
        if (share or forms.has("scaled", bottom)) and self.risks(top) & self.risks(bottom) & (SMALL | LARGE):
            return forms.scaled(x).value()
        return None
