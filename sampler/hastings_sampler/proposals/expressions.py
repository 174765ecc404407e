"""A proposal's expressions: text over `current` and the target's data, lowered once and then applied."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Target
from hastings_sampler.errors import Location, SpecError
from hastings_sampler.graph import Node, Random
from hastings_sampler.language.budget import BuildBudget, check_work
from hastings_sampler.language.names import Names
from hastings_sampler.language.programs import lower_expression, lower_log, read_expression
from hastings_sampler.language.scope import Scope
from hastings_sampler.language.source import Source
from hastings_sampler.language.syntax import Expression, Name
from hastings_sampler.limits import Limits

_KEY = graph.placeholder("proposal key", kind="integer")


@dataclass(frozen=True, eq=False)
class StateExpression:
    source: Source
    syntax: Expression
    value: Node
    # What stands for each position in `value`: a scalar if there is one coordinate.
    positions: dict[str, Node]

    def error(self, message: str) -> SpecError:
        return self.source.error(self.syntax.span, message)

    def uses(self, name: str) -> bool:
        return self.positions[name] in graph.ordered([self.value])

    @property
    def is_random(self) -> bool:
        return _KEY in graph.ordered([self.value])

    def at(self, random: Random | None = None, **positions: Node) -> Node:
        """The value at these flat positions."""
        given = {
            self.positions[name]: graph.reshape(x, self.positions[name].shape)
            for name, x in positions.items()
        }
        if random is not None:
            given[_KEY] = random.fork().key
        return graph.substitute([self.value], given)[0]


def read_state_expression(
    source: Source, target: Target, limits: Limits, *positions: str, draws: bool = False, log: bool = False
) -> StateExpression:
    """An expression of the named positions or, with `log`, the log of one."""
    shape = (target.dimensions,) if target.dimensions > 1 else ()
    stand_ins = {name: graph.placeholder(f"proposal {name}", shape) for name in positions}
    names = Names(target.names).known().plus(stand_ins)
    syntax = read_expression(source, limits)
    variables = {variable.name for variable in target.variables}
    for part in syntax.walk():
        if isinstance(part, Name) and part.name in variables and part.name not in names:
            message = "A proposal sees all the variables as one flat vector, `current`, and not by name."
            raise source.error(part.span, message)
    scope = Scope(source, BuildBudget(limits), names, Random(_KEY) if draws else None)
    if log:
        magnitude, negative = lower_log(scope, syntax)
        value = graph.where(negative, np.nan, magnitude)
    else:
        value = lower_expression(scope, syntax)
    [value] = graph.stabilised([scope.checked(value)])
    check_work([value], source.loc, limits)
    return StateExpression(source, syntax, value, stand_ins)


def expression_of_current(text: str, loc: Location, target: Target, limits: Limits) -> Callable[[Node], Node]:
    expression = read_state_expression(Source(text, loc), target, limits, "current")
    return lambda current: expression.at(current=current)
