"""The chains of one shard, which share their tuning, and everything about them that a checkpoint holds."""

from dataclasses import dataclass, field

import numpy as np

from hastings_sampler.chains.stepper import Stepper
from hastings_sampler.graph import Array, stream_keys
from hastings_sampler.proposals.base import TALLIES, Arrays


@dataclass
class Group:
    seed: int
    chains: range
    # Where each chain starts, as (chain, coordinate), and whether the spec said so.
    starts: Array
    start_given: bool
    # The spec's `burn_in`. Tuning may `advance` the chains this many steps at most.
    burn_in: int | None
    steps: int = 0
    state: Arrays = field(default_factory=dict)
    tuning: Arrays = field(default_factory=dict)
    # The draws of each `advance` since the engine last took them.
    path: list[Array] = field(default_factory=list)

    def begin(self, stepper: Stepper, position: Array) -> None:
        """Puts the chains at these positions, in the state that this stepper needs. Tallies carry on."""
        tallies = {name: self.state[name] for name in TALLIES if name in self.state}
        self.state = stepper.begin(position, self.tuning) | tallies

    def advance(self, stepper: Stepper, steps: int) -> Arrays:
        """Takes steps of burn-in. Gives their record, with the share of them that each chain "accepted"."""
        before, keys = self.state["accepted"], stream_keys(self.seed, "steps", self.chains)
        self.state, record = stepper.run(self.state, keys, self.tuning, first_step=self.steps, draws=steps)
        self.steps += steps
        self.path.append(record["draws"])
        return record | {"accepted": (self.state["accepted"] - before) / np.maximum(steps, 1)}
