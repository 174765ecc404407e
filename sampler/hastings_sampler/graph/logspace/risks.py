"""What plain arithmetic may lose in each node. Whatever risks nothing is left as it was written."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from hastings_sampler.graph.elementwise import is_constant, is_converted_condition
from hastings_sampler.graph.exponential import exp, log
from hastings_sampler.graph.functions.normal import normal_cdf
from hastings_sampler.graph.linear_algebra import matmul
from hastings_sampler.graph.node import Array, Node
from hastings_sampler.graph.slots import Slots
from hastings_sampler.graph.traverse import VIEWS, ordered

# It may underflow, or cancel to nothing; or overflow.
SMALL, LARGE = 1, 2
# It may do so only if one variable is in the hundreds, as in `exp(log_sigma)`. No row or loop pays for that.
FAINT = 4
# It may be too near 1 for its distance to show; or it is 1 plus a plain number, as in `1 - p`.
NEAR, SHIFTED = 8, 16
# It may be exactly 0; it has a condition for a factor; it is written with a minus sign.
HOLES, GATED, MINUS = 32, 64, 128
FRAGILE = SMALL | LARGE | FAINT

MOVES = VIEWS | {"gather", "concatenate", "scatter", "where", "maximum", "minimum"}
POWERS = ("real_power", "known_power")
SUMS, PRODUCTS = ("add", "subtract"), ("multiply", "divide", "matmul")
PASSING = ("negative", "absolute", "sqrt", "sum", "cumsum", "max", "min", "result", "bound")
SOURCES = {
    "exp": SMALL | LARGE | NEAR,
    "tgamma": LARGE,
    "det": SMALL | LARGE,
    **dict.fromkeys(("inv_logit", "normal_cdf", "probability"), SMALL | NEAR),
    **dict.fromkeys(("erf", "tanh"), NEAR | MINUS),
    **dict.fromkeys((*POWERS, "prod"), SMALL | LARGE | NEAR),
}
# A product of more plain numbers than this may leave the range of floats.
_LONGEST_PRODUCT = 8
# A matrix product over more terms than this puts them on one scale, and so needs no `exp` for each pair.
_FEW_TERMS = 8
_ORDINARY = 1e60

DEFINITIONS: dict[str, Callable[..., Node]] = {
    "expm1": lambda x: exp(x) - 1.0,
    "log1p": lambda x: log(1.0 + x),
    "softplus": lambda x: log(1.0 + exp(x)),
    "log1m_exp": lambda x: log(1.0 - exp(x)),
    "normal_logcdf": lambda x: log(normal_cdf(x)),
    "cosh": lambda x: 0.5 * (exp(x) + exp(-x)),
    "sinh": lambda x: 0.5 * (exp(x) - exp(-x)),
    "multiply_add": lambda a, b, c: a * b + c,
}


def is_given(node: Node) -> bool:
    """Whether it is known, and its plain value is all there is to it."""
    return node.value is not None and node.origin is None


def meaning(node: Node) -> Node:
    """The same value in the operations that have rules, and from before work on data alone was done."""
    node = node if node.origin is None else node.origin
    if is_given(node):
        return node
    if node.op in DEFINITIONS:
        return meaning(DEFINITIONS[node.op](*node.args))
    if node.op == "matmul" and node.args[1].shape[0] <= _FEW_TERMS:
        return meaning(matmul.expansion(*node.args))
    return node


def moved_operands(node: Node) -> Sequence[Node]:
    """Those of a node in `MOVES` whose elements it picks."""
    return {"where": node.args[1:], "gather": node.args[:1], "scatter": node.args[:2]}.get(node.op, node.args)


def excess(node: Node) -> Node | None:
    """The y of `1 + y`, as it may be written."""
    if node.op not in SUMS:
        return None
    a, b = node.args
    if is_constant(a, 1) and b.shape == node.shape:
        return b if node.op == "add" else -b
    return a if node.op == "add" and is_constant(b, 1) and a.shape == node.shape else None


def summands(node: Node) -> list[Node]:
    """What it adds up, as often as it does, and with the depths of a long sum left whole."""
    parts = [node]
    for _ in range(_FEW_TERMS):
        parts = [arg for part in parts for arg in (part.args if part.op == "add" else [part])]
    return parts


class Risks:
    """Call it on a node for the sum of its risks."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._risks: dict[Node, int] = {}
        self._meanings: dict[Node, Node] = {}
        self._lengths: dict[Node, int] = {}
        self._cycles: dict[Node, set[Node] | None] = {}
        # The operations that multiply a carried value again at each iteration.
        self._compounding: set[Node] = set()

    def __call__(self, node: Node) -> int:
        if node not in self._risks:
            nodes = ordered([node], lambda each: () if each in self._risks else self._operands(each))
            nodes = [each for each in nodes if each not in self._risks]
            self._risks.update(dict.fromkeys(nodes, 0))
            looping, before = any(each.op == "bound" for each in nodes), None
            while before != (before := self._assess(nodes)) and looping:
                pass
        return self._risks[node]

    def meaning(self, node: Node) -> Node:
        if node not in self._meanings:
            self._meanings[node] = meaning(node)
        return self._meanings[node]

    def cancels(self, node: Node) -> bool:
        """Whether it is a difference of values that may be too near each other, as it is written."""
        either = self(node.args[0]) | self(node.args[1]) if node.op in SUMS else 0
        return bool(either & NEAR and (node.op == "subtract" or either & MINUS))

    def _assess(self, nodes: Sequence[Node]) -> list[int]:
        for node in nodes:
            self._risks[node] |= self._of(node, [self._risks[each] for each in self._operands(node)])
        return [self._risks[node] for node in nodes]

    def _operands(self, node: Node) -> Sequence[Node]:
        if self.meaning(node) is not node:
            return [self.meaning(node)]
        if is_given(node) or node.kind != "real" or (node.op == "scatter" and node.attr):
            return ()
        if node.op in MOVES:
            return moved_operands(node)
        if node.op == "result" and not self._slots.is_slot(node):
            return ()
        if node.op == "bound" and not self._is_followed(node):
            return ()
        return self._slots.sources(node) if node.op in (*SUMS, *PRODUCTS, *PASSING, "log") else ()

    def _of(self, node: Node, risks: Sequence[int]) -> int:
        every = 0
        for risk in risks:
            every |= risk
        if self.meaning(node) is not node:
            return every
        if is_given(node):
            return _of_known(np.asarray(node.value))
        if node.op in SOURCES:
            risk = SOURCES[node.op]
            return FAINT | NEAR if node.op in ("exp", "inv_logit") and _is_variable(node.args[0]) else risk
        if node.op == "log":
            return SMALL if every & (NEAR | SHIFTED) else 0
        if node.op in SUMS:
            return self._of_sum(node, *risks)
        if node.op in PRODUCTS:
            return self._of_product(node, *risks)
        if node.op == "bound" and not every & SMALL:
            return every & ~FRAGILE
        if node.op in ("negative", "absolute"):
            return every | MINUS if node.op == "negative" else every & ~MINUS
        return HOLES | GATED if is_converted_condition(node) else every

    def _of_sum(self, node: Node, a: int, b: int) -> int:
        """One term that can't vanish keeps a sum from underflowing."""
        cheap, either = not node.shape and not node.loops, a | b
        weak = SMALL | HOLES | (FAINT if cheap else 0)
        risk = either & (LARGE | NEAR | SHIFTED | GATED | (FAINT if cheap else 0)) | a & b & (HOLES | MINUS)
        if (a & weak and b & weak and either & SMALL) or node in self._compounding:
            risk |= SMALL
        if self.cancels(node):
            risk |= FAINT if cheap and not either & SMALL and either & FAINT else SMALL
        if node.op == "subtract" and is_constant(node.args[1], 1):
            risk |= MINUS
        if excess(node) is not None:
            risk |= SHIFTED | (NEAR if either & SMALL else 0)
        return risk

    def _of_product(self, node: Node, a: int, b: int) -> int:
        risk = a & ~MINUS if node.args[0] is node.args[1] else a | b
        self._lengths[node] = sum(self._lengths.get(arg, arg.value is None) for arg in node.args)
        if node.op == "divide" and b & (SMALL | LARGE):
            risk |= SMALL | LARGE | (NEAR if a & b & SMALL else 0)
        if self._lengths[node] > _LONGEST_PRODUCT:
            risk |= SMALL | LARGE
        if node in self._compounding:
            risk |= SMALL | NEAR
        return risk | (NEAR if a & b & SHIFTED else 0)

    def _is_followed(self, carried: Node) -> bool:
        """A recurrence that isn't linear needs plain values, and a solver's loop is left as a whole."""
        loops = [loop for loop in self._slots.feeds.get(carried, ()) if not is_constant(loop.args[-1], True)]
        others = [each for loop in loops for each in loop.attr.carried if each.kind == "real"]
        solver = any(loop.args[0].value != 1 for loop in loops) and not all(map(self._is_linear, others))
        return carried in self._slots.feeds and not solver and self._is_linear(carried)

    def _is_linear(self, carried: Node) -> bool:
        if carried not in self._cycles:
            cycle = self._cycle(carried)
            inner = {node: [arg in cycle for arg in node.args] for node in cycle}
            linear = all(_keeps_linear(node, flags) for node, flags in inner.items())
            self._cycles[carried] = cycle if linear else None
            sums = [node for node in cycle if node.op in SUMS]
            if linear:
                self._compounding.update(node for node in cycle if node.op in PRODUCTS)
                self._compounding.update(sums if all(all(inner[node]) for node in sums) else ())
        return self._cycles[carried] is not None

    def _cycle(self, carried: Node) -> set[Node]:
        """The nodes through which a carried value reaches its own next value."""
        users: defaultdict[Node, list[Node]] = defaultdict(list)
        for node in ordered([carried], lambda each: self._slots.sources(each) if each.loops else ()):
            for source in self._slots.sources(node):
                users[source].append(node)
        return set(ordered([carried], users.__getitem__))


def _keeps_linear(node: Node, changing: Sequence[bool]) -> bool:
    if node.op in PRODUCTS:
        return not changing[1] if node.op == "divide" else not all(changing)
    return node.op in (*SUMS, *MOVES, "negative", "sum", "cumsum", "result", "bound")


def _is_variable(node: Node) -> bool:
    """Whether it is one element of an input, or its negative."""
    scalar = not node.shape
    while node.op in VIEWS or node.op == "negative":
        node = node.args[0]
    return scalar and node.op == "input"


def _of_known(value: Array) -> int:
    size = np.abs(value[np.isfinite(value) & (value != 0)])
    extreme = size.size and not 1 / _ORDINARY < size.min() <= size.max() < _ORDINARY
    return HOLES * bool((value == 0).any()) | MINUS * bool((value < 0).any()) | SMALL * bool(extreme)
