"""Lowers a written model once more, with each `~` on data turned into assignments.

`y[i] ~ D(...)` becomes `part[i] = ...` for each part that is wanted, such as the log density or a draw.
Each part is an array in the shape of y, so loops, branches and masks need no rules of their own.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from hastings_sampler import graph
from hastings_sampler.distributions import Distribution
from hastings_sampler.graph import Array, Node
from hastings_sampler.language import syntax
from hastings_sampler.language.expressions import Lowering
from hastings_sampler.language.loops import changed_by
from hastings_sampler.language.programs import lower_statements
from hastings_sampler.language.scope import Scope
from hastings_sampler.language.site import Site
from hastings_sampler.language.source import LanguageError, Span
from hastings_sampler.language.syntax import (
    Apply,
    Assignment,
    Definition,
    Expression,
    Index,
    Measure,
    Name,
    Sampling,
    Statement,
)

# From a value and its distribution, an array in the value's shape.
Part = Callable[[Site, Node, Distribution], Node]


def _value(site: Site, x: Node, distribution: Distribution) -> Node:
    return x


def _mark(site: Site, x: Node, distribution: Distribution) -> Node:
    """2 for the first element of each observation, and 1 for any others."""
    if np.broadcast_shapes(x.shape, distribution.shape) != x.shape:
        raise ValueError("Each value on the left has several distributions, so it is not one observation.")
    marks = np.ones(distribution.event)
    marks.flat[0] = 2
    return graph.broadcast(graph.data(marks), x.shape)


@dataclass(frozen=True)
class Recorded:
    """Arrays in the shape of what is on the left of some `~`."""

    span: Span
    values: Array
    levels: tuple[str, ...]
    # Those of its statements.
    distributions: list[Distribution]
    # Which elements are on the left, and which of those are the first of a vector or stand alone.
    seen: Array
    firsts: Array
    parts: Mapping[str, Node]

    @property
    def discrete(self) -> bool:
        return all(each.discrete for each in self.distributions)


def mapped(item: Any, change: Callable[[Any], Any]) -> Any:
    """Syntax with `change` applied to each piece, from the leaves up."""
    if isinstance(item, syntax.Syntax | syntax.Link):
        return change(replace(item, **{x.name: mapped(getattr(item, x.name), change) for x in fields(item)}))
    if isinstance(item, dict):
        return {name: mapped(each, change) for name, each in item.items()}
    return tuple(mapped(each, change) for each in item) if type(item) in (tuple, list) else item


def names_in(*expressions: Expression) -> set[str]:
    return {each.name for expression in expressions for each in expression.walk() if isinstance(each, Name)}


def root_of(expression: Expression) -> str | None:
    """The name that an expression only picks from."""
    while isinstance(expression, Index):
        expression = expression.array
    return expression.name if isinstance(expression, Name) else None


def left_side(statement: Sampling, outermost: Statement) -> Expression:
    """With a name that its loop assigns just once spelt out."""
    left, inside = statement.value, syntax.flattened([outermost])
    own = [
        x for x in inside if isinstance(x, Assignment) and isinstance(left, Name) and x.name.name == left.name
    ]
    return own[0].value if len(own) == 1 and own[0].element is None else left


def is_data(left: Expression, outermost: Statement, unknown: set[str]) -> bool:
    if root := root_of(left):
        return root not in unknown and root not in changed_by([outermost])
    return not names_in(left) & unknown


def _rooted(place: Expression, name: Name) -> Index | None:
    """The same elements of another array, or None for all of them."""
    return replace(place, array=_rooted(place.array, name) or name) if isinstance(place, Index) else None


def _unless_on_data(statement: Any) -> Any:
    """A `~` that can't be recorded, with a check that nothing is lost by that."""

    def check(site: Site, x: Node) -> Node:
        if site.scope.iterations.foresee(x) is not None:
            raise ValueError(
                "To count as observations, data must be on the left by their own name, as `y[i]`."
            )
        return graph.constant(0.0)

    if not isinstance(statement, Sampling):
        return statement
    span = statement.span
    checked = syntax.Declaration(span, 0, Name(span, 0, "#check"), Apply(span, 0, check, (statement.value,)))
    return syntax.Block(span, 0, (checked, statement))


def _anywhere(nodes: Sequence[Node]) -> list[Array]:
    """The values of nodes that depend on a variable only by the branch in which they were assigned."""
    inputs = {
        x: graph.data(np.zeros(x.shape)) for x in graph.ordered(nodes) if x.op == "input" and not x.loops
    }
    outputs = {str(number): x for number, x in enumerate(graph.substitute(nodes, inputs))}
    found = graph.evaluate(outputs, {}).values()
    return [np.reshape(values, node.shape) for values, node in zip(found, nodes, strict=True)]


