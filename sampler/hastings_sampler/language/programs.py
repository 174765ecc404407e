"""Whole pieces of text to graphs: a model, or a single expression."""

from collections.abc import Collection, Sequence

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.graph.logspace.rewrite import log_magnitude
from hastings_sampler.language.budget import check_length
from hastings_sampler.language.definitions import Defined
from hastings_sampler.language.expressions import Lowering
from hastings_sampler.language.jacobian import check_jacobians
from hastings_sampler.language.mistakes import Mistakes
from hastings_sampler.language.ragged import is_ragged
from hastings_sampler.language.scope import Scope, sentence
from hastings_sampler.language.source import LanguageError, Source, Span, blaming
from hastings_sampler.language.statements import lower_block, lower_body
from hastings_sampler.language.syntax import Definition, Expression, Name, Statement
from hastings_sampler.limits import Limits


def read_expression(source: Source, limits: Limits) -> Expression:
    from hastings_sampler.language.parser import parse_expression

    check_length(len(source.text), source.loc, limits)
    with source.reporting():
        return parse_expression(source, limits.max_nesting)


def lower_expression(scope: Scope, expression: Expression) -> Node:
    """Its value. The checks that the kernel must make on it go in `scope.terms`."""
    with scope.source.reporting():
        return Lowering(scope).real(expression)


def lower_log(scope: Scope, expression: Expression) -> tuple[Node, Node]:
    """The log of each element's magnitude, and whether the element is negative."""
    with scope.source.reporting(), blaming(expression.span):
        return log_magnitude(Lowering(scope).real(expression))


def lower_statements(scope: Scope, statements: Sequence[Statement]) -> None:
    with scope.source.reporting():
        lower_block(scope, statements)


def refuse_failures(scope: Scope) -> None:
    """Refuses the text if data alone make one of its checks fail."""
    for term in scope.terms:
        if term.effect != "add" and term.value.value is not None and term.value.value:
            raise scope.source.error(term.span, sentence(term.reason))


def lower_derived(scope: Scope) -> Node:
    """The value of an expression, or the one that statements return."""
    from hastings_sampler.language.parser import has_return, parse_model

    source, limits = scope.source, scope.budget.limits
    if not has_return(source):
        value = lower_expression(scope, expression := read_expression(source, limits))
        scope.mean(str(source.loc[-1]), scope.meaning(expression))
        return value
    whole = Span(0, len(source.text))
    with source.reporting():
        body = Definition(
            whole, 0, Name(whole, 0, str(source.loc[-1])), (), tuple(parse_model(source, limits.max_nesting))
        )
        results = Defined(body, source, scope.names(), lower_body)(scope, whole, [])
        if not results or is_ragged(results[0]):
            raise LanguageError(whole, "These statements must `return` a value, of a shape that data decide.")
        if added := [term for term in scope.terms if term.effect == "add"]:
            raise LanguageError(
                added[0].span, "A derived column can't add to the log density. To draw, use `_rng`."
            )
    return graph.convert(results[0], "real")


def lower_model(scope: Scope, variables: Collection[str]) -> None:
    """Leaves the log density's terms, and the names assigned, in the scope."""
    from hastings_sampler.language.parser import parse_model

    source, limits = scope.source, scope.budget.limits
    check_length(len(source.text), source.loc, limits)
    with source.reporting():
        mistakes = Mistakes(source)
        statements = mistakes.parse(lambda text: parse_model(text, limits.max_nesting))
        mistakes.lower(scope, statements)
        mistakes.report()
        if not statements:
            raise LanguageError(
                Span(0, 0), "The model has no statements. For a flat one, write `target += 0`."
            )
        check_jacobians(source, statements, variables, list(scope.given))
