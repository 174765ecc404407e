"""Mends a start that breaks many separate conditions, as latent values that must each agree with a datum do.

No random point meets them all, but one coordinate's change can be judged by how many it leaves broken.
"""

from collections.abc import Callable

import numpy as np

from hastings_sampler.graph import Array

# A source is left after this many sweeps that mend nothing.
_PATIENCE = 40


def mend(sources: Array, faults: Callable[[Array], Array], sweeps: int, rng: np.random.Generator) -> Array:
    """A point put together from (source, point, coordinate), with as much as can be from the first sources.

    `faults` counts the conditions that each row breaks.
    """
    _, count, size = sources.shape
    point, every = sources[0, rng.integers(count)], np.arange(size)
    broken, idle = faults(point[None])[0], 0
    for _ in range(sweeps):
        source = idle // _PATIENCE
        if broken == 0 or source == len(sources):
            break
        values = sources[source, rng.integers(count, size=size), every]
        singles = np.where(every[:, None] == every, values, point)
        counts = faults(singles)
        choices = np.stack([point, np.where(counts < broken, values, point), singles[counts.argmin()]])
        left = faults(choices)
        idle = source * _PATIENCE if left.min() < broken else idle + 1
        point, broken = choices[left.argmin()], left.min()
    found: Array = point
    return found
