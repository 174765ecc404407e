"""The syntax tree. A run of operators of one precedence is one flat node, so a long sum is not deep."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from hastings_sampler.language.source import Span

KEYWORDS = frozenset({"and", "or", "not", "for", "ode", "require"})


@dataclass(frozen=True, eq=False)
class Syntax:
    span: Span
    # Levels of nesting, this one included.
    depth: int


@dataclass(frozen=True, eq=False)
class Expression(Syntax):
    @property
    def children(self) -> tuple["Expression", ...]:
        return ()

    def walk(self) -> Iterator["Expression"]:
        waiting = [self]
        while waiting:
            expression = waiting.pop()
            waiting.extend(expression.children)
            yield expression


@dataclass(frozen=True, eq=False)
class Number(Expression):
    value: float


@dataclass(frozen=True, eq=False)
class Name(Expression):
    name: str


@dataclass(frozen=True, eq=False)
class Vector(Expression):
    """`[a, b]`."""

    items: tuple[Expression, ...]

    @property
    def children(self) -> tuple[Expression, ...]:
        return self.items


@dataclass(frozen=True, eq=False)
class Prefix(Expression):
    operator: str
    operand: Expression

    @property
    def children(self) -> tuple[Expression, ...]:
        return (self.operand,)


@dataclass(frozen=True)
class Link:
    """An operator, where it stands, and the operand to its right."""

    operator: str
    span: Span
    operand: Expression


@dataclass(frozen=True, eq=False)
class Chain(Expression):
    """`a + b - c`, `a < b <= c`, `a and b`, or one power."""

    first: Expression
    links: tuple[Link, ...]

    @property
    def children(self) -> tuple[Expression, ...]:
        return (self.first, *(link.operand for link in self.links))


@dataclass(frozen=True, eq=False)
class Slice(Expression):
    start: Expression | None
    stop: Expression | None
    step: Expression | None

    @property
    def children(self) -> tuple[Expression, ...]:
        return tuple(part for part in (self.start, self.stop, self.step) if part)


@dataclass(frozen=True, eq=False)
class Index(Expression):
    array: Expression
    parts: tuple[Expression, ...]

    @property
    def children(self) -> tuple[Expression, ...]:
        return (self.array, *self.parts)


@dataclass(frozen=True, eq=False)
class Call(Expression):
    function: Name
    positional: tuple[Expression, ...]
    named: dict[str, Expression]

    @property
    def children(self) -> tuple[Expression, ...]:
        return (*self.positional, *self.named.values())


@dataclass(frozen=True, eq=False)
class Statement(Syntax):
    pass


@dataclass(frozen=True, eq=False)
class Assignment(Statement):
    """`name = value`, or `name[i] = value` if there is an `element`."""

    name: Name
    value: Expression
    element: Index | None = None


@dataclass(frozen=True, eq=False)
class Sampling(Statement):
    value: Expression
    distribution: Call


@dataclass(frozen=True, eq=False)
class Increment(Statement):
    value: Expression


@dataclass(frozen=True, eq=False)
class Requirement(Statement):
    condition: Expression


@dataclass(frozen=True, eq=False)
class Loop(Statement):
    index: Name
    range: Call
    body: tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Rate(Statement):
    """`name' = value`."""

    name: Name
    value: Expression


@dataclass(frozen=True, eq=False)
class Ode(Statement):
    states: tuple[Assignment, ...]
    time: Assignment
    times: Expression
    body: tuple[Statement, ...]


def flattened(statements: Iterable[Statement]) -> Iterator[Statement]:
    """The statements in the order written, with each loop followed by its body."""
    for statement in statements:
        yield statement
        if isinstance(statement, Loop):
            yield from flattened(statement.body)
