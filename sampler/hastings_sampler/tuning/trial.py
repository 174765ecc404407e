"""Tunes one cycle of moves on pilot chains, in rounds that grow until more tuning wouldn't pay."""

import math
from dataclasses import dataclass, field

import numpy as np

from hastings_sampler.chains.stepper import Stepper
from hastings_sampler.graph import Array
from hastings_sampler.moves.base import LEARNING_RATE, Cycle
from hastings_sampler.proposals.base import TALLIES, Arrays
from hastings_sampler.tuning.probe import CALL_WORK, ELEMENT_WORK, Probe
from hastings_sampler.tuning.run import Run
from hastings_sampler.tuning.runaway import check_within_reach

# Tuning never reads the job's goal. It weighs its own cost against that of this many effective draws.
USUAL_ESS = 10_000
# It ends once it has cost this share of them, or once this many rounds have made them no cheaper.
_TUNING_SHARE, _PATIENCE, _PROGRESS = 0.25, 2, 0.85
# A round shows how well the moves mix only if each lane gets this many effective draws in it.
_TELLING_ESS = 5
# Where no round does, it ends at this much work, or this many evaluations of the density if that is more.
_MOST_WORK, _MOST_EVALUATIONS, _MOST_ROUNDS = 2e10, 5e5, 100
_GROWTH = 1.6
# A round keeps at most this many draws of each lane, and this many values of all lanes.
_MOST_DRAWS, _MOST_VALUES, _FEWEST_DRAWS = 256, 1 << 20, 16
POINT = ("free", "position", "log_density", "declared_density")


@dataclass
class Trial:
    # Which of the proposal's moves it takes.
    recipe: Array
    settings: Arrays
    state: Arrays
    # The modes that its lanes began in.
    modes: int
    # The steps that this round is to take and has taken, with its record so far, and those of earlier rounds.
    length: int
    taken: int = 0
    record: Arrays = field(default_factory=dict)
    earlier_steps: int = 0
    rounds: int = 0
    widths: Array = field(default_factory=lambda: np.empty(0))
    spent: float = 0.0
    # The last round's steps and counted operations for each effective draw, and whether those can be trusted.
    slowness: float = math.inf
    cost: float = math.inf
    trusted: bool = False
    diverged: bool = False
    # The lowest cost that could be trusted, and the rounds since.
    best_cost: float = math.inf
    stale: int = 0
    ended: bool = False

    @property
    def lanes(self) -> int:
        return len(self.state["free"])

    @property
    def infinite(self) -> bool:
        """Whether a lane has met a log density of +inf, which it can never leave."""
        return bool((self.state["log_density"] == np.inf).any())


@dataclass(frozen=True)
class Pilot:
    """Advances a trial. It holds nothing that a checkpoint needs."""

    trial: Trial
    cycle: Cycle
    stepper: Stepper
    probe: Probe
    keys: Array

    @property
    def _step_work(self) -> float:
        return sum(move.work(self.trial.settings, self.probe) for move in self.cycle.moves)

    @property
    def _thin(self) -> int:
        values = self.trial.lanes * self.cycle.target.dimensions
        return math.ceil(self.trial.length / max(min(_MOST_DRAWS, _MOST_VALUES // values), _FEWEST_DRAWS))

    def advance(self, rng: np.random.Generator, work: float) -> None:
        """Takes steps for about this much work at most, and learns from the round if they complete it."""
        trial, before = self.trial, self.probe.spent
        if not trial.taken:
            trial.state, trial.record = self.fresh_state(), {}
        self._take_steps(max(int(work / (trial.lanes * self._step_work)), 1))
        if trial.infinite:
            trial.ended = True
        elif trial.taken >= trial.length:
            self._end_round(rng)
        trial.spent += self.probe.spent - before

    def fresh_state(self) -> Arrays:
        """The lanes where they are, under the trial's settings, with their tallies at zero."""
        state = {name: self.trial.state[name] for name in POINT}
        for move in self.cycle.moves:
            state |= move.resume(state, self.trial.settings, self.probe)
        return state | dict.fromkeys(TALLIES, np.zeros(self.trial.lanes))

    def _take_steps(self, most: int) -> None:
        trial, thin = self.trial, self._thin
        due = thin - trial.taken % thin
        draws = max(min(most, trial.length - trial.taken) // thin, 1) if due == thin else 1
        stride = min(due, most)
        settings = trial.settings | {
            LEARNING_RATE: np.array(max(1 / (1 + trial.stale + trial.rounds), 2 / trial.length))
        }
        trial.state, record = self.stepper.run(
            trial.state,
            self.keys,
            settings,
            first_step=trial.earlier_steps + trial.taken,
            draws=draws,
            thin=stride,
        )
        trial.taken += draws * stride
        self.probe.spent += CALL_WORK + trial.lanes * draws * stride * self._step_work
        if stride == due:
            kept = trial.record
            trial.record = {n: np.concatenate([kept[n], a], axis=1) if kept else a for n, a in record.items()}

    def _run(self) -> Run:
        trial = self.trial
        draws = np.ascontiguousarray(trial.record["draws"][:, trial.record["draws"].shape[1] // 5 :])
        free = np.ascontiguousarray(trial.record.get("free", draws[..., :0])[:, -draws.shape[1] :])
        self.probe.spent += 2 * CALL_WORK + 20 * ELEMENT_WORK * draws.size
        steps = trial.lanes * trial.taken
        return Run(self.cycle.space, free, draws, trial.state, steps, trial.rounds, trial.widths, trial.modes)

    def _end_round(self, rng: np.random.Generator) -> None:
        trial, run, moves = self.trial, self._run(), self.cycle.moves
        check_within_reach(run)
        for move in moves:
            move.check(trial.settings, run)
            trial.settings |= {name: _middle(run.state[name]) for name in move.step_sizes}
        self._judge(run)
        trial.earlier_steps, trial.taken, trial.record = trial.earlier_steps + trial.taken, 0, {}
        trial.rounds, trial.widths = trial.rounds + 1, run.widths
        if not trial.ended:
            for move in moves:
                trial.settings |= move.learn(trial.settings, run, self.probe, rng)
            trial.length = trial.length if run.drifting else int(trial.length * _GROWTH)

    def _judge(self, run: Run) -> None:
        trial, moves = self.trial, self.cycle.moves
        trial.slowness = trial.lanes * run.draws.shape[1] * self._thin / run.ess
        trial.cost = self._step_work * trial.slowness
        trial.diverged = run.total("divergences") > 0
        content = all(move.is_content(trial.settings, run) for move in moves)
        trial.trusted = content and run.ess >= _TELLING_ESS * trial.lanes and not run.drifting
        if trial.trusted:
            trial.stale = 0 if trial.cost < _PROGRESS * trial.best_cost else trial.stale + 1
            trial.best_cost = min(trial.cost, trial.best_cost)
        ideal = all(move.is_ideal(trial.settings, run) for move in moves)
        paid = trial.rounds > 0 and trial.spent >= _TUNING_SHARE * USUAL_ESS * trial.cost
        spent = (
            trial.spent >= max(_MOST_WORK, _MOST_EVALUATIONS * self.probe.work)
            or trial.rounds >= _MOST_ROUNDS
        )
        trial.ended = spent or (trial.trusted and (ideal or paid or trial.stale >= _PATIENCE))


def _middle(by_lane: Array) -> Array:
    return np.asarray(np.sort(by_lane, axis=0)[len(by_lane) // 2])
