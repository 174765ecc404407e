"""A sum over many rows is computed as written, and again with care only where some row is in doubt."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from hastings_sampler.graph import arrays
from hastings_sampler.graph.elementwise import Elementwise, add, where
from hastings_sampler.graph.logspace.rewrite import LOGS, Rewriter
from hastings_sampler.graph.logspace.risks import FRAGILE, is_given
from hastings_sampler.graph.loops import Values, when
from hastings_sampler.graph.node import Node, Operand
from hastings_sampler.graph.traverse import count_work, ordered, substitute

# Below this work, in additions, compiling a sum twice takes longer than a job saves by it.
_WORTHWHILE = 20_000
# A difference that keeps this share of its terms has ten digits left.
_KEPT, _LEAST = 1e-6, 1e-280
_MARGINS: dict[str, Callable[[Node], list[tuple[Operand, Operand]]]] = {
    "log1p": lambda x: [(1.0 + x, _KEPT)],
    "logit": lambda x: [(x, _LEAST), (1.0 - x, _KEPT)],
    "normal_quantile": lambda x: [(x, _LEAST), (1.0 - x, _KEPT)],
}

# NaN for a doubt. A comparison would keep `simplify` from touching the rows.
_under = Elementwise(
    "under",
    lambda x, least: np.where(abs(x) <= abs(least), np.nan, 0.0),
    None,
    lambda x, least: where(abs(x) <= abs(least), np.nan, 0.0),
    cost=3,
)


def stabilised_density(scalar: Node) -> Node:
    """What `stabilised` gives, at about the cost of the plain graph wherever that is right."""
    rewriter = Rewriter([scalar])
    if not rewriter.changes():
        return scalar
    parts = ordered([scalar], lambda node: () if node.op == "sum" or node.shape or node.loops else node.args)
    sums = [node for node in parts if node.op == "sum" and not node.shape and not node.loops]
    whole, *careful = rewriter.rebuilt([scalar, *sums])
    quick = {
        slow: _plain_unless_in_doubt(plain, slow, rewriter)
        for plain, slow in zip(sums, careful, strict=True)
        if slow is not plain and _is_worthwhile(plain, slow)
    }
    return substitute([whole], quick)[0]


def _is_worthwhile(plain: Node, careful: Node) -> bool:
    nodes = ordered([plain])
    always_lost = any(node.origin is not None or node.op == "prod" for node in nodes)
    if always_lost or any(node.op in ("loop", "call") for node in nodes):
        return False
    return _WORTHWHILE < count_work([plain]) < count_work([careful]) / 1.1


def _plain_unless_in_doubt(plain: Node, careful: Node, rewriter: Rewriter) -> Node:
    tests = dict.fromkeys(_under(x, least) for x, least in _tests(plain, rewriter))
    by_shape = [
        [test for test in tests if test.shape == shape] for shape in dict.fromkeys(t.shape for t in tests)
    ]
    doubts = reduce(add, [arrays.sum(reduce(add, alike)) for alike in by_shape], arrays.zeros(()))
    trusted = plain + doubts
    inputs = {node.attr[0]: node for node in ordered([careful]) if node.op == "input" and node.varying}

    def again(given: Values) -> Values:
        return given | {"": substitute([careful], {node: given[name] for name, node in inputs.items()})[0]}

    return when(~(trusted > -np.inf) | ~(trusted < np.inf), {"": plain, **inputs}, again, typical=0.05)[""]


def _tests(plain: Node, rewriter: Rewriter) -> Iterator[tuple[Operand, Operand]]:
    """Values that must not be smaller than others, for the plain sum to be right."""
    risks = rewriter.risks
    for node in ordered([plain]):
        if node.op in LOGS and rewriter.replacement(node) is not node:
            (x,) = node.args
            yield from _MARGINS.get(node.op, lambda x: [(x, _LEAST)])(x)
        elif not rewriter.forms.reached(node) or is_given(node):
            continue
        elif risks.cancels(node):
            yield node, _KEPT * min(node.args, key=lambda arg: (arg.value is None, arg.size))
        elif node.op in ("multiply", "divide") and all(risks(arg) & FRAGILE for arg in node.args):
            yield from ((arg, _LEAST) for arg in node.args)
            yield from [(1 / _LEAST, node.args[1])] * (node.op == "divide")
