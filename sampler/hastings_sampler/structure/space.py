"""The coordinates that tuned moves act on."""

import math
from collections.abc import Sequence

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.target import Target
from hastings_sampler.density.transforms import Piece, Unconstrained
from hastings_sampler.density.variables import Variable
from hastings_sampler.graph import Array, Node, Values
from hastings_sampler.structure.lattice import tied_integers

TURN = 2 * math.pi
# Integers join the free coordinates only if the whole stays this small. Those with few values, such as
# indicators, join only if there are few of them.
_FEW_DIMENSIONS, _FEW_VALUES, _FEW_INDICATORS = 12, 4, 2


def _relaxed(target: Target, continuous: int) -> list[Variable]:
    """An equation leaves isolated cells, which no shape fits, so the integers that one ties are held."""
    tied = tied_integers(target)
    integers = [
        variable for variable in target.variables if variable.type == "integer" and variable not in tied
    ]
    if not continuous or sum(variable.size for variable in integers) > _FEW_INDICATORS:
        integers = [variable for variable in integers if variable.upper - variable.lower >= _FEW_VALUES]
    return integers if continuous + sum(v.size for v in integers) <= _FEW_DIMENSIONS else []


class Space:
    """Free coordinates: the unconstrained variables, then any "relaxed" integers, each a real to be rounded.

    Rounding spreads an integer's mass evenly over its unit cell, so it can move together with the variables
    that it is correlated with. The other discrete variables are "held" in the position, for their own moves.
    """

    def __init__(self, target: Target, non_centred: Sequence[Piece] = ()) -> None:
        self.target = target
        self.non_centred = list(dict.fromkeys(piece.variable.name for piece in non_centred))
        # The variables that the locations and scales of those depend on.
        read = np.zeros(target.dimensions, bool)
        for piece in non_centred:
            read[piece.parents] = True
        self.parents = [variable for variable in target.variables if read[target.places[variable.name]].any()]
        self._continuous = Unconstrained(target, non_centred)
        self.relaxed = _relaxed(target, self._continuous.dimensions)
        self.held = [v for v in target.variables if v.discrete and v not in self.relaxed]
        rounded = sum(variable.size for variable in self.relaxed)
        self.dimensions = self._continuous.dimensions + rounded
        # The variable of each free coordinate.
        self.owners = [
            v for v, place in self._continuous.places.items() for _ in range(place.start, place.stop)
        ]
        self.owners += [variable for variable in self.relaxed for _ in range(variable.size)]
        self.periodic = np.pad(self._continuous.periodic, (0, rounded))
        self.logarithmic = np.pad(self._continuous.logarithmic, (0, rounded))

    def coordinates(self, variables: Sequence[Variable]) -> Array:
        """Where these variables lie in the position."""
        return np.flatnonzero(self.target.by_coordinate(lambda v: v in variables))

    def free(self, position: Node) -> Node:
        values = self.target.split(position)
        integers = [graph.flatten(values[variable.name]) for variable in self.relaxed]
        return graph.concatenate([self._continuous.unconstrain(position), *integers])

    def _discrete(self, free: Node, position: Node) -> Values:
        given, start = self.target.split(position), self._continuous.dimensions
        discrete = {variable.name: given[variable.name] for variable in self.held}
        for variable in self.relaxed:
            nearest = graph.floor(free[start : start + variable.size] + 0.5)
            discrete[variable.name] = graph.reshape(nearest, variable.shape)
            start += variable.size
        return discrete

    def point(self, free: Node, position: Node) -> Values:
        """`Unconstrained.point`, with the held variables as they are in `position`."""
        return self._continuous.point(free, self._discrete(free, position))

    def known_point(self, free: Node, position: Node, log_density: Node) -> Values:
        """`point`, where its "log_density" has been worked out already."""
        values, log_jacobian = self._continuous.constrain(free)
        position = self.target.join(values | self._discrete(free, position))
        return {
            "position": position,
            "log_density": log_density,
            "declared_density": log_density - log_jacobian,
        }

    def near(self, free: Array, middle: Array) -> Array:
        """The same points, with each angle within half a turn of its middle."""
        if not self.periodic.any():
            return free
        return np.where(self.periodic, free - TURN * np.floor((free - middle) / TURN + 0.5), free)

    def middle(self, free: Array) -> Array:
        """For each angle, the direction opposite to where these points, one to a row, are scarcest."""
        middle = np.zeros(self.dimensions)
        directions = np.linspace(0, TURN, 16, endpoint=False)
        for angle in np.flatnonzero(self.periodic):
            crowding = np.exp(-4 * np.cos(free[:, angle, None] - directions)).sum(axis=0)
            middle[angle] = directions[crowding.argmin()]
        return middle
