"""What lowering keeps track of: names, enclosing loops, the log density's terms, and the limits."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Latent
from hastings_sampler.distributions import Distribution
from hastings_sampler.errors import Location, refuse
from hastings_sampler.graph import Array, Node, Random, Shape
from hastings_sampler.language.source import LanguageError, Source, Span
from hastings_sampler.language.syntax import KEYWORDS, Name, Statement
from hastings_sampler.limits import MAX_AXES, Limits

# Elements, over all iterations of its loops, up to which an expression of loop indices is computed ahead.
FORESEEN_ELEMENTS = 4_000_000


def check_name(name: str, loc: Location) -> None:
    """Refuses what can't name a variable, data or a derived column."""
    if not re.fullmatch(r"[^\W\d]\w{0,199}", name):
        raise refuse(
            loc, f"{name[:100]!r} can't be a name: use letters, digits and _, and start with a letter."
        )
    if name in KEYWORDS or name in ("None", "log_density"):
        raise refuse(loc, f"{name!r} is a reserved word. Choose another name.")


class FlawedColumnError(ValueError):
    """A dataset's column that no model may use."""


class Names(Mapping[str, Node]):
    """Values by name. Reading a flawed column raises FlawedColumnError, so only a use of it is refused."""

    def __init__(self, values: Mapping[str, Node], flaws: Mapping[str, str] | None = None) -> None:
        self._values: dict[str, Node] = dict(values._values if isinstance(values, Names) else values)
        self._flaws: Mapping[str, str] = values._flaws if isinstance(values, Names) else flaws or {}

    def __getitem__(self, name: str) -> Node:
        if name not in self._values and name in self._flaws:
            raise FlawedColumnError(self._flaws[name])
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values or name in self._flaws

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def plus(self, values: Mapping[str, Node]) -> "Names":
        return Names(self._values | dict(values), self._flaws)

    def known(self) -> "Names":
        """Those that depend on no variable."""
        return Names({name: node for name, node in self.items() if node.value is not None}, self._flaws)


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
        """Counts one piece of syntax lowered. Only loops that must be written out can repeat one."""
        self._steps += 1
        if self._steps > self.limits.max_text:
            raise LanguageError(span, "With its loops written out, this is past the limit on text.")


def too_much_work(work: float, limits: Limits) -> str:
    return f"One evaluation takes {work:.3g} operations, and the limit on work is {limits.max_work:.3g}."


@dataclass(frozen=True)
class Iterations:
    """The iterations that the innermost of the enclosing loops makes in all."""

    count: int = 1
    # Each loop's index on each of those iterations. None if there are too many to list.
    indices: Mapping[Node, Array] | None = field(default_factory=dict)

    def foresee(self, node: Node) -> Array | None:
        """A node's value on each iteration, along a new first axis, if data and loop indices decide it."""
        if node.value is not None:
            return node.value[None]
        if node.varying or self.indices is None:
            return None
        largest = max(each.size for each in graph.ordered([node]) if each.value is None)
        if largest * self.count > FORESEEN_ELEMENTS:
            return None
        lanes = {index: graph.placeholder(index.attr[0]) for index in self.indices}
        inputs = {index.attr[0]: values for index, values in self.indices.items()}
        return graph.evaluate({"value": graph.substitute([node], lanes)[0]}, inputs)["value"]

    def within(self, index: Node, starts: Array, counts: Array, step: int) -> "Iterations":
        """Those of a loop inside, from its start and count on each iteration, or on all alike."""
        total = int(np.sum(counts, dtype=float)) * (self.count if len(counts) == 1 else 1)
        if self.indices is None or total * (len(self.indices) + 1) > FORESEEN_ELEMENTS:
            return Iterations(total, None)
        starts, counts = (np.broadcast_to(each, self.count).astype(np.int64) for each in (starts, counts))
        offsets = np.arange(total) - np.repeat(np.cumsum(counts) - counts, counts)
        outer = {each: np.repeat(values, counts) for each, values in self.indices.items()}
        return Iterations(total, outer | {index: np.repeat(starts, counts) + float(step) * offsets})


@dataclass(frozen=True)
class Term:
    """One statement's part in the log density: a real scalar, summed over the iterations of its loops.

    It is added, or it counts failures, any of which makes the density zero or undefined for `reason`.
    """

    span: Span
    value: Node
    effect: Literal["add", "zero", "undefined"] = "add"
    reason: str = ""


@dataclass
class Scope:
    source: Source
    budget: BuildBudget
    # Variables and data, which can't be assigned.
    given: Names
    # None where draws aren't allowed.
    random: Random | None = None
    assigned: dict[str, Node] = field(default_factory=dict)
    # The indices of the enclosing loops, and an ODE's time.
    indices: dict[str, Node] = field(default_factory=dict)
    iterations: Iterations = field(default_factory=Iterations)
    terms: list[Term] = field(default_factory=list)
    # The conditions under which the expression being lowered is used, from `where`, `and` and `or`.
    guards: tuple[Node, ...] = ()
    # Draws from discrete distributions.
    whole: set[Node] = field(default_factory=set)
    latents: list[Latent] = field(default_factory=list)
    # Each value on the left of a `~` outside loops, with its distribution.
    sampled: list[tuple[Node, Distribution]] = field(default_factory=list)

    def inner(self, indices: Mapping[str, Node], iterations: Iterations) -> "Scope":
        """The scope of a block's body, with its own assignments and terms."""
        return replace(
            self,
            assigned=dict(self.assigned),
            indices=self.indices | dict(indices),
            iterations=iterations,
            terms=[],
        )

    def check(self, span: Span, holds: Node, effect: Literal["zero", "undefined"], reason: str) -> None:
        if holds.value is None or not holds.value.all():
            self.terms.append(Term(span, graph.sum(~holds), effect, reason))

    def checked(self, value: Node) -> Node:
        """The value, or what the checks that fail make of it."""
        for effect, outcome in (("undefined", np.nan), ("zero", -np.inf)):
            if failures := [term.value for term in self.terms if term.effect == effect]:
                value = graph.where(sum(failures[1:], failures[0]) > 0, outcome, value)
        return value

    def check_assignable(self, name: Name) -> None:
        if name.name in self.given or name.name in self.indices:
            what = "a variable or data" if name.name in self.given else "a loop's index"
            raise LanguageError(
                name.span, f"`{name.name}` is {what}, so it can't be assigned. Use a new name."
            )
        if name.name == "target":
            raise LanguageError(name.span, "Write `target += ...` to add to the log density.")

    def assign(self, name: Name, value: Node) -> None:
        self.check_assignable(name)
        before = self.assigned.get(name.name, value)
        if before.shape != value.shape:
            shapes = f"has shape {list(before.shape)}, and can't become {list(value.shape)}"
            raise LanguageError(name.span, f"`{name.name}` {shapes}. To start an array, write `zeros(n)`.")
        self.assigned[name.name] = value

    def stand_in(self, name: str, shape: Shape = (), *, varying: bool = True) -> Node:
        """A placeholder on which to lower a block inside this scope, before its real values exist."""
        return graph.placeholder(f"{name} at depth {len(self.indices)}", shape, varying=varying)


# Lowers statements into a scope. Loops and ODEs are handed it, as their bodies are statements too.
LowerBlock = Callable[[Scope, Sequence[Statement]], None]
