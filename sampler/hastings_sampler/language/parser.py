"""Text to syntax tree, by an LALR grammar. This module loads lark, so it is imported on first use."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken

from hastings_sampler.language import habits, syntax
from hastings_sampler.language.keywords import with_keywords
from hastings_sampler.language.source import LanguageError, Source, Span
from hastings_sampler.language.syntax import Assignment, Call, Expression, Index, Name, Statement, Syntax

# A first token picks the start, so that one table serves both: building it is most of the parser's cost.
GRAMMAR = r"""
?start: MODEL block | FORMULA expression
block: statement? | block END statement?
?statement: expression "=" expression -> assignment
    | expression "+=" expression -> increment
    | expression "~" expression truncation? -> sampling
    | expression -> perform
    | name "'" "=" expression -> rate
    | "require" expression -> requirement
    | "for" name "in" expression "{" block "}" -> loop
    | WHILE expression "{" block "}" -> repetition
    | DEF expression "{" block "}" -> definition
    | (BREAK | CONTINUE | RETURN expression?) -> leave
    | choice
    | "ode" named ("," named)* "from" named "at" expression "{" block "}" -> ode
choice: IF expression "{" block "}" (ELSE ("{" block "}" | choice))?
truncation: TRUNCATED "[" expression? "," expression? "]"

?expression: conjunction ("or" conjunction)*
?conjunction: negation ("and" negation)*
?negation: "not" negation -> prefix | comparison
?comparison: sum (COMPARE sum)*
?sum: product (SIGN product)*
?product: factor (TIMES factor)*
?factor: SIGN factor -> prefix | power
?power: atom (POWER factor)?
?atom: NUMBER -> number
    | TEXT -> text
    | name
    | name "(" items? ")" -> call
    | "(" expression ")" -> group
    | "[" items? "]" -> vector
    | atom "[" items "]" -> index
items: item ("," item)* ","?
?item: expression | named | slice
named: name "=" expression
slice: expression? ":" expression? (":" expression)?
name: NAME

