"""A leapfrog step that is cut into shorter ones where it errs, and so can enter a funnel's neck.

This is WALNUTS' rule (Bou-Rabee, Carpenter, Kleppe and Liu, 2025): take the fewest halvings that keep the
energy. The step is reversible if the way back needs as many.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node, Values
from hastings_sampler.moves.dynamics import Phase, Trajectories
from hastings_sampler.moves.records import choose, loop, seldom

# The error in energy at which a whole step is cut up, and that which its parts must keep to.
_WHOLE_ERROR, _REFINED_ERROR = 3.0, 1.0
_MOST_HALVINGS = 7


class Step(NamedTuple):
    end: Phase
    refined: Node
    reversible: Node


class _Ends(NamedTuple):
    point: Phase
    origin: Phase


class _Search(NamedTuple):
    """Attempts go forwards with ever more halvings and then, if any were needed, backwards with fewer."""

    ends: _Ends
    trying: Node
    level: Node
    # Zero until the attempts turn back.
    halvings: Node
    reversible: Node
    gave_up: Node


@dataclass(frozen=True)
class Integrator:
    move: Trajectories
    position: Node

    def _kinetic(self, momentum: Node) -> Node:
        metric = self.move.settings
        scaled = momentum * metric.scales

        def add(row: Node, carried: Values) -> Values:
            along, width = graph.sum(metric.directions[row] * scaled), metric.widths[row]
            return {"sum": carried["sum"] + (width * width - 1) * along * along}

        return 0.5 * graph.repeat(metric.rank, {"sum": graph.sum(scaled * scaled)}, add)["sum"]

    def _leapfrog(self, point: Phase, length: Node) -> Phase:
        """Its energy is left as it was."""
        scales, widths = self.move.settings.scales, self.move.settings.widths
        kick, drift = self.move.lengths(length)
        momentum = point.momentum + kick * point.gradient
        free = point.free + drift * (scales * self.move.stretched(scales * momentum, widths * widths))
        log_density, gradient = self.move.slope(free, self.position)
        return Phase(free, momentum + kick * gradient, gradient, log_density, point.energy)

    def _in_parts(self, search: _Search, length: Node) -> Phase:
        parts = graph.constant(1) << search.level

        def due(number: Node, _: Phase) -> Node:
            return search.trying & (number < parts)

        def part(number: Node, point: Phase) -> Phase:
            return self._leapfrog(point, graph.where(due(number, point), length / parts, 0.0))

        end = loop(1 << _MOST_HALVINGS, search.ends.point, due, part, typical=1)
        return end._replace(energy=self._kinetic(end.momentum) - end.log_density)

    def step(self, point: Phase, length: Node, refines: Node) -> Step:
        """The kernel holds the gradient's code only once. A step that nothing mends has infinite energy."""

        def attempt(_: Node, now: _Search) -> _Search:
            end, level, back = self._in_parts(now, length), now.level, now.halvings > 0
            allowed = graph.where(level > 0, _REFINED_ERROR, _WHOLE_ERROR)
            kept = ~refines | (abs(end.energy - now.ends.origin.energy) <= allowed)
            turning, finest = kept & (level > 0) & ~back, level >= _MOST_HALVINGS
            again = now.trying & ~graph.where(
                back, kept | (level + 1 >= now.halvings), ~turning & (kept | finest)
            )

            def restart(ends: _Ends) -> _Ends:
                """An attempt starts from the origin. After the last one backwards, the step ends there."""
                origin = choose(turning, ends.point.reversed(), ends.origin)
                return _Ends(choose(again, origin, origin.reversed()), origin)

            return _Search(
                ends=seldom(again | (now.trying & back), _Ends(end, now.ends.origin), restart),
                trying=again,
                level=graph.where(turning, 0, level + 1),
                halvings=graph.where(now.trying & turning, level, now.halvings),
                reversible=graph.where(now.trying, kept ^ back, now.reversible),
                gave_up=now.gave_up | (now.trying & ~back & ~kept & finest),
            )

        yes, zero = graph.constant(True), graph.constant(0)
        start = _Search(_Ends(point, point), yes, zero, zero, yes, ~yes)
        found = loop(2 * _MOST_HALVINGS + 1, start, lambda _, now: now.trying, attempt, typical=1)
        end = found.ends.point
        end = end._replace(energy=graph.where(found.gave_up, np.inf, end.energy))
        return Step(end, found.halvings > 0, found.reversible)
