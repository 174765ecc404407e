"""Follows the density outwards from a point, to show that it has no finite integral.

A ray's steps are even in the log of the distance, so the integral is finite only if the log of the mass in a
step falls in the end. Far out that is a straight line, until rounding breaks it. A straight stretch that
doesn't fall, and that only rounding ends, is the proof. One that bends, or meets a wall, shows nothing.
"""

from dataclasses import dataclass
from itertools import combinations, compress, product

import numpy as np

from hastings_sampler.fitting.oracle import Oracle
from hastings_sampler.graph import Array

_STEPS = np.concatenate([np.arange(64.0), np.arange(64.0, 800, 10)])
# A ray is followed only if it is nearly level at one of these pairs of steps, and only the first few are.
_GLANCES, _NEARLY_LEVEL, _MOST_FOLLOWED = np.array([12.0, 13, 20, 21, 60, 61, 300, 301]), -0.05, 8
_STRAIGHT, _LEAST_RUN = 1e-3, 3
# Past this step, a density of zero is put down to the overflow of a power.
_OVERFLOW = 150
# A plateau further down than this, in logs, may be the work of a probability that underflowed.
_DEEPEST = 700.0
_WORK, _FEWEST_AXES, _MOST_PAIRED, _CONFIRMATIONS = 5e8, 16, 5, 3
# A plain coordinate that spreads less than this may be the log of something.
_LOG_LIKE = 30.0


@dataclass(frozen=True)
class _Ray:
    axes: tuple[int, ...]
    signs: tuple[int, ...]
    # The distance at step t is `scale * exp(t)` or, where that is 0, t itself.
    scale: float = 0.0

    def points(self, origin: Array, steps: Array) -> Array:
        points = np.tile(origin, (len(steps), 1))
        points[:, self.axes] += np.outer(self.scale * np.exp(steps) if self.scale else steps, self.signs)
        return points

    def log_masses(self, log_densities: Array, steps: Array) -> Array:
        return log_densities + steps if self.scale else log_densities


def _rays(oracle: Oracle, points: Array) -> list[_Ray]:
    space, rays = oracle.space, []
    most = max(int(_WORK / (4 * len(_GLANCES) * oracle.far_work)), _FEWEST_AXES)
    axes = [int(a) for a in oracle.axes if a >= space.dimensions or not space.periodic[a]][:most]
    spreads, sizes = np.ptp(points[:, axes], axis=0), np.abs(points[:, axes]).max(axis=0)
    for (axis, spread, size), sign in product(zip(axes, spreads, sizes, strict=True), (1, -1)):
        if oracle.is_logarithm(axis) or (spread < _LOG_LIKE and not oracle.whole[axis]):
            rays.append(_Ray((axis,), (sign,)))
        if not oracle.is_logarithm(axis):
            rays.append(_Ray((axis,), (sign,), max(spread, size, 1.0)))
    pairs = combinations([axis for axis in axes if oracle.is_logarithm(axis)][:_MOST_PAIRED], 2)
    return rays + [_Ray(pair, signs) for pair in pairs for signs in product((1, -1), repeat=2)]


def _breaks_down(masses: Array, bends: Array, step: float, at_limit: bool) -> bool:
    """Whether what follows a straight stretch is the work of rounding."""
    if not np.isfinite(masses[0]):
        return bool(masses[0] != -np.inf or step > _OVERFLOW or at_limit)
    noise = bends[:24][np.abs(bends[:24]) > _STRAIGHT]
    return at_limit or bool((np.diff(noise > 0).sum() >= 3) and np.abs(noise).max() > 0.1)


