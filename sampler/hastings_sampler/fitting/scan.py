"""Looks for other modes with many plain evaluations: along each axis through a point, and scattered.

A line holds points at every scale about its middle, between the spec's landmarks, and evenly across them.
One with many peaks is drawn again more finely, until it shows no more of them.
"""

import math
from dataclasses import dataclass

import numpy as np

from hastings_sampler.fitting.oracle import Oracle
from hastings_sampler.graph import Array

# Two places are one mode unless the way between them dips this far below both.
VALLEY = 0.2
_ALONG = np.array([0.03, 0.15, 0.33, 0.5, 0.71, 0.88, 0.97])[:, None]
# The work of a first scan, its points on one line and in all, and the work that finer lines may add.
_WORK, _FEWEST, _MOST, _FEWEST_IN_ALL, _FINER_WORK = 2e8, 24, 1 << 13, 512, 1e10
_RUGGED, _FINER = 4, 8
# Lines go this far past the landmarks. A logarithm stops well short of where differences lose their digits.
_BEYOND, _LOG_RANGE, LOG_REACH = 1e3, 12.0, 22.0
# Scattered points are of use in this many dimensions at most. The highest are tested for a valley.
_SCATTERED_DIMENSIONS, _TESTED = 6, 128
_MOST_FOUND, _HIGHER = 8, 10.0


def parted(oracle: Oracle, first: Array, second: Array, depth: float = VALLEY) -> Array:
    """Whether a valley lies between each pair of rows of coordinates."""
    first, second = np.broadcast_arrays(first, second)
    way = first[:, None] + np.vstack([[0], _ALONG, [1]]) * oracle.offset(second, first)[:, None]
    log_densities = oracle.at(way)
    return np.asarray(log_densities[:, 1:-1].min(axis=1) < log_densities[:, [0, -1]].min(axis=1) - depth)


@dataclass(frozen=True)
class Scan:
    """Through `middle`, in the oracle's coordinates, where the target is about `widths` wide."""

    oracle: Oracle
    middle: Array
    widths: Array
    rng: np.random.Generator

    def _far(self, axis: int, count: int) -> Array:
        """Values that owe nothing to the middle."""
        space, marks = self.oracle.space, self.oracle.landmarks(axis)
        shares = (np.arange(count) + self.rng.random()) / count
        if axis < space.dimensions and space.periodic[axis]:
            return np.asarray(self.middle[axis] + np.pi * (2 * np.append(shares, shares + 0.5 / count) - 1))
        ends = (-_LOG_RANGE, _LOG_RANGE) if self.oracle.is_logarithm(axis) else marks[[0, -1]]
        between = np.interp(shares, np.linspace(0, 1, len(marks)), marks)
        return np.concatenate([between, np.interp(shares, [0, 1], ends), marks[:: 1 + len(marks) // count]])

    def _line(self, axis: int, count: int) -> Array:
        oracle, middle, marks = self.oracle, self.middle[axis], self.oracle.landmarks(axis)
        values, width = self._far(axis, count // 3), max(self.widths[axis], 1e-12 * abs(middle), 1e-200)
        if not (axis < oracle.space.dimensions and oracle.space.periodic[axis]):
            reach = LOG_REACH if oracle.is_logarithm(axis) else _BEYOND * max(*abs(marks), abs(middle), width)
            scales = np.linspace(-1, 1, count // 3) * np.arcsinh(reach / width)
            values = np.append(values, middle + width * np.sinh(scales))
        if oracle.whole[axis]:
            every = np.arange(marks[0], marks[-1] + 1) if marks[-1] - marks[0] < count else marks[:0]
            values, middle = np.round(np.append(values, every)), np.round(middle)
        return np.unique(np.append(values, middle))

    def _peaks(self, axes: Array, count: int) -> list[Array]:
        """For each axis, rows of (value, log density): maxima beyond a valley, or far above the middle."""
        lines = [self._line(axis, count) for axis in axes]
        lengths = [len(line) for line in lines]
        found = self.oracle.along(self.middle, np.repeat(axes, lengths), np.concatenate(lines))
        peaks = []
        for axis, line, logs in zip(axes, lines, np.split(found, np.cumsum(lengths)), strict=False):
            here = np.abs(line - self.middle[axis]).argmin()
            lowest = np.append(
                np.minimum.accumulate(logs[here::-1])[:0:-1], np.minimum.accumulate(logs[here:])
            )
            # Past its ends a line may rise for ever, which is no peak.
            around = np.pad(logs, 1, constant_values=np.inf)
            is_other = (lowest < np.minimum(logs, logs[here]) - VALLEY) | (logs > logs[here] + _HIGHER)
            is_peak = (logs > around[:-2]) & (logs >= around[2:]) & is_other
            peaks.append(np.column_stack([line[is_peak], logs[is_peak]]))
        return peaks

    def along_axes(self) -> tuple[Array, Array]:
        """The axes and values of the highest peaks."""
        oracle = self.oracle
        budget = max(_WORK / oracle.far_work, _FEWEST_IN_ALL)
        axes = oracle.axes[: max(int(budget / _FEWEST), 1)]
        count, spent = int(np.clip(budget / len(axes), _FEWEST, _MOST)), 0.0
        peaks = dict(zip(axes, self._peaks(axes, count), strict=True))
        rugged = [axis for axis in axes if len(peaks[axis]) >= _RUGGED]
        while rugged and (spent := spent + _FINER * count * len(rugged) * oracle.far_work) < _FINER_WORK:
            count *= _FINER
            finer = dict(zip(rugged, self._peaks(np.array(rugged), count), strict=True))
            rugged = [axis for axis in rugged if len(finer[axis]) > 1.5 * len(peaks[axis])]
            peaks |= finer
        values, logs = np.concatenate(list(peaks.values())).T
        highest = np.argsort(-logs, kind="stable")[:_MOST_FOUND]
        return np.repeat(axes, [len(each) for each in peaks.values()])[highest], values[highest]

    def _scattered(self) -> Array:
        """Half of the points are far values. The others are landmarks, in every combination if few."""
        axes, count = self.oracle.axes, int(min(_WORK / 2 / self.oracle.far_work, _MOST))
        if not 1 < len(axes) <= _SCATTERED_DIMENSIONS or count < _TESTED:
            return np.empty((0, len(self.middle)))
        marks = [self.oracle.landmarks(axis) for axis in axes]
        shape = [len(each) for each in marks]
        cells = self.rng.choice(math.prod(shape), min(math.prod(shape), count // 2), replace=False)
        points = np.tile(self.middle, (count // 2 + len(cells), 1))
        for axis, own, places in zip(axes, marks, np.unravel_index(cells, shape), strict=True):
            points[:, axis] = np.append(self.rng.choice(self._far(axis, _TESTED), count // 2), own[places])
        points = points[np.argsort(-self.oracle.at(points), kind="stable")[:_TESTED]]
        found = [self.middle]
        while len(found) <= _MOST_FOUND // 2 and len(
            points := points[parted(self.oracle, points, found[-1])]
        ):
            found.append(points[0])
        return np.array(found)[1:]

    def starts(self) -> Array:
        """Points that may lead up to other modes, as rows of coordinates."""
        axes, values = self.along_axes()
        peaks = np.tile(self.middle, (len(axes), 1))
        peaks[np.arange(len(axes)), axes] = values
        return np.concatenate([peaks, self._scattered()])
