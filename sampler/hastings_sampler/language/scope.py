"""What lowering keeps track of: names, enclosing loops, and the log density's terms."""

import itertools
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from hastings_sampler import graph
from hastings_sampler.codegen import Occasional
from hastings_sampler.density.target import Latent
from hastings_sampler.distributions import Distribution
from hastings_sampler.errors import Location, refuse
from hastings_sampler.graph import Kind, Node, Random, Shape
from hastings_sampler.language import access, ragged
from hastings_sampler.language.budget import BuildBudget
from hastings_sampler.language.iterations import Iterations
from hastings_sampler.language.meanings import PLAIN, Meaning
from hastings_sampler.language.names import Names
from hastings_sampler.language.source import LanguageError, Source, Span
from hastings_sampler.language.syntax import KEYWORDS, Expression, Name, Statement

# A defined function. From the caller's scope, the call's place and the arguments, the values that it returns.
Callee = Callable[["Scope", Span, Sequence[Node]], list[Node]]

_stand_ins = itertools.count()


def stand_in(name: str, shape: Shape = (), kind: Kind = "real", *, varying: bool = True) -> Node:
    """A new placeholder on which to lower something before its real operands exist."""
    return graph.placeholder(f"{name} {next(_stand_ins)}", shape, kind, varying=varying)


def check_name(name: str, loc: Location) -> None:
    """Refuses what can't name a variable, data or a derived column."""
    if not re.fullmatch(r"[^\W\d]\w{0,199}", name):
        raise refuse(
            loc, f"{name[:100]!r} can't be a name: use letters, digits and _, and start with a letter."
        )
    if name in KEYWORDS or name in ("None", "log_density"):
        raise refuse(loc, f"{name!r} is a reserved word. Choose another name.")


