"""What one adaptation window of pilot chains shows."""

from dataclasses import dataclass

import numpy as np

from hastings_sampler.caching import cached_property
from hastings_sampler.chains.transition import Arrays
from hastings_sampler.diagnostics import mean_ess
from hastings_sampler.graph import Array
from hastings_sampler.structure.space import Space

# ESS is worked out for only this many coordinates: those that move least from draw to draw.
_SLOWEST = 6
# In logs, how far below the best lane's a mass must lie to be of no account.
_NEGLIGIBLE = 10.0


@dataclass(frozen=True)
class Window:
    space: Space
    # As (lane, draw, ...), without the window's first steps. The draws end with the log density.
    free: Array
    draws: Array
    # The log density of the free coordinates.
    log_densities: Array
    # The lanes at the end, with tallies that count from the window's start; and the steps of all lanes.
    state: Arrays
    steps: int
    # The windows before this one, and the width of each coordinate in the last of them.
    windows: int
    earlier_widths: Array
    # The modes that the lanes began in.
    modes: int

    @cached_property
    def series(self) -> Array:
        """Every coordinate that moves: the free ones, with angles kept together, and then the held ones."""
        space = self.space
        free = space.near(self.free, space.middle(self.rows(self.free, 256)))
        return (
            np.concatenate([free, self.draws[..., space.coordinates(space.held)]], axis=2)
            if space.held
            else free
        )

    @cached_property
    def widths(self) -> Array:
        """The range of the middle four fifths of each free coordinate."""
        ordered = np.sort(self.rows(self.series[..., : self.space.dimensions], 256), axis=0)
        return np.asarray(ordered[-1 - len(ordered) // 10] - ordered[len(ordered) // 10])

    @cached_property
    def rising(self) -> bool:
        """Whether most lanes gained far more log density than chance would give them."""
        gains = np.sort(self.log_densities[:, -1] - self.log_densities[:, 0])
        return bool(gains[len(gains) // 2] > 5 + 3 * np.sqrt(self.space.target.dimensions))

    @cached_property
    def drifting(self) -> bool:
        """Whether the lanes are still rising, or some width is changing severalfold from window to window."""
        if self.rising or not self.windows:
            return self.rising
        # The more widths there are, the further chance alone takes one of them.
        severalfold = 2.3 + self.space.dimensions**0.25 / 4
        return bool(
            (
                np.maximum(self.widths, self.earlier_widths)
                > severalfold * np.minimum(self.widths, self.earlier_widths)
            ).any()
        )

    @cached_property
    def ess(self) -> float:
        """The smallest of any coordinate. The log density's stands in for that of their squares."""
        series = self.series
        if series.shape[2] > _SLOWEST:
            jumps = np.abs(np.diff(series, axis=1)).mean(axis=(0, 1))
            spreads = np.abs(series - series.mean(axis=(0, 1))).mean(axis=(0, 1))
            series = series[..., np.argsort(jumps / spreads, kind="stable")[:_SLOWEST]]
        if (np.ptp(self.free, axis=(0, 1)) == 0).any():
            return 1.0
        sizes = np.nan_to_num(mean_ess(np.concatenate([series, self.draws[..., -1:]], axis=2)), nan=1)
        return float(min(sizes[:-1].min(), 2 * sizes[-1]))

    @cached_property
    def apart(self) -> bool:
        """Whether each lane keeps to its own part of the target, rather than wandering slowly."""
        early, late = (half.mean(axis=1) for half in np.array_split(self.series, 2, axis=1))
        return bool((np.var(early + late, axis=0) > 50 * np.mean((early - late) ** 2, axis=0)).any())

    def _log_volumes(self) -> tuple[Array, float]:
        """That which each lane fills, and how far out it is if the draws are too few for correlations."""
        free = self.series[..., : self.space.dimensions]
        (_, draws, size), widths = free.shape, free.std(axis=1, keepdims=True) + 1e-300
        boxes = np.log(widths).sum(axis=(1, 2))
        if draws < 2 * size:
            return boxes, 5 + 3 * np.sqrt(size)
        scaled = (free - free.mean(axis=1, keepdims=True)) / widths
        return boxes + np.linalg.slogdet(scaled.mT @ scaled / draws + 1e-12 * np.eye(size))[1] / 2, 0.0

    @cached_property
    def lost(self) -> Array:
        """Whether each lane is stuck where there is next to no mass.

        The log of a lane's mass is taken as its mean log density and the log of its volume.
        """
        levels, gains = self.log_densities.mean(axis=1), self.log_densities[:, -1] - self.log_densities[:, 0]
        volumes, doubt = self._log_volumes()
        masses = levels + volumes
        best = masses.argmax()
        lost = np.minimum(masses[best] - masses, levels[best] - levels) > _NEGLIGIBLE + doubt
        return np.asarray(lost & (levels[best] - levels > 10 * (gains - 2 * np.sqrt(self.space.dimensions))))

    def total(self, tally: str) -> float:
        return float(self.state[tally].sum())

    @staticmethod
    def rows(values: Array, most: float) -> Array:
        """Evenly spaced draws of every lane as rows, about `most` of them at most."""
        lanes, draws, size = values.shape
        chosen = values[:, :: -int(np.ceil(lanes * draws / most))]
        return chosen.reshape(lanes * chosen.shape[1], size)
