"""Chooses `thin` for a job under `until`, from the last steps of its burn-in."""

import numpy as np

from hastings_sampler.graph import Array

_MOST_STEPS, _FEWEST_STEPS = 256, 4
_WINDOW_WORK, _WINDOW_VALUES = 1e8, 1 << 21
# Chains that disagree look endlessly slow. These keep their first check near.
_MOST_THIN, _DRAW_WORK, _COLUMN_WORK = 1000, 1e7, 3000


def window_steps(burn_in: int, work: float, coordinates: int) -> int:
    """How many steps to watch. They are taken in one call, so that slicing can't change what they show."""
    affordable = min(_MOST_STEPS, _WINDOW_WORK / work, _WINDOW_VALUES / coordinates)
    return min(burn_in // 2, max(int(affordable), _FEWEST_STEPS))


def suggest_thin(window: Array, work: float, columns: int, least_time: float) -> int:
    """Half the slowest column's autocorrelation time, which gives up under a tenth of the ESS.

    The time is (1 + rho) / (1 - rho), with 1 - rho the mean squared jump over twice the variance. That needs
    few steps, and errs towards keeping more draws.
    """
    slowest = least_time
    if window.shape[1] >= _FEWEST_STEPS:
        with np.errstate(all="ignore"):
            window = np.ascontiguousarray(window)
            time = 4 * window.var(axis=(0, 1)) / np.square(np.diff(window, axis=1)).mean(axis=(0, 1)) - 1
        slowest = np.max(time, initial=least_time, where=np.isfinite(time))
    return max(int(min(slowest / 2, _MOST_THIN, max(_DRAW_WORK, _COLUMN_WORK * columns) / work)), 1)
