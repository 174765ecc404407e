"""Weighs the modes that pilot chains keep to, by bridge sampling (Meng and Wong, 1996)."""

from typing import NamedTuple

import numpy as np

from hastings_sampler.fitting.metric import Metric, fit_metric
from hastings_sampler.fitting.oracle import Oracle
from hastings_sampler.fitting.window import Window
from hastings_sampler.graph import Array

# Mass that the draws lack counts if it is this share of what they have.
TELLING_SHARE = 0.005
_PROPOSED, _ITERATIONS = 512, 32
# The effective draws that a lane and its normal must have in common for an estimate to count.
_LEAST_OVERLAP = 4.0


class _Mode(NamedTuple):
    centre: Array
    metric: Metric
    log_mass: float
    # Its standard error.
    doubt: float

    def contains(self, point: Array) -> bool:
        return bool(np.square(self.metric.whitened(point - self.centre)).sum() < len(point))


def _weighed(free: Array, log_densities: Array, oracle: Oracle, rng: np.random.Generator) -> _Mode:
    """A normal is fitted to the first half of a lane's draws, and bridged to the second."""
    half, size = len(free) // 2, free.shape[1]
    centre, gradients = free[:half].mean(axis=0), np.nan_to_num(oracle.gradient(free[:half], free[0]))
    metric = fit_metric(free[:half] - centre, gradients - gradients.mean(axis=0), np.ones(size), size)
    basis = np.linalg.inv(metric.whitened(np.eye(size)))
    proposed = centre + rng.standard_normal((_PROPOSED, size)) @ basis
    own, normal = (
        logs + np.square(metric.whitened(points - centre)).sum(axis=1) / 2 + np.linalg.slogdet(basis)[1]
        for points, logs in ((free[half:], log_densities[half:]), (proposed, oracle.at(proposed)))
    )
    estimate, odds = float(np.median(own)), np.log(len(normal) / len(own))
    for _ in range(_ITERATIONS):
        strays = [
            np.exp(-np.logaddexp(0, x)).sum() for x in (estimate + odds - normal, own - estimate - odds)
        ]
        estimate += np.log(strays[0] / strays[1])
    return _Mode(centre, metric, estimate, strays[1] ** -0.5)


def light_lanes(
    window: Window, oracle: Oracle, rng: np.random.Generator, earlier: float
) -> tuple[Array, float]:
    """Those in the lightest modes, and their share of the mass. With an `earlier` one, it is not telling."""
    modes = [_weighed(*lane, oracle, rng) for lane in zip(window.free, window.log_densities, strict=True)]
    masses, doubts = np.array([(mode.log_mass, mode.doubt) for mode in modes]).T
    heaviest = np.max(masses - doubts, initial=-np.inf, where=doubts < _LEAST_OVERLAP**-0.5)
    most = np.nan_to_num(np.exp(masses + doubts - heaviest), nan=np.inf)
    light: list[int] = []
    share = 0.0
    for lane in np.argsort(most, kind="stable"):
        is_new = not any(modes[other].contains(modes[lane].centre) for other in light)
        if earlier + max(share + is_new * most[lane], most[lane]) < TELLING_SHARE:
            light.append(lane)
            share += is_new * most[lane]
    return np.isin(range(len(modes)), light), float(share)
