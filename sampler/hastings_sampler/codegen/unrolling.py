"""How a loop over an axis is written: rolled, fully unrolled, or several iterations at a time.

Independent iterations are taken together. A single chain spreads them over the lanes. Several
chains unroll and jam them, so that the core has other work while each waits for its last result.
"""

import math
from collections.abc import Iterator

from hastings_sampler.codegen.builder import Builder, Index, Value, as_value, jam
from hastings_sampler.codegen.memory import WRITTEN_SIZE, Memory
from hastings_sampler.graph import Shape

Position = tuple[Index, ...]

# A loop is written out in full if it has so few iterations, and so little work in all.
_UNROLLED_ITERATIONS, _UNROLLED_WORK = 16, 64
# What a loop adds to the code of its body.
_LOOP_WORK = 12
LEAST_SPREAD = 12
# A jam fills this many registers with each value, if one iteration has work within these bounds.
_JAMMED_REGISTERS, _MOST_ITERATIONS = 4, 8
_LEAST_JAMMED_WORK, MOST_JAMMED_WORK = 12, 200
_LIGHT_WORK, _LIGHTEST_WORK = 100, 40


def is_unrolled(count: int, work: int) -> bool:
    return count == 1 or (count <= _UNROLLED_ITERATIONS and count * work <= _UNROLLED_WORK)


def written_work(count: int, work: int) -> int:
    """Roughly, the instructions in the code for so many iterations."""
    return count * work if is_unrolled(count, work + 1) else work + _LOOP_WORK


class Unroller:
    def __init__(self, builder: Builder, memory: Memory, *, single: bool) -> None:
        self._builder, self.memory, self.single = builder, memory, single
        self._most_jammed = _JAMMED_REGISTERS // max(builder.width // builder.vector, 1)
        # Machines with the widest registers also have the most, enough for more of the light iterations.
        self._doubles = builder.vector == 8
        self._together = False

    def spreads(self, length: int) -> bool:
        return self.single and not self._together and length >= LEAST_SPREAD

    def over(
        self, length: int, work: int, *, independent: bool = False, count: Value | None = None
    ) -> Iterator[Index]:
        """The index of each iteration. The caller writes about `work` instructions for each.

        A loop whose length comes from the table may stop at `count` instead.
        """
        if independent and self.spreads(length):
            return self._taken_together(self._spread(length, work, count))
        worthwhile = _LEAST_JAMMED_WORK <= work <= MOST_JAMMED_WORK and min(length, self._most_jammed) > 1
        if independent and worthwhile and not (self.single or self._together or self._builder.cold):
            return self._taken_together(self._jammed(length, work, count))
        return self._firsts(length, 1, work, count)

    def positions(self, shape: Shape, work: int, *, independent: bool = False) -> Iterator[Position]:
        """Every position in a shape. Only those along its last axis are ever taken together."""
        if not shape:
            yield ()
            return
        inner = work * min(math.prod(shape[1:]), _UNROLLED_WORK)
        for index in self.over(shape[0], inner, independent=independent and len(shape) == 1):
            for rest in self.positions(shape[1:], work, independent=independent):
                yield (index, *rest)

    def between(self, start: Index, stop: Index) -> Iterator[Index]:
        """A single chain's lanes take the indices."""
        builder = self._builder
        offsets = self._spread(WRITTEN_SIZE + 1, 0, builder.binary("sub", stop, start))
        return (builder.add(offset, start) for offset in self._taken_together(offsets))

    def _firsts(self, length: int, step: int, work: int, count: Value | None = None) -> Iterator[Index]:
        if length <= WRITTEN_SIZE and is_unrolled(-(-length // step), work):
            yield from range(0, length, step)
            return
        with self._builder.loop(count or self.memory.size(length), step) as (index, _):
            yield index

    def _taken_together(self, indices: Iterator[Index]) -> Iterator[Index]:
        self._together = True
        yield from indices
        self._together = False

    def _spread(self, length: int, work: int, count: Value | None) -> Iterator[Index]:
        builder, memory = self._builder, self.memory
        for first in self._firsts(length, builder.width, work, count):
            index = builder.add(builder.lane_numbers(), first)
            whole = first + builder.width <= length if isinstance(first, int) else length == WRITTEN_SIZE
            stop = count or memory.size(length)
            memory.mask = None if whole else builder.binary("icmp slt", index, stop, "boolean")
            yield index
        memory.mask = None

    def _jammed(self, length: int, work: int, count: Value | None) -> Iterator[Index]:
        doublings = (work <= _LIGHTEST_WORK) + (work <= _LIGHT_WORK and length > WRITTEN_SIZE)
        size = min(self._most_jammed << (doublings if self._doubles else 0), _MOST_ITERATIONS)
        if length > WRITTEN_SIZE:
            # The size is a power of two.
            stop = count or self.memory.size(length)
            whole, left = (self._builder.binary("and", stop, mask) for mask in (-size, size - 1))
            with self._builder.loop(whole, size) as (first, _):
                yield self._jam(first, size)
            with self._builder.loop(left) as (offset, _):
                yield self._builder.add(whole, offset)
            return
        # A size that divides the length saves writing the code a second time.
        size = next((each for each in (size, size + 1, size - 1) if each > 1 and length % each == 0), size)
        for start in self._firsts(length - length % size, size, MOST_JAMMED_WORK) if length >= size else ():
            yield self._jam(start, size)
        if rest := length % size:
            yield self._jam(length - rest, rest)

    def _jam(self, first: Index, size: int) -> Index:
        return jam([as_value(self._builder.add(first, offset)) for offset in range(size)])
