"""Which columns are bounded by their very form, and so have every moment whatever their draws look like."""

from collections.abc import Sequence

from hastings_sampler import graph
from hastings_sampler.density.target import Target, variable_input
from hastings_sampler.graph import Node
from hastings_sampler.graph.traverse import VIEWS

_ALWAYS = frozenset({"inv_logit", "normal_cdf", "tanh", "erf", "sin", "cos", "atan", "atan2"})
# These are bounded if their real operands are.
_INHERITED = VIEWS | {"add", "subtract", "multiply", "negative", "absolute", "maximum", "minimum", "where"}
_INHERITED |= {"sum", "prod", "max", "min", "matmul", "concatenate", "convert", "sqrt", "exp"}


def bounded_columns(target: Target, derived: Sequence[Node]) -> tuple[bool, ...]:
    """For the variables' columns, and then those of expressions over their inputs."""
    bounded = {variable_input(variable) for variable in target.narrowed.variables if variable.bounded}
    for node in graph.ordered(derived):
        given = node.value is not None or node.kind == "boolean" or node.op in _ALWAYS
        sources = node.args[:1] if node.op == "gather" else node.args if node.op in _INHERITED else [node]
        if given or bounded.issuperset(sources):
            bounded.add(node)
    nodes = [*map(variable_input, target.variables), *derived]
    return tuple(node in bounded for node in nodes for _ in range(node.size))
