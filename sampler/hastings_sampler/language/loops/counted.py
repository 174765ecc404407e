"""Loops whose counts data and the loops around them decide."""

import math

from hastings_sampler import graph
from hastings_sampler.graph import Node, Values
from hastings_sampler.language import access, ragged
from hastings_sampler.language.iterations import FORESEEN_ELEMENTS
from hastings_sampler.language.loops import outcomes
from hastings_sampler.language.loops.passes import MOST_COPIES, Pass, Repetition, changed_by
from hastings_sampler.language.loops.sweep import TooLargeError
from hastings_sampler.language.scope import Scope, stand_in
from hastings_sampler.language.source import LanguageError

# A loop that varies in length is padded to its longest, unless that makes it this many times longer on
# average, and this many iterations in all.
_MOST_PADDING, _FEW_ITERATIONS = 8, 1_000_000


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
        return _outcome(scope, repetition, count, int(counts.max()), float(counts.mean())).leave_in(scope)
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


def _outcome(
    scope: Scope, repetition: Repetition, count: Node, most: int, typical: float
) -> outcomes.Outcome:
    traced, finals = _traced(scope, repetition, count, most)
    wasteful = most > _MOST_PADDING * typical and math.prod(traced.iterations.lengths) > _FEW_ITERATIONS
    try:
        if wasteful:
            raise TooLargeError
        outcome = outcomes.side_by_side(traced, count)
    except TooLargeError:
        outcome = outcomes.in_turn(traced, count, typical)
    outcome.values |= finals
    return outcome


def _traced(scope: Scope, repetition: Repetition, count: Node, most: int) -> tuple[Pass, Values]:
    """The body, with each carried value that data decide as a table, and the last values of those."""
    counter = stand_in("counter", varying=False)
    iterations = scope.iterations.within(counter, most)
    due = graph.constant(True) if count.value is not None else counter < count
    tables: Values = {}
    finals: Values = {}
    while True:
        traced = Pass(scope, repetition, counter, iterations, due, tables)
        if not (found := _tabulated(traced)):
            break
        tables |= {name: graph.gather(stack, counter) for name, (stack, _) in found.items()}
        finals |= {name: last for name, (_, last) in found.items()}
    if traced.faults:
        if scope.faults is None:
            raise _UnsureError(traced.faults[0])
        scope.faults += traced.faults
    return traced, finals


def _tabulated(traced: Pass) -> dict[str, tuple[Node, Node]]:
    """The values on each iteration, and the last, of the names that it would help to know."""
    known = traced.of_data()
    ends = [*(term.value for term in traced.scope.terms), *traced.fresh.values()]
    ends += [after for each, after in traced.nexts.items() if each not in known]
    inputs = traced.inputs(ends)
    # If data decide everything, and a graph loop must be run in any case, that one run gives it all.
    if not known or (
        not traced.faults and len(known) == len(traced.nexts) and inputs <= set(known) and _holds_loop(traced)
    ):
        return {}
    inputs |= traced.inputs([traced.nexts[each] for each in known if access.is_tracked(each)])
    cells = math.prod(traced.iterations.lengths)
    wanted = {
        name: each
        for name, each in traced.stand_ins.items()
        if each in known and not access.is_tracked(each) and cells * each.size <= FORESEEN_ELEMENTS
        if traced.faults or (each in inputs and not each.shape)
    }
    if not wanted:
        return {}
    try:
        sweep = outcomes.sweep_of(traced, traced.body(list(wanted.values()), known))
        found = {name: (sweep.stack(each), outcomes.final(sweep, each)) for name, each in wanted.items()}
    except TooLargeError:
        return {}
    return {name: pair for name, pair in found.items() if not (pair[0].varying or pair[1].varying)}


def _holds_loop(traced: Pass) -> bool:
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
