"""Calls, from arguments that are translated already: which function is meant, and its form in our tree."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from hastings_sampler import graph
from hastings_sampler.errors import suggest
from hastings_sampler.graph import Node
from hastings_sampler.language import syntax
from hastings_sampler.language.site import Site
from hastings_sampler.language.source import LanguageError, Span
from hastings_sampler.language.syntax import Apply, Name
from hastings_sampler.stan import distributions, functions, odes
from hastings_sampler.stan.constants import without_constants
from hastings_sampler.stan.context import Context, Typed, UserFunction, hidden_names
from hastings_sampler.stan.parser import Phrase
from hastings_sampler.stan.signatures import Overload, resolve
from hastings_sampler.stan.types import FUNCTION, REAL, VOID, Type, total_promotions

UNNORMALISED = ("_lupdf", "_lupmf")
# Other spellings of a suffix, all but the first two since removed from Stan.
_SUFFIXES = (
    *(("_lupdf", "_lpdf"), ("_lupmf", "_lpmf")),
    *(("_ccdf_log", "_lccdf"), ("_cdf_log", "_lcdf"), ("_log", "_lpdf"), ("_log", "_lpmf")),
)
_ANY_ELEMENTS = ("size", "rep_array", "append_array", "reverse", "head", "tail", "segment")
_UNSUPPORTED = {
    r"(to|get)_(complex|real|imag)|complex_\w+|conj|polar|proj|arg|(inv_)?fft2?": "complex numbers",
    r"eigen(values|vectors|decompose)": "complex numbers, so use the `_sym` form",
    r"(stochastic_(row|column)|cholesky_factor_co(rr|v)|co(rr|v)_matrix)_((un)?constrain|jacobian)": (
        "functions that constrain matrices, so declare the type"
    ),
    r"dae(_tol)?": "differential-algebraic equations",
    r"integrate_1d\w*": "numerical integrals",
    r"algebra_solver\w*|solve_(newton|powell)(_tol)?": "algebraic solvers",
    r"laplace_(marginal|latent)\w*|generate_laplace_options": "embedded Laplace approximations",
}


@cache
def built_in() -> dict[str, list[Overload]]:
    merged: dict[str, list[Overload]] = {}
    for module in (functions, distributions, odes):
        for name, overloads in module.TABLE.overloads.items():
            merged.setdefault(name, []).extend(overloads)
    return merged


def is_known(context: Context, name: str) -> bool:
    return name in context.functions or name in built_in()


def current_name(context: Context, name: str) -> str:
    others = (name.removesuffix(old) + new for old, new in _SUFFIXES if name.endswith(old))
    return next((each for each in (name, *others) if is_known(context, each)), name)


def user_function(context: Context, name: str, span: Span, types: Sequence[Type]) -> UserFunction | None:
    """The program's own function that these arguments fit with the fewest promotions."""
    costs = {each: total_promotions(types, each.parameters) for each in context.functions.get(name, ())}
    least = min((cost for cost in costs.values() if cost is not None), default=-1)
    best = [each for each, cost in costs.items() if cost == least]
    if len(best) > 1:
        choices = " and ".join(listed(each.parameters) for each in best[:2])
        raise LanguageError(span, f"This call of `{name}` fits {choices} equally well.")
    return best[0] if best else None


def listed(types: Sequence[Type]) -> str:
    return f"({', '.join(map(str, types))})"


def call(context: Context, function: Phrase, arguments: Sequence[Typed], span: Span) -> Typed:
    name, types = current_name(context, function.text), [argument.type for argument in arguments]
    _check_place(context, name, function.span)
    if name in ("target", "get_lp") and not arguments:
        return Typed(REAL, span, (Apply(span, 0, Site.total, ()),))
    own, found = user_function(context, name, span, types), resolve(built_in().get(name, ()), types)
    if own and not (found and found.promotions < (total_promotions(types, own.parameters) or 0)):
        return _own_call(context, own, _label(context, own, function.text), arguments, span)
    if name in _ANY_ELEMENTS and types and types[0].parts and (types[0].dims or name == "rep_array"):
        return _on_tuples(context, function, arguments, span)
    if not found:
        raise LanguageError(function.span, _mismatch(context, name, types))
    if name in functions.SYNTAX:
        values = (
            Name(each.span, 0, _callback(context, found.overload, each, types))
            if each.type == FUNCTION
            else each.value
            for each in arguments
        )
        made = functions.SYNTAX[name](span, types, *values)
        return Typed(found.result, span, (made,))
    typed = _built_in_call(context, found.overload, found.result, arguments, span)
    if _is_unnormalised(context, function.text):
        return typed._replace(leaves=(without_constants(context, name, arguments, typed.value),))
    return typed


