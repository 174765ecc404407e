"""Shares a worker among slices that overrun, as those do that build, compile or tune a large model.

A turn runs on a thread, and nearly always ends in time. One that doesn't is parked wherever it has got to,
and the store says who is next. If its job is stopped meanwhile, it is unwound.
"""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from time import monotonic

from hastings_sampler.pausing import Control, pause
from hastings_sampler.rounds import Until
from hastings_sampler.threads import machine_cores, using_cores
from hastings_worker.errors import LeaseLostError
from hastings_worker.store import Failure
from hastings_worker.store.blocks import Array
from hastings_worker.store.tasks import Claim, Effort, Tasks

log = logging.getLogger(__name__)

PRECISION_NOT_REACHED = "precision_not_reached"
# A turn takes no further task with less than this share of its time left.
_LEAST_SHARE_OF_TURN = 0.2
# While no other job waits, a turn lasts up to this long, as another worker would have to build the model.
_LONGEST_TURN = 30
# The longest that a turn may keep others waiting by what can't be parked.
_PATIENCE = 0.3
_LOAN_SECONDS = 0.05
# However long turns are, this often the store is asked whether a job is still wanted.
_LOOK_SECONDS = 0.25
# Each parked turn holds its job's memory. With this many, only jobs that have had less than `_SMALL_SECONDS`
# get a turn, and they must end it within that time or begin it again later.
_MOST_PARKED, _SMALL_SECONDS = 4, 0.5
# For the turns that are parked, the one that runs, and any that are still unwinding.
_MOST_THREADS = 32
_calling_out = threading.RLock()


class Turn:
    """A worker's time with one job. Its clock stands still while it is parked."""

    def __init__(self, claim: Claim, seconds: float) -> None:
        self.claim: Claim | None = claim
        self.control = Control(_PATIENCE, _calling_out)
        # The job's worker time since its goal was set, as the store last told it.
        self.spent = claim.seconds_spent
        self._seconds, self._least = seconds, _LEAST_SHARE_OF_TURN * seconds
        self._used, self._allowed, self._since = 0.0, seconds, monotonic()
        self._setting_up = self._committing = False
        # The draws of every chain from the first on, if one slice of this turn made them.
        self.draws: Array | None = None
        self._cores, self._cores_until = 1, 0.0
        # Held by the turn while it commits, and against it while it is parked.
        self._floor = threading.Lock()

    @property
    def seconds_left(self) -> float:
        return max(self._allowed - self._used - (monotonic() - self._since), self._least)

    def charge(self) -> float:
        """The seconds that the store has yet to be told of."""
        start, self._since = self._since, monotonic()
        self._used += self._since - start
        return self._since - start

    def cores(self, borrow: Callable[[], int]) -> int:
        """Its own, and those that idle workers lend it."""
        if self.control.wanted:
            return 1
        if monotonic() > self._cores_until:
            self._cores, self._cores_until = 1 + borrow(), monotonic() + _LOAN_SECONDS
        return self._cores

    def begin_setting_up(self) -> None:
        """This slice makes a plan and compiles, so the turn gets as long again to make use of them."""
        self._setting_up = True

    def lap(self) -> Effort:
        """Ends a slice, which must now be committed."""
        if not self._committing:
            self._floor.acquire()
            self._committing = True
        pause()
        seconds = self.charge()
        if self._setting_up:
            self._allowed, self._setting_up = self._used + max(self._used, self._seconds), False
        if self._allowed - self._used > self._least:
            return Effort(seconds, go_on=True)
        self._allowed = self._used + self._seconds
        return Effort(seconds, go_on=False, linger=self._used < _LONGEST_TURN)

    def go_on(self, claim: Claim | None) -> None:
        """After a commit."""
        self.claim, self.spent = claim, claim.seconds_spent if claim else 0.0
        if self._committing:
            self._committing, self._cores_until = False, 0.0
            self._floor.release()

    def park(self) -> None:
        self._floor.acquire()
        self.control.park()

    def resume(self) -> None:
        self._since = monotonic()
        self.control.resume()
        self._floor.release()

    def stop(self) -> None:
        """Of a turn that is parked."""
        self.control.stop()
        self._floor.release()


