"""Loops. A body is lowered once, and becomes array work except where its iterations depend on each other.

`passes` lowers it, `dependences` and `dataflow` find its recurrences, `sweep` builds those and batches the
rest, and `outcomes` says what that leaves. `counted` and `uncounted` put these together.
"""

from collections.abc import Callable

from hastings_sampler import graph
from hastings_sampler.graph import Node, Values
from hastings_sampler.language.branches import BROKEN, CONTINUED
from hastings_sampler.language.expressions import Lowering
from hastings_sampler.language.functions import known_integer
from hastings_sampler.language.loops.counted import lower_counted
from hastings_sampler.language.loops.passes import Repetition, changed_by
from hastings_sampler.language.loops.uncounted import lower_uncounted
from hastings_sampler.language.scope import LowerBlock, Scope
from hastings_sampler.language.source import LanguageError, blaming
from hastings_sampler.language.syntax import Expression, Loop, While

__all__ = ["changed_by", "lower_loop"]


def lower_loop(scope: Scope, loop: Loop | While, lower_block: LowerBlock) -> None:
    key = None if scope.random is None else scope.random.fork().key
    # The flags of a loop around this one wait for it to end.
    waiting = {
        flag: (scope.assigned[flag], scope.levels[flag])
        for flag in (BROKEN, CONTINUED)
        if flag in scope.assigned
    }
    scope.bind(BROKEN, graph.constant(0.0))
    try:
        if isinstance(loop, Loop):
            _lower_for(
                scope,
                loop,
                lambda indices, holds: Repetition(
                    loop.range.span, loop.body, lower_block, indices, key, holds
                ),
            )
        else:
            lower_uncounted(
                scope,
                Repetition(
                    loop.condition.span,
                    loop.body,
                    lower_block,
                    lambda _: {},
                    key,
                    lambda inner, _: Lowering(inner).condition(loop.condition),
                ),
            )
    finally:
        for flag in (BROKEN, CONTINUED):
            scope.assigned.pop(flag, None)
        for flag, (value, level) in waiting.items():
            scope.assigned[flag], scope.levels[flag] = value, level


def _lower_for(scope: Scope, loop: Loop, repetition: Callable[..., Repetition]) -> None:
    name, arguments = loop.index.name, loop.range.positional
    if name in scope.assigned or name in scope.indices or (name in scope.given and not scope.calls):
        raise LanguageError(
            loop.index.span, f"`{name}` is in use already. Give the loop's index another name."
        )
    lowering = Lowering(scope)
    ends = [_end(lowering, argument) for argument in arguments[:2]]
    start, stop = ends if len(ends) == 2 else (graph.constant(0.0), ends[0])
    with blaming(arguments[-1].span):
        step = (
            known_integer(scope.iterations.steady(lowering.real(arguments[2])), "The step")
            if len(arguments) == 3
            else 1
        )
        if not step:
            raise ValueError("The step can't be 0.")
    count = scope.iterations.steady(graph.maximum(-graph.floor((start - stop) / float(step)), 0.0))

    def indices(number: Node) -> Values:
        return {name: start + float(step) * number}

    if scope.iterations.grid(count) is None:
        lower_uncounted(scope, repetition(indices, lambda _, number: number < count))
    else:
        lower_counted(scope, repetition(indices, None), count)


def _end(lowering: Lowering, argument: Expression) -> Node:
    end = lowering.real(argument)
    if end.shape:
        raise LanguageError(argument.span, "A loop's bound must be one number.")
    whole = graph.equal(graph.floor(end), end) & (abs(end) < 2.0**52)
    lowering.scope.insist(argument.span, whole, "a loop's bound must be a whole number")
    return graph.where(whole, end, 0.0)
