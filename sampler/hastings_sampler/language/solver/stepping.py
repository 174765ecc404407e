"""One attempt at a step: how long it is, whether it is taken, and how long the next should be.

A gradient takes the steps as given. Where a rate jumps, the time of the jump adds its own part.
"""

from typing import NamedTuple

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node, Values
from hastings_sampler.graph.elementwise import clip_gradient, stop_gradient
from hastings_sampler.graph.exponential import ONE_BITS
from hastings_sampler.graph.functions.pieces import at_least, at_most
from hastings_sampler.language.solver.forcing import Forcing
from hastings_sampler.language.solver.system import Attempt, Method, System, differential, largest

# The share of a state that its rate may add at a pole, in the shortest step that is planned.
_MOST_AT_POLE = 1e-4


class Point(NamedTuple):
    """How far a solve has got: what steps change."""

    state: Values
    slope: Values
    # Since the first time, so that steps may be shorter than the rounding of the rates' own time.
    elapsed: Node
    # The next step, as far as its error decides.
    step: Node
    # Only with switches: the time that is clear of them, and how many usual margins to keep from them.
    clear: Node = graph.constant(np.inf)
    margins: Node = graph.constant(1.0)


def _growth(error: Node) -> Node:
    """0.86 error^(-3/16) to within 7%, as a float's bits are nearly its log. The next step waits for this."""
    bits = graph.reinterpret(error)
    return graph.reinterpret(ONE_BITS // 16 * 19 + (bits >> 4) - (bits >> 2))


class Stepper:
    def __init__(self, system: System, begin: Node, span: Node, tolerance: float) -> None:
        self.system, self.forcing = system, Forcing(system, span)
        self.begin, self.tolerance = stop_gradient(begin), tolerance

    def time(self, point: Point) -> Node:
        return self.begin + stop_gradient(point.elapsed)

    def advance(self, method: Method, point: Point, floor: Values, end: Node) -> Point:
        """Steps stop half a margin short of a switch, and hop over it whatever the error."""
        elapsed, planned = stop_gradient(point.elapsed), stop_gradient(point.step)
        margin = (1e-13 * end + 1e-15 * abs(self.begin)) * point.margins
        hops, left = graph.constant(False), end - elapsed
        room = left
        if self.forcing.has_switches:
            hops = point.clear <= margin
            room = at_most(left, graph.where(hops, 2.0 * margin, point.clear))
        fills = (planned >= room) | hops
        # Two equal steps to the end err far less than a full one and a short one.
        step = stop_gradient(graph.where(fills, room, at_most(planned, 0.5 * room)))
        attempt, error, reach = self._try(method, point, floor, step, hops, margin)
        flips = reach <= 1.0
        taken = graph.where(hops, error < np.inf, (error <= 1.0) & ~flips)
        lands = fills if room is left else fills & (room >= left)
        # A step that was cut short says nothing against the one that was planned.
        least = graph.where(fills & taken, planned, graph.where(flips, 0.5 * planned, 0.2 * step))
        after = Point(
            {name: graph.where(taken, attempt.state[name], x) for name, x in point.state.items()},
            {name: graph.where(taken, attempt.slope[name], x) for name, x in point.slope.items()},
            graph.where(taken, graph.where(lands, end, elapsed + step), elapsed),
            stop_gradient(at_least(at_most((0.84 * step) * _growth(error), 5.0 * step), least)),
        )
        if not self.forcing.has_switches:
            return after
        clear = graph.where(taken ^ flips, (reach - taken) * step - 0.5 * margin, np.inf)
        # Rounding may hide where a switch flips. The margin then grows until a hop gets over it.
        short = step < 1e3 * margin
        stuck = graph.where(flips, reach > 0.999, short & (clear > 1e3 * margin))
        margins = graph.where(stuck, at_most(2.0 * point.margins, 1e4), point.margins)
        passed = taken & (flips | ~short)
        return after._replace(clear=stop_gradient(clear), margins=graph.where(passed, 1.0, margins))

    def _try(
        self, method: Method, point: Point, floor: Values, step: Node, hops: Node, margin: Node
    ) -> tuple[Attempt, Node, Node]:
        """The attempt, its error as a multiple of what is allowed, and how far the switches let it reach."""
        time = self.time(point)
        # A state at rest at zero allows steps that would be unstable for any other value. Its cotangent then
        # grows without bound, and the product of the two must still be zero.
        state, slope = ({name: clip_gradient(x) for name, x in part.items()} for part in point[:2])
        attempt = method(self.system, time, state, slope, step)
        allowed = {
            name: (0.5 * self.tolerance) * (abs(x) + abs(attempt.state[name])) + floor[name]
            for name, x in point.state.items()
        }
        error = largest([x * (1 / allowed[name]) for name, x in attempt.error.items()])
        strain, reach, delay = self.forcing(time, point.state, point.slope, step, attempt, allowed)
        if self.forcing.has_strain:
            error = at_least(error, graph.where(step > margin, strain**4, 0.0))
        if self.forcing.has_poles:
            # A step too short to shrink passes a pole only if that adds little, as with 1 / sqrt(t).
            added = [x * margin / (abs(point.state[name]) + floor[name]) for name, x in point.slope.items()]
            passing = (step <= 2.0 * margin) & (strain > 1.0) & (strain < np.inf)
            error = graph.where(passing & (largest(added) > _MOST_AT_POLE), np.inf, error)
        if self.forcing.has_delay:
            # If a jump comes later, the rate before it holds for longer, in place of the one after.
            jumps = {name: stop_gradient(x - attempt.slope[name]) for name, x in point.slope.items()}
            gains = {name: differential(graph.where(hops, x * delay, 0.0)) for name, x in jumps.items()}
            state = {name: x + gains[name] for name, x in attempt.state.items()}
            attempt = attempt._replace(state=state, slope=self.system.slope(time + step, state))
        return attempt, error, reach
