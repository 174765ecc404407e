"""A whole program: its blocks in order, and its functions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from hastings_sampler.errors import suggest
from hastings_sampler.language import syntax
from hastings_sampler.language.budget import BuildBudget, check_length
from hastings_sampler.language.source import LanguageError, Source, Span
from hastings_sampler.limits import Limits
from hastings_sampler.stan import declarations, statements
from hastings_sampler.stan.calls import UNNORMALISED
from hastings_sampler.stan.context import Context, UserFunction
from hastings_sampler.stan.declarations import Declared
from hastings_sampler.stan.parser import Phrase, parse
from hastings_sampler.stan.statements import Body
from hastings_sampler.stan.types import VOID

_BLOCKS: tuple[str, ...] = (
    *("functions", "data", "transformed data", "parameters", "transformed parameters", "model"),
    "generated quantities",
)


@dataclass(frozen=True)
class Block:
    statements: Body = ()
    variables: list[Declared] = field(default_factory=list)


def translate(source: Source, limits: Limits) -> dict[str, Block]:
    """Every block by name, empty if the program has none such. Raises SpecError."""
    check_length(len(source.text), source.loc, limits)
    context, blocks, later = Context(BuildBudget(limits)), dict.fromkeys(_BLOCKS, Block()), _BLOCKS
    with source.reporting():
        for *words, body in (section.parts for section in parse(source, limits.max_nesting).parts):
            name, span = " ".join(word.text for word in words), Span(words[0].span.start, words[-1].span.end)
            if name not in _BLOCKS:
                raise LanguageError(span, f"There is no block `{name[:100]}`.{suggest(name, _BLOCKS)}")
            if name not in later:
                raise LanguageError(span, f"Blocks come once each, in the order {', '.join(_BLOCKS)}.")
            later = later[later.index(name) + 1 :]
            blocks[name] = _block(replace(context, block=name), body.parts)
    return blocks


def _block(context: Context, phrases: Sequence[Phrase]) -> Block:
    phrases = [phrase for phrase in phrases if phrase.kind != "empty"]
    if context.block == "functions":
        return Block(_functions(context, phrases))
    if context.block == "model":
        return Block(statements.translate(context.nested(), phrases))
    given = context.block in ("data", "parameters")
    for phrase in phrases if given else ():
        if phrase.kind != "declaration" or any(each.parts[2] for each in phrase.parts[1:]):
            message = f"`{context.block}` only declares. Compute values in `transformed {context.block}`."
            raise LanguageError(phrase.span, message)
    variables: list[Declared] = []
    body = statements.translate(context, phrases, variables)
    for each in variables if context.block.endswith("parameters") else ():
        if each.layout.word == "int":
            message = f"`{context.block}` can't hold an int. Sum it out of the model, or make it local."
            raise LanguageError(each.name.span, message)
    return Block(() if given else body, variables)


def _functions(context: Context, phrases: Sequence[Phrase]) -> Body:
    for phrase in phrases:
        if phrase.kind != "definition":
            raise LanguageError(
                phrase.span, "`functions` holds only functions, as in `real f(real x) { ... }`."
            )
    defined = {phrase: _announce(context, phrase) for phrase in phrases if phrase.parts[3].kind == "block"}
    for phrase in phrases:
        name, (_, parameters, result, _) = phrase.parts[1], _signature(phrase, 0)
        if all(each[1:3] != (parameters, result) for each in context.functions.get(name.text, ())):
            raise LanguageError(name.span, f"`{name.text[:100]}` has no body. External C++ is not supported.")
    return tuple(
        _definition(context, phrase, function, label)
        for phrase, function in defined.items()
        for label in (function.label, function.unnormalised)
        if label
    )


def _parameters(definition: Phrase) -> list[Phrase]:
    return definition.parts[2].parts if definition.parts[2] else []


def _signature(phrase: Phrase, number: int) -> UserFunction:
    parameters = tuple(map(declarations.parameter_type, _parameters(phrase)))
    return UserFunction(f"{phrase.parts[1].text}#{number}", parameters, declarations.unsized(phrase.parts[0]))


def _announce(context: Context, phrase: Phrase) -> UserFunction:
    name = phrase.parts[1]
    overloads = context.functions.setdefault(name.text, [])
    function = _signature(phrase, len(overloads))
    if any(each.parameters == function.parameters for each in overloads):
        raise LanguageError(name.span, f"`{name.text[:100]}` is defined already for these arguments.")
    if name.text.endswith(("_lpdf", "_lpmf")) and any(
        each.text.endswith(UNNORMALISED) for each in phrase.walk()
    ):
        function = function._replace(unnormalised=f"{function.label} unnormalised")
    overloads.append(function)
    return function


def _definition(context: Context, phrase: Phrase, function: UserFunction, label: str) -> syntax.Statement:
    _, name, _, body = phrase.parts
    normalised = function.unnormalised not in (None, label)
    inner = replace(context.nested(optional=True), function=function, normalised=normalised)
    pairs = zip(_parameters(phrase), function.parameters, strict=True)
    parameters = tuple(
        leaf for each, type in pairs for leaf in inner.declare(each.parts[2], type, "argument")
    )
    translated = statements.translate(inner, body.parts)
    if function.result != VOID and not _always_leaves(body):
        raise LanguageError(name.span, f"`{name.text[:100]}` can reach its end without a `return`.")
    return syntax.Definition(phrase.span, 0, syntax.Name(name.span, 0, label), parameters, translated)


def _always_leaves(statement: Phrase) -> bool:
    parts = statement.parts
    match statement.kind:
        case "block":
            return any(map(_always_leaves, parts))
        case "if":
            return bool(parts[2]) and _always_leaves(parts[1]) and _always_leaves(parts[2])
        case "while":
            return parts[0].kind == "NUMBER" or _always_leaves(parts[1])
        case "for" | "profile" | "otherwise":
            return _always_leaves(parts[-1])
        case "effect":
            return parts[0].parts[0].text in statements.STOPS
    return statement.kind == "return"
