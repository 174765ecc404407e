"""Stan's statements, checked and put in the form of our tree."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.language import syntax
from hastings_sampler.language.site import Site
from hastings_sampler.language.source import LanguageError, Span
from hastings_sampler.language.syntax import Expression, Index, Name, Statement
from hastings_sampler.stan import declarations, expressions, sampling
from hastings_sampler.stan.context import Context, Typed, hidden_names, joined, number, pick
from hastings_sampler.stan.declarations import Declared
from hastings_sampler.stan.parser import Phrase
from hastings_sampler.stan.types import INT, MATRIX, REAL, VOID

Body = tuple[Statement, ...]
STOPS = ("reject", "fatal_error")
_SIZES = ("size", "num_elements", "rows", "cols", "dims")


def translate(context: Context, phrases: Sequence[Phrase], declared: list[Declared] | None = None) -> Body:
    """A list of statements. If they are a block's own, its variables are added to `declared`."""
    made: list[Statement] = []
    context = replace(context, before=made)
    for phrase in phrases:
        if phrase.kind == "declaration":
            _declaration(context, phrase, made, declared)
        else:
            made += _statement(context, phrase)
    return tuple(made)


def _body(context: Context, phrase: Phrase) -> Body:
    return translate(context.nested(), phrase.parts if phrase.kind == "block" else [phrase])


def _statement(context: Context, phrase: Phrase) -> Sequence[Statement]:
    span, parts = phrase.span, phrase.parts
    match phrase.kind:
        case "block" | "profile":
            return [syntax.Block(span, 0, _body(context, phrase if phrase.kind == "block" else parts[1]))]
        case "assignment":
            return _assignment(context, phrase)
        case "sampling":
            context.allow(span, "`~`", "_lp", "model")
            return [syntax.Increment(span, 0, sampling.log_density(context, phrase))]
        case "effect":
            return _effect(context, parts[0])
        case "if":
            holds, otherwise = expressions.condition(context, parts[0]), parts[2]
            context = context.nested(optional=True)
            body = _body(context, parts[1])
            return [syntax.If(span, 0, holds, body, _body(context, otherwise.parts[0]) if otherwise else ())]
        case "while":
            holds = expressions.condition(replace(context, before=None), parts[0])
            return [syntax.While(span, 0, holds, _body(context.nested(loop=True, optional=True), parts[1]))]
        case "for":
            return [
                _counted_loop(context, phrase) if parts[1].kind == "range" else _each_loop(context, phrase)
            ]
        case "return":
            return [_return(context, phrase)]
        case "jump":
            if not context.in_loop:
                raise LanguageError(span, f"`{parts[0].text}` belongs inside a loop.")
            return [(syntax.Break if parts[0].text == "break" else syntax.Continue)(span, 0)]
        case "definition":
            raise LanguageError(parts[1].span, "A function is defined at the top of the `functions` block.")
    return []


def _declaration(
    context: Context, phrase: Phrase, made: list[Statement], declared: list[Declared] | None
) -> None:
    for declarator in phrase.parts[1:]:
        name, axes, initial = declarator.parts
        type, layouts = declarations.sized(context, phrase.parts[0], axes)
        if declared is None and any(each.bounds or each.constraint != "real" for each in layouts):
            raise LanguageError(phrase.parts[0].span, "A local variable can't have constraints.")
        value = initial and expressions.translate(context, initial.parts[1])
        values = value.promoted(type, f"The value of `{name.text}`") if value else [None] * len(layouts)
        for leaf, layout, given in zip(context.declare(name, type), layouts, values, strict=True):
            unset = syntax.Filled(declarator.span, 0, layout.sizes, number(name.span, math.nan))
            made.append(
                syntax.Declaration(declarator.span, 0, leaf, unset if layout.sizes else given or unset.value)
            )
            if given and layout.sizes:
                made.append(syntax.Assignment(declarator.span, 0, leaf, given))
            if declared is not None:
                declared.append(Declared(leaf, layout))


def _assignment(context: Context, phrase: Phrase) -> list[Statement]:
    (left, symbol, right), span = phrase.parts, phrase.span
    if left.text in ("target", "jacobian") and left.text not in context.names and symbol.text == "+=":
        return [_increment(context, left.text, right, span)]
    _check_assignable(context, left)
    place, value = expressions.translate(context, left), expressions.translate(context, right)
    if symbol.text != "=":
        value = expressions.operated([place, value], [replace(symbol, text=symbol.text[:-1])], right.span)
    values, made = value.promoted(place.type, "The right of this assignment"), list[Statement]()
    if len(values) > 1:
        # A tuple's parts are all read before any is written.
        held = hidden_names(span, place.type)
        made += [syntax.Declaration(span, 0, *pair) for pair in zip(held, values, strict=True)]
        values = held
    for leaf, each in zip(place.leaves, values, strict=True):
        made.append(syntax.Assignment(span, 0, _root(leaf), each, leaf if isinstance(leaf, Index) else None))
    return made


def _root(place: Expression) -> Name:
    while isinstance(place, Index):
        place = place.array
    assert isinstance(place, Name)
    return place


def _check_assignable(context: Context, left: Phrase) -> None:
    if left.kind in ("index", "part", "tuple"):
        for each in expressions.elements_of(left) if left.kind == "tuple" else left.parts[:1]:
            _check_assignable(context, each)
    elif left.kind != "NAME":
        raise LanguageError(left.span, "The left of an assignment is a variable, or a part of one.")
    elif (owner := context.symbol(left).owner) != context.block:
        what = {"argument": "a function's argument", "index": "a loop's variable"}.get(
            owner, f"declared in `{owner}`"
        )
        raise LanguageError(left.span, f"`{left.text}` is {what}, so it can't be assigned here.")