%declare MODEL FORMULA IF ELSE WHILE DEF BREAK CONTINUE RETURN TRUNCATED
COMPARE: /[<>]=?|[=!]=/
SIGN: /[-+]/
TIMES: /[*\/@]/
POWER.2: /\*\*|\^/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
NAME: /[^\W\d]\w*/
TEXT: /"([^"\\\n]|\\["\\\/bfnrt]|\\u[0-9a-fA-F]{4})*"|(?<![\w)\]])'(?!\s*=)[^'\n]*'/
END: /[\n;]/
ADD_TO.2: "+="
EQUALS: "="
%ignore /[^\S\n]+|#[^\n]*/
"""
# These are names wherever the grammar has no use for them, as a table may have a column called "from".
_SOFT_KEYWORDS = ("IN", "FROM", "AT")


def _span(part: Any) -> Span:
    return part.span if isinstance(part, Syntax) else Span(part.start_pos, part.end_pos)


def _place(parts: Sequence[Any]) -> tuple[Span, int]:
    """The span and depth of a node made of these tokens, nodes and lists of nodes."""
    flat = [each for part in parts for each in (part if isinstance(part, list) else [part])]
    depth = 1 + max((each.depth for each in flat if isinstance(each, Syntax)), default=0)
    return Span(_span(flat[0]).start, _span(flat[-1]).end), depth


def _expressions(items: Sequence[Syntax]) -> tuple[Expression, ...]:
    for item in items:
        if not isinstance(item, Expression):
            raise LanguageError(item.span, "Only a call takes `name=value`. To compare, write `==`.")
    return tuple(item for item in items if isinstance(item, Expression))


class _UnfinishedError(Exception):
    """An expression stands where a statement should. Its argument is where it ends."""


class _Builder(Transformer[Token, Any]):
    """Builds each node as the parser reduces its rule, from all of the rule's tokens and nodes."""

    def start(self, parts: list[Any]) -> Any:
        return parts[1]

    def block(self, parts: list[Any]) -> list[Statement]:
        statements = parts[0] if parts and isinstance(parts[0], list) else []
        statements += [part for part in parts if isinstance(part, Statement)]
        return statements

    def assignment(self, parts: list[Any]) -> Assignment:
        left, _, value = parts
        if isinstance(left, Name) and left.name == "target":
            raise LanguageError(left.span, "Write `target += ...` to add to the log density.")
        if isinstance(left, Name):
            return Assignment(*_place(parts), left, value)
        root = left
        while isinstance(root, Index):
            root = root.array
        if isinstance(root, Name):
            return Assignment(*_place(parts), root, value, left)
        raise LanguageError(
            left.span, "The left of `=` must be a name. For a condition write `require a == b`."
        )

    named = assignment

    def increment(self, parts: list[Any]) -> Statement:
        left, sign, value = parts
        if isinstance(left, Name) and left.name == "target":
            return syntax.Increment(*_place(parts), value)
        total = syntax.Chain(*_place(parts), left, (syntax.Link("+", _span(sign), value),))
        return self.assignment([left, sign, total])

    def sampling(self, parts: list[Any]) -> Statement:
        if not isinstance(parts[2], Call):
            raise LanguageError(
                parts[2].span, "The right of `~` is one distribution, such as `normal(0, 1)`."
            )
        if len(parts) == 3:
            return syntax.Sampling(*_place(parts), parts[0], parts[2])
        comma = next(number for number, part in enumerate(parts[3]) if part == ",")
        lower, upper = (
            part if isinstance(part, Expression) else None for part in parts[3][comma - 1 : comma + 2 : 2]
        )
        return syntax.Sampling(*_place(parts), parts[0], parts[2], (lower, upper))

    def truncation(self, parts: list[Any]) -> list[Any]:
        return parts

    def perform(self, parts: list[Any]) -> Statement:
        if not isinstance(parts[0], Call):
            raise _UnfinishedError(Span(parts[0].span.end, parts[0].span.end))
        return syntax.Perform(*_place(parts), parts[0])

    def choice(self, parts: list[Any]) -> Statement:
        otherwise = parts[6:] if len(parts) <= 7 else parts[7]
        return syntax.If(*_place(parts), parts[1], tuple(parts[3]), tuple(otherwise))

    def repetition(self, parts: list[Any]) -> Statement:
        return syntax.While(*_place(parts), parts[1], tuple(parts[3]))

    def definition(self, parts: list[Any]) -> Statement:
        head = parts[1]
        parameters = [each for each in head.children if isinstance(each, Name)]
        if not isinstance(head, Call) or head.named or len({x.name for x in parameters}) < len(head.children):
            raise LanguageError(
                head.span, "A function is `def name(a, b) { ... }`, with a name for each parameter."
            )
        return syntax.Definition(*_place(parts), head.function, tuple(parameters), tuple(parts[3]))

    def leave(self, parts: list[Any]) -> Statement:
        if parts[0].type == "RETURN":
            return syntax.Return(*_place(parts), tuple(parts[1:]))
        return (syntax.Break if parts[0].type == "BREAK" else syntax.Continue)(*_place(parts))

    def rate(self, parts: list[Any]) -> Statement:
        return syntax.Rate(*_place(parts), parts[0], parts[3])

    def requirement(self, parts: list[Any]) -> Statement:
        return syntax.Requirement(*_place(parts), parts[1])

    def loop(self, parts: list[Any]) -> Statement:
        iterations = parts[3]
        is_range = isinstance(iterations, Call) and iterations.function.name == "range"
        if not is_range or iterations.named or not 1 <= len(iterations.positional) <= 3:
            raise LanguageError(iterations.span, habits.LOOP_FORM)
        return syntax.Loop(*_place(parts), parts[1], iterations, tuple(parts[5]))

    def ode(self, parts: list[Any]) -> Statement:
        *states, time = (part for part in parts if isinstance(part, Assignment))
        return syntax.Ode(*_place(parts), tuple(states), time, parts[-4], tuple(parts[-2]))

    def expression(self, parts: list[Any]) -> Expression:
        pairs = zip(parts[1::2], parts[2::2], strict=True)
        links = (syntax.Link(token.replace("**", "^"), _span(token), operand) for token, operand in pairs)
        return syntax.Chain(*_place(parts), parts[0], tuple(links))

    conjunction = comparison = sum = product = power = expression

    def prefix(self, parts: list[Any]) -> Expression:
        return syntax.Prefix(*_place(parts), str(parts[0]), parts[1])

    def number(self, parts: list[Any]) -> Expression:
        return syntax.Number(*_place(parts), float(parts[0]))

    def text(self, parts: list[Any]) -> Expression:
        text = json.loads(parts[0], strict=False) if parts[0].startswith('"') else parts[0][1:-1]
        return syntax.Text(*_place(parts), text)

    def name(self, parts: list[Any]) -> Expression:
        return Name(*_place(parts), str(parts[0]))

    def group(self, parts: list[Any]) -> Any:
        span, depth = _place(parts)
        return replace(parts[1], span=span, depth=depth)

    def items(self, parts: list[Any]) -> list[Syntax]:
        return [part for part in parts if isinstance(part, Syntax)]

    def vector(self, parts: list[Any]) -> Expression:
        return syntax.Vector(*_place(parts), _expressions(parts[1] if len(parts) == 3 else []))

    def index(self, parts: list[Any]) -> Expression:
        return Index(*_place(parts), parts[0], _expressions(parts[2]))

    def slice(self, parts: list[Any]) -> Expression:
        bounds: list[Expression | None] = [None, None, None]
        colons = 0
        for part in parts:
            if isinstance(part, Token):
                colons += 1
            else:
                bounds[colons] = part
        return syntax.Slice(*_place(parts), bounds[0], bounds[1], bounds[2])

    def call(self, parts: list[Any]) -> Expression:
        positional: list[Expression] = []
        named: dict[str, Expression] = {}
        for item in parts[2] if len(parts) == 4 else []:
            if isinstance(item, Assignment):
                if item.name.name in named:
                    raise LanguageError(item.span, "This argument is given twice.")
                named[item.name.name] = item.value
            elif named:
                raise LanguageError(item.span, "An argument after a named one must be named too.")
            else:
                positional.append(item)
        return Call(*_place(parts), parts[0], tuple(positional), named)


