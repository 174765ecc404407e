"""The limits on a text, and on the arrays and the work that it asks for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from hastings_sampler import graph
from hastings_sampler.errors import Location, refuse
from hastings_sampler.graph import Node, Shape
from hastings_sampler.language.source import LanguageError, Span
from hastings_sampler.limits import MAX_AXES, Limits


@dataclass
class BuildBudget:
    """Refuses what is past the limits before it is built, since work on data alone is done as it is built."""

    limits: Limits
    _stored: int = 0
    _work: float = 0
    _steps: int = 0

    @property
    def room(self) -> int:
        """The elements that values computed from data may yet take."""
        return 4 * self.limits.max_elements - self._stored

    def allow(self, span: Span, shape: Shape, work: float = 0) -> None:
        if len(shape) > MAX_AXES:
            raise LanguageError(span, f"This has {len(shape)} axes, and the limit is {MAX_AXES}.")
        if (size := math.prod(max(length, 1) for length in shape)) > self.limits.max_elements:
            limit = self.limits.max_elements
            raise LanguageError(span, f"This array has {size:,} elements, and the limit is {limit:,}.")
        self._work += work
        # Work on data is done once, so it may be more than one evaluation's, which is checked later.
        if self._work > 10 * self.limits.max_work:
            raise LanguageError(span, too_much_work(self._work, self.limits))

    def store(self, span: Span, elements: int) -> None:
        self._stored += elements
        if self.room < 0:
            limit = 4 * self.limits.max_elements
            raise LanguageError(span, f"The arrays computed from data pass the limit of {limit:,} elements.")

    def step(self, span: Span) -> None:
        """Counts one piece of syntax lowered. Calls, and loops that must be written out, repeat one."""
        self._steps += 1
        if self._steps > self.limits.max_text:
            raise LanguageError(span, "With its loops and calls written out, this is past the limit on text.")


def too_much_work(work: float, limits: Limits) -> str:
    return f"One evaluation takes {work:.3g} operations, and the limit on work is {limits.max_work:.3g}."


def check_length(characters: int, loc: Location, limits: Limits) -> None:
    if characters > limits.max_text:
        raise refuse(loc, f"The text has {characters:,} characters, and the limit is {limits.max_text:,}.")


def check_work(nodes: Sequence[Node], loc: Location, limits: Limits) -> None:
    if (work := graph.count_work(nodes)) > limits.max_work:
        raise refuse(loc, too_much_work(work, limits))
