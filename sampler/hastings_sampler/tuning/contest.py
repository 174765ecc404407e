"""Searches for a target's modes, tries the moves that may suit it, and keeps the cheapest."""

import numpy as np

from hastings_sampler.chains.group import Group
from hastings_sampler.moves.base import Move
from hastings_sampler.moves.blend import Blend
from hastings_sampler.moves.hamiltonian import Hamiltonian
from hastings_sampler.moves.space import Space
from hastings_sampler.moves.sweeps import Coordinates, Integers, Permutations
from hastings_sampler.proposals.base import Arrays
from hastings_sampler.tuning import traps
from hastings_sampler.tuning.modes import Sites
from hastings_sampler.tuning.search import advance_search, first_wave
from hastings_sampler.tuning.trial import TUNING_SHARE, USUAL_ESS, Trial, most_work
from hastings_sampler.tuning.tuner import MOST_LANES, PIECE_WORK, Notes, Tuner

# Past this many dimensions, full covariances cost too much to find and to use.
_MOST_FITTED = 160
# A trial that doesn't mix after so many rounds lets its rivals begin. A mixture has fewer, unless the
# dimensions are low enough for more components to be a sure cure.
_PATIENT_ROUNDS, _FEW_ROUNDS, _LOW_DIMENSIONS = 8, 2, 5
# What it costs to compile a rival, in counted operations, and the steps for an effective draw that need none.
_COMPILING, _BRISK = 2e8, 3
# Single-site walks take about this many sweeps for an effective draw at best, and this many to tune.
_SLOW, _LEAST_SWEEPS = 10, 1000
# A density with less work than this gets more pilot lanes.
_CHEAP = 2e4
# A mode counts if at least this share of the mass is in it.
_LEAST_MASS = 1e-3


