"""Derived columns: expressions of a draw, which may make random draws of their own."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Quantity, Target, variable_input
from hastings_sampler.errors import refuse, suggest
from hastings_sampler.graph import Node, Random, Values
from hastings_sampler.language.budget import BuildBudget, check_length, check_work
from hastings_sampler.language.meanings import Meaning
from hastings_sampler.language.names import Names
from hastings_sampler.language.programs import lower_derived
from hastings_sampler.language.scope import Scope, check_name
from hastings_sampler.language.source import Source
from hastings_sampler.limits import Limits
from hastings_sampler.naming import column_names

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
        (keyed,) = graph.substitute(graph.stabilised([_flat(self.expressions)]), {_KEY: random.fork().key})
        return self.target.at(keyed, self.target.split(position))


def build_derived(
    target: Target, derived: Mapping[str, str], limits: Limits, keep: Sequence[str] | None = None
) -> Derived:
    """The target's own quantities and then these, or only those in `keep`."""
    random = Random(_KEY)
    found = lower_quantities(target, target.quantities(random), derived, random, limits)
    values = _kept({name: each.value for name, each in found.items()}, keep, target.places)
    _check_columns(target, values, derived, limits)
    expressions, kept = tuple(values.values()), [found[name] for name in values]
    check_work([_flat(expressions)], ("derived",), limits)
    return Derived(target, *columns_for(kept, target.origin, derived), expressions)


def columns_for(
    quantities: Sequence[Quantity], origin: int, derived: Collection[str]
) -> tuple[tuple[str, ...], tuple[bool, ...]]:
    """Their names, and whether each is whole. Those that are `derived` count from 0 in any target."""
    names = (
        column_names(x.name, x.value.shape, origin * (x.name not in derived), x.axes) for x in quantities
    )
    return tuple(chain(*names)), tuple(x.whole for x in quantities for _ in range(x.value.size))


def lower_quantities(
    target: Target, given: Iterable[Quantity], derived: Mapping[str, str], random: Random, limits: Limits
) -> dict[str, Quantity]:
    """The given ones, and then these. Each may use the variables, the target's names, and those before it."""
    check_length(sum(map(len, derived.values())), ("derived",), limits)
    quantities = {quantity.name: quantity for quantity in given}
    variables = {variable.name: variable_input(variable) for variable in target.variables}
    names = Names(target.names).plus(variables)
    taken, budget = {*target.columns, *variables, *quantities, "chain", "draw"}, BuildBudget(limits)
    whole = {variable_input(variable) for variable in target.variables if variable.discrete}
    whole |= {quantity.value for quantity in quantities.values() if quantity.whole}
    values = {name: quantity.value for name, quantity in quantities.items()}
    meanings = {name: Meaning(axes=quantity.axes) for name, quantity in quantities.items()}
    for name, text in derived.items():
        source = Source(text, ("derived", name))
        check_name(name, source.loc)
        if name in taken:
            raise refuse(source.loc, f"There is a column called {name!r} already. Choose another name.")
        scope = Scope(source, budget, names, random, dict(values), whole=whole)
        scope.meanings.update(meanings.items())
        value = lower_derived(scope)
        values[name], meanings[name] = scope.checked(value), scope.meanings.get(name, Meaning())
    _find_whole([values[name] for name in derived], whole)
    return quantities | {x: Quantity(x, values[x], values[x] in whole, meanings[x].axes) for x in derived}


def _kept(values: Values, keep: Sequence[str] | None, variables: Collection[str]) -> Values:
    """Variables are always stored, so naming one changes nothing."""
    for number, name in enumerate(keep or ()):
        if name not in values and name not in variables:
            hint = suggest(name, values) or (f" There are: {', '.join(values)[:500]}." if values else "")
            raise refuse(("keep", number), f"There is no derived quantity {name[:100]!r}.{hint}")
    return {name: value for name, value in values.items() if keep is None or name in keep}


def _check_columns(target: Target, values: Values, derived: Collection[str], limits: Limits) -> None:
    count = target.dimensions
    for name, value in values.items():
        if (count := count + value.size) > limits.max_columns:
            raise refuse(
                ("derived", name) if name in derived else ("keep",),
                f"With {name!r} there are {count:,} columns, and the limit is {limits.max_columns:,}. "
                'Name the quantities to store in "keep".',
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
