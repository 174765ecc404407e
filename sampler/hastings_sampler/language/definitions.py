"""Defined functions. Each call is unfolded where it stands, so a function serves arguments of any shape."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import copy_context
from dataclasses import dataclass, replace

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.language.branches import RESULT, RETURNED
from hastings_sampler.language.names import Names
from hastings_sampler.language.scope import LowerBlock, Scope
from hastings_sampler.language.source import LanguageError, Source, Span
from hastings_sampler.language.syntax import Definition

# Python's stack holds few nested calls, so after so many the unfolding goes on in a thread of its own.
_CALLS_A_STACK = 12


@dataclass(frozen=True)
class Defined:
    definition: Definition
    # Of the text that defines it.
    source: Source
    given: Names
    lower_block: LowerBlock

    @property
    def name(self) -> str:
        """Without what a front end adds to tell overloads apart."""
        return self.definition.name.name.partition("#")[0]

    def __call__(self, scope: Scope, span: Span, arguments: Sequence[Node]) -> list[Node]:
        parameters = [parameter.name for parameter in self.definition.parameters]
        if len(arguments) != len(parameters):
            raise LanguageError(span, f"Call it as `{self.name}({', '.join(parameters)})`.")
        self._check_depth(scope, span, arguments)
        frame = replace(
            scope,
            source=self.source,
            given=self.given.plus({}, scope.given.functions),
            assigned={},
            indices={},
            depths={},
            tracked=frozenset(),
            faults=None,
            arguments=(),
            meanings=dict(zip(parameters, scope.arguments, strict=False)),
            calls=(*scope.calls, self.definition.name.name),
        )
        for name, value in zip([*parameters, RETURNED], [*arguments, graph.constant(0.0)], strict=True):
            frame.bind(name, value)
        with nullcontext() if self.source is scope.source else self.source.reporting():
            if len(frame.calls) % _CALLS_A_STACK:
                return self._results(frame)
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(copy_context().run, self._results, frame).result()

    def _results(self, frame: Scope) -> list[Node]:
        self.lower_block(frame, self.definition.body)
        results = [frame.assigned[name] for name in sorted(frame.assigned) if name.startswith(RESULT)]
        if results:
            reason = f"`{self.name}` comes to its end without a `return`"
            frame.insist(self.definition.name.span, frame.assigned[RETURNED] > 0, reason)
        return results

    def _check_depth(self, scope: Scope, span: Span, arguments: Sequence[Node]) -> None:
        limit, recursive = scope.budget.limits.max_nesting, self.definition.name.name in scope.calls
        endless = len(scope.guards) > limit or all(argument.varying for argument in arguments)
        if len(scope.calls) >= 10 * limit or (recursive and endless):
            raise LanguageError(
                span,
                f"The calls of `{self.name}` nest too deeply. Recursion must be ended by data, and within "
                f"{10 * limit:,} calls. Write it as a loop.",
            )
