"""A Stan program's text to a tree of phrases, by an LALR grammar. This module loads lark.

The grammar is looser than Stan's, which keeps its table small and lets the checker say what is wrong.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, Tree, UnexpectedCharacters, UnexpectedToken

from hastings_sampler.errors import suggest
from hastings_sampler.language.source import LanguageError, Source, Span
from hastings_sampler.stan.types import DECLARED

GRAMMAR = r"""
program: section*
section: NAME+ block
block: "{" statement* "}"
?statement: block
    | type declarator ("," declarator)* ";" -> declaration
    | type NAME "(" [parameters] ")" (block | empty) -> definition
    | expression (EQUALS | COMPOUND) expression ";" -> assignment
    | expression "~" call [truncation] ";" -> sampling
    | expression ";" -> effect
    | "if" "(" expression ")" statement [otherwise] -> if
    | "while" "(" expression ")" statement -> while
    | "for" "(" NAME "in" (expression | range) ")" statement -> for
    | "profile" "(" STRING ")" block -> profile
    | "return" [expression] ";" -> return
    | JUMP ";" -> jump
    | empty
empty: ";"
otherwise: "else" statement
truncation: TRUNCATE indices
declarator: NAME [indices] [initial]
initial: EQUALS expression
parameters: parameter ("," parameter)*
parameter: [NAME] type NAME

type: TYPE [bounds] [indices]
    | "array" indices type -> array_type
    | "tuple" "(" type ("," type)* ","? ")" -> tuple_type
bounds: LESS bound ("," bound)* GREATER
bound: NAME EQUALS sum

?expression: disjunction | disjunction "?" expression ":" expression -> conditional
?disjunction: conjunction (OR conjunction)*
?conjunction: equality (AND equality)*
?equality: comparison (EQUALITY comparison)*
?comparison: sum ((LESS | GREATER | AT_MOST_OR_LEAST) sum)*
?sum: product (SIGN product)*
?product: division (TIMES division)*
?division: factor (DIVIDE factor)*
?factor: (SIGN | NOT) factor -> prefix | atom | atom POWER factor -> power
?atom: NUMBER | NAME | STRING | call
    | "(" expression ")" -> group
    | "(" expression "," [items] ")" -> tuple
    | "{" items "}" -> array
    | "[" [items] "]" -> row
    | atom indices -> index
    | atom NUMBER -> part
    | atom PRIME -> postfix
call: NAME "(" [items] [given] ")"
given: "|" [items]
items: expression ("," expression)*
indices: "[" [position] ("," [position])* "]"
?position: expression | range
range: [expression] ":" [expression]

