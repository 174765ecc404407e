"""The numbers that a spec mentions. Its mass is most often near them, or on their scales."""

from collections.abc import Iterable

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Array, Node

# Of one array, and of all together.
_MOST_EACH, _MOST = 33, 256
# Numbers beyond this only guard against overflow.
_LARGEST = 1e100


def _spread(values: Array, most: int) -> Array:
    """Distinct values of evenly spaced ranks, with the least and the greatest."""
    values = np.unique(values[np.abs(values) < _LARGEST])
    return values if len(values) <= most else values[np.linspace(0, len(values) - 1, most).astype(int)]


def landmarks(roots: Iterable[Node]) -> Array:
    """Ascending, with both signs. A scale may have been inverted, so a lone number brings its reciprocal."""
    found = [np.array([0.0, 1.0])]
    for node in graph.ordered(roots, lambda node: node.args if node.value is None else ()):
        if node.value is not None and node.kind == "real" and node.size:
            values = np.ravel(node.value)[:: 1 + node.size // 4096]
            found.append(_spread(values, _MOST_EACH) if node.size > 1 else values)
            if node.size == 1 and abs(values[0]) > 1 / _LARGEST:
                found.append(1 / values)
    sizes = _spread(np.abs(np.concatenate(found)), _MOST)
    return np.concatenate([-sizes[:0:-1], sizes])
