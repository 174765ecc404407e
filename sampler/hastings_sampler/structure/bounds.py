"""Which columns are bounded, and so have every moment whatever their draws look like."""

from collections.abc import Callable

import numpy as np

from hastings_sampler import graph
from hastings_sampler.density.spread import random_position
from hastings_sampler.density.target import Target
from hastings_sampler.graph import Array

_RADII, _POINTS = np.array([2.0, 30, 1e4, 1e30]), 64


@np.errstate(all="ignore")
def bounded_columns(target: Target, derive: Callable[[Array], Array] | None) -> Array:
    """The variables' columns, then those derived from rows of positions.

    A derived one is tried near and very far. It must stay within 1 of zero, or level off at its largest.
    """
    declared = target.narrowed.by_coordinate(lambda v: v.bounded)
    if derive is None:
        return declared
    random, radius = graph.Random(graph.placeholder("key", kind="integer")), graph.placeholder("radius")
    inputs = {"key": graph.stream_keys(0, "bounds", range(_POINTS)), "radius": np.resize(_RADII, _POINTS)}
    sizes = np.abs(derive(graph.evaluate({"x": random_position(target, random, radius)}, inputs)["x"]))
    greatest = np.fmax.reduce(sizes)
    levels_off = np.isfinite(greatest) & ((sizes > 0.999999 * greatest).sum(axis=0) > 2)
    return np.append(declared, (greatest <= 1) | levels_off)
