"""Targets that are Stan programs. Their blocks are lowered in turn, into one scope."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.constraints import VariableType
from hastings_sampler.density.target import Quantity, Target
from hastings_sampler.density.variables import (
    Variable,
    check_inhabited,
    declare,
    variable_input,
)
from hastings_sampler.errors import refuse
from hastings_sampler.graph import Node, Random, Shape
from hastings_sampler.language.budget import BuildBudget, check_work
from hastings_sampler.language.functions import known_integer
from hastings_sampler.language.names import Names
from hastings_sampler.language.programs import lower_expression, lower_statements, refuse_failures
from hastings_sampler.language.scope import Scope
from hastings_sampler.language.source import LanguageError, Source, blaming
from hastings_sampler.language.syntax import Expression
from hastings_sampler.limits import Limits
from hastings_sampler.stan import data
from hastings_sampler.stan.declarations import Declared
from hastings_sampler.stan.program import Block, translate
from hastings_sampler.table import Table
from hastings_sampler.targets.spec import TargetSpec
from hastings_sampler.targets.written import target_of


def stan_target(spec: TargetSpec, table: Table | None, limits: Limits) -> Target:
    source = Source(spec.stan or "", ("target", "stan"))
    blocks = translate(source, limits)
    (key,) = graph.stream_keys(0, "transformed data", [0])
    scope = Scope(source, BuildBudget(limits), Names({}), Random(graph.data(key)))
    with source.reporting():
        lower_statements(scope, blocks["functions"].statements)
        for each in blocks["data"].variables:
            _read(scope, each, spec.data, table or {})
        _run(scope, blocks["transformed data"], at_once=True)
        scope = replace(_fork(scope), random=None)
        variables = _parameters(scope, blocks["parameters"].variables)
        _run(scope, blocks["transformed parameters"])
        before_model = _fork(scope)
        lower_statements(scope, blocks["model"].statements)
        refuse_failures(scope)
    return replace(
        target_of(scope, variables),
        names=Names(before_model.assigned),
        quantities=partial(_quantities, before_model, blocks),
        origin=1,
    )


def _fork(scope: Scope) -> Scope:
    """With the same names, and no terms."""
    return scope.inner({}, scope.iterations)


def _nan_unless(holds: Node, value: Node) -> Node:
    return value if holds.value else graph.where(holds, value, np.nan)


def _value(scope: Scope, expression: Expression) -> Node:
    """NaN if a check on it fails."""
    own = replace(scope, terms=[])
    value = lower_expression(own, expression)
    return _nan_unless(own.sound, value)


def _public(declared: Declared) -> str:
    """Every job has a column `log_density` already, and no name in a program can end in `__`."""
    return declared.name.name + "__" * (declared.name.name == "log_density")


def _shape(scope: Scope, declared: Declared) -> Shape:
    shape = []
    for size in declared.layout.sizes:
        with blaming(size.span):
            shape.append(known_integer(_value(scope, size), "A size"))
        if shape[-1] < 0:
            raise LanguageError(size.span, f"A size can't be negative, and this is {shape[-1]}.")
    scope.budget.allow(declared.name.span, tuple(shape))
    return tuple(shape)


def _variable(scope: Scope, declared: Declared, shape: Shape) -> Variable:
    bounds = {}
    for keyword, expression in declared.layout.bounds.items():
        bounds[keyword] = bound = _value(scope, expression)
        if bound.shape != shape[len(shape) - bound.ndim :]:
            message = f"`{keyword}` has size {list(bound.shape)}, and the variable {list(shape)}."
            raise LanguageError(expression.span, message)
    with blaming(declared.name.span):
        return declare(_public(declared), shape, cast(VariableType, declared.layout.constraint), **bounds)


def _read(scope: Scope, declared: Declared, given: dict[str, Any], table: Table) -> None:
    name, shape = declared.name, _shape(scope, declared)
    with blaming(name.span):
        value = data.read(name.name, shape, whole=declared.layout.word == "int", data=given, table=table)
    scope.assigned[name.name] = graph.data(value)
    _check(scope, declared, at_once=True)


def _check(scope: Scope, declared: Declared, *, at_once: bool) -> None:
    """A value outside its constraints is refused `at_once`, or else rejected."""
    name, value = declared.name, graph.convert(scope.assigned[declared.name.name], "real")
    if declared.layout.constraint == "real" and not declared.layout.bounds.keys() & {"lower", "upper"}:
        return
    variable = _variable(scope, declared, value.shape)
    if value.value is not None:
        scope.budget.store(name.span, value.size)
        scope.budget.allow(name.span, (), value.size * value.shape[-1] / 3 if len(variable.event) == 2 else 0)
    holds = variable.contains(value, closed=True)
    rule = variable.rule.replace("> ", ">= ").replace("< ", "<= ")
    if not at_once or holds.value is None:
        scope.check(name.span, holds, "zero", f"this must be {rule}")
    elif not holds.value:
        with blaming(name.span):
            if variable.type == "real":
                lower, upper = variable.limits
                inside = np.asarray(((value >= lower) & (value <= upper)).value)
                data.refuse_unless(inside, name.name, np.asarray(value.value), rule)
            raise ValueError(f"`{name.name}` must be {rule}.")


def _run(scope: Scope, block: Block, *, at_once: bool = False) -> None:
    lower_statements(scope, block.statements)
    if at_once:
        refuse_failures(scope)
    for declared in block.variables:
        _check(scope, declared, at_once=at_once)


def _parameters(scope: Scope, declarations: Sequence[Declared]) -> tuple[Variable, ...]:
    variables, count, limits = [], 0, scope.budget.limits
    for declared in declarations:
        shape = _shape(scope, declared)
        if (count := count + math.prod(shape)) > limits.max_dimensions:
            message = f"The parameters have {count:,} elements, and the limit is {limits.max_dimensions:,}."
            raise LanguageError(declared.name.span, message)
        variable = _variable(scope, declared, shape)
        with blaming(declared.name.span):
            check_inhabited(variable)
        scope.assigned[declared.name.name] = variable_input(variable)
        variables.append(variable)
    if not any(variable.independent.any() for variable in variables):
        raise refuse(
            scope.source.loc, "The program has no parameters that can vary, so there is nothing to sample."
        )
    check_work([node for variable in variables for node in variable.expressions], scope.source.loc, limits)
    return tuple(variables)


def _quantities(before: Scope, blocks: dict[str, Block], random: Random) -> list[Quantity]:
    """As in Stan, a draw whose generated quantities fail a check has NaN for them all."""
    transformed, generated = blocks["transformed parameters"], blocks["generated quantities"]
    scope = replace(_fork(before), budget=BuildBudget(before.budget.limits), random=random)
    with scope.source.reporting():
        _run(scope, generated)
    sound = scope.sound
    return [_quantity(scope, each, graph.constant(True)) for each in transformed.variables] + [
        _quantity(scope, each, sound) for each in generated.variables
    ]


def _quantity(scope: Scope, declared: Declared, sound: Node) -> Quantity:
    name = declared.name.name
    value = _nan_unless(sound, graph.convert(scope.assigned[name], "real"))
    return Quantity(_public(declared), value, declared.layout.word == "int")
