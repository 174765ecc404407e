"""What `auto` decides: it tries moves from the cheapest to the surest, and keeps the first sound one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from hastings_sampler.adaptation.base import rounded
from hastings_sampler.adaptation.trajectories import HamiltonianAdaptation
from hastings_sampler.adaptation.walks import sweep_work
from hastings_sampler.chains.group import Group
from hastings_sampler.chains.proposal import Tuned
from hastings_sampler.chains.transition import Arrays, Transition
from hastings_sampler.fitting import importance
from hastings_sampler.fitting.labels import find_symmetry, holds
from hastings_sampler.fitting.laplace import Laplace
from hastings_sampler.fitting.multistart import (
    LOW_DIMENSIONS,
    MOST_FITTED,
    advance_search,
    diagonal_peaks,
    first_wave,
)
from hastings_sampler.fitting.oracle import Oracle
from hastings_sampler.moves.base import Move
from hastings_sampler.moves.coordinates import Componentwise
from hastings_sampler.moves.discrete import DiscreteSweep, discrete_sweeps
from hastings_sampler.moves.hamiltonian import Hamiltonian
from hastings_sampler.moves.independence import MixtureIndependence
from hastings_sampler.moves.nuts import Nuts
from hastings_sampler.moves.relabelling import RELABELLING, Relabelled
from hastings_sampler.structure.space import Space
from hastings_sampler.tuning.pilot import USUAL_ESS, most_work
from hastings_sampler.tuning.trial import Trial
from hastings_sampler.tuning.tuner import MOST_LANES, PIECE_WORK, Notes, Tuner

# A hierarchy's optimum is far from its mass, so past this many dimensions it isn't worth searching for.
_SEARCHED_HIERARCHY = 20
# A mixture may pass a neck by without a sign. In this many dimensions at most, its probe points find one.
_PROBED_DIMENSIONS = 3
# Windows without mixing after which a cheap move makes way: in general, and for a mixture of many dimensions.
_PATIENCE, _MIXTURE_PATIENCE = 8, 2
# In steps for an effective draw: a mixture that a gradient would improve on, and any move that is in trouble.
_LABOURED, _SLOW = 6, 25
# In counted operations, a job that could repay the compiling and tuning of a move in other coordinates.
_DEAR = 4e9
# Chance alone makes draws this many times as entangled in one system of coordinates as in another.
_CHANCE = 1.25
# Single-site walks need about this many sweeps to tune.
_LEAST_SWEEPS = 1000
# A density with less work than this gets more pilot lanes.
_CHEAP = 2e4
# Lanes that start this far below a peak, in logs for each dimension, will never reach the bulk.
_FAR = 1e6
# A mode counts if at least this share of the mass is in it.
_LEAST_MASS = 1e-3


@dataclass(frozen=True)
class _Moves:
    """Those of one system of coordinates."""

    independence: MixtureIndependence
    hamiltonian: Hamiltonian
    nuts: Nuts
    componentwise: Componentwise
    sweeps: list[DiscreteSweep]

    @classmethod
    def of(cls, space: Space) -> "_Moves":
        leads = MixtureIndependence(space), Hamiltonian(space), Nuts(space), Componentwise(space, spread=1.5)
        return cls(*leads, discrete_sweeps(space))

    def __iter__(self) -> Iterator[Move]:
        return iter((self.independence, self.hamiltonian, self.nuts, self.componentwise, *self.sweeps))


class Contest(Tuner):
    """`spaces` are the target's systems of coordinates, the likelier first."""

    def __init__(self, spaces: Sequence[Space]) -> None:
        self._systems = {space: _Moves.of(space) for space in spaces}
        super().__init__([move for moves in self._systems.values() for move in moves])
        most = _SEARCHED_HIERARCHY if len(spaces) > 1 else MOST_FITTED
        self.searches = 0 < self.space.dimensions <= most
        self._relabelled: dict[Transition, Transition] = {}
        # Its work isn't counted, as a worker that has found it already does none.
        self.symmetry = self._symmetry = cache(lambda: find_symmetry(self.oracle.uncounted()))

    def transition(self, tuning: Arrays) -> Transition:
        cycle = super().transition(tuning)
        if RELABELLING not in tuning or not (symmetry := self._symmetry()):
            return cycle
        return self._relabelled.setdefault(cycle, Relabelled(cycle.target, cycle, symmetry))

    def finish(self, trial: Trial, notes: Notes, group: Group) -> Tuned:
        """Lanes that were aligned show one labelling, so the chains must show the others."""
        tuned, added = super().finish(trial, notes, group), dict[str, Any]()
        symmetry = any(each.aligned for each in notes.trials) and self._symmetry()
        if symmetry and holds(symmetry, self.oracle, group.state["position"]):
            group.state["order"] = np.tile(np.arange(symmetry.labels), (len(group.chains), 1))
            group.tuning[RELABELLING] = np.array(min(2 / (1 + trial.autocorrelation_time), 1.0))
            added["switching_labels"] = symmetry.names
        if left_out := sum(each.left_out for each in notes.trials):
            added["mass_left_out"] = rounded(left_out)
        return replace(tuned, report=tuned.report | added)

    def advance(self, notes: Notes, group: Group, rng: np.random.Generator) -> Trial | None:
        if self.searches and notes.laplace is None:
            optimisers = notes.optimisers or first_wave(group, self.oracle, rng)
            found = advance_search(optimisers, self.oracle, rng, PIECE_WORK)
            notes.optimisers, notes.laplace = (None, found) if isinstance(found, Laplace) else (found, None)
            return None
        if not notes.trials and self._begins_at_starts(notes.laplace) and self.approaches(notes, group):
            return None
        trials = notes.trials
        waiting = [
            trial for trial in trials if self._is_open(trial) and not self._stands_aside(trial, trials)
        ]
        if not waiting and (move := self._next_move(notes)):
            trials.append(self._enter(move, notes, group, rng))
            return None
        trial = waiting[0] if waiting else self._best(trials)
        if trial.ended:
            return trial
        self.pilot(trial, group).advance(rng, PIECE_WORK)
        return None

    def _next_move(self, notes: Notes) -> Move | None:
        tried = {trial.move for trial in notes.trials}
        return next((move for move in self._worth_trying(notes) if move not in tried), None)

    def _worth_trying(self, notes: Notes) -> Iterator[Move]:
        """Each is asked for only once those before it have been tried."""
        (first, *others), laplace, trials = self._systems.values(), notes.laplace, notes.trials
        if not self.space.dimensions:
            yield first.sweeps[0]
            return
        if laplace and self._suits_mixture(laplace):
            yield first.independence
            if self._is_sound(trials[0]):
                return
        if self.oracle.differentiable:
            yield first.hamiltonian
            likelier = trials[int(self._has_mixture(trials))]
            if (
                others
                and self.count_modes(notes) == 1
                and (self._is_outshone(likelier) or not self._is_sound(likelier))
            ):
                yield others[0].hamiltonian
            best = self._best(trials)
            if not (
                self._is_sound(best) or (best.apart and not best.diverged and self.count_modes(notes) > 1)
            ):
                yield self._nuts_after(trials)
        affordable = _LEAST_SWEEPS * sweep_work(self.oracle) < most_work(self.oracle)
        if not trials or (affordable and self._is_stuck(trials)):
            yield first.componentwise

    def _has_mixture(self, trials: list[Trial]) -> bool:
        return bool(trials) and trials[0].adaptations[0].leaps

    def _suits_mixture(self, laplace: Laplace) -> bool:
        """One that lacked some modes would keep the chains to the others, and so hide the lack."""
        if laplace.incomplete or laplace.peaked.sum() > self._systems[self.space].independence.capacity:
            return False
        return self._has_shape(laplace) or not self.oracle.differentiable

    def _has_shape(self, laplace: Laplace) -> bool:
        return bool(self.space.dimensions <= LOW_DIMENSIONS or laplace.peaked[0] or laplace.peaked.sum() > 1)

    def _begins_at_starts(self, laplace: Laplace | None) -> bool:
        """Where the mass is not at the top, as in a hierarchical model, optima may lie far down its necks."""
        return not (laplace and (laplace.highest or self._has_shape(laplace))) and self.oracle.differentiable

    def rival(self, trial: Trial) -> Oracle | None:
        (first, *others), is_dear = self._systems, trial.cost * USUAL_ESS > _DEAR
        if not (others and trial.modes == 1 and isinstance(trial.move, Hamiltonian)):
            return None
        if trial.move.space is first:
            return self.oracles[others[0]] if is_dear else None
        return self.oracles[first] if first.non_centred else None

    def _is_outshone(self, trial: Trial) -> bool:
        return trial.move.space is self.space and trial.entanglement > _CHANCE

    def _hides_neck(self, trial: Trial) -> bool:
        """Centred trajectories can miss a neck and not diverge, so their draws must clearly favour them."""
        return trial.move.space is not self.space and trial.entanglement > 1 / _CHANCE

    def _is_open(self, trial: Trial) -> bool:
        return bool(trial.taken) or not (trial.ended or self._makes_way(trial))

    def _stands_aside(self, trial: Trial, trials: list[Trial]) -> bool:
        """One that is outshone goes on only if the other coordinates turn out to be no better."""
        return self._is_outshone(trial) and all(
            self._is_open(other) or (self._is_sound(other) and self._standing(other) < self._standing(trial))
            for other in trials[trials.index(trial) + 1 :][:1]
        )

    def _makes_way(self, trial: Trial) -> bool:
        """Whether a cheap move has shown that it won't do."""
        move, slow = trial.move, trial.autocorrelation_time > _LABOURED
        if isinstance(move, MixtureIndependence) and self.space.dimensions > LOW_DIMENSIONS:
            return trial.windows >= _MIXTURE_PATIENCE and (slow or trial.largest_weight > importance.HIGH)
        if isinstance(move, Nuts):
            return trial.windows >= _PATIENCE and trial.walled
        if isinstance(learnt := trial.adaptations[0], HamiltonianAdaptation) and learnt.level > 1:
            return True
        about_to_mix = trial.trusted or _LABOURED * trial.autocorrelation_time < trial.length
        patience = trial.windows - trial.rises >= _PATIENCE or trial.windows >= 3 * _PATIENCE
        return isinstance(move, MixtureIndependence | Hamiltonian) and patience and not about_to_mix

    def _is_sound(self, trial: Trial) -> bool:
        mixes = trial.trusted and trial.autocorrelation_time < _SLOW
        return trial.ended and mixes and not self._is_flawed(trial)

    def _is_flawed(self, trial: Trial) -> bool:
        return trial.flawed or self._hides_neck(trial)

    def _is_stuck(self, trials: list[Trial]) -> bool:
        """What makes trajectories diverge would trouble single-site walks too, and without showing."""
        best = self._best(trials)
        if self.space.dimensions == 1 or any(trial.diverged and not trial.walled for trial in trials):
            return False
        return best.walled or not best.trusted or best.autocorrelation_time > _SLOW

    def _nuts_after(self, trials: list[Trial]) -> Move:
        tried = [each for each in trials if isinstance(each.move, Hamiltonian) and not self._hides_neck(each)]
        return self._systems[min(tried, key=self._standing).move.space].nuts

    def _standing(self, trial: Trial) -> tuple[bool, bool, float]:
        """The least is the best."""
        return not trial.trusted, self._is_flawed(trial), trial.cost

    def _best(self, trials: list[Trial]) -> Trial:
        """Where a neck has shown itself, only the sampler that can enter it will do."""
        sound = [trial for trial in trials if self._is_sound(trial)]
        if self.space.dimensions <= _PROBED_DIMENSIONS:
            return min(sound or trials, key=self._standing)
        if any(trial.diverged for trial in trials):
            sound = [trial for trial in sound if not isinstance(trial.move, MixtureIndependence)]
        surest = [trial for trial in trials if isinstance(trial.move, Nuts | Componentwise)]
        return min(sound or surest or trials[-1:], key=self._standing)

    def at_starts(self, group: Group) -> Arrays:
        """Some go to the diagonal's peaks, if those are far higher, or mirrored modes that go unsearched."""
        lanes = super().at_starts(group)
        if not self.space.dimensions:
            return lanes
        free, position, heights = diagonal_peaks(group.starts, self.oracle, self.space.dimensions)
        count = min(len(free), len(lanes["free"]) // 2)
        lost = heights.max(initial=-np.inf) > lanes["log_density"].max() + _FAR * self.space.dimensions
        if not (lost or (count > 1 and not self.searches)):
            return lanes
        found = self.oracle.point(free[:count], position[:count])
        return {name: np.concatenate([found[name], value[count:]]) for name, value in lanes.items()}

    def _enter(self, move: Move, notes: Notes, group: Group, rng: np.random.Generator) -> Trial:
        """A local move goes on from the best trial's lanes. Between modes, it keeps the mixture too."""
        laplace, trials = notes.laplace, notes.trials
        moves = [move, *(sweep for sweep in self._systems[move.space].sweeps if sweep is not move)]
        modes = max(int(laplace.peaked.sum()), 1) if laplace else 1
        if laplace and isinstance(move, MixtureIndependence):
            trial = self.new_trial(moves, self._around(laplace, group, rng), laplace)
            return replace(trial, modes=modes, length=2 * trial.length)
        count = max(self.lanes(group), min(8 * modes, MOST_LANES))
        if trials:
            usable = [trial for trial in trials if trial.move.space is move.space or self._hides_neck(trial)]
            earlier = (usable or trials)[-1]
            lanes, oracle = earlier.points(count), self.oracles[move.space]
            if earlier.move.space is not move.space:
                lanes = oracle.point(oracle.free(lanes["position"]), lanes["position"])
        elif laplace and not self._begins_at_starts(laplace):
            lanes = {name: a[:count] for name, a in self._around(laplace, group, rng).items()}
        else:
            lanes = self.first_lanes(notes, group)
        trial = replace(self.new_trial(moves, lanes), modes=modes)
        if modes > 1 and self._has_mixture(trials) and move.space is self.space and not self._symmetry():
            trial.recipe = np.append(trial.recipe, trials[0].recipe[0])
            trial.adaptations.append(replace(trials[0].adaptations[0]))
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

    def count_modes(self, notes: Notes, chosen: Trial | None = None) -> int:
        """In many dimensions Laplace's masses are rough, and lanes from all the modes know better."""
        if chosen and chosen.trusted and not chosen.leaps and self.space.dimensions > LOW_DIMENSIONS:
            return 1
        if notes.laplace is None or not notes.laplace.peaked.any():
            return 1
        mass = notes.laplace.mass[notes.laplace.peaked]
        return int((mass - np.logaddexp.reduce(mass) > np.log(_LEAST_MASS)).sum())
