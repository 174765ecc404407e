"""What the translation of a phrase needs to know: the names in sight, and where in the program it stands."""

from collections import ChainMap
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from hastings_sampler.errors import suggest
from hastings_sampler.language import syntax
from hastings_sampler.language.budget import BuildBudget
from hastings_sampler.language.source import LanguageError, Span
from hastings_sampler.language.syntax import Expression, Name, Statement
from hastings_sampler.stan.parser import Phrase
from hastings_sampler.stan.types import Type, promotions


class Typed(NamedTuple):
    """A translated expression. A tuple has an expression for each of its type's `leaves`."""

    type: Type
    span: Span
    leaves: tuple[Expression, ...]

    @property
    def value(self) -> Expression:
        return self.leaves[0]

    def promoted(self, wanted: Type, what: str) -> tuple[Expression, ...]:
        if promotions(self.type, wanted) is None:
            hint = _CONVERSIONS.get((self.type.base, wanted.base), "") if not wanted.dims else ""
            raise LanguageError(self.span, f"{what} must be of type {wanted}, not {self.type}.{hint}")
        return self.leaves


_CONVERSIONS = {
    ("vector", "row_vector"): " Transpose it with `'`.",
    ("row_vector", "vector"): " Transpose it with `'`.",
    ("real", "vector"): " Use `to_vector` on an array, or `rep_vector` on a number.",
    ("int", "vector"): " Use `to_vector` on an array, or `rep_vector` on a number.",
}


class Symbol(NamedTuple):
    type: Type
    # The block that declares it, or "argument" or "index".
    owner: str


class UserFunction(NamedTuple):
    # Its name in our tree, which tells overloads apart.
    label: str
    parameters: tuple[Type, ...]
    result: Type
    # For a density that calls a `_lupdf`, the name of its copy in which that leaves constants out.
    unnormalised: str | None = None


@dataclass(frozen=True)
class Context:
    # It counts a step for each array of a tuple, as a short text can name very many.
    budget: BuildBudget
    block: str = ""
    names: ChainMap[str, Symbol] = field(default_factory=ChainMap)
    functions: dict[str, list[UserFunction]] = field(default_factory=dict)
    # The function whose body this is.
    function: UserFunction | None = None
    in_loop: bool = False
    # Whether a statement here may be skipped, and whether `_lupdf` is to keep its constants.
    optional: bool = False
    normalised: bool = False
    # Statements that must run before the one in hand. None where its evaluation is conditional or repeated.
    before: list[Statement] | None = None

    def nested(self, *, loop: bool = False, optional: bool = False) -> "Context":
        names = self.names.new_child()
        return replace(self, names=names, in_loop=self.in_loop or loop, optional=self.optional or optional)

    def declare(self, name: Phrase, type: Type, owner: str = "") -> tuple[Name, ...]:
        if name.text in self.names:
            raise LanguageError(name.span, f"`{name.text[:100]}` is declared already. Use another name.")
        if name.text == "target" or name.text.endswith("__") or len(name.text) > 200:
            raise LanguageError(name.span, "This name is reserved, or too long. Use another.")
        self.names[name.text] = Symbol(type, owner or self.block)
        return names_of(name.text, name.span, type)

    def symbol(self, name: Phrase) -> Symbol:
        if name.text in self.names:
            return self.names[name.text]
        hint = suggest(name.text, self.names)
        if name.text in ("target", "lp__"):
            hint = " Read the log density as `target()`, and add to it with `target += ...`."
        elif name.text in ("pi", "e"):
            hint = f" The constant is `{name.text}()`."
        raise LanguageError(name.span, f"`{name.text[:100]}` is not declared before here.{hint}")

    def allow(self, span: Span, what: str, suffix: str, *blocks: str) -> None:
        """Refuses something outside these blocks and the functions whose names have this suffix."""
        if self.block not in blocks and not (
            self.function and self.function.label.partition("#")[0].endswith(suffix)
        ):
            places = " and ".join(f"`{block}`" for block in blocks)
            raise LanguageError(
                span, f"{what} is only for {places}, or a function whose name ends in `{suffix}`."
            )


def names_of(name: str, span: Span, type: Type) -> tuple[Name, ...]:
    return tuple(Name(span, 0, name + path) for path, _ in type.leaves)


def hidden_names(span: Span, type: Type) -> tuple[Name, ...]:
    """Names that no program can write, for the value of the phrase at this place."""
    return names_of(f"#{span.start}-{span.end}", span, type)


def number(span: Span, value: float) -> Expression:
    return syntax.Number(span, 0, float(value))


def pick(span: Span, array: Expression, *parts: Expression) -> Expression:
    return syntax.Index(span, 0, array, parts, from_one=True)


def joined(first: Expression, *links: tuple[str, Expression | float]) -> Expression:
    """`first`, followed by each of these operators and operands."""
    span = first.span
    operands = [(operator, x if isinstance(x, Expression) else number(span, x)) for operator, x in links]
    return syntax.Chain(span, 0, first, tuple(syntax.Link(operator, span, x) for operator, x in operands))
