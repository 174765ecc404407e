"""What a loop leaves in its scope: the names that it changes, and its terms summed over the iterations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Latent
from hastings_sampler.graph import Node, Values
from hastings_sampler.graph.elementwise import is_constant
from hastings_sampler.language import access, ragged
from hastings_sampler.language.loops import compaction
from hastings_sampler.language.loops.dataflow import all_differ
from hastings_sampler.language.loops.dependences import Body, Dependences, Filling
from hastings_sampler.language.loops.passes import Pass
from hastings_sampler.language.loops.sweep import Sweep, TooLargeError, replayed
from hastings_sampler.language.scope import Scope, Term, sentence, stand_in
from hastings_sampler.language.source import LanguageError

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
            else:
                scope.bind(name, ragged.padded(value, ragged.unpadded(scope.assigned.get(name, value))[1]))
        for name, positions, values, manner in self.writes:
            scope.store(
                name, positions, values, manner, once=manner.adds and all_differ(scope.iterations, positions)
            )
        for term in self.terms:
            if term.effect == "undefined" and scope.is_plain and term.value.value:
                raise LanguageError(term.span, sentence(term.reason))
            scope.add(term)
        scope.latents += self.latents


def sweep_of(traced: Pass, body: Body) -> Sweep:
    dependences = Dependences(body, (traced.outer.iterations, traced.iterations))
    return Sweep(traced.outer, traced.repetition.span, dependences, traced.iterations.lengths[-1])


def side_by_side(traced: Pass, count: Node) -> Outcome:
    """As array work, but for its recurrences. Raises TooLargeError."""
    terms, latents = traced.scope.terms, traced.scope.latents
    parts = [part for each in latents for part in (each.value, each.location, each.scale)]
    sweep = sweep_of(traced, traced.body([*(term.value for term in terms), *traced.fresh.values(), *parts]))
    outcome = Outcome(terms=[replace(term, value=_summed(sweep, term.value)) for term in terms])
    for name, carried in traced.stand_ins.items():
        filling = sweep.dependences.fillings.get(carried)
        if filling is None or filling.whole is not None:
            outcome.values[name] = graph.reshape(
                final(sweep, carried if filling is None else filling.whole), carried.shape
            )
        else:
            outcome.writes += [(name, *write) for write in _writes(sweep, filling)]
    for name, value in traced.fresh.items():
        last = sweep.at(value, sweep.count - 1 if count.value is not None else count - 1.0)
        outcome.values[name] = last if count.value is not None else graph.where(count > 0, last, np.nan)
    outcome.latents = [_latent(sweep, each) for each in latents if sweep.dependences.changes(each.value)]
    return outcome


def final(sweep: Sweep, carried: Node) -> Node:
    if (added := sweep.dependences.addends.get(carried)) is None:
        return sweep.final(carried)
    return sweep.dependences.carried[carried][0] + _summed(sweep, added)


def _summed(sweep: Sweep, node: Node) -> Node:
    stack = sweep.stack(node)
    return graph.sum(stack, 0) if node.shape else compaction.total(stack, sweep.dependences.counter.serial)


def _latent(sweep: Sweep, latent: Latent) -> Latent:
    def stacked(node: Node) -> Node:
        changes = sweep.dependences.changes(node)
        return (
            graph.reshape(
                sweep.stack(node), (sweep.count, *(1,) * (latent.value.ndim - node.ndim), *node.shape)
            )
            if changes
            else node
        )

    return Latent(stacked(latent.value), stacked(latent.location), stacked(latent.scale))


def _writes(sweep: Sweep, filling: Filling) -> list[tuple[Node, Node, access.Manner]]:
    if filling.addends is not None:
        writes = [_added(sweep, *each) for each in zip(filling.versions[1:], filling.addends, strict=True)]
    else:
        assert filling.flow is not None
        writes = [
            (
                filling.flow.table(positions, (sweep.count, *values.shape)),
                sweep.stack(values),
                access.Manner(masked=bool((positions < 0).any())),
            )
            for positions, values in zip(filling.flow.lasting(), filling.values, strict=True)
            if (positions >= 0).any()
        ]
    return [_compacted(sweep, *write) for write in writes]


def _added(sweep: Sweep, write: Node, added: Node) -> tuple[Node, Node, access.Manner]:
    """What is added to the same elements on every iteration is summed first."""
    positions, manner, changes = write.args[2], write.attr._replace(adds=True), sweep.dependences.changes
    if positions.op == "where" and is_constant(positions.args[2], -1) and not changes(positions.args[1]):
        positions, added = (
            graph.broadcast(positions.args[1], positions.shape),
            graph.where(positions.args[0], added, 0.0),
        )
    if changes(positions):
        return sweep.stack(positions), sweep.stack(added), manner
    return positions, _summed(sweep, added), manner


def _compacted(
    sweep: Sweep, positions: Node, values: Node, manner: access.Manner
) -> tuple[Node, Node, access.Manner]:
    if (
        positions.value is None
        or not positions.shape
        or (inside := positions.value >= 0).all()
        or not inside.any()
    ):
        return positions, values, manner
    values = compaction.taken(values, inside.nonzero(), sweep.dependences.counter.serial)
    return graph.data(positions.value[inside]), values, manner._replace(masked=False)


class InTurn:
    """As one graph loop that does all the work."""

    def __init__(self, traced: Pass, carried: Sequence[Node], more: Mapping[Node, tuple[Node, Node]]) -> None:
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
    traced: Pass, last: Mapping[Node, Node], sums: Sequence[Node], terms: Sequence[Term]
) -> Outcome:
    values = {name: last[each] for name, each in traced.stand_ins.items()}
    return Outcome(
        values, terms=[replace(term, value=last[total]) for term, total in zip(terms, sums, strict=True)]
    )


def in_turn(traced: Pass, count: Node, typical: float) -> Outcome:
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
