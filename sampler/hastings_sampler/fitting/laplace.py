"""Turns the places that optimisers reached into Laplace approximations, one for each distinct mode."""

from dataclasses import dataclass, replace

import numpy as np

from hastings_sampler.fitting.mixture import inverse
from hastings_sampler.fitting.newton import Optimisers
from hastings_sampler.fitting.oracle import Oracle
from hastings_sampler.fitting.runaway import THINNEST_RIDGE, check_ridge, runaway
from hastings_sampler.fitting.scan import LOG_REACH, parted
from hastings_sampler.graph import Array

# A place is dropped if its log mass is this far below the greatest, and a peak if its log density is too.
_NEGLIGIBLE = 16.0
MOST_MODES = 80
# Above this, a log density has no digits left for its changes.
_HIGHEST = 1e15
# Mass far outside the first approximation is looked for at these multiples of its width.
_SHELLS = 4.0 ** np.arange(1, 41)
_DIRECTIONS = 6
_MULTIPLES, _MOST_MEASURES = 3.0 ** np.arange(-8, 9), 8


@dataclass
class Laplace:
    """One row for each approximation, the heaviest first. `basis @ basis.T` is a guess at its covariance."""

    centres: Array
    position: Array
    basis: Array
    mass: Array
    # Whether it is a smooth peak, and so counts as a mode.
    peaked: Array
    # The fewest optimisers that reached any one of the peaks, if they reached more than one.
    rarest: float = np.inf
    # Whether the first is also the highest place that was reached, as it is not in a funnel.
    highest: bool = False

    @property
    def incomplete(self) -> bool:
        """Whether there seem to be more modes than were found."""
        return bool(self.peaked.sum() > (3 if self.rarest == 1 else MOST_MODES - 2))

    def take(self, rows: Array) -> "Laplace":
        return Laplace(
            self.centres[rows], self.position[rows], self.basis[rows], self.mass[rows], self.peaked[rows]
        )

    @classmethod
    def without_shape(cls, free: Array, position: Array) -> "Laplace":
        count = len(free)
        return cls(free, position, np.empty((count, 0, 0)), np.zeros(count), np.zeros(count, bool))


def _candidates(optimisers: Optimisers) -> Laplace:
    """The peaks, and then the heaviest place on each way that wasn't about as light as its peak."""
    peaks = np.flatnonzero(optimisers.peaked)
    heaviest = np.max(optimisers.mass[peaks], initial=-np.inf)
    others = np.flatnonzero(~optimisers.peaked | (optimisers.best_mass > heaviest + 2))
    laplace = Laplace(
        np.concatenate([optimisers.free[peaks], optimisers.best_free[others]]),
        optimisers.position[np.concatenate([peaks, others])],
        np.concatenate([optimisers.basis[peaks], optimisers.best_basis[others]]),
        np.concatenate([optimisers.mass[peaks], optimisers.best_mass[others]]),
        np.arange(len(peaks) + len(others)) < len(peaks),
    )
    return laplace.take(np.argsort(-(laplace.mass + 2 * laplace.peaked), kind="stable"))


def _resolvable(laplace: Laplace, optimisers: Optimisers, oracle: Oracle) -> Laplace:
    """Without the approximations whose narrowest width is lost in rounding, unless they all are."""
    if optimisers.log_density.max() > _HIGHEST and not optimisers.peaked.any():
        reason = f"The log density rose past {_HIGHEST:g}, and had no peak."
        raise runaway(reason, oracle, oracle.join(optimisers.free, optimisers.position))
    sharpness = np.abs(inverse(laplace.basis))
    long = ~((sharpness @ np.abs(laplace.basis).sum(axis=2, keepdims=True)).max(axis=(1, 2)) < THINNEST_RIDGE)
    if long.all():
        if not optimisers.walled.all():
            check_ridge(np.abs(laplace.basis).max(axis=(1, 2)).min(), oracle)
        # A straight slope between walls has no curvature either, and a funnel's neck is as thin.
        return replace(laplace, basis=np.zeros_like(laplace.basis) + np.eye(laplace.centres.shape[1]))
    lost = long | ((sharpness @ np.abs(laplace.centres[..., None])).max(axis=(1, 2)) > 100 * THINNEST_RIDGE)
    return laplace.take(~long if lost.all() else ~lost)


def _distinct(laplace: Laplace, oracle: Oracle) -> tuple[Array, Array]:
    """The rows that a valley parts from every earlier one, and how many rows each stands for."""
    kept: list[int] = []
    counts, left = [], np.arange(len(laplace.mass))
    while left.size and len(kept) < MOST_MODES:
        first = left[0]
        apart = parted(oracle, laplace.centres[first], laplace.centres[left])
        apart[0] = False
        kept.append(first)
        counts.append(len(left) - apart.sum())
        left = left[apart]
    return np.array(kept), np.array(counts)


