"""What one process keeps for a plan while it runs it: its kernels, and their pace."""

import weakref

from hastings_sampler.chains.group import Group
from hastings_sampler.chains.stepper import Stepper, stepper_for
from hastings_sampler.chains.transition import Arrays
from hastings_sampler.plan import Plan

# A kernel can't be interrupted, so each call is kept to about this long.
_CALL_SECONDS = 0.01
_FIRST_CALL_WORK = 1e8


class Pace:
    """The steps to take in one call. The clock may decide this, as it has no effect on the draws."""

    def __init__(self, stepper: Stepper, chains: int) -> None:
        self.steps = (
            1 if stepper.calls_out else max(int(_FIRST_CALL_WORK / (stepper.work * max(chains, 8))), 1)
        )

    def note(self, steps: int, seconds: float) -> None:
        affordable = steps * _CALL_SECONDS / max(seconds, 1e-6)
        if seconds > _CALL_SECONDS or affordable > self.steps:
            self.steps = max(int(min(affordable, 8 * self.steps)), 1)


class Runtime:
    def __init__(self, plan: Plan) -> None:
        self.plan: Plan = weakref.proxy(plan)
        self._steppers: dict[range | None, tuple[Stepper, Pace]] = {}

    def stepper(self, group: Group) -> tuple[Stepper, Pace]:
        """For a group whose tuning has ended. Without tuning, all groups share one."""
        plan = self.plan
        owner = group.chains if plan.proposal.adapts else None
        if owner not in self._steppers:
            chains = len(owner or plan.shards[0])
            # A kernel's width has no effect on its bits, unless it decides what a Python function is given.
            if not plan.target.calls_out:
                chains = max(chains, len(group.chains))
            stepper = stepper_for(plan.proposal.transition(group.tuning), chains)
            self._steppers[owner] = stepper, Pace(stepper, len(group.chains))
        return self._steppers[owner]

    def first_state(self, group: Group) -> Arrays:
        """Made for all chains together, so that its rounding doesn't depend on how they are split."""
        state = self.stepper(group)[0].begin(self.plan.starts, group.tuning)
        return {name: value[group.chains.start : group.chains.stop] for name, value in state.items()}


_runtimes: weakref.WeakKeyDictionary[Plan, Runtime] = weakref.WeakKeyDictionary()


def runtime_of(plan: Plan) -> Runtime:
    if plan not in _runtimes:
        _runtimes[plan] = Runtime(plan)
    return _runtimes[plan]
