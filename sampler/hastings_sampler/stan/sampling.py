"""`y ~ D(...)`, with its truncation if it has one."""

import re
from collections.abc import Sequence
from dataclasses import replace

from hastings_sampler import graph
from hastings_sampler.errors import suggest
from hastings_sampler.graph import Node
from hastings_sampler.language import syntax
from hastings_sampler.language.site import Site
from hastings_sampler.language.source import LanguageError
from hastings_sampler.language.syntax import Apply, Expression
from hastings_sampler.stan import calls, distributions, expressions
from hastings_sampler.stan.context import Context, Typed, joined, number
from hastings_sampler.stan.parser import Phrase
from hastings_sampler.stan.types import INT, REAL

# The last is the removed suffix of a program's own densities.
_SUFFIXES = ("_lpdf", "_lpmf", "_log")


def log_density(context: Context, statement: Phrase) -> Expression:
    left, right, truncation = statement.parts
    function = _density_named(context, right.parts[0])
    arguments = [expressions.translate(context, each) for each in (left, *expressions.arguments_of(right))]
    span, types = statement.span, [each.type for each in arguments]
    own = calls.user_function(context, function.text, span, types)
    spelt = replace(function, text=re.sub("_lp([dm]f)$", r"_lup\1", function.text))
    density = calls.call(context, spelt if own or context.optional else function, arguments, span)
    (value,) = density.promoted(REAL, "A log density")
    lower, upper = (
        _ends(context, truncation, whole=function.text.endswith("_lpmf")) if truncation else [None] * 2
    )
    if not (lower or upper):
        return value
    if own:
        return joined(value, ("+", _own_truncation(context, right.parts[0], arguments, lower, upper)))

    def build(site: Site, *values: Node) -> Node:
        ends = iter(values[len(arguments) :])
        first, last = (end and next(ends) for end in (lower, upper))
        return distributions.truncated_lpdf(
            right.parts[0].text, values[: len(arguments)], first, last, site.allow
        )

    truncated = Apply(span, 0, build, tuple(each.value for each in (*arguments, lower, upper) if each))
    if not context.optional:
        return truncated
    whole = calls.call(context, function, arguments, span).value
    return Apply(span, 0, _shifted, (truncated, whole, value))


def _shifted(site: Site, truncated: Node, whole: Node, unnormalised: Node) -> Node:
    """Without the constants that the density alone would lose."""
    return truncated + graph.where(graph.is_finite(whole), unnormalised - whole, 0.0)


def _density_named(context: Context, name: Phrase) -> Phrase:
    for suffix in _SUFFIXES:
        if name.text + suffix in context.functions or (
            suffix != "_log" and name.text + suffix in calls.built_in()
        ):
            return replace(name, text=name.text + suffix)
    known = [each[:-5] for each in (*context.functions, *calls.built_in()) if each.endswith(_SUFFIXES[:2])]
    raise LanguageError(
        name.span, f"There is no distribution `{name.text[:100]}`.{suggest(name.text, known)}"
    )


def _ends(context: Context, truncation: Phrase, *, whole: bool) -> list[Typed | None]:
    ends = truncation.parts[0].parts
    if len(ends) != 2 or any(end and end.kind == "range" for end in ends):
        raise LanguageError(truncation.span, "A truncation is `T[a, b]`, `T[a, ]` or `T[, b]`.")
    found = [expressions.translate(context, end) if end else None for end in ends]
    for end in filter(None, found):
        end.promoted(INT if whole else REAL, "A truncation's bound")
    return found


def _own_truncation(
    context: Context, name: Phrase, arguments: Sequence[Typed], lower: Typed | None, upper: Typed | None
) -> Expression:
    """What truncation adds to the log density of the program's own distribution, from its own CDFs."""
    (y, *parameters), span = arguments, name.span
    if y.type.parts or (y.type.axes and any(each.type.axes for each in parameters)):
        raise LanguageError(span, "With these arguments your own distribution must be truncated in a loop.")

    def tail(suffix: str, end: Typed) -> Expression:
        function = replace(name, text=name.text + suffix)
        return calls.call(context, function, [end, *parameters], span).promoted(REAL, "A log CDF")[0]

    below = lower and lower._replace(leaves=(joined(lower.value, ("-", y.type.base == "int")),))
    if below and upper:
        mass: Expression = Apply(span, 0, _difference, (tail("_lcdf", upper), tail("_lcdf", below)))
    else:
        mass = tail("_lccdf", below) if below else tail("_lcdf", upper or y)
    ends = (
        end.value if end else number(span, side * float("inf")) for end, side in ((lower, -1), (upper, 1))
    )
    return syntax.Apply(span, 0, _normalised, (y.value, *ends, mass))


def _difference(site: Site, larger: Node, smaller: Node) -> Node:
    return graph.log_diff_exp(larger, smaller)


def _normalised(site: Site, y: Node, lower: Node, upper: Node, log_mass: Node) -> Node:
    return graph.sum(graph.where((y < lower) | (y > upper), -float("inf"), -log_mass))