@cache
def _lark() -> Lark:
    return Lark(GRAMMAR, parser="lalr", lexer="basic", transformer=_Builder(), keep_all_tokens=True)


def _track(opened: list[Token], token: Token) -> None:
    """Keeps the brackets that are not yet closed."""
    if token in ("(", "[", "{"):
        opened.append(token)
    elif token in (")", "]", "}") and opened:
        opened.pop()


def _tokens(source: Source, start: str) -> Iterator[Token]:
    """The tokens, less the newlines that end no statement."""
    opened: list[Token] = []
    for token in _lark().parse_interactive(source.text).lexer_thread.lex(None):  # type: ignore[no-untyped-call]
        _track(opened, token)
        if token != "\n" or (start == "MODEL" and (not opened or opened[-1] == "{")):
            yield token


def _syntax_error(source: Source, token: Token, opened: list[Token]) -> LanguageError:
    span = _span(token)
    if token.type == "$END" and opened:
        return LanguageError(_span(opened[-1]), f"This `{opened[-1]}` is never closed.")
    if habit := habits.in_line(source, span):
        return habit
    if token.type in ("$END", "END"):
        return LanguageError(span, habits.UNFINISHED)
    if opened and opened[-1] != "{" and source.place(_span(opened[-1]))[0] < source.place(span)[0]:
        return LanguageError(_span(opened[-1]), f"This `{opened[-1]}` is not closed.")
    hint = " An operator may be missing: a product is `a * b`." if token.type in ("NAME", "NUMBER") else ""
    return LanguageError(span, f"`{source.quote(span)}` was not expected here.{hint}")


def _parse(source: Source, start: str) -> Any:
    parser = _lark().parse_interactive()
    opened: list[Token] = []
    token = Token(start, "", start_pos=0, end_pos=0)
    try:
        parser.feed_token(token)
        tokens = _tokens(source, start)
        for token in with_keywords(tokens) if start == "MODEL" else tokens:
            _track(opened, token)
            if token.type in _SOFT_KEYWORDS and token.type not in parser.choices():  # type: ignore[no-untyped-call]
                token.type = "NAME"
            parser.feed_token(token)
        return parser.feed_token(Token("$END", "", start_pos=token.end_pos, end_pos=token.end_pos))
    except UnexpectedToken as error:
        if start == "FORMULA" and error.token.type in ("TILDE", "ADD_TO", "EQUALS", "FOR", "REQUIRE", "END"):
            raise habits.in_line(source, _span(error.token)) or LanguageError(
                _span(error.token), habits.ONE_EXPRESSION
            ) from None
        raise _syntax_error(source, error.token, opened) from None
    except _UnfinishedError as error:
        raise habits.in_line(source, error.args[0]) or LanguageError(
            error.args[0], habits.UNFINISHED
        ) from None
    except UnexpectedCharacters as error:
        at = error.pos_in_stream or 0
        raise _syntax_error(source, Token("", error.char, start_pos=at, end_pos=at + 1), []) from None


def _check_nesting(tree: Syntax, max_nesting: int) -> None:
    if tree.depth > max_nesting:
        raise LanguageError(tree.span, f"This is nested {tree.depth} deep, and the limit is {max_nesting}.")


def _check_definitions(statements: Sequence[Statement]) -> None:
    names = set()
    for statement in statements:
        body = statement.body if isinstance(statement, syntax.Definition | syntax.Ode) else statement.inside
        for inner in syntax.flattened(body):
            if isinstance(inner, syntax.Definition):
                raise LanguageError(inner.name.span, "Define functions outside all braces.")
        if isinstance(statement, syntax.Definition):
            if statement.name.name in names:
                raise LanguageError(statement.name.span, f"`{statement.name.name}` is defined twice.")
            names.add(statement.name.name)


def parse_expression(source: Source, max_nesting: int) -> Expression:
    expression: Expression = _parse(source, "FORMULA")
    _check_nesting(expression, max_nesting)
    return expression


def has_return(source: Source) -> bool:
    """Whether the text is statements that return a value, and not one expression."""
    if "return" not in source.text:
        return False
    try:
        tokens = list(with_keywords(_tokens(source, "MODEL")))
    except UnexpectedCharacters:
        return True
    return len(tokens) > 1 and any(token.type == "RETURN" for token in tokens)


def parse_model(source: Source, max_nesting: int) -> list[Statement]:
    statements: list[Statement] = _parse(source, "MODEL")
    for statement in statements:
        _check_nesting(statement, max_nesting)
    _check_definitions(statements)
    return statements
