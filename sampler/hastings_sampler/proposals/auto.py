"""`auto`: a contest of moves in each of the target's systems of coordinates, and tempering if need be."""

import json
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from hastings_sampler.chains.group import Group
from hastings_sampler.chains.proposal import Proposal, Tuned
from hastings_sampler.chains.transition import Arrays, Transition
from hastings_sampler.density.target import Target
from hastings_sampler.errors import SamplingError
from hastings_sampler.graph import Array
from hastings_sampler.limits import Limits
from hastings_sampler.proposals.base import ProposalSpec
from hastings_sampler.proposals.tempering import Tempered
from hastings_sampler.structure.latents import centrings
from hastings_sampler.structure.space import Space
from hastings_sampler.tuning.contest import Contest
from hastings_sampler.tuning.memory import pack, unpack

# The first coordinates have no rival if an effective draw in them costs no more than this many densities.
_GOOD_ENOUGH = 40
_RUNGS = 10
# Tempering evaluates the density once for each coordinate of each rung. This is the most for one sweep.
_MOST_SWEEP_WORK = 3e6


@dataclass
class Outcome:
    """How the first contest ended, kept while the second is held."""

    state: Arrays
    tuning: Arrays
    # As JSON bytes.
    tuned: Array


def _restored(outcome: Outcome, group: Group) -> Tuned:
    group.state, group.tuning = outcome.state, outcome.tuning
    return Tuned(**json.loads(outcome.tuned.tobytes()))


class Auto(Proposal):
    adapts = True

    def __init__(self, target: Target) -> None:
        self._contests = [Contest(Space(target, blocks)) for blocks in centrings(target)]
        self.oracle = self._contests[0].oracle
        self._ladders = [Tempered(contest, target, _RUNGS) for contest in self._contests]

    def _current(self, tuning: Arrays) -> Proposal:
        return (self._ladders if tuning.get("auto tempers") else self._contests)[
            int(tuning.get("contest", 0))
        ]

    def transition(self, tuning: Arrays) -> Transition:
        return self._current(tuning).transition(tuning)

    def tune(self, group: Group) -> Tuned | None:
        own = {name: a for name, a in group.tuning.items() if name == "contest" or name.startswith("first/")}
        try:
            tuned = self._current(group.tuning).tune(group)
        except SamplingError as error:
            # Centred pilots can slide down a funnel until rounding traps them, however proper the target.
            first = unpack(Outcome, "first", own)
            if error.code == "target_error" or not first or not self._contests[0].oracle.space.non_centred:
                raise
            return self._tempered_if_need_be(_restored(first, group), group)
        if group.tuning.get("auto tempers"):
            return tuned
        if tuned is None:
            group.tuning |= own
            return None
        if first := unpack(Outcome, "first", own):
            tuned = self._better(first, tuned, group)
        elif len(self._contests) > 1 and not self._is_good_enough(group.tuning):
            outcome = Outcome(
                group.state, group.tuning, np.frombuffer(json.dumps(asdict(tuned)).encode(), np.uint8)
            )
            group.tuning = pack(outcome, "first") | {"contest": np.array(1)}
            return None
        return self._tempered_if_need_be(tuned, group)

    def _is_good_enough(self, tuning: Arrays) -> bool:
        """Coordinates that a user has non-centred often diverge a little, and are good all the same."""
        oracle, (untrusted, flawed, outweighed, cost) = self._contests[0].oracle, tuning["standing"]
        densities = cost / (oracle.work + 100 * oracle.space.dimensions)
        if oracle.space.non_centred:
            return not (untrusted or flawed) and bool(densities < _GOOD_ENOUGH)
        return not (untrusted or outweighed) and bool(densities < 1.5 * _GOOD_ENOUGH)

    def _better(self, first: Outcome, second: Tuned, group: Group) -> Tuned:
        """The second coordinates may hide a funnel's neck, so they must be clearly the cheaper."""
        if tuple(group.tuning["standing"] * [1, 1, 1, 3]) < tuple(first.tuning["standing"]):
            group.tuning["contest"] = np.array(1)
            return second
        return _restored(first, group)

    def _tempered_if_need_be(self, tuned: Tuned, group: Group) -> Tuned | None:
        number = int(group.tuning.get("contest", 0))
        oracle = self._contests[number].oracle
        affordable = oracle.work * oracle.space.target.dimensions <= _MOST_SWEEP_WORK
        if self.tempered or not (affordable and group.tuning["modes apart"]):
            return tuned
        group.tuning["auto tempers"] = np.array(True)
        self._ladders[number].start(tuned, group)
        return None


class AutoSpec(ProposalSpec):
    """Finds the target's modes, then picks and tunes moves in burn-in. It suits every type of variable."""

    kind: Literal["auto"]
    example: ClassVar[dict[str, Any]] = {"target": {"name": "gamma", "params": {"shape": 2.43, "scale": 1}}}

    def build(self, target: Target, limits: Limits) -> Proposal:
        return Auto(target)
