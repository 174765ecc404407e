"""The chains of one shard, which share their tuning, and everything about them that a checkpoint holds."""

from dataclasses import dataclass, field

from hastings_sampler.chains.transition import Arrays
from hastings_sampler.graph import Array
from hastings_sampler.saving import REBUILT


@dataclass
class Group:
    seed: int = field(metadata=REBUILT)
    chains: range = field(metadata=REBUILT)
    # Where each chain starts, as (chain, coordinate), and whether the spec said so.
    starts: Array = field(metadata=REBUILT)
    start_given: bool = field(metadata=REBUILT)
    # Since tuning ended: that runs pilot chains of its own.
    steps: int = 0
    state: Arrays = field(default_factory=dict)
    tuning: Arrays = field(default_factory=dict)