def out_of_time(claim: Claim, spent: float) -> Failure | None:
    """The draws that a job has are always checked, so the lead's tasks have no limit."""
    if claim.shard is None or not isinstance(claim.goal, Until) or spent < claim.goal.max_seconds:
        return None
    return Failure(
        PRECISION_NOT_REACHED,
        f"The job used its {claim.goal.max_seconds:g} s of worker time before it met `until`. "
        "Extend it, or raise `until.max_seconds`.",
    )


class Scheduler:
    """`work` does a claim's slice, commits it with `turn.lap()`, and gives the claim that follows."""

    def __init__(self, tasks: Tasks, seconds: float, work: Callable[[Claim, Turn], Claim | None]) -> None:
        self._tasks, self._seconds, self._work = tasks, seconds, work
        self._spare_cores = machine_cores() - 1
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "turn")
        self._turns: dict[Turn, Future[None]] = {}
        self._parked: dict[str, Turn] = {}
        # When the running turn must make way.
        self._due = 0.0
        # When each turn that has yet to unwind was stopped.
        self._stopped: dict[Future[None], float] = {}

    def serve(self, claim: Claim) -> None:
        """Returns once this turn has ended, and all those that were begun while any was parked."""
        turn: Turn | None = self._begin(claim)
        try:
            while turn is not None:
                turn = self._watch(turn)
        finally:
            for each in list(self._turns):
                if each not in self._parked.values():
                    each.park()
                self._stop(each)
            self._parked.clear()

    def seconds_stuck(self) -> float:
        """How long a slice has gone on since it was stopped, as a Python target that never returns would."""
        return monotonic() - min(self._stopped.copy().values(), default=monotonic())

    def _begin(self, claim: Claim) -> Turn:
        turn = Turn(claim, self._seconds)
        self._set_due()
        self._turns[turn] = self._threads.submit(self._run, turn)
        return turn

    def _run(self, turn: Turn) -> None:
        try:
            with turn.control.governing(), using_cores(partial(turn.cores, self._borrow)):
                while turn.claim is not None:
                    turn.go_on(self._work(turn.claim, turn))
        finally:
            turn.go_on(turn.claim)

    def _borrow(self) -> int:
        return self._spare_cores and self._tasks.borrow_cores(self._spare_cores)

    def _watch(self, turn: Turn) -> Turn | None:
        """Lets a turn run for a while. Gives the one to run next."""
        wait([self._turns[turn]], min(self._due - monotonic(), _LOOK_SECONDS))
        turn.park()
        if (claim := turn.claim) is None or self._turns[turn].done():
            return self._after_end(turn)
        seconds, overdue = turn.charge(), monotonic() >= self._due
        if failure := out_of_time(claim, turn.spent + seconds):
            with suppress(LeaseLostError):
                self._tasks.commit_failure(claim, Effort(seconds, go_on=False), failure)
        if failure or (overdue and self._is_crowded):
            self._stop(turn)
        else:
            self._parked[claim.token] = turn
        return self._switch(seconds, None if overdue else claim.token)

    def _after_end(self, turn: Turn) -> Turn | None:
        try:
            self._turns.pop(turn).result()
        except LeaseLostError:
            self._note_dropped(turn)
            return self._switch(0)
        return self._switch(0) if self._parked else None

    @property
    def _is_crowded(self) -> bool:
        return len(self._parked) >= _MOST_PARKED

    def _set_due(self) -> None:
        self._due = monotonic() + max(2 * self._seconds, _SMALL_SECONDS * self._is_crowded)

    def _switch(self, seconds: float, stay: str | None = None) -> Turn | None:
        most_spent = _SMALL_SECONDS if self._is_crowded else None
        spent, chosen = self._tasks.switch(seconds, list(self._parked), stay, most_spent)
        for token, turn in list(self._parked.items()):
            if token in spent:
                turn.spent = spent[token]
            else:
                self._note_dropped(turn)
                self._stop(self._parked.pop(token))
        if not isinstance(chosen, str):
            return self._begin(chosen) if chosen else None
        turn = self._parked.pop(chosen)
        if chosen != stay:
            self._set_due()
        turn.resume()
        return turn

    def _stop(self, turn: Turn) -> None:
        future = self._turns.pop(turn)
        self._stopped[future] = monotonic()
        future.add_done_callback(self._stopped.pop)
        turn.stop()

    def _note_dropped(self, turn: Turn) -> None:
        job = turn.claim and turn.claim.job
        log.info("slice dropped: its job was stopped or its lease ran out", extra={"job": job})
