"""A transition compiled into a loop that takes steps and keeps draws."""

from collections.abc import Mapping
from time import perf_counter

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.chains import prefetch
from hastings_sampler.chains.transition import GRADIENTS, TALLIES, Arrays, Transition
from hastings_sampler.chains.widths import Widths
from hastings_sampler.codegen import Occasional, lanes_for
from hastings_sampler.graph import Array, Node, Random, Values

_KEY = graph.placeholder("key", kind="integer")
_FIRST_STEP, _DRAWS, _THIN = map(prefetch.count_input, ("first step", "draws", "thin"))
# In additions, a density whose time goes on long loops.
_HEAVY = 5e5


class Stepper:
    """Steps chains: exactly one if built for one, else any number. Every array's first axis is the chains."""

    def __init__(self, transition: Transition, chains: int) -> None:
        self.transition = transition
        self._chains = chains
        self._begin = transition.begin(graph.placeholder("position", (transition.target.dimensions,)))
        self._begin |= dict.fromkeys(TALLIES, graph.constant(0.0))
        self._outputs = self._loop()
        # One chain's work for one step, in additions. That of a Python function is only a guess.
        self.work = graph.count_work([*self._outputs.values()])
        self.calls_out = graph.calls_out(self._outputs.values())

    @cached_property
    def _widths(self) -> Widths:
        lanes = lanes_for(self._chains, self._outputs)
        return Widths(self._outputs, lanes, heavy=self.transition.target.work > _HEAVY)

    @cached_property
    def _first_state(self) -> Occasional:
        return Occasional(self._begin)

    def _step(self, state: Values, number: Node) -> Values:
        return self.transition.step(state, Random(_KEY).fork(number), number)

    def _loop(self) -> Values:
        start = {name: graph.placeholder(f"state {name}", v.shape, v.kind) for name, v in self._begin.items()}
        if self._chains == 1 and self.transition.target.dimensions <= prefetch.MOST_DIMENSIONS:
            step, more = prefetch.step_ahead(self.transition, start, _KEY, _FIRST_STEP)
        else:
            step, more = self._step, {}

        def draw(row: Node, state: Values) -> tuple[Values, Values]:
            first = _FIRST_STEP + row * _THIN
            state = graph.repeat(_THIN, state, lambda offset, state: step(state, first + offset))
            record = self.transition.record(state)
            columns = [record.pop("position"), record.pop("log_density")[None]]
            return state, record | {"draws": graph.concatenate(columns)}

        state, rows = graph.scan(_DRAWS, start | more, draw)
        return {f"state {name}": state[name] for name in start} | rows

    def begin(self, position: Array, tuning: Mapping[str, Array]) -> Arrays:
        """The state of chains at these positions, with their tallies at zero."""
        return self._first_state({**tuning, "position": position})

    def empty(self, chains: int, draws: int) -> Array:
        """Room for "draws", of which `run` can fill any range."""
        return self._widths.widest.empty(chains, (draws, self.transition.target.dimensions + 1))

    def run(
        self,
        state: Mapping[str, Array],
        keys: Array,
        tuning: Mapping[str, Array],
        *,
        first_step: int,
        draws: int,
        thin: int = 1,
        out: Array | None = None,
    ) -> tuple[Arrays, Arrays]:
        """The state after `draws * thin` steps, and what the transition records, as (chain, draw, ...).

        The record's "draws" has the position's columns and then the log density.
        """
        inputs = {**tuning, **{f"state {name}": value for name, value in state.items()}, "key": keys}
        counts = {"first step": first_step, "draws": draws, "thin": thin}
        kernel = self._widths.widest if self.calls_out else self._widths.choose(len(keys))
        began = perf_counter()
        outputs = kernel(inputs | counts, {} if out is None else {"draws": out})
        after = {name: outputs.pop(f"state {name}") for name in self._begin}
        gradients = (after[GRADIENTS] - state[GRADIENTS]).sum() if GRADIENTS in state else 0
        self._widths.note(kernel, perf_counter() - began, len(keys) * draws * thin + gradients)
        return after, outputs


def stepper_for(transition: Transition, chains: int) -> Stepper:
    """Traced and compiled once for all the counts of chains that take the same number of lanes."""
    steppers: dict[int, Stepper] = transition.steppers
    most = 1 << (chains - 1).bit_length()
    if most not in steppers:
        lanes = lanes_for(most, {"formula": transition.target.formula})
        steppers[most] = steppers[lanes] = steppers.get(lanes) or Stepper(transition, lanes)
    return steppers[most]