class Recorder:
    def __init__(
        self, scope: Scope, unknown: Collection[str], parts: Callable[[str], Mapping[str, Part]]
    ) -> None:
        """`unknown` are the names that data don't decide. `parts` gives those that are wanted of a name."""
        self._scope, self._unknown, self._wanted = scope, set(unknown), parts
        self._spans: dict[str, Span] = {}
        self._levels: dict[str, tuple[str, ...]] = {}
        self._distributions = defaultdict[str, list[Distribution]](list)

    def run(self, statements: Sequence[Statement], variables: Collection[str] = ()) -> dict[str, Recorded]:
        """By the name on the left. The `~` on these `variables` are recorded too."""
        changed = list[Statement]()
        for statement in statements:
            change = partial(self._changed, variables, statement, changed)
            changed.append(
                mapped(statement, _unless_on_data if isinstance(statement, Definition) else change)
            )
        lower_statements(self._scope, changed)
        with self._scope.source.reporting():
            return {name: self._recorded(name) for name in self._spans}

    def _parts(self, name: str) -> dict[str, Part]:
        return {"mark": _mark, "value": _value, **self._wanted(name)}

    def _hidden(self, name: str, part: str) -> Name:
        return Name(self._spans[name], 0, f"#{name} {part}")

    def _changed(
        self, variables: Collection[str], outermost: Statement, before: list[Statement], piece: Any
    ) -> Any:
        """The statements that start a name's arrays go `before` the outermost statement."""
        if not isinstance(piece, Sampling):
            return piece
        left = left_side(piece, outermost)
        if not (is_data(left, outermost, self._unknown) or root_of(left) in variables):
            return _unless_on_data(piece)
        name, place, span = root_of(left) or self._scope.source.quote(left.span), left, piece.span
        if not root_of(left) and isinstance(outermost, syntax.Loop):
            # As `log(y[i])` does, it takes the places of its first data.
            picks = [each for each in left.walk() if isinstance(each, Index) and root_of(each)]
            place = min(picks, key=lambda each: (each.span.start, -each.span.end), default=left)
        if name not in self._spans:
            self._spans[name] = span
            before += self._opened(name, Name(span, 0, root) if (root := root_of(place)) else place)
        return syntax.Block(span, 0, tuple(self._assignments(name, replace(piece, value=left), place)))

    def _opened(self, name: str, whole: Expression) -> Iterator[Statement]:
        def filled(value: float, site: Site) -> Node:
            return graph.broadcast(value, Lowering(site.scope).padded(whole).shape)

        span = self._spans[name]
        yield Assignment(span, 0, self._hidden(name, "count"), syntax.Number(span, 0, 0.0))
        for part in self._parts(name):
            start = Apply(span, 0, partial(filled, 0.0 if part == "mark" else np.nan), ())
            yield Assignment(span, 0, self._hidden(name, part), start)

    def _assignments(self, name: str, statement: Sampling, place: Expression) -> Iterator[Statement]:
        def size(site: Site, x: Node, distribution: Distribution) -> Node:
            self._distributions[name].append(distribution)
            if factor := site.scope.meaning(statement.value).factor:
                axes = site.scope.meaning(statement.distribution.children[-1]).axes
                self._levels[name] = (
                    distribution.name == "categorical" and axes and axes[-1]
                ) or factor.levels
            return graph.sum(graph.broadcast(1.0, x.shape))

        span, count = statement.span, self._hidden(name, "count")
        for part, build in self._parts(name).items():
            hidden = self._hidden(name, part)
            element = _rooted(place, hidden) if root_of(place) else None
            yield Assignment(span, 0, hidden, Measure(span, 0, statement, build), element)
        added = syntax.Link("+", span, Measure(span, 0, statement, size))
        yield Assignment(span, 0, count, syntax.Chain(span, 0, count, (added,)))

    def _recorded(self, name: str) -> Recorded:
        parts = {x: self._scope.assigned[self._hidden(name, x).name] for x in (*self._parts(name), "count")}
        marks, values, count = _anywhere([parts["mark"], parts["value"], parts["count"]])
        span, levels = self._spans[name], self._levels.get(name, ())
        if count != np.count_nonzero(marks):
            raise LanguageError(
                span, f"Some of `{name}` is on the left of a `~` twice, so it is not one observation."
            )
        return Recorded(span, values, levels, self._distributions[name], marks > 0, marks > 1, parts)
