"""Runs a builder that knows only fixed shapes on operands whose lengths change with a loop's index.

The builder is traced at a few lengths, and the graphs are compared node by node. Where they are alike, they
show which axes and which numbers follow the lengths. The graph for the greatest lengths then serves for all,
once its sums and the like leave the padding out.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Array, Node, Random
from hastings_sampler.graph.arrays import REDUCTIONS, slice_ranges
from hastings_sampler.graph.elementwise import ELEMENTWISE
from hastings_sampler.graph.traverse import rebuild
from hastings_sampler.language import ragged
from hastings_sampler.language.ragged import Lengths
from hastings_sampler.language.scope import Scope, stand_in
from hastings_sampler.language.source import LanguageError, Span

Build = Callable[[Scope, Sequence[Node]], Node]
# One node in each trace.
Twins = tuple[Node, ...]
# The padding of their operands stays padding.
_HARMLESS = ("where", "convert", "reinterpret", "broadcast", "transpose", "cumsum", "gather")


class _UnlikeError(Exception):
    """The traces differ in more than lengths, or an operation would mix padding in."""


def retried(scope: Scope, span: Span, operands: Sequence[Node], build: Build) -> Node | None:
    """For a builder that has failed, its value if the loops or branches around it were the cause."""
    operands = [ragged.tightened(scope.iterations, operand) for operand in operands]
    needed = _needed_sizes(scope, operands, build)
    operands = [scope.iterations.steady(operand) if operand in needed else operand for operand in operands]
    sizes = [size for size in needed if size in operands]
    if sizes or any(map(ragged.is_ragged, operands)):
        return _lifted(scope, span, _Lift(scope, operands, sizes), build)
    if not needed:
        # Known values that are invalid are left to the kernel, in a branch that it may never take.
        taken = scope.conditions(0)[1]
        operands = [x if x.value is None else graph.where(taken, x, np.nan) for x in operands]
    return build(scope, operands) if _builds(scope, operands, build) else None


def _lifted(scope: Scope, span: Span, lift: "_Lift", build: Build) -> Node:
    if (shortest := lift.shortest()) is not None and not _builds(scope, shortest[0], build):
        raise ragged.RaggedError(span, [shortest[1]])
    try:
        value = ragged.tightened(scope.iterations, lift.of(build))
    except (_UnlikeError, ValueError, LanguageError):
        raise ragged.RaggedError(span, list(lift.most)) from None
    for holds in lift.checks:
        scope.check(span, holds, "undefined", "this array is too short")
    return value


def _builds(scope: Scope, operands: Sequence[Node], build: Build) -> bool:
    try:
        build(replace(scope, terms=[], latents=[], sampled=[]), operands)
    except (ValueError, IndexError, LanguageError):
        return False
    return True


def _needed_sizes(scope: Scope, operands: Sequence[Node], build: Build) -> list[Node]:
    """The operands that change with a loop's index, and without whose values a builder fails."""
    seen = {x: scope.iterations.foresee(x) for x in operands if x.value is None and not x.shape}
    known = {
        x: graph.data(each.max())
        for x, each in seen.items()
        if each is not None and (np.floor(each) == each).all()
    }

    def builds(given: Mapping[Node, Node]) -> bool:
        return _builds(scope, [given.get(x, ragged.unpadded(x)[0]) for x in operands], build)

    if not known or not builds(known):
        return []
    for operand in list(known):
        if builds(fewer := {other: number for other, number in known.items() if other is not operand}):
            known = fewer
    return list(known)


