"""The words that are keywords only by where they stand, so that they can still be names."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain

from lark import Token


def with_keywords(tokens: Iterable[Token]) -> Iterator[Token]:
    """Marks the words that begin statements, or truncate. Anywhere else they are names like any other."""
    statement: list[Token] = []
    # The ends of lines after a `}`, which end nothing if an `else` follows.
    held: list[Token] | None = None
    for token in chain(tokens, [None]):
        if token is not None and token.type not in ("END", "LBRACE", "RBRACE"):
            statement.append(token)
            continue
        if held is not None and not statement and token is not None and token.type == "END":
            held.append(token)
            continue
        _mark(statement, opens=token == "{")
        yield from () if statement and statement[0].type == "ELSE" else held or ()
        yield from statement
        yield from [] if token is None else [token]
        statement, held = [], [] if token == "}" else None


def _mark(statement: Sequence[Token], *, opens: bool) -> None:
    """Of the tokens between two ends of statements or braces. `opens` if the second is a `{`."""
    words, depths = list(map(str, statement)), accumulate((x in "([") - (x in ")]") for x in statement)
    outside = {word for word, depth in zip(words, depths, strict=True) if not depth}
    for token in statement[: 2 if words[:2] == ["else", "if"] else 1]:
        alone = token in ("break", "continue") and len(words) == 1
        returns = token == "return" and outside.isdisjoint(("=", "~", "+=", "'"))
        if alone or returns or (opens and token in ("if", "else", "while", "def")):
            token.type = token.upper()
    for number, token in enumerate(statement):
        if "~" in outside and words[number - 1 : number + 2] == [")", "T", "["]:
            token.type = "TRUNCATED"
