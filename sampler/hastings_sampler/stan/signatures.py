"""The format of the tables of Stan's built-in names.

    TABLE.add("dot_self", "vector|row_vector -> real", lambda x: graph.sum(x * x))
    TABLE.add("head", "T:vector|row_vector|any[], int -> T", _head)
    TABLE.elementwise("exp", graph.exp)

A signature is its parameters, then `->` and the result. `;` parts several with one builder. A parameter is

    int, real, vector, row_vector, matrix   that type, where an int promotes to a real
    real[], int[,], vector[]                an array with just so many dimensions
    any, any[]                              any value but a tuple; any such array
    ints, reals, vectors, row_vectors       one, or several: `reals` is real|real[]|vector|row_vector
    function                                the name of one of the program's functions
    a|b                                     either
    T:a|b, T                                as above, and all arguments with this capital share one type
    ...                                     last only: any further arguments

A result is a type, or `T`, `T[]` (an array of them), `real(T)` (with reals for ints) or `tuple(a, b)`.
`draws(real)` is one real if every argument is a scalar, and otherwise an array of them.

A builder takes a real node for each argument, and gives a node, or a tuple of them. It raises ValueError,
with a sentence for the user, at sizes that don't fit. Indices among its arguments count from 1.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from hastings_sampler import graph
from hastings_sampler.distributions import Distribution
from hastings_sampler.graph import Node, Random, Shape
from hastings_sampler.language.functions import FUNCTIONS, OPERATORS
from hastings_sampler.language.scope import Term
from hastings_sampler.language.site import Site
from hastings_sampler.stan.types import FUNCTION, INT, REAL, Type, common_type, promotions

Builder = Callable[..., Any]
# The result's type from the arguments', or None if they don't fit.
Rule = Callable[[Sequence[Type]], Type | None]

_FAMILIES = {
    "ints": "int|int[]",
    "reals": "real|real[]|vector|row_vector",
    "vectors": "vector|vector[]",
    "row_vectors": "row_vector|row_vector[]",
}
_COMMA = re.compile(r",(?![,\]])\s*")


@dataclass(frozen=True)
class Call:
    """What a builder that is added with `call=True` gets before its arguments."""

    site: Site
    # The arguments' types, before promotion.
    types: Sequence[Type]

    @property
    def random(self) -> Random:
        return self.site.random

    def jacobian(self, term: Node) -> None:
        """As `jacobian += term`."""
        self.site.scope.add(Term(self.site.span, graph.sum(term)))

    def allow(self, shape: Shape, work: float = 0) -> None:
        """Refuses an array, or work, past the limits. Call it before building what may be vast."""
        self.site.allow(shape, work)


class Match(NamedTuple):
    overload: "Overload"
    result: Type
    promotions: int


@dataclass(frozen=True)
class Overload:
    signature: str
    build: Builder
    call: bool = False
    # Whether each element of the result depends on the arguments' matching elements alone.
    elementwise: bool = False
    # Replaces the signature's result, and may narrow its parameters.
    rule: Rule | None = None
    # For a `function` parameter: from the arguments' types, those that it is called with and the one it must
    # give. The builder gets it as a Python function from nodes to a node.
    callback: Callable[[Sequence[Type]], tuple[Sequence[Type], Type]] | None = None
    # Whether the builder calls that function inside loops of its own, where a failed check gives NaN.
    closed: bool = False
    # The place of an argument whose last element may be repeated to repeat the result's last row.
    repeatable: int | None = None
    # For a `_lpdf` or `_lpmf` that is one of our distributions: that, from the arguments after the first.
    family: Callable[..., Distribution] | None = None

    @property
    def usage(self) -> str:
        """Its parameters, for a message."""
        parameters, meanings = [], dict[str, str]()
        for letter, pattern in map(_lettered, _parsed(self.signature)[0]):
            parameters.append(meanings.setdefault(letter, pattern) if letter else pattern)
        return f"({', '.join(parameters)})"

    def run(self, site: Site, types: Sequence[Type], arguments: Sequence[Any]) -> Any:
        return self.build(Call(site, types), *arguments) if self.call else self.build(*arguments)

    def match(self, types: Sequence[Type]) -> Match | None:
        parameters, result = _parsed(self.signature)
        if parameters[-1:] == ("...",):
            parameters = parameters[:-1]
        elif len(types) > len(parameters):
            return None
        if len(types) < len(parameters):
            return None
        total, shared = 0, dict[str, list[Type]]()
        for parameter, given in zip(parameters, types, strict=False):
            letter, pattern = _lettered(parameter)
            if (cost := _cost(pattern, given)) is None:
                return None
            total += cost
            if letter:
                shared.setdefault(letter, []).append(given.real if cost else given)
        letters = {letter: common for letter, each in shared.items() if (common := common_type(each))}
        if len(letters) < len(shared):
            return None
        found = self.rule(types) if self.rule else _result(result, letters, types)
        return found and Match(self, found, total)


@dataclass
class Table:
    overloads: dict[str, list[Overload]] = field(default_factory=dict)

    def add(self, names: str, signatures: str, build: Builder, **options: Any) -> None:
        """Spaces part the names. The options are the fields of an `Overload`."""
        added = [Overload(each.strip(), build, **options) for each in signatures.split(";")]
        for name in names.split():
            self.overloads.setdefault(name, []).extend(added)

    def share(self, names: str, signatures: str, own: str = "") -> None:
        """Each name stands for the language's function `own`, or else for that of the same name."""
        for name in names.split():
            self.add(name, signatures, language(own or name), call=True)

    def define(self, names: str, signatures: str, **options: Any) -> Callable[[Builder], Builder]:
        """`add`, as a decorator."""

        def decorate(build: Builder) -> Builder:
            self.add(names, signatures, build, **options)
            return build

        return decorate

    def elementwise(self, names: str, build: Builder, arity: int = 1, *, whole: bool | None = False) -> None:
        """A function of scalars, which also takes containers of one size, alone or beside scalars.

        Its elements are ints if `whole`. With None, they are where all the arguments' are.
        """

        def checked(*values: Node) -> Any:
            same_size(*values)
            return build(*values)

        def rule(types: Sequence[Type]) -> Type | None:
            widest = max(types, key=lambda each: (each.axes, each.base != "int"))
            if any(
                each.axes and each.real != widest.real and each != INT.array(widest.axes) for each in types
            ):
                return None
            if whole or (whole is None and all(each.base == "int" for each in types)):
                return INT.array(widest.axes)
            return widest.real

        self.add(names, f"{', '.join(['any'] * arity)} -> real", checked, elementwise=True, rule=rule)


