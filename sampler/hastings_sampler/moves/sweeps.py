"""Moves that change one site at a time, at the cost of one evaluation of the density for each."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Array, Node, Random, Values
from hastings_sampler.moves.base import Move, adapted, rounded, setting
from hastings_sampler.moves.space import TURN, Space
from hastings_sampler.proposals.base import TALLIES, Arrays, accept
from hastings_sampler.targets.lattice import lattice_changes, tied_integers
from hastings_sampler.targets.variables import Variable
from hastings_sampler.tuning.modes import Sites
from hastings_sampler.tuning.probe import Probe
from hastings_sampler.tuning.run import Run

_ONE_DIMENSIONAL_ACCEPTANCE = 0.44
# The shares of an integer's candidates that leave it alone, without which a sweep could be periodic, and
# that take its change from another integer, without which a fixed total would freeze them all.
_IDLE, _TRANSFERS = 0.1, 0.25
_MOST_SUMMED, FIRST_LATTICE_REACH = 3, 4.0
_POINT = ("position", "log_density", "declared_density", *TALLIES)


def _below(count: Node | int, random: Random) -> Node:
    return graph.floor(random.uniform() * count)


def _whole_step(log_beyond: Node, random: Random) -> Node:
    """Up or down by a whole number under exp(log_beyond), with each order of size as likely."""
    size = graph.floor(graph.exp(random.uniform() * log_beyond))
    return graph.where(random.uniform() < 0.5, size, -size)


@dataclass(frozen=True, eq=False)
class Coordinates(Move):
    """A random walk in each free coordinate in turn, each with its own step (Roberts and Rosenthal, 2009).

    Steps are a normal over a uniform. That tail is heavy enough to cross a valley, or a Cauchy's own tail.
    """

    # The sd of the log of a further factor, for a target whose width varies from place to place.
    spread: float = 0.0
    step_sizes = ("strides",)

    def begin(self) -> Values:
        return {"strides": setting("strides", (self.space.dimensions,))}

    def step(self, state: Values, random: Random, number: Node, weight: float) -> Values:
        # A flat circle accepts every step, and one that grew without limit would lose the angle's digits.
        longest = graph.data(np.where(self.space.periodic, TURN, np.inf))

        def update(site: Node, now: Values) -> Values:
            own, stride = random.fork(site), now["strides"][site]
            factor = graph.exp(self.spread * own.normal()) if self.spread else 1.0
            free = graph.scatter(
                now["free"], [site], stride * factor * own.normal() / own.uniform(), add=True
            )
            candidate = self.space.point(free, now["position"]) | {"free": free}
            after, taken = accept(now, candidate, 0.0, own, weight=weight / free.size)
            stride = graph.minimum(adapted(stride, taken, _ONE_DIMENSIONAL_ACCEPTANCE), longest[site])
            return after | {"strides": graph.scatter(now["strides"], [site], stride)}

        carried = {name: state[name] for name in (*_POINT, "free", "strides")}
        return state | graph.repeat(self.space.dimensions, carried, update)

    def guess(self, sites: Sites, probe: Probe) -> Arrays:
        spread = sites.centres.std(axis=0)
        return {"strides": np.where(spread > 0, spread, 1.0)}

    def resume(self, state: Arrays, settings: Arrays, probe: Probe) -> Arrays:
        return {"strides": np.tile(settings["strides"], (len(state["free"]), 1))}

    def work(self, settings: Arrays, probe: Probe) -> float:
        return self.space.dimensions * (probe.work + 200 + 4.0 * self.space.dimensions)

    def describe(self, settings: Arrays) -> dict[str, Any]:
        strides = settings["strides"]
        return {
            "move": "a random walk in one coordinate at a time",
            "step_range": rounded([strides.min(), strides.max()]),
        }


@dataclass(frozen=True, eq=False)
class DiscreteSweep(Move):
    """A symmetric candidate at each coordinate of the held variables of one type, in turn."""

    type = ""

    @property
    def variables(self) -> list[Variable]:
        return [variable for variable in self.space.held if variable.type == self.type]

    @cached_property
    def places(self) -> Array:
        return self.space.coordinates(self.variables)

    def _by_site(self, values: list[Any]) -> Array:
        return np.repeat(values, [variable.size for variable in self.variables])

    @abstractmethod
    def _candidate(self, position: Node, site: Node, random: Random) -> Node: ...

    def step(self, state: Values, random: Random, number: Node, weight: float) -> Values:
        log_jacobian = state["log_density"] - state["declared_density"]

        def update(site: Node, now: Values) -> Values:
            own = random.fork(site)
            position = self._candidate(now["position"], site, own)
            declared = self.space.target.log_density(position)
            candidate = {
                "position": position,
                "declared_density": declared,
                "log_density": declared + log_jacobian,
            }
            return accept(now, candidate, 0.0, own, weight=weight / len(self.places))[0]

        return state | graph.repeat(len(self.places), {name: state[name] for name in _POINT}, update)

    def guess(self, sites: Sites, probe: Probe) -> Arrays:
        return {}

    def resume(self, state: Arrays, settings: Arrays, probe: Probe) -> Arrays:
        return {}

    def work(self, settings: Arrays, probe: Probe) -> float:
        return len(self.places) * (probe.work + 200 + 8.0 * self.space.target.dimensions)


@dataclass(frozen=True, eq=False)
class Integers(DiscreteSweep):
    """Steps of every size from 1 to an integer's reach. Between two bounds, they wrap round."""

    type = "integer"

    @cached_property
    def _ranges(self) -> tuple[Array, Array]:
        """Each site's least value, and its number of values."""
        lower = np.ceil(self._by_site([variable.lower for variable in self.variables]))
        return lower, np.floor(self._by_site([variable.upper for variable in self.variables])) - lower + 1

    def _shifted(self, position: Node, site: Node, change: Node) -> Node:
        place, lower, count = (graph.data(each)[site] for each in (self.places, *self._ranges))
        value = position[place] + change
        wrapped = value - count * graph.floor((value - lower) / count)
        return graph.scatter(position, [place], graph.where(count < 2.0**50, wrapped, value))

    def _candidate(self, position: Node, site: Node, random: Random) -> Node:
        change = _whole_step(graph.log(setting("reach", self.places.shape) + 1)[site], random)
        kind = random.uniform()
        position = self._shifted(position, site, graph.where(kind < _IDLE, 0.0, change))
        partner = _below(len(self.places), random)
        return self._shifted(position, partner, graph.where(kind > 1 - _TRANSFERS, -change, 0.0))

    def _reach(self, spread: Array) -> Arrays:
        """A few values have no order to speak of, so all are within reach."""
        count = self._ranges[1]
        return {"reach": np.maximum(np.minimum(np.where(count <= 16, count, 2 + 4 * spread), count - 1), 1)}

    def guess(self, sites: Sites, probe: Probe) -> Arrays:
        return self._reach(4 + sites.position[:, self.places].std(axis=0))

    def learn(self, settings: Arrays, run: Run, probe: Probe, rng: np.random.Generator) -> Arrays:
        return self._reach(run.draws[..., self.places].std(axis=(0, 1)))

    def describe(self, settings: Arrays) -> dict[str, Any]:
        return {"move": "steps in one integer at a time", "longest_step": int(settings["reach"].max())}


