"""Candidates from a distribution whose parameters depend on the state, and the test that they can explore."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hastings_sampler import graph
from hastings_sampler.chains.fixed import Fixed, angles
from hastings_sampler.chains.transition import Arrays
from hastings_sampler.distributions import Distribution
from hastings_sampler.errors import refuse, show_point
from hastings_sampler.graph import Array, Node, Random, Shape
from hastings_sampler.proposals.conditional import Conditional

_PARAMS = ("proposal", "params")
# In log density below a start's: a point that the chains needn't reach.
_NEGLIGIBLE = 12.0
# The test tries this many candidates, or as many as fit this much counted work.
_TRIES, _TEST_WORK = 2048, 3e7


@dataclass(frozen=True, eq=False)
class Dependent(Conditional):
    given: Callable[[Node], Distribution]
    # Of a position, as an array of the distribution's draws.
    shape: Shape

    def log_proposal(self, proposed: Node, current: Node) -> Node:
        return graph.sum(self.given(current).log_density(graph.reshape(proposed, self.shape)))

    def point(self, current: Node, random: Random) -> Node:
        distribution = self.given(current)
        count = self.shape[: len(self.shape) - len(distribution.event)]
        return graph.flatten(distribution.draw(random, count))


class DependentProposal(Fixed):
    """The Hastings term is right by construction. What can go wrong is that part of the target is cut off."""

    def __init__(self, transition: Dependent) -> None:
        super().__init__(transition)
        self._dependent = transition
        self._current = graph.placeholder("current", (transition.target.dimensions,))

    def verify(self, starts: Array) -> None:
        tried = self._try(starts)
        possible = tried["log_density"] > -np.inf
        moved = possible & (tried["position"] != tried["current"]).any(axis=1)
        floor = np.median(tried["start_density"]) - _NEGLIGIBLE
        points = np.concatenate([tried["position"][possible], self._edges(starts[0])])
        self._check_reached(starts[:_TRIES], -np.inf)
        self._check_reached(points, floor)
        if moved.sum() >= 100 and not (tried["log_hastings"][moved] > -np.inf).any():
            raise refuse(
                _PARAMS,
                f"None of {moved.sum():,} candidates could propose the point it came from, so none would be "
                "accepted. A proposal must be able to step back.",
            )

    def _try(self, starts: Array) -> Arrays:
        random = Random(graph.placeholder("key", kind="integer"))
        target = self._dependent.target
        position, log_hastings = self._dependent.propose(self._current, random)
        outputs = {
            "position": position,
            "log_density": target.log_density(position),
            "log_hastings": log_hastings,
            "current": self._current,
            "start_density": target.log_density(self._current),
        }
        tries = np.arange(int(np.clip(_TEST_WORK / graph.count_work(list(outputs.values())), 1, _TRIES)))
        inputs = {"current": starts[tries % len(starts)], "key": graph.stream_keys(0, "proposal test", tries)}
        return graph.evaluate(outputs, inputs)

    def _edges(self, start: Array) -> Array:
        """The start with one of its first coordinates at or just beyond an end of the proposal's support."""
        support, points = self._dependent.given(self._current).variable(""), [start]
        for end, outwards in ((support.lower, -1), (support.upper, 1)):
            for place in range(min(len(start), 8) if np.isfinite(end) else 0):
                gaps = [0, 1] if support.discrete else np.array([1e-3, 0.1, 1]) * abs(start[place] - end)
                points += [
                    np.where(np.arange(len(start)) == place, end + outwards * gap, start) for gap in gaps
                ]
        return np.array(points)

    def _check_reached(self, points: Array, floor: float) -> None:
        """Refuses a point with a log density above `floor` that no accepted move could enter or leave."""
        target, distribution = self._dependent.target, self._dependent.given(self._current)
        support, stay = distribution.variable(""), self._dependent.log_proposal(self._current, self._current)
        faults = {
            "its parameters are not valid there": graph.is_nan(stay),
            "from there it proposes nothing else": (stay >= 0) & distribution.discrete,
            f"{distribution.name} never gives such a value": graph.any_true(
                ~graph.data(angles(target))
                & ((self._current < support.lower) | (self._current > support.upper))
            ),
        }
        matters = target.log_density(self._current) > floor
        found = graph.evaluate(
            {reason: matters & fault for reason, fault in faults.items()}, {"current": points}
        )
        for reason, where in found.items():
            if where.any():
                raise refuse(
                    _PARAMS,
                    f"The target has mass at {show_point(points[where.argmax()])}, but the proposal could "
                    f"never move to or from it: {reason}. Change the proposal, or give the variable bounds.",
                )