def language(name: str) -> Callable[..., Node]:
    """The language's function or operator, as a builder that takes a `Call` and keeps to the limits."""
    function = FUNCTIONS.get(name) or OPERATORS[name]

    def build(call: Call, *values: Node) -> Node:
        call.allow(function.largest(*values), function.work(*values))
        return function.build(*([call.random] if function.draws else []), *values)

    return build


def same_size(*values: Node) -> Shape:
    """The one shape of those that are not scalars. Stan never stretches a length of 1."""
    shapes = list(dict.fromkeys(value.shape for value in values if value.shape))
    if len(shapes) > 1:
        raise ValueError(f"The sizes {list(shapes[0])} and {list(shapes[1])} must be the same.")
    return shapes[0] if shapes else ()


def resolve(overloads: Iterable[Overload], types: Sequence[Type]) -> Match | None:
    """The first of those that need the fewest promotions."""
    matches = filter(None, (overload.match(types) for overload in overloads))
    return min(matches, key=lambda match: match.promotions, default=None)


@cache
def _parsed(signature: str) -> tuple[tuple[str, ...], str]:
    parameters, _, result = signature.partition("->")
    return tuple(filter(None, _COMMA.split(parameters.strip()))), result.strip()


def _lettered(parameter: str) -> tuple[str, str]:
    return (parameter[0], parameter[2:] or "any") if parameter[0].isupper() else ("", parameter)


def _named(text: str) -> Type:
    base, bracket, commas = text.partition("[")
    return Type(base, len(commas) if bracket else 0)


@cache
def _cost(pattern: str, given: Type) -> int | None:
    if "|" in pattern or pattern in _FAMILIES:
        costs = (_cost(each, given) for each in _FAMILIES.get(pattern, pattern).split("|"))
        return min((cost for cost in costs if cost is not None), default=None)
    if pattern.startswith("any"):
        fits = (
            given != FUNCTION and given.base not in ("tuple", "void") and given.dims >= _named(pattern).dims
        )
        return 0 if fits else None
    return promotions(given, _named(pattern))


def _result(text: str, letters: dict[str, Type], types: Sequence[Type]) -> Type:
    form, _, inner = text.removesuffix(")").partition("(")
    if form == "tuple":
        return Type("tuple", 0, tuple(_result(each, letters, types) for each in _COMMA.split(inner)))
    if form == "draws":
        return _named(inner).array(not all(each in (INT, REAL) for each in types))
    if inner:
        return _result(inner, letters, types).real
    named = _named(text)
    return letters[named.base].array(named.dims) if named.base in letters else named
