"""What one process keeps for a plan while it runs it: its kernels, and their pace."""

import weakref
from functools import cached_property

import numpy as np

from hastings_sampler import graph
from hastings_sampler.chains.group import Group
from hastings_sampler.chains.stepper import Stepper, stepper_for
from hastings_sampler.codegen import Kernel, calls_out, lanes_for
from hastings_sampler.diagnostics import Reach
from hastings_sampler.engine.probe import probe
from hastings_sampler.graph import Array, Random
from hastings_sampler.plan import Plan
from hastings_sampler.proposals.base import Arrays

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
        random = Random(graph.placeholder("key", kind="integer")).fork(
            graph.placeholder("step", kind="integer")
        )
        position = graph.placeholder("position", (plan.dimensions,))
        self._derived_outputs = {"values": plan.derived.values(position, random)} if plan.derived else {}
        self.derived_work = graph.count_work([*self._derived_outputs.values()])

    def stepper(self, group: Group) -> tuple[Stepper, Pace]:
        """For a group whose tuning has ended. Without tuning, all groups share one."""
        plan = self.plan
        owner = group.chains if plan.proposal.adapts else None
        if owner not in self._steppers:
            chains = len(owner or plan.shards[0])
            # A kernel's width has no effect on its bits, unless it decides what a Python function is given.
            if not calls_out({"formula": plan.target.formula}):
                chains = max(chains, len(group.chains))
            stepper = stepper_for(plan.proposal.transition(group.tuning), chains)
            self._steppers[owner] = stepper, Pace(stepper, len(group.chains))
        return self._steppers[owner]

    def first_state(self, group: Group) -> Arrays:
        """Made for all chains together, so that its rounding doesn't depend on how they are split."""
        state = self.stepper(group)[0].begin(self.plan.starts, group.tuning)
        return {name: value[group.chains.start : group.chains.stop] for name, value in state.items()}

    @cached_property
    def reach(self) -> Reach | None:
        independence = self.plan.proposal.independence
        return probe(self.plan, independence) if independence else None

    @cached_property
    def _derived(self) -> Kernel:
        return Kernel(self._derived_outputs, lanes_for(8, self._derived_outputs))

    def with_derived(self, draws: Array, chains: range, steps: range) -> Array:
        """The draws, made at these steps, with their derived columns put in. Each draw takes a lane."""
        if self.plan.derived is None:
            return draws
        keys = graph.stream_keys(self.plan.seed, "derived", chains)
        position = draws[..., :-1].reshape(-1, self.plan.dimensions)
        step = np.tile(np.arange(steps.start, steps.stop, steps.step), len(chains))
        values = self._derived({"position": position, "key": np.repeat(keys, len(steps)), "step": step})[
            "values"
        ]
        return np.concatenate(
            [draws[..., :-1], values.reshape(*draws.shape[:2], -1), draws[..., -1:]], axis=2
        )


_runtimes: weakref.WeakKeyDictionary[Plan, Runtime] = weakref.WeakKeyDictionary()


def runtime_of(plan: Plan) -> Runtime:
    if plan not in _runtimes:
        _runtimes[plan] = Runtime(plan)
    return _runtimes[plan]
