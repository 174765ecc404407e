"""The variables and the data that a spec declares."""

import math
from dataclasses import replace

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.variables import Variable, check_inhabited, declare, variable_input
from hastings_sampler.errors import Location, refuse
from hastings_sampler.graph import Node
from hastings_sampler.language.budget import BuildBudget, check_length, check_work
from hastings_sampler.language.expressions import Lowering
from hastings_sampler.language.factors import column_in
from hastings_sampler.language.functions.base import known_length
from hastings_sampler.language.meanings import PLAIN, Meaning
from hastings_sampler.language.names import Names
from hastings_sampler.language.programs import lower_expression, read_expression
from hastings_sampler.language.scope import Scope, check_name
from hastings_sampler.language.source import Source, blaming
from hastings_sampler.language.syntax import Name
from hastings_sampler.limits import MAX_AXES, Limits
from hastings_sampler.table import Column, Table
from hastings_sampler.targets.rows import columns_of
from hastings_sampler.targets.spec import TargetSpec
from hastings_sampler.targets.variables import EXPRESSIONS, VariableSpec

_VARIABLES = ("target", "variables")
_LONGEST_LABEL = 500


def declared_variables(spec: TargetSpec, data: Names, limits: Limits) -> tuple[tuple[Variable, ...], Names]:
    """The variables, and the data with the meanings that the variables' shapes add."""
    specs = spec.variables or [VariableSpec(name="x")]
    texts = (text for x in specs for text in (*x.shape, *(getattr(x, field) for field in EXPRESSIONS)))
    check_length(sum(len(text) for text in texts if isinstance(text, str)), _VARIABLES, limits)
    budget, meanings = BuildBudget(limits), dict[str, Meaning]()
    specs = [_shaped(each, (*_VARIABLES, n, "shape"), data, budget, meanings) for n, each in enumerate(specs)]
    _check_sizes(specs, limits)
    data = data.plus({}, meanings=meanings)
    return _variables(specs, data, budget), data


def _shaped(
    spec: VariableSpec, loc: Location, data: Names, budget: BuildBudget, meanings: dict[str, Meaning]
) -> VariableSpec:
    """With a number for each axis. Their names are added to `meanings`."""
    found = [
        _axis(axis, (*loc, number), data, budget, meanings) if isinstance(axis, str) else axis
        for number, axis in enumerate(spec.shape)
    ]
    axes = tuple(None if isinstance(axis, int) else tuple(axis) for axis in found)
    if (longest := max((len(x) for axis in axes for x in axis or ()), default=0)) > _LONGEST_LABEL:
        raise refuse(loc, f"A level has {longest:,} characters, and the limit is {_LONGEST_LABEL:,}.")
    if any("\0" in label for axis in axes for label in axis or ()):
        raise refuse(loc, "A level holds a zero byte, which no file of draws could hold.")
    meanings[spec.name] = Meaning(axes=axes) if any(axes) else PLAIN
    return spec.model_copy(update={"shape": [x if isinstance(x, int) else len(x) for x in found]})


def _axis(
    text: str, loc: Location, data: Names, budget: BuildBudget, meanings: dict[str, Meaning]
) -> int | tuple[str, ...]:
    """One number is a length, and a column gives its levels."""
    scope = Scope(Source(text, loc), budget, data)
    expression, lowering = read_expression(scope.source, budget.limits), Lowering(scope)
    with scope.source.reporting(), blaming(expression.span):
        if not lowering.padded(expression).shape:
            return known_length(lowering.real(expression))
        meaning = scope.meaning(expression)
        whole = meaning.column if isinstance(expression, Name) else None
        if whole and whole.type == "real":
            raise ValueError(f"Levels are text, ids or dates. For other numbers, write `factor({text})`.")
        levels = (whole.as_factor() if whole else column_in(lowering, expression)).levels
    if isinstance(expression, Name) and whole and not meaning.factor:
        meanings[expression.name] = replace(meaning, ids=levels)
    return levels


def _variables(specs: list[VariableSpec], data: Names, budget: BuildBudget) -> tuple[Variable, ...]:
    names = data.plus({each.name: variable_input(Variable(each.name, tuple(each.shape))) for each in specs})
    earlier, variables = set[Node](), list[Variable]()
    for number, each in enumerate(specs):
        loc = (*_VARIABLES, number)
        check_name(each.name, (*loc, "name"))
        given = {field: _read(getattr(each, field), (*loc, field), names, budget) for field in EXPRESSIONS}
        try:
            variable = declare(each.name, tuple(each.shape), each.type, **given)
            check_inhabited(variable)
        except ValueError as error:
            raise refuse(loc, str(error)) from None
        if not variable.parents <= earlier:
            later = next(other.name for other in specs[number:] if names[other.name] in variable.parents)
            rule = "A bound, offset or multiplier may use only the variables before its own"
            raise refuse(loc, f"{rule}, and those of {each.name} use {later}.")
        earlier.add(variable_input(variable))
        variables.append(replace(variable, axes=data.meaning(each.name).axes))
    if not any(np.isnan(variable.constants).any() for variable in variables):
        raise refuse(_VARIABLES, "No element of the variables can vary, so there is nothing to sample.")
    check_work([node for variable in variables for node in variable.expressions], _VARIABLES, budget.limits)
    return tuple(variables)


def _check_sizes(specs: list[VariableSpec], limits: Limits) -> None:
    seen = set[str]()
    for number, each in enumerate(specs):
        if each.name in seen:
            raise refuse((*_VARIABLES, number, "name"), f"The variable {each.name!r} is declared twice.")
        seen.add(each.name)
        if (
            not (size := math.prod(each.shape))
            and math.prod(filter(None, each.shape)) > limits.max_dimensions
        ):
            message = (
                f"This has {size} elements, but its other axes pass the limit of {limits.max_dimensions:,}."
            )
            raise refuse((*_VARIABLES, number, "shape"), message)
    if (count := sum(math.prod(each.shape) for each in specs)) > limits.max_dimensions:
        message = f"The variables have {count:,} coordinates, and the limit is {limits.max_dimensions:,}."
        raise refuse(_VARIABLES, message)


def _read(value: str | float | None, loc: Location, names: Names, budget: BuildBudget) -> Node | None:
    if not isinstance(value, str):
        return None if value is None else graph.data(value)
    scope = Scope(Source(value, loc), budget, names)
    return scope.checked(lower_expression(scope, read_expression(scope.source, budget.limits)))


def declared_data(spec: TargetSpec, table: Table | None, limits: Limits) -> Names:
    """The spec's data and the dataset's columns. A declared variable hides a column of the same name."""
    columns = table or {}
    if not spec.variables and ("x" in spec.data or "x" in columns):
        message = 'Without "variables" the variable is x, but x is data too. Declare the variables.'
        raise refuse(("target", "variables"), message)
    declared = {variable.name for variable in spec.variables or []}
    for name, value in spec.data.items():
        loc = ("target", "data", name)
        check_name(name, loc)
        if name in declared or name in columns:
            other = "a variable" if name in declared else "a column of the dataset"
            raise refuse(loc, f"{name!r} is data and also {other}. Rename one of them.")
        array = value.values if isinstance(value, Column) else value
        if array.size > limits.max_elements or array.ndim > MAX_AXES:
            raise refuse(
                loc, f"An array is past the limit of {limits.max_elements:,} elements or {MAX_AXES} axes."
            )
    known = columns_of(spec, table)
    arrays = {name: graph.data(value) for name, value in spec.data.items() if name not in known}
    return Names(arrays, known)
