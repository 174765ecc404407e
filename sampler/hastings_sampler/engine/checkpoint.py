"""A shard's progress, and that as bytes."""

from dataclasses import dataclass, field

from hastings_sampler.chains.group import Group
from hastings_sampler.chains.proposal import Tuned
from hastings_sampler.chains.transition import Arrays
from hastings_sampler.saving import REBUILT, from_bytes, pack, restore, to_bytes


@dataclass
class Progress:
    group: Group = field(metadata=REBUILT)
    # Both are None until tuning has ended.
    tuned: Tuned | None = None
    burn_in: int | None = None
    draws: int = 0
    suggested_thin: int = 1
    # The tallies when burn-in ended. Empty until then.
    in_burn_in: Arrays = field(default_factory=dict)


def save(progress: Progress) -> bytes:
    return to_bytes(pack(progress, "progress") | pack(progress.group, "group"))


def load(checkpoint: bytes, new: Group) -> Progress:
    """With the chains of a new group where they were. Raises StaleCheckpointError."""
    arrays = from_bytes(checkpoint)
    return restore(Progress, "progress", arrays, group=restore(Group, "group", arrays, **vars(new)))
