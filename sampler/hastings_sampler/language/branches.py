"""Branches, and leaving a loop or a function early.

Where the kernel must choose, both sides are lowered, each under its condition, and their values are merged.
An early exit sets a hidden name, and what follows it is a branch on that name.
"""

from collections.abc import Callable, Iterable, Sequence

from hastings_sampler import graph
from hastings_sampler.graph import Node, Values
from hastings_sampler.language import ragged
from hastings_sampler.language.scope import Scope
from hastings_sampler.language.source import LanguageError, Span
from hastings_sampler.language.syntax import Break, Continue, Loop, Return, Statement, While

CONTINUED, BROKEN, RETURNED = "#continued", "#broken", "#returned"
# With a number, each value that a function returns.
RESULT = "#result"
FLAGS: dict[type[Statement], str] = {Continue: CONTINUED, Break: BROKEN, Return: RETURNED}


def exits(statements: Iterable[Statement]) -> set[str]:
    """The flags that these statements may leave set."""
    flags = set()
    for statement in statements:
        inside = exits(statement.inside) | ({FLAGS[type(statement)]} if type(statement) in FLAGS else set())
        flags |= inside & {RETURNED} if isinstance(statement, Loop | While) else inside
    return flags


def running(values: Values, flags: Iterable[str]) -> Node:
    """Whether none of the flags is set."""
    clear = graph.constant(True)
    for flag in sorted(flags):
        clear &= graph.equal(values[flag], 0.0)
    return clear


def decided(scope: Scope, condition: Node) -> bool | None:
    """A condition's truth, if it is the same wherever it is reached."""
    value = scope.iterations.steady(condition).value
    return None if value is None else bool(value)


def unless_exited(scope: Scope, span: Span, flags: Sequence[str], rest: Callable[[], None]) -> None:
    def cleared() -> None:
        for flag in flags:
            scope.bind(flag, graph.constant(0.0))
        # Nothing has been returned here, whatever has elsewhere.
        results = {name: scope.assigned.pop(name) for name in list(scope.assigned) if name.startswith(RESULT)}
        rest()
        scope.assigned = results | scope.assigned

    branch(scope, span, running(scope.assigned, flags), cleared)


def branch(
    scope: Scope,
    span: Span,
    condition: Node,
    then: Callable[[], None],
    otherwise: Callable[[], None] = lambda: None,
) -> None:
    if (truth := decided(scope, condition)) is not None:
        return then() if truth else otherwise()
    # Elements change under the guards, so the second side goes on from the first side's changes of them.
    first = _side(scope, condition, then)
    between = dict(scope.assigned)
    second = _side(scope, ~condition, otherwise)
    for name in first | second:
        a, b = first.get(name, between.get(name)), second.get(name, scope.assigned.get(name))
        if a is not None and b is not None:
            merged = ragged.chosen(scope.iterations, condition, a, b)
            if merged is None and name.startswith(RESULT):
                raise LanguageError(span, unlike(a, b, "The values that this function returns"))
        else:
            merged = (b if a is None else a) if name.startswith(RESULT) else None
        if merged is not None:
            scope.bind(name, merged)
    return None


def _side(scope: Scope, condition: Node, lower: Callable[[], None]) -> Values:
    """The whole values that one side assigns, which are taken out of the scope."""
    depth, before, depths = len(scope.guards), dict(scope.assigned), dict(scope.depths)
    with scope.under(condition):
        lower()
    changed = {name: value for name, value in scope.assigned.items() if scope.depths.get(name, 0) > depth}
    for name in changed:
        if name in before:
            scope.assigned[name], scope.depths[name] = before[name], depths.get(name, 0)
        else:
            del scope.assigned[name], scope.depths[name]
    return changed


def unlike(a: Node, b: Node, what: str) -> str:
    return f"{what} have shapes {list(a.shape)} and {list(b.shape)}, but a shape can't depend on a variable."
