"""A transition compiled into a loop that takes steps and keeps draws."""

from collections.abc import Mapping

import numpy as np

from hastings_sampler import graph
from hastings_sampler.codegen import Kernel, compute_once, lanes_for
from hastings_sampler.graph import Array, Node, Random, Values
from hastings_sampler.proposals.base import TALLIES, Arrays, Transition


def _count(name: str) -> Node:
    return graph.placeholder(name, kind="integer", varying=False)


class Stepper:
    """Steps a fixed number of chains. In every array here, the first axis is the chains."""

    def __init__(self, transition: Transition, chains: int) -> None:
        self.transition = transition
        self._begin = transition.begin(graph.placeholder("position", (transition.target.dimensions,)))
        self._begin |= dict.fromkeys(TALLIES, graph.constant(0.0))
        outputs = self._loop()
        # One chain's work for one step, in additions.
        self.work = graph.count_work(list(outputs.values()))
        self._kernel = Kernel(outputs, lanes_for(chains, outputs))

    def _loop(self) -> Values:
        key = graph.placeholder("key", kind="integer")
        first, draws, thin = _count("first step"), _count("draws"), _count("thin")

        def draw(row: Node, state: Values) -> tuple[Values, Values]:
            def step(offset: Node, state: Values) -> Values:
                number = first + row * thin + offset
                return self.transition.step(state, Random(key).fork(number), number)

            state = graph.repeat(thin, state, step)
            record = self.transition.record(state)
            columns = [record.pop("position"), record.pop("log_density")[None]]
            return state, record | {"draws": graph.concatenate(columns)}

        start = {name: graph.placeholder(f"state {name}", v.shape, v.kind) for name, v in self._begin.items()}
        state, rows = graph.scan(draws, start, draw)
        return {f"state {name}": value for name, value in state.items()} | rows

    def begin(self, position: Array, tuning: Mapping[str, Array]) -> Arrays:
        """The state of chains at these positions, with their tallies at zero."""
        return compute_once(self._begin, {**tuning, "position": position})

    def run(
        self,
        state: Mapping[str, Array],
        keys: Array,
        tuning: Mapping[str, Array],
        *,
        first_step: int,
        draws: int,
        thin: int = 1,
    ) -> tuple[Arrays, Arrays]:
        """The state after `draws * thin` steps, and what the transition records, as (chain, draw, ...).

        The record's "draws" has the position's columns and then the log density.
        """
        inputs = {**tuning, "key": keys, "first step": first_step, "draws": draws, "thin": thin}
        outputs = self._kernel(inputs | {f"state {name}": np.asarray(value) for name, value in state.items()})
        return {name: outputs.pop(f"state {name}") for name in self._begin}, outputs
