"""A model's statements, each of which assigns a name or adds terms to the log density."""

import math
from collections.abc import Sequence

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Latent
from hastings_sampler.distributions import Distribution
from hastings_sampler.graph import Node
from hastings_sampler.language import calls, indexing, loops, ode
from hastings_sampler.language.expressions import Lowering
from hastings_sampler.language.scope import Scope, Term
from hastings_sampler.language.source import LanguageError, blaming
from hastings_sampler.language.syntax import (
    Assignment,
    Increment,
    Loop,
    Ode,
    Requirement,
    Sampling,
    Statement,
)


def lower_block(scope: Scope, statements: Sequence[Statement]) -> None:
    for statement in statements:
        with blaming(statement.span):
            _lower(Lowering(scope), statement)


def _lower(lowering: Lowering, statement: Statement) -> None:
    scope = lowering.scope
    match statement:
        case Assignment():
            scope.check_assignable(statement.name)
            value = lowering.value(statement.value)
            if statement.element:
                value = indexing.replace_elements(lowering, statement.element, value)
            scope.assign(statement.name, value)
        case Sampling():
            scope.terms.append(Term(statement.span, graph.sum(_log_density(lowering, statement))))
        case Increment():
            scope.terms.append(Term(statement.span, graph.sum(lowering.real(statement.value))))
        case Requirement():
            scope.check(
                statement.span, lowering.truth(statement.condition), "zero", "this condition is false"
            )
        case Loop():
            loops.lower_loop(scope, statement, lower_block)
        case Ode():
            ode.lower_ode(scope, statement, lower_block)
        case _:
            raise LanguageError(statement.span, "A rate of change belongs inside an `ode` block.")


def _log_density(lowering: Lowering, statement: Sampling) -> Node:
    call = statement.distribution
    x = lowering.real(statement.value)
    bound = calls.bind(
        lowering, call.span, calls.distribution_named(call), call.positional, call.named, x.shape
    )
    inside = lowering.scope.iterations.foresee(bound.contains(x))
    if inside is not None and not inside.all():
        values = lowering.scope.iterations.foresee(x)
        example = ""
        if values is not None and values.shape == inside.shape:
            example = f", such as {values[~inside][0]:g} at position {np.flatnonzero(~inside)[0]}"
        raise LanguageError(
            statement.value.span, f"These data have values that `{call.function.name}` can't give{example}."
        )
    density = lowering.stored(statement.span, bound.log_density(x))
    _refuse_crossing(statement, x, bound, density)
    if not lowering.scope.indices:
        lowering.scope.sampled.append((x, bound))
    if bound.location_and_scale and density.shape == x.shape and not lowering.scope.indices:
        location, scale = (getattr(bound, name) for name in bound.location_and_scale)
        if scale.value is None:
            lowering.scope.latents.append(Latent(x, location, scale))
    return density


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
