"""Work on data alone is done as it is built. A value that lost digits in it keeps the node it came from."""

import numpy as np

from hastings_sampler.graph.logspace.rewrite import known_value
from hastings_sampler.graph.logspace.risks import DEFINITIONS, MOVES, POWERS, SOURCES
from hastings_sampler.graph.node import Array, Node, data

_ARITHMETIC = {"add", "subtract", "multiply", "divide", "negative", "absolute", "sqrt", "log"}
_PASSING = {*_ARITHMETIC, *MOVES, *SOURCES, *DEFINITIONS, "sum", "cumsum", "max", "min", "matmul"}
_PRODUCTS = {*POWERS, "prod", "multiply", "divide"}
_LOSING = {*SOURCES, *DEFINITIONS} - _PRODUCTS - {"log1p", "multiply_add"}


def with_origin(node: Node, value: Array) -> Node | None:
    """What stands for a node whose operands are known, unless its plain value will do."""
    inherits = any(arg.origin is not None for arg in node.args)
    if not (inherits or _is_lossy(node, value)):
        return None
    result = data(known_value(node, value) if inherits else value)
    if node.op in _PASSING and node.kind == "real":
        node.value, node.origin, result.origin = result.value, node, node
    return result


def _is_lossy(node: Node, value: Array) -> bool:
    if node.op not in _LOSING and (node.op not in _PRODUCTS or (node.shape and node.op in _ARITHMETIC)):
        return False
    if node.kind != "real":
        return False
    size, operands = np.abs(value), [np.asarray(arg.value) for arg in node.args]
    lost = (size < 1e-290) | (size > 1e290)
    if node.op in _LOSING:
        lost |= abs(size - 1) < 1e-6
    if not lost.any():
        return False
    # Zeros and infinities give exact values.
    ordinary = [np.isfinite(x) & (x != 0) for x in operands[: 2 if node.op in _ARITHMETIC else 1]]
    if node.op == "prod":
        return bool((lost & ordinary[0].all(node.attr)).any())
    return node.op == "probability" or bool((lost & ordinary[0] & ordinary[-1]).any())
