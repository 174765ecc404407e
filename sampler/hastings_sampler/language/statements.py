"""A model's statements, each of which assigns a name or adds terms to the log density."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hastings_sampler import graph
from hastings_sampler.distributions import Distribution
from hastings_sampler.graph import Node
from hastings_sampler.language import access, branches, indexing, loops, ode, ragged, syntax
from hastings_sampler.language.definitions import Defined
from hastings_sampler.language.expressions import Lowering
from hastings_sampler.language.meanings import PLAIN, Meaning
from hastings_sampler.language.sampling import measured
from hastings_sampler.language.scope import Scope, Term, stand_in
from hastings_sampler.language.site import Site
from hastings_sampler.language.source import LanguageError, blaming
from hastings_sampler.language.syntax import Sampling, Statement


def lower_block(scope: Scope, statements: Sequence[Statement]) -> None:
    """The names that the statements declare stay in the scope."""
    for statement in statements:
        if isinstance(statement, syntax.Definition):
            scope.functions[statement.name.name] = Defined(statement, scope.source, scope.given, lower_body)
    for number, statement in enumerate(statements, 1):
        try:
            with blaming(statement.span):
                _lower(Lowering(scope), statement)
        except LanguageError as fault:
            if scope.faults is None or (isinstance(fault, ragged.RaggedError) and not fault.is_open):
                raise
            scope.faults.append(fault)
            _forget(scope, statement)
        flags = sorted(branches.exits([statement])) if number < len(statements) else []
        if flags and not branches.decided(scope, branches.running(scope.assigned, flags)):
            branches.unless_exited(
                scope, statement.span, flags, partial(lower_body, scope, statements[number:])
            )
            break


def lower_body(scope: Scope, statements: Sequence[Statement]) -> None:
    """The names that the statements declare end with them."""
    with scope.hiding([name.name for statement in statements for name in syntax.declared_by(statement)]):
        lower_block(scope, statements)


def _forget(scope: Scope, statement: Statement) -> None:
    """After a statement has failed on trial, nothing is known of what it would have changed."""
    for name in {*loops.changed_by([statement]), *branches.exits([statement])} & scope.assigned.keys():
        values, lengths = ragged.unpadded(scope.assigned[name])
        if name in scope.tracked:
            scope.store(name, stand_in("position"), stand_in("value"), access.Manner())
        else:
            scope.bind(name, ragged.padded(stand_in("value", values.shape), lengths))


def _lower(lowering: Lowering, statement: Statement) -> None:
    scope, span = lowering.scope, statement.span
    match statement:
        case syntax.Assignment():
            _assign(lowering, statement)
        case syntax.Declaration():
            scope.bind(statement.name.name, lowering.padded(statement.value))
        case Sampling():
            scope.add(
                Term(span, lowering.built(span, statement.operands, lambda each: _sampled(each, statement)))
            )
        case syntax.Increment():
            scope.add(Term(span, graph.sum(ragged.masked(lowering.numbers(statement.value), 0.0))))
        case syntax.Requirement():
            holds = graph.convert(ragged.masked(lowering.numbers(statement.condition), True), "boolean")
            scope.check(span, holds, "zero", statement.reason)
        case syntax.Ode():
            ode.lower_ode(scope, statement, lower_block)
        case syntax.Rate():
            raise LanguageError(span, "A rate of change belongs inside an `ode` block, outside its branches.")
        case _:
            _lower_control(lowering, statement)


def _assign(lowering: Lowering, statement: syntax.Assignment) -> None:
    scope, name = lowering.scope, statement.name
    scope.check_assignable(name)
    lowering.padded(statement.value)
    before, after = scope.meanings.get(name.name, PLAIN), scope.meaning(statement.value)
    same = not statement.element and before.is_like(after)
    if (before.factor or before.has_gaps) and not same:
        raise LanguageError(name.span, f"`{name.name}` holds text or gaps. Give this value a new name.")
    # A name that has had another value may hold either, so it can't be said to be a column.
    stays = same or name.name not in scope.assigned
    value = lowering.padded(statement.value) if stays else lowering.numbers(statement.value)
    if statement.element:
        indexing.replace_elements(
            lowering, name, statement.element, ragged.tightened(scope.iterations, value)
        )
    else:
        scope.assign(name, ragged.tightened(scope.iterations, value))
    axes = before.axes if statement.element else after.axes or before.axes
    scope.mean(name.name, replace(before if same else after, axes=axes) if stays else Meaning(axes=axes))


def _lower_control(lowering: Lowering, statement: Statement) -> None:
    scope = lowering.scope
    match statement:
        case syntax.Block():
            lower_body(scope, statement.body)
        case syntax.If():
            sides = (partial(lower_body, scope, side) for side in (statement.body, statement.otherwise))
            branches.branch(scope, statement.span, lowering.condition(statement.condition), *sides)
        case syntax.Loop() | syntax.While():
            loops.lower_loop(scope, statement, lower_body)
        case syntax.Perform():
            for name, value in zip(statement.names, lowering.results(statement.call), strict=False):
                scope.bind(name.name, value)
        case syntax.Return() | syntax.Break() | syntax.Continue():
            flag = branches.FLAGS[type(statement)]
            if flag not in scope.assigned:
                place = "a function" if flag == branches.RETURNED else "a loop"
                raise ValueError(f"`{type(statement).__name__.lower()}` belongs inside {place}.")
            for number, each in enumerate(statement.values if isinstance(statement, syntax.Return) else ()):
                scope.bind(f"{branches.RESULT} {number:04}", lowering.numbers(each))
            scope.bind(flag, graph.constant(1.0))


def _sampled(lowering: Lowering, statement: Sampling) -> Node:
    call = statement.distribution
    x, bound = measured(lowering, statement)
    meaning = lowering.scope.meaning(statement.value)
    inside = lowering.scope.iterations.foresee(bound.contains(x) | ~lowering.scope.active)
    if inside is not None and not inside.all():
        values = lowering.scope.iterations.foresee(x)
        example = ""
        if values is not None and values.shape == inside.shape:
            example = f", such as {values[~inside][0]:g} at position {np.flatnonzero(~inside)[0]}"
            if meaning.column and len(rows := np.flatnonzero(meaning.column.values == values[~inside][0])):
                example = f". {meaning.column.place(rows[0])} holds {values[~inside][0]:g}"
        raise LanguageError(
            statement.value.span, f"These data have values that `{call.function.name}` can't give{example}."
        )
    density = lowering.stored(statement.span, Site(lowering.scope, statement.span).sample(x, bound))
    _refuse_crossing(statement, x, bound, density)
    return graph.sum(density)


def _refuse_crossing(statement: Sampling, x: Node, bound: Distribution, density: Node) -> None:
    """A column against a row broadcasts to every pair, which counts each observation many times."""
    if density.size * math.prod(bound.event) > max(x.size, math.prod(bound.shape)):
        name = statement.distribution.function.name
        raise LanguageError(
            statement.span,
            f"The left side has shape {list(x.shape)} and the distribution {list(bound.shape)}, so each "
            "value would be paired with every parameter. Make a column flat with `[:, 0]`. "
            f"If you mean every pair, write `target += {name}_logpdf(...)`.",
        )
