"""`auto`: searches for the target's modes, tries the moves that may suit it, and keeps the cheapest."""

from typing import Any, ClassVar, Literal

import numpy as np

from hastings_sampler.chains.group import Group
from hastings_sampler.limits import Limits
from hastings_sampler.moves.base import Move
from hastings_sampler.moves.blend import Blend
from hastings_sampler.moves.hamiltonian import Hamiltonian
from hastings_sampler.moves.space import Space
from hastings_sampler.moves.sweeps import Coordinates, Integers, Permutations
from hastings_sampler.proposals.base import Arrays, Proposal, ProposalSpec
from hastings_sampler.targets.target import Target
from hastings_sampler.tuning.modes import Sites
from hastings_sampler.tuning.search import advance_search, first_wave
from hastings_sampler.tuning.trial import POINT, USUAL_ESS, Trial
from hastings_sampler.tuning.tuner import PIECE_WORK, Notes, Tuner

# Past this many dimensions, full covariances cost too much to find and to use.
_MOST_FITTED = 160
# Past this many, a mixture that fits poorly after a few rounds waits until its rivals have been tried.
_FEW_DIMENSIONS, _FEW_ROUNDS = 12, 3
# What it costs to compile a rival, in counted operations.
_COMPILING = 2e8
# A mode counts if at least this share of the weight goes to it.
_LEAST_WEIGHT = 1e-3


class Auto(Tuner):
    def __init__(self, target: Target) -> None:
        space = Space(target)
        self.blend, self.hamiltonian, self.coordinates = Blend(space), Hamiltonian(space), Coordinates(space)
        self.sweeps = [sweep for sweep in (Integers(space), Permutations(space)) if sweep.variables]
        self.fits = 0 < space.dimensions <= _MOST_FITTED
        super().__init__(space, [self.blend, self.hamiltonian, self.coordinates, *self.sweeps])

    def advance(self, notes: Notes, group: Group, rng: np.random.Generator) -> Trial | None:
        if self.fits and notes.sites is None:
            self._search(notes, group, rng)
            return None
        trial = self._next_trial(notes, group, rng)
        if trial is None:
            return min(notes.trials, key=lambda trial: (not trial.trusted, trial.diverged, trial.cost))
        self.pilot(trial, group).advance(rng, PIECE_WORK)
        return trial if trial.infinite else None

    def _search(self, notes: Notes, group: Group, rng: np.random.Generator) -> None:
        found = advance_search(
            notes.climbers or first_wave(group.starts, self.probe, rng), self.probe, rng, PIECE_WORK
        )
        notes.climbers, notes.sites = (None, found) if isinstance(found, Sites) else (found, None)

    def _next_trial(self, notes: Notes, group: Group, rng: np.random.Generator) -> Trial | None:
        """The mixture goes first, then each rival that may beat the best so far."""
        trials = notes.trials
        if not trials:
            trials.append(self._first_trial(notes.sites, group, rng))
        latest = trials[-1]
        if not (latest.ended or self._waits(latest)):
            return latest
        if rival := self._rival(trials):
            trials.append(self._rival_trial(rival, notes, group))
            return trials[-1]
        beaten = any(trial.trusted and not trial.diverged for trial in trials[1:])
        return None if trials[0].ended or beaten else trials[0]

    def _takes(self, trial: Trial, move: Move) -> bool:
        return self.moves.index(move) == trial.recipe[0]

    def _waits(self, trial: Trial) -> bool:
        crowded = self.space.dimensions > _FEW_DIMENSIONS
        return crowded and self._takes(trial, self.blend) and trial.rounds >= _FEW_ROUNDS and not trial.taken

    def _rival(self, trials: list[Trial]) -> Move | None:
        """The next local move whose best conceivable cost would repay trying it."""
        size, probe = self.space.dimensions, self.probe
        best = min((trial.cost for trial in trials if trial.trusted), default=np.inf) - _COMPILING / USUAL_ESS
        best -= sum(sweep.work({}, probe) for sweep in self.sweeps)
        # A gradient costs about three densities, and an effective draw at least two gradients.
        if size and best > 6 * probe.work * size**0.25 and probe.differentiable:
            if not any(self._takes(trial, self.hamiltonian) for trial in trials):
                return self.hamiltonian
            if trials[-1].trusted or trials[-1].diverged:
                return None
        untried = not any(self._takes(trial, self.coordinates) for trial in trials)
        return (
            self.coordinates if size > 1 and untried and best > 5 * self.coordinates.work({}, probe) else None
        )

    def _first_trial(self, sites: Sites | None, group: Group, rng: np.random.Generator) -> Trial:
        if sites is None:
            local = self.hamiltonian if self.probe.differentiable else self.coordinates
            return self.new_trial(
                [local] * bool(self.space.dimensions) + self.sweeps, self.at_starts(group), group
            )
        trial = self.new_trial([self.blend, *self.sweeps], self._around(sites, group, rng), group, sites)
        trial.modes, trial.length = max(int(sites.peaked.sum()), 1), 2 * trial.length
        return trial

    def _around(self, sites: Sites, group: Group, rng: np.random.Generator) -> Arrays:
        """Lanes at each site in turn, scattered by its shape wherever that keeps them near its height."""
        size, cheap = self.space.dimensions, self.probe.work < 2e4
        count = max(self.lanes(group), 32 if cheap else 16, 8 * -(-len(sites.mass) // 2))
        sites = sites.take(np.arange(count) % len(sites.mass))
        scattered = sites.centres + (sites.basis @ rng.standard_normal((count, size, 1)))[..., 0]
        points = self.probe.point(np.stack([sites.centres, scattered]), sites.position)
        drop = points["log_density"][0] - points["log_density"][1]
        return {
            name: value[(np.abs(drop) < 10 + 2 * size).astype(int), np.arange(count)]
            for name, value in points.items()
        }

    def _rival_trial(self, rival: Move, notes: Notes, group: Group) -> Trial:
        """It goes on from the first trial's lanes. Between modes, it keeps that one's jumps as well."""
        first = notes.trials[0]
        modes = first.modes
        lanes = max(self.lanes(group), min(8 * modes, first.lanes))
        trial = self.new_trial(
            [rival, *self.sweeps], {name: first.state[name][:lanes] for name in POINT}, group
        )
        trial.settings, trial.modes = first.settings | trial.settings, modes
        if modes > 1:
            trial.recipe = np.append(trial.recipe, self.moves.index(self.blend))
        return trial

    def count_modes(self, trial: Trial, notes: Notes) -> int:
        """The peaks that hold some of the mass. A peak's component keeps its place in the mixture."""
        if notes.sites is None or trial.modes == 1:
            return 1
        peaks = notes.sites.take(notes.sites.peaked)
        return int((peaks.mass - np.logaddexp.reduce(peaks.mass) > np.log(_LEAST_WEIGHT)).sum())


class AutoSpec(ProposalSpec):
    """Finds the target's modes, then picks and tunes the moves in burn-in. It suits every type of variable."""

    kind: Literal["auto"]
    example: ClassVar[dict[str, Any]] = {"target": {"name": "gamma", "params": {"shape": 2.43, "scale": 1}}}

    def build(self, target: Target, limits: Limits) -> Proposal:
        return Auto(target)
