"""`tempering`: any proposal at the foot of a ladder of temperatures, which is tuned in burn-in."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
from pydantic import Field

from hastings_sampler.adaptation.base import rounded
from hastings_sampler.adaptation.discrete import IntegerAdaptation
from hastings_sampler.chains.group import Group
from hastings_sampler.chains.proposal import Proposal, Tuned
from hastings_sampler.chains.stepper import Stepper, stepper_for
from hastings_sampler.chains.transition import TALLIES, Arrays, Transition
from hastings_sampler.density.target import Target
from hastings_sampler.errors import refuse
from hastings_sampler.fields import Fields, Whole
from hastings_sampler.fitting.laplace import Laplace
from hastings_sampler.fitting.oracle import Oracle
from hastings_sampler.graph import Array, stream_keys
from hastings_sampler.limits import Limits
from hastings_sampler.moves.discrete import Integers
from hastings_sampler.moves.ladder import Ladder
from hastings_sampler.saving import pack, unpack
from hastings_sampler.structure.space import Space
from hastings_sampler.tuning.tuner import FEWEST_LANES, PIECE_WORK

# The steps of each window of tuning. In the first, every rung is cold, and looks for the target's bulk.
_WINDOWS = (64, 32, 32, 48, 48, 64, 96, 128, 192, 256)
_WANTED_SWAPS = 0.4
# The most by which the log of the temperature rises from one rung to the next.
_WIDEST_GAP = 4.0
# The reference's width, over the range of the cold rungs.
_REFERENCE_WIDTH = 100.0
_SETTLING = 256


@dataclass
class Pilots:
    """Private chains on the ladder, and all that its tuning remembers between calls."""

    # How the cold rung's own tuning ended.
    cold: Tuned
    state: Arrays
    settings: Arrays
    steps: int = 0


def _barrier(swap_rates: Array) -> Array:
    """A measure of two rungs' distance that grows in proportion to the gap between their log temperatures."""
    return np.array([-NormalDist().inv_cdf(rate / 2) for rate in np.clip(swap_rates, 1e-3, 0.99)])


