"""Loops that go on while a condition holds."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from hastings_sampler import graph
from hastings_sampler.graph import Node, Values
from hastings_sampler.language import branches
from hastings_sampler.language.loops import outcomes
from hastings_sampler.language.loops.counted import lower_counted
from hastings_sampler.language.loops.passes import Pass, Repetition
from hastings_sampler.language.scope import Scope, Term, stand_in

# The iterations that one may make, unless data alone decide it.
MOST_ITERATIONS = 1_000_000
_TYPICAL = 10


def lower_uncounted(scope: Scope, repetition: Repetition) -> None:
    inside = replace(scope.iterations, open=True)
    traced = Pass(scope, repetition, stand_in("counter"), inside, graph.constant(True), {})
    stops = [traced.stand_ins[flag] for flag in repetition.stops]
    known, terms = traced.of_data(), traced.scope.terms
    of_data = set(known).issuperset(stops) and not scope.iterations.open
    closed = len(known) == len(traced.nexts) and traced.inputs([term.value for term in terms]) <= set(known)
    # A loop that data end is counted first, so that the rest of it can be array work.
    if of_data and (traced.faults or not closed):
        run = _Run(traced, known, [], of_data=True)
        if scope.iterations.grid(run.count) is not None:
            scope.insist(repetition.span, run.ended, run.reason)
            return lower_counted(
                scope, repetition, scope.iterations.steady(graph.where(run.ended, run.count, 0.0))
            )
    if traced.faults:
        if scope.faults is None:
            raise traced.faults[0]
        scope.faults += traced.faults
    run = _Run(traced, list(traced.nexts), terms, of_data=of_data)
    run.outcome().leave_in(scope)
    scope.insist(repetition.span, run.ended, run.reason)
    if scope.iterations.open:
        scope.add(Term(repetition.span, run.work, "work"))
    return None


class _Run:
    """The graph loop. It is cut off at a number of iterations, and at the limit on work, inner loops' too."""

    def __init__(
        self, traced: Pass, carried: Sequence[Node], terms: Sequence[Term], *, of_data: bool
    ) -> None:
        scope, self.traced = traced.outer, traced
        limits, self.terms = scope.budget.limits, [term for term in terms if term.effect != "work"]
        ends = [*(traced.nexts[each] for each in carried), *(term.value for term in self.terms)]
        cost = 1 + _work(ends, traced.counter)
        limit = min(limits.max_elements, limits.max_elements if of_data else MOST_ITERATIONS)
        self.reason = f"this loop doesn't end within {limit:,} iterations and the limit on work"
        inner = [term.value for term in traced.scope.terms if term.effect == "work"]
        inner = [each for each in inner if traced.inputs([each]) <= set(carried) or not of_data]
        count, work, self.sums = stand_in("count"), stand_in("work"), outcomes.totals(self.terms)
        more = {
            count: (graph.constant(0.0), count + 1.0),
            work: (graph.constant(0.0), sum(inner, work + cost)),
        }
        loop = outcomes.InTurn(traced, carried, self.sums | more)
        stops = [loop.names[traced.stand_ins[flag]] for flag in traced.repetition.stops]
        # Each iteration of the loops around it has its share of the work, and more if that is little.
        share = (
            max(limits.max_work / scope.iterations.count, 1000 * cost)
            if of_data
            else limits.max_work / scope.iterations.count
        )
        active = scope.conditions(0)[0] if of_data else scope.active

        def going(values: Values) -> Node:
            return active & branches.running(values, stops) & (values[loop.names[work]] < share)

        def repeat(start: Values, body: Callable[[Node, Values], Values]) -> Values:
            return graph.while_loop(going, start, body, limit=limit + 1, typical=_TYPICAL)

        self.last = loop.run(repeat)
        self.count, self.work = self.last[count], self.last[work]
        self.ended = (
            ~branches.running(
                {flag: self.last[traced.stand_ins[flag]] for flag in traced.repetition.stops},
                traced.repetition.stops,
            )
            | ~active
        )

    def outcome(self) -> outcomes.Outcome:
        return outcomes.outcome_of(self.traced, self.last, list(self.sums), self.terms)


def _work(ends: Sequence[Node], counter: Node) -> float:
    """Of one iteration, without what is done before the loop."""
    older = [
        node
        for node in graph.ordered(ends, lambda node: node.args if node.serial > counter.serial else ())
        if node.serial < counter.serial
    ]
    return max(graph.count_work(ends) - graph.count_work(older), 0)
