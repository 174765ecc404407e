"""Proves that a log density is concave, by the rules of disciplined convex programming (Grant and Boyd).

Such a target has one mode and no pole, so no search for others is needed. Most regressions are like that.
"""

from enum import Flag

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Target
from hastings_sampler.graph import Node
from hastings_sampler.graph.traverse import VIEWS


class Curvature(Flag):
    UNKNOWN, CONVEX, CONCAVE, AFFINE = 0, 1, 2, 3

    def negated(self) -> "Curvature":
        return Curvature((0, 2, 1, 3)[self.value])


# The operations that never fall as an operand rises, by their own curvature.
_RISING = {
    **dict.fromkeys([*VIEWS, "input", "add", "sum", "cumsum", "concatenate"], Curvature.AFFINE),
    **dict.fromkeys(["exp", "expm1", "softplus", "logaddexp", "maximum", "max"], Curvature.CONVEX),
    **dict.fromkeys(["log", "log1p", "normal_logcdf", "minimum", "min"], Curvature.CONCAVE),
}


def _scaled(curvature: Curvature, factor: Node) -> Curvature:
    if factor.value is None:
        return Curvature.UNKNOWN
    if curvature is Curvature.AFFINE or (np.asarray(factor.value) >= 0).all():
        return curvature
    return curvature.negated() if (np.asarray(factor.value) <= 0).all() else Curvature.UNKNOWN


def _curvature(node: Node, of: list[Curvature]) -> Curvature:
    """Given that of each operand."""
    args = node.args
    match node.op:
        case _ if node.value is not None:
            return Curvature.AFFINE
        case op if op in _RISING:
            return Curvature(np.bitwise_and.reduce([each.value for each in (_RISING[op], *of)]))
        case "negative":
            return of[0].negated()
        case "subtract":
            return of[0] & of[1].negated()
        case "absolute" | "multiply" if args[0] is args[-1]:
            return Curvature.CONVEX if of[0] is Curvature.AFFINE else Curvature.UNKNOWN
        case "multiply" | "matmul":
            return _scaled(of[0], args[1]) | _scaled(of[1], args[0])
        case "divide":
            return _scaled(of[0], args[1])
        case "gather" if all(index.value is not None for index in args[1:]):
            return of[0]
        case "where" if args[0].value is not None:
            return of[1] & of[2]
    return Curvature.UNKNOWN


def is_log_concave(target: Target) -> bool:
    """False where the rules can't tell."""
    formula = target.formula if target.as_written is None else target.as_written
    is_whole = target.rewritten(lambda _: graph.constant(0.0)).value is not None
    if not is_whole or any(v.type != "real" or v.parents for v in target.variables):
        return False
    found: dict[Node, Curvature] = {}
    for node in graph.ordered([formula], lambda node: node.args if node.value is None else ()):
        found[node] = _curvature(node, [found[arg] for arg in node.args if node.value is None])
        if not found[node]:
            return False
    return Curvature.CONCAVE in found[formula]
