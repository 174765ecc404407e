"""The target's density and gradient on batches of points, and a count of the work that tuning has done."""

import math
from functools import cached_property

import numpy as np

from hastings_sampler import graph
from hastings_sampler.chains.transition import Arrays
from hastings_sampler.codegen import Kernel, lanes_for
from hastings_sampler.density.transforms import USUAL_RADIUS, random_position
from hastings_sampler.graph import Array, Values
from hastings_sampler.structure.space import Space

# In a kernel's additions: what NumPy and Python spend on a call to a kernel, and on one element of an array.
CALL_WORK = 1e6
ELEMENT_WORK = 10
_NEAR_EDGE = 30.0


def _kernel(outputs: Values) -> Kernel:
    return Kernel(outputs, lanes_for(8, outputs))


class Oracle:
    """Points have any leading axes. `position` gives the held variables, and is broadcast to those axes."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._free = graph.placeholder("free", (space.dimensions,))
        self._position = graph.placeholder("position", (space.target.dimensions,))
        self._point = space.point(self._free, self._position)
        self._unconstrained = graph.Evaluator({"free": space.free(self._position)})
        # One evaluation of the density.
        self.work = graph.count_work([*self._point.values()])
        self.spent = 0.0

    @cached_property
    def _gradient(self) -> Values:
        """Empty if the density has no gradient worth following."""
        if self.space.relaxed or not self.space.dimensions:
            return {}
        try:
            return {"gradient": graph.gradient(self._point["log_density"], [self._free])[0]}
        except graph.NotDifferentiableError:
            return {}

    @property
    def differentiable(self) -> bool:
        return bool(self._gradient)

    @cached_property
    def gradient_work(self) -> float:
        return graph.count_work([*self._gradient.values(), self._point["log_density"]])

    @cached_property
    def _point_kernel(self) -> Kernel:
        return _kernel(self._point)

    @cached_property
    def _gradient_kernel(self) -> Kernel:
        return _kernel(self._gradient)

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