def _increment(context: Context, total: str, phrase: Phrase, span: Span) -> Statement:
    if total == "target":
        context.allow(span, "`target +=`", "_lp", "model")
    else:
        context.allow(span, "`jacobian +=`", "_jacobian", "transformed parameters")
    value = expressions.translate(context, phrase)
    if value.type.parts:
        raise LanguageError(phrase.span, "A tuple can't be added to the log density.")
    return syntax.Increment(span, 0, value.value)


def _effect(context: Context, phrase: Phrase) -> list[Statement]:
    if phrase.kind != "call":
        raise LanguageError(phrase.span, "This does nothing. A statement assigns with `=`, or uses `~`.")
    name, arguments, span = phrase.parts[0].text, expressions.arguments_of(phrase), phrase.span
    if name == "increment_log_prob" and len(arguments) == 1:
        return [_increment(context, "target", arguments[0], span)]
    if name in ("print", *STOPS):
        for each in arguments:
            if each.kind != "STRING":
                expressions.translate(replace(context, before=[]), each)
        if name == "reject":
            return [syntax.Requirement(span, 0, number(span, 0), "the program rejects")]
        return [] if name == "print" else [syntax.Increment(span, 0, syntax.Apply(span, 0, _fatal, ()))]
    made = expressions.call(context, phrase)
    if made.type != VOID or not isinstance(made.value, syntax.Call):
        raise LanguageError(span, "This call's value is not used. Assign it, or add it with `target +=`.")
    return [syntax.Perform(span, 0, made.value)]


def _fatal(site: Site) -> Node:
    """An infinite log density ends a job. The blocks that may draw have no density, so there it rejects."""
    if site.scope.random is None:
        return graph.constant(math.inf)
    site.reject_unless(graph.constant(False), "the program stops")
    return graph.constant(0.0)


def _return(context: Context, phrase: Phrase) -> Statement:
    if not context.function:
        raise LanguageError(phrase.span, "`return` belongs inside a function.")
    value = (
        expressions.translate(context, phrase.parts[0]) if phrase.parts[0] else Typed(VOID, phrase.span, ())
    )
    return syntax.Return(phrase.span, 0, value.promoted(context.function.result, "What this returns"))


def _loop(span: Span, index: Name, first: Expression, last: Expression, body: Body) -> Statement:
    at = Span(first.span.start, last.span.end)
    return syntax.Loop(
        span, 0, index, syntax.Call(at, 0, Name(at, 0, "range"), (first, joined(last, ("+", 1))), {}), body
    )


def _within_loop(context: Context, loop: Phrase) -> Context:
    owners = {context.names[name].owner for name in _read_by(loop.parts[1]) if name in context.names}
    fixed = owners <= {"data", "transformed data", "index"}
    return context.nested(loop=True, optional=not fixed or any(each.kind == "jump" for each in loop.walk()))


def _counted_loop(context: Context, phrase: Phrase) -> Statement:
    (name, ends, statement), span, inner = phrase.parts, phrase.span, _within_loop(context, phrase)
    if not all(ends.parts):
        raise LanguageError(ends.span, "A loop's range needs both of its ends.")
    first, last = (expressions.integer(context, end, "A loop's bound") for end in ends.parts)
    (index,), body = inner.declare(name, INT, "index"), _body(inner, statement)
    assigned = {each.name.name for each in syntax.flattened(body) if isinstance(each, syntax.Assignment)}
    if assigned.isdisjoint(_read_by(ends.parts[1])):
        return _loop(span, index, first, last, body)
    # Stan reads the upper bound afresh on each iteration.
    step = syntax.Assignment(span, 0, index, joined(index, ("+", 1)))
    start = syntax.Declaration(span, 0, index, joined(first, ("-", 1)))
    return syntax.Block(span, 0, (start, syntax.While(span, 0, joined(index, ("<", last)), (step, *body))))


def _read_by(phrase: Phrase) -> Iterator[str]:
    """The names whose values it may use."""
    if phrase.kind != "call" or phrase.parts[0].text not in _SIZES:
        yield phrase.text
        for part in filter(None, phrase.parts):
            yield from _read_by(part)


def _length(site: Site, x: Node) -> Node:
    return graph.data(float(x.shape[0]))


def _each_loop(context: Context, phrase: Phrase) -> Statement:
    (name, source, statement), span, inner = phrase.parts, phrase.span, _within_loop(context, phrase)
    items = expressions.translate(context, source)
    if not items.type.axes:
        raise LanguageError(source.span, f"A loop runs over a range `a:b` or a container, not {items.type}.")
    leaves = items.leaves
    if items.type == MATRIX:
        # Row by row, as Stan's compiler goes.
        leaves = (syntax.Apply(source.span, 0, lambda site, x: graph.flatten(x), leaves),)
    held, (index,) = hidden_names(span, items.type), hidden_names(name.span, INT)
    names = inner.declare(name, items.type.array(-1) if items.type.dims else REAL, "index")
    picks = (pick(source.span, each, index) for each in held)
    body = (
        *(syntax.Declaration(span, 0, *pair) for pair in zip(names, picks, strict=True)),
        *_body(inner, statement),
    )
    loop = _loop(span, index, number(source.span, 1), syntax.Apply(source.span, 0, _length, held[:1]), body)
    return syntax.Block(
        span, 0, (*(syntax.Declaration(span, 0, *pair) for pair in zip(held, leaves, strict=True)), loop)
    )
