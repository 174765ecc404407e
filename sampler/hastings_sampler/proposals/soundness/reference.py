"""A stand-in target that can be drawn from exactly, over variables of any type."""

import math
from dataclasses import dataclass

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.transforms import Unconstrained
from hastings_sampler.graph import Array, Node
from hastings_sampler.proposals.soundness.simulation import Simulation

# Wider than this in a logarithm, values would round to their bounds.
_WIDEST_LOG = 2.0
_COORDINATES_WATCHED = 12


def watched(values: Array) -> Array:
    """A few coordinates, spread along the last axis."""
    return values[..., :: -(-values.shape[-1] // _COORDINATES_WATCHED)]


def extent(points: Array) -> tuple[Array, Array]:
    return points.min(axis=0, initial=np.inf), points.max(axis=0, initial=-np.inf)


def within(points: Array, low: Array, high: Array) -> Array:
    return np.asarray(((points >= low) & (points <= high)).all(axis=1))


class Coordinates:
    """Free coordinates for the continuous variables, followed by the discrete variables as they are."""

    def __init__(self, simulation: Simulation) -> None:
        self.simulation, self.space = simulation, Unconstrained(simulation.target)
        self.discrete = [variable for variable in simulation.target.variables if variable.discrete]
        self.size = self.space.dimensions + sum(variable.size for variable in self.discrete)
        padding = (0, self.size - self.space.dimensions)
        self.logarithmic = np.pad(self.space.logarithmic, padding)
        self.periodic = np.pad(self.space.periodic, padding)
        self.whole = np.arange(self.size) >= self.space.dimensions
        self.permuted = self.whole.copy()
        self.permuted[self.whole] = [v.type == "permutation" for v in self.discrete for _ in range(v.size)]

    def of(self, positions: Array) -> Array:
        def coordinates(position: Node) -> Node:
            values = self.simulation.target.split(position)
            others = [graph.flatten(values[variable.name]) for variable in self.discrete]
            return graph.concatenate([self.space.unconstrain(position), *others])

        return self.simulation.at(coordinates, positions)

    def positions(self, coordinates: Array) -> tuple[Array, Array]:
        """With the log Jacobians."""
        given = graph.placeholder("coordinates", (self.size,))
        values, log_jacobian = self.space.constrain(given[: self.space.dimensions])
        start = self.space.dimensions
        for variable in self.discrete:
            values[variable.name] = graph.reshape(given[start : start + variable.size], variable.shape)
            start += variable.size
        outputs = {"position": self.simulation.target.join(values), "log_jacobian": log_jacobian}
        found = graph.evaluate(outputs, {"coordinates": coordinates})
        return found["position"], found["log_jacobian"]


@dataclass(frozen=True)
class Reference:
    """Normal in free coordinates, two-sided geometric in integers, and uniform in angles and permutations."""

    coordinates: Coordinates
    center: Array
    scale: Array

    @classmethod
    def around(cls, coordinates: Coordinates, center: Array, scale: Array) -> "Reference":
        scale = np.where(coordinates.logarithmic, np.minimum(scale, _WIDEST_LOG), scale)
        scale = np.where(coordinates.whole, np.clip(scale, 0.5, 1e12), scale)
        return cls(coordinates, np.where(coordinates.whole, np.round(center), center), scale)

    def draw(self, count: int) -> Array:
        """In coordinates."""
        kinds, generator = self.coordinates, self.coordinates.simulation.generator
        draws = self.center + self.scale * generator.standard_normal((count, kinds.size))
        draws[:, kinds.periodic] = generator.uniform(-math.pi, math.pi, (count, kinds.periodic.sum()))
        up, down = np.floor(
            self.scale[kinds.whole] * generator.exponential(size=(2, count, kinds.whole.sum()))
        )
        draws[:, kinds.whole] = self.center[kinds.whole] + up - down
        orders = [
            generator.random((count, *variable.shape)).argsort().reshape(count, -1)
            for variable in kinds.discrete
            if variable.type == "permutation"
        ]
        draws[:, kinds.permuted] = np.hstack([np.empty((count, 0)), *orders])
        return draws

    def scores(self, coordinates: Array) -> Array:
        return np.asarray((coordinates - self.center) / self.scale)

    def log_density(self, coordinates: Array) -> Array:
        """Over the variables as declared, up to a constant."""
        kinds, scores = self.coordinates, self.scores(coordinates)
        terms = np.where(kinds.whole, abs(scores), scores**2 / 2)[:, ~(kinds.periodic | kinds.permuted)]
        return np.asarray(-terms.sum(axis=1) - kinds.positions(coordinates)[1])
