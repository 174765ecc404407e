"""Runs a builder that knows only fixed shapes on operands whose lengths change with a loop's index.

The builder is traced at a few lengths, and the graphs are compared node by node. Where they are alike, they
show which axes and which numbers follow the lengths. The graph for the greatest lengths then serves for all,
once its sums and the like leave the padding out.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Array, Node, Random
from hastings_sampler.graph.arrays import REDUCTIONS
from hastings_sampler.graph.elementwise import ELEMENTWISE
from hastings_sampler.graph.traverse import rebuild
from hastings_sampler.language import ragged
from hastings_sampler.language.ragged import Lengths
from hastings_sampler.language.scope import Scope, stand_in
from hastings_sampler.language.source import LanguageError

Build = Callable[[Scope, Sequence[Node]], Node]
# One node in each trace.
Twins = tuple[Node, ...]
# The padding of their operands stays padding.
_HARMLESS = ("where", "convert", "reinterpret", "broadcast", "transpose", "cumsum", "gather")


class _UnlikeError(Exception):
    """The traces differ in more than lengths, or an operation would mix padding in."""


def lifted(scope: Scope, operands: Sequence[Node], sizes: Sequence[Node], build: Build) -> Node | None:
    """`build(scope, operands)`, or None. `sizes` are the scalar operands that it needs to know."""
    try:
        return _Lift(scope, operands, sizes).of(build)
    except (_UnlikeError, ValueError, LanguageError):
        return None


class _Lift:
    def __init__(self, scope: Scope, operands: Sequence[Node], sizes: Sequence[Node]) -> None:
        self.scope, self.operands, self.sizes = scope, operands, sizes
        # How far lengths fall short of their greatest. Lengths that move together share one.
        self.shortfalls: list[Node] = []
        lengths = [*sizes, *(n for each in operands for n in ragged.changing(ragged.unpadded(each)[1]))]
        self.most = {length: ragged.bounded(scope.iterations, length)[1] for length in lengths}
        self.symbols = {length: self._symbol(float(most) - length) for length, most in self.most.items()}
        count = len(self.shortfalls)
        # By how much each trace lengthens them: not at all, one at a time, and all at once as a check.
        self.growths = np.vstack([np.zeros(count), np.eye(count), 3 + 2 * np.arange(count)]).astype(int)
        self.new: dict[Twins, Node] = {}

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

    def of(self, build: Build) -> Node:
        scope = self.scope
        key = scope.random and scope.random.fork().key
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
                self.new[twins] = operand.args[0]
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
            elif len({(x.op, x.attr, x.ndim) for x in twins}) > 1:
                raise _UnlikeError
            else:
                args = list(zip(*(x.args for x in twins), strict=True))
                if missing := [arg for arg in args if arg not in self.new]:
                    waiting += missing
                else:
                    self.new[twins] = rebuild(twins[0], self._operands(twins, args))
        return self.new[end]

    def _following(self, numbers: Sequence[float]) -> Node | None:
        """A number that is a straight line in the lengths, from its value in each trace. None if level."""
        values = np.array(numbers, float)
        if np.array_equal(values, np.full_like(values, values[0]), equal_nan=True):
            return None
        slopes = values[1:-1] - values[0]
        if not np.isclose(values[0] + slopes @ self.growths[-1], values[-1], 1e-13, 0):
            raise _UnlikeError
        number = graph.data(values[0])
        for slope, shortfall in zip(slopes.tolist(), self.shortfalls, strict=True):
            number -= slope * shortfall if slope else 0.0
        return number

    def _lengths(self, twins: Twins) -> Lengths:
        found = [(each[0], self._following(each)) for each in zip(*(x.shape for x in twins), strict=True)]
        return tuple(fixed if length is None else graph.maximum(length, 0.0) for fixed, length in found)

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

    def _operands(self, twins: Twins, args: Sequence[Twins]) -> list[Node]:
        node, new, lengths = twins[0], [self.new[arg] for arg in args], [self._lengths(arg) for arg in args]

        def masked(operand: int, axes: Sequence[int], filler: float) -> Node:
            along = tuple(length if axis in axes else 0 for axis, length in enumerate(lengths[operand]))
            return graph.where(ragged.within(along, new[operand].shape), new[operand], filler)

        if node.op in ("sum", "prod", "max", "min"):
            return [masked(0, node.attr, REDUCTIONS[node.op][1])]
        if node.op == "matmul":
            return [masked(0, [new[0].ndim - 1], 0.0), masked(1, [0], 0.0)]
        if not args or (any(map(ragged.changing, lengths)) and not self._keeps_padding(twins, args)):
            raise _UnlikeError
        return new

    def _keeps_padding(self, twins: Twins, args: Sequence[Twins]) -> bool:
        """Whether the result's own elements come first along each axis, and from the operands' own."""
        before, after = _moving(args[0]), _moving(twins)
        match twins[0].op:
            case "reshape":
                same = [n for n in args[0][-1].shape if n != 1] == [n for n in twins[-1].shape if n != 1]
                return same or before == after == [0]
            case "slice":
                return before == after and all(twins[0].attr[axis][1] == 1 for axis in after)
            case "concatenate":
                return not any(0 in _moving(piece) for piece in args[:-1])
        return twins[0].op in ELEMENTWISE or twins[0].op in _HARMLESS


def _moving(twins: Twins) -> list[int]:
    return [
        axis for axis, each in enumerate(zip(*(x.shape for x in twins), strict=True)) if len(set(each)) > 1
    ]