class Contest(Tuner):
    """A fitted mixture goes first. Hamiltonian moves and single-site walks follow, each only if it may win."""

    def __init__(self, space: Space) -> None:
        self._blend, self._hamiltonian, self._coordinates = (
            Blend(space),
            Hamiltonian(space),
            Coordinates(space),
        )
        self._sweeps = [sweep for sweep in (Integers(space), Permutations(space)) if sweep.variables]
        super().__init__(space, [self._blend, self._hamiltonian, self._coordinates, *self._sweeps])

    def advance(self, notes: Notes, group: Group, rng: np.random.Generator) -> Trial | None:
        if notes.sites is None and 0 < self.space.dimensions <= _MOST_FITTED:
            climbers = notes.climbers or first_wave(group, self.probe, rng)
            found = advance_search(climbers, self.probe, rng, PIECE_WORK)
            notes.climbers, notes.sites = (None, found) if isinstance(found, Sites) else (found, None)
            return None
        if not notes.trials:
            notes.trials.append(self._first_trial(notes.sites, group, rng))
        trial = self._next_trial(notes.trials, group)
        if trial is None:
            return min(notes.trials, key=lambda trial: trial.rank)
        self.pilot(trial, group).advance(rng, PIECE_WORK)
        return trial if trial.infinite else None

    def _next_trial(self, trials: list[Trial], group: Group) -> Trial | None:
        running = [trial for trial in trials if trial.taken or not (trial.ended or _is_beaten(trial, trials))]
        for trial in running:
            if trial.taken or not self._struggles(trial):
                return trial
        if rival := self._rival(trials):
            trials.append(self._rival_trial(rival, trials, group))
            return trials[-1]
        return min(running, key=lambda trial: trial.spent, default=None)

    def _leads(self, move: Move, trial: Trial) -> bool:
        return self.moves.index(move) in trial.recipe[:1]

    def _struggles(self, trial: Trial) -> bool:
        if self._leads(self._blend, trial) and self.space.dimensions > _LOW_DIMENSIONS:
            return trial.rounds >= _FEW_ROUNDS and (trial.slowness > 2 * _BRISK or trial.trap > traps.SHALLOW)
        return trial.rounds >= _PATIENT_ROUNDS and not trial.trusted

    def _rival(self, trials: list[Trial]) -> Move | None:
        """An untried local move that may beat the best trial so far."""
        best = min(trials, key=lambda trial: trial.rank)
        if not self.space.dimensions or (best.trusted and not best.flawed and best.slowness < _BRISK):
            return None
        for move, may_beat in (
            (self._hamiltonian, self._gradients_may_beat),
            (self._coordinates, self._sweeps_may_beat),
        ):
            if not any(self._leads(move, trial) for trial in trials) and may_beat(best, trials):
                return move
        return None

    def _gradients_may_beat(self, best: Trial, trials: list[Trial]) -> bool:
        """A gradient costs about three densities, and an effective draw about three gradients."""
        least = 9 * self.probe.work * self.space.dimensions**0.25
        least += sum(sweep.work({}, self.probe) for sweep in self._sweeps)
        least += _COMPILING / USUAL_ESS if best.ended else 0
        return (not best.trusted or best.flawed or best.cost > least) and self.probe.differentiable

    def _sweeps_may_beat(self, best: Trial, trials: list[Trial]) -> bool:
        """A narrow neck that made trajectories diverge would trouble this move too, and without showing."""
        sweep = self._coordinates.work({}, self.probe)
        if self.space.dimensions == 1 or _LEAST_SWEEPS * sweep > most_work(self.probe):
            return False
        if not best.trusted:
            return trials[-1].ended or trials[-1].rounds >= 2 * _FEW_ROUNDS
        slow = best.slowness > _SLOW and best.cost > _SLOW * sweep
        return slow and best.ended and not best.flawed and not any(trial.diverged for trial in trials)

    def _first_trial(self, sites: Sites | None, group: Group, rng: np.random.Generator) -> Trial:
        """A mixture that lacked some of the modes would keep the chains to the others, and hide the lack."""
        lanes = self.at_starts(group) if sites is None else self._around(sites, group, rng)
        if sites is None or sites.incomplete or sites.peaked.sum() > self._blend.capacity:
            local = self._hamiltonian if sites is None and self.probe.differentiable else self._coordinates
            moves = [local, *self._sweeps] if self.space.dimensions else self._sweeps
            return self.new_trial(moves, {name: a[:MOST_LANES] for name, a in lanes.items()}, group)
        trial = self.new_trial([self._blend, *self._sweeps], lanes, group, sites)
        trial.modes, trial.length = max(int(sites.peaked.sum()), 1), 2 * trial.length
        return trial

    def _around(self, sites: Sites, group: Group, rng: np.random.Generator) -> Arrays:
        """Lanes at each site in turn, scattered by its shape wherever that keeps them near its height."""
        size, least = self.space.dimensions, max(self.lanes(group), 32 if self.probe.work < _CHEAP else 16)
        lanes = np.arange(least if self.space.held else max(least, 8 * -(-len(sites.mass) // 2)))
        sites = sites.take(lanes % len(sites.mass))
        scattered = sites.centres + (sites.basis @ rng.standard_normal((len(lanes), size, 1)))[..., 0]
        points = self.probe.point(np.stack([sites.centres, scattered]), sites.position)
        near = np.abs(points["log_density"][0] - points["log_density"][1]) < 10 + 2 * size
        return {name: value[near.astype(int), lanes] for name, value in points.items()}

    def _rival_trial(self, rival: Move, trials: list[Trial], group: Group) -> Trial:
        """It goes on from the first trial's lanes. Between modes, it keeps that one's jumps as well."""
        first = trials[0]
        state = first.points(max(self.lanes(group), min(8 * first.modes, MOST_LANES)))
        trial = self.new_trial([rival, *self._sweeps], state, group)
        if first.modes > 1:
            trial.recipe = np.append(trial.recipe, self.moves.index(self._blend))
            trial.settings, trial.modes = first.settings | trial.settings, first.modes
        return trial

    def count_modes(self, notes: Notes) -> int:
        if notes.sites is None or not notes.sites.peaked.any():
            return 1
        mass = notes.sites.mass[notes.sites.peaked]
        return int((mass - np.logaddexp.reduce(mass) > np.log(_LEAST_MASS)).sum())


def _is_beaten(trial: Trial, trials: list[Trial]) -> bool:
    """Whether another has ended so well that this one isn't worth more work."""
    bar = min((t.cost * (10 if t.flawed else 1) for t in trials if t.ended and t.trusted), default=np.inf)
    margin = 1.3 if trial.trap > traps.SHALLOW else 3
    return trial.spent > TUNING_SHARE * USUAL_ESS * bar or (
        trial.rounds >= _FEW_ROUNDS and trial.cost > margin * bar
    )
