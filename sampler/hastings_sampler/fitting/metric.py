"""A metric for Hamiltonian moves: a scale for each coordinate, and then a stretch along a few directions.

It is the linear map under which draws and their gradients look most like a standard normal's (Seyboldt,
Carlson and Carpenter, "Preconditioning Hamiltonian Monte Carlo by minimizing Fisher divergence"). For a
normal target that is exact, even from draws that haven't yet reached it.
"""

from dataclasses import dataclass

import numpy as np

from hastings_sampler.graph import Array

# A direction is corrected only if its width is off by more than this factor.
_WORTHWHILE = 1.4
# Past this many dimensions, directions are sought only within the span of this many draws and gradients.
_SPAN = 128
_RIDGE = 1e-6
# Draws with less variance than this, once whitened, have not spread out yet.
_LEAST_VARIANCE = 0.25


@dataclass(frozen=True)
class Metric:
    scales: Array
    # Orthonormal rows, and the width along each once the coordinates are scaled.
    directions: Array
    widths: Array

    @classmethod
    def diagonal(cls, scales: Array) -> "Metric":
        return cls(scales, np.empty((0, len(scales))), np.empty(0))

    def whitened(self, points: Array) -> Array:
        scaled = points / self.scales
        return np.asarray(scaled + (scaled @ self.directions.T * (1 / self.widths - 1)) @ self.directions)


def _roots(matrix: Array) -> tuple[Array, Array]:
    """The symmetric square root, and its inverse."""
    values, vectors = np.linalg.eigh(matrix)
    roots = np.sqrt(np.maximum(values, 1e-30))
    return vectors * roots @ vectors.T, vectors / roots @ vectors.T


def _principal(draws: Array, gradients: Array) -> tuple[Array, Array]:
    """The axes and widths of the geometric mean of the draws' covariance and the gradients' inverse one."""
    ridge = _RIDGE * np.eye(draws.shape[1])
    spread, steepness = (rows.T @ rows / len(rows) + ridge for rows in (draws, gradients))
    root, inverse_root = _roots(steepness)
    variances, axes = np.linalg.eigh(inverse_root @ _roots(root @ spread @ root)[0] @ inverse_root)
    return axes.T, np.sqrt(np.maximum(variances, _RIDGE))


def _within_span(draws: Array, gradients: Array) -> tuple[Array, Array]:
    """Few rows in many dimensions show directions by chance, so one half finds and the other measures."""
    half = len(draws) // 2
    rows = np.linspace(0, half - 1, min(half, _SPAN)).astype(int)
    span = np.linalg.qr(np.concatenate([draws[rows], gradients[rows]]).T)[0]
    draws, gradients = draws @ span, gradients @ span
    axes = _principal(draws[:half], gradients[:half])[0]
    spread, steepness = (np.mean((each[half:] @ axes.T) ** 2, axis=0) + _RIDGE for each in (draws, gradients))
    return axes @ span.T, (spread / steepness) ** 0.25


def fit_metric(
    draws: Array, gradients: Array, fallback: Array, most_directions: int, price: float = 0
) -> Metric:
    """From centred rows. A coordinate whose draws or gradients don't vary takes its scale from `fallback`.

    Each direction adds the share `price` to the cost of a leapfrog step.
    """
    spread, steepness = (np.sqrt(np.mean(rows**2, axis=0)) for rows in (draws, gradients))
    scales = np.where(steepness > 0, np.sqrt(spread / steepness), spread)
    scales = np.where(np.isfinite(scales) & (scales > 0), scales, fallback)
    draws, gradients = draws / scales, gradients * scales
    if not most_directions or not np.abs([draws, gradients]).max() < 1e50:
        return Metric.diagonal(scales)
    axes, widths = (_within_span if len(scales) > 2 * _SPAN else _principal)(draws, gradients)
    worst = _worth_correcting(widths, most_directions, price)
    return Metric(scales, axes[worst], widths[worst])


def _worth_correcting(widths: Array, most: int, price: float) -> Array:
    """The steps of a trajectory go as the greatest width that is left over the least."""
    logs = np.log(widths)
    order = np.argsort(-np.abs(logs), kind="stable")
    counts = np.arange(1 + min(most, (np.abs(logs) > np.log(_WORTHWHILE)).sum()))
    ranges = [np.ptp(np.append(logs[order[count:]], 0)) for count in counts]
    return order[: np.argmin(ranges + np.log1p(price * counts))]


def entanglement(draws: Array, gradients: Array) -> float:
    """The most times wider that a coordinate is than with the others held. A funnel raises it too."""
    return float(np.max(draws.std(axis=0) * gradients.std(axis=0)))


def widest(whitened: Array) -> float:
    """The greatest width of centred rows. One half picks a direction and the other measures it, unbiased."""
    first, second = np.array_split(whitened, 2)
    direction = np.sum(first, axis=0)
    for _ in range(8):
        direction = first.T @ (first @ direction)
        direction /= np.linalg.norm(direction) + 1e-300
    return float(
        np.sqrt(np.nanmax([np.mean((second @ direction) ** 2), np.mean(whitened**2), _LEAST_VARIANCE]))
    )
