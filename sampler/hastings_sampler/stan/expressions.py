"""Stan's expressions: their types, and their form in our tree."""

from collections.abc import Sequence
from dataclasses import replace

from hastings_sampler.graph import Node
from hastings_sampler.language import syntax
from hastings_sampler.language.site import Site
from hastings_sampler.language.source import LanguageError, Span, blaming
from hastings_sampler.language.syntax import Expression, Name
from hastings_sampler.stan import calls, operators
from hastings_sampler.stan.context import Context, Typed, joined, names_of, number, pick
from hastings_sampler.stan.parser import Phrase
from hastings_sampler.stan.signatures import Overload, resolve
from hastings_sampler.stan.types import FUNCTION, INT, MATRIX, REAL, ROW_VECTOR, VOID, Type, common_type

_CONDITIONAL = ("_lpdf", "_lupdf", "_lpmf", "_lupmf", "_cdf", "_lcdf", "_lccdf")
# What is left of a matrix, by whether its rows and its columns stay.
_OF_MATRIX = {(True, True): "matrix", (True, False): "vector", (False, True): "row_vector"}


def translate(context: Context, phrase: Phrase) -> Typed:
    typed = _translate(context, phrase)
    for _ in typed.leaves:
        context.budget.step(phrase.span)
    return typed


def _translate(context: Context, phrase: Phrase) -> Typed:
    span, parts = phrase.span, phrase.parts
    match phrase.kind:
        case "NUMBER":
            return _number(phrase)
        case "NAME":
            type = context.symbol(phrase).type
            return Typed(type, span, names_of(phrase.text, span, type))
        case "STRING":
            raise LanguageError(span, "Text is only for `print`, `reject` and `fatal_error`.")
        case "group":
            return translate(context, parts[0])._replace(span=span)
        case "call":
            return _valued(call(context, phrase))
        case "index":
            return _indexed(context, translate(context, parts[0]), parts[1].parts, span)
        case "part":
            return _part(translate(context, parts[0]), parts[1], span)
        case "tuple" | "array" | "row":
            return _literal(context, phrase)
        case "conditional":
            return _conditional(context, phrase)
        case "disjunction" | "conjunction":
            return _logical(context, phrase)
        case "prefix":
            return _prefixed(context, phrase)
        case "postfix":
            return _transposed(translate(context, parts[0]), parts[1], span)
    operands = [translate(context, operand) for operand in parts[::2]]
    return operated(operands, parts[1::2], span)


def integer(context: Context, phrase: Phrase, what: str) -> Expression:
    return translate(context, phrase).promoted(INT, what)[0]


def condition(context: Context, phrase: Phrase) -> Expression:
    return translate(context, phrase).promoted(REAL, "A condition")[0]


def arguments_of(phrase: Phrase) -> list[Phrase]:
    name, before, given = phrase.parts
    first = before.parts if before else []
    if given and not (name.text.endswith(_CONDITIONAL) and len(first) == 1):
        raise LanguageError(given.span, "`|` follows the first argument of a density or a CDF. Write `,`.")
    return first + (given.parts[0].parts if given and given.parts[0] else [])


def call(context: Context, phrase: Phrase) -> Typed:
    arguments = [_argument(context, each) for each in arguments_of(phrase)]
    return calls.call(context, phrase.parts[0], arguments, phrase.span)


def _argument(context: Context, phrase: Phrase) -> Typed:
    named = phrase.kind == "NAME" and phrase.text not in context.names
    if named and calls.current_name(context, phrase.text) in context.functions:
        return Typed(FUNCTION, phrase.span, (Name(phrase.span, 0, phrase.text),))
    return translate(context, phrase)


def _valued(typed: Typed) -> Typed:
    if typed.type == VOID:
        raise LanguageError(typed.span, "This function returns nothing, so it has no value.")
    return typed


def _number(phrase: Phrase) -> Typed:
    if phrase.text.endswith("i"):
        raise LanguageError(phrase.span, "Complex numbers are not supported.")
    value, whole = float(phrase.text), phrase.text.replace("_", "").isdigit()
    if whole and value > 2**31:
        raise LanguageError(phrase.span, "This is too large for an int. For a real, end it with `.0`.")
    return Typed(INT if whole else REAL, phrase.span, (number(phrase.span, value),))


def _indexed(context: Context, array: Typed, positions: Sequence[Phrase | None], span: Span) -> Typed:
    type, count = array.type, len(positions)
    if count > type.axes:
        many = "an index" if count == 1 else f"{count} indices"
        raise LanguageError(span, f"This is of type {type}, so it can't take {many}.")
    parts, stay = zip(*(_position(context, each, span) for each in positions), strict=True)
    stay += (True,) * (type.axes - count)
    base, own = type.base, stay[type.dims :]
    if not all(own):
        base = _OF_MATRIX.get(own, "real")
    result = Type(base, sum(stay[: type.dims]), type.parts)
    return Typed(result, span, tuple(pick(span, leaf, *parts) for leaf in array.leaves))


def _position(context: Context, phrase: Phrase | None, span: Span) -> tuple[Expression, bool]:
    """An index, and whether its axis stays."""
    if phrase is None or phrase.kind == "range":
        ends = phrase.parts if phrase else (None, None)
        start, stop = (integer(context, end, "The end of a range") if end else None for end in ends)
        return syntax.Slice(phrase.span if phrase else span, 0, start, stop, None), True
    position = translate(context, phrase)
    if position.type not in (INT, INT.array()):
        raise LanguageError(phrase.span, f"An index is an int or an array of them, not {position.type}.")
    return position.value, position.type != INT


