"""Turns the places that climbers reached into the distinct sites that may hold a target's mass."""

from dataclasses import dataclass, replace

import numpy as np

from hastings_sampler.graph import Array
from hastings_sampler.tuning.climb import Climbers
from hastings_sampler.tuning.mixture import inverse
from hastings_sampler.tuning.probe import Probe
from hastings_sampler.tuning.runaway import FLAT_RIDGE, THINNEST_RIDGE, improper

# In logs, a site is dropped if its mass lies this far below the greatest, and a peak if its height does too.
_NEGLIGIBLE = 16.0
# Two places are one site unless the line between them dips this far below both.
_VALLEY = 0.2
_ALONG = np.array([0.03, 0.15, 0.33, 0.5, 0.71, 0.88, 0.97])[:, None]
MOST_SITES = 80
# Above this, a log density has no digits left for its changes.
_HIGHEST = 1e15
# Mass far outside the first site is looked for at these multiples of its width.
_SHELLS = 4.0 ** np.arange(1, 13)
_DIRECTIONS = 6
_MULTIPLES = 3.0 ** np.arange(-8, 9)


@dataclass
class Sites:
    """One row for each site, the heaviest first. `basis @ basis.T` is a guess at its covariance."""

    centres: Array
    position: Array
    basis: Array
    mass: Array
    # Whether it is a smooth peak, and so counts as a mode.
    peaked: Array
    # The fewest climbers that reached any one of the peaks, if they reached more than one.
    rarest: float = np.inf

    @property
    def incomplete(self) -> bool:
        """Whether there seem to be more modes than were found."""
        return bool(self.peaked.sum() > (3 if self.rarest == 1 else MOST_SITES - 2))

    def take(self, rows: Array) -> "Sites":
        return Sites(
            self.centres[rows], self.position[rows], self.basis[rows], self.mass[rows], self.peaked[rows]
        )

    @classmethod
    def without_shape(cls, free: Array, position: Array) -> "Sites":
        count = len(free)
        return cls(free, position, np.empty((count, 0, 0)), np.zeros(count), np.zeros(count, bool))


def _candidates(climbers: Climbers) -> Sites:
    """The peaks, and then the heaviest place on each way that wasn't about as light as its peak."""
    peaks = np.flatnonzero(climbers.peaked)
    heaviest = np.max(climbers.mass[peaks], initial=-np.inf)
    others = np.flatnonzero(~climbers.peaked | (climbers.best_mass > heaviest + 2))
    sites = Sites(
        np.concatenate([climbers.free[peaks], climbers.best_free[others]]),
        climbers.position[np.concatenate([peaks, others])],
        np.concatenate([climbers.basis[peaks], climbers.best_basis[others]]),
        np.concatenate([climbers.mass[peaks], climbers.best_mass[others]]),
        np.arange(len(peaks) + len(others)) < len(peaks),
    )
    return sites.take(np.argsort(-(sites.mass + 2 * sites.peaked), kind="stable"))


def _resolvable(sites: Sites, climbers: Climbers) -> Sites:
    """Without the sites whose narrowest width is lost in rounding, unless they all are."""
    if climbers.height.max() > _HIGHEST and not climbers.peaked.any():
        raise improper(f"The log density rose past {_HIGHEST:g}, and had no peak.")
    sharpness = np.abs(inverse(sites.basis))
    long = ~((sharpness @ np.abs(sites.basis).sum(axis=2, keepdims=True)).max(axis=(1, 2)) < THINNEST_RIDGE)
    if long.all():
        if not climbers.walled.all():
            raise improper(FLAT_RIDGE)
        # A straight slope between walls has no curvature either.
        return replace(sites, basis=np.zeros_like(sites.basis) + np.eye(sites.centres.shape[1]))
    lost = long | ((sharpness @ np.abs(sites.centres[..., None])).max(axis=(1, 2)) > 100 * THINNEST_RIDGE)
    return sites.take(~long if lost.all() else ~lost)


