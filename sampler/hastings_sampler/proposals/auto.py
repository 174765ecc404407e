"""`auto`: a contest of moves, and then tempering if its pilots keep to different modes."""

from typing import Any, ClassVar, Literal

import numpy as np

from hastings_sampler.chains.group import Group
from hastings_sampler.chains.proposal import Proposal, Tuned
from hastings_sampler.chains.transition import Arrays, Transition
from hastings_sampler.density.target import Target
from hastings_sampler.limits import Limits
from hastings_sampler.proposals.base import ProposalSpec
from hastings_sampler.proposals.tempering import Tempered
from hastings_sampler.structure.latents import centrings
from hastings_sampler.structure.space import Space
from hastings_sampler.tuning.contest import Contest

_RUNGS = 10
# Tempering evaluates the density once for each coordinate of each rung. This is the most for one sweep.
_MOST_SWEEP_WORK = 3e6


class Auto(Proposal):
    adapts = True

    def __init__(self, target: Target) -> None:
        self.contest = Contest([Space(target, pieces) for pieces in centrings(target)])
        self._ladder = Tempered(self.contest, target, _RUNGS)

    def _current(self, tuning: Arrays) -> Proposal:
        return self._ladder if tuning.get("auto tempers") else self.contest

    def transition(self, tuning: Arrays) -> Transition:
        return self._current(tuning).transition(tuning)

    def tune(self, group: Group) -> Tuned | None:
        tuned = self._current(group.tuning).tune(group)
        if tuned is None or self.tempered or group.tuning.get("auto tempers"):
            return tuned
        sweep = self.contest.oracle.work * self.contest.space.target.dimensions
        if not group.tuning["modes apart"] or sweep > _MOST_SWEEP_WORK:
            return tuned
        group.tuning["auto tempers"] = np.array(True)
        self._ladder.start(tuned, group)
        return None


class AutoSpec(ProposalSpec):
    """Finds the target's modes, then picks and tunes moves in burn-in. It suits every type of variable."""

    kind: Literal["auto"]
    example: ClassVar[dict[str, Any]] = {"target": {"name": "gamma", "params": {"shape": 2.43, "scale": 1}}}

    def build(self, target: Target, limits: Limits) -> Proposal:
        return Auto(target)