@dataclass(frozen=True, eq=False)
class Lattice(DiscreteSweep):
    """Changes that keep the equations between integers: one, or the sum of a few, to get round a bound."""

    @cached_property
    def _changes(self) -> Array:
        target = self.space.target
        return lattice_changes(target, self.space.coordinates(tied_integers(target)))

    @property
    def variables(self) -> list[Variable]:
        return tied_integers(self.space.target) if len(self._changes) else []

    def _candidate(self, position: Node, site: Node, random: Random) -> Node:
        changes, count = graph.data(1.0 * self._changes), -random.log_uniform()
        total = graph.constant(0.0)
        for number in range(_MOST_SUMMED):
            reach = setting("lattice reach") if number == 0 else graph.constant(1.0)
            step = graph.where(count > 1.5 * number + _IDLE, _whole_step(graph.log(reach + 1), random), 0.0)
            total += step * changes[_below(changes.shape[0], random)]
        return graph.scatter(position, [self.places], total, add=True)

    def guess(self, sites: Sites, probe: Probe) -> Arrays:
        return {"lattice reach": np.array(FIRST_LATTICE_REACH)}

    def learn(self, settings: Arrays, run: Run, probe: Probe, rng: np.random.Generator) -> Arrays:
        return {"lattice reach": np.array(1 + 3 * run.draws[..., self.places].std(axis=(0, 1)).max())}

    def describe(self, settings: Arrays) -> dict[str, Any]:
        return {
            "move": "changes to several integers that keep their equations",
            "changes": len(self._changes),
        }


@dataclass(frozen=True, eq=False)
class Permutations(DiscreteSweep):
    """Between a site and a random other: swaps the two, reverses the stretch, or rotates it either way."""

    type = "permutation"

    def _candidate(self, position: Node, site: Node, random: Random) -> Node:
        lengths = self._by_site([variable.shape[-1] for variable in self.variables])
        offsets = np.concatenate([np.arange(v.size) % v.shape[-1] for v in self.variables])
        here, row, length = (
            graph.data(1.0 * each)[site] for each in (self.places, self.places - offsets, lengths)
        )
        there, kind = row + _below(length, random), _below(6, random)
        low, high = graph.minimum(here, there), graph.maximum(here, there)
        place = graph.convert(graph.arange(position.size), "real")
        at_low, at_high, mirrored = graph.equal(place, low), graph.equal(place, high), low + high - place
        flipped = graph.where((kind < 2) | at_low | at_high, mirrored, place)
        rotated = graph.where(
            kind < 5, graph.where(at_high, low, place + 1), graph.where(at_low, high, place - 1)
        )
        return position[
            graph.where((place >= low) & (place <= high), graph.where(kind < 4, flipped, rotated), place)
        ]

    def describe(self, settings: Arrays) -> dict[str, Any]:
        return {"move": "swaps, reversals and rotations within each permutation"}


def discrete_sweeps(space: Space) -> list[Move]:
    return [sweep for sweep in (Integers(space), Lattice(space), Permutations(space)) if sweep.variables]


def single_site_moves(space: Space) -> list[Move]:
    """Between them, these move every variable of every type."""
    return [Coordinates(space), *discrete_sweeps(space)] if space.dimensions else discrete_sweeps(space)
