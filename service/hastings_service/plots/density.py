"""The true density of a one-dimensional target, normalised by quadrature over its whole support.

It is never scaled to fit the draws, which only say where to look closest. So a sampler that missed a mode or
a tail shows as a histogram that stands above its curve.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hastings_sampler.density.target import Target
from hastings_sampler.errors import SpecError
from hastings_sampler.targets import log_density_at
from hastings_service.plots.replies import Curve
from hastings_service.plots.source import Array

CURVE_POINTS = 300
# The nodes are centre + spread * sinh(u): close together among the draws, and reaching 1e10 spreads away.
STEP = 0.01
NODES = np.arange(-2400, 2401) * STEP
# This many integers on each side of the draws' centre are summed one by one.
EXACT_INTEGERS = 2000
# The largest share of the integral that may be in doubt.
TOLERANCE = 0.01
MOST_SECONDS = 0.5


class NoCurveError(Exception):
    """Says why the density can't be drawn."""


@dataclass(frozen=True)
class Density:
    # Elementwise, and up to a constant.
    log: Callable[[Array], Array]
    lower: float = -np.inf
    upper: float = np.inf
    discrete: bool = False


def density_of(target: Target) -> Density | None:
    """The distribution of the first column, if the target has no other coordinate."""

    def log(points: Array) -> Array:
        try:
            return log_density_at(target, points[:, None], seconds=MOST_SECONDS)
        except TimeoutError as error:
            raise NoCurveError("The density takes too long to evaluate at enough points.") from error
        except SpecError as error:
            raise NoCurveError(
                f"The density could not be evaluated everywhere. {error.problems[0].msg}"
            ) from error

    if target.dimensions != 1:
        return None
    variable = next(each for each in target.variables if each.size)
    if variable.equations:
        return None
    lower = 0.0 if np.any(variable.constraint.positive(variable.event)) else variable.lower
    lower, upper = (-np.pi, np.pi) if variable.constraint.periodic else (lower, variable.upper)
    return Density(log, lower, upper, variable.discrete)


def true_curve(density: Density, ordered: Array, low: float, high: float) -> Curve:
    """The density from `low` to `high`. `ordered` is the sorted draws."""
    quartiles = ordered[[len(ordered) // 4, len(ordered) // 2, 3 * len(ordered) // 4]]
    with np.errstate(all="ignore"):
        if density.discrete:
            x = np.unique(np.linspace(np.ceil(low), np.floor(high), CURVE_POINTS).round())
            log_total = _log_sum(density, quartiles)
        else:
            x = np.linspace(low, high, CURVE_POINTS)
            log_total = _log_integral(density, quartiles)
        return Curve(x=x.tolist(), density=np.exp(_log_at(density, x) - log_total).tolist())


def _log_at(density: Density, points: Array) -> Array:
    """The sampler rejects a point whose log density is NaN, so that is a density of zero."""
    logs = density.log(points)
    return np.where(np.isnan(logs), -np.inf, logs)


def _log_integral(density: Density, quartiles: Array) -> float:
    """The trapezoid rule, on a scale that has no bounds, where a pole at a bound is a tail like any other."""
    first, centre, third = _unbounded(density, quartiles)
    spread = (third - first) or 1.0
    points, log_slopes = _bounded(density, centre + spread * np.sinh(NODES))
    # Subnormal numbers have lost their digits.
    inside = np.minimum(points - density.lower, density.upper - points) >= np.finfo(float).tiny
    log_weights = log_slopes + np.log(STEP * spread * np.cosh(NODES))
    log_total, shares = _shares(density, points[inside], log_weights[inside])
    _require_settled(tails=(shares[0] + shares[-1]) / STEP, roughness=abs(2 * shares[::2].sum() - 1))
    return log_total


def _log_sum(density: Density, quartiles: Array) -> float:
    """Far from the draws, an integer stands for its neighbours too."""
    first, centre, third = quartiles
    near, far = np.arange(-EXACT_INTEGERS, EXACT_INTEGERS + 1), max(third - first, 1) * np.sinh(NODES)
    points = np.unique(np.clip(centre + np.concatenate([near, far.round()]), density.lower, density.upper))
    gaps = np.diff(points, prepend=points[0] - 1, append=points[-1] + 1)
    log_total, shares = _shares(density, points, np.log((gaps[:-1] + gaps[1:]) / 2))
    open_ends = points[[0, -1]] != (density.lower, density.upper)
    _require_settled(tails=shares[[0, -1]][open_ends].sum() / STEP)
    return log_total


def _shares(density: Density, points: Array, log_weights: Array) -> tuple[float, Array]:
    """The log of the weighted sum of the density, and each point's share of it."""
    logs = _log_at(density, points) + log_weights if len(points) else points
    peak = logs.max(initial=-np.inf)
    if not np.isfinite(peak):
        raise NoCurveError("The density could not be integrated.")
    masses = np.exp(logs - peak)
    return float(peak + np.log(masses.sum())), masses / masses.sum()


def _require_settled(tails: float, roughness: float = 0) -> None:
    """`tails` is about the share past the last nodes, and `roughness` the change on skipping every other."""
    if tails > TOLERANCE:
        raise NoCurveError("The density falls off too slowly to be normalised. It may be improper.")
    if roughness > TOLERANCE:
        raise NoCurveError("The density changes too sharply to be normalised accurately.")


def _unbounded(density: Density, points: Array) -> Array:
    above = np.log(points - density.lower) if np.isfinite(density.lower) else None
    below = np.log(density.upper - points) if np.isfinite(density.upper) else None
    if above is None:
        return points if below is None else -below
    return above if below is None else above - below


def _bounded(density: Density, free: Array) -> tuple[Array, Array]:
    """The inverse of `_unbounded`, and the log of its slope."""
    lower, upper = density.lower, density.upper
    if np.isinf(upper):
        return (free, np.zeros_like(free)) if np.isinf(lower) else (lower + np.exp(free), free)
    if np.isinf(lower):
        return upper - np.exp(-free), -free
    log_share, log_rest = -np.logaddexp(0, -free), -np.logaddexp(0, free)
    width = upper - lower
    points = np.where(free < 0, lower + width * np.exp(log_share), upper - width * np.exp(log_rest))
    return points, np.log(width) + log_share + log_rest