class Tempered(Proposal):
    adapts = True

    def __init__(self, proposal: Proposal, target: Target, rungs: int) -> None:
        self._proposal, self._target, self._rungs = proposal, target, rungs
        self.independence, self.random_walk = proposal.independence, proposal.random_walk
        proposal.tempered = True
        self._ladders: dict[Transition, Ladder] = {}

    def verify(self, starts: Array) -> None:
        self._proposal.verify(starts)

    def transition(self, tuning: Arrays) -> Ladder:
        cold = self._proposal.transition(tuning)
        return self._ladders.setdefault(cold, Ladder(self._target, cold, self._rungs))

    def tune(self, group: Group) -> Tuned | None:
        """The proposal is tuned first, as if alone, and then the ladder above it."""
        pilots = unpack(Pilots, "ladder", group.tuning)
        if pilots is None:
            if (tuned := self._proposal.tune(group)) is not None:
                self.start(tuned, group)
            return None
        own = {name: value for name, value in group.tuning.items() if not name.startswith("ladder/")}
        with np.errstate(all="ignore"):
            self._advance(pilots, own, group)
        if pilots.steps < sum(_WINDOWS) and not (pilots.state["log_density"] == np.inf).any():
            group.tuning = own | pack(pilots, "ladder")
            return None
        group.tuning = own | pilots.settings | {"hot rate": np.array(0.0)}
        return self._finish(pilots, group)

    def start(self, tuned: Tuned, group: Group) -> None:
        """Begins to tune the ladder, given how the proposal's own tuning ended."""
        group.tuning = group.tuning | pack(self._first_pilots(tuned, group), "ladder")

    def _stepper(self, group: Group) -> Stepper:
        chains = len(group.chains)
        return stepper_for(self.transition(group.tuning), chains if chains > 1 else FEWEST_LANES)

    def _first_pilots(self, tuned: Tuned, group: Group) -> Pilots:
        position = group.state.get("position", group.starts)
        position = np.resize(position, (max(len(position), FEWEST_LANES), position.shape[1]))
        ladder = self.transition(group.tuning)
        settings = {
            "betas": np.ones(self._rungs),
            "hot strides": np.ones((self._rungs - 1, ladder.hot.space.dimensions)),
            **self._spread(ladder, position, position),
        }
        state = self._stepper(group).begin(position, group.tuning | settings)
        return Pilots(tuned, state, settings)

    def _advance(self, pilots: Pilots, own: Arrays, group: Group) -> None:
        """Takes a piece of the present window, and learns from the window if that completes it."""
        stepper, lanes, ends = self._stepper(group), len(pilots.state["position"]), np.cumsum(_WINDOWS)
        window = int(np.searchsorted(ends, pilots.steps, side="right"))
        if pilots.steps == ends[window] - _WINDOWS[window]:
            pilots.state["swap chances"] = np.zeros((lanes, self._rungs - 1))
        steps = int(np.clip(PIECE_WORK / (lanes * stepper.work), 1, ends[window] - pilots.steps))
        keys = stream_keys(group.seed, f"ladder {group.chains.start}", range(lanes))
        settings = own | pilots.settings | {"hot rate": np.array(min(32 / _WINDOWS[window], 1.0) ** 0.5)}
        pilots.state, _ = stepper.run(
            pilots.state, keys, settings, first_step=pilots.steps, draws=1, thin=steps
        )
        pilots.steps += steps
        if pilots.steps == ends[window]:
            pilots.settings |= self._learn(self.transition(own), pilots, window)

    def _learn(self, ladder: Ladder, pilots: Pilots, window: int) -> Arrays:
        state = pilots.state
        learnt = {"hot strides": np.median(state["hot strides"], axis=0)}
        if window == len(_WINDOWS) - 1:
            return learnt
        if window:
            barrier = _barrier(state["swap chances"].mean(axis=0) / _WINDOWS[window])
            growth = np.clip(_barrier(np.array([_WANTED_SWAPS])) / barrier, 1 / 3, 2)
            gaps = np.minimum(-np.diff(np.log(pilots.settings["betas"])) * growth, _WIDEST_GAP)
        else:
            gaps = np.full(self._rungs - 1, 1 / np.sqrt(self._target.dimensions))
        learnt["betas"] = np.exp(-np.cumsum([0, *gaps]))
        return learnt | self._spread(ladder, state["position"], np.concatenate(state["hot position"]))

    def _spread(self, ladder: Ladder, cold: Array, hot: Array) -> Arrays:
        """The settings that follow from where the cold and the hot rungs are."""
        width, space = np.ptp(cold, axis=0), ladder.hot.space
        settings = {
            "reference middle": np.median(cold, axis=0),
            "reference width": _REFERENCE_WIDTH * np.where(width > 0, width, 1.0),
        }
        for move in ladder.hot.moves:
            if isinstance(move, Integers):
                guessed = IntegerAdaptation.guess(move, Oracle(space), Laplace.without_shape(hot, hot))
                settings |= {f"hot {name}": value for name, value in guessed.settings().items()}
        return settings

    def _finish(self, pilots: Pilots, group: Group) -> Tuned:
        # A lane at +inf goes first, so that the engine finds it and names the point.
        lanes = np.argsort(pilots.state["log_density"] != np.inf, kind="stable")[: len(group.chains)]
        group.state = {name: value[lanes] for name, value in pilots.state.items()}
        group.state["hot strides"][:] = pilots.settings["hot strides"]
        group.state |= dict.fromkeys(TALLIES, np.zeros(len(lanes)))
        cold = pilots.cold
        ladder = {
            "temperatures": rounded(1 / pilots.settings["betas"]),
            "swap_rates": rounded(pilots.state["swap chances"].mean(axis=0) / _WINDOWS[-1]),
        }
        return replace(cold, report=cold.report | ladder, settle=max(cold.settle, _SETTLING))


class TemperingSpec(Fields):
    """Parallel tempering, for a target whose modes the proposal can't cross between."""

    temperatures: Whole = Field(ge=2, le=128, description="The rungs of the ladder, the cold one included.")

    def wrap(self, proposal: Proposal, target: Target, limits: Limits) -> Proposal:
        evaluations = (self.temperatures - 1) * target.dimensions
        if evaluations * Oracle(Space(target)).work > limits.max_work:
            raise refuse(
                ("tempering", "temperatures"),
                f"Each step would evaluate the density {evaluations:,} times, "
                f"which is more than the limit of {limits.max_work:,} operations.",
            )
        return Tempered(proposal, target, self.temperatures)
