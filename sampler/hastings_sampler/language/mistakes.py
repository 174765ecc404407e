"""Goes on after a mistake in a model, to tell of all at once, but of none that follows from another."""

import re
from collections.abc import Callable, Sequence

from hastings_sampler.distributions import DISTRIBUTIONS
from hastings_sampler.errors import Problem, SpecError
from hastings_sampler.language import loops
from hastings_sampler.language.functions import FUNCTIONS
from hastings_sampler.language.scope import Scope
from hastings_sampler.language.source import LanguageError, Source
from hastings_sampler.language.statements import lower_block
from hastings_sampler.language.syntax import Definition, Statement

_MOST = 10
_WORD = re.compile(r"[^\W\d]\w*")


class Mistakes:
    def __init__(self, source: Source) -> None:
        self._source = source
        # By their messages, as one misspelt name is one mistake however often it is used.
        self._found: dict[str, Problem] = {}
        # The names that have no value because of them.
        self._lost = set[str]()

    def _note(self, error: LanguageError) -> None:
        self._found.setdefault(str(error), self._source.error(error.span, str(error)).problems[0])

    def parse(self, parse: Callable[[Source], list[Statement]]) -> list[Statement]:
        """A line that can't be read is left out, if that leaves the brackets as they should be."""
        text = self._source.text
        for _ in range(_MOST):
            try:
                return parse(Source(text, self._source.loc))
            except LanguageError as error:
                self._note(error)
                start, end = self._source.line_of(error.span)
            line, before = text[start:end], text[:start]
            if not (line.strip() and _closed(line, "()[]{}") and _closed(before, "()[]")):
                break
            self._lost.update(_WORD.findall(line))
            text = before + " " * len(line) + text[end:]
        return []

    def lower(self, scope: Scope, statements: Sequence[Statement]) -> None:
        self._lost = {x for x in self._lost if not (x in scope.given or x in FUNCTIONS or x in DISTRIBUTIONS)}
        for statement in sorted(statements, key=lambda each: not isinstance(each, Definition)):
            is_lost = self._lost and not self._lost.isdisjoint(
                _WORD.findall(self._source.text, *statement.span)
            )
            if len(self._found) == _MOST or is_lost or not self._lowers(scope, statement):
                self._lost.update([statement.name.name] if isinstance(statement, Definition) else ())
                self._lost.update(loops.changed_by([statement]))

    def _lowers(self, scope: Scope, statement: Statement) -> bool:
        try:
            lower_block(scope, [statement])
        except LanguageError as error:
            self._note(error)
            return False
        return True

    def report(self) -> None:
        if self._found:
            raise SpecError(*sorted(self._found.values(), key=lambda each: (each.line, each.column)))


def _closed(text: str, pairs: str) -> bool:
    return all(text.count(a) == text.count(b) for a, b in zip(pairs[::2], pairs[1::2], strict=True))
