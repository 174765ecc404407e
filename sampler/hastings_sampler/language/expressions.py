"""Expressions to graph values. Every value is a real, or a boolean that counts as 1 or 0."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from hastings_sampler import graph
from hastings_sampler.errors import suggest
from hastings_sampler.graph import Node
from hastings_sampler.language import calls, habits, indexing
from hastings_sampler.language.functions import (
    COMPARISONS,
    ELEMENTWISE_FUNCTIONS,
    FUNCTIONS,
    OPERATORS,
    Function,
    common_shape,
)
from hastings_sampler.language.scope import FlawedColumnError, Scope
from hastings_sampler.language.source import LanguageError, Span, blaming
from hastings_sampler.language.syntax import Call, Chain, Expression, Index, Name, Number, Prefix, Vector

_CONSTANTS = {"pi": math.pi, "inf": math.inf}


def _moves_elements(expression: Expression) -> bool:
    if isinstance(expression, Chain):
        return any(link.operator == "@" for link in expression.links)
    if not isinstance(expression, Call):
        return isinstance(expression, Vector)
    if found := calls.distribution_call(expression):
        return any(parameter.axes for parameter in found[0].parameters())
    return expression.function.name not in ELEMENTWISE_FUNCTIONS


class Lowering:
    """Lowers the expressions of one statement, each once."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._values: dict[Expression, Node] = {}
        # The log of each `D_pdf` that has been lowered, which never left log space.
        self.logs: dict[Expression, Node] = {}

    def value(self, expression: Expression) -> Node:
        if expression not in self._values:
            self.scope.budget.step(expression.span)
            with blaming(expression.span), self.moving_elements(_moves_elements(expression)):
                self._values[expression] = self._lower(expression)
        return self._values[expression]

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

    def indexed(self, index: Index, array: Node) -> Node:
        return self.stored(index.span, indexing.pick(self, index, array))

    @contextmanager
    def only_where(self, condition: Node) -> Iterator[None]:
        """Within it, an index need be in range only where the condition holds."""
        self.scope.guards += (condition,)
        try:
            yield
        finally:
            self.scope.guards = self.scope.guards[:-1]

    @contextmanager
    def moving_elements(self, moves: bool = True) -> Iterator[None]:
        """Within it, elements no longer line up with the conditions, so each counts if it holds anywhere."""
        guards = self.scope.guards
        self.scope.guards = tuple(map(graph.any_true, guards)) if moves else guards
        try:
            yield
        finally:
            self.scope.guards = guards

    def _lower(self, expression: Expression) -> Node:
        match expression:
            case Number():
                return graph.constant(expression.value)
            case Name():
                return self._name(expression)
            case Vector():
                return self._vector(expression)
            case Prefix(operator="not"):
                return self.stored(expression.span, ~self.truth(expression.operand))
            case Prefix():
                operand = self.real(expression.operand)
                return self.stored(expression.span, -operand) if expression.operator == "-" else operand
            case Chain():
                return self._chain(expression)
            case Index():
                with self.moving_elements():
                    array = self.value(expression.array)
                return self.indexed(expression, array)
            case Call():
                return calls.lower_call(self, expression)
        raise ValueError(
            "`a:b` is only for indexing. A range of numbers is `arange(a, b)`, which leaves out b."
        )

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
        left = self.value(chain.first)
        holds = graph.constant(True)
        for link in chain.links:
            right = self.value(link.operand)
            if operator in OPERATORS:
                left = self.apply(link.span, OPERATORS[link.operator], left, right)
            else:
                compared = self.apply(link.span, COMPARISONS[link.operator], left, right)
                left, holds = right, self._both(link.span, holds, compared)
        return left if operator in OPERATORS else holds

    def _logical(self, chain: Chain) -> Node:
        """`a or b` is `not (not a and not b)`. As in Python, b counts only where a leaves the answer open."""
        conjunction = chain.links[0].operator == "and"
        undecided = graph.constant(True)
        for operand in chain.children:
            with self.only_where(undecided):
                truth = self.truth(operand)
            undecided = self._both(operand.span, undecided, truth if conjunction else ~truth)
        return undecided if conjunction else ~undecided

    def _both(self, span: Span, a: Node, b: Node) -> Node:
        with blaming(span):
            self.scope.budget.allow(span, common_shape(a, b))
        return a & b
