"""Loops. A body is lowered once, and becomes array work except where its iterations depend on each other.

`tracing` lowers it, `dependences` and `dataflow` find its recurrences, `sweep` builds those and batches the
rest, and `outcomes` says what that leaves. `counted` and `uncounted` put these together.
"""

from dataclasses import replace
from functools import partial

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.language.branches import BROKEN, CONTINUED, RETURNED
from hastings_sampler.language.expressions import Lowering
from hastings_sampler.language.functions import known_integer
from hastings_sampler.language.loops.counted import lower_counted
from hastings_sampler.language.loops.tracing import Repetition, changed_by
from hastings_sampler.language.loops.uncounted import lower_uncounted
from hastings_sampler.language.scope import LowerBlock, Scope
from hastings_sampler.language.source import LanguageError, blaming
from hastings_sampler.language.syntax import Expression, Loop, Return, While, flattened

__all__ = ["changed_by", "lower_loop"]


def lower_loop(scope: Scope, loop: Loop | While, lower_block: LowerBlock) -> None:
    for statement in flattened(loop.body):
        if isinstance(statement, Return) and RETURNED not in scope.assigned:
            raise LanguageError(statement.span, "`return` belongs inside a function.")
    key = None if scope.random is None else scope.random.fork().key
    with scope.hiding([BROKEN, CONTINUED]):
        scope.bind(BROKEN, graph.constant(0.0))
        if isinstance(loop, While):
            repetition = Repetition(loop.condition.span, loop.body, lower_block, key)
            lower_uncounted(scope, replace(repetition, condition=partial(_holds, loop.condition)))
            return
        start, count, step = _range(scope, loop)
        repetition = Repetition(loop.range.span, loop.body, lower_block, key, (loop.index.name, start, step))
        if scope.iterations.grid(count) is None:
            lower_uncounted(scope, replace(repetition, condition=lambda _, number: number < count))
        else:
            lower_counted(scope, repetition, count)


def _holds(condition: Expression, scope: Scope, number: Node) -> Node:
    return Lowering(scope).condition(condition)


def _range(scope: Scope, loop: Loop) -> tuple[Node, Node, float]:
    """The first index, the count and the step."""
    name, arguments = loop.index.name, loop.range.positional
    if name in scope.assigned or name in scope.indices or (name in scope.given and not scope.calls):
        raise LanguageError(
            loop.index.span, f"`{name}` is in use already. Give the loop's index another name."
        )
    lowering, steady, step = Lowering(scope), scope.iterations.steady, 1.0
    ends = [_end(lowering, argument) for argument in arguments[:2]]
    start, stop = ends if len(ends) == 2 else (graph.constant(0.0), ends[0])
    for argument in arguments[2:]:
        with blaming(argument.span):
            if not (step := float(known_integer(steady(lowering.real(argument)), "The step"))):
                raise ValueError("The step can't be 0.")
    return start, steady(graph.maximum(-graph.floor((start - stop) / step), 0.0)), step


def _end(lowering: Lowering, argument: Expression) -> Node:
    end = lowering.real(argument)
    if end.shape:
        raise LanguageError(argument.span, "A loop's bound must be one number.")
    whole = graph.is_whole(end) & (abs(end) < 2.0**52)
    lowering.scope.insist(argument.span, whole, "a loop's bound must be a whole number")
    return graph.where(whole, end, 0.0)
