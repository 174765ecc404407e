"""A piece of a spec's text, and errors that point into it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from hastings_sampler.errors import Location, Problem, SpecError

_SHOWN = 120


class Span(NamedTuple):
    """Characters from `start` up to `end`."""

    start: int
    end: int


class LanguageError(Exception):
    """A fault at a place in the text. `Source.reporting` turns it into a SpecError."""

    def __init__(self, span: Span, message: str) -> None:
        super().__init__(message)
        self.span = span


@contextmanager
def blaming(span: Span) -> Iterator[None]:
    """Within it, a ValueError is a fault at this place."""
    try:
        yield
    except ValueError as error:
        raise LanguageError(span, str(error)) from error


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else " " if each.isspace() else "?" for each in text)


@dataclass(frozen=True)
class Source:
    text: str
    loc: Location

    def __post_init__(self) -> None:
        """A lone carriage return ends a line too. Otherwise a comment would swallow all that follows."""
        object.__setattr__(self, "text", re.sub(r"\r(?!\n)", "\n", self.text))

    def place(self, span: Span) -> tuple[int, int]:
        """The line and column at which a span starts, from 1."""
        return self.text.count("\n", 0, span.start) + 1, span.start - self.text.rfind("\n", 0, span.start)

    def line_of(self, span: Span) -> Span:
        end = self.text.find("\n", span.start)
        return Span(self.text.rfind("\n", 0, span.start) + 1, len(self.text) if end < 0 else end)

    def quote(self, span: Span) -> str:
        """A span's text on one short line."""
        text = _printable(" ".join(self.text[span.start : span.end].split()))
        return text if len(text) <= _SHOWN else f"{text[:_SHOWN]}..."

    def error(self, span: Span, message: str) -> SpecError:
        line, column = self.place(span)
        whole = self.line_of(span)
        start = max(whole.start, span.start - _SHOWN // 2)
        end = min(whole.end, start + _SHOWN)
        carets = " " * (span.start - start) + "^" * max(min(span.end, end) - span.start, 1)
        shown = f"line {line}, column {column}: {message}\n  {_printable(self.text[start:end])}\n  {carets}"
        return SpecError(Problem(self.loc, shown, line, column))

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except LanguageError as error:
            raise self.error(error.span, str(error)) from None
        except RecursionError:
            # Reached only if `max_nesting` is set beyond what Python's stack holds.
            raise self.error(Span(0, 1), "This is nested too deeply.") from None