%declare TYPE JUMP TRUNCATE
NAME: /[a-zA-Z][a-zA-Z0-9_]*/
NUMBER: /([0-9]+(_[0-9]+)*(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?i?/
STRING: /"[^"\n]*"/
COMPOUND.3: /(\.?[*\/]|[-+])=/
EQUALITY.2: /[=!]=/
AT_MOST_OR_LEAST.2: /[<>]=/
DIVIDE.2: /\\|%\/%/
TIMES: /\.?(\*|\/(?!\*))|%/
POWER: /\.?\^/
SIGN: /[-+]/
OR: "||"
AND: "&&"
NOT: "!"
LESS: "<"
GREATER: ">"
EQUALS: "="
PRIME: "'"
COMMENT.4: /\/\/[^\n]*|\/\*[\s\S]*?\*\/|#(?!include)[^\n]*/
%ignore /[\s\ufeff]+/
%ignore COMMENT
"""

_KEPT = {
    *("NAME", "NUMBER", "STRING", "TYPE", "JUMP", "EQUALS", "COMPOUND", "EQUALITY", "AT_MOST_OR_LEAST"),
    *("DIVIDE", "TIMES", "POWER", "SIGN", "OR", "AND", "NOT", "LESS", "GREATER", "PRIME"),
}
_WORDS = dict.fromkeys([*DECLARED, "void"], "TYPE") | {"break": "JUMP", "continue": "JUMP"}
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_PUNCTUATION = {"LPAR": "(", "LSQB": "[", "LBRACE": "{", "SEMICOLON": ";", "IN": "in", "EQUALS": "="}
_HABITS = {
    "&": "Write `&&`.",
    "|": "Write `||`. One bar follows the outcome of a density, as in `normal_lpdf(y | mu, sigma)`.",
    "=": "To compare, write `==`. Arguments have no names.",
    "*": "A power is `a ^ b`.",
}


@dataclass(frozen=True, eq=False)
class Phrase:
    """A rule of the grammar, or a token with its `text`. An optional part that is absent is None."""

    kind: str
    parts: list[Any]
    span: Span
    depth: int = 0
    text: str = ""

    def walk(self) -> Iterator["Phrase"]:
        waiting = [self]
        while waiting:
            yield (phrase := waiting.pop())
            waiting.extend(filter(None, phrase.parts))


class _Builder(Transformer[Token, Any]):
    def __default__(self, data: str, children: list[Any], meta: Any) -> Any:
        if data.startswith("_"):
            return Tree(data, children)
        spans = [_span(each) for each in children if each is not None] or [Span(0, 0)]
        parts = [
            Phrase(each.type, [], _span(each), 0, str(each)) if isinstance(each, Token) else each
            for each in children
            if not isinstance(each, Token) or each.type in _KEPT
        ]
        depth = max((each.depth for each in parts if each), default=0)
        nests = data not in ("items", "indices", "given", "otherwise", "initial", "declarator")
        return Phrase(str(data), parts, Span(spans[0].start, spans[-1].end), depth + nests)


def _span(part: Any) -> Span:
    return part.span if isinstance(part, Phrase) else Span(part.start_pos, part.end_pos)


@cache
def _lark() -> Lark:
    return Lark(
        GRAMMAR, start="program", parser="lalr", lexer="basic", transformer=_Builder(), keep_all_tokens=True
    )


@dataclass
class _Reader:
    """Gives the tokens, and keeps what their meaning, or an error at the next one, depends on."""

    source: Source
    # The brackets not yet closed, and the tokens of the statement so far.
    opened: list[Token] = field(default_factory=list)
    statement: list[Token] = field(default_factory=list)
    last: Token = field(default_factory=lambda: Token("", "", start_pos=0, end_pos=0))
    # Whether the statement has yet to reach its `=`, `~` or `return`.
    on_left: bool = True

    def __iter__(self) -> Iterator[Token]:
        text = self.source.text
        tokens = _lark().parse_interactive(text).lexer_thread.lex(None)  # type: ignore[no-untyped-call]
        for token in tokens:
            outside = not self.opened or self.opened[-1] == "{"
            token.type = _WORDS.get(token.value, token.type)
            if self.on_left and outside and text.startswith("<-", token.start_pos):
                # The removed assignment, which anywhere else is `< -`.
                token = token.update("EQUALS", "=")
                next(tokens)
            elif token == "T" and self.last == ")" and not self.on_left:
                token.type = "TRUNCATE"
            yield token
            if outside and token.type in ("EQUALS", "COMPOUND", "TILDE", "RETURN", "SEMICOLON"):
                self.on_left = token == ";"
            self._pass(token)

    def _pass(self, token: Token) -> None:
        self.last = token
        self.statement.append(token)
        if token in _CLOSING:
            self.opened.append(token)
        elif token in _CLOSING.values():
            self.opened.pop()
        if token in (";", "{", "}") and self.on_left:
            self.statement.clear()

    def unexpected(self, token: Token, wanted: set[str]) -> LanguageError:
        inner, last = self.opened[-1] if self.opened else None, _span(self.last)
        later = "\n" in self.source.text[last.end : token.start_pos]
        if "SEMICOLON" in wanted and self.statement and (later or token.type in ("RBRACE", "TYPE")):
            return LanguageError(last, "A `;` is missing after this.")
        if inner and (
            token.type == "$END" or (inner != "{" and token in {";", *_CLOSING.values()} - {_CLOSING[inner]})
        ):
            return LanguageError(_span(inner), f"This `{inner}` is not closed.")
        if not inner:
            span = last if token.type == "$END" else _span(token)
            return LanguageError(span, "Everything belongs in a block, such as `model { ... }`.")
        hint = _HABITS.get(token, "")
        if len(wanted) == 1 and (only := _PUNCTUATION.get(min(wanted))):
            hint = f"A `{only}` must come first."
        elif token.type != "NAME" and token[0].isalpha() and "NAME" in wanted:
            hint = "It is a reserved word."
        elif token.type in ("NAME", "EQUALS") and (misspelt := self._misspelt_type()):
            return misspelt
        elif token.type == "NAME" and "TIMES" in wanted:
            hint = "An operator or a `;` may be missing."
        return LanguageError(
            _span(token), f"`{self.source.quote(_span(token))}` was not expected here. {hint}".strip()
        )

    def _misspelt_type(self) -> LanguageError | None:
        first = self.statement[0] if self.statement and self.on_left else None
        if first and first.type == "NAME" and (hint := suggest(first, [*DECLARED, "array"])):
            return LanguageError(_span(first), f"There is no type `{first[:100]}`.{hint}")
        return None


def _unreadable(source: Source, at: int) -> LanguageError:
    for start, message in (
        ("#include", "`#include` is not supported, as no file is ever read. Paste the file's text here."),
        ("/*", "This comment is never closed."),
        ('"', "This string is not closed on its line."),
    ):
        if source.text.startswith(start, at):
            return LanguageError(Span(at, at + len(start)), message)
    span = Span(at, at + 1)
    hint = _HABITS.get(source.text[at], "")
    return LanguageError(span, f"`{source.quote(span)}` was not expected here. {hint}".strip())


def _check_nesting(program: Phrase, max_nesting: int) -> None:
    for section in program.parts:
        for statement in section.parts[-1].parts:
            if statement.depth > max_nesting:
                message = f"This is nested {statement.depth} deep, and the limit is {max_nesting}."
                raise LanguageError(statement.span, message)


def parse(source: Source, max_nesting: int) -> Phrase:
    parser, reader = _lark().parse_interactive(), _Reader(source)
    try:
        for token in reader:
            parser.feed_token(token)
        program: Phrase = parser.feed_token(reader.last.update("$END", ""))
    except UnexpectedToken as error:
        raise reader.unexpected(error.token, error.expected) from None
    except UnexpectedCharacters as error:
        raise _unreadable(source, error.pos_in_stream or 0) from None
    _check_nesting(program, max_nesting)
    return program
