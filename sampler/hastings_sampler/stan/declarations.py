"""Declarations: a variable's type, and the sizes and constraints of each array that holds it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hastings_sampler.language.source import LanguageError
from hastings_sampler.language.syntax import Expression, Name
from hastings_sampler.limits import MAX_AXES
from hastings_sampler.stan import expressions
from hastings_sampler.stan.context import Context
from hastings_sampler.stan.parser import Phrase
from hastings_sampler.stan.types import DECLARED, VOID, Type

_KEYWORDS = ({"lower", "upper"}, {"offset", "multiplier"})


@dataclass(frozen=True)
class Layout:
    """One array of numbers. A tuple has several."""

    # The word that declares it, such as `int` or `simplex`.
    word: str
    sizes: tuple[Expression, ...]
    # Among lower, upper, offset and multiplier.
    bounds: dict[str, Expression]

    @property
    def constraint(self) -> str:
        return "real" if DECLARED[self.word][0] == self.word else self.word


@dataclass(frozen=True)
class Declared:
    """A block's variable, or a part of one that is a tuple."""

    name: Name
    layout: Layout


def unsized(phrase: Phrase) -> Type:
    """The type of a function's parameter or result. `real[]` is the removed spelling of `array[] real`."""
    if phrase.kind == "tuple_type":
        return Type("tuple", 0, tuple(_not_void(unsized(part), part) for part in phrase.parts))
    if phrase.kind == "array_type":
        axes, element = phrase.parts[0], _not_void(unsized(phrase.parts[1]), phrase)
    else:
        word, bounds, axes = phrase.parts
        element = VOID if word.text == "void" else Type(_base(word))
        if bounds or element.base != word.text:
            raise LanguageError(phrase.span, f"A function's types have no constraints. Write `{element}`.")
    if axes and any(axes.parts):
        raise LanguageError(axes.span, "A function's types have no sizes, as in `vector` or `array[,] real`.")
    return element.array(len(axes.parts) if axes else 0)


def parameter_type(phrase: Phrase) -> Type:
    qualifier, type, _ = phrase.parts
    if qualifier and qualifier.text != "data":
        raise LanguageError(qualifier.span, "Only `data` may come before an argument's type.")
    return _not_void(unsized(type), type)


def _not_void(type: Type, phrase: Phrase) -> Type:
    if type.base == "void":
        raise LanguageError(phrase.span, "Only a function's result can be `void`.")
    return type


def _base(word: Phrase) -> str:
    _not_void(Type(word.text), word)
    if (base := DECLARED[word.text][0]) == "complex":
        raise LanguageError(word.span, "Complex numbers are not supported.")
    return base


def sized(context: Context, phrase: Phrase, axes: Phrase | None = None) -> tuple[Type, list[Layout]]:
    """A variable's type, within the array that has these `axes` if any."""
    outer = _sizes(context, axes)
    if phrase.kind == "array_type":
        type, layouts = sized(context, phrase.parts[1], phrase.parts[0])
    elif phrase.kind == "tuple_type":
        parts = [sized(context, part) for part in phrase.parts]
        type = Type("tuple", 0, tuple(part for part, _ in parts))
        layouts = [layout for _, each in parts for layout in each]
    else:
        type, layouts = Type(_base(phrase.parts[0])), [_layout(context, phrase)]
    if (most := len(outer) + max(len(layout.sizes) for layout in layouts)) > MAX_AXES:
        raise LanguageError(phrase.span, f"This has {most} axes, and the limit is {MAX_AXES}.")
    return type.array(len(outer)), [replace(layout, sizes=outer + layout.sizes) for layout in layouts]


def _sizes(context: Context, axes: Phrase | None) -> tuple[Expression, ...]:
    if axes and not all(size and size.kind != "range" for size in axes.parts):
        raise LanguageError(axes.span, "A variable needs each of its sizes, as in `array[N, 2] real`.")
    return tuple(expressions.integer(context, size, "A size") for size in (axes.parts if axes else ()))


def _layout(context: Context, phrase: Phrase) -> Layout:
    context.budget.step(phrase.span)
    word, bounds, axes = phrase.parts
    (base, counts), sizes = DECLARED[word.text], _sizes(context, axes)
    if len(sizes) not in counts:
        form = ("array[N] {}", "{}[N]", "{}[M, N]")[counts[0]].format(word.text)
        takes = ("no size: an array of them is", "one size:", "two sizes:")[counts[0]]
        raise LanguageError(phrase.span, f"`{word.text}` takes {takes} `{form}`.")
    if bounds and base != word.text:
        raise LanguageError(bounds.span, f"`{word.text}` takes no bounds, offset or multiplier.")
    given = _bounds(context, bounds.parts[1:-1], Type(base)) if bounds else {}
    return Layout(word.text, sizes * 2 if len(sizes) < Type(base).axes else sizes, given)


def _bounds(context: Context, bounds: Sequence[Phrase], element: Type) -> dict[str, Expression]:
    given: dict[str, Expression] = {}
    for keyword, _, phrase in (bound.parts for bound in bounds):
        if keyword.text in given or not any({*given, keyword.text} <= pair for pair in _KEYWORDS):
            raise LanguageError(
                keyword.span, "Write `<lower=a, upper=b>` or `<offset=a, multiplier=b>`, or half of one."
            )
        value = expressions.translate(context, phrase)
        if not value.type.is_scalar and value.type.element.real != element.real:
            raise LanguageError(
                phrase.span, f"`{keyword.text}` for a {element} can't be of type {value.type}."
            )
        given[keyword.text] = value.value
    return given
