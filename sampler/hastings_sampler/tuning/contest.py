"""Searches for a target's modes, tries the moves that may suit it, and keeps the cheapest."""

from dataclasses import replace

import numpy as np

from hastings_sampler.chains.group import Group
from hastings_sampler.chains.transition import Arrays
from hastings_sampler.fitting import importance
from hastings_sampler.fitting.laplace import Laplace
from hastings_sampler.fitting.multistart import (
    LOW_DIMENSIONS,
    MOST_FITTED,
    advance_search,
    diagonal_peaks,
    first_wave,
)
from hastings_sampler.moves.base import Move
from hastings_sampler.moves.coordinates import Componentwise
from hastings_sampler.moves.discrete import discrete_sweeps
from hastings_sampler.moves.hamiltonian import Hamiltonian
from hastings_sampler.moves.independence import MixtureIndependence
from hastings_sampler.structure.space import Space
from hastings_sampler.tuning.trial import TUNING_SHARE, USUAL_ESS, Trial, most_work
from hastings_sampler.tuning.tuner import MOST_LANES, PIECE_WORK, Notes, Tuner

# Past this many dimensions, a mixture is of use only if it can begin from a peak.
_MOST_REFITTED = 30
# A trial that doesn't mix after so many windows lets its rivals begin. A mixture has fewer, unless the
# dimensions are low enough for more components to be a sure cure.
_PATIENT_WINDOWS, _FEW_WINDOWS = 8, 2
# In steps for an effective draw: a mixture that needs no rival, and one that is in trouble.
_BRISK, _LABOURED = 3, 6
# What it costs to compile a rival, in counted operations.
_COMPILING = 2e8
# Single-site walks take about this many sweeps for an effective draw at best, and this many to tune.
_SLOW, _LEAST_SWEEPS = 10, 1000
# In this many dimensions at most, a mixture's probe points can be trusted to find a narrow neck.
_PROBED_DIMENSIONS = 3
# A density with less work than this gets more pilot lanes.
_CHEAP = 2e4
# A mode counts if at least this share of the mass is in it.
_LEAST_MASS = 1e-3


