"""One part of an index, as positions from 0 along its axis."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.language import factors, ragged
from hastings_sampler.language.functions import known_integer
from hastings_sampler.language.habits import FROM_ZERO
from hastings_sampler.language.operands import Operands
from hastings_sampler.language.ragged import Lengths, RaggedError
from hastings_sampler.language.source import LanguageError, blaming
from hastings_sampler.language.syntax import Expression, Slice

_MASK = " To use part of an array, write `where(arange(len(y)) < k, ..., 0)`."


class Part(NamedTuple):
    # As `graph.index` takes it. Padding repeats the last position.
    key: int | slice | Node | None
    # Of the axes that it gives.
    lengths: Lengths = ()
    # Whether its positions pick along their own axis, whatever other arrays of positions there are.
    alone: bool = False


class Positions:
    def __init__(
        self, operands: Operands, syntax: Expression, length: int | Node, most: int, from_one: bool
    ) -> None:
        self.operands, self.scope, self.syntax, self.span = operands, operands.scope, syntax, syntax.span
        self.length, self.most = ragged.bounded(self.scope.iterations, length, most)
        self.size = self.length if isinstance(self.length, Node) else graph.data(float(self.length))
        self.from_one = from_one

    def part(self, labels: Sequence[str] = ()) -> Part:
        """`labels` name the axis's elements."""
        with blaming(self.span):
            if isinstance(self.syntax, Slice):
                return self._slice(self.syntax)
            given = ragged.tightened(self.scope.iterations, self.operands.without_gaps(self.syntax))
            position, lengths = ragged.unpadded(given)
            is_mask = position.kind == "boolean" and position.ndim == 1 and not self.from_one
            if is_mask and not ragged.mismatch(self.scope.iterations, lengths, (self.length,)):
                return self._selected(ragged.masked(given, False))
            position = factors.index_of(self.operands, self.syntax, position, labels, self.most)
        position = self._counted(graph.convert(position, "real"), float(self.from_one))
        self._check(position, ragged.within(lengths, position.shape))
        known = position.value
        if known is not None and not known.shape and 0 <= known < self.most:
            return Part(int(known))
        return Part(position, lengths, self.from_one)

    def _counted(self, position: Node, origin: float) -> Node:
        """From 0. Only a negative number that is written as such counts back from the end."""
        if self.from_one:
            return position - origin
        if position.op != "constant" or position.value is None or not -self.most <= position.value < 0:
            return position
        return position + (self.length if isinstance(self.length, Node) else float(self.length))

    def _check(self, position: Node, counts: Node) -> None:
        """Unless the positions are sure to be in range, the kernel is left a check to make."""
        iterations, origin = self.scope.iterations, int(self.from_one)
        seen = iterations.foresee(position) if isinstance(self.length, int) else None
        if seen is not None and ((seen >= 0) & (seen < self.length) & (np.floor(seen) == seen)).all():
            return
        holds = (position >= 0) & (position < self.size) & graph.is_whole(position)
        rule = self._rule(self.length) if isinstance(self.length, int) else "its array is shorter"
        wrong = self.scope.breaches(self.span, holds | ~counts, f"this index is out of range: {rule}")
        if wrong is not None:
            pairs = [graph.broadcast(each, wrong.shape) for each in (wrong, position, self.size)]
            found = iterations.foresee(graph.stack(pairs))
            assert found is not None
            rows = np.moveaxis(found, 1, -1).reshape(-1, 3)
            _, worst, length = max(rows[rows[:, 0] > 0].tolist())
            hint = f" {FROM_ZERO} Subtract 1 from any that count from 1." * (
                worst == length > 0 and not origin
            )
            raise LanguageError(
                self.span, f"The index {worst + origin:g} is out of range: {self._rule(int(length))}.{hint}"
            )

    def _rule(self, length: int) -> str:
        if not length:
            return "an empty array can't take an index"
        origin = int(self.from_one)
        return f"for length {length} it must be a whole number from {origin} to {length - 1 + origin}"

    def _selected(self, mask: Node) -> Part:
        """The positions at which a condition holds."""
        iterations = self.scope.iterations
        if mask.value is not None:
            return Part(graph.data(np.flatnonzero(mask.value)), (int(mask.value.sum()),))
        if (runs := self._matching(mask)) is None:
            if (grid := iterations.grid(mask)) is None:
                raise ValueError(f"Only data can select elements by a condition.{_MASK}")
            counts = grid.sum(-1)
            runs = grid.nonzero()[-1], counts.cumsum().reshape(counts.shape) - counts, counts
        starts, counts = (iterations.table(np.asarray(each, float)) for each in runs[1:])
        run = self._run(starts, counts, 1)
        return Part(graph.data(np.append(runs[0], 0.0))[run.key], run.lengths)

    def _matching(self, mask: Node) -> tuple[graph.Array, graph.Array, graph.Array] | None:
        """For `id == i`, the rows in order of id, and where each iteration's start, and how many they are."""
        if mask.op != "equal":
            return None
        wanted, labels = sorted(mask.args, key=lambda arg: arg.ndim)
        if wanted.shape or labels.value is None or (grid := self.scope.iterations.grid(wanted)) is None:
            return None
        order = np.argsort(labels.value, kind="stable")
        starts, stops = (np.searchsorted(labels.value[order], grid, side) for side in ("left", "right"))
        return order, starts, np.where(np.isnan(grid), 0, stops - starts)

    def _run(self, start: Node, count: Node, step: int) -> Part:
        iterations = self.scope.iterations
        length, most = ragged.bounded(iterations, count, -(-self.most // step))
        self.scope.budget.allow(self.span, (most,))
        if not most:
            return Part(slice(0), (0,))
        offsets = graph.data(np.arange(float(most)))
        if isinstance(length, Node):
            if (buckets := iterations.buckets(length)) is not None:
                raise RaggedError(self.span, [buckets])
            offsets = graph.minimum(offsets, graph.maximum(length - 1.0, 0.0))
        elif start.value is not None and 0 <= start.value < self.most - (most - 1) * step:
            return Part(slice(int(start.value), int(start.value) + most * step, step), (most,))
        return Part(start + offsets * float(step), (length,), alone=True)

    def _slice(self, part: Slice) -> Part:
        iterations = self.scope.iterations
        start, stop, step = (
            iterations.steady(self.operands.real(each)) if each else None
            for each in (part.start, part.stop, part.step)
        )
        if step is not None and step.value is None and iterations.grid(step) is not None:
            raise RaggedError(self.span, [step])
        if not (stride := 1 if step is None else known_integer(step, "A slice's step")):
            raise ValueError("A slice's step can't be 0.")
        ends = [each for each in (start, stop, self.size) if each is not None]
        if any(each.shape for each in ends):
            raise ValueError("A slice's index must be one number.")
        moving = [each for each in ends if each.value is None]
        if not moving and not self.from_one:
            return self._fixed(start, stop, stride)
        if stride < 0:
            raise RaggedError(self.span, moving)
        first = graph.constant(0.0) if start is None else self._counted(start, 1.0)
        return self._window(first, self.size if stop is None else self._counted(stop, 0.0), stride)

    def _fixed(self, start: Node | None, stop: Node | None, stride: int) -> Part:
        assert isinstance(self.length, int)
        first, last = (None if bound is None else _end(bound, self.length) for bound in (start, stop))
        if first is not None and last is not None and (last - first) * stride < 0:
            raise ValueError(f"The slice {first}:{last} runs backwards.")
        run = range(self.length)[first:last:stride]
        return Part(
            slice(run.start, None if run.stop < 0 else run.stop, stride) if run else slice(0), (len(run),)
        )

    def _window(self, start: Node, stop: Node, stride: int) -> Part:
        width = _difference(stop, start)
        if not self.from_one:
            self.scope.insist(self.span, width >= 0, "this slice runs backwards")
        count = graph.maximum(width if stride == 1 else -graph.floor(-width / float(stride)), 0.0)
        self._check(graph.stack([start, stop - 1.0]), ~(width <= 0))
        return self._run(start, count, stride)


def _end(bound: Node, length: int) -> int:
    end = known_integer(bound, "A slice's index")
    if not (-length if bound.op == "constant" else 0) <= end <= length:
        raise ValueError(
            f"The index {end} is out of range for a slice of length {length}. {FROM_ZERO} "
            f"A slice leaves out its end, so all of this array is 0:{length}."
        )
    return end + length if end < 0 else end


def _difference(stop: Node, start: Node) -> Node:
    """`stop - start`, without the terms that they share, so that `k:k + 3` has a length whatever k is."""
    if not (stop.varying or start.varying):
        return stop - start
    terms: Counter[Node] = Counter()
    waiting = [(stop, 1), (start, -1)]
    for node, sign in waiting:
        if node.op in ("add", "subtract") and len(waiting) < 100:
            waiting += [(node.args[0], sign), (node.args[1], sign if node.op == "add" else -sign)]
        else:
            terms[node] += sign
    known = graph.constant(
        sum(float(x.value) * times for x, times in terms.items() if x.value is not None) * 1.0
    )
    return sum((x * float(times) for x, times in terms.items() if times and x.value is None), known)
