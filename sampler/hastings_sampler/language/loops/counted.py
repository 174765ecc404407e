"""Loops whose counts data and the loops around them decide."""

import math

from hastings_sampler import graph
from hastings_sampler.graph import Array, Node, Values
from hastings_sampler.language import access, ragged
from hastings_sampler.language.iterations import FORESEEN_ELEMENTS
from hastings_sampler.language.loops import outcomes
from hastings_sampler.language.loops.sweep import TooLargeError
from hastings_sampler.language.loops.tracing import MOST_COPIES, Repetition, Trace, changed_by
from hastings_sampler.language.scope import Scope, stand_in
from hastings_sampler.language.source import LanguageError


def lower_counted(scope: Scope, repetition: Repetition, count: Node) -> None:
    counts = scope.iterations.foresee(count)
    assert counts is not None
    total, limit = counts.mean() * scope.iterations.count, scope.budget.limits.max_elements
    if total > limit:
        raise LanguageError(
            repetition.span, f"This makes {total:,.0f} iterations, and the limit is {limit:,}."
        )
    if count.value is not None and count.value <= 1:
        return _write_out(scope, repetition, int(count.value))
    try:
        return _outcome(scope, repetition, count, counts).leave_in(scope)
    except _UnsureError as unsure:
        fault = unsure.fault
    except ragged.RaggedError as error:
        if all(scope.iterations.grid(size) is not None for size in error.sizes):
            raise
        fault = error
    if count.value is None or count.value > MOST_COPIES:
        raise fault
    return _write_out(scope, repetition, int(count.value))


class _UnsureError(Exception):
    """A fault that may come only of not knowing the carried values."""

    def __init__(self, fault: LanguageError) -> None:
        self.fault = fault


def _outcome(scope: Scope, repetition: Repetition, count: Node, counts: Array) -> outcomes.Outcome:
    buckets = scope.iterations.buckets(count)
    if buckets is not None and not any(changed_by(repetition.body).values()):
        raise ragged.RaggedError(repetition.span, [buckets])
    traced, finals = _traced(scope, repetition, count, int(counts.max()))
    try:
        outcome = outcomes.side_by_side(traced, count) if buckets is None else None
    except TooLargeError:
        outcome = None
    outcome = outcome or outcomes.in_turn(traced, count, float(counts.mean()))
    outcome.values |= finals
    return outcome


def _traced(scope: Scope, repetition: Repetition, count: Node, most: int) -> tuple[Trace, Values]:
    """The body, with each carried value that data decide as a table, and the last values of those."""
    counter = stand_in("counter", varying=False)
    iterations = scope.iterations.within(counter, most)
    due = graph.constant(True) if count.value is not None else counter < count
    tables: Values = {}
    finals: Values = {}
    while True:
        traced = Trace(scope, repetition, counter, iterations, due, tables)
        if (found := _tabulated(traced)).keys() <= tables.keys():
            break
        tables |= {name: graph.gather(stack, counter) for name, (stack, _) in found.items()}
        finals |= {name: last for name, (_, last) in found.items()}
    if traced.faults:
        if scope.faults is None:
            raise _UnsureError(traced.faults[0])
        scope.faults += traced.faults
    return traced, finals


def _tabulated(traced: Trace) -> dict[str, tuple[Node, Node]]:
    """The values on each iteration, and the last, of the names that it would help to know."""
    known = traced.of_data()
    # If data decide everything, and a graph loop must be run in any case, that one run gives it all.
    if not known or (traced.is_closed(known) and _holds_loop(traced)):
        return {}
    ends = [after for each, after in traced.nexts.items() if each not in known or access.is_tracked(each)]
    read = traced.inputs([*ends, *(term.value for term in traced.scope.terms), *traced.fresh.values()])
    most = FORESEEN_ELEMENTS / math.prod(traced.iterations.lengths)
    wanted = {
        name: each
        for name, each in traced.stand_ins.items()
        if each in known and each.size <= most and (traced.faults or (each in read and not each.shape))
    }
    # Whole arrays make large tables, so they wait until single numbers have been tried.
    wanted = {name: each for name, each in wanted.items() if not each.shape} or wanted
    if not wanted:
        return {}
    arrays = {each: traced.nexts[each] for each in wanted.values() if access.is_tracked(each)}
    try:
        sweep = outcomes.sweep_of(traced, traced.body([*wanted.values(), *arrays.values()], known))
        lasts = {
            x: sweep.stack(arrays[x])[-1] if x in arrays else outcomes.final(sweep, x)
            for x in wanted.values()
        }
        found = {name: (sweep.stack(each), lasts[each]) for name, each in wanted.items()}
    except TooLargeError:
        return {}
    return {name: pair for name, pair in found.items() if not (pair[0].varying or pair[1].varying)}


def _holds_loop(traced: Trace) -> bool:
    return any(node.op == "loop" for node in graph.ordered(traced.nexts.values()))


def _write_out(scope: Scope, repetition: Repetition, count: int) -> None:
    fresh = changed_by(repetition.body).keys() - scope.assigned.keys()
    indices = scope.indices
    try:
        for number in map(graph.data, map(float, range(count))):
            for name in fresh:
                scope.assigned.pop(name, None)
            scope.indices = indices | repetition.indices(number)
            repetition.iteration(scope, number)
    finally:
        scope.indices = indices
