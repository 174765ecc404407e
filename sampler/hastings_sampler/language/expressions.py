"""Expressions to graph values."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from hastings_sampler import graph
from hastings_sampler.errors import suggest
from hastings_sampler.graph import Node, Shape
from hastings_sampler.language import branches, calls, factors, habits, indexing, ragged
from hastings_sampler.language.functions import (
    COMPARISONS,
    ELEMENTWISE_FUNCTIONS,
    FUNCTIONS,
    OPERATORS,
    common_shape,
    known_integer,
)
from hastings_sampler.language.lifting import retried
from hastings_sampler.language.meanings import PLAIN, Meaning, axes_of
from hastings_sampler.language.names import FlawedColumnError
from hastings_sampler.language.operands import Operands
from hastings_sampler.language.sampling import measured
from hastings_sampler.language.scope import Scope
from hastings_sampler.language.site import Site
from hastings_sampler.language.source import LanguageError, Span, blaming
from hastings_sampler.language.syntax import (
    Apply,
    Call,
    Chain,
    Conditional,
    Expression,
    Filled,
    Index,
    Measure,
    Name,
    Number,
    Prefix,
    Text,
    Vector,
)
from hastings_sampler.naming import Axes
from hastings_sampler.table import Column, label_of

_CONSTANTS = {"pi": math.pi, "inf": math.inf}


def _moves_elements(expression: Expression) -> bool:
    if isinstance(expression, Chain):
        return any(link.operator == "@" for link in expression.links)
    if not isinstance(expression, Call):
        return isinstance(expression, Vector | Apply | Filled | Measure)
    if found := calls.distribution_call(expression):
        return any(parameter.axes for parameter in found[0].parameters())
    return expression.function.name not in ELEMENTWISE_FUNCTIONS


class Lowering(Operands):
    """Lowers the expressions of one statement, each once."""

    def __init__(self, scope: Scope, values: Mapping[Expression, Node] = {}) -> None:
        super().__init__(scope)
        self._values = dict(values)
        # The expressions that were begun and not finished.
        self._begun = 0

    def padded(self, expression: Expression) -> Node:
        if expression not in self._values:
            self.scope.budget.step(expression.span)
            self._begun += 1
            with blaming(expression.span), self.moving_elements(_moves_elements(expression)):
                self._values[expression] = value = self._lower(expression)
                self._inherit(expression, value)
            self._begun -= 1
        return self._values[expression]

    def _inherit(self, expression: Expression, value: Node) -> None:
        """Gives an expression the meaning that follows from its operands'."""
        scope = self.scope
        if not expression.children or self._is_about_levels(expression):
            return
        meaning = scope.meaning(expression.array) if isinstance(expression, Index) else PLAIN
        if meaning.has_gaps and value.value is not None:
            meaning = replace(meaning, has_gaps=bool(np.isnan(value.value).any()))
        axes: Axes = ()
        if any(scope.meaning(each).axes for each in expression.children):
            axes = axes_of(expression, value, self._described)
        scope.mean(expression, replace(meaning, axes=axes) if axes or meaning.axes else meaning)

    def _described(self, expression: Expression) -> tuple[Shape, Axes]:
        shape = self._values[expression].shape if expression in self._values else ()
        axes = self.scope.meaning(expression).axes
        return shape, axes if len(axes) == len(shape) else (None,) * len(shape)

    def _is_about_levels(self, call: Expression) -> bool:
        name = call.function.name if isinstance(call, Call) else ""
        return name in factors.FUNCTIONS and not self.scope.function(name)

    def condition(self, expression: Expression) -> Node:
        truth = self.truth(expression)
        if truth.shape:
            raise LanguageError(
                expression.span,
                f"This condition has shape {list(truth.shape)}, and must be one number. "
                "To choose element by element, write `where(condition, a, b)`.",
            )
        return truth

    def results(self, call: Call) -> list[Node]:
        """What a defined function returns."""
        callee = self.scope.function(call.function.name)
        if callee is None:
            raise LanguageError(call.span, habits.UNFINISHED)
        if call.named:
            raise LanguageError(call.span, "A defined function takes its arguments in order, without names.")
        arguments = [self.padded(argument) for argument in call.positional]
        self.scope.arguments = [self.scope.meaning(argument) for argument in call.positional]
        try:
            return callee(self.scope, call.span, arguments)
        finally:
            self.scope.arguments = ()

    def repeating_last(
        self, expression: Expression, filler: Node | None = None
    ) -> tuple[Node, Callable[[Node], Node]]:
        """A vector that is padded with its last element, and what makes rows for its elements as ragged.

        One that has no elements is padded with `filler`.
        """
        values, lengths = ragged.unpadded(ragged.tightened(self.scope.iterations, self.numbers(expression)))
        if values.ndim != 1 or isinstance(length := lengths[0], int):
            return self.real(expression), lambda rows: rows
        repeated = graph.gather(values, graph.minimum(graph.arange(values.size), length - 1.0))
        if filler is not None:
            repeated = graph.where(length > 0, repeated, filler)
        elif not branches.decided(self.scope, length > 0):
            raise ragged.RaggedError(expression.span, [length > 0])
        return graph.convert(repeated, "real"), lambda rows: ragged.padded(rows, (length, *rows.shape[1:]))

    def built(self, span: Span, operands: Sequence[Expression], build: Callable[["Lowering"], Node]) -> Node:
        """`build(self)`, for a builder that knows nothing of the loops and branches around it."""
        begun = self._begun
        try:
            return build(self)
        except (ValueError, LanguageError) as error:
            if self._begun > begun or (self.scope.is_plain and not isinstance(error, ragged.RaggedError)):
                raise

            def rebuild(scope: Scope, given: Sequence[Node]) -> Node:
                return build(Lowering(scope, dict(zip(operands, given, strict=True))))

            value = retried(self.scope, span, [self.padded(operand) for operand in operands], rebuild)
            if value is None:
                raise
        return value

    def _lower(self, expression: Expression) -> Node:
        match expression:
            case Number():
                return graph.constant(expression.value)
            case Text():
                column = Column("", "text", np.zeros(1), (label_of(expression.text),))
                self.scope.mean(expression, Meaning(column))
                return graph.constant(0.0)
            case Name():
                return self._name(expression)
            case Index():
                with self.moving_elements():
                    array = self.padded(expression.array)
                return self.stored(expression.span, indexing.pick(self, expression, array))
            case Conditional():
                return self._conditional(expression)
            case Call() if self.scope.function(expression.function.name):
                if len(results := self.results(expression)) != 1:
                    raise ValueError(
                        f"`{self.scope.source.quote(expression.function.span)}` doesn't return one value."
                    )
                return results[0]
            case Apply(repeatable=int(number)):
                values, trim = self.repeating_last(expression.arguments[number])
                given = Lowering(self.scope, {expression.arguments[number]: values})
                return trim(given.padded(replace(expression, repeatable=None)))
        terms = len(self.scope.terms)
        value = self.built(expression.span, expression.children, lambda each: each._operation(expression))
        if (
            value.varying
            and not ragged.is_ragged(value)
            and not any(self._values.get(child, value).varying for child in expression.children)
        ):
            return self._settled(expression.span, value, terms)
        return value

    def _settled(self, span: Span, value: Node, first: int) -> Node:
        """A value, and the terms from `first` on, computed now if they only seem to vary, by a graph loop."""
        terms = self.scope.terms
        value, *found = self.scope.settled(span, [value, *(term.value for term in terms[first:])])
        terms[first:] = [replace(term, value=each) for term, each in zip(terms[first:], found, strict=True)]
        return value

    def _operation(self, expression: Expression) -> Node:
        match expression:
            case Vector():
                return self._vector(expression)
            case Prefix(operator="not"):
                return self.stored(expression.span, ~self.truth(expression.operand))
            case Prefix():
                operand = self.real(expression.operand)
                return self.stored(expression.span, -operand) if expression.operator == "-" else operand
            case Chain():
                return self._chain(expression)
            case Call() if self._is_about_levels(expression):
                return factors.lower_call(self, expression)
            case Call():
                return calls.lower_call(self, expression)
            case Filled():
                return self._filled(expression)
            case Apply():
                return self._applied(expression)
            case Measure():
                sides = measured(self, expression.statement)
                return self.stored(
                    expression.span, expression.build(Site(self.scope, expression.span), *sides)
                )
        raise ValueError(
            "`a:b` is only for indexing. A range of numbers is `arange(a, b)`, which leaves out b."
        )

    def _applied(self, call: Apply) -> Node:
        arguments = [self.real(argument) for argument in call.arguments]
        terms = len(self.scope.terms)
        try:
            value = call.build(Site(self.scope, call.span), *arguments)
        except (ValueError, LanguageError):
            del self.scope.terms[terms:]
            raise
        return self.stored(call.span, value if value.kind == "boolean" else graph.convert(value, "real"))

    def _filled(self, filled: Filled) -> Node:
        value = self.real(filled.value)
        lengths = tuple(known_integer(self.real(length), "A size") for length in filled.lengths)
        if any(length < 0 for length in lengths):
            raise ValueError(f"A size can't be negative, and this is {min(lengths)}.")
        self.scope.budget.allow(filled.span, lengths + value.shape)
        return graph.broadcast(value, lengths + value.shape)

    def _conditional(self, choice: Conditional) -> Node:
        holds = self.condition(choice.condition)
        if (truth := branches.decided(self.scope, holds)) is not None:
            return self.padded(choice.if_true if truth else choice.if_false)
        with self.scope.under(holds):
            a = Lowering(self.scope, self._values).padded(choice.if_true)
        with self.scope.under(~holds):
            b = Lowering(self.scope, self._values).padded(choice.if_false)
        if (value := ragged.chosen(self.scope.iterations, holds, a, b)) is None:
            raise ValueError(branches.unlike(a, b, "The two values"))
        return value

    def _name(self, name: Name) -> Node:
        scope = self.scope
        for names in (scope.indices, scope.assigned, scope.given):
            if name.name in names:
                try:
                    return names[name.name]
                except FlawedColumnError as flaw:
                    raise ValueError(f"The column `{name.name}` can't be used. {flaw}") from None
        if name.name in _CONSTANTS:
            return graph.constant(_CONSTANTS[name.name])
        if replacement := habits.value_for(name.name):
            hint = f" Write {replacement} for the constant."
        elif name.name in FUNCTIONS:
            hint = f" The function needs brackets: `{name.name}(...)`."
        else:
            hint = suggest(name.name, [*scope.indices, *scope.assigned, *scope.given])
        raise ValueError(f"`{name.name[:100]}` is not a variable, data or a name assigned before here.{hint}")

    def _vector(self, vector: Vector) -> Node:
        items = [self.real(item) for item in vector.items]
        if not items:
            raise ValueError("A list needs at least one element.")
        for item, expression in zip(items, vector.items, strict=True):
            if item.shape != items[0].shape:
                shapes = f"{list(items[0].shape)} and {list(item.shape)}"
                raise LanguageError(expression.span, f"A list's elements need one shape, not {shapes}.")
        self.scope.budget.allow(vector.span, (len(items), *items[0].shape))
        return self.stored(vector.span, graph.stack(items))

    def _chain(self, chain: Chain) -> Node:
        operator = chain.links[0].operator
        if operator in ("and", "or"):
            return self._logical(chain)
        if operator in OPERATORS:
            left = self.value(chain.first)
            for link in chain.links:
                left = self.apply(link.span, OPERATORS[link.operator], left, self.value(link.operand))
            return left
        holds = graph.constant(True)
        for before, link in zip(chain.children, chain.links, strict=False):
            sides = self.coded(before), self.coded(link.operand)
            if self.scope.meaning(before).factor or self.scope.meaning(link.operand).factor:
                sides = factors.compared(self, before, link.operator, link.operand)
            holds = self._both(link.span, holds, self.apply(link.span, COMPARISONS[link.operator], *sides))
        return holds

    def _logical(self, chain: Chain) -> Node:
        """`a or b` is `not (not a and not b)`. As in Python, b counts only where a leaves the answer open."""
        conjunction = chain.links[0].operator == "and"
        undecided = graph.constant(True)
        for operand in chain.children:
            if (
                not undecided.shape
                and branches.decided(self.scope, undecided) is False
                and self._may_fail(operand)
            ):
                break
            with self.scope.under(undecided):
                truth = self.truth(operand)
            undecided = self._both(operand.span, undecided, truth if conjunction else ~truth)
        return undecided if conjunction else ~undecided

    def _may_fail(self, operand: Expression) -> bool:
        """Whether it holds what can't be lowered at all where it isn't reached. The rest gives a shape."""
        calls = (part.function.name for part in operand.walk() if isinstance(part, Call))
        return any(isinstance(part, Apply) for part in operand.walk()) or any(map(self.scope.function, calls))

    def _both(self, span: Span, a: Node, b: Node) -> Node:
        with blaming(span):
            self.scope.budget.allow(span, common_shape(a, b))
        return a & b
