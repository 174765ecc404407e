"""What a written model's text shows: the terms that may be of its likelihood, and the names of sizes."""

from collections.abc import Iterator, Sequence
from typing import Any

from hastings_sampler.language.syntax import (
    Assignment,
    Call,
    Chain,
    Definition,
    Expression,
    Increment,
    Index,
    Name,
    Return,
    Sampling,
    Statement,
    While,
)
from hastings_sampler.observations.statements import mapped, names_in

_SIZED = ("range", "arange", "linspace", "zeros", "ones", "eye")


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


def sizes(statements: Sequence[Statement]) -> set[str]:
    """The names that go into an index, a loop's end or the size of a new array."""
    pieces, found = _pieces(statements), set[str]()
    for piece in pieces:
        match piece:
            case Index():
                found |= names_in(*piece.parts)
            case While():
                found |= names_in(piece.condition)
            case Call() if piece.function.name in _SIZED:
                found |= names_in(*piece.children)
            case Call(positional=(_, *rest)) if piece.function.name in ("reshape", "group_sum"):
                found |= names_in(*rest, *piece.named.values())
    flows = list(_flows(pieces))
    while more := {x for name, sources in flows if name in found for x in sources} - found:
        found |= more
    return found


def _is_prior(term: Expression) -> bool:
    """A constant, `log_prior`, or whole log densities. A multiple may stand for rows, as in truncation."""
    match term:
        case Name():
            return term.name in ("log_prior", "inf")
        case Call(positional=(first, *_)) if term.function.name == "sum":
            return _is_prior(first)
        case Call(positional=(first, *_)) if term.function.name.endswith("_logpdf"):
            return bool(_values_in(first))
        case Chain() if all(link.operator == "+" for link in term.links):
            return all(map(_is_prior, term.children))
    return names_in(term) <= {"inf", "pi", "log"}


def doubtful(statements: Sequence[Statement], data: set[str]) -> list[Sampling | Increment]:
    """Those that measure data, and each `target +=` that is not plainly a prior."""
    pieces = _pieces(statements)
    flows = list(_flows(pieces))
    while more := {name for name, sources in flows if sources & data} - data - {"log_prior"}:
        data = data | more
    terms = [each for each in pieces if isinstance(each, Sampling | Increment)]
    return [
        x
        for x in terms
        if _values_in(x.value) & data or (isinstance(x, Increment) and not _is_prior(x.value))
    ]
