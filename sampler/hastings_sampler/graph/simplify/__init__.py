"""Rewrites a log density to do less work for the same value. docs/numerics.md says what may change."""

import numpy as np

from hastings_sampler.graph.elementwise import is_constant
from hastings_sampler.graph.exponential import exp_of_rounded
from hastings_sampler.graph.logspace.shortcut import stabilised_density
from hastings_sampler.graph.node import Node, collector_paused
from hastings_sampler.graph.simplify.rules import apply_rules
from hastings_sampler.graph.simplify.sums import Summation, is_moderate
from hastings_sampler.graph.slots import Slots
from hastings_sampler.graph.traverse import VIEWS, ordered, rebuild, rewrite

# These pass an absolute error in an operand on to their result at the same size.
_ADDITIVE = VIEWS | {"add", "subtract", "negative", "where", "sum", "concatenate", "result", "loop"}


@np.errstate(all="ignore")
@collector_paused()
def simplify(scalar: Node) -> Node:
    scalar = stabilised_density(scalar)
    nodes = ordered([scalar])
    sources = Slots(nodes).sources
    exact = set(ordered((arg for node in nodes if _jumps(node) for arg in node.args), sources))
    amplified = set(ordered((arg for node in nodes if _amplifies(node) for arg in node.args), sources))
    new: dict[Node, Node] = {}
    for node in nodes:
        result = rebuild(node, [new[arg] for arg in node.args])
        if result.value is None and node not in exact:
            if result.op == "sum" and not result.shape:
                result = Summation(result.args[0].shape).total(result.args[0], additive=node not in amplified)
            else:
                result = apply_rules(result)
        new[node] = result
    return _with_quicker_exp(new[scalar], {new[node] for node in nodes if node in exact})


def _with_quicker_exp(scalar: Node, exact: set[Node]) -> Node:
    """Last, so that the other rules see plain `exp`."""

    def rule(node: Node) -> Node:
        return exp_of_rounded(*node.args) if node.op == "exp" and node.shape else node

    return rewrite([scalar], rule, leaving=exact)[0]


def _jumps(node: Node) -> bool:
    """Whether a change in an operand's last digit can change the result outright, as in `floor(x / 3)`."""
    if node.op in ("floor", "fmod"):
        return True
    if node.kind == "real" or node.op == "result" or not any(arg.kind == "real" for arg in node.args):
        return False
    tests_for_nan = len(node.args) == 2 and node.args[0] is node.args[1]
    infinite = any(is_constant(arg, sign * np.inf) for arg in node.args for sign in (1, -1))
    return not (tests_for_nan or infinite)


def _amplifies(node: Node) -> bool:
    if node.op == "multiply":
        return not any(map(is_moderate, node.args))
    return node.kind == "real" and node.op not in _ADDITIVE
