"""The `ode` statement: its block becomes a function of time and state for the solver."""

from dataclasses import replace

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node, Values
from hastings_sampler.language.budget import too_much_work
from hastings_sampler.language.expressions import Lowering
from hastings_sampler.language.scope import LowerBlock, Scope, stand_in
from hastings_sampler.language.solver import explicit
from hastings_sampler.language.solver.solve import Effort, solve
from hastings_sampler.language.solver.system import System
from hastings_sampler.language.source import LanguageError, Span
from hastings_sampler.language.syntax import Assignment, If, Loop, Ode, Rate, While

# The error that a step may make in each element, as a part of it. Rounding is too near below the least.
TOLERANCE, _LEAST_TOLERANCE = 1e-6, 1e-13
UNSOLVED = "the ODE could not be solved"
# A solve fails after so many steps. One is refused if the limit on work would leave it fewer than the least.
_STEPS, _LEAST_STEPS = 100_000, 1_000
_ONLY_RATES = "An `ode` block holds only rates, `u' = ...`, and the assignments that lead to them."


def lower_ode(scope: Scope, ode: Ode, lower_block: LowerBlock) -> None:
    lowering = Lowering(scope)
    _check_names(scope, ode)
    start = {state.name.name: lowering.real(state.value) for state in ode.states}
    times, trimmed = lowering.repeating_last(ode.times, lowering.real(ode.time.value))
    begin = _begin(lowering, ode, times)
    time = stand_in("time")
    state = {name: stand_in(f"state {name}", value.shape) for name, value in start.items()}
    rates = _rates(scope, ode, {ode.time.name.name: time} | state, lower_block)
    solution = solve_checked(scope, ode.span, System.of(time, state, rates), start, begin, times)
    for each in ode.states:
        scope.assign(each.name, trimmed(solution[each.name.name]))


def solve_checked(
    scope: Scope,
    span: Span,
    system: System,
    start: Values,
    begin: Node,
    times: Node,
    tolerance: float = TOLERANCE,
    steps: float = 0,
) -> Values:
    """Each state at the times, along a new first axis. It may take `steps` more than usual."""
    limits = scope.budget.limits
    if not (times.size and system.size):
        return {name: graph.zeros(times.shape + value.shape) for name, value in start.items()}
    for value in start.values():
        scope.budget.allow(span, times.shape + value.shape)
    work = 10 * limits.max_work / max(scope.iterations.count, 1)
    if (least := (_LEAST_STEPS + times.size) * explicit.work(system)) > work:
        raise LanguageError(span, too_much_work(least * scope.iterations.count / 10, limits))
    tolerance = min(max(tolerance, _LEAST_TOLERANCE), TOLERANCE)
    effort = Effort(tolerance, (_STEPS + 10 * times.size) * (TOLERANCE / tolerance) ** 0.2 + steps, work)
    posed = graph.all_true(_in_order(begin, times))
    for value in start.values():
        scope.check(span, ~graph.is_nan(value), "undefined", "a first value is NaN")
        posed &= ~graph.any_true(graph.is_nan(value))
    solution, solved = solve(system, start, begin, times, effort, scope.active & posed)
    fine, *values = scope.settled(span, [solved | ~posed, *solution.values()])
    scope.check(span, fine, "undefined", UNSOLVED)
    return dict(zip(solution, values, strict=True))


def check_times(scope: Scope, span: Span, begin: Node, times: Node) -> None:
    rule = "the times must be finite and increasing, and none before the first time"
    scope.insist(span, _in_order(begin, times), rule)


def _in_order(begin: Node, times: Node) -> Node:
    gaps = times - graph.concatenate([begin[None], times])[:-1]
    return (gaps >= 0) & (gaps < np.inf)


def _check_names(scope: Scope, ode: Ode) -> None:
    seen = set()
    for name in (each.name for each in (ode.time, *ode.states)):
        if name.name in seen:
            raise LanguageError(name.span, f"`{name.name}` is declared twice in this `ode`.")
        seen.add(name.name)
    for state in ode.states:
        scope.check_assignable(state.name)


def _begin(lowering: Lowering, ode: Ode, times: Node) -> Node:
    begin = lowering.real(ode.time.value)
    if begin.shape:
        raise LanguageError(ode.time.value.span, "The first time must be one number.")
    if times.ndim != 1:
        raise LanguageError(ode.times.span, f"The times must be a vector, not shape {list(times.shape)}.")
    check_times(lowering.scope, ode.times.span, begin, times)
    return begin


def _rates(scope: Scope, ode: Ode, names: Values, lower_block: LowerBlock) -> Values:
    """Each state's rate of change. In the block, the time and the states hide other uses of their names."""
    inner = replace(scope.inner(names, scope.iterations), random=None)
    states = [state.name.name for state in ode.states]
    rates: Values = {}
    for statement in ode.body:
        if isinstance(statement, Assignment | Loop | If | While):
            lower_block(inner, [statement])
        elif not isinstance(statement, Rate):
            raise LanguageError(statement.span, _ONLY_RATES)
        elif (name := statement.name.name) not in states or name in rates:
            raise LanguageError(statement.name.span, f"Give one rate for each of {', '.join(states)}.")
        else:
            rates[name] = Lowering(inner).real(statement.value)
            if rates[name].shape not in ((), names[name].shape):
                shapes = f"{list(names[name].shape)}, but its rate has shape {list(rates[name].shape)}"
                raise LanguageError(statement.value.span, f"`{name}` has shape {shapes}.")
    for term in inner.terms:
        if term.effect == "add":
            raise LanguageError(term.span, _ONLY_RATES)
    for state in ode.states:
        if state.name.name not in rates:
            raise LanguageError(state.name.span, f"The block needs the rate `{state.name.name}' = ...`.")
    return {name: graph.broadcast(inner.checked(rates[name]), names[name].shape) for name in states}
