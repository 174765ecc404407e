"""Defined functions. Each call is unfolded where it stands, so a function serves arguments of any shape."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.language.branches import RESULT, RETURNED
from hastings_sampler.language.scope import LowerBlock, Names, Scope
from hastings_sampler.language.source import LanguageError, Source, Span
from hastings_sampler.language.syntax import Definition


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
        recursive = self.definition.name.name in scope.calls
        if len(scope.calls) >= scope.budget.limits.max_nesting or (
            recursive and all(argument.varying for argument in arguments)
        ):
            raise self._too_deep(scope, span)
        frame = replace(
            scope,
            source=self.source,
            given=self.given.plus({}, scope.given.functions),
            assigned={},
            indices={},
            levels={},
            tracked=frozenset(),
            faults=None,
            calls=(*scope.calls, self.definition.name.name),
        )
        for name, value in zip([*parameters, RETURNED], [*arguments, graph.constant(0.0)], strict=True):
            frame.bind(name, value)
        try:
            with nullcontext() if self.source is scope.source else self.source.reporting():
                return self._results(frame)
        except RecursionError:
            if not recursive:
                raise
            raise self._too_deep(scope, span) from None

    def _results(self, frame: Scope) -> list[Node]:
        self.lower_block(frame, self.definition.body)
        results = [frame.assigned[name] for name in sorted(frame.assigned) if name.startswith(RESULT)]
        if results:
            reason = f"`{self.name}` comes to its end without a `return`"
            frame.insist(self.definition.name.span, frame.assigned[RETURNED] > 0, reason)
        return results

    def _too_deep(self, scope: Scope, span: Span) -> LanguageError:
        return LanguageError(
            span,
            f"The calls of `{self.name}` nest too deeply. Recursion must be ended by data, and within "
            f"{scope.budget.limits.max_nesting} calls. Write it as a loop.",
        )
