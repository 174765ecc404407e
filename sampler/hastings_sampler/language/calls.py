"""Calls: of the language's functions, and of a distribution's, such as `_logpdf` and `_rng`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hastings_sampler import graph
from hastings_sampler.distributions import DISTRIBUTIONS, Distribution
from hastings_sampler.errors import suggest
from hastings_sampler.graph import Node, Shape
from hastings_sampler.language import factors, habits
from hastings_sampler.language.functions import FUNCTIONS, Function, known_integer, known_shape
from hastings_sampler.language.operands import Operands
from hastings_sampler.language.site import Site
from hastings_sampler.language.source import LanguageError, Span, blaming
from hastings_sampler.language.syntax import Call, Expression

# For each ending of a distribution's functions but `_rng`, what it gives at x.
_MEASURES: dict[str, Callable[[Distribution, Node], Node]] = {
    "pdf": lambda distribution, x: graph.exp(distribution.log_density(x)),
    "logpdf": lambda distribution, x: distribution.log_density(x),
    "cdf": lambda distribution, x: distribution.cdf(x),
    "ccdf": lambda distribution, x: distribution.ccdf(x),
    "logcdf": lambda distribution, x: distribution.log_cdf(x),
    "logccdf": lambda distribution, x: distribution.log_ccdf(x),
}
_KINDS = (*_MEASURES, "rng")


def distribution_call(call: Call) -> tuple[type[Distribution], str] | None:
    """For `D_pdf`, `D_rng` and the like, the distribution and the part after the underscore."""
    name, _, kind = call.function.name.rpartition("_")
    return (DISTRIBUTIONS[name], kind) if kind in _KINDS and name in DISTRIBUTIONS else None


def lower_call(lowering: Operands, call: Call) -> Node:
    if call.function.name in FUNCTIONS:
        return _function(lowering, call)
    if not (found := distribution_call(call)):
        raise LanguageError(call.function.span, _unknown_function(lowering, call.function.name))
    distribution, kind = found
    if kind == "rng":
        return _draw(lowering, call, distribution)
    if not call.positional:
        raise ValueError(f"`{call.function.name}` takes the value first, then the parameters.")
    x = lowering.real(call.positional[0])
    bound = bind(lowering, call.span, distribution, call.positional[1:], call.named, x.shape)
    if kind.endswith("cdf"):
        lowering.scope.budget.allow(call.span, bound.workspace(x.shape))
    return lowering.stored(call.span, _MEASURES[kind](bound, x))


def bind(
    lowering: Operands,
    span: Span,
    distribution: type[Distribution],
    positional: Sequence[Expression],
    named: Mapping[str, Expression],
    shape: Shape,
) -> Distribution:
    """The distribution with its arguments, once it is within the limits for values of this shape."""
    values = [lowering.real(argument) for argument in positional]
    by_name = {name: lowering.real(argument) for name, argument in named.items()}
    budget = lowering.scope.budget
    for value in (*values, *by_name.values()):
        if distribution.multivariate and value.ndim > 1:
            budget.allow(span, (), value.size * value.shape[-1] / 3)
    budget.allow(span, _widest([value.shape for value in (*values, *by_name.values())]))
    with blaming(span):
        bound = distribution.bind(values, by_name)
    budget.allow(span, _widest([shape, bound.shape]))
    return bound


def _widest(shapes: Sequence[Shape]) -> Shape:
    """The shape that these broadcast to. If they don't, the distribution will say so in its own terms."""
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        return ()


def _draw(lowering: Operands, call: Call, distribution: type[Distribution]) -> Node:
    scope, random = lowering.scope, Site(lowering.scope, call.span).random
    named = dict(call.named)
    # The negative binomial has a parameter called `size`, so `shape` is another name for the option.
    options = [name for name in ("size", "shape") if name in named]
    options = [name for name in options if all(each.name != name for each in distribution.parameters())]
    size = known_shape(lowering.real(named.pop(options[0])), f"`{options[0]}`") if options else None
    bound = bind(lowering, call.span, distribution, call.positional, named, ())
    scope.budget.allow(call.span, bound.shape if size is None else size + bound.event)
    draws = bound.draw(random, size)
    if distribution.discrete:
        scope.whole.add(draws)
    return draws