class _Lift:
    def __init__(self, scope: Scope, operands: Sequence[Node], sizes: Sequence[Node]) -> None:
        """`sizes` are the scalar operands that the builder needs to know."""
        self.scope, self.operands, self.sizes = scope, operands, sizes
        # How far lengths fall short of their greatest. Lengths that move together share one.
        self.shortfalls: list[Node] = []
        self.most = {size: ragged.bounded(scope.iterations, size, 0)[1] for size in sizes}
        for operand in operands:
            for length, size in zip(ragged.unpadded(operand)[1], operand.shape, strict=True):
                if isinstance(length, Node):
                    self.most[length] = min(self.most.get(length, size), size)
        self.symbols = {length: self._symbol(float(most) - length) for length, most in self.most.items()}
        count = len(self.shortfalls)
        # By how much each trace lengthens them: not at all, one at a time, and all at once as a check.
        self.growths = np.vstack([np.zeros(count), np.eye(count), 3 + 2 * np.arange(count)]).astype(int)
        self.new: dict[Twins, Node] = {}
        # What must hold of lengths that only the kernel knows.
        self.checks: list[Node] = []

    def _symbol(self, shortfall: Node) -> int:
        for number, other in enumerate(self.shortfalls):
            if not ragged.mismatch(self.scope.iterations, (shortfall,), (other,)):
                return number
        self.shortfalls.append(shortfall)
        return len(self.shortfalls) - 1

    def _grown(self, operand: Node, growth: Array) -> Node:
        def longer(length: int | Node) -> int:
            return (
                self.most[length] + int(growth[self.symbols[length]]) if isinstance(length, Node) else length
            )

        if operand in self.sizes:
            return graph.data(float(longer(operand)))
        if not ragged.is_ragged(operand):
            return operand
        return stand_in("operand", tuple(map(longer, ragged.unpadded(operand)[1])), operand.kind)

    def shortest(self) -> tuple[list[Node], Node] | None:
        """The operands at their shortest, and where they are so."""
        shortfalls = graph.stack(self.shortfalls)
        if (seen := self.scope.iterations.foresee(shortfalls)) is None:
            return None
        row = seen[seen.sum(1).argmax()]
        return [self._grown(operand, -row) for operand in self.operands], graph.all_true(
            graph.equal(shortfalls, row)
        )

    def of(self, build: Build) -> Node:
        scope = self.scope
        key = None if scope.random is None else scope.random.fork().key
        given = [[self._grown(operand, growth) for operand in self.operands] for growth in self.growths]
        trials = [
            replace(
                scope,
                terms=[],
                latents=[],
                sampled=[],
                guards=(),
                base=0,
                random=None if key is None else Random(key),
            )
            for _ in given
        ]
        values = tuple(build(trial, operands) for trial, operands in zip(trials, given, strict=True))
        terms = list(zip(*(trial.terms for trial in trials), strict=True))
        for operand, twins in zip(self.operands, zip(*given, strict=True), strict=True):
            if ragged.is_ragged(operand):
                self.new[twins] = ragged.resized(operand.args[0], twins[0].shape)
        value = ragged.padded(self._merged(values), self._lengths(values))
        for term, total in [(each[0], self._merged(tuple(x.value for x in each))) for each in terms]:
            scope.add(replace(term, value=total))
        return value

    def _merged(self, end: Twins) -> Node:
        waiting = [end]
        while waiting:
            twins = waiting[-1]
            if twins in self.new:
                waiting.pop()
            elif len(set(twins)) == 1:
                self.new[twins] = twins[0]
            elif twins[0].value is not None:
                self.new[twins] = self._known(twins)
            elif len({(x.op, x.op == "slice" or x.attr, x.ndim) for x in twins}) > 1:
                raise _UnlikeError
            else:
                args = list(zip(*(x.args for x in twins), strict=True))
                if missing := [arg for arg in args if arg not in self.new]:
                    waiting += missing
                else:
                    self.new[twins] = self._rebuilt(twins, args)
        return self.new[end]

    def _following(self, numbers: Sequence[float]) -> Node | None:
        """A number that is a straight line in the lengths, from its value in each trace. None if level."""
        values = np.array(numbers, float)
        if np.array_equal(values, np.full_like(values, values[0]), equal_nan=True):
            return None
        slopes = values[1:-1] - values[0]
        if not np.isclose(values[0] + slopes @ self.growths[-1], values[-1], 1e-13, 0):
            raise _UnlikeError
        for length, symbol in self.symbols.items():
            if np.array_equal(values, self.most[length] + self.growths[:, symbol]):
                return length
        number = graph.data(values[0])
        for slope, shortfall in zip(slopes.tolist(), self.shortfalls, strict=True):
            number -= slope * shortfall if slope else 0.0
        return number

    def _lengths(self, twins: Twins) -> Lengths:
        found = [(each[0], self._following(each)) for each in zip(*(x.shape for x in twins), strict=True)]
        return tuple(
            fixed if length is None else length if length in self.most else graph.maximum(length, 0.0)
            for fixed, length in found
        )

    def _known(self, twins: Twins) -> Node:
        first, values = twins[0], [x.value for x in twins if x.value is not None and x.ndim == twins[0].ndim]
        if len(values) < len(twins):
            raise _UnlikeError
        if not first.shape and first.kind != "boolean":
            number = self._following([float(value) for value in values])
            return first if number is None else graph.convert(number, first.kind)
        corner = tuple(map(slice, first.shape))
        if not all(np.array_equal(value[corner], values[0], equal_nan=True) for value in values):
            raise _UnlikeError
        return first

    def _rebuilt(self, twins: Twins, args: Sequence[Twins]) -> Node:
        node, new, lengths = twins[0], [self.new[arg] for arg in args], [self._lengths(arg) for arg in args]

        def masked(operand: int, axes: Sequence[int], filler: float) -> Node:
            along = tuple(length if axis in axes else 0 for axis, length in enumerate(lengths[operand]))
            return graph.where(ragged.within(along, new[operand].shape), new[operand], filler)

        match node.op:
            case "sum" | "prod" | "max" | "min":
                return rebuild(node, [masked(0, node.attr, REDUCTIONS[node.op][1])])
            case "matmul":
                return masked(0, [new[0].ndim - 1], 0.0) @ masked(1, [0], 0.0)
            case "slice":
                return self._sliced(twins, new[0], lengths[0])
            case "concatenate":
                return _joined(new, tuple(each[0] for each in lengths))
        harmless = (
            node.op in ELEMENTWISE
            or node.op in _HARMLESS
            or (node.op == "reshape" and _keeps_padding(args[0], twins))
        )
        if not args or (any(map(ragged.changing, lengths)) and not harmless):
            raise _UnlikeError
        return rebuild(node, new)

    def _sliced(self, twins: Twins, x: Node, lengths: Lengths) -> Node:
        """A slice may start where the lengths say, as one that runs backwards does."""
        axes = zip(slice_ranges(twins[0]), lengths, self._lengths(twins), strict=True)
        for axis, (run, length, count) in enumerate(axes):
            moved = self._following([each.attr[axis][0] for each in twins])
            start = graph.constant(float(run.start)) if moved is None else moved
            ends = graph.stack([start, start + (count - 1.0) * run.step])
            fits = (ends >= 0) & (ends < length) | graph.equal(count, 0)
            inside = self.scope.iterations.foresee(fits)
            if any(each.attr[axis][1] != run.step for each in twins) or (
                inside is not None and not inside.all()
            ):
                raise _UnlikeError
            self.checks.append(fits)
            key = slice(run.start, None if run.stop < 0 else run.stop, run.step)
            x = x[
                (slice(None),) * axis + (key if moved is None else moved + graph.arange(len(run)) * run.step,)
            ]
        return x


def _joined(pieces: Sequence[Node], lengths: Lengths) -> Node:
    """With the padding of each piece skipped."""
    whole, end = graph.concatenate(pieces), graph.constant(0.0)
    positions = places = graph.arange(whole.shape[0])
    for piece, length in zip(pieces[:-1], lengths, strict=False):
        end += length
        if isinstance(length, Node):
            positions += graph.where(places >= end, piece.shape[0] - length, 0.0)
    return whole if positions is places else graph.gather(whole, positions)


def _keeps_padding(before: Twins, after: Twins) -> bool:
    """Whether a reshape leaves an array's own elements first along each axis."""
    same = [n for n in before[-1].shape if n != 1] == [n for n in after[-1].shape if n != 1]
    return same or _moving(before) == _moving(after) == [0]


def _moving(twins: Twins) -> list[int]:
    return [
        axis for axis, each in enumerate(zip(*(x.shape for x in twins), strict=True)) if len(set(each)) > 1
    ]