def parts_of(whole: Typed) -> list[Typed]:
    leaves = iter(whole.leaves)
    return [Typed(part, whole.span, tuple(next(leaves) for _ in part.leaves)) for part in whole.type.parts]


def _part(whole: Typed, place: Phrase, span: Span) -> Typed:
    if not (place.text[0] == "." and place.text[1:].isdigit()):
        raise LanguageError(place.span, "A number was not expected here. An operator may be missing.")
    if whole.type.dims or not 1 <= float(place.text[1:]) <= len(whole.type.parts):
        raise LanguageError(place.span, f"A value of type {whole.type} has no part {place.text[1:20]}.")
    return parts_of(whole)[int(float(place.text[1:])) - 1]._replace(span=span)


def elements_of(phrase: Phrase) -> list[Phrase]:
    """Those of a tuple, an array or a row vector that is written out."""
    return [
        each
        for part in filter(None, phrase.parts)
        for each in (part.parts if part.kind == "items" else [part])
    ]


def _literal(context: Context, phrase: Phrase) -> Typed:
    span, items = phrase.span, [translate(context, each) for each in elements_of(phrase)]
    types = tuple(item.type for item in items)
    if phrase.kind == "tuple":
        return Typed(Type("tuple", 0, types), span, tuple(leaf for item in items for leaf in item.leaves))
    if not items:
        return Typed(ROW_VECTOR, span, (syntax.Filled(span, 0, (number(span, 0),), number(span, 0)),))
    if not (element := common_type(types)):
        raise LanguageError(span, f"The elements need one type, not {calls.listed([*dict.fromkeys(types)])}.")
    type = (
        element.array()
        if phrase.kind == "array"
        else {REAL: ROW_VECTOR, ROW_VECTOR: MATRIX}.get(element.real)
    )
    if not type:
        raise LanguageError(
            span, f"`[...]` takes numbers or row vectors, not {element}. An array is `{{...}}`."
        )
    columns = zip(*(item.leaves for item in items), strict=True)
    return Typed(type, span, tuple(syntax.Vector(span, 0, column) for column in columns))


def _conditional(context: Context, phrase: Phrase) -> Typed:
    holds = condition(context, phrase.parts[0])
    a, b = (translate(replace(context, before=None), each) for each in phrase.parts[1:])
    if not (type := common_type([a.type, b.type])):
        raise LanguageError(phrase.span, f"Both results of `?` need one type, not {a.type} and {b.type}.")
    pairs = zip(a.leaves, b.leaves, strict=True)
    return Typed(type, phrase.span, tuple(syntax.Conditional(phrase.span, 0, holds, *pair) for pair in pairs))


def _logical(context: Context, phrase: Phrase) -> Typed:
    word, guarded = "or" if phrase.kind == "disjunction" else "and", replace(context, before=None)
    first = condition(context, phrase.parts[0])
    chain = joined(first, *((word, condition(guarded, each)) for each in phrase.parts[2::2]))
    return Typed(INT, phrase.span, (replace(chain, span=phrase.span),))


def _prefixed(context: Context, phrase: Phrase) -> Typed:
    sign, span = phrase.parts[0].text, phrase.span
    if sign == "!":
        return Typed(INT, span, (syntax.Prefix(span, 0, "not", condition(context, phrase.parts[1])),))
    operand = translate(context, phrase.parts[1])
    if operand.type.parts:
        raise LanguageError(span, f"`{sign}` can't take {operand.type}.")
    return Typed(operand.type, span, (syntax.Prefix(span, 0, sign, operand.value),))


def _operator(operator: Phrase, types: Sequence[Type]) -> tuple[Overload, Type]:
    if found := resolve(operators.TABLE.overloads[operator.text], types):
        return found.overload, found.result
    hint = ""
    if any(each.dims for each in types):
        hint = " Arrays have no arithmetic: use `to_vector`."
    elif resolve(operators.TABLE.overloads.get(f".{operator.text}", ()), types):
        hint = f" For each element in turn, write `.{operator.text}`."
    raise LanguageError(operator.span, f"`{operator.text}` can't take {' and '.join(map(str, types))}.{hint}")


def _transposed(operand: Typed, prime: Phrase, span: Span) -> Typed:
    overload, type = _operator(prime, [operand.type])
    if type != MATRIX:
        return Typed(type, span, operand.leaves)
    return Typed(type, span, (syntax.Apply(span, 0, lambda site, x: overload.build(x), operand.leaves),))


def operated(operands: Sequence[Typed], symbols: Sequence[Phrase], span: Span) -> Typed:
    """A run of operators, from the left. It is one node, so that a long sum is not deep."""
    type, steps = operands[0].type, []
    for symbol, operand in zip(symbols, operands[1:], strict=True):
        types = (type, operand.type)
        overload, type = _operator(symbol, types)
        steps.append((symbol.span, overload, types))

    def build(site: Site, left: Node, *others: Node) -> Node:
        for (at, overload, types), right in zip(steps, others, strict=True):
            with blaming(at):
                left = overload.run(site, types, (left, right))
        return left

    return Typed(type, span, (syntax.Apply(span, 0, build, tuple(each.value for each in operands)),))
