"""Moves for the discrete variables that are held apart from the free coordinates."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.chains.transition import TALLIES
from hastings_sampler.density.target import variable_input
from hastings_sampler.density.variables import Variable
from hastings_sampler.graph import Array, Node, Random, Values
from hastings_sampler.moves.base import Move, decide, setting
from hastings_sampler.moves.coordinates import POINT, Componentwise
from hastings_sampler.structure.lattice import lattice_changes, tied_integers
from hastings_sampler.structure.separable import split_among
from hastings_sampler.structure.space import Space

# The shares of an integer's candidates that leave it alone, without which a sweep could be periodic, and
# that take its change from another integer, without which a fixed total would freeze them all.
_IDLE, _TRANSFERS = 0.1, 0.25
# Fewer independent elements are no quicker at once. Each that isn't binary gets this many tries.
_FEW_SITES, _TRIES = 6, 3
_MOST_SUMMED = 3
LATTICE_REACH, FIRST_LATTICE_REACH = "lattice reach", 4.0


def _below(count: Node | int, random: Random) -> Node:
    return graph.floor(random.uniform() * count)


def _whole_step(log_beyond: Node, random: Random) -> Node:
    """Up or down by whole numbers under exp(log_beyond), with each order of size as likely."""
    size = graph.floor(graph.exp(random.uniform(log_beyond.shape) * log_beyond))
    return graph.where(random.uniform(log_beyond.shape) < 0.5, size, -size)


def _wrapped(value: Node, lower: Node, count: Node) -> Node:
    return graph.where(count < 2.0**50, value - count * graph.floor((value - lower) / count), value)


@dataclass(frozen=True, eq=False)
class DiscreteSweep(Move):
    """A symmetric candidate at each coordinate of some held variables, in turn."""

    variables: tuple[Variable, ...]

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
            # The free coordinates may hold digits that the position has lost.
            declared = self.space.point(state["free"], position)["declared_density"]
            candidate = {
                "position": position,
                "declared_density": declared,
                "log_density": declared + log_jacobian,
            }
            return decide(now, candidate, 0.0, own, weight=weight / len(self.places))[0]

        return state | graph.repeat(len(self.places), {name: state[name] for name in POINT}, update)

    @property
    @abstractmethod
    def title(self) -> str: ...

    def work(self, density_work: float) -> float:
        """The counted operations of one sweep."""
        return len(self.places) * (density_work + 200 + 8.0 * self.space.target.dimensions)


@dataclass(frozen=True, eq=False)
class Integers(DiscreteSweep):
    """Steps of every size from 1 to an integer's reach. Between two bounds, they wrap round."""

    @property
    def reach_name(self) -> str:
        return f"reach of {self.variables[0].name}"

    @property
    def reach(self) -> Node:
        return setting(self.reach_name, self.places.shape)

    @cached_property
    def ranges(self) -> tuple[Array, Array]:
        """Each site's least value, and its number of values."""
        lower, upper = np.hstack([variable.known_limits for variable in self.variables])
        return np.ceil(lower), np.floor(upper) - np.ceil(lower) + 1

    def _shifted(self, position: Node, site: Node, change: Node) -> Node:
        place, lower, count = (graph.data(each)[site] for each in (self.places, *self.ranges))
        return graph.scatter(position, [place], _wrapped(position[place] + change, lower, count))

    def _candidate(self, position: Node, site: Node, random: Random) -> Node:
        change = _whole_step(graph.log(self.reach + 1)[site], random)
        kind = random.uniform()
        position = self._shifted(position, site, graph.where(kind < _IDLE, 0.0, change))
        partner = _below(len(self.places), random)
        return self._shifted(position, partner, graph.where(kind > 1 - _TRANSFERS, -change, 0.0))

    @property
    def title(self) -> str:
        return "steps in one integer at a time"


