"""Targets that are written in the language."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hastings_sampler import graph
from hastings_sampler.codegen import Occasional
from hastings_sampler.density.target import Target, variable_input
from hastings_sampler.density.variables import Variable
from hastings_sampler.distributions import Distribution
from hastings_sampler.errors import Location, refuse
from hastings_sampler.graph import Array, Node, Values
from hastings_sampler.language.programs import (
    check_work,
    lower_expression,
    lower_log,
    lower_model,
    read_expression,
)
from hastings_sampler.language.scope import BuildBudget, Names, Scope, Term, check_name
from hastings_sampler.language.source import Source
from hastings_sampler.limits import MAX_AXES, Limits
from hastings_sampler.table import Table
from hastings_sampler.targets.spec import TargetSpec

Sampled = Sequence[tuple[Node, Distribution]]


def declared_variables(spec: TargetSpec, limits: Limits) -> tuple[Variable, ...]:
    variables: dict[str, Variable] = {}
    for number, each in enumerate(spec.variables or []):
        loc = ("target", "variables", number, "name")
        check_name(each.name, loc)
        if each.name in variables:
            raise refuse(loc, f"The variable {each.name!r} is declared twice.")
        variables[each.name] = each.variable()
    if (count := sum(variable.size for variable in variables.values())) > limits.max_dimensions:
        message = f"The variables have {count:,} coordinates, and the limit is {limits.max_dimensions:,}."
        raise refuse(("target", "variables"), message)
    return tuple(variables.values()) or (Variable("x"),)


def declared_data(
    spec: TargetSpec, variables: Sequence[Variable], table: Table | None, limits: Limits
) -> Names:
    """The spec's data and the dataset's columns. A declared variable hides a column of the same name."""
    columns = dict(table or {})
    if not spec.variables and ("x" in spec.data or "x" in columns):
        message = 'Without "variables" the variable is x, but x is data too. Declare the variables.'
        raise refuse(("target", "variables"), message)
    declared = {variable.name for variable in variables}
    for name, value in spec.data.items():
        loc = ("target", "data", name)
        check_name(name, loc)
        if name in declared or name in columns:
            other = "a variable" if name in declared else "a column of the dataset"
            raise refuse(loc, f"{name!r} is data and also {other}. Rename one of them.")
        if value.size > limits.max_elements or value.ndim > MAX_AXES:
            raise refuse(
                loc, f"An array is past the limit of {limits.max_elements:,} elements or {MAX_AXES} axes."
            )
    values = {name: column.values for name, column in columns.items() if column.flaw is None} | spec.data
    return Names(
        {
            name: graph.data(np.asarray(value, float))
            for name, value in values.items()
            if name not in declared
        },
        {name: column.flaw for name, column in columns.items() if column.flaw is not None},
    )


def written_target(spec: TargetSpec, table: Table | None, limits: Limits, loc: Location = ()) -> Target:
    """`loc` is where faults in the text are reported, if not at its own field."""
    variables = declared_variables(spec, limits)
    data = declared_data(spec, variables, table, limits)
    form = next(form for form in ("model", "density", "log_density") if getattr(spec, form) is not None)
    source = Source(getattr(spec, form), loc or ("target", form))
    scope = Scope(source, BuildBudget(limits), data.plus({v.name: variable_input(v) for v in variables}))
    negative = graph.constant(False)
    if form == "model":
        lower_model(scope, [variable.name for variable in variables])
    else:
        negative = _lower_formula(scope, is_log=form == "log_density")
    added = [term.value for term in scope.terms if term.effect == "add"]
    formula = scope.checked(sum(added, graph.constant(0.0)))
    check_work([formula], source.loc, limits)
    explanation = _Explanation(
        Target(variables, formula, as_written=formula), source, scope.terms, scope.sampled, negative
    )
    names = data.plus(scope.assigned)
    return Target(
        variables,
        graph.simplify(formula),
        names,
        explanation,
        explanation.faults,
        latents=tuple(scope.latents),
        as_written=formula,
    )


def _priors(variable: Variable, sampled: Sampled) -> list[Distribution]:
    return [prior for value, prior in sampled if value is variable_input(variable)]


def _lower_formula(scope: Scope, *, is_log: bool) -> Node:
    """Adds the one term of a `density` or `log_density`, and gives whether the density is negative."""
    expression = read_expression(scope.source, scope.budget.limits)
    value, negative = (
        (lower_expression(scope, expression), graph.constant(False))
        if is_log
        else lower_log(scope, expression)
    )
    if value.size != 1:
        fix = "sum" if is_log else "prod"
        message = f"A density is one number, not shape {list(value.shape)}. Put its terms in `{fix}(...)`."
        raise scope.source.error(expression.span, message)
    scope.terms.append(Term(expression.span, graph.sum(graph.where(negative, np.inf, value))))
    return graph.any_true(negative)


@dataclass(frozen=True)
class _Explanation:
    """Says why the log density at a position is not finite."""

    target: Target
    source: Source
    terms: Sequence[Term]
    sampled: Sampled
    negative: Node

    def __call__(self, position: Array) -> str:
        values = self.target.split(graph.data(np.asarray(position, float)))
        for variable in self.target.variables:
            if not variable.contains(values[variable.name]).value:
                return f"The variable {variable.name} is outside its constraints: {_constraints(variable)}."
            if advice := self._missing_type(variable, values[variable.name]):
                return advice
        negative, *found = self._at(values, [self.negative, *(term.value for term in self.terms)])
        for effect in ("zero", "undefined", "add"):
            for term, value in zip(self.terms, found, strict=True):
                if term.effect == effect and not (np.isfinite(value) if effect == "add" else value == 0):
                    line = self.source.place(term.span)[0]
                    fault = term.reason or _fault(value, bool(negative))
                    return (
                        f"At line {line} of {self.source.loc[-1]}, `{self.source.quote(term.span)}`, {fault}."
                    )
        return ""

    def faults(self) -> Node:
        count = graph.constant(0.0)
        for term in self.terms:
            parts = term.value.args[0] if term.value.op == "sum" else term.value
            count += graph.sum(~(abs(parts) < np.inf)) if term.effect == "add" else term.value
        # How far an equation is from holding leads the search towards it.
        for equation in self.target.implied.equations:
            count += graph.sum(graph.log1p(abs(equation)))
        return count

    def _missing_type(self, variable: Variable, value: Node) -> str:
        for prior in _priors(variable, self.sampled):
            wanted = prior.variable_type
            if variable.type == "real" and not replace(variable, type=wanted).contains(value).value:
                return f'As {variable.name} has a {prior.name} distribution, give it "type": "{wanted}".'
        return ""

    def _at(self, values: Values, nodes: Sequence[Node]) -> list[float]:
        inputs = {
            variable_input(v).attr[0]: np.asarray(values[v.name].value)[None] for v in self.target.variables
        }
        found = Occasional({str(number): node for number, node in enumerate(nodes)})(inputs)
        return [float(value[0]) for value in found.values()]


def _fault(log_density: float, negative: bool) -> str:
    if np.isnan(log_density):
        return "the density is NaN: a parameter is invalid, or a function is outside its domain"
    if log_density < 0:
        return "the density is zero"
    return "the density is negative" if negative else "the log density is +inf"


def _constraints(variable: Variable) -> str:
    inclusive = "=" if variable.discrete else ""
    rules = {
        "integer": ["a whole number"],
        "ordered": ["increasing"],
        "simplex": ["positive, with a sum of 1"],
        "permutation": ["a permutation of 0, 1, 2, ..."],
    }.get(variable.type, [])
    rules += [f">{inclusive} {variable.lower:g}"] * (variable.lower > -np.inf)
    rules += [f"<{inclusive} {variable.upper:g}"] * (variable.upper < np.inf)
    return f"it must be {' and '.join(rules) or 'finite'}"
