"""The target's density and gradient on batches of points, and a count of the work that tuning has done."""

import math
from copy import copy

import numpy as np

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.chains.transition import Arrays
from hastings_sampler.codegen import Kernel, lanes_for
from hastings_sampler.density.spread import USUAL_RADIUS, random_position
from hastings_sampler.density.variables import Variable
from hastings_sampler.errors import SamplingError
from hastings_sampler.graph import Array, Values
from hastings_sampler.structure.concavity import is_log_concave
from hastings_sampler.structure.landmarks import landmarks
from hastings_sampler.structure.space import Space

# In a kernel's additions: what NumPy and Python spend on a call to a kernel, and on one element of an array.
CALL_WORK = 1e6
ELEMENT_WORK = 10
_NEAR_EDGE = 30.0
# The values in one call's points, and the most by which loops are taken to run longer far from the mass.
_BATCH_VALUES, _SLOWER_FAR_OUT = 1 << 20, 20


def _kernel(outputs: Values) -> Kernel:
    return Kernel(outputs, lanes_for(8, outputs))


class Oracle:
    """Points have any leading axes. `position` gives the held variables, and is broadcast to those axes.

    A search takes a point as one row of "coordinates": the free ones and then, if any are held, the position.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self._free = graph.placeholder("free", (space.dimensions,))
        self._position = graph.placeholder("position", (space.target.dimensions,))
        self._point = space.point(self._free, self._position)
        self._unconstrained = graph.Evaluator({"free": space.free(self._position)})
        # One evaluation of the density.
        self.work = graph.count_work([*self._point.values()])
        self.spent = 0.0

    def uncounted(self) -> "Oracle":
        """One with the same kernels, and a count of its own."""
        return copy(self)

    @cached_property
    def gradient_graph(self) -> Values:
        """Empty if the density has no gradient worth following."""
        if self.space.relaxed or not self.space.dimensions:
            return {}
        try:
            return {"gradient": graph.gradient(self._point["log_density"], [self._free])[0]}
        except graph.NotDifferentiableError:
            return {}

    @property
    def differentiable(self) -> bool:
        return bool(self.gradient_graph)

    @cached_property
    def log_concave(self) -> bool:
        return is_log_concave(self.space.target)

    @cached_property
    def gradient_work(self) -> float:
        return graph.count_work([*self.gradient_graph.values(), self._point["log_density"]])

    @cached_property
    def _point_kernel(self) -> Kernel:
        return _kernel(self._point)

    @cached_property
    def _gradient_kernel(self) -> Kernel:
        return _kernel(self.gradient_graph)

    def _call(self, kernel: Kernel, work: float, free: Array, position: Array) -> Arrays:
        axes = free.shape[:-1]
        count = math.prod(axes)
        inputs = {"free": free.reshape(count, free.shape[-1])}
        if self.space.held:
            inputs["position"] = np.broadcast_to(position, (*axes, position.shape[-1])).reshape(count, -1)
        self.spent += CALL_WORK + count * work + 4 * ELEMENT_WORK * free.size
        # A kernel that reads no input, as for a constant gradient, gives one row.
        rows = {name: a if len(a) == count else a.repeat(count, axis=0) for name, a in kernel(inputs).items()}
        return {name: a.reshape(axes + a.shape[1:]) for name, a in rows.items()}

    def point(self, free: Array, position: Array) -> Arrays:
        """A chain's state at each point, before its moves add to it."""
        return self._call(self._point_kernel, self.work, free, position) | {"free": free}

    def log_density(self, free: Array, position: Array) -> Array:
        """The log density of the free coordinates, or -inf wherever that isn't finite."""
        log_density = self.point(free, position)["log_density"]
        return np.where(np.isfinite(log_density), log_density, -np.inf)

    def gradient(self, free: Array, position: Array) -> Array:
        return self._call(self._gradient_kernel, self.gradient_work, free, position)["gradient"]

    def free(self, position: Array) -> Array:
        """A start may lie on an edge that wasn't declared. It is then moved just inside."""
        free = self._unconstrained({"position": position})["free"]
        free = np.where(np.isinf(free), np.sign(free) * _NEAR_EDGE, free)
        return np.array(np.broadcast_to(free, (len(position), self.space.dimensions)))

    @cached_property
    def _random_position(self) -> graph.Evaluator:
        random = graph.Random(graph.placeholder("key", kind="integer"))
        position = random_position(self.space.target, random, graph.constant(USUAL_RADIUS))
        return graph.Evaluator({"position": position})

    def random_positions(self, keys: Array) -> Array:
        return self._random_position({"key": keys})["position"]

    def join(self, free: Array, position: Array) -> Array:
        return np.concatenate([free, position], axis=-1) if self.space.held else free

    def split(self, coordinates: Array) -> tuple[Array, Array]:
        """The free coordinates, and a position that has the held variables."""
        size = self.space.dimensions
        return coordinates[..., :size], np.round(coordinates[..., size:])

    def offset(self, coordinates: Array, origin: Array) -> Array:
        """Their difference, the shorter way round for an angle."""
        offset, size = coordinates - origin, self.space.dimensions
        offset[..., :size] = self.space.near(offset[..., :size], np.zeros(size))
        return offset

    def at(self, coordinates: Array) -> Array:
        """`log_density`, for a search. A Python target need not be defined as far out as that goes."""
        try:
            return self.log_density(*self.split(coordinates))
        except SamplingError:
            return np.full(coordinates.shape[:-1], -np.inf)

    def along(self, middle: Array, axes: Array, values: Array) -> Array:
        """At points that each differ from the middle in the value on one axis."""
        found, batch = [], 1 + _BATCH_VALUES // len(middle)
        for first in range(0, len(axes), batch):
            some = slice(first, first + batch)
            # Laid out as the kernel reads them.
            points = np.repeat(middle[:, None], len(axes[some]), axis=1)
            points[axes[some], np.arange(points.shape[1])] = values[some]
            found.append(self.at(points.T))
        return np.concatenate(found)

    @cached_property
    def far_work(self) -> float:
        """That of one point of a search."""
        worst = graph.count_work([self._point["log_density"]], worst=True)
        return min(worst, _SLOWER_FAR_OUT * self.work) + 8 * ELEMENT_WORK * (self.space.target.dimensions + 8)

    @cached_property
    def _owners(self) -> list[Variable]:
        """The variable of each coordinate."""
        return self.space.owners + [v for v in self.space.target.variables for _ in range(v.size)]

    @cached_property
    def axes(self) -> Array:
        """The coordinates that a line can run along. Those of small variables come first."""
        space = self.space
        integers = [variable for variable in space.held if variable.type == "integer"]
        axes = np.append(np.arange(space.dimensions), space.dimensions + space.coordinates(integers))
        return np.asarray(axes[np.argsort([self._owners[axis].size for axis in axes], kind="stable")])

    @cached_property
    def whole(self) -> Array:
        """Whether each coordinate stands for an integer."""
        space = self.space
        continuous = space.dimensions - sum(variable.size for variable in space.relaxed)
        return np.arange(space.dimensions + bool(space.held) * space.target.dimensions) >= continuous

    def is_logarithm(self, axis: int) -> bool:
        return axis < self.space.dimensions and bool(self.space.logarithmic[axis])

    def column(self, axis: int, coordinates: Array) -> int:
        """The first of the position's columns that a coordinate moves, among those of its own variable."""
        if axis >= self.space.dimensions:
            return axis - self.space.dimensions
        own = self.space.coordinates([self.space.owners[axis]])
        moved = coordinates + np.outer([0, 1], np.arange(len(coordinates)) == axis)
        before, after = self.point(*self.split(moved))["position"][:, own]
        return int(own[(before != after).argmax()])

    @cached_property
    def numbers(self) -> Array:
        """The landmarks of the target, as values of its variables."""
        target = self.space.target
        known = [node for node in target.names.values() if node.value is not None] if target.calls_out else []
        return landmarks([target.formula if target.as_written is None else target.as_written, *known])

    @cached_property
    def _free_numbers(self) -> Array:
        numbers = self.numbers[:: 1 + len(self.numbers) * self.space.target.dimensions // _BATCH_VALUES]
        positions = np.repeat(numbers[:, None], self.space.target.dimensions, axis=1)
        free = self._unconstrained({"position": positions})["free"]
        return self.join(np.broadcast_to(free, (len(numbers), self.space.dimensions)), positions)

    def landmarks(self, axis: int) -> Array:
        """Ascending, as values of one coordinate. Those of an integer run from bound to bound."""
        marks = self._free_numbers[:, axis]
        if self.whole[axis]:
            owner = self._owners[axis]
            marks = np.clip(np.append(marks, [-np.inf, np.inf]), owner.lower, owner.upper)
        return np.unique(np.append(marks[np.isfinite(marks)], [] if self.whole[axis] else [-1.0, 1.0]))
