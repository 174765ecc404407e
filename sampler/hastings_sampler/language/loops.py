"""`for` loops. A body is lowered once, and becomes array work unless its iterations depend on each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Array, Node, Values
from hastings_sampler.language.batching import Batch
from hastings_sampler.language.expressions import Lowering
from hastings_sampler.language.functions import known_integer
from hastings_sampler.language.indexing import RaggedSliceError
from hastings_sampler.language.scope import LowerBlock, Scope
from hastings_sampler.language.source import LanguageError, blaming
from hastings_sampler.language.syntax import Assignment, Expression, Loop, Ode, flattened

# A loop is written out, iteration by iteration, only to allow slices of changing length, and only up to this.
_MOST_WRITTEN_OUT = 200
# The values that a recurrence may stack for its terms. More would not stay in the cache.
_MOST_STACKED = 1 << 17


@dataclass(frozen=True)
class _Range:
    """A loop's indices. The start and count may change with the indices of the loops around it."""

    start: Node
    count: Node
    step: int
    # Their values on each iteration of those loops, or one for all.
    starts: Array
    counts: Array

    def at(self, number: Node) -> Node:
        return self.start + float(self.step) * graph.convert(number, "real")

    def known(self) -> Array | None:
        if self.start.value is None or self.count.value is None:
            return None
        return np.asarray(self.start.value + self.step * np.arange(int(self.count.value)))


@dataclass(frozen=True)
class _Body:
    """One iteration, as a graph over stand-ins for the index and the carried values."""

    index: Node
    carried: Values
    # The names that an iteration assigns, as it leaves them, and its terms' values.
    assigned: Values
    terms: list[Node]


def lower_loop(scope: Scope, loop: Loop, lower_block: LowerBlock) -> None:
    name = loop.index.name
    if name in scope.given or name in scope.assigned or name in scope.indices:
        raise LanguageError(
            loop.index.span, f"`{name}` is in use already. Give the loop's index another name."
        )
    numbers = _range(scope, loop)
    if not numbers.counts.any():
        return
    try:
        _lower_once(scope, loop, numbers, lower_block)
    except RaggedSliceError:
        if numbers.counts.max() > _MOST_WRITTEN_OUT or (known := numbers.known()) is None:
            raise
        for number in known:
            inner = scope.inner({name: graph.data(number)}, scope.iterations)
            lower_block(inner, loop.body)
            scope.assigned = inner.assigned
            scope.terms += inner.terms


def _range(scope: Scope, loop: Loop) -> _Range:
    lowering, arguments = Lowering(scope), loop.range.positional
    ends = [_end(lowering, argument) for argument in arguments[:2]]
    start, stop = ends if len(ends) == 2 else (graph.constant(0.0), ends[0])
    with blaming(arguments[-1].span):
        step = known_integer(lowering.real(arguments[2]), "The step") if len(arguments) == 3 else 1
        if not step:
            raise ValueError("The step can't be 0.")
    count = graph.maximum(-graph.floor((start - stop) / float(step)), 0.0)
    starts, counts = scope.iterations.foresee(start), scope.iterations.foresee(count)
    assert starts is not None
    assert counts is not None
    total = counts.mean() * scope.iterations.count
    if total > scope.budget.limits.max_elements:
        limit = scope.budget.limits.max_elements
        raise LanguageError(
            loop.range.span, f"This makes {total:,.0f} iterations, and the limit is {limit:,}."
        )
    return _Range(start, count, step, starts, counts)


def _end(lowering: Lowering, argument: Expression) -> Node:
    end = lowering.real(argument)
    values = lowering.scope.iterations.foresee(end)
    if values is None or end.shape:
        raise LanguageError(argument.span, "A loop's bound must be one number that is known from the data.")
    if not np.all((np.floor(values) == values) & (abs(values) < 2**52)):
        raise LanguageError(argument.span, "A loop's bound must be a whole number.")
    return end


def _assigned_in(loop: Loop) -> list[str]:
    names = []
    for statement in flattened(loop.body):
        for each in statement.states if isinstance(statement, Ode) else [statement]:
            if isinstance(each, Assignment):
                names.append(each.name.name)
    return list(dict.fromkeys(names))


def _lower_once(scope: Scope, loop: Loop, numbers: _Range, lower_block: LowerBlock) -> None:
    index = scope.stand_in("index", varying=False)
    iterations = scope.iterations.within(index, numbers.starts, numbers.counts, numbers.step)
    inner = scope.inner({loop.index.name: index}, iterations)
    names = _assigned_in(loop)
    carried = {
        name: scope.stand_in(f"carried {name}", scope.assigned[name].shape)
        for name in names
        if name in scope.assigned
    }
    inner.assigned |= carried
    lower_block(inner, loop.body)
    assigned = {name: graph.convert(inner.assigned[name], "real") for name in names if name in inner.assigned}
    body = _Body(index, carried, assigned, [term.value for term in inner.terms])
    last, totals = _side_by_side(scope, loop, numbers, body) or _in_turn(scope, loop, numbers, body)
    scope.assigned |= last
    scope.terms += [replace(term, value=total) for term, total in zip(inner.terms, totals, strict=True)]


def _addend(before: Node, after: Node) -> Node | None:
    """What an iteration adds to a running total, if `after` is `before` plus or minus other terms."""
    added = graph.constant(0.0)
    while after is not before:
        if after.op == "add" and after.args[1] is before:
            return added + after.args[0]
        if after.op not in ("add", "subtract"):
            return None
        added, after = added + after.args[1] if after.op == "add" else added - after.args[1], after.args[0]
    return added


