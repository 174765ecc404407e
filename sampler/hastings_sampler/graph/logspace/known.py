"""Work on data alone is done as it is built. A value that lost digits in it keeps the node it came from."""

import numpy as np

from hastings_sampler.graph.arrays import broadcast
from hastings_sampler.graph.exponential import exp
from hastings_sampler.graph.logspace.rewrite import COMPARISONS, LOGS, Rewriter
from hastings_sampler.graph.logspace.risks import DEFINITIONS, MOVES, PASSING, POWERS, PRODUCTS, SOURCES, SUMS
from hastings_sampler.graph.logspace.scaled import bare
from hastings_sampler.graph.node import Array, Node, data
from hastings_sampler.graph.traverse import ordered

_FOLLOWED = {*SUMS, *PRODUCTS, *PASSING, *MOVES, *SOURCES, *DEFINITIONS, "log"}
_SATURATING = {*SOURCES, *DEFINITIONS} - {*POWERS, "prod", "det", "log1p", "multiply_add"}
# A longer record is cut short, so that a log at each of its steps doesn't take quadratic time.
_LONGEST_RECORD = 48


def with_origin(node: Node, value: Array) -> Node | None:
    """What stands for a node whose operands are known, unless its plain value will do."""
    if all(arg.origin is None for arg in node.args):
        if not _is_lossy(node, value):
            return None
    elif node.op in (*LOGS, *COMPARISONS):
        value = _careful_value(node, value)
    result = data(value)
    if node.op not in _FOLLOWED or node.kind != "real":
        return result
    node.value, node.origin, result.origin = result.value, node, node
    if len(ordered([node], lambda each: () if each.origin is None else each.origin.args)) <= _LONGEST_RECORD:
        return result
    factor, exponent = map(bare, Rewriter([]).forms.scaled(node).stored())
    return broadcast(factor * exp(exponent), node.shape)


def _careful_value(node: Node, plain: Array) -> Array:
    rewriter = Rewriter([node])
    found = rewriter.comparison(node, always=True) if node.op in COMPARISONS else rewriter.replacement(node)
    return plain if found is None or found.value is None else np.broadcast_to(found.value, node.shape)


def _is_lossy(node: Node, value: Array) -> bool:
    """Arrays of data are taken to be of ordinary sizes, so their products aren't looked at."""
    scalar_product = node.op in ("multiply", "divide") and not node.shape and node.kind == "real"
    if not (scalar_product or node.op in SOURCES or node.op in _SATURATING):
        return False
    size = np.abs(value)
    lost = (size < 1e-290) | (size > 1e290) | (node.op in _SATURATING and abs(size - 1) < 1e-6)
    if node.op in ("probability", "det") or not lost.any():
        return bool(lost.any())
    # Zeros and infinities give exact values.
    first, *rest = (np.isfinite(np.asarray(x.value)) & (x.value != 0) for x in node.args)
    ordinary = first.all(node.attr) if node.op == "prod" else first & rest[0] if scalar_product else first
    return bool((lost & ordinary).any())
