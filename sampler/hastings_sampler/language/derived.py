"""Derived columns: expressions of a draw, which may make random draws of their own."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Target, variable_input
from hastings_sampler.density.variables import column_names
from hastings_sampler.errors import refuse
from hastings_sampler.graph import Node, Random
from hastings_sampler.language.programs import check_length, check_work, lower_expression, read_expression
from hastings_sampler.language.scope import BuildBudget, Names, Scope, check_name
from hastings_sampler.language.source import Source
from hastings_sampler.limits import Limits

_KEY = graph.placeholder("derived key", kind="integer")
# Operations that give whole numbers when their operands are whole.
_KEEP_WHOLE = (
    *("add", "subtract", "multiply", "negative", "absolute", "maximum", "minimum", "convert"),
    *("sum", "prod", "max", "min", "cumsum", "broadcast", "reshape", "transpose", "slice", "concatenate"),
)


@dataclass(frozen=True, eq=False)
class Derived:
    target: Target
    columns: tuple[str, ...]
    # Whether each column holds only whole numbers.
    discrete: tuple[bool, ...]
    # Over the variables' inputs.
    expressions: tuple[Node, ...]

    def values(self, position: Node, random: Random) -> Node:
        """All the columns, as a flat vector."""
        (keyed,) = graph.substitute([_flat(self.expressions)], {_KEY: random.fork().key})
        return self.target.at(keyed, self.target.split(position))


def build_derived(target: Target, derived: Mapping[str, str], limits: Limits) -> Derived:
    """Each expression may use the variables, the target's names, and the derived names before it."""
    check_length(sum(map(len, derived.values())), ("derived",), limits)
    names = Names(target.names).plus(
        {variable.name: variable_input(variable) for variable in target.variables}
    )
    taken = {*target.columns, *(variable.name for variable in target.variables), "chain", "draw"}
    budget, random = BuildBudget(limits), Random(_KEY)
    whole = {variable_input(variable) for variable in target.variables if variable.discrete}
    values: dict[str, Node] = {}
    count = target.dimensions
    for name, text in derived.items():
        source = Source(text, ("derived", name))
        check_name(name, source.loc)
        if name in taken:
            raise refuse(source.loc, f"There is a column called {name!r} already. Choose another name.")
        scope = Scope(source, budget, names, random, dict(values), whole=whole)
        value = lower_expression(scope, read_expression(source, limits))
        values[name] = scope.checked(value)
        if (count := count + value.size) > limits.max_columns:
            raise refuse(
                source.loc, f"This makes {count:,} columns, and the limit is {limits.max_columns:,}."
            )
    expressions = tuple(values.values())
    check_work([_flat(expressions)], ("derived",), limits)
    _find_whole(list(values.values()), whole)
    columns = tuple(column for name, value in values.items() for column in column_names(name, value.shape))
    return Derived(
        target, columns, tuple(x in whole for x in expressions for _ in range(x.size)), expressions
    )


def _flat(expressions: tuple[Node, ...]) -> Node:
    return graph.concatenate([graph.zeros((0,)), *map(graph.flatten, expressions)])


def _find_whole(outputs: list[Node], whole: set[Node]) -> None:
    """Adds to `whole` the nodes that can hold only whole numbers, or NaN."""
    for node in graph.ordered(outputs):
        if node.kind != "real" or node.op == "floor":
            is_whole = True
        elif node.value is not None:
            is_whole = not np.any(np.floor(node.value) < node.value)
        else:
            is_whole = node.op in (*_KEEP_WHOLE, "where", "gather") and whole.issuperset(node.args)
        if is_whole:
            whole.add(node)