@dataclass(frozen=True)
class Term:
    """One statement's part in the log density: a real scalar, summed over the iterations of its loops.

    It is added, or it counts failures, any of which makes the density zero or undefined for `reason`.
    Or it counts the work of a `while` loop, for another that is around it.
    """

    span: Span
    value: Node
    effect: Literal["add", "zero", "undefined", "work"] = "add"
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
    # The conditions under which the text being lowered counts, from `if`, `where`, `and` and `or`.
    guards: tuple[Node, ...] = ()
    # How many of them are from outside the block that these terms belong to.
    base: int = 0
    # For each assigned name, how many guards there were when it was last given a whole value.
    depths: dict[str, int] = field(default_factory=dict)
    # The arrays that the innermost loop changes only by elements.
    tracked: frozenset[str] = frozenset()
    # Where a statement's fault is noted, and not raised, while a loop is lowered on trial.
    faults: list[LanguageError] | None = None
    functions: dict[str, Callee] = field(default_factory=dict)
    # The defined functions that are being unfolded, outermost first.
    calls: tuple[str, ...] = ()
    # Draws from discrete distributions.
    whole: set[Node] = field(default_factory=set)
    latents: list[Latent] = field(default_factory=list)
    # Each value on the left of a `~` outside loops, with its distribution.
    sampled: list[tuple[Node, Distribution]] = field(default_factory=list)
    # Of the arguments of the call that is about to be unfolded.
    arguments: Sequence[Meaning] = ()
    # Of assigned names and of expressions, in this call of a function.
    meanings: dict[str | Expression, Meaning] = field(default_factory=dict)

    def meaning(self, of: str | Expression) -> Meaning:
        """Of a name, or of an expression that has been lowered."""
        name = of.name if isinstance(of, Name) else of
        if isinstance(name, str) and name not in self.assigned:
            return PLAIN if name in self.indices else self.given.meaning(name)
        return self.meanings.get(name, PLAIN)

    def mean(self, of: str | Expression, meaning: Meaning) -> None:
        if meaning.column or meaning.axes:
            self.meanings[of] = meaning
        else:
            self.meanings.pop(of, None)

    def inner(self, indices: Mapping[str, Node], iterations: Iterations) -> "Scope":
        """The scope of a block's body, with its own assignments and terms."""
        return replace(
            self,
            assigned=dict(self.assigned),
            indices=self.indices | dict(indices),
            iterations=iterations,
            terms=[],
            base=len(self.guards),
            depths=dict(self.depths),
            tracked=frozenset(),
            faults=None,
            latents=[],
            sampled=[],
        )

    def names(self) -> Names:
        """What a derived column may use."""
        meanings = {name: self.meaning(name) for name in self.assigned}
        return self.given.plus(self.assigned, self.functions, meanings)

    def function(self, name: str) -> Callee | None:
        return self.functions.get(name) or self.given.functions.get(name)

    @property
    def is_plain(self) -> bool:
        """Whether this is outside all loops and branches."""
        return not (self.guards or self.indices or self.iterations.counters or self.iterations.open)

    @property
    def active(self) -> Node:
        """Whether the text being lowered counts at all."""
        return _all(self.guards)

    @contextmanager
    def under(self, condition: Node) -> Iterator[None]:
        """Within it, terms, checks and changes of elements count only where the condition holds."""
        guards, iterations = self.guards, self.iterations
        self.guards, self.iterations = (*guards, condition), iterations.where(condition)
        try:
            yield
        finally:
            self.guards, self.iterations = guards, iterations

    @contextmanager
    def hiding(self, names: Collection[str]) -> Iterator[None]:
        """After it, these names are as they were before it, or unassigned."""
        hidden = {
            name: (self.assigned[name], self.depths.get(name, 0)) for name in names if name in self.assigned
        }
        try:
            yield
        finally:
            for name in names:
                self.assigned.pop(name, None)
            for name, (value, depth) in hidden.items():
                self.assigned[name], self.depths[name] = value, depth

    def conditions(self, depth: int) -> tuple[Node, Node]:
        """The guards from this depth on: those that can be foreseen, and the others."""
        guards = [graph.any_true(guard) for guard in self.guards[depth:]]
        foreseen = [guard for guard in guards if self.iterations.grid(guard) is not None]
        return _all(foreseen), _all([guard for guard in guards if guard not in foreseen])

    def add(self, term: Term) -> None:
        value = graph.where(_all(self.guards[self.base :]), term.value, 0.0)
        if term.effect == "add" or value.value is None or value.value:
            self.terms.append(replace(term, value=value))

    def check(self, span: Span, holds: Node, effect: Literal["zero", "undefined"], reason: str) -> None:
        foreseen = self.iterations.foresee(holds)
        if foreseen is None or not foreseen.all():
            self.add(Term(span, graph.sum(~holds), effect, reason))

    def breaches(self, span: Span, holds: Node, reason: str) -> Node | None:
        """Where a rule is broken, if that is sure to happen. If it may, the kernel is left a check."""
        foreseen = self.iterations.foresee(holds)
        if foreseen is not None and foreseen.all():
            return None
        for guard in self.guards:
            holds |= ~(guard if guard.shape == holds.shape else graph.any_true(guard))
        if (foreseen := self.iterations.foresee(holds)) is None:
            self.check(span, holds, "undefined", reason)
        return None if foreseen is None or foreseen.all() else ~holds

    def insist(self, span: Span, holds: Node, reason: str) -> None:
        """Refuses the text if it is sure to break a rule. Otherwise the density is NaN where it does."""
        if self.breaches(span, holds, reason) is not None:
            raise LanguageError(span, sentence(reason))

    def checked(self, value: Node) -> Node:
        """The value, or what the checks that fail make of it."""
        for effect, outcome in (("undefined", np.nan), ("zero", -np.inf)):
            if failures := [term.value for term in self.terms if term.effect == effect]:
                value = graph.where(sum(failures[1:], failures[0]) > 0, outcome, value)
        return value

    @property
    def sound(self) -> Node:
        """Whether all of its checks hold."""
        return self.checked(graph.constant(0.0)) >= 0

    def settled(self, span: Span, nodes: Sequence[Node]) -> list[Node]:
        """A graph loop's results, computed now if data and loop indices decide them."""
        if not nodes or not self.iterations.decide(nodes):
            return list(nodes)
        outputs, grid = self.iterations.unfolded(nodes)
        if sum(output.size for output in outputs) > min(self.budget.room, self.budget.limits.max_elements):
            return list(nodes)
        self.budget.allow(span, (), graph.count_work(outputs))
        self.budget.store(span, sum(output.size for output in outputs))
        values = Occasional({str(number): output for number, output in enumerate(outputs)})({}).values()
        return [
            self.iterations.table(np.reshape(x, grid + node.shape))
            for x, node in zip(values, nodes, strict=True)
        ]

    def check_assignable(self, name: Name) -> None:
        if name.name in self.indices or (name.name in self.given and name.name not in self.assigned):
            what = "a loop's index" if name.name in self.indices else "a variable or data"
            raise LanguageError(
                name.span, f"`{name.name}` is {what}, so it can't be assigned. Use a new name."
            )

    def bind(self, name: str, value: Node) -> None:
        self.assigned[name], self.depths[name] = value, len(self.guards)

    def assign(self, name: Name, value: Node) -> None:
        self.check_assignable(name)
        before, lengths = ragged.unpadded(self.assigned.get(name.name, value))
        values, given = ragged.unpadded(value)
        if shapes := ragged.mismatch(self.iterations, lengths, given):
            hint = "" if lengths else " To start an array, write `zeros(n)`."
            raise LanguageError(
                name.span, f"`{name.name}` has shape {shapes[0]}, and can't become {shapes[1]}.{hint}"
            )
        self.bind(name.name, ragged.padded(ragged.resized(values, before.shape), lengths))

    def store(
        self, name: str, positions: Node, values: Node, manner: access.Manner, *, once: bool = False
    ) -> None:
        """Changes an array's elements. With `once`, no position is given twice."""
        array, lengths = ragged.unpadded(self.assigned[name])
        array, depth = graph.convert(array, "real"), self.depths.get(name, 0)
        if not (positions.size and array.size):
            return
        foreseen, rest = self.conditions(depth)
        if name not in self.tracked:
            rest &= foreseen
        elif foreseen.value is None:
            positions, manner = graph.where(foreseen, positions, -1.0), manner._replace(masked=True)
        if manner.adds and once:
            values, manner = access.read(array, positions) + values, manner._replace(adds=False)
        if rest.value is None or not rest.value:
            values = graph.where(rest, values, 0.0 if manner.adds else access.read(array, positions))
        write = access.note_write if name in self.tracked else access.written
        self.assigned[name] = ragged.padded(write(array, positions, values, manner), lengths)


def _all(guards: Sequence[Node]) -> Node:
    holds = graph.constant(True)
    for guard in guards:
        holds &= graph.any_true(guard)
    return holds


def sentence(reason: str) -> str:
    return f"{reason[:1].upper()}{reason[1:].removesuffix('.')}."


# Lowers statements into a scope. Loops and ODEs are handed it, as their bodies are statements too.
LowerBlock = Callable[[Scope, Sequence[Statement]], None]
