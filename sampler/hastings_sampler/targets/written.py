"""Targets that are written in the language."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hastings_sampler import graph
from hastings_sampler.codegen import Occasional
from hastings_sampler.density.target import Target, variable_input
from hastings_sampler.density.variables import Variable
from hastings_sampler.distributions import Distribution
from hastings_sampler.errors import Location
from hastings_sampler.graph import Array, Node, Values
from hastings_sampler.language.budget import BuildBudget, check_work
from hastings_sampler.language.programs import lower_expression, lower_log, lower_model, read_expression
from hastings_sampler.language.scope import Scope, Term
from hastings_sampler.language.source import Source
from hastings_sampler.limits import Limits
from hastings_sampler.table import Table
from hastings_sampler.targets.declarations import declared_data, declared_variables
from hastings_sampler.targets.spec import TargetSpec

Sampled = Sequence[tuple[Node, Distribution]]


def written_target(spec: TargetSpec, table: Table | None, limits: Limits, loc: Location = ()) -> Target:
    """`loc` is where faults in the text are reported, if not at its own field."""
    data = declared_data(spec, table, limits)
    variables, data = declared_variables(spec, data, limits)
    form = next(form for form in ("model", "density", "log_density") if getattr(spec, form) is not None)
    source = Source(getattr(spec, form), loc or ("target", form))
    scope = Scope(source, BuildBudget(limits), data.plus({v.name: variable_input(v) for v in variables}))
    negative = None
    if form == "model":
        lower_model(scope, [variable.name for variable in variables])
    else:
        negative = _lower_formula(scope, is_log=form == "log_density")
    return replace(target_of(scope, variables, negative), names=scope.names())


def target_of(scope: Scope, variables: tuple[Variable, ...], negative: Node | None = None) -> Target:
    """The target whose log density is the scope's terms. `negative` holds where a `density` is."""
    source, negative = scope.source, graph.constant(False) if negative is None else negative
    added = [term.value for term in scope.terms if term.effect == "add"]
    formula = scope.checked(sum(added, graph.constant(0.0)))
    check_work([formula], source.loc, scope.budget.limits)
    explanation = _Explanation(
        Target(variables, formula, as_written=formula), source, scope.terms, scope.sampled, negative
    )
    return Target(
        variables,
        graph.simplify(formula),
        explain=explanation,
        faults=explanation.faults,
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
        if violation := self.target.violation(values):
            return violation
        for variable in self.target.variables:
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
        return graph.stabilised([count])[0]

    def _missing_type(self, variable: Variable, value: Node) -> str:
        for prior in _priors(variable, self.sampled):
            wanted = prior.variable_type
            if variable.type == "real" and not Variable("", value.shape, wanted).contains(value).value:
                fix = (
                    f"declare it as `{wanted}`"
                    if "stan" in self.source.loc
                    else f'give it "type": "{wanted}"'
                )
                return f"As {variable.name} has a {prior.name} distribution, {fix}."
        return ""

    def _at(self, values: Values, nodes: Sequence[Node]) -> list[float]:
        inputs = {
            variable_input(v).attr[0]: np.asarray(values[v.name].value)[None] for v in self.target.variables
        }
        found = Occasional({str(number): node for number, node in enumerate(graph.stabilised(nodes))})(inputs)
        return [float(value[0]) for value in found.values()]


def _fault(log_density: float, negative: bool) -> str:
    if np.isnan(log_density):
        return "the density is NaN: a parameter is invalid, or a function is outside its domain"
    if log_density < 0:
        return "the density is zero"
    return "the density is negative" if negative else "the log density is +inf"
