"""What a function's argument does during one step, judged from a few samples of it.

The control points of the Bezier cubic through the samples bound it, and generously where it bends much.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node, Operand
from hastings_sampler.graph.functions.pieces import at_least, at_most

# A node at 0, 1/3, 2/3 and all of the way, then at the end with the states moved by their allowed errors.
Samples = Sequence[Node]
# Past this, `exp` and its kin are 0, 1 or infinite.
_SATURATED = 750.0


class Outlook(NamedTuple):
    # The furthest that a smooth function's argument moves, as a multiple of what it may.
    strain: Node
    # Where the first switch flips, in steps from the start. Past 1, it is a cautious forecast.
    reach: Node
    # How far from flipping, at the start, were the switches that make the rates jump in this step.
    gap: Node


CALM = Outlook(graph.constant(0.0), graph.constant(np.inf), graph.constant(0.0))


def joined(outlooks: Iterable[Outlook]) -> Outlook:
    def both(a: Node, b: Node, calm: Node, pick: Callable[[Node, Node], Node]) -> Node:
        return b if a is calm else a if b is calm else pick(a, b)

    picks: Sequence[Callable[[Node, Node], Node]] = (at_least, at_most, graph.add)
    return reduce(lambda a, b: Outlook(*map(both, a, b, CALM, picks)), outlooks, CALM)


class Argument:
    """`share` is the step's of the whole solve."""

    def __init__(self, samples: Samples, share: Node) -> None:
        self.first, a, b, self.last, nudged = samples
        a, b, c = (each - self.first for each in (a, b, self.last))
        # The control points after the first, less the first.
        self._moves = 3.0 * a - 1.5 * b + c * (1 / 3), 3.0 * b - 1.5 * a - c * (5 / 6), c
        self._fall, self._rise = -reduce(at_most, self._moves), reduce(at_least, self._moves)
        # It is only noise if, at this pace, the whole solve would move it less than the states' errors do.
        noise = 0.0 if nudged is self.last else abs(nudged - self.last) * share
        self._matters = at_least(self._fall, self._rise) > noise
        self._side = graph.where(self.first > 0.0, 1.0, -1.0)

    def within(self, inwards: Operand, outwards: Operand) -> Outlook:
        """It may move so far towards 0, and so far away."""
        down, up = (graph.where(side, inwards, outwards) for side in (self.first > 0.0, self.first < 0.0))
        strain = at_least(self._fall / down, self._rise / up)
        return CALM._replace(strain=graph.max(graph.where(self._matters & (strain > 0.0), strain, 0.0)))

    def smooth(self) -> Outlook:
        """For a function such as `exp` or `tanh`, whose features have a width near 1, and are near 0."""
        size = abs(self.first)
        outlook = self.within(2.0 + 0.5 * size, graph.where(size < _SATURATED, 2.0 + 3.0 * size, np.inf))
        # As with `log(t)` from 0, nothing is known of one that starts at infinity.
        unknown = graph.any_true(graph.is_finite(self.last) & ~graph.is_finite(self.first))
        return outlook._replace(strain=graph.where(unknown, np.inf, outlook.strain))

    def switch(self, *, straight: bool, shifts: bool) -> Outlook:
        """For a switch that is on where it is positive. Its jump may shift with the variables."""
        if straight:
            reach, nears = -self.first / self._moves[2], self._side * self._moves[2] < 0.0
        else:
            reach, nears = self._curved_reach()
        flips = (self.first > 0.0) ^ (self.last > 0.0)
        gap = graph.sum(graph.where(flips, self._side * self.first, 0.0)) if shifts else CALM.gap
        return Outlook(CALM.strain, graph.min(graph.where(nears & (reach >= 0.0), reach, np.inf)), gap)

    def _curved_reach(self) -> tuple[Node, Node]:
        """Where the control polygon meets zero, or else the parabola that goes on from it, bent inwards."""
        moves = [graph.constant(0.0), *(self._side * each for each in self._moves)]
        heights = [abs(self.first) + each for each in moves]
        approach, bend = 3.0 * (moves[2] - moves[3]), 12.0 * abs(moves[1] - 2.0 * moves[2] + moves[3])
        nears, sides = approach > 0.0, graph.constant(3.0)
        height, drop = 6.0 * heights[3], approach + graph.sqrt(approach * approach + bend * heights[3])
        for side in (2, 1, 0):
            meets = heights[side + 1] <= 0.0
            nears, sides = nears | meets, graph.where(meets, float(side), sides)
            height = graph.where(meets, heights[side], height)
            drop = graph.where(meets, moves[side] - moves[side + 1], drop)
        # A polygon that bends much may meet zero far sooner than the curve does.
        least = at_most(bend / (100.0 * abs(moves[3])), 0.06)
        return at_least((sides + height / drop) * (1 / 3), least), nears & self._matters