def _side_by_side(scope: Scope, loop: Loop, numbers: _Range, body: _Body) -> tuple[Values, list[Node]] | None:
    """All the iterations at once, as array operations, if they share nothing but running totals."""
    added = {name: _addend(before, body.assigned[name]) for name, before in body.carried.items()}
    addends = {
        name: graph.broadcast(x, body.carried[name].shape) for name, x in added.items() if x is not None
    }
    others = {name: value for name, value in body.assigned.items() if name not in addends}
    outputs = [*body.terms, *addends.values()]
    if not set(body.carried.values()).isdisjoint(graph.ordered([*outputs, *others.values()])):
        return None
    if (known := numbers.known()) is None:
        return None
    batched = Batch(body.index, known).of(outputs, scope.budget, loop.range.span)
    if batched is None:
        return None
    totals = [graph.sum(each, 0) for each in batched]
    last = graph.substitute_named(others, {body.index: graph.data(known[-1])})
    for name, total in zip(addends, totals[len(body.terms) :], strict=True):
        last[name] = graph.convert(scope.assigned[name], "real") + total
    return last, totals[: len(body.terms)]


def _in_turn(scope: Scope, loop: Loop, numbers: _Range, body: _Body) -> tuple[Values, list[Node]]:
    recurrence = _Recurrence(scope, loop, numbers, body)
    last, totals = recurrence.with_terms_after() or recurrence.with_terms_inside()
    # Names that an iteration makes afresh get a loop of their own, which runs only if one is used later.
    if fresh := {name: x for name, x in body.assigned.items() if name not in body.carried}:
        unset = {name: graph.broadcast(np.nan, x.shape) for name, x in fresh.items()}
        last = recurrence.run(unset, fresh, {})[0] | last
    return last, totals


class _Recurrence:
    """A loop whose iterations must be taken in turn."""

    def __init__(self, scope: Scope, loop: Loop, numbers: _Range, body: _Body) -> None:
        self.scope, self.span, self.numbers, self.body = scope, loop.range.span, numbers, body
        self.nexts = {name: body.assigned[name] for name in body.carried}
        self.tables = _tables(scope, loop, numbers, body.index, [*body.assigned.values(), *body.terms])

    def run(
        self, start: Values, nexts: Values, rows: Values, stand_ins: Mapping[str, Node] = {}
    ) -> tuple[Values, Values]:
        """The last values and the stacked rows, with more to carry than the body's own."""
        body, numbers = self.body, self.numbers
        start = {name: graph.convert(self.scope.assigned[name], "real") for name in body.carried} | start

        def one_iteration(number: Node, values: Values) -> tuple[Values, Values]:
            given = {stand_in: values[name] for name, stand_in in {**body.carried, **stand_ins}.items()}
            given |= {node: table[number] for node, table in self.tables.items()}
            given[body.index] = numbers.at(number)
            return graph.substitute_named(self.nexts | nexts, given), graph.substitute_named(rows, given)

        return graph.scan(numbers.count, start, one_iteration, typical=float(numbers.counts.mean()))

    def with_terms_inside(self) -> tuple[Values, list[Node]]:
        terms = {f"term {number}": term for number, term in enumerate(self.body.terms)}
        totals = {label: self.scope.stand_in(label) for label in terms}
        nexts = {label: totals[label] + term for label, term in terms.items()}
        last = self.run(dict.fromkeys(terms, graph.constant(0.0)), nexts, {}, totals)[0]
        return last, [last.pop(label) for label in terms]

    def with_terms_after(self) -> tuple[Values, list[Node]] | None:
        """The loop only stacks what the terms need of it, and they become array work, which simplifies."""
        body = self.body
        recurring = set(body.carried.values())
        for node in graph.ordered(self.nexts.values()):
            if node.varying and any(arg in recurring or arg is body.index for arg in node.args):
                recurring.add(node)
        nodes = graph.ordered(body.terms, lambda node: () if node in recurring else node.args)
        rows = {str(number): node for number, node in enumerate(nodes) if node in recurring}
        stacked = self.numbers.counts.max() * max(sum(row.size for row in rows.values()), 1)
        if stacked > _MOST_STACKED or any(row.op == "loop" for row in rows.values()):
            return None
        if (known := self.numbers.known()) is None or any(row.loops for row in rows.values()):
            return None
        last, stacks = self.run({}, {}, rows)
        batch = Batch(body.index, known, {row: stacks[name] for name, row in rows.items()})
        terms = batch.of(body.terms, self.scope.budget, self.span)
        return None if terms is None else (last, [graph.sum(each, 0) for each in terms])


def _tables(
    scope: Scope, loop: Loop, numbers: _Range, index: Node, outputs: Sequence[Node]
) -> dict[Node, Node]:
    """For each value that the index and data alone decide, its values on all iterations, computed once."""
    decided: set[Node] = {index}
    read: dict[Node, None] = {}
    for node in graph.ordered(outputs):
        if node.args and not node.varying and not node.loops and node.value is None:
            if all(arg in decided or arg.value is not None for arg in node.args):
                decided.add(node)
        else:
            read |= {
                arg: None for arg in node.args if arg in decided and arg.kind == "real" and arg is not index
            }
    if not read or (known := numbers.known()) is None:
        return {}
    tables = Batch(index, known).of(list(read), scope.budget, loop.range.span)
    return {} if tables is None else dict(zip(read, tables, strict=True))
