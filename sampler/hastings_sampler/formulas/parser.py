"""A formula's text as a tree, by R's rules of precedence."""

import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Literal

from hastings_sampler.language.source import LanguageError, Span, blaming

_TOKEN = re.compile(
    r"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?![\w.])
    | (?P<name>(?:[^\W\d]|\.)[\w.]*) | `(?P<quoted>[^`]+)` | (?P<text>"[^"]*"|'[^']*')
    | (?P<sign>%in%|\|\||\*\*|[<>=!]=|[-+*/:^~|&!<>=(),]) | (?P<other>\w+|\S))""",
    re.VERBOSE,
)
# From the loosest to the tightest. A sign in front binds as the level that is named after it.
_LEVELS = ("~", "| ||", "&", "not", "< <= > >= == !=", "+ -", "* /", "%in%", ":", "minus", "^")
_BINDING = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs.split()}
_PREFIXES = {"!": _BINDING["not"], "-": _BINDING["minus"], "+": _BINDING["minus"]}


@dataclass(frozen=True)
class Tree:
    """Two are equal if they are written alike, apart from spaces."""

    kind: Literal["number", "name", "text", "call", "group", "prefix", "chain", "dot", "sign", "end"]
    word: str
    span: Span = field(compare=False)
    parts: tuple["Tree", ...] = ()
    # For each part, the sign before it in a chain, or its name in a call. Empty where it has none.
    marks: tuple[str, ...] = ()

    def calls(self, *functions: str) -> bool:
        return self.kind == "call" and self.word in functions

    def joins(self, *signs: str) -> bool:
        return self.kind == "chain" and self.marks[1] in signs

    def walk(self) -> Iterator["Tree"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def fault(self, message: str) -> LanguageError:
        return LanguageError(self.span, message)

    def blamed(self) -> AbstractContextManager[None]:
        """Within it, a ValueError is a fault here."""
        return blaming(self.span)

    def arguments(self, *names: str, required: int = 1) -> dict[str, "Tree"]:
        """A call's, by name. Those without one take the names that are left, in order."""
        given = list(zip(self.marks, self.parts, strict=True))
        found = {mark: part for mark, part in given if mark in names}
        free = (name for name in names if name not in found)
        found |= dict(zip(list(free), (part for mark, part in given if not mark), strict=False))
        if len(found) < len(given) or not found.keys() >= set(names[:required]):
            raise self.fault(f"This is written `{self.word}({', '.join(names)})`.")
        return found


def _tokens(text: str) -> Iterator[Tree]:
    for match in _TOKEN.finditer(text.rstrip()):
        kind, word = str(match.lastgroup), match[0].lstrip()
        span = Span(match.end() - len(word), match.end())
        match kind:
            case "number":
                yield Tree("number", word, span)
            case "name" | "quoted":
                yield Tree("dot" if word == "." else "name", match[kind], span)
            case "text":
                yield Tree("text", word[1:-1], span)
            case "sign":
                yield Tree("sign", word.replace("**", "^"), span)
            case _:
                hint = "is never closed" if word in "`\"'" else "can't stand here. Put a header in backquotes"
                raise LanguageError(span, f"{word[:100]!r} {hint}.")
    yield Tree("end", "", Span(len(text), len(text)))


class _Parser:
    def __init__(self, text: str, names: Mapping[str, str], max_nesting: int) -> None:
        self.waiting, self.names, self.max_nesting = list(_tokens(text))[::-1], names, max_nesting

    def sign(self, ahead: int = 0) -> str:
        token = self.waiting[max(-1 - ahead, -len(self.waiting))]
        return token.word if token.kind == "sign" else ""

    def expression(self, least: int, depth: int) -> Tree:
        """With the signs that bind at least this tightly. A run of signs of one level is one flat chain."""
        if depth > self.max_nesting:
            raise self.waiting[-1].fault(f"This is nested past the limit of {self.max_nesting}.")
        tree = self.operand(depth + 1)
        while (level := _BINDING.get(self.sign(), -1)) >= least:
            parts, marks = [tree], [""]
            while _BINDING.get(self.sign()) == level:
                marks.append(self.waiting.pop().word)
                parts.append(self.expression(level + (marks[-1] != "^"), depth + 1))
            tree = Tree("chain", "", Span(tree.span.start, parts[-1].span.end), tuple(parts), tuple(marks))
        return tree

    def operand(self, depth: int) -> Tree:
        sign, token = self.sign(), self.waiting.pop()
        if sign in _PREFIXES:
            inner = self.expression(_PREFIXES[sign], depth)
            return Tree("prefix", sign, Span(token.span.start, inner.span.end), (inner,))
        if sign == "(":
            inner = self.expression(_BINDING["|"], depth)
            return Tree("group", "", self.closed(token), (inner,))
        if sign or token.kind == "end":
            raise token.fault("A term is missing here. A formula is like `y ~ x + (1 | group)`.")
        if token.kind != "name":
            return token
        if self.sign() == "(":
            return self.call(token, depth)
        return replace(token, word=self.names.get(token.word, token.word))

    def call(self, function: Tree, depth: int) -> Tree:
        parts, marks = list[Tree](), list[str]()
        while self.sign() == ("," if parts else "("):
            self.waiting.pop()
            is_named = self.waiting[-1].kind == "name" and self.sign(1) == "="
            marks.append([self.waiting.pop(), self.waiting.pop()][0].word if is_named else "")
            parts.append(self.expression(_BINDING["|"], depth))
        return Tree("call", function.word, self.closed(function), tuple(parts), tuple(marks))

    def closed(self, opening: Tree) -> Span:
        if self.waiting[-1].kind == "end":
            raise opening.fault("This bracket is never closed.")
        if self.sign() != ")":
            raise self.unexpected()
        return Span(opening.span.start, self.waiting.pop().span.end)

    def unexpected(self) -> LanguageError:
        if self.sign():
            return self.waiting[-1].fault("This was not expected. A formula is like `y ~ x + (1 | group)`.")
        return self.waiting[-1].fault(
            "A sign is missing before this. Put a header with spaces in backquotes."
        )


def parse(text: str, names: Mapping[str, str], max_nesting: int) -> tuple[Tree, Tree]:
    """The two sides of the `~`, with each header as its column's name. Raises LanguageError."""
    parser = _Parser(text, names, max_nesting)
    tree = parser.expression(0, 0)
    if parser.waiting[-1].kind != "end":
        raise parser.unexpected()
    if not tree.joins("~") or len(tree.parts) > 2:
        raise tree.fault("A formula has one `~`, with the outcome on its left, as in `y ~ x`.")
    return tree.parts[0], tree.parts[1]
