"""A model with its stored draws, and graphs that are computed for each of those."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.codegen import Kernel, Occasional, lanes_for
from hastings_sampler.density.target import Quantity, Target, variable_input
from hastings_sampler.errors import refuse
from hastings_sampler.graph import Array, Node, Random, Values
from hastings_sampler.graph.traverse import dependents
from hastings_sampler.language.derived import lower_quantities
from hastings_sampler.limits import Limits
from hastings_sampler.observations import Observations, Observed, observations_of
from hastings_sampler.spec import JobSpec
from hastings_sampler.table import Table

_KEY, _DRAW = (graph.placeholder(name, kind="integer") for name in ("chain's key", "draw"))
# One call of a kernel has about this much work, in additions, and takes and gives this many values.
_CALL_WORK, _CALL_VALUES = 2e8, 1 << 19
_TRIED_CHAINS = 8


@dataclass(frozen=True)
class Stored:
    """A job's draws. `read` takes columns, draws and chains, and gives (chain, draw, column)."""

    columns: Sequence[str]
    chains: int
    draws: int
    read: Callable[[Sequence[int], range, range], Array]

    @classmethod
    def in_memory(cls, columns: Sequence[str], samples: Array) -> "Stored":
        def read(columns: Sequence[int], draws: range, chains: range) -> Array:
            return samples[chains.start : chains.stop, draws.start : draws.stop].take(columns, axis=2)

        return cls(columns, len(samples), samples.shape[1], read)


def stream(purpose: str) -> Random:
    """Random numbers that depend on the seed, the chain, the draw and this purpose alone."""
    return Random(_KEY).fork(graph.data(graph.stream_keys(0, purpose, [0])[0])).fork(_DRAW)


@dataclass(frozen=True)
class Fit:
    observations: Observations
    seed: int
    stored: Stored
    # All that it computes for a draw. What is random and was stored is an input, and the rest is made afresh.
    quantities: Mapping[str, Quantity]
    # Where each input's values are.
    inputs: Mapping[Node, tuple[Stored, Sequence[int]]]
    prior_only: bool
    # The names of the quantities that are stored.
    kept: frozenset[str] = field(default_factory=frozenset)

    @classmethod
    def of(
        cls, spec: JobSpec, target: Target, table: Table | None, limits: Limits, seed: int, stored: Stored
    ) -> "Fit":
        if tuple(stored.columns[: target.dimensions]) != target.columns:
            raise refuse(("target",), "This version gives the job's target other variables. Fit it again.")
        places = range(target.dimensions)
        inputs = {
            variable_input(each): (stored, places[target.places[each.name]]) for each in target.variables
        }
        random, derived = stream("quantities"), {**target.derived, **spec.derived}
        quantities = lower_quantities(target, target.quantities(random), derived, random, limits)
        fit = cls(
            observations_of(target, spec.target, table, limits), seed, stored, {}, inputs, spec.prior_only
        )
        return fit.plus(quantities.values(), stored)

    def plus(self, quantities: Iterable[Quantity], stored: Stored) -> "Fit":
        """With more quantities, some of which are among these draws."""
        places, new = defaultdict[str, list[int]](list), {each.name: each for each in quantities}
        for place, column in enumerate(stored.columns):
            places[column.partition("[")[0]].append(place)
        random, inputs, swaps = dependents([x.value for x in new.values()], [_KEY]), dict(self.inputs), {}
        kept = {name for name, each in new.items() if len(places[name]) == each.value.size}
        for name, each in new.items():
            if name in kept and each.value in random:
                swaps[each.value] = graph.placeholder(f"stored {len(inputs)}", each.value.shape)
                inputs[swaps[each.value]] = stored, places[name]
        values = graph.substitute_named({name: each.value for name, each in new.items()}, swaps)
        every = {**self.quantities, **{name: replace(x, value=values[name]) for name, x in new.items()}}
        return replace(self, stored=stored, quantities=every, inputs=inputs, kept=self.kept | kept)

    @property
    def target(self) -> Target:
        return self.observations.target

    @cached_property
    def log_likelihoods(self) -> list[Observed]:
        if not (found := [x for x in self.observations.log_likelihoods(self.quantities) if x.node.size]):
            raise refuse(("target",), "The target has no observations.")
        return found

    @cached_property
    def replicates(self) -> list[Observed]:
        return self.observations.replicates(self.quantities, stream("replicates"))

    def given(self, nodes: Iterable[Node], chains: range, draws: range, seed: int) -> dict[str, Array]:
        """The inputs among these nodes, with a lane for each of these draws."""
        given = {
            _KEY.attr[0]: np.repeat(graph.stream_keys(seed, "posterior", chains), len(draws)),
            _DRAW.attr[0]: np.tile(np.arange(draws.start, draws.stop), len(chains)),
        }
        by_job = defaultdict[int, list[Node]](list)
        for node in filter(self.inputs.__contains__, nodes):
            by_job[id(self.inputs[node][0])].append(node)
        for own in by_job.values():
            columns = [place for node in own for place in self.inputs[node][1]]
            rows = self.inputs[own[0]][0].read(columns, draws, chains).reshape(len(chains) * len(draws), -1)
            for node, part in zip(
                own, np.split(rows, np.cumsum([x.size for x in own]), axis=1), strict=False
            ):
                # Lanes last in memory, as a kernel takes them.
                given[node.attr[0]] = np.moveaxis(part.T.copy().reshape(*node.shape, len(rows)), -1, 0)
        return given

    def try_out(self, nodes: Values) -> dict[str, Array]:
        """Their values at the last draws of the first chains."""
        outputs = dict(zip(nodes, graph.stabilised(list(nodes.values())), strict=True))
        chains, last = range(min(self.stored.chains, _TRIED_CHAINS)), range(self.stored.draws)[-1:]
        return Occasional(outputs)(self.given(graph.ordered(outputs.values()), chains, last, self.seed))


def flat(nodes: Sequence[Node]) -> Node:
    """One vector of all their elements, kept accurate where probabilities are near 0 or 1."""
    return graph.concatenate([graph.flatten(graph.convert(x, "real")) for x in graph.stabilised(nodes)])


class Evaluation:
    """A vector for each draw of a fit."""

    def __init__(self, fit: Fit, vector: Node, seed: int | None = None) -> None:
        self._fit, self._outputs, self._seed = fit, {"values": vector}, fit.seed if seed is None else seed
        self._inputs = [node for node in graph.ordered([vector]) if node in fit.inputs]
        self.size, self.read_size = vector.size, sum(node.size for node in self._inputs)
        self.work = graph.count_work([vector])

    @cached_property
    def _kernel(self) -> Kernel:
        return Kernel(self._outputs, lanes_for(8, self._outputs))

    def stride(self, chains: int) -> int:
        """How many draws of each of these chains make one short call."""
        lanes = min(_CALL_WORK / (self.work + 1), _CALL_VALUES / max(self.size, self.read_size, 1))
        return max(2 ** int(np.log2(max(lanes, 8))) // chains, 1)

    def given(self, chains: range, draws: range) -> dict[str, Array]:
        return self._fit.given(self._inputs, chains, draws, self._seed)

    def at(self, given: Mapping[str, Array]) -> Array:
        """(lane, element)"""
        return np.broadcast_to(self._kernel(given)["values"], (len(given[_DRAW.attr[0]]), self.size))

    def __call__(self, chains: range, draws: range) -> Array:
        """(chain, draw, element)"""
        return self.at(self.given(chains, draws)).reshape(len(chains), len(draws), self.size)
