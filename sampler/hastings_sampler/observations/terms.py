"""Finds the terms of a written model that measure data, though they are not a `~` on data."""

from collections.abc import Iterator, Sequence
from typing import Any

from hastings_sampler.language.syntax import (
    Assignment,
    Call,
    Definition,
    Expression,
    Increment,
    Index,
    Name,
    Return,
    Sampling,
    Statement,
)
from hastings_sampler.observations.statements import mapped


def _values_in(expression: Expression) -> set[str]:
    """Without indices, which only pick. Of a log density, only what it is the density of counts."""
    match expression:
        case Name():
            return {expression.name}
        case Index():
            return _values_in(expression.array)
        case Call(positional=(first, *_)) if expression.function.name.endswith("_logpdf"):
            return _values_in(first)
    own = {expression.function.name} if isinstance(expression, Call) else set()
    return own.union(*map(_values_in, expression.children))


def _pieces(syntax: Any) -> list[Any]:
    pieces: list[Any] = []

    def note(piece: Any) -> Any:
        pieces.append(piece)
        return piece

    mapped(syntax, note)
    return pieces


def _flows(pieces: Sequence[Any]) -> Iterator[tuple[str, set[str]]]:
    """Each name, with the names that its value is made of."""
    functions = {each.name.name: each for each in pieces if isinstance(each, Definition)}
    for name, function in functions.items():
        returned = [x for each in _pieces(function.body) if isinstance(each, Return) for x in each.values]
        yield name, set().union(*map(_values_in, returned))
    for piece in pieces:
        if isinstance(piece, Assignment):
            yield piece.name.name, _values_in(piece.value)
        elif isinstance(piece, Call) and (called := functions.get(piece.function.name)):
            yield from (
                (x.name, _values_in(y)) for x, y in zip(called.parameters, piece.positional, strict=False)
            )


def measuring(statements: Sequence[Statement], data: set[str]) -> list[Sampling | Increment]:
    pieces = _pieces(statements)
    flows = list(_flows(pieces))
    while more := {name for name, sources in flows if sources & data} - data:
        data = data | more
    return [
        each for each in pieces if isinstance(each, Sampling | Increment) and _values_in(each.value) & data
    ]
