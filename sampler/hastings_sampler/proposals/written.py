"""A `custom` proposal that has been read: what the engine needs of it, and its test."""

import contextlib
import math

import numpy as np

from hastings_sampler import graph
from hastings_sampler.chains.fixed import Fixed, angles
from hastings_sampler.chains.proposal import Independence
from hastings_sampler.chains.starts import StartSearch
from hastings_sampler.errors import SpecError
from hastings_sampler.graph import Array, Node
from hastings_sampler.proposals.pair import Pair
from hastings_sampler.proposals.soundness import verify_pair
from hastings_sampler.proposals.soundness.simulation import Simulation

_ANCHORS = 3


class WrittenProposal(Fixed):
    def __init__(self, pair: Pair) -> None:
        self._pair = pair
        independent = not pair.draw.uses("current")
        if independent and pair.density is not None and not pair.density.uses("current"):
            super().__init__(pair.independent(self._middle()))
            return
        super().__init__(pair)
        if independent and pair.density is None and not angles(pair.target).any():
            self.independence = self._uniform()

    def _draws(self) -> Array:
        draws = Simulation(self._pair).points(np.zeros(self._pair.target.dimensions))
        return draws[np.isfinite(draws).all(axis=1)]

    def _middle(self) -> Node:
        """Of the turn that holds the draws: to a quarter turn, which is exact for (-pi, pi) and (0, 2 pi)."""
        if angles(self._pair.target).any() and len(draws := self._draws()):
            return graph.data(np.round(np.median(draws, axis=0) / (math.pi / 2)) * (math.pi / 2))
        return graph.constant(0.0)

    @np.errstate(all="ignore")
    def _uniform(self) -> Independence | None:
        """Independent draws are symmetric only if uniform. The findings need to know roughly over what."""
        draws = self._draws()
        if len(draws) < 2:
            return None
        low, high = draws.min(axis=0), draws.max(axis=0)
        margin = 20 * (high - low) / len(draws)
        return Independence(
            lambda random: self._pair.point(graph.zeros(low.shape), random),
            lambda x: graph.where(graph.all_true((x >= low - margin) & (x <= high + margin)), 0.0, -np.inf),
        )

    def verify(self, starts: Array) -> None:
        """Tests from points that a fixed seed finds, so that the job's seed has no say in the verdict."""
        target, anchors = self._pair.target, starts[:_ANCHORS]
        with contextlib.suppress(SpecError):
            anchors = StartSearch(target, None).find(np.full((1, target.dimensions), np.nan), _ANCHORS, 0)
        verify_pair(self._pair, anchors)
