"""Tunes one cycle of moves on pilot chains, in windows that grow until more tuning wouldn't pay."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hastings_sampler.chains.stepper import Stepper
from hastings_sampler.chains.transition import TALLIES, Arrays
from hastings_sampler.fitting import evidence, importance
from hastings_sampler.fitting.labels import aligned, holds, parts_modes
from hastings_sampler.fitting.metric import entanglement
from hastings_sampler.fitting.oracle import CALL_WORK, ELEMENT_WORK, Oracle
from hastings_sampler.fitting.runaway import check_within_reach
from hastings_sampler.fitting.window import Window
from hastings_sampler.graph import Array
from hastings_sampler.moves.base import BELOW_POLES, CEILING, LEARNING_RATE, Cycle
from hastings_sampler.structure.symmetry import Symmetry
from hastings_sampler.tuning.trial import FIRST_WINDOW, POINT, Trial

# Tuning never reads the job's goal. It weighs its own cost against that of this many effective draws.
USUAL_ESS = 10_000
# It ends once it has cost this share of them, or once this many windows have made them no cheaper.
TUNING_SHARE, _PATIENCE, _PROGRESS = 0.25, 2, 0.85
# A window shows how well the moves mix only if each lane gets this many effective draws in it.
_TELLING_ESS = 5
# Where no window does, it ends at this much work, or this many evaluations of the density if that is more.
_MOST_WORK, _MOST_EVALUATIONS, _MOST_WINDOWS = 1e10, 5e5, 100
_GROWTH = 1.6
# In counted operations, a window whose steps cost little more than learning from them.
_CHEAP_WINDOW = 2e7
# Lanes that are still apart after a window of this many steps will stay so.
_LONG_WINDOW = 500
# A window keeps at most this many draws of each lane, and this many values of all lanes.
_MOST_DRAWS, _MOST_VALUES, _FEWEST_DRAWS = 256, 1 << 20, 16
# Systems of coordinates are compared on this many draws.
_COMPARED_DRAWS = 128


def most_work(oracle: Oracle) -> float:
    return max(_MOST_WORK, _MOST_EVALUATIONS * oracle.work)


@dataclass(frozen=True)
class Pilot:
    """Advances a trial. It holds nothing that a checkpoint needs."""

    trial: Trial
    cycle: Cycle
    stepper: Stepper
    oracle: Oracle
    keys: Array
    # Gives the labels that may switch, if lanes are free to leave the modes that they are in.
    symmetry: Callable[[], Symmetry | None] | None
    # That of another system of coordinates, if one is to be compared.
    rival: Oracle | None

    @property
    def _thin(self) -> int:
        values = self.trial.lanes * self.cycle.target.dimensions
        return math.ceil(self.trial.length / max(min(_MOST_DRAWS, _MOST_VALUES // values), _FEWEST_DRAWS))

    def advance(self, rng: np.random.Generator, work: float) -> None:
        """Takes steps for about this much work at most, and learns from the window if they complete it."""
        trial, before = self.trial, self.oracle.spent
        if not trial.taken:
            trial.state, trial.record = self.fresh_state(), {}
        self._take_steps(max(int(work / (trial.lanes * trial.step_work)), 1))
        if trial.taken >= trial.length:
            self._end_window(rng)
        trial.spent += self.oracle.spent - before

    def fresh_state(self) -> Arrays:
        """The lanes where they are, under the trial's settings, with their tallies at zero."""
        state = {name: self.trial.state[name] for name in POINT}
        for adaptation in self.trial.adaptations:
            state |= adaptation.resume(state)
        return state | dict.fromkeys(TALLIES, np.zeros(self.trial.lanes))

    def _take_steps(self, most: int) -> None:
        trial, thin = self.trial, self._thin
        due = thin - trial.taken % thin
        draws = max(min(most, trial.length - trial.taken) // thin, 1) if due == thin else 1
        stride = min(due, most)
        settings = trial.settings | {LEARNING_RATE: np.array(min(FIRST_WINDOW / trial.length, 1.0) ** 0.75)}
        settings[CEILING] = np.array(BELOW_POLES)
        trial.state, record = self.stepper.run(
            trial.state,
            self.keys,
            settings,
            first_step=trial.earlier_steps + trial.taken,
            draws=draws,
            thin=stride,
        )
        trial.taken += draws * stride
        self.oracle.spent += CALL_WORK + trial.lanes * draws * stride * trial.step_work
        if stride == due:
            kept = trial.record
            trial.record = {n: np.concatenate([kept[n], a], axis=1) if kept else a for n, a in record.items()}

    def _window(self) -> Window:
        trial, space = self.trial, self.cycle.space
        kept = {name: np.ascontiguousarray(a[:, a.shape[1] // 5 :]) for name, a in trial.record.items()}
        draws = kept["draws"]
        free, log_densities = kept.get("free", draws[..., :0]), kept.get("free log density", draws[..., -1])
        self.oracle.spent += 2 * CALL_WORK + 20 * ELEMENT_WORK * draws.size
        steps = trial.lanes * trial.taken
        return Window(
            space, free, draws, log_densities, trial.state, steps, trial.windows, trial.widths, trial.modes
        )

    def _aligned(self, window: Window) -> Window:
        """The window with all lanes in one labelling, if they don't mix and labels can switch."""
        trial = self.trial
        if not (self.symmetry and trial.stays_in_mode) or window.ess >= _TELLING_ESS * trial.lanes:
            return window
        symmetry, positions = self.symmetry(), trial.state["position"]
        if not symmetry or not all(test(symmetry, self.oracle, positions) for test in (holds, parts_modes)):
            return window
        ends = np.column_stack([trial.state["position"], trial.state["declared_density"]])
        draws = aligned(symmetry, np.concatenate([window.draws, ends[:, None]], axis=1))
        free = self.oracle.free(draws[..., :-1].reshape(-1, symmetry.target.dimensions))
        free = free.reshape(*draws.shape[:2], -1)
        trial.state, trial.aligned = trial.state | self.oracle.point(free[:, -1], draws[:, -1, :-1]), True
        return replace(window, free=free[:, :-1], draws=draws[:, :-1], state=trial.state)

    def _stand_ins(self, window: Window, rng: np.random.Generator) -> Array:
        """For each lane, itself or, if it is stuck where there is next to no mass, one of the others."""
        trial, lanes = self.trial, np.arange(self.trial.lanes)
        if not trial.adaptations[0].follows_gradient:
            return lanes
        lost, (_, draws, size) = window.lost, window.free.shape
        weighable = self.symmetry and trial.modes > 1 and draws > 2 * size and not window.space.held
        if weighable and not (trial.leaps or trial.trusted or window.rising) and window.apart:
            light, share = evidence.light_lanes(window, self.oracle, rng, trial.left_out)
            lost, trial.left_out = light if light.any() else lost, trial.left_out + share
        lanes[lost] = np.resize(lanes[~lost], lost.sum())
        return lanes

    def _end_window(self, rng: np.random.Generator) -> None:
        trial, window, adaptations = self.trial, self._aligned(self._window()), self.trial.adaptations
        check_within_reach(window, self.oracle)
        for adaptation in adaptations:
            adaptation.observe(window)
        # A second move would free a chain from the first one's high weights.
        trial.largest_weight = adaptations[0].largest_weight(window, rng) if len(adaptations) == 1 else 0.0
        self._measure(window)
        trial.entanglement = self._compared(window)
        stand_ins = self._stand_ins(window, rng)
        unsettled = window.drifting or bool((stand_ins != np.arange(trial.lanes)).any())
        trial.apart = not (trial.trusted or unsettled) and trial.length > _LONG_WINDOW and window.apart
        trial.ended = trial.apart or self._is_good_enough(window) or self._is_out_of_work(unsettled)
        trial.earlier_steps, trial.taken, trial.record = trial.earlier_steps + trial.taken, 0, {}
        trial.windows, trial.rises, trial.widths = (
            trial.windows + 1,
            trial.rises + window.rising,
            window.widths,
        )
        if not trial.ended:
            for adaptation in adaptations:
                adaptation.learn(window, rng)
            trial.state = {name: trial.state[name][stand_ins] for name in POINT}
            trial.length = trial.length if window.drifting else self._longer()

    def _longer(self) -> int:
        """Divergences are rare, and without them a thin tail is undersampled. So steps that can show them are
        taken for as long as they come cheaply."""
        trial = self.trial
        cheap = min(_CHEAP_WINDOW / (trial.lanes * trial.step_work), 0.8 * _LONG_WINDOW)
        return int(max(trial.length * _GROWTH, cheap * trial.adaptations[0].follows_gradient))

    def _measure(self, window: Window) -> None:
        trial = self.trial
        trial.autocorrelation_time = trial.lanes * window.draws.shape[1] * self._thin / window.ess
        trial.cost = trial.step_work * trial.autocorrelation_time
        trial.trusted = window.ess >= _TELLING_ESS * trial.lanes and not window.drifting
        trial.diverged = window.total("divergences") > 0
        trial.walled = "walls" in window.state and window.total("walls") > window.steps / 2
        if self._is_content(window):
            trial.stale = 0 if trial.cost < _PROGRESS * trial.best_cost else trial.stale + 1
            trial.best_cost = min(trial.cost, trial.best_cost)

    def _compared(self, window: Window) -> float:
        def measured(oracle: Oracle) -> float:
            position = window.rows(window.draws, _COMPARED_DRAWS)[:, :-1]
            free = oracle.free(position)
            return entanglement(free, oracle.gradient(free, position))

        if self.rival is None or window.drifting or not window.windows:
            return 0.0
        return float(np.divide(measured(self.oracle), measured(self.rival)))

    def _is_content(self, window: Window) -> bool:
        return self.trial.trusted and all(each.is_content(window) for each in self.trial.adaptations)

    def _is_good_enough(self, window: Window) -> bool:
        trial = self.trial
        if not self._is_content(window):
            return False
        if trial.largest_weight > importance.EXTREME:
            return trial.stale >= 3 * _PATIENCE
        if trial.largest_weight < importance.HIGH and all(
            each.is_ideal(window) for each in trial.adaptations
        ):
            return True
        # A longer run meets high weights that the pilots missed, and so costs more than they show.
        likely_cost = trial.cost * (1 + trial.largest_weight / (3 * importance.HIGH))
        paid = trial.windows > 0 and trial.spent >= TUNING_SHARE * USUAL_ESS * likely_cost
        return paid or trial.stale >= _PATIENCE

    def _is_out_of_work(self, unsettled: bool) -> bool:
        """Lanes that are still leaving light modes get longer."""
        trial = self.trial
        if trial.earlier_steps + trial.taken < trial.adaptations[0].least_warm_up:
            return False
        return (
            trial.spent >= most_work(self.oracle) * (4 if unsettled else 1) or trial.windows >= _MOST_WINDOWS
        )
