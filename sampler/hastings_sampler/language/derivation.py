"""Computes a model's derived columns for its draws."""

import numpy as np

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.codegen import Kernel, lanes_for
from hastings_sampler.graph import Array, Random
from hastings_sampler.language.derived import Derived


class Derivation:
    def __init__(self, derived: Derived) -> None:
        key, step = (graph.placeholder(name, kind="integer") for name in ("key", "step"))
        position = graph.placeholder("position", (derived.target.dimensions,))
        self._outputs = {"values": derived.values(position, Random(key).fork(step))}
        # For one draw, in additions.
        self.work = graph.count_work([*self._outputs.values()])

    @cached_property
    def _kernel(self) -> Kernel:
        return Kernel(self._outputs, lanes_for(8, self._outputs), calls=1)

    def extend(self, draws: Array, seed: int, chains: range, steps: range) -> Array:
        """The draws, made at these steps, with their derived columns put in. Each draw takes a lane."""
        inputs = {
            "position": draws[..., :-1].reshape(-1, draws.shape[2] - 1),
            "key": np.repeat(graph.stream_keys(seed, "derived", chains), len(steps)),
            "step": np.tile(np.arange(steps.start, steps.stop, steps.step), len(chains)),
        }
        values = self._kernel(inputs)["values"]
        # Columns that are all constant come as one row.
        values = np.broadcast_to(values, (len(inputs["key"]), values.shape[1])).reshape(*draws.shape[:2], -1)
        return np.concatenate([draws[..., :-1], values, draws[..., -1:]], axis=2)
