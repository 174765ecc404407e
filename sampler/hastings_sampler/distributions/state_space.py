"""A linear Gaussian state space model, whose states the Kalman filter integrates out."""

import math
from typing import ClassVar

from hastings_sampler import graph
from hastings_sampler.density.matrices import each_matrix
from hastings_sampler.distributions.base import Distribution
from hastings_sampler.distributions.factor import is_symmetric
from hastings_sampler.distributions.logs import LOG_ROOT_TWO_PI
from hastings_sampler.distributions.parameters import REAL, SIZE, Domain, Parameter, ParameterError
from hastings_sampler.graph import Node, Random, Shape, Values


def _is_covariance(matrix: Node) -> Node:
    """Singular ones are allowed. An indefinite one that is not known shows in the filter, as NaN."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        return graph.constant(True)
    variances = graph.diagonal(matrix) if matrix.value is None else graph.eigh(matrix)[0]
    return is_symmetric(matrix) & (graph.min(variances) >= -1e-8 * graph.max(variances))


def _noise(random: Random, covariance: Node, size: Shape) -> Node:
    variances, axes = graph.eigh(covariance)
    return (random.normal((*size, covariance.shape[0])) * graph.sqrt(graph.maximum(variances, 0.0))) @ axes.T


_COVARIANCE = Domain("symmetric, with no negative variance in any direction", _is_covariance)


class GaussianDLM(Distribution):
    """x[t] = observation @ s[t] + noise, where s[t] = transition @ s[t - 1] + noise and s[-1] is normal"""

    name = "gaussian_dlm"
    example: ClassVar = {
        "steps": 3,
        "observation": [[1, 0.3]],
        "transition": [[0.9, 0.5], [0, 0.7]],
        "observation_covariance": [[0.5]],
        "transition_covariance": [[0.4, 0.1], [0.1, 0.2]],
        "initial_mean": [1, -1],
        "initial_covariance": [[2, 0.5], [0.5, 1]],
    }
    multivariate = True
    steps = Parameter(SIZE)
    observation = Parameter(REAL, axes=2)
    transition = Parameter(REAL, axes=2)
    observation_covariance = Parameter(_COVARIANCE, axes=2)
    transition_covariance = Parameter(_COVARIANCE, axes=2)
    initial_mean = Parameter(REAL, axes=1)
    initial_covariance = Parameter(_COVARIANCE, axes=2)

    def _event(self) -> Shape:
        states, series = self._length("initial_mean", "numbers"), (self.observation.shape or (1,))[0] or 1
        square = (states, states)
        shapes = [(), (series, states), square, (series, series), square, (states,), square]
        for (name, value), shape in zip(self.arguments.items(), shapes, strict=True):
            if value.shape != shape:
                message = f"must have shape {list(shape)}, but has shape {list(value.shape)}"
                raise ParameterError(f"The parameter '{name}' of {self.name} {message}.", name)
        return self._known_size("steps"), series

    def _log_density(self, x: Node) -> Node:
        return graph.sum(each_matrix(self._filtered, x), (-2, -1))

    def _filtered(self, x: Node) -> Node:
        """The log density of each element, given those before it."""

        def update(t: Node, now: Values) -> tuple[Values, Values]:
            mean = self.transition @ now["mean"]
            covariance = self.transition @ now["covariance"] @ self.transition.T + self.transition_covariance
            cross = self.observation @ covariance
            root = graph.cholesky(cross @ self.observation.T + self.observation_covariance)
            z, gain = graph.solve_lower(root, x[t] - self.observation @ mean), graph.solve_lower(root, cross)
            after = {"mean": mean + z @ gain, "covariance": 0.5 * (covariance + covariance.T) - gain.T @ gain}
            return after, {"logs": -0.5 * (z * z) - graph.log(graph.diagonal(root)) - LOG_ROOT_TWO_PI}

        start = {"mean": self.initial_mean, "covariance": self.initial_covariance}
        return graph.scan(self.event[0], start, update)[1]["logs"]

    def _draw(self, random: Random, size: Shape) -> Node:
        count = (math.prod(size),)

        def advance(t: Node, now: Values) -> tuple[Values, Values]:
            forked = random.fork(t)
            state = now["state"] @ self.transition.T + _noise(forked, self.transition_covariance, count)
            return {"state": state}, {
                "x": state @ self.observation.T + _noise(forked, self.observation_covariance, count)
            }

        start = {"state": self.initial_mean + _noise(random, self.initial_covariance, count)}
        rows = graph.scan(self.event[0], start, advance)[1]["x"]
        return graph.reshape(graph.transpose(rows, (1, 0, 2)), size + self.event)
