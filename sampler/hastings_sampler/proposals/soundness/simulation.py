"""A proposal run in NumPy for many positions at once, on random numbers that are the same for every job."""

from collections.abc import Callable

import numpy as np

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.distributions import Distribution
from hastings_sampler.graph import Array, Node, Random
from hastings_sampler.graph.random import mirror
from hastings_sampler.language.calls import distribution_call
from hastings_sampler.language.syntax import Call
from hastings_sampler.proposals.pair import Pair

# One batch has this many draws, or as many as fit this much counted work.
_MOST_DRAWS, _FEWEST_DRAWS, _BATCH_WORK = 4096, 2, 2e7


class Simulation:
    def __init__(self, pair: Pair) -> None:
        self.pair, self.target = pair, pair.target
        self.generator = np.random.default_rng(0)
        self.position = graph.placeholder("position", (self.target.dimensions,))
        self._key = graph.placeholder("key", kind="integer")
        self._proposal = pair.propose(self.position, Random(self._key))
        work = graph.count_work(self._proposal) + 100 * self.target.dimensions
        self.size = int(np.clip(_BATCH_WORK / work, _FEWEST_DRAWS, _MOST_DRAWS))

    @cached_property
    def noises(self) -> list[type[Distribution]]:
        """The distributions that the draw calls on."""
        calls = (distribution_call(each) for each in self.pair.draw.syntax.walk() if isinstance(each, Call))
        return [call[0] for call in calls if call and call[1] == "rng"]

    def _run(self, outputs: tuple[Node, ...], positions: Array) -> list[Array]:
        inputs = {"position": positions, "key": self.generator.integers(2**63, size=len(positions))}
        found = graph.evaluate({str(number): node for number, node in enumerate(outputs)}, inputs)
        return [np.broadcast_to(value, (len(positions), *value.shape[1:])) for value in found.values()]

    def points(self, positions: Array) -> Array:
        """A draw from each position, or a batch of them from one. Angles are not wrapped."""
        rows = positions if positions.ndim == 2 else np.broadcast_to(positions, (self.size, len(positions)))
        return self._run((self.pair.point(self.position, Random(self._key)),), rows)[0]

    def propose(self, positions: Array) -> list[Array]:
        """A candidate from each position, and its log Hastings ratio."""
        return self._run(self._proposal, positions)

    def propose_mirrored(self, positions: Array) -> tuple[list[Array], list[Array]]:
        """That, and the same from the mirror image of its noise."""
        found = self._run((*self._proposal, *graph.rewrite(self._proposal, mirror)), positions)
        return found[:2], found[2:]

    def at(self, function: Callable[[Node], Node], positions: Array) -> Array:
        return self._run((function(self.position),), positions)[0]

    def inside(self, positions: Array) -> Array:
        """Whether each meets the variables' constraints."""
        return self.at(lambda x: self.target.contains(self.target.split(x)), positions)

    def log_proposal(self, points: Array, anchor: Array) -> Array:
        return self.at(lambda x: self.pair.log_proposal(x, graph.data(anchor)), points)