class Contest(Tuner):
    """Between a fitted mixture, Hamiltonian moves and single-site walks. Each is tried only if it may win."""

    def __init__(self, space: Space) -> None:
        self._independence, self._hamiltonian = MixtureIndependence(space), Hamiltonian(space)
        self._coordinates, self._sweeps = Componentwise(space, spread=1.5), discrete_sweeps(space)
        super().__init__(space, [self._independence, self._hamiltonian, self._coordinates, *self._sweeps])

    def advance(self, notes: Notes, group: Group, rng: np.random.Generator) -> Trial | None:
        if notes.laplace is None and 0 < self.space.dimensions <= MOST_FITTED:
            optimisers = notes.optimisers or first_wave(group, self.oracle, rng)
            found = advance_search(optimisers, self.oracle, rng, PIECE_WORK)
            notes.optimisers, notes.laplace = (None, found) if isinstance(found, Laplace) else (found, None)
            return None
        if not notes.trials and self._begins_at_starts(notes.laplace) and self.approaches(notes, group):
            return None
        trial = self._next_trial(notes, group, rng)
        if trial is None:
            return _best(self._credible(notes.trials))
        self.pilot(trial, group).advance(rng, PIECE_WORK)
        return None

    def at_starts(self, group: Group) -> Arrays:
        """Where there is no search, lanes at the diagonal's peaks at least let R-hat see mirrored modes."""
        lanes = super().at_starts(group)
        if self.space.dimensions > MOST_FITTED:
            free, position, _ = diagonal_peaks(group.starts, self.oracle, self.space.dimensions)
            if (count := min(len(free), len(lanes["free"]) // 2)) > 1:
                found = self.oracle.point(free[:count], position[:count])
                return {name: np.concatenate([found[name], value[count:]]) for name, value in lanes.items()}
        return lanes

    def _next_trial(self, notes: Notes, group: Group, rng: np.random.Generator) -> Trial | None:
        """One that is doing well, or else a new one that may win, or else the one that has had least work."""
        trials = self._credible(notes.trials)
        running = [trial for trial in trials if trial.taken or not (trial.ended or _is_beaten(trial, trials))]
        for trial in running:
            if trial.taken or not self._struggles(trial):
                return trial
        for move in self._entrants(notes.laplace):
            if not any(self._leads(move, trial) for trial in notes.trials) and self._may_win(move, trials):
                notes.trials.append(self._enter(move, notes, group, rng))
                return notes.trials[-1]
        return min(running, key=lambda trial: trial.spent, default=None)

    def _has_neck(self, trials: list[Trial]) -> bool:
        """Whether trajectories diverge, in more dimensions than a mixture's probe points can search."""
        return self.space.dimensions > _PROBED_DIMENSIONS and any(trial.diverged for trial in trials)

    def _credible(self, trials: list[Trial]) -> list[Trial]:
        """Independent candidates would pass a neck by, and seem to mix well."""
        return [
            trial
            for trial in trials
            if not (self._leads(self._independence, trial) and self._has_neck(trials))
        ]

    def _begins_at_starts(self, laplace: Laplace | None) -> bool:
        """Where the mass is not at the top, as in a hierarchical model, optima may lie far down its necks."""
        return self._favours_gradients(laplace) and not (laplace and laplace.highest)

    def _favours_gradients(self, laplace: Laplace | None) -> bool:
        if laplace and (
            self.space.dimensions <= LOW_DIMENSIONS or laplace.peaked[0] or laplace.peaked.sum() > 1
        ):
            return False
        return self.oracle.differentiable

    def _entrants(self, laplace: Laplace | None) -> list[Move]:
        """The moves that may lead a trial, the most promising first."""
        if not self.space.dimensions:
            return self._sweeps[:1]
        if laplace is None:
            return [self._hamiltonian, self._coordinates]
        if laplace.incomplete or laplace.peaked.sum() > self._independence.capacity:
            # A mixture that lacked some modes would keep the chains to the others, and so hide the lack.
            return [self._coordinates, self._hamiltonian]
        if self._favours_gradients(laplace):
            return [self._hamiltonian, self._independence, self._coordinates]
        return [self._independence, self._hamiltonian, self._coordinates]

    def _leads(self, move: Move, trial: Trial) -> bool:
        return bool(self.moves.index(move) == trial.recipe[0])

    def _struggles(self, trial: Trial) -> bool:
        if self._leads(self._independence, trial) and self.space.dimensions > LOW_DIMENSIONS:
            return trial.windows >= _FEW_WINDOWS and (
                trial.autocorrelation_time > _LABOURED or trial.largest_weight > importance.HIGH
            )
        about_to_mix = trial.trusted or _LABOURED * trial.autocorrelation_time < trial.length
        return trial.windows - trial.rises >= _PATIENT_WINDOWS and not about_to_mix

    def _may_win(self, move: Move, trials: list[Trial]) -> bool:
        if trials and not (self._may_follow(move, trials) and self._may_undercut(move, _best(trials))):
            return False
        return move is not self._hamiltonian or self.oracle.differentiable

    def _may_follow(self, move: Move, trials: list[Trial]) -> bool:
        """Whether what the trials have shown leaves a place for this move."""
        if move is not self._coordinates:
            return move is not self._independence or not (
                self._has_neck(trials) or self.space.dimensions > _MOST_REFITTED
            )
        best, latest = _best(trials), trials[-1]
        if self.space.dimensions == 1 or _LEAST_SWEEPS * move.work({}, self.oracle) > most_work(self.oracle):
            return False
        if not best.trusted:
            return latest.ended or latest.windows - latest.rises >= 2 * _FEW_WINDOWS
        # What troubles the others would trouble single-site walks too, and without showing.
        return (
            best.autocorrelation_time >= _SLOW
            and not best.flawed
            and not any(trial.diverged for trial in trials)
        )

    def _may_undercut(self, move: Move, best: Trial) -> bool:
        if not best.trusted or best.flawed:
            return True
        if self._leads(self._independence, best) and best.autocorrelation_time < _BRISK:
            return False
        return best.cost > self._least_cost(move) + (_COMPILING / USUAL_ESS if best.ended else 0)

    def _least_cost(self, move: Move) -> float:
        """About the fewest counted operations that an effective draw could take with this move."""
        size, density = self.space.dimensions, self.oracle.work
        sweeps = sum(sweep.work({}, self.oracle) for sweep in self._sweeps)
        if move is self._hamiltonian:
            # A gradient costs about three densities, and an effective draw a few gradients.
            return sweeps + 6 * (density + 20 * size) * float(size**0.25)
        steps = _SLOW if move is self._coordinates else 2 + size / 4
        return steps * (sweeps + move.work({"components": np.array(1)}, self.oracle))

    def _enter(self, move: Move, notes: Notes, group: Group, rng: np.random.Generator) -> Trial:
        """A local move goes on from the best trial's lanes. Between modes, it keeps the mixture too."""
        laplace, moves = notes.laplace, [move, *(sweep for sweep in self._sweeps if sweep is not move)]
        at_laplace = move is self._independence or not self._begins_at_starts(laplace)
        lanes = (
            self._around(laplace, group, rng) if laplace and at_laplace else self.first_lanes(notes, group)
        )
        modes = max(int(laplace.peaked.sum()), 1) if laplace else 1
        if move is self._independence:
            trial = self.new_trial(moves, lanes, group, laplace)
            return replace(trial, modes=modes, length=2 * trial.length)
        count = max(self.lanes(group), min(8 * modes, MOST_LANES))
        lanes = (
            _best(notes.trials).points(count) if notes.trials else {n: a[:count] for n, a in lanes.items()}
        )
        trial = replace(self.new_trial(moves, lanes, group), modes=modes)
        if modes > 1 and notes.trials and self._leads(self._independence, notes.trials[0]):
            trial.recipe = np.append(trial.recipe, self.moves.index(self._independence))
            trial.settings = notes.trials[0].settings | trial.settings
        return trial

    def _around(self, laplace: Laplace, group: Group, rng: np.random.Generator) -> Arrays:
        """Lanes drawn from each approximation in turn, or at its centre if a draw falls far below that."""
        size, least = self.space.dimensions, max(self.lanes(group), 32 if self.oracle.work < _CHEAP else 16)
        lanes = np.arange(least if self.space.held else max(least, 8 * -(-len(laplace.mass) // 2)))
        laplace = laplace.take(lanes % len(laplace.mass))
        scattered = laplace.centres + (laplace.basis @ rng.standard_normal((len(lanes), size, 1)))[..., 0]
        points = self.oracle.point(np.stack([laplace.centres, scattered]), laplace.position)
        near = np.abs(points["log_density"][0] - points["log_density"][1]) < 10 + 2 * size
        return {name: value[near.astype(int), lanes] for name, value in points.items()}

    def count_modes(self, notes: Notes) -> int:
        if notes.laplace is None or not notes.laplace.peaked.any():
            return 1
        mass = notes.laplace.mass[notes.laplace.peaked]
        return int((mass - np.logaddexp.reduce(mass) > np.log(_LEAST_MASS)).sum())


def _best(trials: list[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.rank)


def _is_beaten(trial: Trial, trials: list[Trial]) -> bool:
    """Whether another has ended so well that this one isn't worth more work."""
    bar = min((t.cost * (10 if t.flawed else 1) for t in trials if t.ended and t.trusted), default=np.inf)
    # A mixture that has high weights to cover can only grow dearer.
    behind = trial.cost > (1.3 if trial.largest_weight > importance.HIGH else 3) * bar
    return trial.spent > TUNING_SHARE * USUAL_ESS * bar or (behind and trial.windows >= _FEW_WINDOWS)