def _on_tuples(context: Context, function: Phrase, arguments: Sequence[Typed], span: Span) -> Typed:
    """A function that only moves an array's elements, on each of the arrays that hold the tuples' parts."""
    first, results = arguments[0].type, []
    for each in arguments:
        if each.type.parts:
            each.promoted(first, "This argument")
    for place, (_, leaf) in enumerate(first.leaves):
        own = [Typed(leaf, x.span, (x.leaves[place],)) if x.type.parts else x for x in arguments]
        results.append(call(context, function, own, span))
    if function.text == "size":
        return results[0]
    type = first.array(results[0].type.dims - first.leaves[0][1].dims)
    return Typed(type, span, tuple(each.value for each in results))


def _is_unnormalised(context: Context, spelling: str) -> bool:
    return spelling.endswith(UNNORMALISED) and not context.normalised


def _label(context: Context, function: UserFunction, spelling: str) -> str:
    return (_is_unnormalised(context, spelling) and function.unnormalised) or function.label


def _check_place(context: Context, name: str, span: Span) -> None:
    if name.endswith("_rng"):
        context.allow(span, "A random draw", "_rng", "transformed data", "generated quantities")
    elif name.endswith("_jacobian") and name not in context.functions:
        context.allow(span, f"`{name}`", "_jacobian", "transformed parameters")
    elif name.endswith("_lp") or name == "target":
        context.allow(span, f"`{name}`", "_lp", "model", "transformed parameters")


def _own_call(
    context: Context, function: UserFunction, label: str, arguments: Sequence[Typed], span: Span
) -> Typed:
    leaves = tuple(leaf for argument in arguments for leaf in argument.leaves)
    made = syntax.Call(span, 0, Name(span, 0, label), leaves, {})
    if not function.result.parts:
        return Typed(function.result, span, (made,))
    if context.before is None:
        raise LanguageError(span, "A function can't give a tuple here. Assign it to a variable first.")
    names = hidden_names(span, function.result)
    context.before.append(syntax.Perform(span, 0, made, names))
    return Typed(function.result, span, names)


def _built_in_call(
    context: Context, overload: Overload, result: Type, arguments: Sequence[Typed], span: Span
) -> Typed:
    types = [argument.type for argument in arguments]
    if any(each.parts for each in types):
        raise LanguageError(span, "A tuple can't be passed through this function. Pass its parts.")
    callbacks = {
        place: _callback(context, overload, argument, types)
        for place, argument in enumerate(arguments)
        if argument.type == FUNCTION
    }

    def builder(part: int) -> Callable[..., Node]:
        def build(site: Site, *values: Node) -> Node:
            given: list[Any] = list(values)
            for place, label in callbacks.items():
                given.insert(place, site.function(label, closed=overload.closed))
            made = overload.run(site, types, given)
            if overload.family and values[0].varying and values[0].size:
                site.note(values[0], overload.family(*values[1:]))
            return graph.convert(made[part] if result.parts else made, "real")

        return build

    values = tuple(argument.value for argument in arguments if argument.type != FUNCTION)
    repeatable = overload.repeatable and overload.repeatable - len(callbacks)
    leaves = (Apply(span, 0, builder(part), values, repeatable) for part in range(len(result.leaves)))
    return Typed(result, span, tuple(leaves))


def _callback(context: Context, overload: Overload, argument: Typed, types: Sequence[Type]) -> str:
    assert isinstance(argument.value, Name)
    if not overload.callback:
        raise LanguageError(argument.span, "A function can't be passed here.")
    name, (parameters, result) = current_name(context, argument.value.name), overload.callback(types)
    found = user_function(context, name, argument.span, parameters)
    if not found or found.result.real != result or FUNCTION in parameters:
        message = f"Here `{name}` must take {listed(parameters)} and return {result}."
        raise LanguageError(argument.span, message)
    _check_place(context, name, argument.span)
    return _label(context, found, argument.value.name)


def _mismatch(context: Context, name: str, types: Sequence[Type]) -> str:
    if is_known(context, name):
        own = [listed(each.parameters) for each in context.functions.get(name, ())]
        forms = [*dict.fromkeys(own + [each.usage for each in built_in().get(name, ())])]
        hint = " A function that returns nothing has no value." if VOID in types else ""
        return f"`{name}` can't take {listed(types)}. It takes {' or '.join(forms[:6])}.{hint}"
    for pattern, what in _UNSUPPORTED.items():
        if re.fullmatch(pattern, name):
            return f"`{name}` is not supported: Hastings has no {what}."
    if name in context.names:
        return f"`{name}` is a variable. Index it as `{name}[i]`, or multiply as `{name} * (...)`."
    for suffix in ("_lpdf", "_lpmf"):
        if is_known(context, meant := re.sub("_lu?p[dm]f$", "", name) + suffix):
            return f"There is no function `{name}`. Its log density is `{meant}(y | ...)`."
    return f"There is no function `{name[:100]}`.{suggest(name, [*context.functions, *built_in()])}"