def _distinct(sites: Sites, heights: Array, probe: Probe) -> tuple[Array, Array]:
    """The rows that a valley parts from every earlier one, and how many rows each stands for."""
    kept: list[int] = []
    counts, left = [], np.arange(len(heights))
    while left.size and len(kept) < MOST_SITES:
        first = left[0]
        ends = probe.space.near(sites.centres[left], sites.centres[first])
        lines = sites.centres[first] + _ALONG * (ends - sites.centres[first])[:, None]
        lowest = probe.height(lines, sites.position[first]).min(axis=1)
        parted = lowest < np.minimum(heights[left], heights[first]) - _VALLEY
        parted[0] = False
        kept.append(first)
        counts.append(len(left) - parted.sum())
        left = left[parted]
    return np.array(kept), np.array(counts)


def _measured(sites: Sites, heights: Array, probe: Probe) -> Sites:
    """Where curvature misleads, as at a kink or a wall, each axis is as long as the density stays high."""
    rough = np.flatnonzero(~sites.peaked)
    if rough.size:
        axes = (
            sites.basis[rough].mT[:, :, None, None] * np.array([-1, 1])[:, None] * _MULTIPLES[:, None, None]
        )
        found = probe.height(sites.centres[rough, None, None, None] + axes, sites.position[0]).max(axis=3)
        high = np.logical_and.accumulate(found > heights[rough, None, None] - 1, axis=2).sum(axis=2)
        lengths = _MULTIPLES[np.maximum(high - 1, 0)]
        sites.basis[rough] *= lengths[:, None]
        sites.mass[rough] = heights[rough] + np.linalg.slogdet(sites.basis[rough])[1]
    return sites


def _centred_on_mass(sites: Sites, probe: Probe, rng: np.random.Generator) -> Sites:
    """Moves a lone peak towards the mean, by the slope of the log density's odd part (Stein's lemma)."""
    if len(sites.mass) == 1 and sites.peaked[0]:
        size = probe.space.dimensions
        noise = rng.standard_normal((24 + 8 * size, size))
        offsets = noise @ sites.basis[0].T
        ahead, behind = probe.height(sites.centres[0] + np.stack([offsets, -offsets]), sites.position[0])
        odd = np.clip(np.nan_to_num((ahead - behind) / 2), -1, 1)
        sites.centres[0] += odd @ offsets / len(odd)
    return sites


def _with_halo(sites: Sites, height: float, probe: Probe, rng: np.random.Generator) -> Sites:
    """Adds a wider copy of the first site if its far surroundings hold mass, as a slab does round a spike."""
    size = probe.space.dimensions
    noise = rng.standard_normal((_DIRECTIONS, size))
    noise *= np.sqrt(size) / np.linalg.norm(noise, axis=1, keepdims=True)
    offsets = _SHELLS[:, None, None] * (noise @ sites.basis[0].T)
    heights = probe.height(sites.centres[0] + offsets, sites.position[0])
    heights[(np.abs(offsets[..., probe.space.periodic]) > np.pi).any(axis=2)] = -np.inf
    gains = heights.max(axis=1) - height + size * (np.log(_SHELLS) + 0.5)
    # The nearest shell is left to the tails of the site itself.
    shell = 1 + gains[1:].argmax()
    if gains[shell] < -5:
        return sites
    sites = sites.take(np.append(np.arange(len(sites.mass)), 0))
    sites.basis[-1] *= _SHELLS[shell]
    sites.mass[-1] += gains[shell]
    sites.peaked[-1] = False
    return sites


def find_sites(climbers: Climbers, probe: Probe, rng: np.random.Generator) -> Sites:
    sites = _resolvable(_candidates(climbers), climbers)
    if probe.space.held:
        # Each climber saw the target at one value of the held variables, so more peaks aren't more modes.
        sites.peaked[1:] = False
        return sites
    heights = probe.height(sites.centres, sites.position)
    # The mass of a site that isn't a smooth peak may be far too low, so its height may vouch for it.
    doubt = np.where(
        heights >= heights[0] - _NEGLIGIBLE, np.where(sites.peaked, np.inf, 2 * probe.space.dimensions), 0
    )
    matters = sites.mass + doubt >= sites.mass[0] - _NEGLIGIBLE
    rugged = (sites.peaked & ~matters).any()
    rows, counts = _distinct(sites.take(matters), heights[matters], probe)
    rows = np.flatnonzero(matters)[rows]
    found = _with_halo(_measured(sites.take(rows), heights[rows], probe), heights[rows[0]], probe, rng)
    found = _centred_on_mass(found, probe, rng)
    if rugged or sites.peaked[rows].sum() > 1:
        found.rarest = np.min(counts[sites.peaked[rows]], initial=counts[0])
    return found
