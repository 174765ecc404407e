"""A shard's progress, and that as bytes: plain arrays and JSON, tagged with the release that wrote them."""

import io
import json
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from hastings_sampler.chains.group import Group
from hastings_sampler.chains.proposal import Tuned
from hastings_sampler.chains.transition import Arrays
from hastings_sampler.rounds import StaleCheckpointError
from hastings_sampler.version import __version__


@dataclass
class Progress:
    group: Group
    # Both are None until tuning has ended.
    tuned: Tuned | None = None
    burn_in: int | None = None
    draws: int = 0
    suggested_thin: int = 1
    # The tallies when burn-in ended. Empty until then.
    in_burn_in: Arrays = field(default_factory=dict)


def _arrays(progress: Progress) -> dict[str, Arrays]:
    return {"state": progress.group.state, "tuning": progress.group.tuning, "burn-in": progress.in_burn_in}


def save(progress: Progress) -> bytes:
    header = {
        "version": __version__,
        "steps": progress.group.steps,
        "tuned": progress.tuned and asdict(progress.tuned),
        "counts": [progress.burn_in, progress.draws, progress.suggested_thin],
    }
    arrays: dict[str, Any] = {
        f"{part}:{n}": a for part, named in _arrays(progress).items() for n, a in named.items()
    }
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, header=np.bytes_(json.dumps(header)), **arrays)
    return file.getvalue()


def load(checkpoint: bytes, group: Group) -> Progress:
    """Fills a new group."""
    with np.load(io.BytesIO(checkpoint), allow_pickle=False) as file:
        arrays = dict(file)
    header = json.loads(arrays.pop("header").item())
    if header["version"] != __version__:
        raise StaleCheckpointError
    group.steps = header["steps"]
    progress = Progress(group, header["tuned"] and Tuned(**header["tuned"]), *header["counts"])
    for key, array in arrays.items():
        part, _, name = key.partition(":")
        _arrays(progress)[part][name] = array
    return progress
