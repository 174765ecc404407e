"""What calls and indices ask of the lowering of expressions: the values of their operands."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.language import ragged
from hastings_sampler.language.functions import Function
from hastings_sampler.language.meanings import gap_index
from hastings_sampler.language.scope import Scope
from hastings_sampler.language.source import LanguageError, Span, blaming
from hastings_sampler.language.syntax import Expression, Name, quoted
from hastings_sampler.table import DROP_ADVICE


class Operands(ABC):
    """Every value is a real, or a boolean that counts as 1 or 0."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    @abstractmethod
    def padded(self, expression: Expression) -> Node:
        """Its value, which may be ragged."""

    def as_stored(self, expression: Expression) -> Node:
        """Its value, with any gaps, and text as the positions of its levels."""
        return self._even(expression, self.padded(expression))

    def coded(self, expression: Expression) -> Node:
        return self._even(expression, self.without_gaps(expression))

    def value(self, expression: Expression) -> Node:
        return self._even(expression, self.numbers(expression))

    def _even(self, expression: Expression, value: Node) -> Node:
        value = ragged.tightened(self.scope.iterations, value)
        if ragged.is_ragged(value):
            raise ragged.RaggedError(expression.span, value.args[1:])
        return value

    def numbers(self, expression: Expression) -> Node:
        """Its value, which may be ragged, unless it is text."""
        self.padded(expression)
        if (factor := self.scope.meaning(expression).factor) is None:
            return self.without_gaps(expression)
        name = self.scope.source.quote(expression.span)
        if not factor.header:
            raise LanguageError(expression.span, f"Text is not a number. A date is `date({name})`.")
        raise LanguageError(
            expression.span,
            f"`{name}` is text, not a number. {factor.holding(int(factor.gaps.argmin()))}. "
            f'For an effect of each level, give a variable "shape": ["{name}"] and write `effect[{name}]`. '
            f"For one level, write `({name} == {quoted(factor.levels[0][:60])})`. If these are amounts, "
            f"save them as plain numbers. `level_number({name})` counts the levels from 0.",
        )

    def without_gaps(self, expression: Expression) -> Node:
        """Refuses a gap that counts. One that doesn't is filled, so that nothing is NaN on its account."""
        value, meaning, scope = self.padded(expression), self.scope.meaning(expression), self.scope
        if not meaning.has_gaps or (column := meaning.column) is None:
            return value
        values, lengths = ragged.unpadded(value)
        present = graph.equal(values, values)
        counts = ragged.within(lengths, values.shape)
        reason = f"this takes in a gap. {column.fault}"
        if (wrong := scope.breaches(expression.span, present | ~counts, reason)) is not None:
            name = next((x.name for x in expression.walk() if isinstance(x, Name)), "y")
            seen = scope.iterations.foresee(graph.where(wrong, values, 0.0))
            assert seen is not None
            raise LanguageError(
                expression.span,
                f"{column.place(gap_index(seen, column))} has no value.{DROP_ADVICE} "
                f"Or pick the others, as in `{name}[not missing({name})]`.",
            )
        filler = np.nan_to_num(column.values[np.argmin(column.gaps)])
        return ragged.padded(graph.where(present, values, graph.data(filler)), lengths)

    def real(self, expression: Expression) -> Node:
        return graph.convert(self.value(expression), "real")

    def truth(self, expression: Expression) -> Node:
        return graph.convert(self.value(expression), "boolean")

    def apply(self, span: Span, function: Function, *arguments: Node, **options: int) -> Node:
        with blaming(span):
            self.scope.budget.allow(span, function.largest(*arguments), function.work(*arguments))
            reals = (graph.convert(argument, "real") for argument in arguments)
            return self.stored(span, function.build(*reals, **options))

    def stored(self, span: Span, value: Node) -> Node:
        if value.op == "data":
            self.scope.budget.store(span, value.size)
        return value

    @contextmanager
    def moving_elements(self, moves: bool = True) -> Iterator[None]:
        """Within it, elements no longer line up with the conditions, so each counts if it holds anywhere."""
        guards = self.scope.guards
        self.scope.guards = tuple(map(graph.any_true, guards)) if moves else guards
        try:
            yield
        finally:
            self.scope.guards = guards
