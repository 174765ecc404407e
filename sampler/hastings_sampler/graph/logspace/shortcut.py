"""A sum over many rows is computed as written, and again with care only where some row is in doubt."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import starmap

import numpy as np

from hastings_sampler.graph import arrays
from hastings_sampler.graph.elementwise import Elementwise, add, where
from hastings_sampler.graph.functions.gamma import lgamma
from hastings_sampler.graph.logspace.rewrite import LOGS, Rewriter
from hastings_sampler.graph.logspace.risks import LARGE, SMALL, is_given
from hastings_sampler.graph.logspace.unread import partly_read
from hastings_sampler.graph.loops import Values, when
from hastings_sampler.graph.node import ZERO, Node, Operand, Shape
from hastings_sampler.graph.slots import Slots
from hastings_sampler.graph.traverse import Regions, count_work, ordered, rewrite, substitute

# Below this work, in additions, compiling a sum twice takes longer than a job saves by it.
_WORTHWHILE = 10_000
# The share of calls in doubt, which is low enough for that code to be compiled quickly.
_SELDOM = 0.005
# A product of more rows than this is likely to underflow at every point.
_LONG = 64
# A difference that keeps this share of its terms has eight digits left.
_KEPT, _LEAST, _AMPLE = 1e-8, 1e-250, 1e40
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

# Past this, what a density's terms in lgamma leave of each other is noise, whose peaks would trap chains.
_REACH = 2.0**40
_within_reach = Elementwise(
    "within_reach",
    lambda x: np.where(x > _REACH, np.nan, x),
    lambda y, x: (1,),
    lambda x: where(x > _REACH, np.nan, x),
    cost=2,
)


def stabilised_density(scalar: Node) -> Node:
    """What `stabilised` gives, at about the cost of the plain graph wherever that is right."""
    if any(node.op == "lgamma" for node in ordered([scalar])):
        [scalar] = rewrite([scalar], lambda x: lgamma(_within_reach(*x.args)) if x.op == "lgamma" else x)
    rewriter = Rewriter([scalar])
    if not rewriter.changes():
        return scalar
    terms = _terms(scalar, rewriter)
    whole, *careful = rewriter.rebuilt([scalar, *terms])
    if not _WORTHWHILE < count_work(terms) < count_work(careful) / 1.1:
        return whole
    return substitute(
        [whole], dict(zip(careful, _plain_unless_in_doubt(terms, careful, rewriter), strict=True))
    )[0]


def _terms(scalar: Node, rewriter: Rewriter) -> list[Node]:
    """The sums over rows that the rewriter changes, with all that may share their loops."""

    def is_term(node: Node) -> bool:
        return node.op in ("sum", "result") and node.kind == "real" and not node.shape

    def parts(node: Node) -> Sequence[Node]:
        return () if is_term(node) or node.shape or rewriter.replacement(node) is not node else node.args

    changed: set[Node] = set()
    looping: set[Node] = set()
    hopeless: set[Node] = set()
    for node in ordered([scalar]):
        lost = (
            node.origin is not None or node.op == "call" or (node.op == "prod" and node.args[0].size > _LONG)
        )
        for found, own in (
            (changed, rewriter.replacement(node) is not node),
            (looping, node.op == "loop"),
            (hopeless, lost),
        ):
            if own or not found.isdisjoint(node.args):
                found.add(node)
    terms = [node for node in ordered([scalar], parts) if is_term(node) and node not in hopeless]
    shared = looping if any(node in changed and node in looping for node in terms) else set()
    return [node for node in terms if node in changed or node in shared]


def _plain_unless_in_doubt(terms: Sequence[Node], careful: Sequence[Node], rewriter: Rewriter) -> list[Node]:
    slots, regions = Slots(ordered(terms)), Regions()
    read = partly_read(terms, regions)

    def doubts(nodes: Sequence[Node]) -> Node:
        """NaN if a test fails among the nodes of one region, or in its loops."""
        alike: defaultdict[Shape, dict[Node, None]] = defaultdict(dict)
        for node in nodes:
            for test in starmap(_under, _tests(node, rewriter)):
                # Padding may cancel at every point, and harms none.
                kept = where(read[node], test, 0.0) if node in read else test
                alike[kept.shape][kept] = None
            if node.op == "loop" and (inner := doubts(regions.body(node))) is not ZERO:
                alike[()][slots.total(node, inner)] = None
        return reduce(add, [arrays.sum(reduce(add, tests)) for tests in alike.values()], ZERO)

    doubt, *plain = slots.rebuilt([doubts(regions.top(terms)), *terms], rewriter.free_replacement)
    trusted, names = reduce(add, plain, doubt), [str(number) for number in range(len(terms))]
    inputs = {node.attr[0]: node for node in ordered(careful) if node.op == "input" and node.varying}

    def again(given: Values) -> Values:
        values = substitute(careful, {node: given[name] for name, node in inputs.items()})
        return given | dict(zip(names, values, strict=True))

    in_doubt = ~(trusted > -np.inf) | ~(trusted < np.inf)
    found = when(in_doubt, dict(zip(names, plain, strict=True)) | inputs, again, typical=_SELDOM)
    return [found[name] for name in names]


def _tests(node: Node, rewriter: Rewriter) -> Sequence[tuple[Operand, Operand]]:
    """Values that must not be smaller than others, for the plain sum to be right."""
    risks = rewriter.risks
    if node.op in LOGS and rewriter.replacement(node) is not rewriter.free_replacement(node):
        return _MARGINS[node.op](*node.args) if node.op in _MARGINS else [(node.args[0], _LEAST)]
    if not rewriter.forms.reached(node) or is_given(node):
        return []
    if risks.cancels(node):
        return [(node, _KEPT * min(node.args, key=lambda arg: (arg.value is None, arg.size)))]
    if node.op in ("multiply", "divide") and all(risks(arg) & (SMALL | LARGE) for arg in node.args):
        # What underflowed matters only if the other factor is large.
        a, b = node.args
        return [(_AMPLE, a), (_AMPLE, b) if node.op == "multiply" else (b, 1 / _AMPLE)]
    return []