@dataclass(frozen=True, eq=False)
class IndependentIntegers(Integers):
    """The same steps for one vector whose elements are independent given the rest, each decided at once."""

    # Each element's part of the log density, over the variables' inputs.
    parts: Node

    @property
    def _tries(self) -> int:
        return 1 if self.ranges[1][0] <= 2 else _TRIES

    def step(self, state: Values, random: Random, number: Node, weight: float) -> Values:
        target, [variable] = self.space.target, self.variables
        values = target.split(state["position"])
        lower, count = (graph.data(each[0]) for each in self.ranges)

        def parts(value: Node) -> Node:
            inside = (value >= lower) & (value <= graph.data(min(variable.upper, 2.0**53)))
            return graph.where(inside, target.at(self.parts, values | {variable.name: value}), -np.inf)

        def attempt(number: Node, now: Values) -> Values:
            own = random.fork(number)
            change = _whole_step(graph.log(self.reach + 1), own)
            value = _wrapped(
                now["value"] + graph.where(own.uniform(change.shape) < _IDLE, 0.0, change), lower, count
            )
            candidate = {"value": value, "log_density": parts(value)}
            return decide(now, candidate, 0.0, own)[0]

        start = {"value": values[variable.name], "log_density": parts(values[variable.name])}
        end = graph.repeat(self._tries, start | dict.fromkeys(TALLIES, graph.zeros(variable.shape)), attempt)
        position = target.join(values | {variable.name: end["value"]})
        declared = target.log_density(position)
        return state | {
            "position": position,
            "declared_density": declared,
            "log_density": declared + (state["log_density"] - state["declared_density"]),
            "accepted": state["accepted"]
            + graph.sum(end["accepted"]) * (weight / self._tries / variable.size),
            "nan_densities": state["nan_densities"] + graph.sum(end["nan_densities"]),
        }

    def work(self, density_work: float) -> float:
        return density_work + (1 + self._tries) * self._part_work + 120 * self._tries * len(self.places)

    @cached_property
    def _part_work(self) -> float:
        return graph.count_work([self.parts])

    @property
    def title(self) -> str:
        return f"steps in every element of {self.variables[0].name} at once"


@dataclass(frozen=True, eq=False)
class Lattice(DiscreteSweep):
    """Changes that keep the equations between integers: one, or the sum of a few, to get round a bound."""

    changes: Array

    def _candidate(self, position: Node, site: Node, random: Random) -> Node:
        changes, count = graph.data(1.0 * self.changes), -random.log_uniform()
        total = graph.constant(0.0)
        for number in range(_MOST_SUMMED):
            reach = setting(LATTICE_REACH) if number == 0 else graph.constant(1.0)
            step = graph.where(count > 1.5 * number + _IDLE, _whole_step(graph.log(reach + 1), random), 0.0)
            total += step * changes[_below(changes.shape[0], random)]
        return graph.scatter(position, [self.places], total, add=True)

    @property
    def title(self) -> str:
        return "changes to several integers that keep their equations"


@dataclass(frozen=True, eq=False)
class Permutations(DiscreteSweep):
    """Between a site and a random other: swaps the two, reverses the stretch, or rotates it either way."""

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

    @property
    def title(self) -> str:
        return "swaps, reversals and rotations within each permutation"


def _independent(space: Space, variable: Variable, power: Node | None) -> DiscreteSweep | None:
    written, unbounded = space.target.as_written, not variable.bounded
    # Its parts would lack tempering's term for an unbounded variable, and any bounds but plain ones.
    if (
        written is None
        or variable.expressions
        or any(variable_input(variable) in other.parents for other in space.target.variables)
        or len(variable.shape) != 1
        or variable.size < _FEW_SITES
        or (unbounded and power is not None)
    ):
        return None
    if (parts := split_among(graph.stabilised([written])[0], variable_input(variable))) is None:
        return None
    return IndependentIntegers(space, (variable,), parts if power is None else power * parts)


def discrete_sweeps(space: Space, power: Node | None = None) -> list[DiscreteSweep]:
    """`power` is that to which the target's formula raises the density as it was written."""
    integers = {v: _independent(space, v, power) for v in space.held if v.type == "integer"}
    tied = tuple(tied_integers(space.target))
    changes = lattice_changes(space.target, space.coordinates(tied))
    sweeps = (
        Integers(space, tuple(variable for variable, move in integers.items() if move is None)),
        Lattice(space, tied if len(changes) else (), changes),
        Permutations(space, tuple(variable for variable in space.held if variable.type == "permutation")),
    )
    return [*filter(None, integers.values()), *(sweep for sweep in sweeps if sweep.variables)]


def single_site_moves(space: Space, power: Node | None = None) -> list[Move]:
    """Between them, these move every variable of every type."""
    return [*([Componentwise(space)] if space.dimensions else []), *discrete_sweeps(space, power)]