def _arguments(call: Call) -> dict[str, Expression]:
    """A function's arguments by parameter. Raises LanguageError if they don't fit it."""
    name, function = call.function.name, FUNCTIONS[call.function.name]
    parameters = [parameter.partition("=")[0] for parameter in function.parameters.split(", ")]
    usage = f"`{name}({function.parameters.replace('axis', 'axis=...').replace('=,', ',').rstrip('=')})`"
    in_order = [parameter for parameter in parameters if parameter != "axis"]
    if len(call.positional) > len(in_order):
        pair = (
            f" For the {name}imum of two values, write `{name}imum(a, b)`." if name in ("min", "max") else ""
        )
        raise LanguageError(call.positional[len(in_order)].span, f"Too many arguments for {usage}.{pair}")
    arguments = dict(zip(in_order, call.positional, strict=False))
    for parameter, argument in call.named.items():
        if parameter in arguments or parameter not in parameters:
            raise LanguageError(argument.span, f"`{parameter[:100]}` is unknown or given twice in {usage}.")
        arguments[parameter] = argument
    for parameter in function.parameters.split(", "):
        if parameter not in arguments and parameter != "axis" and "=" not in parameter:
            raise LanguageError(call.span, f"{usage} is missing `{parameter}`.")
    return arguments


def _axis(lowering: Operands, call: Call) -> int | None:
    arguments = _arguments(call)
    if "axis" not in arguments:
        return None
    x, axis = lowering.value(arguments["x"]), known_integer(lowering.real(arguments["axis"]), "`axis`")
    if not -x.ndim <= axis < x.ndim:
        raise LanguageError(
            arguments["axis"].span, f"Shape {list(x.shape)} has no axis {axis}. Axes start at 0."
        )
    return axis % x.ndim


def _function(lowering: Operands, call: Call) -> Node:
    name, arguments = call.function.name, _arguments(call)
    if name == "where":
        return _where(lowering, call.span, FUNCTIONS[name], **arguments)
    function, values = FUNCTIONS[name], []
    for parameter, _, default in (each.partition("=") for each in function.parameters.split(", ")):
        if parameter in arguments and parameter != "axis":
            read = lowering.as_stored if name in ("len", "shape") else lowering.value
            read = partial(factors.groups_in, lowering) if parameter == "group" else read
            values.append(read(arguments[parameter]))
        elif default:
            values.append(graph.constant(float(default)))
    axis = _axis(lowering, call)
    if function.draws:
        function = replace(function, build=partial(function.build, Site(lowering.scope, call.span).random))
    value = lowering.apply(call.span, function, *values, **({} if axis is None else {"axis": axis}))
    if function.draws:
        lowering.scope.whole.add(value)
    return value


def _where(
    lowering: Operands, span: Span, function: Function, condition: Expression, a: Expression, b: Expression
) -> Node:
    holds = lowering.truth(condition)
    with lowering.scope.under(holds):
        if_true = lowering.real(a)
    with lowering.scope.under(~holds):
        if_false = lowering.real(b)
    lowering.scope.budget.allow(span, function.largest(holds, if_true, if_false))
    return lowering.stored(span, function.build(holds, if_true, if_false))


def _unknown_function(lowering: Operands, name: str) -> str:
    scope = lowering.scope
    if name in scope.given or name in scope.assigned:
        return f"`{name}` is a value. Index it, from 0, as `{name}[i]`, or multiply as `{name} * (...)`."
    unknown = f"There is no function `{name[:100]}`."
    if replacement := habits.function_for(name):
        return f"{unknown} Write {replacement}."
    if name == "gamma":
        return f"{unknown} The gamma function is `tgamma(x)`, and the density `gamma_pdf(x, ...)`."
    if meant := habits.distribution_for(name):
        distribution, kind = meant
        parameters = DISTRIBUTIONS[distribution].signature().partition("(")[2]
        return f"{unknown} Write `{distribution}_{kind}({'' if kind == 'rng' else 'x, '}{parameters}`."
    return unknown + suggest(
        name, [*scope.functions, *FUNCTIONS, *(f"{d}_{kind}" for d in DISTRIBUTIONS for kind in _KINDS)]
    )


def distribution_named(call: Call) -> type[Distribution]:
    """The distribution on the right of `~`."""
    name = call.function.name
    if name in DISTRIBUTIONS:
        return DISTRIBUTIONS[name]
    if meant := habits.distribution_for(name):
        hint = f" Write `{DISTRIBUTIONS[meant[0]].signature()}`, and check what its parameters mean."
    elif replacement := habits.function_for(name):
        hint = f" Write {replacement}."
    else:
        hint = suggest(name, DISTRIBUTIONS)
    raise LanguageError(call.function.span, f"There is no distribution `{name[:100]}`.{hint}")
