"""Lowers a loop's body once, on stand-ins for what an iteration is handed."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node, Random, Values
from hastings_sampler.language import access, branches, ragged
from hastings_sampler.language.branches import BROKEN, CONTINUED, RESULT, RETURNED
from hastings_sampler.language.iterations import Iterations
from hastings_sampler.language.loops.dependences import Body
from hastings_sampler.language.scope import LowerBlock, Scope, stand_in
from hastings_sampler.language.source import LanguageError, Span
from hastings_sampler.language.syntax import Assignment, Ode, Statement, declared_by, flattened

# A body is lowered for each of the sizes in it, or for each iteration, only up to this many times.
MOST_COPIES = 256


def changed_by(statements: Iterable[Statement]) -> dict[str, bool]:
    """The names that statements assign, and whether each is changed only by elements."""
    names: dict[str, bool] = {}
    for statement in flattened(statements):
        for each in statement.states if isinstance(statement, Ode) else [statement]:
            if isinstance(each, Assignment):
                names[each.name.name] = names.get(each.name.name, True) and each.element is not None
        names |= {name.name: False for name in declared_by(statement)}
    return names


@dataclass(frozen=True)
class Repetition:
    """Statements to repeat."""

    span: Span
    body: Sequence[Statement]
    lower_block: LowerBlock
    # The key of its draws.
    key: Node | None
    # The name of its index, if it has one, with its first value and its step.
    index: tuple[str, Node, float] | None = None
    # Where there is one, the loop goes on only while this holds of the scope and the iteration's number.
    condition: Callable[[Scope, Node], Node] | None = None

    @property
    def stops(self) -> list[str]:
        """The flags that end the loop."""
        return sorted((branches.exits(self.body) | ({BROKEN} if self.condition else set())) - {CONTINUED})

    def indices(self, number: Node) -> Values:
        return {} if self.index is None else {self.index[0]: self.index[1] + self.index[2] * number}

    def iteration(self, scope: Scope, number: Node) -> None:
        def run() -> None:
            self.lower_block(scope, self.body)

        def ended() -> None:
            scope.bind(BROKEN, graph.constant(1.0))

        def if_due() -> None:
            if self.condition is None:
                return run()
            return branches.branch(scope, self.span, self.condition(scope, number), run, ended)

        scope.bind(CONTINUED, graph.constant(0.0))
        if self.stops:
            branches.unless_exited(scope, self.span, self.stops, if_due)
        else:
            self.lower_block(scope, self.body)


class Trace:
    def __init__(
        self,
        outer: Scope,
        repetition: Repetition,
        counter: Node,
        iterations: Iterations,
        due: Node,
        decided: Mapping[str, Node],
    ) -> None:
        """Iterations count only where `due` holds. `decided` has names' values at the start of each."""
        self.outer, self.repetition, self.counter, self.iterations = outer, repetition, counter, iterations
        changed = changed_by(repetition.body) | dict.fromkeys(repetition.stops, False)
        self.scope = scope = outer.inner(repetition.indices(counter), iterations)
        # For each name that is carried, what stands for it.
        self.stand_ins: Values = {}
        self.starts: dict[Node, Node] = {}
        for name in [name for name in changed if name in outer.assigned]:
            self._hand_over(name, changed[name], decided.get(name))
        for name in [name for name in scope.assigned if name.startswith(RESULT)]:
            del scope.assigned[name]
        # While what data decide of the carried values is not yet known, some sizes may not be.
        on_trial = outer.faults is not None or any(not start.varying for start in self.starts.values())
        self.faults: list[LanguageError] = []
        scope.faults = self.faults if on_trial else None
        scope.random = None if repetition.key is None else Random(repetition.key).fork(counter)
        returned = scope.assigned.get(RETURNED, graph.constant(0.0))
        with scope.under(due):
            self._by_sizes()
        self.nexts = {each: self._next(name, due) for name, each in self.stand_ins.items()}
        for name in [name for name in scope.assigned if name.startswith(RESULT)]:
            self._keep_result(name, due & graph.equal(returned, 0.0))
        # The names that each iteration makes afresh, and that outlast the loop.
        fresh = {name: scope.assigned.get(name) for name in changed if name not in outer.assigned}
        self.fresh = {name: x for name, x in fresh.items() if x is not None and not ragged.is_ragged(x)}

    def _next(self, name: str, due: Node) -> Node:
        after = graph.convert(ragged.unpadded(self.scope.assigned[name])[0], "real")
        return after if name in self.scope.tracked else graph.where(due, after, self.stand_ins[name])

    def _hand_over(self, name: str, by_elements: bool, decided: Node | None) -> None:
        start, lengths = ragged.unpadded(self.outer.assigned[name])
        if not start.size:
            return
        value = stand_in("carried", start.shape) if decided is None else decided
        if decided is None:
            if by_elements and start.shape:
                value = access.tracked(value, len(self.outer.guards))
                self.scope.tracked |= {name}
            self.stand_ins[name], self.starts[value] = value, graph.convert(start, "real")
        self.scope.bind(name, ragged.padded(value, lengths))

    def _keep_result(self, name: str, running: Node) -> None:
        """Carries a returned value from the iteration that returns it."""
        value = self.scope.assigned[name]
        if ragged.is_ragged(value):
            raise ragged.RaggedError(self.repetition.span, value.args[1:])
        kept = self.stand_ins[name] = stand_in("result", value.shape)
        self.starts[kept] = graph.broadcast(np.nan, value.shape)
        self.nexts[kept] = graph.where(running, value, kept)

    def _by_sizes(self) -> None:
        """Lowers an iteration. If that needs some sizes to hold still, it branches on their values."""
        scope, repetition = self.scope, self.repetition
        assigned, depths = dict(scope.assigned), dict(scope.depths)
        terms, latents = len(scope.terms), len(scope.latents)
        try:
            return repetition.iteration(scope, self.counter)
        except ragged.RaggedError as error:
            sizes = graph.stack([graph.convert(size, "real") for size in error.sizes])
            narrows = scope.iterations.grid(scope.iterations.live & graph.any_true(sizes)) is not None
            seen = (
                scope.iterations.foresee(sizes)
                if narrows and self.counter in graph.ordered([sizes])
                else None
            )
            if seen is None or not 1 < len(classes := np.unique(seen, axis=0)) <= MOST_COPIES:
                raise
        scope.assigned, scope.depths = assigned, depths
        del scope.terms[terms:], scope.latents[latents:]
        return self._among(sizes, classes)

    def _among(self, sizes: Node, classes: graph.Array) -> None:
        if len(classes) == 1:
            return self._by_sizes()
        halves = np.array_split(classes, 2)
        holds = graph.any_true(graph.all_true(graph.equal(sizes, halves[0]), 1))
        sides = (partial(self._among, sizes, half) for half in halves)
        return branches.branch(self.scope, self.repetition.span, holds, *sides)

    def body(self, outputs: Sequence[Node], carried: Iterable[Node] | None = None) -> Body:
        nexts = self.nexts if carried is None else {each: self.nexts[each] for each in carried}
        return Body(self.counter, self.starts, nexts, outputs)

    def of_data(self) -> list[Node]:
        """The stand-ins whose values data and loop indices decide."""
        known = {each for each, start in self.starts.items() if self.outer.iterations.decide([start])}
        inputs = {each: self.inputs([self.nexts[each]]) for each in known}
        while (fewer := {each for each in known if inputs[each] <= known}) != known:
            known = fewer
        return [each for each in self.starts if each in known]

    def is_closed(self, known: Collection[Node]) -> bool:
        """Whether these stand-ins are all that the loop needs, beside data."""
        terms = [term.value for term in self.scope.terms]
        return not self.faults and len(known) == len(self.nexts) and self.inputs(terms) <= set(known)

    def inputs(self, ends: Sequence[Node]) -> set[Node]:
        """The stand-ins, and whatever else data and loop indices don't decide, on which the ends depend."""
        # Draws count among them, as another pass would make other draws.
        own = {*self.starts, *([self.scope.random.key] if self.scope.random else [])}

        def is_leaf(node: Node) -> bool:
            return node in own or node.op in ("input", "call") or node.serial < self.counter.serial

        leaves = filter(is_leaf, graph.ordered(ends, lambda node: () if is_leaf(node) else node.args))
        return {x for x in leaves if x in own or x.varying or x.loops or x.op == "call"} - {self.counter}
