"""What calls and indices ask of the lowering of expressions: the values of their operands."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.language import ragged
from hastings_sampler.language.functions import Function
from hastings_sampler.language.scope import Scope
from hastings_sampler.language.source import Span, blaming
from hastings_sampler.language.syntax import Expression


class Operands(ABC):
    """Every value is a real, or a boolean that counts as 1 or 0."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    @abstractmethod
    def padded(self, expression: Expression) -> Node:
        """Its value, which may be ragged."""

    def value(self, expression: Expression) -> Node:
        value = ragged.tightened(self.scope.iterations, self.padded(expression))
        if ragged.is_ragged(value):
            raise ragged.RaggedError(expression.span, value.args[1:])
        return value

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
