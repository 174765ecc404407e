"""The syntax tree, of every front end. A run of operators of one precedence is one flat node."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from hastings_sampler.graph import Node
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
        """Each once, though a front end may use one in several places."""
        waiting, seen = [self], {self}
        while waiting:
            expression = waiting.pop()
            waiting.extend(fresh := [each for each in dict.fromkeys(expression.children) if each not in seen])
            seen.update(fresh)
            yield expression


@dataclass(frozen=True, eq=False)
class Number(Expression):
    value: float


@dataclass(frozen=True, eq=False)
class Text(Expression):
    """`"Leeds"`."""

    text: str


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
    # Stan's rules: positions count from 1, a slice includes its end and is empty if it runs backwards, and
    # each array of positions picks along its own axis.
    from_one: bool = False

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
class Conditional(Expression):
    """One of two values, by a condition that is one number. Nothing in the other one counts."""

    condition: Expression
    if_true: Expression
    if_false: Expression

    @property
    def children(self) -> tuple[Expression, ...]:
        return (self.condition, self.if_true, self.if_false)


@dataclass(frozen=True, eq=False)
class Filled(Expression):
    """Copies of a value along new leading axes, whose lengths may change with a loop's index."""

    lengths: tuple[Expression, ...]
    value: Expression

    @property
    def children(self) -> tuple[Expression, ...]:
        return (*self.lengths, self.value)


@dataclass(frozen=True, eq=False)
class Apply(Expression):
    """`build(site, *arguments)`, on real nodes, where `site` is a `Site`. It may be called many times.

    One graph may serve operands of many lengths, so short ones must have no special case but a ValueError.
    """

    build: Callable[..., Node]
    arguments: tuple[Expression, ...]
    # An argument, such as an ODE's times, whose last element may be repeated to repeat the result's last row.
    repeatable: int | None = None

    @property
    def children(self) -> tuple[Expression, ...]:
        return self.arguments


@dataclass(frozen=True, eq=False)
class Statement(Syntax):
    @property
    def inside(self) -> tuple["Statement", ...]:
        """The statements that it runs itself."""
        return ()


@dataclass(frozen=True, eq=False)
class Assignment(Statement):
    """`name = value`, or `name[i] = value` if there is an `element`, which may be `name[i][j]` too."""

    name: Name
    value: Expression
    element: Index | None = None


@dataclass(frozen=True, eq=False)
class Declaration(Statement):
    """A new name, which lasts to the end of the body that it stands in."""

    name: Name
    value: Expression


@dataclass(frozen=True, eq=False)
class Sampling(Statement):
    value: Expression
    distribution: Call
    # `T[lower, upper]`.
    truncation: tuple[Expression | None, Expression | None] | None = None

    @property
    def operands(self) -> tuple[Expression, ...]:
        return (self.value, *self.distribution.children, *filter(None, self.truncation or ()))


@dataclass(frozen=True, eq=False)
class Measure(Expression):
    """`build(site, value, distribution)` for the two sides of a `~`, which adds nothing to the density."""

    statement: Sampling
    build: Callable[..., Node]

    @property
    def children(self) -> tuple[Expression, ...]:
        return self.statement.operands


@dataclass(frozen=True, eq=False)
class Increment(Statement):
    value: Expression


@dataclass(frozen=True, eq=False)
class Requirement(Statement):
    """The density is zero unless every element is true."""

    condition: Expression
    reason: str = "this condition is false"


@dataclass(frozen=True, eq=False)
class Block(Statement):
    body: tuple[Statement, ...]

    @property
    def inside(self) -> tuple[Statement, ...]:
        return self.body


@dataclass(frozen=True, eq=False)
class If(Statement):
    condition: Expression
    body: tuple[Statement, ...]
    otherwise: tuple[Statement, ...] = ()

    @property
    def inside(self) -> tuple[Statement, ...]:
        return self.body + self.otherwise


@dataclass(frozen=True, eq=False)
class Loop(Statement):
    index: Name
    range: Call
    body: tuple[Statement, ...]

    @property
    def inside(self) -> tuple[Statement, ...]:
        return self.body


@dataclass(frozen=True, eq=False)
class While(Statement):
    condition: Expression
    body: tuple[Statement, ...]

    @property
    def inside(self) -> tuple[Statement, ...]:
        return self.body


@dataclass(frozen=True, eq=False)
class Break(Statement):
    pass


@dataclass(frozen=True, eq=False)
class Continue(Statement):
    pass


@dataclass(frozen=True, eq=False)
class Definition(Statement):
    """A function, for a `Call` of its name. Its body sees its parameters, the data and the variables."""

    name: Name
    parameters: tuple[Name, ...]
    body: tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Return(Statement):
    values: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Perform(Statement):
    """A call of a defined function for its effects. Each value that it returns may be declared as a name."""

    call: Call
    names: tuple[Name, ...] = ()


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


def quoted(text: str) -> str:
    """Any text, as the language writes it."""
    return json.dumps(text, ensure_ascii=False)


def flattened(statements: Iterable[Statement]) -> Iterator[Statement]:
    """The statements in the order written, with each followed by those inside it."""
    for statement in statements:
        yield statement
        yield from flattened(statement.inside)


def declared_by(statement: Statement) -> tuple[Name, ...]:
    if isinstance(statement, Declaration):
        return (statement.name,)
    return statement.names if isinstance(statement, Perform) else ()
