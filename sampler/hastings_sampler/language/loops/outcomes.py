"""What a loop leaves in its scope: the names that it changes, and its terms summed over the iterations."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Latent
from hastings_sampler.graph import Node, Values
from hastings_sampler.graph.elementwise import is_constant
from hastings_sampler.language import access, ragged
from hastings_sampler.language.branches import RESULT
from hastings_sampler.language.loops.dataflow import all_differ
from hastings_sampler.language.loops.dependences import Body, Dependences, Filling
from hastings_sampler.language.loops.sweep import Sweep, TooLargeError, replayed
from hastings_sampler.language.loops.tracing import Trace
from hastings_sampler.language.scope import Scope, Term, sentence, stand_in
from hastings_sampler.language.source import LanguageError

# Positions, their values, and the manner of the change.
Write = tuple[Node, Node, access.Manner]
# Runs a graph loop, from the carried values at the start and what an iteration makes of them.
Repeat = Callable[[Values, Callable[[Node, Values], Values]], Values]


@dataclass
class Outcome:
    values: Values = field(default_factory=dict)
    # The name, positions, values and manner of each change of elements.
    writes: list[tuple[str, Node, Node, access.Manner]] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)
    latents: list[Latent] = field(default_factory=list)

    def leave_in(self, scope: Scope) -> None:
        for name, value in self.values.items():
            if name in scope.tracked:
                scope.store(name, access.everywhere(value), value, access.Manner())
            elif name in scope.assigned and not name.startswith(RESULT):
                scope.bind(name, ragged.padded(value, ragged.unpadded(scope.assigned[name])[1]))
            else:
                scope.bind(name, value)
        for name, positions, values, manner in self.writes:
            scope.store(
                name, positions, values, manner, once=manner.adds and all_differ(scope.iterations, positions)
            )
        for term in self.terms:
            if term.effect == "undefined" and scope.is_plain and term.value.value:
                raise LanguageError(term.span, sentence(term.reason))
            scope.add(term)
        scope.latents += self.latents


def sweep_of(traced: Trace, body: Body) -> Sweep:
    dependences = Dependences(body, (traced.outer.iterations, traced.iterations))
    return Sweep(traced.outer, traced.repetition.span, dependences, traced.iterations.lengths[-1])


def side_by_side(traced: Trace, count: Node) -> Outcome:
    """As array work, but for its recurrences. Raises TooLargeError."""
    terms, latents = traced.scope.terms, traced.scope.latents
    parts = [part for each in latents for part in (each.value, each.location, each.scale)]
    sweep = sweep_of(traced, traced.body([*(term.value for term in terms), *traced.fresh.values(), *parts]))
    outcome = Outcome(terms=[replace(term, value=sweep.total(term.value)) for term in terms])
    for name, carried in traced.stand_ins.items():
        filling = sweep.dependences.fillings.get(carried)
        if filling is None:
            outcome.values[name] = final(sweep, carried)
        elif filling.whole is not None:
            outcome.values[name] = graph.reshape(sweep.final(filling.whole), carried.shape)
        else:
            outcome.writes += [(name, *_compacted(sweep, write)) for write in _writes(sweep, filling)]
    for name, value in traced.fresh.items():
        last = sweep.at(value, sweep.count - 1 if count.value is not None else count - 1.0)
        outcome.values[name] = last if count.value is not None else graph.where(count > 0, last, np.nan)
    outcome.latents = [_latent(sweep, each) for each in latents if sweep.dependences.changes(each.value)]
    return outcome


def final(sweep: Sweep, carried: Node) -> Node:
    if (added := sweep.dependences.addends.get(carried)) is None:
        return sweep.final(carried)
    return sweep.dependences.carried[carried][0] + sweep.total(added)


def _latent(sweep: Sweep, latent: Latent) -> Latent:
    def stacked(node: Node) -> Node:
        shape = (sweep.count, *(1,) * (latent.value.ndim - node.ndim), *node.shape)
        return graph.reshape(sweep.stack(node), shape) if sweep.dependences.changes(node) else node

    return Latent(stacked(latent.value), stacked(latent.location), stacked(latent.scale))


def _writes(sweep: Sweep, filling: Filling) -> Iterator[Write]:
    if filling.addends is not None:
        for write, added in zip(filling.versions[1:], filling.addends, strict=True):
            yield _added(sweep, write, added)
        return
    assert filling.flow is not None
    for positions, values in zip(filling.flow.lasting(), filling.values, strict=True):
        if (positions >= 0).any():
            table = filling.flow.table(positions, (sweep.count, *values.shape))
            yield table, sweep.stack(values), access.Manner(masked=bool((positions < 0).any()))


def _added(sweep: Sweep, write: Node, added: Node) -> Write:
    """What is added to the same elements on every iteration is summed first."""
    positions, manner, changes = write.args[2], write.attr._replace(adds=True), sweep.dependences.changes
    if positions.op == "where" and is_constant(positions.args[2], -1) and not changes(positions.args[1]):
        added = graph.where(positions.args[0], added, 0.0)
        positions = graph.broadcast(positions.args[1], positions.shape)
    if changes(positions):
        return sweep.stack(positions), sweep.stack(added), manner
    return positions, sweep.total(added), manner


def _compacted(sweep: Sweep, write: Write) -> Write:
    positions, values, manner = write
    if positions.value is None or not 0 < (inside := positions.value >= 0).sum() < positions.size:
        return write
    values = sweep.taken(values, inside)
    return graph.data(positions.value[inside]), values, manner._replace(masked=False)


class InTurn:
    """As one graph loop that does all the work."""

    def __init__(
        self, traced: Trace, carried: Sequence[Node], more: Mapping[Node, tuple[Node, Node]]
    ) -> None:
        """`more` has other values to carry, each with its start and its next value."""
        body = traced.body([], carried)
        starts, nexts = ({each: pair[side] for each, pair in more.items()} for side in (0, 1))
        self.traced = traced
        self.dependences = Dependences(
            replace(body, starts=body.starts | starts, nexts=body.nexts | nexts), None
        )
        self.names = {each: str(number) for number, each in enumerate(self.dependences.carried)}

    def run(self, repeat: Repeat, tables: Sweep | None = None) -> dict[Node, Node]:
        """The last values. What data and the index decide is looked up in `tables`."""
        dependences, names = self.dependences, self.names

        def outside(node: Node, number: Node) -> Node | None:
            try:
                return None if tables is None or node.varying else tables.stack(node)[number]
            except TooLargeError:
                return None

        def body(number: Node, values: Values) -> Values:
            given = {each: values[name] for each, name in names.items()}
            given[dependences.counter] = graph.convert(number, "real")
            ends = [dependences.carried[each][1] for each in names]
            found = replayed(dependences, ends, given, lambda node: outside(node, number))
            return dict(zip(names.values(), found, strict=True))

        results = repeat({name: dependences.carried[each][0] for each, name in names.items()}, body)
        settled = self.traced.outer.settled(
            self.traced.repetition.span, [results[name] for name in names.values()]
        )
        last = dict(zip(names, settled, strict=True))
        wholes = {
            x: filling.whole for x, filling in dependences.fillings.items() if filling.whole is not None
        }
        return last | {array: graph.reshape(last[whole], array.shape) for array, whole in wholes.items()}


def totals(terms: Sequence[Term]) -> dict[Node, tuple[Node, Node]]:
    """A running total for each term, to carry."""
    return {(total := stand_in("total")): (graph.constant(0.0), total + term.value) for term in terms}


def outcome_of(
    traced: Trace, last: Mapping[Node, Node], sums: Sequence[Node], terms: Sequence[Term]
) -> Outcome:
    values = {name: last[each] for name, each in traced.stand_ins.items()}
    return Outcome(
        values, terms=[replace(term, value=last[total]) for term, total in zip(terms, sums, strict=True)]
    )


def in_turn(traced: Trace, count: Node, typical: float) -> Outcome:
    def repeat(start: Values, body: Callable[[Node, Values], Values]) -> Values:
        return graph.repeat(count, start, body, typical=typical)

    sums = totals(traced.scope.terms)
    tables = sweep_of(traced, traced.body([], [])) if count.value is not None else None
    last = InTurn(traced, list(traced.nexts), sums).run(repeat, tables)
    outcome = outcome_of(traced, last, list(sums), traced.scope.terms)
    # Names that an iteration makes afresh get a loop of their own, which runs only if one is used later.
    if fresh := {name: stand_in("fresh", value.shape) for name, value in traced.fresh.items()}:
        more = {
            x: (graph.broadcast(np.nan, x.shape), graph.convert(traced.fresh[name], "real"))
            for name, x in fresh.items()
        }
        last = InTurn(traced, list(traced.nexts), more).run(repeat, tables)
        outcome.values |= {name: last[each] for name, each in fresh.items()}
    return outcome