def _diverges(oracle: Oracle, ray: _Ray, origin: Array) -> bool:
    found = oracle.point(*oracle.split(ray.points(origin, _STEPS)))
    masses, target = ray.log_masses(found["log_density"], _STEPS), oracle.space.target
    limit = (found["position"][:, None] == target.bounds).any(axis=1) & ~np.array(target.fixed)
    limit = (limit | (np.abs(found["position"]) >= np.where(target.discrete, 2.0**53, np.inf))).any(axis=1)
    slopes = np.diff(masses) / np.diff(_STEPS)
    bends, finite = np.diff(slopes), np.isfinite(masses).sum()
    # A plain coordinate in even steps has only gone a short way, unless it is a log that overflows.
    exploratory = not (ray.scale or oracle.is_logarithm(ray.axes[0]))
    if not exploratory and finite > _OVERFLOW / 2 and (slopes[10 : finite - 1] > 0.5).all():
        return bool(masses[finite - 1] > masses[0] and (limit[finite:].any() or masses[-1] != -np.inf))
    # A line that has fallen very far has no digits left for its slope.
    bends = np.copysign(np.abs(bends) + 1e-15 * np.abs(masses[2:]), bends)
    edges = np.flatnonzero(np.diff(np.abs(bends) < _STRAIGHT, prepend=False, append=False))
    for first, end in edges.reshape(-1, 2):
        if end - first < _LEAST_RUN or masses[first] < masses[0] - _DEEPEST:
            continue
        # Steps to a bound are rounded more and more coarsely before they land on it.
        near_limit = bool(limit[end : end + 14].any())
        if end == len(bends):
            if exploratory:
                return False
        elif not _breaks_down(masses[end + 2 :], bends[end:], _STEPS[end], near_limit):
            continue
        doubts = np.lib.stride_tricks.sliding_window_view(np.abs(bends[first:end]), _LEAST_RUN).max(axis=1)
        slope, doubt = slopes[first + doubts.argmin() + _LEAST_RUN], 3 * doubts.min() + 1e-9
        return bool(slope > -doubt and not (exploratory and slope > doubt))
    return False


def _nearly_level(oracle: Oracle, rays: list[_Ray], origin: Array) -> Array:
    scales = np.array([[ray.scale] for ray in rays])
    distances = np.where(scales > 0, scales * np.exp(_GLANCES), _GLANCES)
    rows, axes, signs = np.array(
        [(row, *moved) for row, ray in enumerate(rays) for moved in zip(ray.axes, ray.signs, strict=True)]
    ).T
    # Laid out as the kernel reads them.
    points = np.repeat(origin, distances.size).reshape(len(origin), *distances.shape)
    points[axes, rows] += signs[:, None] * distances[rows]
    slopes = np.diff(oracle.at(points.transpose(1, 2, 0)) + (scales > 0) * _GLANCES)[:, ::2]
    return np.asarray((np.isfinite(slopes) & (slopes > _NEARLY_LEVEL)).any(axis=1))


def divergent_tail(oracle: Oracle, points: Array) -> str | None:
    """Words for a direction in which the integral is infinite from each of a few of these points, if any."""
    rays, origins = _rays(oracle, points), points[np.linspace(0, len(points) - 1, _CONFIRMATIONS).astype(int)]
    level: list[_Ray] = []
    for first in range(0, len(rays), batch := 1 + (1 << 17) // points.shape[1]):
        some = rays[first : first + batch]
        level += compress(some, _nearly_level(oracle, some, origins[0]))
    # Even steps in a plain coordinate are level wherever its scale is large, so those come last.
    level.sort(key=lambda ray: not (ray.scale or oracle.is_logarithm(ray.axes[0])))
    for ray in level[:_MOST_FOLLOWED]:
        if all(_diverges(oracle, ray, origin) for origin in origins):
            return _in_words(oracle, ray, origins[0])
    return None


def _in_words(oracle: Oracle, ray: _Ray, origin: Array) -> str:
    parts = []
    for axis, sign in zip(ray.axes, ray.signs, strict=True):
        column = oracle.column(axis, origin)
        near, far = oracle.point(*oracle.split(ray.points(origin, np.array([0.0, 5]))))["position"][:, column]
        end = oracle.space.target.bounds[int(far > near if far != near else sign > 0), column]
        parts.append(f"{oracle.space.target.columns[column]} goes to {end:g}" + "inity" * bool(np.isinf(end)))
    return f"The density doesn't fall fast enough as {' and '.join(parts)}."
