"""Loops that go on while a condition holds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from hastings_sampler import graph
from hastings_sampler.graph import Node, Values
from hastings_sampler.graph.traverse import dependents
from hastings_sampler.language import branches
from hastings_sampler.language.loops import outcomes
from hastings_sampler.language.loops.counted import lower_counted
from hastings_sampler.language.loops.tracing import Repetition, Trace
from hastings_sampler.language.scope import Scope, Term, stand_in

# The iterations that one may make, unless data alone decide it.
MOST_ITERATIONS = 1_000_000
_TYPICAL = 10


def lower_uncounted(scope: Scope, repetition: Repetition) -> None:
    inside = replace(scope.iterations, open=True)
    traced = Trace(scope, repetition, stand_in("counter"), inside, graph.constant(True), {})
    known = traced.of_data()
    of_data = not scope.iterations.open and all(traced.stand_ins[flag] in known for flag in repetition.stops)
    # A loop that data end is counted first, so that the rest of it can be array work.
    if of_data and not traced.is_closed(known):
        run = _Run(traced, known, [], of_data=True)
        if scope.iterations.grid(run.count) is not None:
            run.check()
            lower_counted(scope, repetition, scope.iterations.steady(graph.where(run.ended, run.count, 0.0)))
            return
    if traced.faults:
        if scope.faults is None:
            raise traced.faults[0]
        scope.faults += traced.faults
    terms = [term for term in traced.scope.terms if term.effect != "work"]
    run = _Run(traced, list(traced.nexts), terms, of_data=of_data)
    run.check()
    outcomes.outcome_of(traced, run.last, run.totals, terms).leave_in(scope)
    if scope.iterations.open:
        scope.add(Term(repetition.span, run.work, "work"))


class _Run:
    """The graph loop. It is cut off at a number of iterations, and at the limit on work, inner loops' too."""

    def __init__(
        self, traced: Trace, carried: Sequence[Node], terms: Sequence[Term], *, of_data: bool
    ) -> None:
        scope, limits = traced.outer, traced.outer.budget.limits
        self.scope, self.span = scope, traced.repetition.span
        limit = limits.max_elements if of_data else min(limits.max_elements, MOST_ITERATIONS)
        self.reason = f"this loop doesn't end within {limit:,} iterations and the limit on work"
        share = limits.max_work / scope.iterations.count
        active = scope.conditions(0)[0] if of_data else scope.active
        count, work, zero, totals = (
            stand_in("count"),
            stand_in("work"),
            graph.constant(0.0),
            outcomes.totals(terms),
        )
        more = {count: (zero, count + 1.0), work: (zero, work + _work(traced, carried, terms))}
        loop = outcomes.InTurn(traced, carried, totals | more)
        stops = [traced.stand_ins[flag] for flag in traced.repetition.stops]
        # A check that has failed, in the loop or before it, leaves nothing to go on for.
        stops += [total for total, term in zip(totals, terms, strict=True) if term.effect != "add"]
        wanted = active if of_data else active & scope.sound

        def going(values: Values) -> Node:
            running = branches.running(values, [loop.names[stop] for stop in stops])
            return wanted & running & (values[loop.names[work]] < share)

        self.last = loop.run(partial(graph.while_loop, going, limit=limit + 1, typical=_TYPICAL))
        self.count, self.work, self.totals = self.last[count], self.last[work], list(totals)
        self.ended = ~active | (sum((self.last[stop] for stop in stops), zero) > 0)

    def check(self) -> None:
        self.scope.insist(self.span, self.ended, self.reason)
        if (done := self.scope.iterations.grid(self.work)) is not None:
            self.scope.budget.allow(self.span, (), float(done.sum()))


def _work(traced: Trace, carried: Sequence[Node], terms: Sequence[Term]) -> Node:
    """Of one iteration, without what is done before the loop."""
    ends = [*(traced.nexts[each] for each in carried), *(term.value for term in terms)]
    changing = dependents(ends, [traced.counter, *traced.starts])
    before = [node for node in graph.ordered(ends) if node not in changing and not node.loops]
    own = 1.0 + max(graph.count_work(ends) - graph.count_work(before), 0)
    inner = [term.value for term in traced.scope.terms if term.effect == "work"]
    everything = len(carried) == len(traced.nexts) and len(terms) + len(inner) == len(traced.scope.terms)
    return sum((x for x in inner if everything or traced.inputs([x]) <= set(carried)), graph.constant(own))