def _measured(laplace: Laplace, log_densities: Array, oracle: Oracle) -> Laplace:
    """Where curvature misleads, as at a kink or a wall, each axis is as long as the density stays high."""
    rough = np.flatnonzero(~laplace.peaked)
    for _ in range(_MOST_MEASURES):
        if not rough.size:
            break
        axes = (
            laplace.basis[rough].mT[:, :, None, None] * np.array([-1, 1])[:, None] * _MULTIPLES[:, None, None]
        )
        found = oracle.log_density(laplace.centres[rough, None, None, None] + axes, laplace.position[0]).max(
            axis=3
        )
        high = np.logical_and.accumulate(found > log_densities[rough, None, None] - 1, axis=2).sum(axis=2)
        lengths = _MULTIPLES[np.maximum(high - 1, 0)]
        laplace.basis[rough] *= lengths[:, None]
        laplace.mass[rough] = log_densities[rough] + np.linalg.slogdet(laplace.basis[rough])[1]
        # Where even the shortest length was too long, it goes on from that.
        rough = rough[(high == 0).any(axis=1)]
    return laplace


def _centred_on_mass(laplace: Laplace, oracle: Oracle, rng: np.random.Generator) -> Laplace:
    """Moves a lone peak towards the mean, by the slope of the log density's odd part (Stein's lemma)."""
    if len(laplace.mass) == 1 and laplace.peaked[0]:
        size = oracle.space.dimensions
        noise = rng.standard_normal((24 + 8 * size, size))
        offsets = noise @ laplace.basis[0].T
        ahead, behind = oracle.log_density(
            laplace.centres[0] + np.stack([offsets, -offsets]), laplace.position[0]
        )
        odd = np.clip(np.nan_to_num((ahead - behind) / 2), -1, 1)
        laplace.centres[0] += odd @ offsets / len(odd)
    return laplace


def _with_halo(laplace: Laplace, log_density: float, oracle: Oracle, rng: np.random.Generator) -> Laplace:
    """Adds a wider copy of the first if its far surroundings hold mass, as a slab does round a spike."""
    size = oracle.space.dimensions
    noise = rng.standard_normal((_DIRECTIONS, size))
    noise *= np.sqrt(size) / np.linalg.norm(noise, axis=1, keepdims=True)
    offsets = _SHELLS[:, None, None] * (noise @ laplace.basis[0].T)
    log_densities = oracle.log_density(laplace.centres[0] + offsets, laplace.position[0])
    space, span = oracle.space, max(_SHELLS[11] * np.abs(laplace.basis[0]).max(), 1e3 * oracle.numbers[-1])
    reach = np.where(space.periodic, np.pi, np.where(space.logarithmic, LOG_REACH, span))
    log_densities[(np.abs(offsets) > reach).any(axis=2)] = -np.inf
    gains = log_densities.max(axis=1) - log_density + size * (np.log(_SHELLS) + 0.5)
    # The nearest shell is left to the tails of the approximation itself.
    shell = 1 + gains[1:].argmax()
    if gains[shell] < -5:
        return laplace
    laplace = laplace.take(np.append(np.arange(len(laplace.mass)), 0))
    laplace.basis[-1] *= _SHELLS[shell]
    laplace.mass[-1] += gains[shell]
    laplace.peaked[-1] = False
    return laplace


def find_laplace(optimisers: Optimisers, oracle: Oracle, rng: np.random.Generator) -> Laplace:
    laplace = _resolvable(_candidates(optimisers), optimisers, oracle)
    if oracle.space.held:
        # Each optimiser saw the target at one value of the held variables, so more peaks aren't more modes.
        laplace.peaked[1:] = False
        return laplace
    log_densities = oracle.log_density(laplace.centres, laplace.position)
    # The mass of what isn't a smooth peak may be far too low, so its log density may vouch for it.
    doubt = np.where(
        log_densities >= log_densities[0] - _NEGLIGIBLE,
        np.where(laplace.peaked, np.inf, 2 * oracle.space.dimensions),
        0,
    )
    matters = laplace.mass + doubt >= laplace.mass[0] - _NEGLIGIBLE
    rugged = (laplace.peaked & ~matters).any()
    rows, counts = _distinct(laplace.take(matters), oracle)
    rows = np.flatnonzero(matters)[rows]
    found = _measured(laplace.take(rows), log_densities[rows], oracle)
    if not oracle.log_concave:
        found = _with_halo(found, log_densities[rows[0]], oracle, rng)
    found = _centred_on_mass(found, oracle, rng)
    found.highest = bool(log_densities[rows[0]] > optimisers.log_density.max() - 1)
    if rugged or laplace.peaked[rows].sum() > 1:
        found.rarest = np.min(counts[laplace.peaked[rows]], initial=counts[0])
    return found
